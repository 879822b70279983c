"""Ratios of polynomials whose variables stand for symbols, special functions and roots."""

import math
from collections.abc import Iterable
from functools import reduce
from operator import add, mul
from typing import Any

import sympy as sp
from flint import fmpq, fmpq_mpoly_ctx

from ..errors import FisherlabError

Polynomial = Any  # flint.fmpq_mpoly

MAX_TERMS = 100_000


class TooLargeError(FisherlabError):
    """An exact result would be too long to compute or to read."""

    def __str__(self) -> str:
        return (
            f"The exact formula grows past {MAX_TERMS:,} terms; "
            "evaluate it numerically with compile_metric, or use fewer parameters."
        )


class Generators:
    """A growing set of polynomial variables, each with the expression that it stands for."""

    def __init__(self, most_terms: int = MAX_TERMS) -> None:
        self.most_terms = most_terms
        self.meanings: list[sp.Expr] = []
        self.context = self._context(16)
        self._indices: dict[sp.Expr, int] = {}
        self._relations: list[Polynomial] = []

    @staticmethod
    def _context(size: int) -> Any:
        # Newer variables lead the order, so dividing by a relation removes powers of the root it defines.
        return fmpq_mpoly_ctx.get([f"g{index}" for index in reversed(range(size))], "lex")

    def number(self, value: sp.Rational | int) -> "Fraction":
        rational = fmpq(value) if isinstance(value, int) else fmpq(value.p, value.q)
        return Fraction(self, self.context.constant(rational), self.context.constant(1))

    def variable(self, meaning: sp.Expr, power: "tuple[int, Fraction] | None" = None) -> "Fraction":
        """The variable for `meaning`. With `power=(n, f)`, its n-th power is known to be f."""
        fresh = meaning not in self._indices
        if fresh:
            self._indices[meaning] = len(self.meanings)
            self.meanings.append(meaning)
            if len(self.meanings) > self.context.nvars():
                self.context = self._context(2 * self.context.nvars())
                self._relations = [self.lifted(relation) for relation in self._relations]
        variable = self.context.gen(self.position(self._indices[meaning]))
        if fresh and power is not None and power[1].denominator.is_one():
            self._relations.insert(0, variable ** power[0] - power[1].numerator)
        return self.polynomial(variable)

    def position(self, index: int) -> int:
        """Where the index-th generator stands in an exponent vector."""
        return self.context.nvars() - 1 - index

    def present_in(self, polynomial: Polynomial) -> list[tuple[int, sp.Expr]]:
        """The position and meaning of each generator that occurs."""
        degrees = polynomial.degrees()
        return [(self.position(i), meaning) for i, meaning in enumerate(self.meanings) if degrees[-1 - i] > 0]

    def lifted(self, polynomial: Polynomial) -> Polynomial:
        return (
            polynomial
            if polynomial.context() is self.context
            else polynomial.project_to_context(self.context)
        )

    def polynomial(self, numerator: Polynomial) -> "Fraction":
        return Fraction(self, numerator, self.context.constant(1))

    def ratio(self, numerator: Polynomial, denominator: Polynomial) -> "Fraction":
        """The fraction in lowest terms."""
        numerator, denominator = _cancel(numerator, denominator)
        if self._relations:
            for relation in self._relations:
                numerator, denominator = numerator % relation, denominator % relation
            numerator, denominator = _cancel(numerator, denominator)
        return Fraction(self, numerator, denominator)

    def terms(self, polynomial: Polynomial) -> list[sp.Expr]:
        """A polynomial's terms as expressions."""
        used = self.present_in(polynomial)
        return [
            sp.Mul(
                _rational(coefficient), *(meaning ** int(powers[at]) for at, meaning in used if powers[at])
            )
            for powers, coefficient in polynomial.terms()
        ]

    def total(self, terms: "Iterable[Fraction]") -> "Fraction":
        return sum(terms, self.number(0))


def _rational(number: Any) -> sp.Expr:
    return sp.Rational(int(number.p), int(number.q))


