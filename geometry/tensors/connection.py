"""Affine connections and their curvature."""

from collections.abc import Callable, Iterable
from functools import cache, cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import sympy as sp

from ..algebra.calculus import REMAINDERS
from ..algebra.domain import Domain
from ..algebra.field import Field
from ..algebra.fractions import Fraction
from ..errors import InputError, require_kind
from ..reading.formulas import read_array
from ..reading.ranges import Declarations
from .conditions import finite_branch, only_where, where_finite
from .space import Space

if TYPE_CHECKING:
    from .metric import Metric

Components = Callable[..., Fraction]


def as_array(
    written: Callable[[Fraction], sp.Expr], components: Components, size: int, rank: int
) -> sp.ImmutableDenseNDimArray:
    """A tensor's components, written out."""
    entries = [written(components(*index)) for index in product(range(size), repeat=rank)]
    return sp.ImmutableDenseNDimArray(entries, (size,) * rank)


class Curvature:
    """The curvature of Christoffel symbols Γ(k, i, j) that are elements of one field."""

    def __init__(self, field: Field, christoffel: Components, coordinates: tuple[sp.Symbol, ...]) -> None:
        self.field, self._coordinates = field, coordinates
        self.christoffel: Components = cache(christoffel)
        self.riemann: Components = cache(self._riemann)
        self.ricci: Components = cache(self._ricci)

    def _riemann(self, i: int, j: int, k: int, m: int) -> Fraction:
        gamma, field = self.christoffel, self.field
        if j >= k:
            return -self.riemann(i, k, j, m) if j > k else field.generators.number(0)

        def half(a: int, b: int) -> Fraction:
            turning = (gamma(m, a, s) * gamma(s, b, i) for s in range(len(self._coordinates)))
            return field.derivative(gamma(m, b, i), self._coordinates[a]) + field.generators.total(turning)

        return half(j, k) - half(k, j)

    def _ricci(self, a: int, b: int) -> Fraction:
        return self.field.generators.total(self.riemann(b, j, a, j) for j in range(len(self._coordinates)))


class Connection(Space):
    """∇ᵢ ∂ⱼ = Γᵏᵢⱼ ∂ₖ, with the symbols given as [k][i][j].

    >>> Connection("[[[0, 1], [0, 0]], [[0, 0], [0, 0]]]", parameters={"x": "R", "y": "R"}).torsion()[0]
    [[0, 1], [-1, 0]]
    """

    def __init__(
        self,
        christoffels: Any,
        parameters: Declarations | Domain,
        constants: Declarations | Domain | None = None,
    ) -> None:
        super().__init__(parameters, constants)
        self._christoffels = read_array(christoffels, self.names, 3, self.dimension)

    @classmethod
    def derived(
        cls, christoffels: Any, parameters: Domain, constants: Domain, masses: Iterable[sp.Expr]
    ) -> "Connection":
        """From an array already in these symbols, whose integrals are against densities of these masses."""
        connection = cls(sp.ImmutableDenseNDimArray.zeros(*christoffels.shape), parameters, constants)
        connection._christoffels = christoffels
        connection.masses = () if connection.closed_form else tuple(masses)
        return connection

    def __repr__(self) -> str:
        return f"Connection({self._christoffels}, coordinates={self.coordinates})"

    def latex(self) -> str:
        rows = zip(self.coordinates, self._christoffels, strict=True)
        return r",\quad ".join(rf"\Gamma^{{{sp.latex(k)}}} = {sp.latex(gamma)}" for k, gamma in rows)

    @property
    def closed_form(self) -> bool:
        """False when some symbol holds an integral or a sum."""
        return not self._christoffels.has(*REMAINDERS)

    @cached_property
    def _cached_curvature(self) -> Curvature:
        symbols = self._christoffels.applyfunc(finite_branch)
        field = Field(sp.flatten(symbols), self.domain)
        return Curvature(field, lambda *index: field.convert(symbols[index]), self.coordinates)

    def _array(self, components: Components, rank: int) -> sp.ImmutableDenseNDimArray:
        field, condition = self._cached_curvature.field, where_finite(sp.flatten(self._christoffels))
        return as_array(
            lambda e: only_where(condition, field.expression(e)), components, self.dimension, rank
        )

    def christoffels(self) -> sp.ImmutableDenseNDimArray:
        """Γᵏᵢⱼ as [k, i, j]."""
        return self._christoffels

    def torsion(self) -> sp.ImmutableDenseNDimArray:
        """Γᵏᵢⱼ - Γᵏⱼᵢ as [k, i, j]."""
        gamma = self._cached_curvature.christoffel
        return self._array(lambda k, i, j: gamma(k, i, j) - gamma(k, j, i), 3)

    def riemann(self) -> sp.ImmutableDenseNDimArray:
        """dxˡ(R(∂ⱼ, ∂ₖ) ∂ᵢ) as [i, j, k, l]."""
        return self._array(self._cached_curvature.riemann, 4)

    def ricci(self) -> sp.ImmutableMatrix:
        """Ric(Y, Z), the trace of X ↦ R(X, Y) Z."""
        return sp.ImmutableMatrix(self._array(self._cached_curvature.ricci, 2).tolist())

    def dual(self, metric: "Metric") -> "Connection":
        """The connection ∇* with Z g(X, Y) = g(∇_Z X, Y) + g(X, ∇*_Z Y)."""
        require_kind(metric, Space, "a Metric, such as family.fisher()")
        if metric.coordinates != self.coordinates:
            raise InputError(
                f"The metric is in {metric.coordinates} and the connection in {self.coordinates}; "
                "declare the same parameters, with the same ranges, for both."
            )
        algebra = metric.algebra(self._christoffels)
        field, indices = algebra.field, range(self.dimension)

        def lowered(i: int, j: int, m: int) -> Fraction:
            turned = (algebra.element(self._christoffels[s, i, m]) * algebra.entry(s, j) for s in indices)
            return algebra.slope(i, j, m) - field.generators.total(turned)

        constants = Domain.union([self.constants, metric.constants])
        symbols = as_array(algebra.written, algebra.raised(lowered), self.dimension, 3)
        return Connection.derived(symbols, self.parameters, constants, {*self.masses, *metric.masses})

    def geodesic_equations(self) -> list[sp.Eq]:
        """θ̈ᵏ + Γᵏᵢⱼ θ̇ⁱ θ̇ʲ = 0, with each coordinate a function of the time t (s, if t is taken)."""
        time = next(sp.Symbol(name, real=True) for name in ("t", "s", "time_") if name not in self.names)
        path = {symbol: sp.Function(symbol.name)(time) for symbol in self.coordinates}
        speed = [position.diff(time) for position in path.values()]
        pairs = list(product(range(self.dimension), repeat=2))
        return [
            sp.Eq(
                position.diff(time, 2)
                + sum(gamma[i, j].xreplace(path) * speed[i] * speed[j] for i, j in pairs),
                0,
            )
            for position, gamma in zip(path.values(), self._christoffels, strict=True)
        ]
