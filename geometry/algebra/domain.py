"""Symbols with their ranges."""

import random
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import sympy as sp

Point = dict[sp.Symbol, sp.Expr]


@dataclass(frozen=True)
class Range:
    """An interval, a run of integers, a list of `points`, or a circle. Its ends may be formulas."""

    low: sp.Expr
    high: sp.Expr
    closed: tuple[bool, bool] = (False, False)
    integer: bool = False
    periodic: bool = False
    points: tuple[sp.Expr, ...] = ()

    @classmethod
    def only(cls, value: sp.Expr) -> "Range":
        return cls(value, value, (True, True), points=(value,))

    @property
    def discrete(self) -> bool:
        return self.integer or bool(self.points)

    @property
    def free_symbols(self) -> set[sp.Basic]:
        return self.low.free_symbols | self.high.free_symbols

    def __str__(self) -> str:
        if self.periodic:
            return "circle"
        if self.points:
            return "{" + ", ".join(map(str, self.points)) + "}"
        if self.integer:
            if self.high is sp.oo:
                return (
                    "{..., -1, 0, 1, ...}" if self.low is -sp.oo else f"{{{self.low}, {self.low + 1}, ...}}"
                )
            return f"{{..., {self.high}}}" if self.low is -sp.oo else f"{{{self.low}, ..., {self.high}}}"
        return f"{'(['[self.closed[0]]}{self.low}, {self.high}{')]'[self.closed[1]]}"


REAL_LINE = Range(-sp.oo, sp.oo)
HALF_LINE = Range(sp.S.Zero, sp.oo)
UNIT_INTERVAL = Range(sp.S.Zero, sp.S.One)
CIRCLE = Range(-sp.pi, sp.pi, periodic=True)


@dataclass(frozen=True)
class Embedding:
    """A sphere or simplex called `name`, whose `components` name1, name2, ... are formulas in `symbols`."""

    name: str
    symbols: tuple[sp.Symbol, ...]
    components: tuple[sp.Expr, ...]
    spherical: bool
    #: Ends each component's name, as `_q` does for a second point.
    suffix: str = ""

    @property
    def area(self) -> sp.Expr:
        """The density of the sphere's area in its angles; 1 on a simplex."""
        angles = reversed(self.symbols) if self.spherical else ()
        return sp.Mul(*(sp.sin(angle) ** power for power, angle in enumerate(angles)))


@dataclass(frozen=True)
class Domain:
    """Symbols in order, each with a range that may depend on those before it."""

    entries: tuple[tuple[sp.Symbol, Range], ...] = ()
    embeddings: tuple[Embedding, ...] = field(default=(), compare=False)

    @cached_property
    def ranges(self) -> dict[sp.Symbol, Range]:
        return dict(self.entries)

    @property
    def symbols(self) -> tuple[sp.Symbol, ...]:
        return tuple(self.ranges)

    def __add__(self, other: "Domain") -> "Domain":
        return Domain(self.entries + other.entries, self.embeddings + other.embeddings)

    @staticmethod
    def union(domains: Iterable["Domain"]) -> "Domain":
        """The domains in order, with entries that repeat kept once."""
        total = sum(domains, Domain())
        return Domain(tuple(dict.fromkeys(total.entries)), tuple(dict.fromkeys(total.embeddings)))

    def renamed(self, renaming: Mapping[sp.Symbol, sp.Symbol]) -> "Domain":
        def moved(formulas: Iterable[sp.Expr]) -> tuple[sp.Expr, ...]:
            return tuple(formula.xreplace(renaming) for formula in formulas)

        entries = (
            (
                symbol.xreplace(renaming),
                replace(span, low=span.low.xreplace(renaming), high=span.high.xreplace(renaming)),
            )
            for symbol, span in self.entries
        )
        embeddings = (
            replace(e, symbols=moved(e.symbols), components=moved(e.components)) for e in self.embeddings
        )
        return Domain(tuple(entries), tuple(embeddings))

    def extended(self, symbol: sp.Symbol, span: Range) -> "Domain":
        """This domain with `symbol` last, in the range `span`."""
        return Domain(
            (*(entry for entry in self.entries if entry[0] != symbol), (symbol, span)), self.embeddings
        )

    def samples(self, count: int, *, wide: bool = False) -> Iterator[Point]:
        """Generic points, always the same, with both signs where allowed: moderate, or else `wide`."""
        generator = random.Random(0)
        for index in range(count):
            point: Point = {}
            for position, (symbol, span) in enumerate(self.entries):
                low, high = span.low.xreplace(point), span.high.xreplace(point)
                # Each pair of symbols meets equal and opposite signs within the first few points.
                negative = (index + (index // 2) * position) % 2 == 1
                reach = sp.Rational(generator.randrange(615, 2900, 2), 1024) * (1 + index // 3)
                share = sp.Rational(generator.randrange(161, 470, 2), 1024)
                if wide:
                    reach, share = 2 ** generator.uniform(-6, 6), 2 ** generator.uniform(-7, -1)
                    negative = generator.random() < 0.5
                # A share of a simplex must leave room for those that follow it.
                if (followers := sum(symbol in later.high.free_symbols for _, later in self.entries)) > 1:
                    share = 1 - 2 * share / followers if negative else 2 * share / followers
                if span.points:
                    value = generator.choice(span.points)
                elif low.is_finite and high.is_finite:
                    value = high - share * (high - low) if negative else low + share * (high - low)
                elif low.is_finite or high.is_finite:
                    reach += 2 * (span.integer and not wide)
                    value = low + reach if low.is_finite else high - reach
                else:
                    value = (-reach if negative else reach) / 2
                point[symbol] = sp.floor(value) if span.integer else sp.Rational(float(value))
            yield point


def describe(point: Mapping[sp.Symbol, sp.Expr], only: Iterable[sp.Basic] | None = None) -> str:
    """A point, or its coordinates among `only`, for a message."""
    shown = set(point if only is None else only)
    return ", ".join(f"{symbol} = {float(value):.6g}" for symbol, value in point.items() if symbol in shown)
