"""How well an indicator picks out the fragile inputs. Inputs whose indicator is NaN are left out."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

Scores = dict[str, dict[str, Any]]
#: A score of the inputs, each counted as often as its weight says.
Statistic = Callable[[NDArray], float]

COLUMNS = ("boundary_distance", "eigenvalues", "trace", "rotation_rate", "entropy", "margin")
#: The indicators that need only the softmax.
BASELINES = ("entropy", "margin")
_DRAWS = 400


def roc_curve(values: ArrayLike, positive: ArrayLike) -> tuple[NDArray, NDArray]:
    """The false and true positive rates of flagging every value above a falling threshold."""
    values, positive = np.asarray(values, float), np.asarray(positive, bool)
    known = ~np.isnan(values)
    _, levels = np.unique(-values[known], return_inverse=True)
    counts = (np.bincount(levels, group).cumsum() for group in (~positive[known], positive[known]))
    false, true = (np.r_[0, count] / (count[-1] if count.any() else math.nan) for count in counts)
    return false, true


def auroc(values: ArrayLike, positive: ArrayLike) -> float:
    """The chance that a positive input has a higher value than a negative one, with ties as a half.

    >>> auroc([1, 2, 2, 3], [False, False, True, True])
    0.875
    """
    values = np.asarray(values, float)
    return float(_weighted_auroc(values, np.asarray(positive, bool))(np.ones(len(values))))


def _weighted_auroc(values: NDArray, positive: NDArray) -> Statistic:
    known = ~np.isnan(values)
    levels = np.unique(values[known], return_inverse=True)[1]
    places, size = 2 * levels + positive[known], 2 * levels.max(initial=0) + 2

    def weighted(weights: NDArray) -> float:
        low, high = np.bincount(places, weights[known], size).reshape(-1, 2).T
        pairs = low.sum() * high.sum()
        return (high * (low.cumsum() - low / 2)).sum() / pairs if pairs else math.nan

    return weighted


def indicators(found: Mapping[str, Any]) -> dict[str, NDArray]:
    """From the fields of an `Analysis`, each indicator signed so that a high value should mean fragile."""
    return {
        "boundary distance": -found["boundary_distance"],
        "top eigenvalue": found["eigenvalues"][:, 0],
        "trace": found["trace"],
        "rotation rate": found["rotation_rate"],
        "entropy": found["entropy"],
        "margin": -found["margin"],
    }


def finding(indicators: Mapping[str, ArrayLike], positive: ArrayLike) -> Scores:
    """Each indicator's "auroc" at picking out the positive inputs, with intervals as in `_compared`."""
    marks = np.asarray(positive, bool)
    return _compared(indicators, lambda values: _weighted_auroc(values, marks), "auroc", marks)


def predicting(indicators: Mapping[str, ArrayLike], target: ArrayLike) -> Scores:
    """Each indicator's "spearman" correlation with the target, with intervals as in `_compared`."""
    target = np.asarray(target, float)

    def statistic(values: NDArray) -> Statistic:
        known = ~np.isnan(values) & ~np.isnan(target)
        levels = [np.unique(side[known], return_inverse=True)[1] for side in (values, target)]

        def weighted(weights: NDArray) -> float:
            weights = weights[known]
            counts = (np.bincount(side, weights) for side in levels)
            a, b = ((c.cumsum() - c / 2 - c.sum() / 2)[side] for c, side in zip(counts, levels, strict=True))
            spread = math.sqrt((weights * a * a).sum() * (weights * b * b).sum())
            return (weights * a * b).sum() / spread if spread else math.nan

        return weighted

    return _compared(indicators, statistic, "spearman", np.zeros(len(target), bool))


def _compared(
    indicators: Mapping[str, ArrayLike],
    statistic: Callable[[NDArray], Statistic],
    measure: str,
    strata: NDArray,
) -> Scores:
    """With each score, its 95% bootstrap "interval", and its "lead" (difference, low, high) on each baseline.

    The draws are seeded and shared, so the differences are paired. An undefined score is left out.
    """
    generator, groups = np.random.default_rng(0), (np.flatnonzero(strata), np.flatnonzero(~strata))
    statistics = {name: statistic(np.asarray(values, float)) for name, values in indicators.items()}
    draws: dict[str, list[float]] = {name: [] for name in statistics}
    weights = np.ones(len(strata))
    for _ in range(_DRAWS + 1):
        for name, weighted in statistics.items():
            draws[name].append(weighted(weights))
        rows = np.concatenate([generator.choice(group, len(group)) for group in groups])
        weights = np.bincount(rows, minlength=len(strata)).astype(float)
    defined = {name: np.array(values) for name, values in draws.items() if np.isnan(values).mean() < 0.5}

    def summed_up(values: NDArray) -> tuple[float, ...]:
        return float(values[0]), *np.nanquantile(values[1:], [0.025, 0.975]).tolist()

    return {
        name: {
            measure: float(values[0]),
            "interval": summed_up(values)[1:],
            "lead": {
                other: summed_up(values - defined[other])
                for other in BASELINES
                if other in defined and other != name
            },
        }
        for name, values in defined.items()
    }
