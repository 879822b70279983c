"""Compiled metrics against geomstats' hand-written ones."""

import os
from functools import partial
from itertools import product
from types import SimpleNamespace

import numpy as np
import torch
from fisherlab.geometry import families
from fisherlab.numeric import compile_metric, generate_code

from .timing import best, cold, header, row


def _skew_normal_in_geomstats(method):
    """geomstats differentiates a user's density with torch, which is chosen before it is imported."""
    os.environ["GEOMSTATS_BACKEND"] = "pytorch"
    from geomstats.geometry.euclidean import Euclidean
    from geomstats.information_geometry.fisher_rao_metric import FisherRaoMetric

    class SkewNormal(Euclidean):
        def point_to_pdf(self, point):
            mu, s, a = (point[..., i : i + 1] for i in range(3))
            return lambda x: (
                torch.exp(-(((x - mu) / s) ** 2) / 2)
                * torch.erfc(-a * (x - mu) / s / 2**0.5)
                / s
                / (2 * np.pi) ** 0.5
            )

    work = partial(
        getattr(FisherRaoMetric(SkewNormal(3, equip=False), support=(-6, 9)), method),
        torch.tensor([1.5, 0.9, 2.0]),
    )
    torch.set_num_threads(1)
    work()
    return lambda: bool(work().isfinite().all())


def _generated(metric, target):
    module = {}
    exec(generate_code(metric, target), module)
    return SimpleNamespace(**module)


def main():
    from geomstats.information_geometry.beta import BetaDistributions
    from geomstats.information_geometry.gamma import GammaDistributions

    torch.set_num_threads(1)
    points = np.random.default_rng(0).uniform(0.5, 10, (100_000, 2))
    header("work", "points", "geomstats ms", "× NumPy", "× torch", "× generated NumPy", "× generated torch")
    for name, space in (("beta", BetaDistributions()), ("gamma", GammaDistributions())):
        g = families.named(name).fisher()
        ways = (space.metric, *[compile_metric(g)] * 2, _generated(g, "numpy"), _generated(g, "torch"))
        for method, batch in product(("metric_matrix", "christoffels"), (points[0], points)):
            inputs = (batch, *(batch, torch.from_numpy(batch)) * 2)
            theirs, *times = best(
                *(partial(getattr(way, method), p) for way, p in zip(ways, inputs, strict=True))
            )
            row(f"{name} {method}", batch.size // 2, 1e3 * theirs, *(theirs / time for time in times))
    print()
    header("skew normal, by quadrature", "geomstats ms a point", "× at one point", "× at 1,000 points")
    ours = compile_metric(families.skew_normal().fisher())
    batch = np.random.default_rng(0).uniform(0.3, 0.9, (1000, 3)) * [3, 1, 4]
    for method in ("metric_matrix", "christoffels"):
        theirs, finite = cold(_skew_normal_in_geomstats, method, 60)
        assert finite
        one, many = best(*(partial(getattr(ours, method), p) for p in (batch[0], batch)), rounds=3)
        row(method, 1e3 * theirs, theirs / one, 1000 * theirs / many)
