"""Fields of subspaces of the tangent spaces."""

from collections.abc import Iterable, Sequence
from functools import cached_property
from itertools import combinations

import sympy as sp
from sympy import ImmutableMatrix as Matrix

from ..errors import require_kind
from ..tensors.matrices import Algebra, columns_of
from ..tensors.metric import Metric
from ..tensors.space import Vector


class Distribution:
    """The span of some vector fields, on a space whose `metric` says what is normal to it.

    >>> space = Metric(sp.eye(3), dict.fromkeys("xyz", "R"))
    >>> contact = Distribution([[1, 0, "y"], [0, 1, 0]], space)
    >>> contact.is_integrable(), contact.frobenius_defect()
    (False, 1/(y**2 + 1))
    """

    def __init__(self, fields: Sequence[Vector], metric: Metric) -> None:
        require_kind(fields, Iterable, "a list of vector fields")
        require_kind(metric, Metric, "a Metric")
        columns = Matrix.hstack(
            Matrix.zeros(metric.dimension, 0), *(Matrix(metric.vector(f)) for f in fields)
        )
        self.metric, self._algebra = metric, Algebra(metric.domain, columns)
        self._basis = self._algebra.independent(columns)

    @classmethod
    def derived(cls, basis: Matrix, metric: Metric, algebra: Algebra) -> "Distribution":
        """From columns that are known to be independent."""
        distribution = cls([], metric)
        distribution._basis, distribution._algebra = basis, algebra
        return distribution

    @property
    def basis(self) -> list[Matrix]:
        """Fields that are independent at a generic point."""
        return columns_of(self._basis)

    @property
    def rank(self) -> int:
        return self._basis.cols

    def __repr__(self) -> str:
        return f"Distribution({[list(field) for field in self.basis]})"

    def projector(self) -> Matrix:
        """The orthogonal projector on it."""
        return self._algebra.projector(self._basis, self.metric.matrix)

    def complement(self) -> "Distribution":
        """The vectors that are orthogonal to it."""
        lowered = self._algebra.product(self._basis.T, self.metric.matrix)
        return Distribution.derived(self._algebra.null_space(lowered), self.metric, self._algebra)

    @cached_property
    def _leaving(self) -> dict[tuple[int, int], Matrix]:
        """The part of each bracket [Xᵢ, Xⱼ] that is normal to the distribution."""
        if self.rank < 2 or self.rank == self.metric.dimension:
            return {}
        algebra, fields, projector = self._algebra, self.basis, self.projector()
        slopes = [algebra.jacobian(field, self.metric.coordinates) for field in fields]
        pairs = combinations(range(self.rank), 2)
        brackets = {(i, j): algebra.tidied(slopes[j] * fields[i] - slopes[i] * fields[j]) for i, j in pairs}
        return {pair: algebra.tidied(bracket - projector * bracket) for pair, bracket in brackets.items()}

    def is_integrable(self) -> bool:
        """Whether brackets stay within it, so that it is tangent to a foliation."""
        return self._algebra.vanish(entry for vector in self._leaving.values() for entry in vector)

    def frobenius_defect(self) -> sp.Expr:
        """√Σ ‖[eᵢ, eⱼ]⊥‖² over the pairs of any orthonormal frame."""
        if self.is_integrable():
            return sp.S.Zero
        algebra, h = self._algebra, self.metric.matrix
        inverse = algebra.inverse(algebra.product(self._basis.T, h, self._basis))
        terms = (
            algebra.cancelled(inverse[i, k] * inverse[j, m] - inverse[i, m] * inverse[j, k])
            * algebra.product(left.T, h, right)[0]
            for (i, j), left in self._leaving.items()
            for (k, m), right in self._leaving.items()
        )
        return algebra.root(algebra.cancelled(sp.Add(*terms)))
