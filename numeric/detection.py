"""How well an indicator separates two groups of inputs. Inputs whose indicator is NaN are left out."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray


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
    false, true = roc_curve(values, positive)
    return float(np.trapezoid(true, false)) if len(true) > 1 else math.nan


def auroc_interval(values: ArrayLike, positive: ArrayLike, draws: int = 200) -> tuple[float, float]:
    """A seeded 95% bootstrap interval, which resamples each group on its own."""
    values, positive = np.asarray(values, float), np.asarray(positive, bool)
    generator, groups = np.random.default_rng(0), (np.flatnonzero(positive), np.flatnonzero(~positive))
    samples = (
        np.concatenate([generator.choice(group, len(group)) for group in groups]) for _ in range(draws)
    )
    low, high = np.quantile([auroc(values[rows], positive[rows]) for rows in samples], [0.025, 0.975])
    return float(low), float(high)
