"""A table's metric, put together from metrics on blocks of its columns."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import eigh

from ...arrays import Array, like
from ..metric import DataMetric, by_chunks
from .columns import Columns


class Block(Protocol):
    """A metric on some of the standardised columns."""

    @property
    def columns(self) -> NDArray: ...
    def matrix(self, z: Array) -> Array: ...
    def diagonal(self, z: NDArray) -> NDArray: ...


def _top_eigenpairs(matrices: NDArray) -> tuple[NDArray, NDArray]:
    width = matrices.shape[1]
    if width <= 16:
        values, vectors = np.linalg.eigh(matrices)
    else:
        values, vectors = eigh(matrices, subset_by_index=(width - 1, width - 1), driver="evx")
    return values[:, -1], vectors[..., -1]


class TableMetric(DataMetric):
    """`factor` times a block diagonal on standardised columns, with `lone` for those outside the blocks."""

    def __init__(self, columns: Columns, blocks: Sequence[Block], lone: NDArray, factor: float = 1) -> None:
        super().__init__(len(columns.scale))
        self.columns, self.blocks, self._lone, self._factor = columns, blocks, lone.copy(), factor
        for block in blocks:
            self._lone[block.columns] = 0
        self._widest = max([len(block.columns) for block in blocks], default=1)

    def importances(self, x: NDArray) -> NDArray:
        """diag M / trace M on standardised columns. Copies share one column's, and constants have none."""

        def shares(rows: NDArray) -> NDArray:
            z = self.standardised(rows)
            diagonal = np.tile(self._lone, (len(z), 1))
            for block in self.blocks:
                diagonal[:, block.columns] = block.diagonal(z[:, block.columns])
            return diagonal / diagonal.sum(axis=1, keepdims=True) @ abs(self.columns.merge.T)

        if self.columns.constant.all():
            return np.full(x.shape, 1 / self.dimension)
        return by_chunks(shares, x, self.dimension + 64 + min(self._widest, 64) ** 2)

    def directions(self, x: NDArray, within: Sequence[int] | None = None) -> NDArray:
        """The top eigenvector on standardised columns, as a unit normal in the data's units."""

        allowed: Array = self.columns.merge[slice(None) if within is None else list(within)].any(axis=0)

        def steepest(rows: NDArray) -> NDArray:
            z = self.standardised(rows)
            top, found = np.zeros(len(z)), np.zeros_like(z)
            for block in self.blocks:
                kept = np.flatnonzero(allowed[block.columns])
                if not len(kept):
                    continue
                matrices = block.matrix(z[:, block.columns])
                values, vectors = _top_eigenpairs(
                    matrices if within is None else matrices[:, *np.ix_(kept, kept)]
                )
                steeper = values > top
                top[steeper], found[steeper] = values[steeper], 0
                found[np.ix_(steeper, block.columns[kept])] = vectors[steeper]
            found *= np.sign(np.take_along_axis(found, abs(found).argmax(axis=1)[:, None], axis=1))
            return self.as_normals(found)

        if not self.blocks:
            return np.full(x.shape, self.dimension**-0.5)
        return by_chunks(steepest, x, self.dimension + self._widest * (64 + self._widest))

    def as_normals(self, vectors: NDArray) -> NDArray:
        """A normal is a covector: a column in larger units has a smaller component."""
        normals = vectors @ self.columns.merge.T / self.columns.scale
        normals /= abs(normals).max(axis=1, keepdims=True)
        return normals / np.linalg.norm(normals, axis=1, keepdims=True)

    def standardised(self, x: Array) -> Array:
        return (x - like(self.columns.centre, x)) @ like(self.columns.merge / self.columns.scale[:, None], x)

    def _matrix(self, x: Array) -> Array:
        z, merge, scale = self.standardised(x), self.columns.merge, self.columns.scale[:, None]
        # What the merged columns do not see, constants and differences between copies, has metric 1.
        unseen = np.eye(self.dimension) - merge @ np.sign(merge.T)
        fixed = (unseen + merge * self._lone @ merge.T) / (scale * scale.T)
        total = like(fixed, x) + 0 * x[:, :1, None]
        for block in self.blocks:
            spread = like(merge[:, block.columns] / scale, x)
            total = total + spread @ block.matrix(z[:, block.columns.tolist()]) @ spread.T
        return self._factor * total
