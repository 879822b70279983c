"""Closed forms for sums: term by term where there are few, and as hypergeometric series otherwise."""

from dataclasses import replace
from functools import reduce
from operator import mul

import sympy as sp

from ..algebra.calculus import KINKED
from ..algebra.domain import Domain, Range
from ..algebra.field import Field, tidy
from ..algebra.fractions import TooLargeError
from .charts import Piece, smooth_pieces
from .convergence import Tail, Value, added
from .integrals import TermByTerm, Values, summed
from .kernels import Factors, Kernel, are_counts, differentiated

MOST_SUMMED = 256
_LONGEST_FRACTION = 2_000
# A longer result says less than the sum that it came from.
_LONGEST_RESULT = 120
_LONGEST_HEAD = 8
_K = sp.Dummy("k", integer=True, nonnegative=True)
_S = sp.Dummy("s", real=True)


def listed(span: Range, most: int = MOST_SUMMED) -> list[sp.Expr] | None:
    """The members of a discrete range, if there are few enough to list."""
    count = span.high - span.low + 1
    if span.points or not (count.is_Integer and count <= most):
        return list(span.points) or None
    return [span.low + i for i in range(count)]


def add_up(piece: Piece, domain: Domain) -> Values:
    """Closed forms over a discrete range, where they are found."""
    x, span = piece.variable, piece.span
    count = len(piece.products)
    if (points := listed(span)) is not None:
        return _written_out(piece, points, domain)
    if span.low is -sp.oo:
        end = span.high if span.high.is_finite else sp.S.NegativeOne
        mirrored = replace(piece.substituted({x: end - _K}), variable=_K, span=_from_zero(sp.oo))
        rest = (
            []
            if span.high.is_finite
            else [replace(piece, span=replace(span, low=sp.S.Zero, closed=(True, False)))]
        )
        return summed([add_up(half, domain) for half in (mirrored, *rest)], count)
    heads = []
    for skipped in range(_LONGEST_HEAD):
        start = span.low + skipped
        shifted = replace(piece.substituted({x: start + _K}), variable=_K, span=_from_zero(span.high - start))
        (tail,) = smooth_pieces(shifted, domain, cuts=0) or [shifted]
        if not any(call.has(_K) for call in tail.formulas.atoms(*KINKED)):
            terms = TermByTerm(tail, [_series_up_to(tail.span.high)], domain)
            weight = terms.expander.expand(tail.weight)
            return summed([*heads, [terms.integral(weight, product) for product in tail.products]], count)
        if span.high is not sp.oo:
            break
        heads.append(_written_out(piece, [start], domain))
    return [None] * count


def _from_zero(high: sp.Expr) -> Range:
    return Range(sp.S.Zero, high, (True, high is not sp.oo), integer=True)


def _written_out(piece: Piece, points: list[sp.Expr], domain: Domain) -> Values:
    rows = [row for point in points if (row := piece.substituted({piece.variable: point})).weight != 0]
    formulas = sorted({formula for row in rows for formula in row.formulas}, key=sp.default_sort_key)
    field = Field(formulas, domain)
    values: Values = []
    for index in range(len(piece.products)):
        total = field.generators.number(0)
        try:
            for row in rows:
                total += reduce(mul, map(field.convert, (*row.products[index], row.weight)))
                if len(total) > _LONGEST_FRACTION:
                    raise TooLargeError
            values.append(Value(field.expression(total)) if len(total.numerator) <= _LONGEST_RESULT else None)
        except TooLargeError:
            values.append(None)
    return values


def _series_up_to(last: sp.Expr) -> Kernel:
    """The kernel Σₖ kⁿ zᵏ ΠΓ(k + a) / ΠΓ(k + b) from k = 0, where kⁿ comes from ∂ₛⁿ at z = exp(s)."""

    def kernel(factors: Factors, k: sp.Symbol, domain: Domain) -> Value | None:
        n, rate = factors.pop(k, sp.S.Zero), factors.pop(sp.exp(k), sp.S.Zero)
        if not are_counts(n):
            return None
        if last is not sp.oo:
            return _finite(factors, k, n, rate, last, domain)
        if len(factors) == 1 and (lerch := _lerch(factors, k, n, rate, domain)):
            return lerch
        upper: list[sp.Expr] = []
        lower: list[sp.Expr] = []
        scale = sp.S.One
        for base, exponent in factors.items():
            argument = base.args[0] if isinstance(base, sp.gamma) else base
            slope = argument.diff(k)
            if not exponent.is_Integer or abs(exponent) > 4 or not argument.is_polynomial(k) or slope.has(k):
                return None
            offset = tidy(argument.xreplace({k: 0}) / slope, domain)
            above, below = (upper, lower) if exponent > 0 else (lower, upper)
            if isinstance(base, sp.gamma):
                if slope != 1:
                    return None
                above += [offset] * abs(exponent)
            else:
                above += [offset + 1] * abs(exponent)
                below += [offset] * abs(exponent)
                scale *= slope**exponent
        value = _hypergeometric(upper, lower, n, rate, domain)
        return value and value * scale

    return kernel


