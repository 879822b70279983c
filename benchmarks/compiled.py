"""Compiled metrics against geomstats' hand-written ones."""

from functools import partial

import numpy as np
import torch
from fisherlab.geometry import families
from fisherlab.numeric import compile_metric
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.gamma import GammaDistributions

from .timing import best, header, row


def main():
    torch.set_num_threads(1)
    points = np.random.default_rng(0).uniform(0.5, 10, (100_000, 2))
    header("work", "points", "geomstats ms", "NumPy ms", "torch ms", "× NumPy", "× torch")
    for name, space in (("beta", BetaDistributions()), ("gamma", GammaDistributions())):
        ours = compile_metric(families.named(name).fisher())
        for method in ("metric_matrix", "christoffels"):
            for batch in (points[0], points):
                calls = ((space.metric, batch), (ours, batch), (ours, torch.from_numpy(batch)))
                theirs, *times = best(*(partial(getattr(m, method), p) for m, p in calls))
                row(
                    f"{name} {method}",
                    batch.size // 2,
                    *(1e3 * t for t in (theirs, *times)),
                    *(theirs / t for t in times),
                )
    print()
    header("by quadrature, 1,000 points", "metric, ms a point", "Christoffel symbols, ms a point")
    for name in ("skew_normal", "rice", "negative_binomial"):
        ours = compile_metric(families.named(name).fisher())
        batch = (
            np.random.default_rng(0).uniform(0.3, 0.9, (1000, ours.dimension)) * [3, 1, 4][: ours.dimension]
        )
        row(
            name,
            *best(*(partial(f, batch) for f in (ours.metric_matrix, ours.christoffels)), rounds=3),
        )
