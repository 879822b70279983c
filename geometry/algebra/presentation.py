"""Writes a fraction back as an expression, in the form that a reader expects."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from itertools import combinations

import sympy as sp
from flint import arb

from ..errors import InputError
from .balls import evaluate
from .domain import Domain, Point
from .fractions import Fraction, Generators, Polynomial
from .signs import is_positive

# Searching for a shorter form of a larger fraction takes longer than anyone would spend reading it.
_WORTH_POLISHING = 400
_SAMPLES = 4
# Readers take in a sum over special functions more easily than a slightly shorter nest of brackets.
_SUM_BONUS = 1.25


@lru_cache(maxsize=1 << 12)
def _sampled(meaning: sp.Expr, domain: Domain) -> list[float]:
    """A generator's values at a few points of the domain; NaN where they are not to be had quickly."""
    try:
        return [evaluate([meaning], point)[0] for point in _samples(domain)]
    except InputError:
        return [math.nan] * _SAMPLES


@lru_cache(maxsize=64)
def _samples(domain: Domain) -> list[Point]:
    return list(domain.samples(_SAMPLES))


def _oriented(polynomial: Polynomial, generators: Generators, domain: Domain) -> tuple[int, sp.Expr]:
    """(sign, f) with polynomial = sign*f. Either is right; f reads better if it seems positive."""
    total = sp.Add(*generators.terms(polynomial))
    if not total.is_Add or len(polynomial) > _WORTH_POLISHING:
        return 1, total
    present, terms = generators.present_in(polynomial), list(polynomial.terms())
    mixed = len({coefficient > 0 for _, coefficient in terms}) == 2
    if mixed and (len(terms) <= 2 or all(meaning.is_Symbol for _, meaning in present)):
        used = [(at, _sampled(meaning, domain)) for at, meaning in present]
        values = [
            sum(arb(c) * math.prod(arb(v[i]) ** int(m[at]) for at, v in used if m[at]) for m, c in terms)
            for i in range(_SAMPLES)
        ]
        for sign in (1, -1):
            if all(sign * value > 0 for value in values):
                return sign, sign * total
    return (-1, -total) if total.could_extract_minus_sign() else (1, total)


def factored(element: Fraction, domain: Domain, *, fully: bool = True) -> list[sp.Expr]:
    """A number and powers of irreducible (or just square-free) factors, whose product is the element."""
    constant, factors = element.factors(fully=fully)
    powers = []
    for polynomial, exponent in factors:
        sign, base = _oriented(polynomial, element.generators, domain)
        constant *= sign ** abs(exponent)
        powers.append(base**exponent)
    return [constant, *powers]


def terms_of(element: Fraction, domain: Domain) -> tuple[sp.Expr, ...]:
    """The terms of the quotient, then those of the remainder over the denominator."""
    generators = element.generators
    quotient, remainder = divmod(element.numerator, element.denominator)
    below = sp.Mul(*factored(generators.polynomial(element.denominator) ** -1, domain))
    return (*generators.terms(quotient), *(term * below for term in generators.terms(remainder)))


def present(element: Fraction, domain: Domain) -> sp.Expr:
    """The shortest of: a sum over special functions, a product, and partial fractions."""
    if not element:
        return sp.S.Zero
    if len(element) > _WORTH_POLISHING:
        return sp.Mul(*factored(element, domain))
    generators = element.generators
    special = [at for at, meaning in generators.present_in(element.numerator) if not _is_plain(meaning)]
    candidates = [_product(element, domain, nested=True)]
    groups = _grouped(element.numerator, special, generators)
    if 1 < len(groups) <= 12:
        parts = (generators.ratio(group, element.denominator) for group in groups)
        total = sp.Add(*(_product(part, domain, nested=True) for part in parts))
        bonus = _SUM_BONUS if total.has(sp.Function) else 1
        candidates = [total] if size(total) <= bonus * size(candidates[0]) else candidates
    for left, right in _partial_fractions(element):
        candidates.append(_product(left, domain) + _product(right, domain))
    return min(candidates, key=size) if len(candidates) > 1 else candidates[0]


def size(expression: sp.Basic) -> int:
    """Roughly the number of signs that it takes to write the expression."""
    if expression.is_Atom:
        return 0 if expression is sp.S.NegativeOne else 1
    return (not expression.is_Mul) + sum(map(size, expression.args))


