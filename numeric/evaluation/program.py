"""Formulas, with their integrals and sums, evaluated on a batch in float64."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import sympy as sp

from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.inversion import landmarks
from ...geometry.algebra.tape import Tape
from ..arrays import Array
from .operations import EPSILON, numpy_operation
from .quadrature import Integrands, add_up, integrate
from .rounding import Rounded, with_rounding
from .scaling import ANCHOR, OFFSET, Scaler


def stacked(values: Sequence[Array], shape: tuple[int, ...]) -> Array:
    """Values, some of them mere numbers, as one array of shape (len(values), *shape)."""
    result = np.empty((len(values), *shape))
    for index, value in enumerate(values):
        result[index] = value
    return result


def outermost_remainders(expressions: Sequence[sp.Basic]) -> Iterator[sp.Expr]:
    walk = sp.preorder_traversal(sp.Tuple(*expressions))
    for node in walk:
        if isinstance(node, REMAINDERS):
            walk.skip()
            yield node


class Program:
    """Expressions that `Scaler` has prepared. Integrals over one range share their nodes."""

    def __init__(self, expressions: Sequence[sp.Expr], inputs: Sequence[sp.Symbol]) -> None:
        outermost = list(dict.fromkeys(outermost_remainders(expressions)))
        # A normaliser inside an integrand is worked out once a point, not once a node.
        inner = {
            r
            for outer in outermost
            for r in outer.function.atoms(*REMAINDERS)
            if r.free_symbols <= set(inputs)
        }
        names = {r: sp.Dummy(real=True) for r in sorted(inner, key=sp.default_sort_key)}
        self._inner = Program(list(names), inputs) if names else None
        groups = defaultdict(list)
        for remainder in outermost:
            groups[remainder.func, remainder.limits[-1]].append(remainder)
        self._groups = [
            _Remainders(
                [r.func(r.function.xreplace(names), *r.limits) for r in group], [*inputs, *names.values()]
            )
            for group in groups.values()
        ]
        self._expressions = expressions
        self._inputs = [*inputs, *(remainder for group in groups.values() for remainder in group)]

    @cached_property
    def _plain(self) -> Tape:
        return Tape(self._expressions, self._inputs, numpy_operation)

    @cached_property
    def _rounded(self) -> Tape:
        return Tape(self._expressions, self._inputs, with_rounding(numpy_operation))

    def _integrals(self, columns: Sequence[Array]) -> list[Array]:
        columns = [*columns, *self._inner(*columns)] if self._inner else columns
        return [value for group in self._groups for value in group.at(columns)]

    def __call__(self, *columns: Array) -> list[Array]:
        return self._plain(*columns, *self._integrals(columns))

    def rounded(self, *columns: Array) -> list[Rounded]:
        """The values with bounds on their errors."""
        return self._rounded(
            *map(Rounded, columns), *(Rounded(value, 100) for value in self._integrals(columns))
        )


class Span:
    """A variable's range and the landmarks of some integrands, as functions of the inputs."""

    def __init__(
        self, integrands: Sequence[sp.Expr], limits: sp.Tuple, inputs: Sequence[sp.Symbol], *, discrete: bool
    ) -> None:
        variable, *ends = limits
        cuts = [*ends, *landmarks(sp.Tuple(*integrands), variable)]
        self._cuts = Program([Scaler().plain(cut) for cut in cuts], inputs)
        self._rule = add_up if discrete else integrate

    def total(self, integrands: Integrands, count: int, columns: Sequence[Array], size: int) -> Array:
        """The integrals or sums at `size` points, as (count, size), with NaN where they cannot be trusted."""
        cuts = stacked(self._cuts(*columns), (size,))
        return self._rule(integrands, count, cuts[0], cuts[1], cuts[2:]).checked()


class _Remainders:
    """Integrals or sums over the same range."""

    def __init__(self, remainders: Sequence[sp.Expr], inputs: Sequence[sp.Symbol]) -> None:
        free = sp.Tuple(*remainders).free_symbols
        self._used = [i for i, symbol in enumerate(inputs) if symbol in free]
        # An enclosing integral's node is a plain input here, and its name is needed for our own.
        renamed = {symbol: sp.Dummy(real=True) for symbol in (ANCHOR, OFFSET)}
        symbols = [inputs[i].xreplace(renamed) for i in self._used]
        remainders = [remainder.xreplace(renamed) for remainder in remainders]
        limits = remainders[0].limits[-1]
        functions = [
            r.func(r.function, *r.limits[:-1]) if len(r.limits) > 1 else r.function for r in remainders
        ]
        self._span = Span(functions, limits, symbols, discrete=isinstance(remainders[0], sp.Sum))
        scaler = Scaler(limits[0])
        parts = [scaler.scaled(function) for function in functions]
        self.scales = list(dict.fromkeys(exponent for _, exponent in parts))
        self.scale_of = [self.scales.index(exponent) for _, exponent in parts]
        self.formulas = Program(
            [*self.scales, *(mantissa for mantissa, _ in parts)], [*symbols, ANCHOR, OFFSET]
        )
        self.exponents = Program(self.scales, [*symbols, ANCHOR, OFFSET])

    def at(self, columns: Sequence[Array]) -> Array:
        """Shape (integrals, *batch)."""
        used = np.broadcast_arrays(*(columns[i] for i in self._used))
        shape = used[0].shape if used else ()
        flat = [column.ravel() for column in used]
        totals = self._span.total(_Bound(self, flat), len(self.scale_of), flat, int(np.prod(shape)))
        return totals.reshape(len(totals), *shape)


class _Bound:
    """A group's integrands at a batch of points."""

    def __init__(self, group: _Remainders, columns: Sequence[Array]) -> None:
        self._group, self._columns = group, columns

    def _inputs(self, points: Array, anchor: Array, offset: Array) -> tuple[list[Array], tuple[int, ...]]:
        shape = np.broadcast_shapes((len(points), 1), anchor.shape, offset.shape)
        return [*(column[points, None] for column in self._columns), anchor, offset], shape

    def values(self, points: Array, anchor: Array, offset: Array) -> Array:
        inputs, shape = self._inputs(points, anchor, offset)
        found, count = self._group.formulas(*inputs), len(self._group.scales)
        weights = [np.exp(exponent) for exponent in found[:count]]
        result = np.empty((len(found) - count, *shape))
        for row, mantissa, scale in zip(result, found[count:], self._group.scale_of, strict=True):
            np.multiply(mantissa, weights[scale], out=row)
            np.copyto(row, 0, where=weights[scale] == 0)
        return result

    def log_density(self, points: Array, anchor: Array, offset: Array) -> Array:
        inputs, shape = self._inputs(points, anchor, offset)
        return np.fmax.reduce(stacked(self._group.exponents(*inputs), shape))

    def noise(self, points: Array, anchor: Array, offset: Array) -> Array:
        inputs, shape = self._inputs(points, anchor, offset)
        found, count = self._group.formulas.rounded(*inputs), len(self._group.scales)
        weights = [EPSILON * np.exp(exponent.value) for exponent in found[:count]]
        errors = (
            (mantissa.error + abs(mantissa.value) * found[scale].error) * weights[scale]
            for mantissa, scale in zip(found[count:], self._group.scale_of, strict=True)
        )
        return stacked(list(errors), shape)
