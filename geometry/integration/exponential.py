"""Moments of an exponential family, which need no integration.

If the scores are s = B (T - m) for statistics T that hold no parameter, then E[s] = 0 gives the mean m,
and ∂E[f] = E[f s] gives every higher moment of T from it.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import reduce

import sympy as sp

from ..algebra.domain import Domain
from ..algebra.field import Field
from ..algebra.fractions import Fraction
from ..algebra.linear import row_reduce, with_identity
from .charts import Product
from .terms import ONE, Expander, Monomial, Terms, as_expression

# A polynomial in the centred statistics: sorted indices of the factors -> coefficient.
Centred = dict[tuple[int, ...], Fraction]

_HIGHEST_ORDER = 12


class ExponentialFamily:
    """Use `recognise` to get one."""

    def __init__(
        self,
        scores: Sequence[Terms],
        statistics: list[Monomial],
        coordinates: Sequence[sp.Symbol],
        expander: Expander,
    ) -> None:
        self._expander, self._coordinates, self._statistics = expander, coordinates, statistics
        width = len(statistics)
        self._field = field = Field(
            [s.get(m, sp.S.Zero) for s in scores for m in (*statistics, ONE)], expander.outer
        )
        self._one = field.generators.number(1)
        rows = [field.elements[i * (width + 1) : (i + 1) * (width + 1)] for i in range(len(scores))]
        # Row r now reads: Σⱼ mixing[r][j] scoreⱼ = Σₘ combination[r][m] statisticₘ - mean[r].
        rows, self._pivots = row_reduce(with_identity(rows), width)
        rows = rows[: len(self._pivots)]
        self._combinations = [row[:width] for row in rows]
        self._means = [-row[width] for row in rows]
        self._mixing = [row[width + 1 :] for row in rows]
        self._moments: dict[tuple[int, ...], Fraction] = {(): self._one}

    @classmethod
    def recognise(
        cls, scores: Sequence[sp.Expr], coordinates: Sequence[sp.Symbol], sample: Domain, domain: Domain
    ) -> "ExponentialFamily | None":
        """The family with these scores, if it is a full exponential family; a curved one is not."""
        expander = Expander(sample.symbols, domain + sample)
        expanded = [expander.tidied(expander.expand(score)) for score in scores]
        formulas = {m: as_expression({m: sp.S.One}) for score in expanded for m in score if m != ONE}
        if not formulas or any(formula.has(*coordinates) for formula in formulas.values()):
            return None
        family = cls(
            expanded, sorted(formulas, key=lambda m: sp.default_sort_key(formulas[m])), coordinates, expander
        )
        entries = [entry for row in family._combinations for entry in row if entry]
        moving = any(family._field.derivative(entry, symbol) for entry in entries for symbol in coordinates)
        return None if moving else family

    def expectation(self, product: Product) -> sp.Expr | None:
        """E[Π factors], if each factor is a polynomial in the statistics."""
        factors = [f for f in map(self._centred, product) if f is not None]
        if len(factors) < len(product) or sum(max(map(len, f), default=0) for f in factors) > _HIGHEST_ORDER:
            return None
        polynomial = reduce(self._times, factors, {(): self._one})
        return self._field.expression(
            self._field.generators.total(c * self._moment(k) for k, c in polynomial.items())
        )

    def _times(self, left: Centred, right: Centred) -> Centred:
        result: Centred = defaultdict(lambda: self._one * 0)
        for a, c in left.items():
            for b, d in right.items():
                result[tuple(sorted(a + b))] += c * d
        return {key: coefficient for key, coefficient in result.items() if coefficient}

    def _centred(self, factor: sp.Expr) -> Centred | None:
        remaining = {m: self._field.convert(c) for m, c in self._expander.expand(factor).items()}
        zero = self._one * 0
        result: Centred = defaultdict(lambda: zero, {(): remaining.pop(ONE, zero)})
        for r, pivot in enumerate(self._pivots):
            if share := remaining.get(self._statistics[pivot], zero):
                result[(r,)] += share
                result[()] += share * self._means[r]
                for statistic, weight in zip(self._statistics, self._combinations[r], strict=True):
                    remaining[statistic] = remaining.get(statistic, zero) - share * weight
        for monomial, coefficient in remaining.items():
            indices = self._as_product(monomial) if coefficient else []
            if indices is None:
                return None
            parts = ({(r,): self._one, (): self._means[r]} for r in indices)
            for key, value in reduce(self._times, parts, {(): coefficient}).items():
                result[key] += value
        return {key: coefficient for key, coefficient in result.items() if coefficient}

    def _as_product(self, monomial: Monomial) -> list[int] | None:
        """The statistics that multiply to this monomial, taking the largest first."""
        left, indices = dict(monomial), []
        for r, pivot in reversed(list(enumerate(self._pivots))):
            statistic = self._statistics[pivot]
            while sum(map(bool, self._combinations[r])) == 1 and len(indices) <= _HIGHEST_ORDER:
                ratios = [left.get(base, sp.S.Zero) / exponent for base, exponent in statistic]
                if not all(ratio.is_Rational and ratio >= 1 for ratio in ratios):
                    break
                left.update({base: left[base] - exponent for base, exponent in statistic})
                indices.append(r)
        return None if any(exponent != 0 for exponent in left.values()) else indices

    def _along(self, r: int, element: Fraction) -> Fraction:
        """The derivative in the r-th natural parameter."""
        pairs = zip(self._mixing[r], self._coordinates, strict=True)
        return self._field.generators.total(w * self._field.derivative(element, s) for w, s in pairs if w)

    def _moment(self, key: tuple[int, ...]) -> Fraction:
        """μ(α + r) = ∂ᵣ μ(α) + Σₛ αₛ μ(r, s) μ(α - s)."""
        if key not in self._moments:
            r, rest = key[0], key[1:]
            if len(rest) <= 1:
                moment = self._along(r, self._means[rest[0]]) if rest else self._one * 0
            else:
                moment = self._along(r, self._moment(rest))
                for s, count in Counter(rest).items():
                    without = rest[: rest.index(s)] + rest[rest.index(s) + 1 :]
                    moment += self._moment((r, s)) * self._moment(without) * count
            self._moments[key] = moment
        return self._moments[key]
