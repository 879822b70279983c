"""A metric as batched, differentiable array code."""

import sys
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from ...geometry import AccuracyError, InputError, Metric, TooLargeError
from ...geometry.algebra.calculus import diverges
from ...geometry.algebra.presentation import size
from .formulas import Formulas
from .operations import Array
from .points import Points, is_tensor

# Past these, solving for the symbols at each point beats deriving them.
_DERIVED_DIMENSION = 3
_DERIVED_SIZE = 600
_WORST_CONDITION = 1e7


class CompiledMetric:
    """A point is an array whose last axis holds the coordinates in order, or a dict of arrays by name.

    NumPy in gives NumPy out; a tensor gives a tensor of its dtype and device that autograd can differentiate.
    """

    def __init__(self, metric: Metric, constants: Mapping[Any, float] | None = None) -> None:
        self.metric, self.coordinates, self.dimension = metric, metric.coordinates, metric.dimension
        self._constants = constants
        self._points = Points(metric, constants)
        self._matrix = Formulas(list(metric.matrix), self._points, metric.masses)

    def __repr__(self) -> str:
        return f"CompiledMetric(coordinates={self.coordinates})"

    def __reduce__(self) -> tuple[Any, ...]:
        return CompiledMetric, (self.metric, self._constants)

    def _shaped(self, values: Array, rank: int) -> Array:
        return values.reshape(*values.shape[:-1], *(self.dimension,) * rank)

    def metric_matrix(self, base_point: Any) -> Array:
        """gᵢⱼ, of shape (..., n, n)."""
        return self._shaped(self._matrix(self._points.read(base_point)), 2)

    def christoffels(self, base_point: Any) -> Array:
        """Γᵏᵢⱼ, of shape (..., n, n, n) and indexed [k, i, j]."""
        points = self._points.read(base_point)
        closed = self.metric.closed_form
        if (
            closed
            and self.dimension <= _DERIVED_DIMENSION
            and size(sp.Tuple(*self.metric.matrix)) <= _DERIVED_SIZE
        ):
            return self._shaped(self._derived_symbols(points), 3)
        try:
            return self._solved_symbols(points)
        except AccuracyError as failure:
            if not closed:
                raise
            try:
                return self._shaped(self._derived_symbols(points), 3)
            except TooLargeError:
                raise failure from None

    @cached_property
    def _derived_symbols(self) -> Formulas:
        cases = [entry for entry in self.metric.matrix.atoms(sp.Piecewise) if diverges(entry)]
        finite = sp.Piecewise((1, sp.And(*(entry.args[0].cond for entry in cases))), (sp.nan, True))
        return Formulas([finite * symbol for symbol in sp.flatten(self.metric.christoffels())], self._points)

    @cached_property
    def _matrix_and_slopes(self) -> Formulas:
        entries = [*self.metric.matrix, *self._matrix.slopes]
        return Formulas(entries, self._points, self.metric.masses, self._require_invertible)

    def _require_invertible(self, values: Array, rows: Array) -> None:
        matrices = self._shaped(values[:, : self.dimension**2], 2)
        lengths = np.sqrt(abs(matrices).max(axis=-1))
        diagonal = np.sqrt(abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
        lengths = np.where(diagonal > 0, diagonal, lengths)
        unit = np.nan_to_num(matrices / lengths[:, :, None] / lengths[:, None, :], nan=0, posinf=0, neginf=0)
        singular = abs(np.linalg.eigvalsh(unit)).min(axis=-1) < 1 / _WORST_CONDITION
        if singular.any():
            raise AccuracyError(
                f"The metric is singular, or nearly so, at {self._points.describe(rows[singular.argmax()])}, "
                "so it has no Christoffel symbols there; move away from that point, or drop a parameter that "
                "is not identifiable."
            )

    def _solved_symbols(self, points: Array) -> Array:
        xp, n = sys.modules["torch"] if is_tensor(points) else np, self.dimension
        values = self._matrix_and_slopes(points.double() if is_tensor(points) else points.astype(np.float64))
        matrix, slopes = self._shaped(values[..., : n * n], 2), self._shaped(values[..., n * n :], 3)
        # slopes[m, i, j] is ∂ⱼ gₘᵢ.
        lowered = (slopes + slopes.swapaxes(-1, -2) - xp.moveaxis(slopes, -1, -3)) / 2
        symbols = xp.linalg.solve(matrix, lowered.reshape(*matrix.shape[:-1], n * n)).reshape(slopes.shape)
        return symbols.to(points.dtype) if is_tensor(points) else symbols.astype(points.dtype, copy=False)


def compile_metric(metric: Metric, constants: Mapping[Any, float] | None = None) -> CompiledMetric:
    """Array code for a metric, by quadrature where integrals remain. `constants` fixes the other symbols.

    >>> from fisherlab.geometry import families
    >>> compile_metric(families.normal().fisher()).metric_matrix({"mu": 0, "sigma": 2}).tolist()
    [[0.25, 0.0], [0.0, 0.5]]
    """
    if not isinstance(metric, Metric):
        raise InputError(f"A {type(metric).__name__} is not a Metric; for a family, pass family.fisher().")
    return CompiledMetric(metric, constants)
