"""Compares two quantities at one point, raising the precision until the answer stands still."""

import math
from collections.abc import Iterator
from typing import Literal, NamedTuple

import numpy as np
import sympy as sp
from flint import arb

from ...geometry.algebra.balls import precision
from ...geometry.algebra.domain import Domain, Point
from ...geometry.algebra.tape import Tape
from ..oracle.balls import ball_backend
from ..oracle.quantity import NO_VALUE, Balls, Method, Place, Quantity
from .sampling import Sample, by_switches, extremes, ordinary, scattered

Index = tuple[int, ...]


class Effort(NamedTuple):
    """What a method can afford: its precisions, the accuracy that counts as agreement, and its points."""

    bits: tuple[int, ...]
    accuracy: float
    ordinary: int
    decades: tuple[float, ...]
    scattered: int
    audited: int

    def samples(self, domain: Domain, formulas: list[sp.Expr]) -> Iterator[Sample]:
        if all(len(span.points) == 1 for span in domain.ranges.values()):
            yield from ordinary(domain, 1)
            return
        yield from ordinary(domain, self.ordinary)
        yield from by_switches(domain, formulas, max(self.ordinary // 4, 1))
        yield from extremes(domain, self.decades if len(domain.entries) < 8 else self.decades[1::2])
        yield from scattered(domain, self.scattered, max(self.decades, default=1))


def effort_for(method: Method) -> Effort:
    if Method.NESTED in method:
        return (
            Effort((56,), 1e-7, 3, (), 0, 2)
            if Method.DIFFERENCES not in method
            else Effort((), 0, 1, (), 0, 1)
        )
    if Method.QUADRATURE in method and Method.DIFFERENCES in method:
        return Effort((256, 320), 1e-15, 2, (1.8,), 0, 2)
    if Method.QUADRATURE in method:
        return Effort((128, 256), 1e-16, 6, (1, 2, 4), 8, 8)
    if method:
        return Effort((512, 1024), 1e-24, 8, (1, 2, 4, 7), 24, 6)
    return Effort((192, 512, 2048), 1e-30, 16, (0.6, 1, 1.5, 2, 3, 4, 6, 9, 12), 100, 8)


class Outcome(NamedTuple):
    """`error` is a bound if the quantities agree, and the relative gap at `entry` if they differ.

    Where neither has a value, they are "undefined". A value may be "beyond" the range of a dtype.
    """

    status: Literal["agree", "differ", "undefined", "beyond", "unresolved"]
    error: float = 0.0
    entry: Index = ()
    claimed: arb = NO_VALUE
    actual: arb = NO_VALUE


def place_of(point: Point) -> Place:
    """The point at the working precision."""
    return {
        symbol: arb(value.p) / value.q if value.is_Rational else Tape([value], [], ball_backend)()[0]
        for symbol, value in point.items()
    }


def _is_decided(value: arb) -> bool:
    """True for a finite ball, an infinity, and a value that provably does not exist."""
    return value is NO_VALUE or value.is_finite() or (value.is_exact() and not value.is_nan())


def natural_sizes(actual: Balls) -> Balls:
    """What an entry must be small beside to count as zero: √|aᵢᵢ aⱼⱼ|, or the largest entry, or 1."""

    def size(value: arb) -> arb:
        return value.abs_lower() if value.is_finite() else arb(0)

    largest = max(map(size, actual.flat), default=arb(0))
    sizes = np.full(actual.shape, largest if largest > 1e-18 else arb(1), dtype=object)
    if actual.ndim == 2 and len(actual) == len(actual.T):
        for i, j in np.ndindex(actual.shape):
            if i != j and (root := (size(actual[i, i]) * size(actual[j, j])).sqrt()) > 1e-18 * largest:
                sizes[i, j] = root
    return sizes


def compare(
    claimed: Quantity, actual: Quantity, point: Point, tolerance: float = 0, only: Index = ()
) -> Outcome:
    """A gap counts only if the balls are apart by the same amount at two precisions."""
    method = claimed.method | actual.method
    effort, earlier, undefined = effort_for(method), {}, False
    # Balls alone are rigorous, so there any gap at all is a real one.
    slack = max(tolerance, effort.accuracy if method else 0)
    settled: dict[Index, float] = {}
    for bits in (*effort.bits, *(bits + 16 for bits in effort.bits if Method.NESTED in method)):
        with precision(bits):
            place = place_of(point)
            ours, theirs = actual(place), claimed(place)
            sizes, gaps, found = natural_sizes(ours), {}, []
            indices = [only] if only else list(np.ndindex(ours.shape))
            for index in (index for index in indices if index not in settled):
                a, c = ours[index], theirs[index]
                if not (_is_decided(a) and _is_decided(c)):
                    continue
                if not (a.is_finite() and c.is_finite()):
                    if a == c:
                        settled[index] = 0.0
                    elif a is c is NO_VALUE:
                        settled[index], undefined = 0.0, True
                    else:
                        found.append(Outcome("differ", math.inf, index, c, a))
                    continue
                gap, size = c - a, max(a.abs_upper(), c.abs_upper())
                bound = max(slack, effort.accuracy) if gap.contains(0) else slack
                if gap.abs_upper() <= bound * size:
                    settled[index] = float(gap.abs_upper() / size) if size > 0 else 0.0
                elif index in earlier and abs(gap - earlier[index]) < abs(gap) / 8:
                    found.append(Outcome("differ", float(abs(gap) / size), index, c, a))
                elif size <= effort.accuracy * sizes[index] and (
                    gap.contains(0) or (method and index in earlier)
                ):
                    settled[index] = float(size / sizes[index])
                else:
                    gaps[index] = gap
            earlier = gaps
        if found:
            return max(found, key=lambda outcome: min(outcome.error, 1e-3))
        if len(settled) == len(indices):
            return Outcome("undefined" if undefined else "agree", max(settled.values(), default=0.0))
    return Outcome("unresolved")
