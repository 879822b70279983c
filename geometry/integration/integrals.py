"""The search for a change of variable under which every term of an integral is a kernel."""

from collections.abc import Sequence
from dataclasses import replace

import sympy as sp

from ..algebra.domain import CIRCLE, Domain
from ..algebra.fractions import TooLargeError
from .charts import Piece, around_circle, smooth_pieces, standardised, substitutions
from .convergence import Value, added, with_dominant_tails
from .kernels import KERNELS, Kernel
from .terms import Expander, Monomial, Terms, as_expression

Values = list[Value | None]

# The search is bounded by counts and never by a clock, so its answer is the same on any machine.
_DEEPEST = 4
_DEEPEST_PAST_A_FIT = 2
_MOST_CHARTS = 24


def summed(parts: Sequence[Values], count: int) -> Values:
    """Each integral's total over the parts, where all of them have one."""
    columns = [[part[i] for part in parts] for i in range(count)]
    return [added(filter(None, column)) if all(column) else None for column in columns]


def integrate(piece: Piece, domain: Domain) -> Values:
    """Closed forms over an interval, where the search finds them."""
    for circular in around_circle(piece, domain):
        values = _Search(domain).solve(circular, 1)
        if any(values):
            return values
    parts = [_Search(domain).solve(standardised(part), _DEEPEST) for part in smooth_pieces(piece, domain)]
    return summed(parts, len(piece.products))


class TermByTerm:
    """Integrates sums of monomials in one variable with the given kernels."""

    def __init__(self, piece: Piece, kernels: Sequence[Kernel], domain: Domain) -> None:
        self.expander = Expander([piece.variable], domain.extended(piece.variable, piece.span))
        self._variable, self._kernels, self._domain = piece.variable, kernels, domain
        self._known: dict[Monomial, Value | None] = {}
        self.rejected: set[Monomial] = set()

    def monomial(self, monomial: Monomial) -> Value | None:
        if monomial not in self._known:
            found = (kernel(dict(monomial), self._variable, self._domain) for kernel in self._kernels)
            self._known[monomial] = next(filter(None, found), None)
        return self._known[monomial]

    def integral(self, weight: Terms, product: Sequence[sp.Expr]) -> Value | None:
        try:
            terms = self.expander.product([weight, *map(self.expander.expand, product)])
            unknown = self.expander.tidied({m: c for m, c in terms.items() if self.monomial(m) is None})
        except TooLargeError:
            return None
        self.rejected |= unknown.keys()
        if unknown:
            return None
        total = added(value * c for monomial, c in terms.items() if (value := self.monomial(monomial)))
        return with_dominant_tails(total, self._domain)


def _tangled(monomial: Monomial, variable: sp.Symbol) -> bool:
    sums = (base for base, _ in monomial if base.is_Add and not base.is_polynomial(variable))
    return any(base.count(variable) > 1 for base in sums)


class _Search:
    def __init__(self, domain: Domain) -> None:
        self._domain = domain
        self._charts_left = _MOST_CHARTS

    def solve(self, piece: Piece, depth: int, visited: frozenset[object] = frozenset()) -> Values:
        count = len(piece.products)
        terms = TermByTerm(piece, KERNELS[piece.span], self._domain)
        values: Values = [None] * count
        try:
            weight = dict([terms.expander.collapse(piece.weight)])
            if not all(map(terms.monomial, weight)):
                opened = terms.expander.tidied(terms.expander.expand(piece.weight))
                if (len(opened) > 1 and piece.span == CIRCLE) or all(map(terms.monomial, opened)):
                    weight = opened
                elif len(opened) > 1 and depth == _DEEPEST:
                    return self._solve_mixture(piece, opened)
            fits = all(map(terms.monomial, weight))
        except TooLargeError:
            return values
        shape = (piece.span, frozenset(weight))
        if shape in visited:
            return values
        if fits:
            values = [terms.integral(weight, product) for product in piece.products]
            depth = min(depth, _DEEPEST_PAST_A_FIT)
        # Once the weight fits, a sum such as a mixture's in a denominator is not going to be inverted.
        hints = [m for m in terms.rejected if not _tangled(m, piece.variable)] if fits else list(weight)
        if not hints or depth == 0:
            return values
        piece = replace(piece, weight=as_expression(weight))
        for pieces in substitutions(piece, hints, self._domain):
            pending = [i for i in range(count) if values[i] is None]
            if not pending or self._charts_left <= 0:
                break
            self._charts_left -= 1
            parts = [
                self.solve(
                    replace(p, products=tuple(p.products[i] for i in pending)), depth - 1, visited | {shape}
                )
                for p in pieces
            ]
            for i, value in zip(pending, summed(parts, len(pending)), strict=True):
                values[i] = value
        return values

    def _solve_mixture(self, piece: Piece, weight: Terms) -> Values:
        """Each term of the weight may need its own change of variable."""
        parts = [
            self.solve(replace(piece, weight=as_expression({monomial: coefficient})), _DEEPEST - 1)
            for monomial, coefficient in weight.items()
        ]
        return summed(parts, len(piece.products))