def _at(normaliser: sp.Expr, n: sp.Expr, rate: sp.Expr) -> sp.Expr:
    return differentiated(normaliser, _S, n).xreplace({_S: rate})


def _finite(
    factors: Factors, k: sp.Symbol, n: sp.Expr, rate: sp.Expr, last: sp.Expr, domain: Domain
) -> Value | None:
    """The binomial theorem and the finite geometric sum."""
    if factors == {sp.gamma(k + 1): -1, sp.gamma(last - k + 1): -1}:
        return Value(_at((1 + sp.exp(_S)) ** last / sp.gamma(last + 1), n, rate))
    if factors:
        return None
    if rate == 0:
        return Value((sp.bernoulli(n + 1, last + 1) - sp.bernoulli(n + 1, 0)) / (n + 1))
    return Value(_at((1 - sp.exp(_S * (last + 1))) / (1 - sp.exp(_S)), n, rate))


def _lerch(factors: Factors, k: sp.Symbol, n: sp.Expr, rate: sp.Expr, domain: Domain) -> Value | None:
    """Σ kⁿ zᵏ (k + a)^(-s): Hurwitz's zeta function at z = 1, and a polylogarithm at a = 1."""
    ((base, exponent),) = factors.items()
    slope = base.diff(k)
    if not base.is_Add or slope.has(k) or not base.is_polynomial(k):
        return None
    a, z = tidy(base.xreplace({k: 0}) / slope, domain), tidy(sp.exp(rate), domain)
    parts = []
    for j in range(n + 1):
        order = -exponent - j
        if rate == 0:
            part = Value(sp.zeta(order) if a == 1 else sp.zeta(order, a), (Tail(1, order - 1),))
        elif a == 1:
            part = Value(sp.expand_func(sp.polylog(order, z)) / z, (Tail(1, 1 - z, -order),))
        else:
            return None
        parts.append(part * (sp.binomial(n, j) * (-a) ** (n - j) * slope**exponent))
    return added(parts)


def _hypergeometric(
    upper: list[sp.Expr], lower: list[sp.Expr], n: sp.Expr, rate: sp.Expr, domain: Domain
) -> Value | None:
    for a in list(upper):
        if a in lower:
            upper.remove(a)
            lower.remove(a)
    # A series that starts late, such as a zero-truncated Poisson law's, is the whole one less its head.
    starts = [b for b in lower if b.is_Integer and 1 <= b <= _LONGEST_HEAD]
    late = min(starts) - 1 if starts else sp.S.Zero
    upper, lower = [a - late for a in upper], [b - late for b in lower]
    if starts:
        lower.remove(1)
    else:
        upper.append(sp.S.One)
    z = sp.exp(_S)
    tails: tuple[Tail, ...] = ()
    match upper, lower:
        case [], []:
            whole = sp.exp(z)
        case [], [b]:
            whole = z ** ((1 - b) / 2) * sp.besseli(b - 1, 2 * sp.sqrt(z))
        case [a], [] if rate != 0:
            whole, tails = sp.gamma(a) * (1 - z) ** -a, (Tail(1, 1 - sp.exp(rate), a + n),)
        case [a, b], [c] if rate == 0 and late == 0:
            return _gauss(a, b, c, n)
        case _:
            return None
    head = sum(
        z**j * sp.prod(sp.gamma(a + j) for a in upper) / sp.prod(sp.gamma(b + j) for b in [*lower, 1])
        for j in range(late)
    )
    return Value(_at((whole - head) / z**late, n, rate), tails)


def _gauss(a: sp.Expr, b: sp.Expr, c: sp.Expr, n: sp.Expr) -> Value:
    """Σ kⁿ Γ(k+a) Γ(k+b) / (Γ(k+c) k!) by Gauss's theorem, with kⁿ in falling factorials."""
    stirling = sp.functions.combinatorial.numbers.stirling
    excess = c - a - b
    formula = sum(
        stirling(n, j) * sp.gamma(a + j) * sp.gamma(b + j) * sp.gamma(excess - j) for j in range(n + 1)
    )
    return Value(formula / (sp.gamma(c - a) * sp.gamma(c - b)), (Tail(1, excess - n),))
