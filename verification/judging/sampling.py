"""Points over a whole domain, as short decimals: both signs, near the edges, far out, and by each switch."""

import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from decimal import Context, Decimal
from fractions import Fraction
from itertools import pairwise, product
from typing import NamedTuple

import sympy as sp

from ...geometry.algebra.balls import evaluate
from ...geometry.algebra.domain import Domain, Point, Range
from ...geometry.algebra.inversion import preimages
from ..oracle.quadrature import switches

_MOST_COUNT = 5000


class Sample(NamedTuple):
    """A verdict needs an answer at some point of each `region`."""

    point: Point
    region: str


class Draw(NamedTuple):
    """A value some powers of ten from the ordinary, toward the `upper` or lower end of its range.

    Negative decades lead toward the middle of a range that has no end, or two.
    """

    upper: bool
    decades: float


def _short(anchor: Fraction, offset: Fraction) -> sp.Expr:
    """anchor + offset, with three digits of the offset."""
    value = anchor + offset
    digits = 3 + max(Decimal(float(value)).adjusted() - Decimal(float(offset)).adjusted(), 0)
    return sp.Rational(
        *Context(digits).divide(Decimal(value.numerator), value.denominator).as_integer_ratio()
    )


def _end(formula: sp.Expr, point: Point) -> Fraction | None:
    value = formula.xreplace(point)
    if not value.is_finite:
        return None
    return Fraction(int(value.p), int(value.q)) if value.is_Rational else Fraction(str(value.evalf(30)))


def _value(span: Range, point: Point, draw: Draw, generator: random.Random, followers: int) -> sp.Expr:
    if span.points:
        return span.points[-draw.upper] if draw.decades > 1 else generator.choice(span.points)
    low, high = _end(span.low, point), _end(span.high, point)
    sign, far = (1 if draw.upper else -1), Fraction(10**draw.decades)
    reach = Fraction(generator.uniform(1.1, 3.9) if draw.upper else generator.uniform(0.31, 0.93))
    if span.integer:
        steps = min(int((reach + 1) * max(far, Fraction(1))), _MOST_COUNT + generator.randrange(99))
        steps *= draw.upper or draw.decades < 1
        if low is None:
            return sp.Integer(sign * steps if high is None else high - steps)
        return sp.Integer(
            low + (steps if high is None else min(steps, high - low) if far > 9 else steps % (high - low + 1))
        )
    if low is not None and high is not None:
        share = Fraction(generator.uniform(0.13, 0.47))
        if followers > 1 and draw.decades < 1:
            # A share of a simplex must leave room for those that follow it.
            return _short(low, (high - low) * share * (2 + draw.upper) / (followers + 1))
        if far < 1:
            return _short((low + high) / 2, sign * (high - low) * share * far)
        return _short(high if draw.upper else low, -sign * (high - low) * share / far)
    if low is None and high is None:
        return _short(Fraction(0), sign * Fraction(generator.uniform(0.3, 2.9)) * far)
    far = max(far, 1 / far)
    gap = reach * far if draw.upper else reach / far
    return _short(low, gap) if low is not None else _short(high or Fraction(0), -gap)


def _point(domain: Domain, draw: Callable[[int], Draw], generator: random.Random, given: Point) -> Point:
    point: Point = {}
    for position, (symbol, span) in enumerate(domain.entries):
        followers = sum(symbol in later.high.free_symbols for _, later in domain.entries)
        value = _value(span, point, draw(position), generator, followers)
        point[symbol] = given.get(symbol, value)
    return point


def contains(domain: Domain, point: Point) -> bool:
    for symbol, span in domain.entries:
        value = point[symbol]
        gaps = (value - span.low.xreplace(point), span.high.xreplace(point) - value)
        inside = all(gap > 0 or (closed and gap == 0) for gap, closed in zip(gaps, span.closed, strict=True))
        if span.points:
            inside = value in span.points
        if not (inside or span.periodic) or (span.integer and not value.is_integer):
            return False
    return True


