"""Figures that sum up a data set."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..numeric.detection import auroc, roc_curve

_MOST_LINES = 100


def spectra(eigenvalues: ArrayLike) -> Figure:
    """Eigenvalues (inputs, k): their decay, with the median and middle 90%, and the spread of the top one."""
    values = np.asarray(eigenvalues, float)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    decay, spread = figure.subplots(1, 2)
    ranks = np.arange(1, values.shape[1] + 1)
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95], axis=0)
    decay.plot(ranks, values[:: -(-len(values) // _MOST_LINES)].T, color="0.8", linewidth=0.4, zorder=0)
    decay.errorbar(
        ranks, median, [median - low, high - median], marker="o", capsize=3, label="median, middle 90%"
    )
    decay.set(xticks=ranks[:: -(-len(ranks) // 12)], xlabel="rank", ylabel="eigenvalue")
    decay.legend(frameon=False)
    top = values[values[:, 0] > 0, 0]
    if len(top):
        decay.set_yscale("log")
        spread.hist(top, np.geomspace(top.min() / 1.1, top.max() * 1.1, 40))
        spread.set_xscale("log")
    spread.set(xlabel="top eigenvalue λ₁", ylabel="inputs")
    for axes in (decay, spread):
        axes.spines[["top", "right"]].set_visible(False)
    return figure


def roc_curves(indicators: Mapping[str, ArrayLike], wrong: ArrayLike) -> Figure:
    """How well a high value of each indicator picks out the inputs marked `wrong`."""
    figure = Figure(figsize=(4.8, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for name, values in indicators.items():
        axes.plot(*roc_curve(values, wrong), label=f"{name} ({auroc(values, wrong):.2f})")
    axes.set(xlabel="share of correct inputs flagged", ylabel="share of errors flagged")
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    return figure
