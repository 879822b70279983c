"""The learnt metric in the data's own units, as `Pullback` takes it."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError
from ..arrays import Array, in_float64, like, namespace

_CHUNK_NUMBERS = 1 << 22


def by_chunks(function: Callable[[NDArray], NDArray], x: NDArray, numbers_a_row: int) -> NDArray:
    step = max(_CHUNK_NUMBERS // numbers_a_row, 1)
    return np.concatenate([function(x[start : start + step]) for start in range(0, len(x), step)])


class DataMetric(ABC):
    """A metric on flattened inputs. Arrays give arrays, and tensors give tensors that autograd can follow."""

    def __init__(self, dimension: int) -> None:
        self.dimension = dimension

    def metric_matrix(self, points: Any) -> Array:
        """(..., n, n) at points (..., n)."""
        return self._at(self._matrix, points)

    def inverse(self) -> "DataMetric":
        """The metric M⁻¹, under which a step across the data is short and a step along them is long."""
        return _Inverse(self)

    def _at(self, function: Callable[[Array], Array], points: Any) -> Array:
        def on_rows(_: Any, x: Array) -> Array:
            if x.shape[-1:] != (self.dimension,):
                raise InputError(
                    f"The points have shape {tuple(x.shape)}; "
                    f"give {self.dimension} features on the last axis."
                )
            values = function(x.reshape(-1, self.dimension))
            return values.reshape(*x.shape[:-1], *values.shape[1:])

        return in_float64(on_rows, points)

    @abstractmethod
    def _matrix(self, x: Array) -> Array: ...


class DiagonalMetric(DataMetric):
    def metric_diagonal(self, points: Any) -> Array:
        """(..., n) at points (..., n)."""
        return self._at(self._diagonal, points)

    def inverse(self) -> "DiagonalMetric":
        return _InverseDiagonal(self)

    def _matrix(self, x: Array) -> Array:
        return self._diagonal(x)[..., None] * like(np.eye(self.dimension), x)

    @abstractmethod
    def _diagonal(self, x: Array) -> Array: ...


class _Inverse(DataMetric):
    def __init__(self, metric: DataMetric) -> None:
        super().__init__(metric.dimension)
        self._metric = metric

    def _matrix(self, x: Array) -> Array:
        matrix = self._metric._matrix(x)
        # Inverting at unit diagonal keeps columns in very different units accurate.
        roots = matrix.diagonal(0, 1, 2) ** 0.5
        scales = roots[:, None] * roots[..., None]
        inverse = namespace(x).linalg.inv(matrix / scales) / scales
        return (inverse + inverse.mT) / 2


class _InverseDiagonal(DiagonalMetric):
    def __init__(self, metric: DiagonalMetric) -> None:
        super().__init__(metric.dimension)
        self._metric = metric

    def _diagonal(self, x: Array) -> Array:
        return 1 / self._metric._diagonal(x)
