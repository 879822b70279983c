"""The signs that an expression can take on a domain. Answers are safe: a sign left out never occurs."""

from functools import lru_cache
from itertools import product

import sympy as sp

from .domain import Domain, Range
from .fractions import factor

Signs = frozenset[int]
POSITIVE, NEGATIVE, ZERO, ANY = frozenset({1}), frozenset({-1}), frozenset({0}), frozenset({-1, 0, 1})

_ODD_INCREASING = (
    sp.sinh,
    sp.tanh,
    sp.atan,
    sp.asin,
    sp.asinh,
    sp.atanh,
    sp.erf,
    sp.erfi,
    sp.erfinv,
    sp.sign,
)
_ALWAYS_POSITIVE = (sp.exp, sp.cosh, sp.sech, sp.erfc)
_POSITIVE_WITH_LAST_ARGUMENT = (sp.gamma, sp.besselk, sp.uppergamma, sp.lowergamma, sp.expint)
_SEARCH_DEPTH = 8
_DEPTH_WITH_WAVES = 3
_LONGEST_COMPARED = 150


def is_positive(expression: sp.Expr, domain: Domain) -> bool:
    """True if the expression is known to be positive on the whole domain."""
    return signs(expression, domain) == POSITIVE


def sign_of(expression: sp.Expr, domain: Domain) -> int | None:
    """+1 or -1 if the expression never takes the other sign (it may touch zero), else None."""
    nonzero = signs(expression, domain) - ZERO
    return next(iter(nonzero)) if len(nonzero) == 1 else None


@lru_cache(maxsize=1 << 16)
def signs(expression: sp.Expr, domain: Domain, budget: int = _SEARCH_DEPTH) -> Signs:
    """A set that holds every sign of the expression on the domain.

    >>> from fisherlab.geometry.algebra.domain import HALF_LINE, UNIT_INTERVAL
    >>> u, a = sp.symbols("u a")
    >>> set(signs(1 - u**a, Domain(((u, UNIT_INTERVAL), (a, HALF_LINE)))))
    {1}
    """
    # SymPy's own reasoning about sums is slow, so it is asked only about symbols and numbers.
    if expression.is_Atom or expression.is_number:
        facts = (
            expression.is_extended_nonnegative,
            expression.is_nonzero,
            expression.is_extended_nonpositive,
        )
        known = frozenset(sign for sign, never in zip((-1, 0, 1), facts, strict=True) if not never)
        if expression in (sp.oo, -sp.oo):
            return known - ZERO
        if len(known) == 1 or expression not in domain.ranges or not budget:
            return known
        return known & _along(expression, expression, domain.ranges[expression], domain, budget - 1)

    def of(part: sp.Expr) -> Signs:
        return signs(part, domain, budget)

    match expression:
        case sp.Mul():
            found = POSITIVE
            for part in expression.args:
                found = _times(found, of(part))
            return found
        case sp.Pow(base=base, exp=exponent):
            found = of(base) - ZERO if exponent.is_negative else of(base)
            if exponent.is_even:
                return _times(found, found) - NEGATIVE
            if exponent.is_odd or -1 not in found:
                return found
            return ANY if exponent.is_integer else found - NEGATIVE | POSITIVE
        case sp.Add():
            found = _plus(*map(of, expression.args))
            return found if found != ANY or budget == 0 else _compare(expression, domain, budget - 1)
        case sp.log():
            return of(expression.args[0] - 1)
        case sp.Abs():
            return of(expression.args[0] ** 2)
        case sp.besseli() if of(expression.args[0] + 1) == POSITIVE:
            return POSITIVE if expression.args[0] == 0 or of(expression.args[1]) == POSITIVE else ANY
        case sp.sin() | sp.cos():
            angle = expression.args[0] + (sp.pi / 2 if isinstance(expression, sp.cos) else 0)
            return POSITIVE if of(angle) == of(sp.pi - angle) == POSITIVE else ANY
    if isinstance(expression, _ALWAYS_POSITIVE):
        return POSITIVE
    if isinstance(expression, _ODD_INCREASING):
        return of(expression.args[0])
    if isinstance(expression, _POSITIVE_WITH_LAST_ARGUMENT) and of(expression.args[-1]) == POSITIVE:
        return POSITIVE
    return ANY


def _times(left: Signs, right: Signs) -> Signs:
    return frozenset(a * b for a, b in product(left, right))


