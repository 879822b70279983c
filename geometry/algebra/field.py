"""Turns expressions into fractions, so that cancellation is polynomial arithmetic and never a search.

Each special function, logarithm, root and symbolic power becomes a variable, after the identities
that tie them (recurrences, laws of powers on positive bases, Pythagoras) have been applied. A missed
identity can only leave a result longer than it need be.
"""

import math
from collections.abc import Iterable
from functools import lru_cache, reduce
from operator import mul

import sympy as sp

from .calculus import as_gammas, derivative
from .domain import Domain
from .fractions import MAX_TERMS, Fraction, Generators, Polynomial, TooLargeError
from .presentation import factored, present, size, terms_of
from .signs import NEGATIVE, POSITIVE, ZERO, is_positive, sign_of, signs

Powers = tuple[tuple[sp.Expr, sp.Expr], ...]

# Past these, multiplying out costs more than it can cancel.
_LONGEST_SHIFT = 24
_MOST_TERMS = 50_000
_HIGHEST_DEGREE = 500
_FINEST_ROOT = 24
_MOST_ANGLES = 6
_LONGEST_RESULT = 1_500

_QUOTIENTS = {
    sp.tan: lambda z: sp.sin(z) / sp.cos(z),
    sp.cot: lambda z: sp.cos(z) / sp.sin(z),
    sp.sec: lambda z: 1 / sp.cos(z),
    sp.csc: lambda z: 1 / sp.sin(z),
    sp.tanh: lambda z: sp.sinh(z) / sp.cosh(z),
    sp.coth: lambda z: sp.cosh(z) / sp.sinh(z),
    sp.sech: lambda z: 1 / sp.cosh(z),
    sp.csch: lambda z: 1 / sp.sinh(z),
}


def as_quotient(call: sp.Expr) -> sp.Expr | None:
    """tan, sech and their kin in terms of sines and cosines; None for any other expression."""
    return _QUOTIENTS[call.func](*call.args) if call.func in _QUOTIENTS else None