def _cancel(numerator: Polynomial, denominator: Polynomial) -> tuple[Polynomial, Polynomial]:
    if denominator.is_one():
        return numerator, denominator
    if denominator.is_zero():
        raise ZeroDivisionError("a formula divides by zero")
    common = numerator.gcd(denominator) * denominator.leading_coefficient()
    return numerator / common, denominator / common


class Fraction:
    """An element of the field. It is falsy only when zero."""

    __slots__ = ("_denominator", "_numerator", "generators")

    def __init__(self, generators: Generators, numerator: Polynomial, denominator: Polynomial) -> None:
        self.generators, self._numerator, self._denominator = generators, numerator, denominator

    @property
    def numerator(self) -> Polynomial:
        return self.generators.lifted(self._numerator)

    @property
    def denominator(self) -> Polynomial:
        return self.generators.lifted(self._denominator)

    def _coerced(self, other: "Fraction | int") -> "Fraction":
        return other if isinstance(other, Fraction) else self.generators.number(other)

    def _require_small(self, other: "Fraction") -> None:
        most = self.generators.most_terms
        if max(len(self), len(other)) > most or len(self) * len(other) > 500 * most:
            raise TooLargeError

    def factors(self, *, fully: bool = True) -> tuple[sp.Expr, list[tuple[Polynomial, int]]]:
        """A number, and the irreducible (or just square-free) factors with their exponents."""
        parts = (self.numerator, self.denominator)
        (top, above), (bottom, below) = (p.factor() if fully else p.factor_squarefree() for p in parts)
        return _rational(top / bottom), [(f, int(n)) for f, n in above] + [(f, -int(n)) for f, n in below]

    def __bool__(self) -> bool:
        return not self._numerator.is_zero()

    def __len__(self) -> int:
        return len(self._numerator) + len(self._denominator)

    def __neg__(self) -> "Fraction":
        return Fraction(self.generators, -self._numerator, self._denominator)

    def __add__(self, other: "Fraction | int") -> "Fraction":
        other = self._coerced(other)
        if not self or not other:
            return self or other
        self._require_small(other)
        left, right = _cancel(self.denominator, other.denominator)
        return self.generators.ratio(
            self.numerator * right + other.numerator * left, self.denominator * right
        )

    def __sub__(self, other: "Fraction | int") -> "Fraction":
        return self + -other

    def __mul__(self, other: "Fraction | int") -> "Fraction":
        other = self._coerced(other)
        if not self or not other:
            return self and other
        self._require_small(other)
        return self.generators.ratio(self.numerator * other.numerator, self.denominator * other.denominator)

    def __truediv__(self, other: "Fraction | int") -> "Fraction":
        return self * self._coerced(other) ** -1

    def __pow__(self, exponent: int) -> "Fraction":
        if math.comb(max(len(self) - 2, 0) + abs(exponent), abs(exponent)) > 50 * MAX_TERMS:
            raise TooLargeError
        top, bottom = self.numerator ** abs(exponent), self.denominator ** abs(exponent)
        return self.generators.ratio(*((top, bottom) if exponent >= 0 else (bottom, top)))


def factor(expression: sp.Expr) -> sp.Expr:
    """`sympy.factor` in bounded time, with anything but sums, products and small powers left opaque.

    >>> x = sp.Symbol("x")
    >>> factor(1 - 1 / x**2)
    (x - 1)*(x + 1)/x**2
    """
    generators = Generators()

    def convert(part: sp.Expr) -> Fraction:
        if part.is_Add or part.is_Mul:
            return reduce(add if part.is_Add else mul, map(convert, part.args))
        if part.is_Pow and part.exp.is_Integer and abs(part.exp) <= 12:
            return convert(part.base) ** int(part.exp)
        return generators.number(part) if part.is_Rational else generators.variable(part)

    try:
        constant, factors = convert(expression).factors()
    except (TooLargeError, ZeroDivisionError):
        return expression
    return sp.Mul(constant, *(sp.Add(*generators.terms(f)) ** n for f, n in factors))
