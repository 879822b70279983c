"""Gaussian mixtures by EM, with each step one product of matrices."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..arrays import Array, like, namespace

_TOLERANCE = 2e-3  # nats a row


@cache
def _pairs(width: int) -> tuple[NDArray, ...]:
    return np.triu_indices(width + 1)


def monomials(y: NDArray) -> NDArray:
    """(terms, rows): 1, each coordinate and each product of two. Log densities are linear in these."""
    padded = np.vstack([np.ones(len(y), np.float32), y.T.astype(np.float32)])
    return np.concatenate([row * padded[index:] for index, row in enumerate(padded)])


def softmax(logs: Array, axis: int) -> tuple[Array, Array]:
    """With the log-sum-exp. The floor keeps slow subnormal numbers out."""
    xp = namespace(logs)
    top = xp.amax(logs, axis=axis, keepdims=True)
    shares = xp.exp((logs - top).clip(min=-36))
    total = shares.sum(axis=axis, keepdims=True)
    return shares / total, (top + xp.log(total)).squeeze(axis)


class Mixture(NamedTuple):
    offsets: NDArray  # each component's log weight plus its log normaliser
    means: NDArray
    precisions: NDArray

    def expectation(self, terms: NDArray) -> tuple[NDArray, NDArray]:
        """Responsibilities (components, rows) and log densities, from `monomials`."""
        count, width = self.means.shape
        forms = np.empty((count, width + 1, width + 1))
        forms[:, 0, 0], forms[:, 0, 1:] = self._affine_part()
        forms[:, 1:, 1:] = -self.precisions * (1 - np.eye(width) / 2)
        return softmax(forms[:, *_pairs(width)].astype(np.float32) @ terms, 0)

    def responsibilities(self, y: Array) -> Array:
        """(rows, components) in the precision of `y`, an array or a tensor that autograd can follow."""
        constant, linear = self._affine_part()
        square = self.precisions.reshape(len(constant), -1)
        products = (y[:, None] * y[..., None]).reshape(len(y), square.shape[1])
        return softmax(like(constant, y) + y @ like(linear.T, y) - products @ like(square.T / 2, y), 1)[0]

    def _affine_part(self) -> tuple[NDArray, NDArray]:
        pulled = (self.precisions @ self.means[..., None])[..., 0]
        return self.offsets - (pulled * self.means).sum(axis=1) / 2, pulled


def maximisation(terms: NDArray, shares: NDArray, ridge: NDArray) -> Mixture:
    width = len(ridge)
    sums = (shares @ terms.T).astype(float)
    sums = sums[sums[:, 0] >= min(2, sums[:, 0].max())]
    moments = np.empty((len(sums), width + 1, width + 1))
    moments[:, *_pairs(width)] = moments[:, *_pairs(width)[::-1]] = sums
    sizes = sums[:, :1, None]
    means = moments[:, 0, 1:] / sizes[:, 0]
    scatter = moments[:, 1:, 1:] - sizes * means[:, None] * means[..., None]
    # Shrinking towards the pooled covariance keeps a component of few rows from looking thin.
    covariances = (scatter + width * scatter.sum(axis=0) / sizes.sum()) / (sizes + width) + ridge
    offsets = np.log(sizes.ravel() / sizes.sum()) - np.linalg.slogdet(2 * np.pi * covariances)[1] / 2
    return Mixture(offsets, means, np.linalg.inv(covariances))


def seeded(y: NDArray, count: int, rng: np.random.Generator) -> NDArray:
    """Responsibilities that give each row to the nearest of `count` rows drawn as in k-means++."""
    norms = (y**2).sum(axis=1)
    distances, nearest = [], np.full(len(y), 1e9)
    for draw in rng.random(count):
        cumulative = nearest.cumsum()
        row = min(int(np.searchsorted(cumulative, draw * cumulative[-1])), len(y) - 1)
        distances.append(np.maximum(norms - 2 * (y @ y[row]) + norms[row], 0))
        nearest = np.minimum(nearest, distances[-1])
    return (np.argmin(distances, axis=0) == np.arange(count)[:, None]).astype(np.float32)


def fitted(terms: NDArray, shares: NDArray, ridge: NDArray, steps: int = 40) -> Mixture:
    """EM from the responsibilities `shares`. `ridge` is added to each covariance."""
    mixture, before = maximisation(terms, shares, ridge), -np.inf
    for _ in range(steps if len(shares) > 1 else 0):
        shares, logs = mixture.expectation(terms)
        mixture = maximisation(terms, shares, ridge)
        if abs(logs.mean() - before) < _TOLERANCE:
            break
        before = logs.mean()
    return mixture
