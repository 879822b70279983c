"""Figures that sum up a data set."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from ..numeric.detection import auroc, roc_curve
from .arguments import columns, numbers, require_names

_MOST_LINES = 100
_MOST_TICKS = 24


def spectra(eigenvalues: ArrayLike) -> Figure:
    """Eigenvalues (inputs, k): their decay, with the median and middle 90%, and the spread of the top one."""
    values = numbers(eigenvalues, "eigenvalues", None, None)
    figure = Figure(figsize=(9, 3.4), layout="constrained")
    decay, spread = figure.subplots(1, 2)
    ranks = np.arange(1, values.shape[1] + 1)
    low, median, high = np.quantile(values, [0.05, 0.5, 0.95], axis=0)
    decay.plot(ranks, values[:: -(-len(values) // _MOST_LINES)].T, color="0.8", linewidth=0.4, zorder=0)
    decay.errorbar(
        ranks,
        median,
        np.array([median - low, high - median]),
        marker="o",
        capsize=3,
        label="median, middle 90%",
    )
    decay.set(xticks=ranks[:: -(-len(ranks) // 12)], xlabel="rank", ylabel="eigenvalue")
    decay.legend(frameon=False, loc="upper right")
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
    indicators, wrong = columns(indicators, wrong)
    figure = Figure(figsize=(4.8, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="0.7", linestyle=":")
    for name, values in indicators.items():
        axes.plot(*roc_curve(values, wrong), label=f"{name} ({auroc(values, wrong):.2f})", linewidth=1.2)
    axes.set(xlabel="share of correct inputs flagged", ylabel="share of errors flagged")
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def distributions(indicators: Mapping[str, ArrayLike], wrong: ArrayLike | None = None) -> Figure:
    """A histogram of each indicator's positive values on a log scale, with the `wrong` inputs' outlined."""
    named, marks = columns(indicators, wrong)
    usable = {name: np.isfinite(v) & (v > 0) for name, v in named.items()}
    names = [name for name in named if usable[name].any()]
    figure = Figure(figsize=(9, 2.4))
    figure.subplots_adjust(0.03, 0.2, 0.98, 0.88, wspace=0.15)
    for axes, name in zip(figure.subplots(1, max(len(names), 1), squeeze=False)[0], names, strict=False):
        logs = np.log10(named[name][usable[name]])
        # The margin leaves room for bins where the values differ only by rounding.
        edges = np.linspace(logs.min() - 1e-3, logs.max() + 1e-3, 31)
        axes.stairs(np.histogram(logs, edges, density=True)[0], edges, fill=True, label="all")
        if len(errors := logs[marks[usable[name]]]):
            axes.stairs(
                np.histogram(errors, edges, density=True)[0], edges, color="C3", label="misclassified"
            )
            if name == names[0]:
                figure.legend(frameon=False, fontsize=8, loc="upper right", ncols=2)
        axes.set(xlabel=f"log₁₀ {name}", yticks=[])
        axes.spines[["top", "right", "left"]].set_visible(False)
    return figure


def fooling_rates(smallest: ArrayLike, boundary_distance: ArrayLike) -> Figure:
    """The share of predictions that a budget changes: by attacks, and as predicted to first order."""
    figure = Figure(figsize=(4.8, 3.4), layout="constrained")
    axes, found = figure.subplots(), numbers(smallest, "smallest", None)
    budgets = np.linspace(
        0, 1.2 * np.quantile(found.clip(0, found[np.isfinite(found)].max(initial=0)), 0.98) or 1, 200
    )
    for values, style, name in (
        (found, "-", "attacks found"),
        (boundary_distance, "--", "first-order prediction"),
    ):
        ordered = np.sort(numbers(values, "boundary_distance", None))
        axes.plot(budgets, ordered.searchsorted(budgets, "right") / len(ordered), style, label=name)
    axes.set(xlabel="budget ε", ylabel="share of predictions changed", ylim=(0, 1.02), xlim=(0, None))
    axes.legend(frameon=False, loc="lower right")
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def layer_profile(layers: Sequence[str], sensitivity: ArrayLike, rank: ArrayLike) -> Figure:
    """The medians of arrays (inputs, layers), as `Pullback.profile` gives them."""
    sensitivity = numbers(sensitivity, "sensitivity", None, None)
    rank = numbers(rank, "rank", *sensitivity.shape)
    require_names(layers, rank.shape[1])
    figure = Figure(figsize=(9, 4.4), layout="constrained")
    above, below = figure.subplots(2, sharex=True, height_ratios=(2, 1))
    typical = np.median(sensitivity, axis=0)
    above.plot(np.where(typical > 0, typical, np.nan), marker=".")
    above.set(ylabel="sensitivity", yscale="log" if (typical > 0).any() else "linear")
    below.plot(np.median(rank, axis=0), drawstyle="steps-mid")
    below.set(ylabel="rank", ylim=(0, 1.15 * rank[np.isfinite(rank)].max(initial=0) + 0.1))
    places = range(0, len(layers), -(-len(layers) // _MOST_TICKS))
    names = [name if len(name) < 30 else "…" + name[-28:] for name in (str(layers[i]) for i in places)]
    below.set_xticks(places, names, rotation=40, ha="right", fontsize=7, parse_math=False)
    for axes in (above, below):
        axes.spines[["top", "right"]].set_visible(False)
    return figure