def _is_plain(meaning: sp.Expr) -> bool:
    base, exponent = meaning.as_base_exp()
    return bool(base.is_Symbol and exponent.is_Rational)


def _grouped(polynomial: Polynomial, positions: list[int], generators: Generators) -> list[Polynomial]:
    """The polynomial's terms, gathered by their powers of the generators at `positions`."""
    groups = defaultdict(dict)
    for powers, coefficient in polynomial.terms():
        groups[tuple(powers[at] for at in positions)][powers] = coefficient
    return [generators.context.from_dict(group) for group in groups.values()]


def _partial_fractions(element: Fraction) -> Iterator[tuple[Fraction, Fraction]]:
    """Ways to write the element as c/f + rest, for a monomial c and a factor f of its denominator."""
    top, bottom = element.numerator, element.denominator
    if top.is_constant() or bottom.is_constant():
        return
    content = top.term_content()
    for base, exponent in bottom.factor()[1]:
        factor = base**exponent
        residue, unit = (top / content) % factor, (bottom / factor) % factor
        share = residue.leading_coefficient() / unit.leading_coefficient()
        if residue == unit * share:
            part = element.generators.ratio(content * share, factor)
            yield part, element - part


def _product(element: Fraction, domain: Domain, *, nested: bool = False) -> sp.Expr:
    constant, factors = element.factors()
    powers: dict[sp.Expr, sp.Expr] = defaultdict(lambda: sp.S.Zero)
    for polynomial, exponent in factors:
        sign, factor = _oriented(polynomial, element.generators, domain)
        if nested and len(polynomial) > 3 and polynomial.total_degree() > 1:
            factor = min(factor, _nested(polynomial * sign, element.generators, domain), key=size)
        constant *= sign ** abs(exponent)
        base, inner = factor.as_base_exp()
        powers[base] += inner * exponent
    rest = sp.Mul(*(base**exponent for base, exponent in _paired(powers, domain).items()))
    # SymPy would multiply a number into a lone sum.
    spread = constant * rest
    return sp.Mul(constant, rest, evaluate=False) if rest.is_Add and size(spread) > size(rest) + 2 else spread


def _paired(powers: dict[sp.Expr, sp.Expr], domain: Domain) -> dict[sp.Expr, sp.Expr]:
    """(1 - r)(1 + r) back as 1 - r², and 1 - sin² as cos²."""
    short = [base for base in powers if base.is_Add and len(base.args) <= 3]
    for f, g in combinations(short, 2):
        # Under a root, joining two factors is sound only if they are positive.
        same = powers[f] == powers[g] and (powers[f].is_Integer or is_positive(f, domain))
        if same and len((joined := sp.expand_mul(f * g)).args) == 2 and joined not in powers:
            return _paired(
                {**{b: e for b, e in powers.items() if b not in (f, g)}, joined: powers[f]}, domain
            )
    for base in short:
        for sine in base.atoms(sp.sin, sp.sinh) if powers[base].is_Integer else ():
            circular = isinstance(sine, sp.sin)
            if base == 1 + (-1 if circular else 1) * sine**2:
                cosine, rest = (sp.cos if circular else sp.cosh)(*sine.args), dict(powers)
                rest[cosine] = rest.get(cosine, 0) + 2 * rest.pop(base)
                return _paired(rest, domain)
    return powers


def _nested(polynomial: Polynomial, generators: Generators, domain: Domain) -> sp.Expr:
    """The terms with one generator plus those without, for the generator that makes both factor best."""

    def parts(position: int) -> tuple[Polynomial, Polynomial]:
        without = polynomial % generators.context.gen(position)
        return polynomial - without, without

    def length(split: tuple[Polynomial, Polynomial]) -> int:
        return sum(
            1 + sum(map(bool, m)) for part in split for factor, _ in part.factor()[1] for m in factor.monoms()
        )

    # Generators are numbered as they are met, so ties go by what they stand for.
    ordered = sorted(generators.present_in(polynomial), key=lambda used: sp.default_sort_key(used[1]))
    best = min((parts(position) for position, _ in ordered), key=length)
    return sp.Add(*(_product(generators.polynomial(part), domain, nested=True) for part in best))
