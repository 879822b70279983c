"""A metric's inverse, connection and curvature, as elements of one field of fractions."""

from collections.abc import Iterable
from functools import cache, cached_property

import sympy as sp
from flint import arb_mat

from ..algebra.balls import PRECISIONS, ball, precision
from ..algebra.calculus import diverges
from ..algebra.domain import Domain
from ..algebra.field import Field
from ..algebra.fractions import Fraction
from ..algebra.linear import Rows, determinant, null_space, row_reduce, with_identity
from ..algebra.tape import Tape
from ..errors import InputError
from .conditions import finite_branch, only_where, where_finite
from .connection import Components, Curvature
from .matrices import Algebra, columns_of, honest_operation


class MetricAlgebra:
    """`others` are further expressions that must fit in the same field."""

    def __init__(
        self,
        matrix: sp.ImmutableMatrix,
        coordinates: tuple[sp.Symbol, ...],
        domain: Domain,
        others: Iterable[sp.Expr] = (),
    ) -> None:
        self._matrix = matrix.applyfunc(finite_branch)
        if diverges(self._matrix):
            infinite = [str(c) for i, c in enumerate(coordinates) if diverges(self._matrix[i, i])]
            raise InputError(
                f"The information about {', '.join(infinite) or 'a parameter'} is infinite, so there is "
                "no geometry; declare it under constants, or narrow the ranges."
            )
        self._coordinates, self._domain, others = coordinates, domain, list(others)
        self.condition = where_finite([*matrix, *others])
        self.field = field = Field([*self._matrix, *map(finite_branch, others)], domain)
        self._indices = range(size := len(coordinates))
        self.rows: Rows = [field.elements[i * size : (i + 1) * size] for i in self._indices]
        self.slope: Components = cache(self._slope)
        self.curvature = Curvature(field, self.raised(self.first_kind), coordinates)

    def entry(self, i: int, j: int) -> Fraction:
        return self.rows[i][j]

    def _slope(self, k: int, i: int, j: int) -> Fraction:
        """∂ₖ gᵢⱼ."""
        return self.slope(k, j, i) if i > j else self.field.derivative(self.rows[i][j], self._coordinates[k])

    def first_kind(self, i: int, j: int, m: int) -> Fraction:
        """Γᵢⱼ,ₘ = ½(∂ᵢ gⱼₘ + ∂ⱼ gᵢₘ - ∂ₘ gᵢⱼ)."""
        return (self.slope(i, j, m) + self.slope(j, i, m) - self.slope(m, i, j)) / 2

    def raised(self, lowered: Components) -> Components:
        """(k, i, j) ↦ gᵏᵐ lowered(i, j, m)."""
        lowered = cache(lowered)
        total = self.field.generators.total
        return lambda k, i, j: total(g * lowered(i, j, m) for m, g in enumerate(self.inverse[k]) if g)

    def element(self, entry: sp.Expr) -> Fraction:
        return self.field.convert(finite_branch(entry))

    def written(self, element: Fraction) -> sp.Expr:
        return only_where(self.condition, self.field.expression(element))

    @cached_property
    def _reduced(self) -> tuple[Rows, list[int]]:
        return row_reduce(with_identity(self.rows), len(self.rows))

    @cached_property
    def kernel(self) -> list[sp.ImmutableMatrix]:
        pivots = self._reduced[1]
        if self._seems_singular(pivots):
            return columns_of(Algebra(self._domain, self._matrix).null_space(self._matrix))
        vectors = null_space(self.rows) if len(pivots) < len(self.rows) else []
        return [sp.ImmutableMatrix([self.field.expression(c) for c in vector]) for vector in vectors]

    @cached_property
    def determinant(self) -> Fraction:
        return determinant(self.rows)

    @cached_property
    def inverse(self) -> Rows:
        size = len(self.rows)
        if self.kernel:
            raise InputError(
                f"The metric is singular of rank {size - len(self.kernel)}, and zero along "
                f"{[list(v) for v in self.kernel]}: its parameters are not identifiable, so it has no "
                "inverse, Christoffel symbols or curvature; fix a parameter as a constant, or pull back."
            )
        return [row[size:] for row in self._reduced[0]]

    def _seems_singular(self, rows: list[int]) -> bool:
        """An identity that the field does not know, as between integrals, could hide a zero minor."""
        tape = Tape(list(self._matrix[rows, rows]) if rows else [], self._domain.symbols, honest_operation)
        with precision(PRECISIONS[1]):
            minors = (
                arb_mat(len(rows), len(rows), tape(*map(ball, p.values()))).det()
                for p in self._domain.samples(3)
            )
            return all(value.is_finite() and value.contains(0) for value in minors)

    def scalar_curvature(self) -> Fraction:
        pairs = ((i, j) for i in self._indices for j in self._indices[i:] if self.inverse[i][j])
        return self.field.generators.total(
            self.inverse[i][j] * self.curvature.ricci(i, j) * (1 + (i < j)) for i, j in pairs
        )

    def inner(self, u: list[Fraction], v: list[Fraction]) -> Fraction:
        return self.field.generators.total(
            self.rows[i][j] * u[i] * v[j] for i in self._indices for j in self._indices
        )

    def sectional_curvature(self, u: list[Fraction], v: list[Fraction]) -> Fraction:
        """g(R(u, v) v, u) / (|u|²|v|² - g(u, v)²)."""
        area = self.inner(u, u) * self.inner(v, v) - self.inner(u, v) ** 2
        if not area:
            raise InputError("The two vectors span no plane; give independent ones.")
        weights = {
            (i, j, k): v[i] * u[j] * v[k] for i in self._indices for j in self._indices for k in self._indices
        }
        total = self.field.generators.total
        turned = [
            total(w * self.curvature.riemann(*index, m) for index, w in weights.items() if w)
            for m in self._indices
        ]
        return self.inner(turned, u) / area
