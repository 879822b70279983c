"""The metric of `method="mixture"`: the precisions of Gaussian components, weighted by responsibility."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from ...arrays import Array, like
from ..gaussians import Mixture
from .blocks import BlockSearch, Fit
from .dependence import linked_groups

_RESTARTS = 4
_MOST_ROWS = 12_000
_WIDEST_JOINT = 64


class MixtureBlock(NamedTuple):
    """M(z) = constant + L (Σₖ rₖ(zL) Pₖ) Lᵀ, averaged over mixtures, where L is `projection`."""

    columns: NDArray
    constant: NDArray
    projection: NDArray
    mixtures: list[Mixture]
    widening: NDArray  # of each column by its noise; undone, so that an independent column has metric 1

    def matrix(self, z: Array) -> Array:
        matrix = self._weighted(z, diagonal=False) + like(self.constant, z)
        return matrix * like(np.outer(self.widening, self.widening), z)

    def diagonal(self, z: NDArray) -> NDArray:
        return (self._weighted(z, diagonal=True) + self.constant.diagonal()) * self.widening**2

    def _weighted(self, z: Array, diagonal: bool) -> Array:
        projection = like(self.projection, z)
        y, total = z @ projection, 0
        for mixture in self.mixtures:
            parts = mixture.precisions
            if diagonal:
                parts = (self.projection @ parts * self.projection).sum(axis=2)
            total = total + mixture.responsibilities(y) @ like(parts.reshape(len(parts), -1), z)
        mean: Array = total / len(self.mixtures)
        return mean if diagonal else projection @ mean.reshape(len(z), y.shape[1], y.shape[1]) @ projection.T


def least_variances(z: NDArray, ridge: float) -> NDArray:
    """A component's least variance in each column. A column of few values is known only to a step."""
    steps = [np.median(np.diff(values)) if len(values := np.unique(column)) > 1 else 0 for column in z.T]
    return np.clip(np.array(steps, float) ** 2 / 4, ridge, max(ridge, 1))


def _lone_log_densities(column: NDArray, split: int, noise: float) -> NDArray:
    """Of the held-out rows, by the best of a few kernel estimates, none sharper than a component may be."""
    cell = np.sqrt(noise) / 4
    cells = np.rint((column - column.min()) / cell).astype(int) + 200
    masses = np.bincount(cells[:split], minlength=cells.max() + 200) / split
    held, wide = cells[split:], 1 / (np.pi * (1 + column[split:] ** 2) * split)
    estimates = [np.log(gaussian_filter1d(masses, width)[held] / cell + wide) for width in (4, 7, 12, 20)]
    return max([*estimates, -(column[split:] ** 2 + np.log(2 * np.pi)) / 2], key=np.mean)


def _block(columns: NDArray, search: BlockSearch, fit: Fit, noise: NDArray) -> MixtureBlock:
    projection = search.whitening @ fit.basis
    constant = search.whitening @ search.whitening.T - projection @ projection.T
    mixtures = [search.refitted(fit) for _ in range(_RESTARTS if fit.components > 1 else 1)]
    return MixtureBlock(columns, constant, projection, mixtures, np.sqrt(1 + noise[columns]))


def mixture_blocks(z: NDArray, ridge: float, rng: np.random.Generator) -> list[MixtureBlock]:
    """A metric on each block of dependent columns."""
    if z.shape[1] < 2:
        return []
    z = z[rng.permutation(len(z))]
    groups = linked_groups(z)
    z = z[:_MOST_ROWS]
    split, noise = len(z) - len(z) // 5, least_variances(z, ridge)

    def searched(columns: NDArray) -> tuple[NDArray, BlockSearch, Fit]:
        search = BlockSearch(z[:, columns], split, noise[columns], rng)
        return columns, search, search.best()

    found = [searched(columns) for columns in groups]
    everything = np.arange(z.shape[1])
    lone = np.setdiff1d(everything, np.concatenate([everything[:0], *groups]))
    # Tests on pairs miss a dependence among three columns, or one spread thinly by a rotation.
    if len(lone) + len(groups) > 1 and z.shape[1] <= _WIDEST_JOINT and len(z) >= max(100, z.shape[1] ** 2):
        joint = searched(everything)
        gain = joint[2].held_out - sum(fit.held_out for *_, fit in found)
        gain -= sum(_lone_log_densities(z[:, column], split, float(noise[column])) for column in lone)
        if gain.mean() > 0.02 + 3 * gain.std() / np.sqrt(len(gain)):
            found = [joint]
    return [_block(*entry, noise) for entry in found]
