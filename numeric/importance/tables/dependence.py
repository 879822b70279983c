"""Which columns depend on each other."""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.sparse.csgraph import connected_components

_WAVES = 4
_LEVEL = 0.002  # the chance of any false link in a table, among pairs and again among triples
_MOST_ROWS = 20_000
_TRIPLE_PRODUCTS = 2e10  # a budget, which sets how many rows the test of triples sees


def _waves(z: NDArray) -> tuple[NDArray, NDArray]:
    """Orthonormal cosines of each column's ranks (columns, waves, rows), and how many each column has."""
    ranks = (stats.rankdata(z, axis=0).T - 0.5) / len(z)
    waves = np.cos(np.pi * np.arange(1, _WAVES + 1)[:, None] * ranks[:, None]).astype(float)
    waves -= waves.mean(axis=2, keepdims=True)
    variances, axes = np.linalg.eigh(waves @ waves.mT / len(z))
    variances, axes = variances[:, ::-1], axes[..., ::-1]
    kept = variances > 1e-6 * variances[:, :1] + 1e-20
    whitening = axes * (kept / np.sqrt(np.where(kept, variances, 1)))[:, None]
    # The symmetric root keeps each wave near its cosine, so that the first is the slowest.
    full = kept.all(axis=1)
    whitening[full] = whitening[full] @ axes[full].mT
    return (whitening.mT @ waves).astype(np.float32), kept.sum(axis=1)


def _scores(left: NDArray, right: NDArray) -> NDArray:
    """χ² with one degree of freedom for each row of `left` times each row of `right`.

    A product's variance is taken as at least its sample value, or two rare events in one row would be proof.
    """
    left_squares = left**2
    right_squares = left_squares if right is left else right**2
    least = left_squares.sum(axis=1, keepdims=True) + 1e-20
    return (left @ right.T) ** 2 / np.maximum(left_squares @ right_squares.T, least)


def _linked_pairs(waves: NDArray, counts: NDArray) -> NDArray:
    width, flat = len(waves), waves.reshape(-1, waves.shape[2])
    scores = _scores(flat, flat).reshape(width, _WAVES, width, _WAVES)
    level = _LEVEL / 2 / max(width * (width - 1) / 2, 1)
    freedoms, index = np.arange(1, _WAVES**2 + 1), np.maximum(np.outer(counts, counts), 1) - 1
    whole = scores.sum(axis=(1, 3)) > stats.chi2.isf(level, freedoms)[index]
    # One strong product, as from a weak monotone trend, is diluted among sixteen.
    return whole | (scores.max(axis=(1, 3)) > stats.chi2.isf(level / freedoms, 1)[index])


def _linked_triples(slowest: NDArray) -> NDArray:
    """Finds what no pair shows, such as an exclusive or, from the product of three columns' slowest waves."""
    width = len(slowest)
    links = np.zeros((width, width), bool)
    rows = int(3 * _TRIPLE_PRODUCTS / width**3)
    if width >= 3 and rows >= 200:
        bar = stats.chi2.isf(_LEVEL / math.comb(width, 3), 1)
        for first in range(width - 2):
            later = slowest[first + 1 :, :rows]
            links[first, first + 1 :] = np.any(
                (strong := np.triu(_scores(slowest[first, :rows] * later, later) > bar, 1)) | strong.T, axis=0
            )
    return links


def linked_groups(z: NDArray) -> list[NDArray]:
    """The connected sets of two or more columns, with Bonferroni's correction over all pairs and triples."""
    waves, counts = _waves(z[:_MOST_ROWS])
    links = _linked_pairs(waves, counts) | _linked_triples(waves[:, 0])
    count, group = connected_components(links, directed=False)
    return [members for index in range(count) if len(members := np.flatnonzero(group == index)) > 1]


def explained_shares(z: NDArray) -> NDArray:
    """Roughly the R² of each column on all others, by ridge regression."""
    rows = z[:_MOST_ROWS].astype(float)
    covariance = rows.T @ rows / len(rows) + (0.01 + z.shape[1] / len(rows)) * np.eye(z.shape[1])
    return 1 - 1 / (np.linalg.inv(covariance).diagonal() * covariance.diagonal())
