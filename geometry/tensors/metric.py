"""Metrics as formulas."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations
from typing import Any

import sympy as sp

from ..algebra.balls import evaluate
from ..algebra.calculus import REMAINDERS, derivative, substitute
from ..algebra.domain import Domain
from ..algebra.field import shortened
from ..errors import InputError, require_kind
from ..integration.quadrature import with_remainders
from ..reading.formulas import Formula, read_array
from ..reading.names import spelling
from ..reading.ranges import Declarations, declare
from .conditions import finite_branch, only_where, tidy_where_finite
from .connection import Components, Connection, as_array
from .levi_civita import MetricAlgebra
from .normal_coordinates import exponential_series
from .space import Space, Vector


class Metric(Space):
    """A symmetric matrix of formulas in the coordinates: text, nested lists or a SymPy Matrix.

    >>> plane = Metric("[[1/y^2, 0], [0, 1/y^2]]", parameters={"x": "(-oo, oo)", "y": "(0, oo)"})
    >>> plane.christoffels()[0, 0, 1], plane.scalar_curvature()
    (-1/y, -2)
    """

    def __init__(
        self, matrix: Any, parameters: Declarations | Domain, constants: Declarations | Domain | None = None
    ) -> None:
        super().__init__(parameters, constants)
        self.matrix = sp.ImmutableMatrix(read_array(matrix, self.names, 2, self.dimension).tolist())
        #: The family that this metric came from, with its symbols as formulas in ours.
        self.origin: tuple[Any, dict[sp.Symbol, sp.Expr]] | None = None
        pairs = combinations(range(self.dimension), 2)
        for i, j in (pair for pair in pairs if self.matrix[pair] != self.matrix.T[pair]):
            for point in self.domain.samples(4):
                below, above = evaluate([self.matrix[i, j], self.matrix[j, i]], point, with_remainders)
                if abs(below - above) > 1e-10 * abs(below) + 1e-30:
                    raise InputError(
                        f"The matrix is not symmetric; make entries [{i}, {j}] and [{j}, {i}] equal."
                    )

    @classmethod
    def derived(cls, matrix: sp.MatrixBase, space: Space, masses: Iterable[sp.Expr]) -> "Metric":
        """A metric from a matrix that is already in the space's symbols, and may have infinite entries."""
        metric = cls(sp.zeros(space.dimension), space.parameters, space.constants)
        metric.matrix = sp.ImmutableMatrix(matrix)
        metric.masses = () if metric.closed_form else tuple(masses)
        return metric

    def __repr__(self) -> str:
        return f"Metric({self.matrix.tolist()}, coordinates={self.coordinates})"

    def latex(self) -> str:
        return f"g{sp.latex(sp.Tuple(*self.coordinates))} = {sp.latex(self.matrix)}"

    @property
    def closed_form(self) -> bool:
        """False when some entry remains an integral or a sum."""
        return not self.matrix.has(*REMAINDERS)

    def algebra(self, others: Iterable[Any] = ()) -> MetricAlgebra:
        """This metric in a field of fractions that also holds `others`."""
        return MetricAlgebra(self.matrix, self.coordinates, self.domain, sp.flatten(others))

    @cached_property
    def _cached_algebra(self) -> MetricAlgebra:
        return self.algebra()

    def _array(self, components: Components, rank: int) -> sp.ImmutableDenseNDimArray:
        return as_array(self._cached_algebra.written, components, self.dimension, rank)

    def inverse(self) -> sp.ImmutableMatrix:
        """gⁱʲ."""
        return sp.ImmutableMatrix(self._array(lambda i, j: self._cached_algebra.inverse[i][j], 2).tolist())

    def determinant(self) -> sp.Expr:
        return self._cached_algebra.written(self._cached_algebra.determinant)

    def volume_element(self) -> sp.Expr:
        """√det g."""
        root = shortened(sp.sqrt(finite_branch(self.determinant())), self.domain)
        return only_where(self._cached_algebra.condition, root)

    def kernel(self) -> list[sp.ImmutableMatrix]:
        """A basis of the directions of length zero at a generic point; empty unless g is singular."""
        return list(self._cached_algebra.kernel)

    def rank(self) -> int:
        """The rank at a generic point."""
        return self.dimension - len(self.kernel())

    def flat(self, vector: Vector) -> sp.ImmutableMatrix:
        """The covector gᵢⱼ Xʲ."""
        return self._applied(self.matrix, vector)

    def sharp(self, covector: Vector) -> sp.ImmutableMatrix:
        """The vector gⁱʲ αⱼ; for a differential, the natural gradient."""
        return self._applied(self.inverse(), covector)

    def _applied(self, matrix: sp.ImmutableMatrix, vector: Vector) -> sp.ImmutableMatrix:
        components = self.vector(vector)
        rows = (
            sp.Add(*(a * b for a, b in zip(row, components, strict=True) if b != 0))
            for row in matrix.tolist()
        )
        return sp.ImmutableMatrix([tidy_where_finite(row, self.domain) for row in rows])

    def christoffels(self) -> sp.ImmutableDenseNDimArray:
        """Γᵏᵢⱼ = ½ gᵏᵐ (∂ᵢ gⱼₘ + ∂ⱼ gᵢₘ - ∂ₘ gᵢⱼ) as [k, i, j]."""
        return self._array(self._cached_algebra.curvature.christoffel, 3)

    def levi_civita(self) -> Connection:
        """The connection without torsion that preserves the metric."""
        return Connection.derived(self.christoffels(), self.parameters, self.constants, self.masses)

    def geodesic_equations(self) -> list[sp.Eq]:
        """θ̈ᵏ + Γᵏᵢⱼ θ̇ⁱ θ̇ʲ = 0."""
        return self.levi_civita().geodesic_equations()

    def riemann(self) -> sp.ImmutableDenseNDimArray:
        """dxˡ(R(∂ⱼ, ∂ₖ) ∂ᵢ) as [i, j, k, l]."""
        return self._array(self._cached_algebra.curvature.riemann, 4)

    def ricci(self) -> sp.ImmutableMatrix:
        """Ric(Y, Z), the trace of X ↦ R(X, Y) Z."""
        return sp.ImmutableMatrix(self._array(self._cached_algebra.curvature.ricci, 2).tolist())

    def scalar_curvature(self) -> sp.Expr:
        """gⁱʲ Ricᵢⱼ, which is 2 on the unit 2-sphere."""
        algebra = self._cached_algebra
        return algebra.written(algebra.scalar_curvature())

    def sectional_curvature(self, u: Vector | None = None, v: Vector | None = None) -> sp.Expr:
        """g(R(u, v) v, u) / (|u|²|v|² - g(u, v)²). In two dimensions the vectors may be left out."""
        if u is None or v is None:
            if self.dimension != 2:
                raise InputError(
                    f"In {self.dimension} dimension(s) there is not one plane; give two vectors."
                )
            u, v = [1, 0], [0, 1]
        vectors = [self.vector(u), self.vector(v)]
        algebra = self.algebra(vectors)
        plane = ([algebra.field.convert(component) for component in vector] for vector in vectors)
        return algebra.written(algebra.sectional_curvature(*plane))

    def normal_coordinates(
        self, order: int, at: Mapping[Any, Formula] | None = None, names: Sequence[str] | None = None
    ) -> dict[sp.Symbol, sp.Expr]:
        """Each coordinate as a polynomial in normal coordinates y1, y2, ... about `at`, or about any point.

        >>> Metric("[[1/s^2]]", parameters={"s": "(0, oo)"}).normal_coordinates(2)
        {s: s*y1**2/2 + s*y1 + s}
        """
        names = names or [f"y{i + 1}" for i in range(self.dimension)]
        if len(names) != self.dimension or not isinstance(order, int) or not 1 <= order <= 12:
            raise InputError(f"Give {self.dimension} name(s) and a whole order from 1 to 12.")
        normal = declare(dict.fromkeys(names, "R"), self.domain).symbols
        point = self.by_coordinate(at or {}, self.names)
        self.require_inside(point, self.domain)
        series = exponential_series(self._cached_algebra, self.coordinates, normal, order, point)
        condition = self._cached_algebra.condition.xreplace(point)
        return {c: only_where(condition, terms) for c, terms in zip(self.coordinates, series, strict=True)}

    def pullback(
        self,
        mapping: Mapping[Any, Formula],
        parameters: Declarations | Domain,
        constants: Declarations | None = None,
    ) -> "Metric":
        """Jᵀ g(ψ) J, where `mapping` gives the old coordinates as formulas ψ in the new `parameters`.

        A coordinate that is declared again needs no formula. Constants stay, unless they are given one.

        >>> Metric("[[1/r]]", parameters={"r": "(0, oo)"}).pullback({"r": "exp(t)"}, {"t": "R"}).matrix
        Matrix([[exp(t)]])
        """
        require_kind(mapping, Mapping, "a dict from each old coordinate to its formula")
        given = {spelling(str(key)) for key in mapping}
        kept = Domain(
            tuple(entry for entry in self.constants.entries if spelling(entry[0].name) not in given)
        )
        space = Space(parameters, kept + declare(constants, kept))
        images = self.completed(self.by_coordinate(mapping, space.names), space)
        moved = substitute(self.matrix, images)
        jacobian = [[derivative(images[old], new) for old in self.coordinates] for new in space.coordinates]

        def entry(a: int, b: int) -> sp.Expr:
            pairs = [
                (i, j)
                for i, left in enumerate(jacobian[a])
                if left != 0
                for j, right in enumerate(jacobian[b])
                if right != 0
            ]
            return shortened(
                sp.Add(*(jacobian[a][i] * jacobian[b][j] * moved[i, j] for i, j in pairs)), space.domain
            )

        upper = {(a, b): entry(a, b) for b in range(space.dimension) for a in range(b + 1)}
        matrix = sp.Matrix(space.dimension, space.dimension, lambda a, b: upper[min(a, b), max(a, b)])
        return self.pulled(matrix, space, images)

    def pulled(self, matrix: sp.MatrixBase, space: Space, images: Mapping[sp.Symbol, sp.Expr]) -> "Metric":
        """`matrix`, which is ours pulled back along `images`, as a metric with our family behind it."""
        pulled = Metric.derived(matrix, space, (substitute(mass, images) for mass in self.masses))
        if self.origin is not None:
            model, formulas = self.origin
            pulled.origin = model, {old: substitute(now, images) for old, now in formulas.items()}
        return pulled
