"""An array of formulas as a differentiable function of points, right to its tolerance or not at all."""

import math
import operator
from collections.abc import Callable, Sequence
from functools import cached_property, reduce

import numpy as np
import sympy as sp

from ...geometry import AccuracyError
from ...geometry.algebra.balls import limit_values, sharp_values
from ...geometry.algebra.calculus import REMAINDERS, partials
from ...geometry.algebra.tape import Tape
from ...geometry.integration.quadrature import with_remainders
from ..arrays import Array, is_tensor
from .operations import EPSILON
from .points import Points
from .program import Program, stacked
from .scaling import Scaler

TOLERANCE = 1e-10
_NORMWISE_TOLERANCE = 1e-8
_MASS_TOLERANCE = 1e-8
_CHUNK = 8192  # points whose intermediate arrays stay in the cache
_MOST_SLOW_QUADRATURES = 64
_FEW = 4  # points that are quicker one by one, as NumPy's scalars, than as arrays


class Formulas:
    """Evaluates in float64, and again in ball arithmetic wherever that lost too many digits.

    `masses` are integrals that must come to 1. `singular(values)` marks rows to refuse. With `normwise`,
    each value need only be accurate against the largest at its point.
    """

    def __init__(
        self,
        expressions: Sequence[sp.Expr],
        points: Points,
        masses: Sequence[sp.Expr] = (),
        singular: Callable[[Array], Array] | None = None,
        *,
        normwise: bool = False,
    ) -> None:
        self._expressions, self._points = list(expressions), points
        self._singular, self._normwise = singular, normwise
        places: dict[sp.Expr, int] = {}
        self._layout = [places.setdefault(entry, len(places)) for entry in self._expressions]
        self._has_remainders = sp.Tuple(*places).has(*REMAINDERS)
        self._masses = list(masses) if self._has_remainders else []
        self._outputs = [*places, *self._masses]
        self._open = [i for i, output in enumerate(self._outputs) if output.has(*REMAINDERS)]
        self._closed = sorted(set(range(len(self._outputs))).difference(self._open))
        scaler = Scaler()
        self._program = Program([scaler.plain(output) for output in self._outputs], points.symbols)

    @cached_property
    def jacobian(self) -> "Formulas":
        """Gradients come from formulas of their own, so they are as accurate as values."""
        return Formulas(partials(self._expressions, self._points.coordinates), self._points, self._masses)

    @cached_property
    def _precise(self) -> list[Tape]:
        """The closed forms, and the rest."""
        groups = ([self._outputs[i] for i in places] for places in (self._closed, self._open))
        return [Tape(group, self._points.symbols, with_remainders) for group in groups]

    def __call__(self, points: Array, *, strict: bool = True) -> Array:
        """(..., coordinates) ↦ (..., formulas), of the same kind and dtype.

        Unless `strict`, a point that would be refused gives NaN: solvers try such points, and step back.
        """
        if is_tensor(points):
            from .autograd import differentiable

            return differentiable(self, points)
        if points.ndim == 1 and (value := self._at_one(points)) is not None:
            return value
        rows = points.reshape(-1, points.shape[-1]).astype(np.float64, copy=False)
        values = np.empty((len(rows), len(self._layout)), points.dtype)
        step = 1 if len(rows) <= _FEW and not self._has_remainders else _CHUNK
        with np.errstate(all="ignore"):
            for start in range(0, len(rows), step):
                self._evaluate(rows[start : start + step], values[start : start + step], strict)
        return values.reshape(*points.shape[:-1], len(self._layout))

    def _at_one(self, point: Array) -> Array | None:
        """An optimiser's one point a step, spared the work for batches. None if it needs any more care."""
        if self._has_remainders or self._singular is not None:
            return None
        columns = [*self._points.constants, *map(np.float64, point.tolist())]
        with np.errstate(all="ignore"):
            if not all(self._points.each_inside(columns)):
                return None
            found = self._program.rounded(*columns)
            sound = all(number.within(TOLERANCE) for number in found)
            return np.array([found[place].value for place in self._layout], point.dtype) if sound else None

    def _evaluate(self, rows: Array, out: Array, strict: bool) -> None:
        columns = self._points.columns(rows[0] if len(rows) == 1 else rows)
        if strict:
            self._points.require_inside(columns)
        found = self._program.rounded(*columns)
        values = stacked([number.value for number in found], (len(rows),))
        if self._normwise:
            errors = stacked([number.error for number in found], (len(rows),))
            each = EPSILON * errors < _NORMWISE_TOLERANCE * np.fmax.reduce(abs(values))
            each &= np.isfinite(values)
        else:
            each = [number.within(TOLERANCE) for number in found]
        closed, integrals = (
            reduce(operator.and_, (each[i] for i in places), np.ones(len(rows), bool))
            for places in (self._closed, self._open)
        )
        if self._masses:
            integrals &= self._found_all_mass(values)
        if not strict:
            # A solver's wild trial is not worth a slow evaluation.
            hopeless = ~self._points.inside(columns) | (abs(values) > 1e150).any(axis=0) | ~integrals
            values[:, hopeless], closed, integrals = math.nan, closed | hopeless, integrals | hopeless
        if not (closed & integrals).all():
            self._repair(values, rows, closed, integrals, strict)
        out[...] = values[self._layout].T
        if self._singular is not None and (singular := self._singular(out)).any():
            if strict:
                place = self._points.describe(rows[singular.argmax()])
                raise AccuracyError(
                    f"The metric is singular, or nearly so, at {place}; "
                    "move away from that point, or drop a parameter that is not identifiable."
                )
            out[singular] = math.nan

    def _found_all_mass(self, values: Array) -> Array:
        return (abs(values[len(values) - len(self._masses) :] - 1) <= _MASS_TOLERANCE).all(axis=0)

    def _repair(self, values: Array, rows: Array, closed: Array, integrals: Array, strict: bool) -> None:
        """`closed` and `integrals` mark the rows in which those two kinds of output are sound."""
        quadratures = 0
        for index in np.flatnonzero(~(closed & integrals)):
            inputs = [float(value) for value in (*self._points.constants, *rows[index])]
            if not closed[index]:
                values[self._closed, index] = limit_values(self._precise[0], inputs, self._points.continuous)
            if not integrals[index]:
                quadratures += 1
                affordable = quadratures <= _MOST_SLOW_QUADRATURES
                values[self._open, index] = sharp_values(self._precise[1], inputs) if affordable else math.nan
            if strict and (np.isnan(values[:, index]).any() or not self._found_all_mass(values[:, index])):
                cause = (
                    "it is undefined or infinite"
                    if integrals[index]
                    else "an integral diverges or cannot be resolved"
                )
                raise AccuracyError(
                    f"The formula has no trustworthy value at {self._points.describe(rows[index])}, "
                    f"where {cause}; leave that point out, or choose better-scaled parameters."
                )
