"""Exponential families given by their log-partition function alone."""

from collections.abc import Mapping, Sequence
from functools import reduce

import mpmath
import sympy as sp

from ..algebra.balls import evaluate
from ..algebra.calculus import derivative
from ..algebra.domain import Domain, describe
from ..algebra.field import tidy
from ..errors import InputError
from ..reading.formulas import Formula, read_formula
from ..reading.ranges import Declarations
from .model import Index, StatisticalModel


class LogPartition(StatisticalModel):
    """p = h(x) exp(⟨η, T(x)⟩ - ψ(η)) in its natural parameters, whose cumulants are ψ's derivatives.

    >>> LogPartition("exp(eta)", parameters={"eta": "R"}).fisher().matrix
    Matrix([[exp(eta)]])
    """

    def __init__(
        self, log_partition: Formula, parameters: Declarations, constants: Declarations | None = None
    ) -> None:
        super().__init__(parameters, constants)
        self.log_partition = read_formula(log_partition, self.names)
        self._require_convex()

    def _require_convex(self) -> None:
        for point in self.domain.samples(16, wide=True):
            value, *entries = evaluate([self.log_partition, *self.fisher().matrix], point)
            if mpmath.isnan(value):
                problem = "undefined"
            elif not all(map(mpmath.isfinite, entries)):
                continue
            else:
                hessian = mpmath.matrix([entries[i :: self.dimension] for i in range(self.dimension)])
                spectrum = mpmath.eigsy(hessian, eigvals_only=True)
                if spectrum[0] >= -1e-10 * abs(spectrum[self.dimension - 1]):
                    continue
                problem = "not convex"
            raise InputError(
                f"The log-partition function is {problem} at {describe(point)}; "
                "write it in the natural parameters, and check their ranges."
            )

    def __repr__(self) -> str:
        return f"LogPartition({self.log_partition}, coordinates={self.coordinates})"

    def latex(self) -> str:
        return rf"\psi{sp.latex(sp.Tuple(*self.coordinates))} = {sp.latex(self.log_partition)}"

    def mean(self) -> sp.ImmutableMatrix:
        """E[T] = ∇ψ, the dual coordinates."""
        return sp.ImmutableMatrix(self._score_moments(self._indices(1)))

    def _score_moments(self, indices: Sequence[Index]) -> list[sp.Expr]:
        partials = (
            reduce(derivative, (self.coordinates[i] for i in index), self.log_partition) for index in indices
        )
        return [tidy(partial, self.domain) for partial in partials]

    def _derivative_means(self, indices: Sequence[Index]) -> list[sp.Expr]:
        return [-cumulant for cumulant in self._score_moments(indices)]

    def _divergence(self, other: Mapping[sp.Symbol, sp.Expr], domain: Domain) -> sp.Expr:
        tangent = sum(
            (c.xreplace(other) - c) * mean for c, mean in zip(self.coordinates, self.mean(), strict=True)
        )
        return tidy(self.log_partition.xreplace(other) - self.log_partition - tangent, domain)