def ordinary(domain: Domain, count: int) -> Iterator[Sample]:
    """Values near 1 in size. Each pair of symbols soon meets each pair of signs."""
    generator = random.Random(0)
    for i in range(count):
        uppers = [(i + (i // 2) * j + (i // 4) * (j // 2)) % 2 == 0 for j in range(len(domain.entries))]
        yield Sample(_point(domain, lambda j, up=uppers: Draw(up[j], 0), generator, {}), "ordinary values")


def extremes(domain: Domain, decades: Sequence[float]) -> Iterator[Sample]:
    """Each symbol in turn toward each end of its range and toward its middle, with the others ordinary."""
    generator = random.Random(1)
    for far, (position, (symbol, span)), upper in product(decades, enumerate(domain.entries), (True, False)):
        draws = {f"{symbol} toward the {'upper' if upper else 'lower'} end of its range": Draw(upper, far)}
        if span.low.is_finite == span.high.is_finite and not span.discrete:
            draws[f"{symbol} near the middle of its range"] = Draw(upper, -far)
        for region, draw in draws.items() if len(span.points) != 1 else ():
            chosen = [
                draw if j == position else Draw(generator.random() < 0.5, 0)
                for j in range(len(domain.entries))
            ]
            yield Sample(_point(domain, chosen.__getitem__, generator, {}), region)


def scattered(domain: Domain, count: int, decades: float) -> Iterator[Sample]:
    """Every symbol at once, further out from one point to the next."""
    generator = random.Random(2)
    for i in range(count):
        far = 1 + (decades - 1) * (i / count) ** 2

        def draw(_: int, far: float = far) -> Draw:
            return Draw(generator.random() < 0.5, generator.uniform(-far / 3, far))

        yield Sample(_point(domain, draw, generator, {}), "scattered values")


def by_switches(domain: Domain, formulas: Iterable[sp.Expr], rounds: int) -> Iterator[Sample]:
    """Points on, beside and between the places where a formula changes branch, or a sum in it is zero."""
    whole, generator = sp.Tuple(*formulas), random.Random(3)
    kinks = [kink for kink in switches(whole) if kink.free_symbols <= set(domain.symbols)]
    # A narrow bump has its centre where a sum such as κ - 77 is zero.
    sums = {part for part in whole.atoms(sp.Add) if len(part.args) == 2 and len(part.free_symbols) == 1}
    centres = [part for part in sorted(sums, key=sp.default_sort_key) if abs(part.as_coeff_Add()[0]) > 4]
    roots = {
        symbol: [
            r
            for kink in (*kinks, *centres)
            if kink.has(symbol)
            for r in preimages(kink, symbol, sp.S.Zero) or ()
        ]
        for symbol in domain.symbols
    }
    choices: dict[sp.Symbol, list[sp.Expr]] = {}
    for base, _ in ordinary(domain, rounds if any(roots.values()) else 0):
        for symbol, span in domain.entries:
            choices[symbol] = _around([root.xreplace(base) for root in roots[symbol]], span)
            for value in choices[symbol]:
                if contains(domain, point := {**base, symbol: value}):
                    yield Sample(point, f"{symbol} near a switch in the claim")
    for _ in range(8 * rounds if sum(map(bool, choices.values())) > 1 else 0):
        given = {symbol: generator.choice(values) for symbol, values in choices.items() if values}
        point = _point(domain, lambda _: Draw(generator.random() < 0.5, 0), generator, given)
        if contains(domain, point):
            yield Sample(point, "scattered values")


def _around(roots: list[sp.Expr], span: Range) -> list[sp.Expr]:
    real = [root for root in roots if not root.has(sp.I, sp.zoo, sp.nan, sp.oo)]
    values = zip(real, evaluate(real, {}), strict=True)
    places = sorted({r if r.is_Rational else sp.Rational(repr(v)) for r, v in values if abs(v) < 1e300})
    if span.integer:
        return sorted({sp.floor(place) + step for place in places for step in (-1, 0, 1)})
    beside = [
        place + side * (abs(place) or sp.S.One) / n
        for place in places
        for side in (1, -1)
        for n in (8, 10**6)
    ]
    return [*((a + b) / 2 for a, b in pairwise(places)), *beside, *places]