class Field:
    """The field that some expressions generate. `elements` holds those expressions as fractions.

    >>> z = sp.Symbol("z", positive=True)
    >>> field = Field([sp.gamma(z + 2) / sp.gamma(z)], Domain())
    >>> field.expression(field.derivative(field.elements[0], z))
    2*z + 1
    """

    def __init__(self, expressions: Iterable[sp.Expr], domain: Domain, most_terms: int = MAX_TERMS) -> None:
        self.domain = domain
        self._lowest: dict[tuple[object, ...], int] = {}
        self._roots: dict[tuple[sp.Expr, sp.Expr], int] = {}
        self._written: dict[tuple[str, str], sp.Expr] = {}
        self._learning = stale = True
        expressions = list(expressions)
        # A pass that meets a lower shift or a finer root than it had assumed is run again.
        while stale:
            self._stale = False
            self.generators = Generators(most_terms)
            self._memo: dict[sp.Expr, Fraction] = {}
            self.elements = [self.convert(expression) for expression in expressions]
            stale = self._stale
        self._learning = False

    def expression(self, element: Fraction) -> sp.Expr:
        """The shortest of a few ways to write the element."""
        key = (str(element.numerator), str(element.denominator))
        if key not in self._written:
            self._written[key] = present(element, self.domain)
        return self._written[key]

    def derivative(self, element: Fraction, symbol: sp.Symbol) -> Fraction:
        """∂element/∂symbol, by the chain rule through the generators."""
        generators = self.generators

        def of(polynomial: Polynomial) -> Fraction:
            partials = [
                (generators.polynomial(polynomial.derivative(position)), meaning)
                for position, meaning in generators.present_in(polynomial)
                if symbol in meaning.free_symbols
            ]
            return generators.total(
                part * self.convert(derivative(meaning, symbol)) for part, meaning in partials
            )

        top = of(element.numerator)
        return (top - element * of(element.denominator)) / generators.polynomial(element.denominator)

    def convert(self, expression: sp.Expr) -> Fraction:
        """The expression as an element."""
        if expression not in self._memo:
            self._memo[expression] = self._convert(expression)
        return self._memo[expression]

    def _product(self, factors: Iterable[Fraction]) -> Fraction:
        return reduce(mul, factors, self.generators.number(1))

    def _convert(self, expression: sp.Expr) -> Fraction:
        arguments = expression.args
        match expression:
            case sp.Rational():
                return self.generators.number(expression)
            case sp.Add():
                return self.generators.total(map(self.convert, arguments))
            case sp.Mul():
                return self._product(map(self.convert, arguments))
            case sp.Pow(base=base, exp=sp.Integer(p=exponent)):
                return self._whole_power(base, exponent)
            case sp.Pow() | sp.exp():
                return self._product(self._power(*pair) for pair in positive_powers(expression, self.domain))
            case sp.log():
                return self.generators.total(
                    self.convert(exponent) * (1 if base is sp.E else self._generator(sp.log(base)))
                    for base, exponent in positive_powers(arguments[0], self.domain)
                )
            case sp.factorial() | sp.binomial() | sp.beta():
                return self.convert(as_gammas(expression))
            case sp.gamma() | sp.polygamma():
                return self._gamma(expression)
            case sp.besseli() | sp.besselk():
                return self._bessel(expression)
            case sp.sin() | sp.cos() | sp.sinh() | sp.cosh():
                return self._wave(expression)
            case sp.Abs() | sp.sign() if sign := sign_of(arguments[0], self.domain):
                return self.convert(sign * arguments[0] if isinstance(expression, sp.Abs) else sp.S(sign))
            case sp.Abs():
                inner = tidy(arguments[0], self.domain)
                return self.generators.variable(sp.Abs(inner), (2, self.convert(inner) ** 2))
            case sp.Function() if (quotient := as_quotient(expression)) is not None:
                return self.convert(quotient)
            case sp.Function() if not isinstance(expression, sp.Piecewise):
                call = expression.func(*(tidy(argument, self.domain) for argument in arguments))
                return self._generator(call) if call.func == expression.func else self.convert(call)
        return self._power(sp.E, sp.S.One) if expression is sp.E else self._generator(expression)

    def _generator(self, meaning: sp.Expr) -> Fraction:
        """A variable, or the power of its root where that root occurs too."""
        root = self._roots.get((meaning, sp.S.One), 1)
        if root > 1 and meaning.is_Atom:
            return self.generators.variable(meaning ** sp.Rational(1, root)) ** root
        return self.generators.variable(meaning)

    def _whole_power(self, base: sp.Expr, exponent: int) -> Fraction:
        if abs(exponent) > _HIGHEST_DEGREE:
            return self.generators.variable(sp.Pow(base, abs(exponent), evaluate=False)) ** (
                1 if exponent > 0 else -1
            )
        element = self.convert(base)
        if math.comb(len(element) - 2 + abs(exponent), abs(exponent)) > _MOST_TERMS:
            element = self.generators.variable(base)
        return element**exponent

    def _power(self, base: sp.Expr, exponent: sp.Expr) -> Fraction:
        factors = []
        for share, term in (term.as_coeff_Mul() for term in additive_terms(exponent, self.domain)):
            if base is sp.E and (logarithm := _lone_logarithm(term)):
                factors.append(self.convert(logarithm.args[0] ** (share * term / logarithm)))
            elif term == 1 and share.q == 1 and base is not sp.E:
                factors.append(self._whole_power(base, share.p))
            else:
                factors.append(self._root_power(base, term, share))
        return self._product(factors)

    def _root_power(self, base: sp.Expr, term: sp.Expr, share: sp.Rational) -> Fraction:
        """base**(share*term) as a whole power of the finest root that is needed."""
        known = self._roots.get((base, term))
        root = math.lcm(known or 1, share.q)
        if root > _FINEST_ROOT or abs(share) > _HIGHEST_DEGREE:
            return self.generators.variable(base ** (abs(share) * term)) ** (1 if share > 0 else -1)
        algebraic = term == 1 and base is not sp.E
        rooted_atom = algebraic and base.is_Atom and not base.is_Rational
        if self._learning and root != known:
            self._roots[base, term] = root
            self._stale |= known is not None or rooted_atom
        settled = rooted_atom and self._roots.get((base, term)) == root
        relation = (root, self.convert(base)) if algebraic and not settled else None
        return self.generators.variable(base ** (term / root), relation) ** int(share * root)

    def _ladder(self, kind: tuple[object, ...], argument: sp.Expr) -> tuple[sp.Expr, int]:
        """The argument as (foot, whole steps), with one foot for all that differ by whole numbers."""
        offset, rest = sp.Add(*additive_terms(argument, self.domain)).as_coeff_Add()
        if rest == 0 and kind == (sp.gamma,):
            rung = int(sp.ceiling(offset)) - 1
            return (offset - rung, rung) if abs(rung) <= 10 * _LONGEST_SHIFT else (offset, 0)
        rung = int(sp.floor(offset))
        key = (*kind, rest + offset - rung)
        # A foot that can be zero or negative would bring poles that only cancel in the sum.
        safe = (
            rung + up for up in range(_LONGEST_SHIFT // 4) if is_positive(rest + offset + up, self.domain)
        )
        lowest = next(safe, rung) if kind == (sp.gamma,) else rung
        if lowest < self._lowest.setdefault(key, lowest) and self._learning:
            self._lowest[key], self._stale = lowest, True
        steps = rung - self._lowest[key]
        steps *= abs(steps) <= _LONGEST_SHIFT
        return rest + offset - steps, steps

    def _gamma(self, call: sp.Expr) -> Fraction:
        """Γ(z+1) = z Γ(z), and its logarithmic derivatives."""
        *order, argument = call.args
        foot, steps = self._ladder((sp.gamma,), argument)
        at_foot = call.func(*order, foot, evaluate=not foot.is_number or foot <= 1)
        value = self._generator(at_foot) if at_foot.func == call.func else self.convert(at_foot)
        direction = 1 if steps > 0 else -1
        for step in range(min(steps, 0), max(steps, 0)):
            z = self.convert(foot + step)
            if order:
                n = int(order[0])
                value += z ** (-n - 1) * (direction * (-1) ** n * math.factorial(n))
            else:
                value *= z**direction
        return value

    def _bessel(self, call: sp.Expr) -> Fraction:
        """I(ν+1) = I(ν-1) - 2ν/z I(ν) and K(ν+1) = K(ν-1) + 2ν/z K(ν), down to two orders."""
        z = tidy(call.args[1], self.domain)
        foot, steps = self._ladder((call.func, z), call.args[0])
        first_kind = isinstance(call, sp.besseli)
        if foot.is_Rational and foot.q == 2 and abs(foot) < (_LONGEST_SHIFT if not first_kind else 1):
            foot, steps = sp.S.Half, steps + int(foot - sp.S.Half)
        if foot == sp.S.Half and not first_kind:
            lower = self.convert(sp.sqrt(sp.pi / (2 * z)) * sp.exp(-z))
            upper = lower * self.convert(1 + 1 / z)
        elif foot == sp.S.Half:
            scale = self.convert(sp.sqrt(2 / (sp.pi * z)))
            lower, upper = (scale * self.convert(f) for f in (sp.sinh(z), sp.cosh(z) - sp.sinh(z) / z))
        else:
            lower, upper = (self._generator(call.func(foot + i, z, evaluate=False)) for i in (0, 1))
        slope = self.convert((-2 if first_kind else 2) / z)
        for step in range(steps):
            lower, upper = upper, lower + slope * self.convert(foot + step + 1) * upper
        for step in range(-steps):
            lower, upper = upper - slope * self.convert(foot - step) * lower, lower
        return lower

    def _wave(self, call: sp.Expr) -> Fraction:
        """Sines and cosines of single angles, with cos² = 1 ∓ sin²."""
        terms = additive_terms(call.args[0], self.domain)
        angle = sp.Add(*terms)
        if (plain := call.func(angle)) != call:
            return self.convert(plain)
        shares = [term.as_coeff_Mul()[0] for term in terms]
        count = sum(abs(share) if share.is_Integer else 1 for share in shares)
        if 1 < count <= _MOST_ANGLES:
            first = terms[0] / abs(shares[0]) if shares[0].is_Integer else terms[0]
            circular = isinstance(call, sp.sin | sp.cos)
            pair = (sp.sin, sp.cos) if circular else (sp.sinh, sp.cosh)
            (s, c), (t, d) = ([self.convert(f(part)) for f in pair] for part in (first, angle - first))
            return s * d + c * t if isinstance(call, pair[0]) else c * d + s * t * (-1 if circular else 1)
        if isinstance(call, sp.sin | sp.sinh):
            return self._generator(call)
        square = 1 - sp.sin(angle) ** 2 if isinstance(call, sp.cos) else 1 + sp.sinh(angle) ** 2
        return self.generators.variable(call, (2, self.convert(square)))


def _lone_logarithm(term: sp.Expr) -> sp.Expr | None:
    logarithms = [factor for factor in sp.Mul.make_args(term) if factor.has(sp.log)]
    return logarithms[0] if len(logarithms) == 1 and isinstance(logarithms[0], sp.log) else None


@lru_cache(maxsize=1 << 14)
def tidy(expression: sp.Expr, domain: Domain) -> sp.Expr:
    """An equal expression with everything cancelled, written as a textbook would.

    >>> a = sp.Symbol("a", positive=True)
    >>> tidy(sp.polygamma(0, a + 1) - sp.polygamma(0, a) + sp.log(a**2) / sp.log(a), Domain())
    2 + 1/a
    """
    if expression.is_Atom:
        return expression
    if isinstance(expression, sp.Piecewise):
        return sp.Piecewise(*((tidy(value, domain), when) for value, when in expression.args))
    field = Field([expression], domain)
    return field.expression(field.elements[0])


@lru_cache(maxsize=1 << 10)
def tidy_if_short(expression: sp.Expr, domain: Domain) -> sp.Expr | None:
    """As `tidy`, or None if the result would be too long for anyone to use."""
    try:
        field = Field([expression], domain, 4 * _LONGEST_RESULT)
    except TooLargeError:
        return None
    return field.expression(field.elements[0]) if len(field.elements[0]) <= _LONGEST_RESULT else None


def shortened(expression: sp.Expr, domain: Domain) -> sp.Expr:
    """`tidy` for formulas, such as a network's, that multiplying out may well make longer."""
    tidied = tidy_if_short(expression, domain) if size(expression) <= _LONGEST_RESULT else None
    return expression if tidied is None else min(tidied, expression, key=size)


@lru_cache(maxsize=1 << 14)
def additive_terms(expression: sp.Expr, domain: Domain) -> tuple[sp.Expr, ...]:
    """Terms that add up to the expression, the same however it was written: fit for exponents."""
    terms = sp.Add.make_args(expression)
    if all(term.as_coeff_Mul()[1].is_Symbol or term.is_Rational for term in terms):
        return terms
    return terms_of(Field([expression], domain).elements[0], domain)


@lru_cache(maxsize=1 << 14)
def positive_powers(expression: sp.Expr, domain: Domain) -> Powers:
    """(base, exponent) pairs whose product is the expression, such that powers and logs split over them.

    Factors that may be negative stay together as one base with exponent 1.
    """
    if isinstance(expression, sp.Pow | sp.exp) and not expression.exp.is_Integer:
        base, exponent = expression.as_base_exp()
        return tuple((b, inner * exponent) for b, inner in positive_powers(base, domain))
    powers: list[tuple[sp.Expr, sp.Expr]] = []
    doubtful = sp.S.One
    pending = [(factor, sp.S.One, False) for factor in sp.Mul.make_args(expression)]
    while pending:
        factor, outer, irreducible = pending.pop()
        base, exponent = factor.as_base_exp()
        if factor.is_Rational and factor != 0:
            primes = sp.factorrat(abs(factor), limit=1000)
            powers += [(sp.S(prime), count * outer) for prime, count in primes.items() if prime != 1]
            doubtful *= sp.sign(factor) ** outer
        elif base is sp.E:
            powers.append((base, exponent * outer))
        elif not exponent.is_Integer:
            powers += [(b, inner * outer) for b, inner in positive_powers(factor, domain)]
        elif not irreducible and not base.is_Atom:
            whole = factored(Field([base], domain).elements[0], domain)
            pending += [(part, outer * exponent, True) for part in whole]
        elif (found := signs(base, domain) - ZERO) in (POSITIVE, NEGATIVE):
            (sign,) = found
            powers.append((sign * base, outer * exponent))
            doubtful *= sp.S(sign) ** (outer * exponent)
        elif (outer * exponent).is_even:
            powers.append((sp.Abs(base), outer * exponent))
        else:
            doubtful *= factor**outer
    return (*powers, (doubtful, sp.S.One)) if doubtful != 1 else tuple(powers)
