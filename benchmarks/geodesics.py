"""Distances against geomstats', on moderate pairs and on far ones."""

import statistics
import warnings

import numpy as np
import torch
from fisherlab.geometry import families
from fisherlab.numeric import compile_metric
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.gamma import GammaDistributions

from .timing import best, header, row

COMPARED = 8


def main():
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    header(
        "family, range",
        "geomstats ms a pair",
        "right to 1e-3",
        "× one pair",
        "× 1,000, NumPy",
        "× 1,000, torch",
    )
    # geomstats' gamma is in (shape, mean).
    for name, space, convert in (
        ("beta", BetaDistributions(), np.array),
        ("gamma", GammaDistributions(), np.cumprod),
    ):
        ours = compile_metric(families.named(name).fisher())
        for low, high in ((1, 5), (0.1, 100)):
            a, b = np.exp(np.random.default_rng(0).uniform(np.log(low), np.log(high), (2, 1000, 2)))
            theirs, single, right = [], [], 0
            for p, q in zip(a[:COMPARED], b[:COMPARED], strict=True):
                answers = []
                theirs += best(lambda: answers.append(space.metric.dist(convert(p), convert(q))), rounds=1)  # noqa: B023
                # The solver remembers its last batch, so each call turns the pair round.
                single.append(best(lambda: (ours.dist(p, q), ours.dist(q, p)), rounds=2)[0] / 2)  # noqa: B023
                right += abs(answers[0] / ours.dist(p, q) - 1) < 1e-3
            pairs = ((a, b), (torch.from_numpy(a), torch.from_numpy(b)))
            many = best(*(lambda p=p, q=q, m=ours: (m.dist(p, q), m.dist(q, p)) for p, q in pairs), rounds=2)
            typical = statistics.median(theirs)
            ratios = (typical / statistics.median(single), *(2000 * typical / time for time in many))
            row(f"{name}, {low} to {high}", 1e3 * typical, f"{right} of {COMPARED}", *ratios)
