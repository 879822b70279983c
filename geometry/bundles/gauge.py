"""The gauge equation ∇*Θ = Θ∇, its residuals and its solutions."""

from functools import cached_property
from typing import Any

import sympy as sp
from sympy import ImmutableMatrix as Matrix

from ..errors import InputError
from ..reading.formulas import read_array
from ..tensors.connection import Connection
from ..tensors.matrices import Algebra, slices_of, stacked
from ..tensors.metric import Metric
from .distribution import Distribution
from .locus import RankLocus, rank_locus

SOLUTIONS = ("torsion-free", "with-torsion")


class Gauge:
    """A field Θ of endomorphisms, as [k][j], that is self-adjoint for the metric h. g̃ is h(Θ·, ·).

    >>> line = Metric("[[1]]", {"x": "R"})
    >>> gauge = Gauge("[[exp(2x)]]", line)
    >>> gauge.solution().christoffels(), gauge.eigenvalues_are_constant()
    ([[[1]]], False)
    >>> gauge.residual(line.levi_civita())
    [[[2*exp(2*x)]]]
    """

    def __init__(self, theta: Any, h: Metric) -> None:
        if not isinstance(h, Metric):
            raise InputError(f"h is a {type(h).__name__}; give a Metric, which declares the coordinates.")
        self._theta = Matrix(read_array(theta, h.names, 2, h.dimension).tolist())
        self.input_metric, self._algebra = h, Algebra(h.domain, [*self._theta, *h.matrix])
        self._form = self._algebra.product(h.matrix, self._theta)
        if not self._algebra.vanish(self._form - self._form.T):
            raise InputError("Θ is not self-adjoint: hΘ must be symmetric; give Θ = h⁻¹g̃ for a symmetric g̃.")

    def theta(self) -> Matrix:
        return self._theta

    @cached_property
    def _raising(self) -> Matrix:
        return self._algebra.inverse(self.input_metric.matrix)

    @property
    def _factor(self) -> Matrix:
        """A matrix with Θ's kernel."""
        return self._form

    @cached_property
    def _rows(self) -> Matrix:
        return self._algebra.independent(self._factor.T).T

    def rank(self) -> int:
        """The rank at a generic point."""
        return self._rows.rows

    def rank_locus(self) -> RankLocus:
        """Where the rank is lower, as equations."""
        return self._locus

    @cached_property
    def _locus(self) -> RankLocus:
        return rank_locus(self._algebra, self._factor, self.rank(), self.input_metric.coordinates)

    def kernel(self) -> Distribution:
        """The directions of length zero in g̃."""
        return Distribution.derived(self._algebra.null_space(self._rows), self.input_metric, self._algebra)

    @cached_property
    def _horizontal(self) -> Matrix:
        size = self.input_metric.dimension
        return Matrix.eye(size) if self.rank() == size else self._algebra.product(self._raising, self._rows.T)

    def horizontal(self) -> Distribution:
        """F = im Θ, the kernel's orthogonal complement in h."""
        return Distribution.derived(self._horizontal, self.input_metric, self._algebra)

    @cached_property
    def _form_inverse(self) -> Matrix:
        """Θ⁺H⁻¹, which inverts g̃ on F."""
        algebra, basis = self._algebra, self._horizontal
        return algebra.product(basis, algebra.inverse(algebra.product(basis.T, self._form, basis)), basis.T)

    def pseudo_inverse(self) -> Matrix:
        """Θ⁺, which inverts Θ on F and vanishes on the kernel."""
        return self._algebra.product(self._form_inverse, self.input_metric.matrix)

    @cached_property
    def _invariants(self) -> list[sp.Expr]:
        """The elementary symmetric functions of the nonzero eigenvalues, by Newton's identities."""
        algebra, power, traces, found = self._algebra, Matrix.eye(self._form.rows), [], [sp.S.One]
        for k in range(1, self.rank() + 1):
            power = algebra.product(power, self.theta())
            traces.append(algebra.cancelled(power.trace()))
            terms = ((-1) ** i * found[k - 1 - i] * trace for i, trace in enumerate(traces))
            found.append(algebra.cancelled(sp.Add(*terms) / k))
        return found[1:]

    def characteristic_polynomial(self, variable: Any = "lambda") -> sp.Expr:
        """The monic polynomial whose roots are the nonzero eigenvalues."""
        if str(variable) in map(str, self.input_metric.domain.symbols):
            raise InputError(f"The name '{variable}' is taken; give the polynomial's variable another.")
        terms = enumerate([1, *self._invariants])
        return sp.Add(*((-1) ** k * e * sp.Symbol(str(variable)) ** (self.rank() - k) for k, e in terms))

    def eigenvalues_are_constant(self) -> bool:
        """They are if a solution also preserves h, but not in general."""
        invariants = Matrix(self._invariants)
        return self._algebra.vanish(self._algebra.jacobian(invariants, self.input_metric.coordinates))

    def eigenvalues(self) -> list[sp.Expr]:
        """The nonzero ones: descending up to rank 2, and beyond that only if Θ is triangular."""
        algebra, theta = self._algebra, self.theta()
        if self.rank() == 2:
            trace, determinant = self._invariants
            gap = algebra.root(algebra.cancelled(trace**2 - 4 * determinant))
            return [algebra.cancelled((trace + sign * gap) / 2) for sign in (1, -1)]
        if self.rank() < 2:
            return self._invariants
        if theta.is_upper or theta.is_lower:
            return [value for value in theta.diagonal() if not algebra.vanish([value])]
        raise InputError(
            f"Eigenvalues at rank {self.rank()} have no short formula; "
            "use characteristic_polynomial, or Pullback.spectrum for numbers."
        )

    def eigenspace(self, index: int = 0) -> Distribution:
        """The singular directions that belong to one of the `eigenvalues`."""
        values = self.eigenvalues()
        if index not in range(len(values)):
            raise InputError(
                f"There are {len(values)} nonzero eigenvalue(s); give an index from 0, below that."
            )
        shifted = self._algebra.tidied(self.theta() - values[index] * sp.eye(self._form.rows))
        if not (basis := self._algebra.null_space(shifted)).cols:
            raise InputError("The eigenvalues cross, and their directions change places; narrow the ranges.")
        return Distribution.derived(basis, self.input_metric, self._algebra)

    @cached_property
    def _slopes(self) -> list[Matrix]:
        return [self._algebra.slope(self._form, symbol) for symbol in self.input_metric.coordinates]

    def _parallel_defect(self, symbols: list[Matrix]) -> list[Matrix]:
        pairs = zip(
            self._slopes, (self._algebra.product(self._form, gamma) for gamma in symbols), strict=True
        )
        return [self._algebra.tidied(slope - turned - turned.T) for slope, turned in pairs]

    def _symbols_of(self, connection: Connection) -> list[Matrix]:
        h = self.input_metric
        if not isinstance(connection, Connection):
            raise InputError(f"A {type(connection).__name__} is not a Connection; wrap its symbols in one.")
        if connection.coordinates != h.coordinates or not set(connection.domain.symbols) <= set(
            h.domain.symbols
        ):
            raise InputError(
                f"The connection is in {connection.domain.symbols} and Θ in {h.domain.symbols}; "
                "declare the same parameters and constants, with the same ranges, for both."
            )
        return slices_of(connection.christoffels())

    def metric_residual(self, connection: Connection) -> sp.ImmutableDenseNDimArray:
        """(∇ᵢ g̃)ₖⱼ as [k, i, j]."""
        return stacked(self._parallel_defect(self._symbols_of(connection)))

    def residual(self, connection: Connection) -> sp.ImmutableDenseNDimArray:
        """dxᵏ(∇*ᵢ(Θ∂ⱼ) - Θ∇ᵢ∂ⱼ) as [k, i, j], which is ∇g̃ with an index raised."""
        defects = self._parallel_defect(self._symbols_of(connection))
        return stacked([self._algebra.product(self._raising, defect) for defect in defects])

    def is_solved_by(self, connection: Connection) -> bool:
        """Whether the residual vanishes. `check_gauge` judges that independently, with a counterexample."""
        return self._algebra.vanish(sp.flatten(self.metric_residual(connection)))

    def solution(self, kind: str = "torsion-free", *, generic: bool = False) -> Connection:
        """Γ = Θ⁺H⁻¹Γ̃ + (I - P)Γ(h); or "with-torsion", ∇ = D + Θ⁺(DΘ)(I - P/2).

        It is refused if the rank changes. With `generic`, it is the solution away from `rank_locus()`.
        """
        if kind not in SOLUTIONS:
            raise InputError(f"The kind {kind!r} is unknown; choose {' or '.join(SOLUTIONS)}.")
        if not generic and self.rank_locus().empty is False:
            raise InputError(
                f"{self.rank_locus()}. No connection solves the gauge equation there; "
                "narrow the ranges, or pass generic=True for the solution everywhere else."
            )
        algebra, h = self._algebra, self.input_metric
        plain, projector = slices_of(h.christoffels()), self.horizontal().projector()
        unit, indices = Matrix.eye(h.dimension), range(h.dimension)
        if kind == "with-torsion":
            half = algebra.tidied(unit - projector / 2)
            lowered = [algebra.product(defect, half) for defect in self._parallel_defect(plain)]
            rest = plain
        else:
            self._require_projectable()
            lowered = [self._first_kind(i, indices) for i in indices]
            rest = [algebra.product(unit - projector, gamma) for gamma in plain]
        symbols = [algebra.tidied(self._form_inverse * a + b) for a, b in zip(lowered, rest, strict=True)]
        return Connection.derived(stacked(symbols), h.parameters, h.constants, self._masses)

    @property
    def _masses(self) -> tuple[sp.Expr, ...]:
        return self.input_metric.masses

    def _first_kind(self, i: int, indices: range) -> Matrix:
        """Γ̃ᵢⱼ,ₘ as [m, j]."""
        d = self._slopes
        return self._algebra.tidied(
            [[(d[i][j, m] + d[j][i, m] - d[m][i, j]) / 2 for j in indices] for m in indices]
        )

    def _require_projectable(self) -> None:
        """Without torsion, g̃ must not change along its kernel, as no pulled-back metric does."""
        indices, kernel = range(self._form.rows), self._algebra.null_space(self._rows)
        if not self._algebra.vanish(e for i in indices for e in kernel.T * self._first_kind(i, indices)):
            raise InputError(
                "g̃ changes along its kernel, so it is no pullback and every solution has torsion; "
                'ask for solution("with-torsion").'
            )
