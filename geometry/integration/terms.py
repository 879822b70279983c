"""A normal form for integrands: sums of coefficient × product of powers of bases that hold the variables."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from functools import reduce

import sympy as sp

from ..algebra.calculus import as_gammas
from ..algebra.domain import Domain
from ..algebra.field import Field, additive_terms, as_quotient, tidy
from ..algebra.fractions import TooLargeError
from ..algebra.presentation import factored
from ..algebra.signs import sign_of

# exp(c*m) is held as the base exp(m) with exponent c.
Monomial = frozenset[tuple[sp.Expr, sp.Expr]]
Terms = dict[Monomial, sp.Expr]

ONE: Monomial = frozenset()
_MOST_TERMS = 5_000
_HIGHEST_EXPANDED_POWER = 24


def power_of(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """One factor of a monomial as an expression."""
    return sp.exp(exponent * base.args[0]) if isinstance(base, sp.exp) else base**exponent


def as_expression(terms: Terms) -> sp.Expr:
    return sp.Add(*(sp.Mul(c, *(power_of(*factor) for factor in monomial)) for monomial, c in terms.items()))


def _single(base: sp.Expr, exponent: sp.Expr = sp.S.One, coefficient: sp.Expr = sp.S.One) -> Terms:
    return {frozenset({(base, exponent)}): coefficient}


class Expander:
    """Brings expressions in `variables` to normal form. The domain holds the variables' ranges too.

    >>> from fisherlab.geometry.algebra.domain import HALF_LINE
    >>> u, k = sp.symbols("u k", positive=True)
    >>> expander = Expander([u], Domain(((k, HALF_LINE), (u, HALF_LINE))))
    >>> as_expression(expander.expand(sp.log(k * u**k * sp.exp(-u))))
    k*log(u) - u + log(k)
    """

    def __init__(self, variables: Collection[sp.Symbol], domain: Domain) -> None:
        self._variables = frozenset(variables)
        self._domain = domain
        self.outer = Domain(tuple(entry for entry in domain.entries if entry[0] not in self._variables))
        self._memo: dict[sp.Expr, Terms] = {}

    def _varies(self, expression: sp.Expr) -> bool:
        return not self._variables.isdisjoint(expression.free_symbols)

    def _normal(self, exponent: sp.Expr) -> sp.Expr:
        return sp.Add(*additive_terms(exponent, self.outer))

    def expand(self, expression: sp.Expr) -> Terms:
        if expression not in self._memo:
            self._memo[expression] = self._expand(expression)
        return self._memo[expression]

    def _expand(self, expression: sp.Expr) -> Terms:
        if not self._varies(expression):
            return {ONE: expression} if expression != 0 else {}
        arguments = expression.args
        match expression:
            case sp.Symbol():
                return _single(expression)
            case sp.Add():
                return self._sum(map(self.expand, arguments))
            case sp.Mul():
                return self.product(map(self.expand, arguments))
            case sp.Pow(base=base, exp=exponent) if self._varies(exponent):
                return self._exponential(self.product([self.expand(exponent), self._logarithm(base)]))
            case sp.Pow(base=base, exp=exponent):
                if exponent.is_Integer and 0 < exponent <= _HIGHEST_EXPANDED_POWER:
                    return self.product([self.expand(base)] * int(exponent))
                return self._power(base, exponent)
            case sp.exp():
                return self._exponential(self.expand(arguments[0]))
            case sp.log():
                return self._logarithm(arguments[0])
            case sp.sinh() | sp.cosh():
                return self.expand(expression.rewrite(sp.exp, deep=False))
            case sp.atanh():
                return self.expand((sp.log(1 + arguments[0]) - sp.log(1 - arguments[0])) / 2)
            case sp.asinh() if arguments[0].has(sp.sinh):
                return self._logarithm(arguments[0] + sp.sqrt(1 + arguments[0] ** 2))
            case sp.factorial() | sp.binomial() | sp.beta():
                return self.expand(as_gammas(expression))
            case sp.Function() if (quotient := as_quotient(expression)) is not None:
                return self.expand(quotient)
            case sp.Function() if not isinstance(expression, sp.Piecewise):
                call = expression.func(*(as_expression(self.tidied(self.expand(a))) for a in arguments))
                if isinstance(call, sp.sin | sp.cos):
                    call = self._opened(call)
                return (
                    _single(call)
                    if call.func == expression.func and self._varies(call)
                    else self.expand(call)
                )
        return _single(expression)

    def _opened(self, wave: sp.Expr) -> sp.Expr:
        """cos(n u + c) and sin(n u + c) in terms of cos(u) and sin(u)."""
        phase, moving = wave.args[0].as_independent(*self._variables, as_Add=True)
        if moving.is_Add or abs(moving.as_coeff_Mul()[0]) > _HIGHEST_EXPANDED_POWER:
            return wave
        held = sp.Dummy(real=True) if phase != 0 else phase
        return sp.expand_trig(wave.func(moving + held), deep=False).xreplace({held: phase})

    def tidied(self, terms: Terms) -> Terms:
        """The same sum with tidy coefficients, and without the terms that vanish."""
        return {m: coefficient for m, c in terms.items() if (coefficient := tidy(c, self.outer)) != 0}

    def _sum(self, parts: Iterable[Terms]) -> Terms:
        gathered: dict[Monomial, list[sp.Expr]] = defaultdict(list)
        for part in parts:
            for monomial, coefficient in part.items():
                gathered[monomial].append(coefficient)
        return {monomial: total for monomial, each in gathered.items() if (total := sp.Add(*each)) != 0}

    def product(self, factors: Iterable[Terms]) -> Terms:
        return reduce(self._times, factors, {ONE: sp.S.One})

    def _times(self, left: Terms, right: Terms) -> Terms:
        if len(left) * len(right) > _MOST_TERMS:
            raise TooLargeError
        return self._sum({self._merged(m, n): c * d} for m, c in left.items() for n, d in right.items())

    def _merged(self, left: Monomial, right: Monomial) -> Monomial:
        exponents = dict(left)
        for base, exponent in right:
            exponents[base] = self._normal(exponents[base] + exponent) if base in exponents else exponent
        return frozenset(factor for factor in exponents.items() if factor[1] != 0)

    def collapse(self, expression: sp.Expr) -> tuple[Monomial, sp.Expr]:
        """The expression as a single term, with each sum in it turned into a base."""
        if expression.is_Mul and self._varies(expression):
            terms = self.product(dict([self.collapse(factor)]) for factor in expression.args)
        elif isinstance(expression, sp.Pow) and not self._varies(expression.exp) and self._varies(expression):
            terms = self._power(*expression.args)
        else:
            terms = self.expand(expression)
            if len(terms) > 1:
                terms = self.tidied(terms)
            if len(terms) > 1:
                whole = Field([as_expression(terms)], self._domain).elements[0]
                terms = self.product(map(self._as_base, factored(whole, self._domain, fully=False)))
        return next(iter(terms.items()), (ONE, sp.S.Zero))

    def _as_base(self, factor: sp.Expr) -> Terms:
        """A power of a sum, scaled so that one sum is always written one way: positive, and led by 1."""
        base, exponent = factor.as_base_exp()
        if not (base.is_Add and exponent.is_Integer and self._varies(base)):
            # Hyperbolic functions are already exponentials here, so no sum can come back.
            return self.expand(factor)
        terms = self.tidied(self.expand(base))
        lead = terms[min(terms, key=lambda m: sp.default_sort_key(as_expression({m: sp.S.One})))]
        scale = lead * sign if (sign := sign_of(lead, self.outer)) else sp.S.One
        scale *= sign_of(base, self._domain) or 1
        scaled = as_expression(self.tidied({monomial: c / scale for monomial, c in terms.items()}))
        return _single(scaled, exponent, scale**exponent)

    def _positive_factors(self, expression: sp.Expr) -> tuple[Monomial, sp.Expr]:
        """As `collapse`, for a positive expression: each factor may then be raised to any power."""
        monomial, coefficient = self.collapse(expression)
        factors, doubtful = set(), sp.S.One
        for base, exponent in monomial:
            sign = sign_of(base, self._domain) if exponent.is_Integer else 1
            if sign is not None:
                factors.add((sign * base, exponent))
                coefficient *= sign ** int(exponent % 2) if sign == -1 else 1
            elif exponent.is_even:
                factors.add((sp.Abs(base), exponent))
            else:
                doubtful *= base**exponent
        if doubtful != 1:
            sign = sign_of(coefficient, self.outer) or coefficient
            return frozenset({*factors, (sign * doubtful, sp.S.One)}), coefficient / sign
        return frozenset(factors), coefficient

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Terms:
        monomial, coefficient = self.collapse(base) if exponent.is_Integer else self._positive_factors(base)
        return {frozenset((b, self._normal(e * exponent)) for b, e in monomial): coefficient**exponent}

    def _logarithm(self, argument: sp.Expr) -> Terms:
        if not self._varies(argument):
            return self.expand(sp.log(argument))
        monomial, coefficient = self._positive_factors(argument)
        parts = [self.expand(sp.log(coefficient))]
        for base, exponent in monomial:
            inner = self.expand(base.args[0]) if isinstance(base, sp.exp) else _single(sp.log(base))
            parts.append({m: exponent * c for m, c in inner.items()})
        return self._sum(parts)

    def _exponential(self, argument: Terms) -> Terms:
        factors = []
        for monomial, coefficient in self.tidied(argument).items():
            inner = as_expression({monomial: sp.S.One})
            if monomial == ONE:
                factors.append({ONE: sp.exp(coefficient)})
            elif isinstance(inner, sp.log):
                factors.append(_single(inner.args[0], self._normal(coefficient)))
            else:
                factors.append(_single(sp.exp(inner, evaluate=False), self._normal(coefficient)))
        return self.product(factors)
