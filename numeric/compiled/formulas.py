"""An array of formulas as a differentiable function of points, right to its tolerance or not at all."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from ...geometry import AccuracyError
from ...geometry.algebra.balls import limit_values, sharp_values
from ...geometry.algebra.calculus import REMAINDERS, derivative
from ...geometry.algebra.tape import Tape
from ...geometry.integration.quadrature import with_remainders
from .operations import Array
from .points import Points, is_tensor
from .program import Program
from .scaling import Scaler

TOLERANCE = 1e-10
_MASS_TOLERANCE = 1e-8
_CHUNK = 8192  # points whose intermediate arrays stay in the cache
_MOST_SLOW_QUADRATURES = 64


class Formulas:
    """Evaluates in float64, and again in ball arithmetic wherever that lost too many digits.

    `masses` are integrals that must come to 1. `inspect(values, rows)` may refuse the result.
    """

    def __init__(
        self,
        expressions: Sequence[sp.Expr],
        points: Points,
        masses: Sequence[sp.Expr] = (),
        inspect: Callable[[Array, Array], None] | None = None,
    ) -> None:
        self._expressions, self._points, self._inspect = list(expressions), points, inspect
        places: dict[sp.Expr, int] = {}
        self._layout = np.array([places.setdefault(entry, len(places)) for entry in self._expressions])
        self._has_remainders = sp.Tuple(*places).has(*REMAINDERS)
        self._masses = list(masses) if self._has_remainders else []
        self._outputs = [*places, *self._masses]
        scaler = Scaler()
        self._program = Program([scaler.plain(output) for output in self._outputs], points.symbols)

    @property
    def slopes(self) -> list[sp.Expr]:
        """Each formula's derivative in each coordinate."""
        return [
            derivative(entry, symbol) for entry in self._expressions for symbol in self._points.coordinates
        ]

    @cached_property
    def jacobian(self) -> "Formulas":
        """Gradients come from formulas of their own, so they are as accurate as values."""
        return Formulas(self.slopes, self._points, self._masses)

    @cached_property
    def _precise(self) -> Tape:
        return Tape(self._outputs, self._points.symbols, with_remainders)

    def __call__(self, points: Array) -> Array:
        """(..., coordinates) ↦ (..., formulas), of the same kind and dtype."""
        if is_tensor(points):
            from .autograd import differentiable

            return differentiable(self, points)
        with np.errstate(all="ignore"):
            rows = points.reshape(-1, points.shape[-1])
            values = np.empty((len(rows), len(self._layout)), points.dtype)
            for start in range(0, len(rows), _CHUNK):
                values[start : start + _CHUNK] = self._evaluate(
                    rows[start : start + _CHUNK].astype(np.float64, copy=False)
                )
        return values.reshape(*points.shape[:-1], len(self._layout))

    def _evaluate(self, rows: Array) -> Array:
        # NumPy's scalars are several times quicker than its arrays of one element.
        columns = [*self._points.constants, *(rows[0] if len(rows) == 1 else np.ascontiguousarray(rows.T))]
        self._points.require_inside(columns)
        values, sound = np.empty((len(self._outputs), len(rows))), np.True_
        for slot, found in zip(values, self._program.rounded(*columns), strict=True):
            slot[...] = found.value
            sound = sound & found.within(TOLERANCE)
        if self._masses:
            sound = sound & self._found_all_mass(values)
        if not sound.all():
            self._repair(values, rows, np.flatnonzero(~np.broadcast_to(sound, len(rows))))
        values = values[self._layout].T
        if self._inspect is not None:
            self._inspect(values, rows)
        return values

    def _found_all_mass(self, values: Array) -> Array:
        return (abs(values[len(values) - len(self._masses) :] - 1) <= _MASS_TOLERANCE).all(axis=0)

    def _repair(self, values: Array, rows: Array, failed: Array) -> None:
        for count, index in enumerate(failed):
            inputs = [float(value) for value in (*self._points.constants, *rows[index])]
            if not self._has_remainders:
                values[:, index] = limit_values(self._precise, inputs, rows.shape[1])
            elif count < _MOST_SLOW_QUADRATURES:
                values[:, index] = sharp_values(self._precise, inputs)
            else:
                values[:, index] = math.nan
            if np.isnan(values[:, index]).any() or not self._found_all_mass(values[:, index]):
                cause = (
                    "an integral diverges or cannot be resolved"
                    if self._has_remainders
                    else "it is undefined or infinite"
                )
                raise AccuracyError(
                    f"The formula has no trustworthy value at {self._points.describe(rows[index])}, "
                    f"where {cause}; leave that point out, or choose better-scaled parameters."
                )
