"""A table's distinct rows and distinct, standardised columns."""

import numpy as np
from numpy.typing import NDArray

_SAME = 0.9999  # the correlation of a column with its copy in other units, after rounding


def distinct_rows(x: NDArray) -> NDArray:
    """Without repeats, which would pass for dependence, unless so few values occur that rows must recur."""
    keys = np.ascontiguousarray(x + 0.0).view(np.dtype((np.void, x.itemsize * x.shape[1]))).ravel()
    _, first, counts = np.unique(keys, return_index=True, return_counts=True)
    if len(first) == len(x):
        return x
    order = np.argsort(first)
    rows, counts = x[first[order]], counts[order]
    chance = np.prod([((np.unique(c, return_counts=True)[1] / len(c)) ** 2).sum() for c in rows.T])
    if chance * len(rows) < 0.05:
        return rows
    # Counts that share a factor come from a table stacked on itself, if there are enough of them to tell.
    return np.repeat(rows, counts // (np.gcd.reduce(counts) if len(rows) > 8 else 1), axis=0)


def _correlations(z: NDArray) -> NDArray:
    centred = z - z.mean(axis=0)
    centred /= np.maximum(np.linalg.norm(centred, axis=0), 1e-300)
    return centred.T @ centred


class Columns:
    """The map z = (x − centre) / scale @ merge, where `merge` averages copies and drops constants."""

    def __init__(self, x: NDArray) -> None:
        low, high = np.quantile(x, [0.01, 0.99], axis=0)
        reach = np.where(high > low, 2 * (high - low), np.inf)
        # One wild value must not set a column's scale.
        self._limits = (low - reach, high + reach)
        tame = x.clip(*self._limits)
        spread = np.ptp(tame, axis=0)
        self.constant = spread <= 8 * np.finfo(float).eps * abs(tame).max(axis=0)
        unit = np.where(self.constant, 1, spread)
        self.centre = tame.mean(axis=0)
        self.scale = np.where(self.constant, 1, unit * ((tame - self.centre) / unit).std(axis=0))

        correlations = _correlations((tame - self.centre) / self.scale)
        self.copies: list[NDArray] = []
        free = ~self.constant
        for column in range(x.shape[1]):
            if free[column]:
                self.copies.append(np.flatnonzero(free & (abs(correlations[column]) > _SAME)))
                free[self.copies[-1]] = False
        self.merge = np.zeros((x.shape[1], len(self.copies)))
        for index, group in enumerate(self.copies):
            self.merge[group, index] = np.sign(correlations[group[0], group]) / len(group)

    def for_fitting(self, x: NDArray) -> NDArray:
        """Rounded to float32, which also hides the rounding that a change of units leaves."""
        return ((x.clip(*self._limits) - self.centre) / self.scale @ self.merge).astype(np.float32)