def _plus(*terms: Signs) -> Signs:
    found = frozenset().union(*terms)
    if found >= {-1, 1}:
        return ANY
    return found if all(0 in term for term in terms) else found - ZERO


def _compare(total: sp.Expr, domain: Domain, budget: int) -> Signs:
    """The signs of a sum whose terms differ in sign."""
    if sp.count_ops(total) > _LONGEST_COMPARED:
        return ANY
    if waves := sorted(total.atoms(sp.sin, sp.cos, sp.tanh, sp.erf), key=sp.default_sort_key):
        heights = {wave: sp.Dummy(real=True) for wave in waves}
        for wave, height in heights.items():
            reached = isinstance(wave, sp.sin | sp.cos)
            domain = domain.extended(height, Range(sp.S.NegativeOne, sp.S.One, (reached, reached)))
        return signs(total.xreplace(heights), domain, min(budget, _DEPTH_WITH_WAVES))
    for symbol, span in reversed(domain.entries):
        if total.has(symbol):
            found = _along(total, symbol, span, domain, budget)
            if found != ANY:
                return found
            break
    for call in total.atoms(sp.log):
        rest, term = total.as_independent(call, as_Add=True)
        if term in (call, -call) and not rest.has(sp.log) and rest != 0:
            sign = 1 if term == call else -1
            return signs(sign * (call.args[0] - sp.exp(-sign * rest)), domain, budget // 2)
    if len(total.args) == 2:
        for larger, smaller in (total.args, total.args[::-1]):
            curved = total.has(sp.exp) or any(not p.exp.is_Integer for p in total.atoms(sp.Pow))
            if curved and is_positive(larger, domain) and is_positive(-smaller, domain):
                ratio = _logarithm(larger, domain) - _logarithm(-smaller, domain)
                return signs(sp.factor_terms(ratio), domain, budget // 2)
    return _as_positive_polynomial(total, domain)


def _logarithm(positive: sp.Expr, domain: Domain) -> sp.Expr:
    powers = [part.as_base_exp() for part in sp.Mul.make_args(positive)]
    if all(is_positive(base, domain) for base, _ in powers):
        return sp.Add(*(exponent * sp.log(base) for base, exponent in powers))
    return sp.log(positive)


def _along(expression: sp.Expr, symbol: sp.Symbol, span: Range, domain: Domain, budget: int) -> Signs:
    """The signs of an expression that is linear in `symbol`, from those at the ends of its range."""
    if span.periodic or not expression.is_polynomial(symbol):
        return ANY
    slope = expression.diff(symbol)
    if slope.has(symbol):
        return ANY
    # Removing one symbol of a chain such as a simplex always makes progress, so it is free.
    budget += slope.is_number
    at_ends = []
    for end, outward in ((span.low, -1), (span.high, 1)):
        limit = outward * slope if end.is_infinite else expression.xreplace({symbol: end})
        if len(end.free_symbols) and not slope.is_number and limit.is_rational_function():
            limit = factor(limit) if sp.count_ops(limit) < 300 else limit
        at_ends.append(signs(limit, domain, budget))
    if span.low.is_infinite and span.high.is_infinite:
        return ANY
    reached = [found for found, closed in zip(at_ends, span.closed, strict=True) if closed]
    return _plus(*at_ends).union(*reached)


def _as_positive_polynomial(total: sp.Expr, domain: Domain) -> Signs:
    """Map each range onto (0, oo), factor, and look at the coefficients."""
    symbols = total.free_symbols
    small = len(symbols) <= 4 and sp.count_ops(total) <= 30
    if not small or not total.is_rational_function() or any(abs(p.exp) > 12 for p in total.atoms(sp.Pow)):
        return ANY
    for symbol, span in reversed(domain.entries):
        if total.has(symbol) and not span.periodic and (span.low.is_finite or span.high.is_finite):
            t = sp.Dummy(nonnegative=True) if any(span.closed) else sp.Dummy(positive=True)
            if span.low.is_finite and span.high.is_finite:
                s = sp.Dummy(**t.assumptions0)
                place = (span.low * s + span.high * t) / (s + t)
            else:
                place = span.low + t if span.low.is_finite else span.high - t
            total = total.xreplace({symbol: place})
    total = factor(total)
    return signs(total, Domain(), 0) if len(total.atoms(sp.Mul)) <= 200 else ANY
