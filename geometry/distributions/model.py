"""The geometry that follows from the second and third moments of the score."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from itertools import combinations_with_replacement, product
from typing import Any

import sympy as sp

from ..algebra.calculus import derivative, diverges
from ..algebra.domain import Domain
from ..algebra.field import tidy
from ..errors import InputError
from ..reading.formulas import Formula, read_formula
from ..reading.names import spelling
from ..reading.ranges import Declarations, declare, names_in
from ..tensors.conditions import finite_branch, tidy_where_finite
from ..tensors.connection import Connection, as_array
from ..tensors.metric import Metric
from ..tensors.space import Space

Index = tuple[int, ...]

MAX_SERIES_ORDER = 12


class StatisticalModel(Space):
    """Distributions indexed by coordinates. With l = log p, a subclass gives the expectations below."""

    def _score_moments(self, indices: Sequence[Index]) -> list[sp.Expr]:
        """E[∂ᵢl ∂ⱼl] or E[∂ᵢl ∂ⱼl ∂ₖl] for each index."""
        raise NotImplementedError

    def _derivative_means(self, indices: Sequence[Index]) -> list[sp.Expr]:
        """E[∂ᵢ∂ⱼ...l] for each index, of length 3 or more."""
        raise NotImplementedError

    def _divergence(self, other: Mapping[sp.Symbol, sp.Expr], domain: Domain) -> sp.Expr:
        """KL from the point in the coordinates to the point `other`."""
        raise NotImplementedError

    def total_masses(self) -> Iterable[sp.Expr]:
        """The integral of each density as it stands, written out only when iterated."""
        return ()

    def _indices(self, order: int) -> list[Index]:
        return list(combinations_with_replacement(range(self.dimension), order))

    def _symmetric(self, order: int) -> sp.ImmutableDenseNDimArray:
        indices = self._indices(order)
        values = dict(zip(indices, self._score_moments(indices), strict=True))
        entries = [values[tuple(sorted(index))] for index in product(range(self.dimension), repeat=order)]
        return sp.ImmutableDenseNDimArray(entries, (self.dimension,) * order)

    @cached_property
    def _fisher(self) -> Metric:
        matrix = sp.Matrix(self._symmetric(2).tolist())
        metric = Metric.derived(matrix, self, self.total_masses())
        metric.origin = self, {symbol: symbol for symbol in self.domain.symbols}
        return metric

    @cached_property
    def _skewness(self) -> sp.ImmutableDenseNDimArray:
        return self._symmetric(3)

    def fisher(self) -> Metric:
        """gᵢⱼ = E[∂ᵢl ∂ⱼl]."""
        return self._fisher

    def skewness(self) -> sp.ImmutableDenseNDimArray:
        """The Amari-Chentsov tensor Tᵢⱼₖ = E[∂ᵢl ∂ⱼl ∂ₖl]."""
        return self._skewness

    def connection(self, alpha: Formula = 0) -> Connection:
        """Γᵢⱼ,ₖ = Γ⁽⁰⁾ᵢⱼ,ₖ - (α/2) Tᵢⱼₖ. A new name for `alpha` becomes a real constant."""
        constants = self.constants
        name = str(alpha).strip()
        if name.isidentifier() and spelling(name) not in names_in(constants):
            constants += declare({name: "R"}, self.domain)
        weight = read_formula(alpha, names_in(constants))
        if weight == 0:
            return self.fisher().levi_civita()
        skewness = self.skewness()
        if diverges(skewness.applyfunc(finite_branch)):
            raise InputError("The score has no third moments, so only the connection with alpha=0 exists.")
        algebra = self.fisher().algebra(skewness)
        field = algebra.field
        symbols = algebra.raised(
            lambda *index: (
                algebra.first_kind(*index) - field.convert(weight / 2) * algebra.element(skewness[index])
            )
        )
        array = as_array(algebra.written, symbols, self.dimension, 3)
        return Connection.derived(array, self.parameters, constants, self.total_masses())

    def jeffreys_prior(self) -> sp.Expr:
        """√det g, not normalised."""
        return self.fisher().volume_element()

    def cramer_rao(self, estimand: Formula | None = None) -> sp.Expr | sp.ImmutableMatrix:
        """The least covariance g⁻¹ of unbiased estimators from one draw; for a function f, ∂fᵀ g⁻¹ ∂f."""
        inverse = self.fisher().inverse()
        if estimand is None:
            return inverse
        slopes = [
            derivative(read_formula(estimand, names_in(self.domain)), symbol) for symbol in self.coordinates
        ]
        pairs = product(enumerate(slopes), repeat=2)
        terms = (a * b * inverse[i, j] for (i, a), (j, b) in pairs if a * b != 0)
        return tidy_where_finite(sp.Add(*terms), self.domain)

    def kl(
        self, other: Mapping[Any, Formula] | None = None, constants: Declarations | None = None
    ) -> sp.Expr:
        """KL(p ‖ q) = E_p[log p - log q], with p at the coordinates.

        q's coordinates are called `mu_q` and so on, unless `other` gives them as formulas, which may use
        further `constants`. Those that it leaves out are p's.
        """
        if other is None:
            return self._divergence(self.second_point, self.two_points)
        domain = self.domain + declare(constants, self.scope)
        point = self.by_coordinate(other, names_in(domain))
        self.require_inside(point, domain)
        return self._divergence(point, domain)

    def kl_series(
        self, curve: Mapping[Any, Formula], order: int, time: str = "t", constants: Declarations | None = None
    ) -> sp.Expr:
        """The Taylor polynomial of KL(p₀ ‖ pₜ) in t, whose i-th derivative at 0 is -E₀[dⁱl/dtⁱ].

        `curve` gives coordinates as formulas in `time`, the coordinates and further `constants`.
        """
        if not isinstance(order, int) or not 0 <= order <= MAX_SERIES_ORDER:
            raise InputError(f"The order is {order!r}; give a whole number from 0 to {MAX_SERIES_ORDER}.")
        domain = self.domain + declare(constants, self.scope)
        (t,) = (clock := declare({time: "R"}, domain)).symbols
        path = self.by_coordinate(curve, names_in(domain + clock))
        start = {symbol: formula.xreplace({t: 0}) for symbol, formula in path.items()}
        self.require_inside(start, domain)
        steps = {
            self.coordinates.index(c): _taylor(formula, t, order)
            for c, formula in path.items()
            if formula.has(t)
        }
        indices = [
            index for n in range(3, order + 1) for index in combinations_with_replacement(sorted(steps), n)
        ]
        means = dict(zip(indices, self._derivative_means(indices) if indices else (), strict=True))
        means |= {
            index: -self.fisher().matrix[index] for index in combinations_with_replacement(sorted(steps), 2)
        }
        coefficients = [sp.S.Zero] * (order + 1)
        for index, mean in means.items():
            factor = -mean.xreplace(start) / sp.prod(sp.factorial(index.count(i)) for i in set(index))
            for powers in product(range(1, order - len(index) + 2), repeat=len(index)):
                if sum(powers) <= order:
                    coefficients[sum(powers)] += sp.Mul(
                        factor, *(steps[i][n] for i, n in zip(index, powers, strict=True))
                    )
        return sp.Add(*(tidy(coefficient, domain) * t**n for n, coefficient in enumerate(coefficients)))


def _taylor(formula: sp.Expr, t: sp.Symbol, order: int) -> list[sp.Expr]:
    coefficients = []
    for n in range(order + 1):
        coefficients.append(formula.xreplace({t: 0}) / sp.factorial(n))
        formula = derivative(formula, t)
    if sp.Tuple(*coefficients).has(sp.nan, sp.zoo, sp.oo):
        raise InputError(f"The curve is not smooth at {t} = 0; give one that is.")
    return coefficients
