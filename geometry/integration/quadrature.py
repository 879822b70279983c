"""Double-exponential quadrature in ball arithmetic, at one point: the judge of the closed forms."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache
from itertools import pairwise
from typing import NamedTuple

import sympy as sp
from flint import arb

from ..algebra.balls import PRECISIONS, ball_operation, precision
from ..algebra.calculus import REMAINDERS
from ..algebra.domain import Range
from ..algebra.inversion import landmarks
from ..algebra.tape import Operation, Tape, operands
from .peaks import hidden_peaks

# Σ_{k≥N} f(k) - ∫_{N-½}^∞ f is a series in the central differences δ, δ³, δ⁵, δ⁷ of f at N - ½.
EULER_MACLAURIN = (1 / 24, -17 / 5760, 367 / 967680, -27859 / 464486400)
SUMMED_HEAD = 128

TOLERANCE = 1e-11
_COARSE_STEP = 0.5
_HALVINGS = 7
_REACH = 13  # coarse steps, which come within 1e-450 of an end
_NEGLIGIBLE = 1e-18
_UNDERFLOW = 1e-280

Row = list[float]


class Estimate(NamedTuple):
    value: float
    error: float
    size: float  # the integral of the absolute value

    @property
    def converged(self) -> bool:
        return self.error <= TOLERANCE * self.size + _UNDERFLOW < math.inf


class Node(NamedTuple):
    """A place given as an offset from a cut, so that it may lie closer to it than any float."""

    cut: int | None
    offset: arb


def difference_weights(order: int) -> list[int]:
    """The weights of the central difference of odd order up to 7, on eight consecutive terms."""
    margin = [0] * ((7 - order) // 2)
    return [*margin, *((-1) ** (order - i) * math.comb(order, i) for i in range(order + 1)), *margin]


def with_remainders(node: sp.Basic) -> Operation | None:
    """The tape backend for balls that also evaluates integrals and sums."""
    return _remainder(node) if isinstance(node, REMAINDERS) else ball_operation(node)


@lru_cache(maxsize=64)
def _remainder(node: sp.Basic) -> Operation:
    *inner, (variable, low, high) = node.limits
    integrand = node.func(node.function, *inner) if inner else node.function
    rule = Quadrature(
        [integrand], variable, Range(low, high, integer=isinstance(node, sp.Sum)), operands(node)
    )

    # A normaliser stands inside other integrals, which ask for it at every node.
    @lru_cache(maxsize=8)
    def at(*values: float) -> arb:
        (estimate,) = rule.at([arb(value) for value in values])
        return arb(estimate.value) if estimate.converged else arb.nan()

    return lambda *values: at(*map(float, values))


class Quadrature:
    """Integrates or sums formulas on shared nodes. The first is the density, whose peaks the nodes follow."""

    def __init__(
        self, integrands: Sequence[sp.Expr], variable: sp.Symbol, span: Range, symbols: Sequence[sp.Basic]
    ) -> None:
        self.span, self.count = span, len(integrands)
        self.has_logarithms = integrands[0].has(sp.log)
        cuts = [span.low, span.high, *(span.points or landmarks(sp.Tuple(*integrands), variable))]
        self.cuts = Tape(cuts, symbols, with_remainders)
        self.integrands = Tape(integrands, symbols, with_remainders, [variable])
        self.density = Tape(integrands[:1], symbols, with_remainders, [variable])

    def at(self, values: Sequence[arb]) -> list[Estimate]:
        with precision(PRECISIONS[0]):
            parts = _Run(self, values).parts()
        return [
            Estimate(*map(sum, zip(*(part[i] for part in parts), strict=True))) for i in range(self.count)
        ]


class _Run:
    """One quadrature at one point."""

    def __init__(self, rule: Quadrature, values: Sequence[arb]) -> None:
        self._rule = rule
        self._bound = cache(lambda _: (rule.cuts(*values), rule.integrands.bind(*values)))
        self._cuts: list[arb] = self._bound(PRECISIONS[0])[0]
        self._density = rule.density.bind(*values)
        self._peaks = [_UNDERFLOW] * rule.count

    def _place(self, node: Node) -> arb:
        return node.offset if node.cut is None else self._cuts[node.cut] + node.offset

    def _terms(self, node: Node, stretch: arb) -> Row:
        """The integrands times `stretch`, at whatever precision makes them sharp."""
        row: Row = []
        for bits in PRECISIONS:
            with precision(bits):
                cuts, integrands = self._bound(bits)
                balls = integrands(node.offset if node.cut is None else cuts[node.cut] + node.offset)
                balls = [ball * stretch for ball in balls]
            if balls[0].is_zero():
                return [0.0] * len(balls)
            row = [
                float(ball) if float(ball.rad()) <= 1e-16 * max(abs(float(ball)), peak, 1e-40) else math.nan
                for ball, peak in zip(balls, self._peaks, strict=True)
            ]
            if not any(map(math.isnan, row)):
                break
        self._peaks = [max(peak, abs(value)) for peak, value in zip(self._peaks, row, strict=True)]
        return row

    def _cut_up(self) -> list[Node] | None:
        """The ends, and the landmarks and peaks between them, in order. None if the peaks are too many."""
        low, high = map(float, self._cuts[:2])
        inside = {float(cut): Node(i, arb(0)) for i, cut in enumerate(self._cuts) if low < float(cut) < high}
        if not inside and math.isinf(low) and math.isinf(high):
            inside[0] = Node(None, arb(0))
        peaks = hidden_peaks(lambda x: float(abs(self._density(arb(x))[0].mid()).log()), [low, *inside, high])
        if peaks is None:
            return None
        inside |= {peak: Node(None, arb(peak)) for peak in peaks}
        return [Node(0, arb(0)), *(inside[place] for place in sorted(inside)), Node(1, arb(0))]

    def parts(self) -> list[list[Estimate]]:
        """Estimates that add up to each integral or sum."""
        span, (low, high) = self._rule.span, map(float, self._cuts[:2])
        if span.points:
            return [_exactly([self._terms(Node(i, arb(0)), arb(1)) for i in range(2, len(self._cuts))])]
        if span.integer and high - low < 4 * SUMMED_HEAD:
            return self._summed(low, max(low, high))
        if (nodes := self._cut_up()) is None:
            return [[Estimate(math.nan, math.inf, 0)] * self._rule.count]
        if not span.integer:
            return [self._integrated(*ends) for ends in pairwise(nodes)]
        lasts = sorted({math.floor(float(self._place(node))) for node in nodes[1:-1]})
        runs = zip([low, *(last + 1 for last in lasts)], [*lasts, high], strict=True)
        return [part for run in runs for part in self._summed(*run)]

    def _summed(self, low: float, high: float) -> list[list[Estimate]]:
        """A long sum is its first and last terms, and an integral for what lies between."""

        def terms(start: float, step: int, count: int) -> list[Row]:
            return [self._terms(Node(None, arb(start + step * i)), arb(1)) for i in range(count)]

        if high - low < 4 * SUMMED_HEAD:
            return [_exactly(terms(low, 1, int(high - low) + 1))]
        parts, edges = [], []
        for end, step in ((low, 1), (high, -1)):
            edges.append(Node(None, arb(end + step * (SUMMED_HEAD - 0.5))))
            if math.isfinite(end):
                rows = terms(end, step, SUMMED_HEAD + 4)
                parts += [_exactly(rows[:SUMMED_HEAD]), _end_correction(rows[-8:])]
        return [*parts, self._integrated(*edges)]

    def _integrated(self, left: Node, right: Node) -> list[Estimate]:
        part = self._trapezoid(self._path(left, right))
        if part[0].error == math.inf and self._rule.has_logarithms:
            return self._trapezoid(self._path(left, right, steep=True))
        return part

    def _path(self, left: Node, right: Node, *, steep: bool = False) -> Callable[[float], tuple[Node, arb]]:
        """t ↦ (x, dx/dt), which crowds the nodes toward both ends at a double-exponential rate.

        A `steep` path adds a third exponential, for tails that decay only like a power of log x.
        """
        length = self._place(right) - self._place(left)

        def path(t: float) -> tuple[Node, arb]:
            inner, speed = arb(t).sinh() * 1.5, arb(t).cosh() * 1.5
            if steep:
                inner, speed = inner.sinh(), speed * inner.cosh()
            growth = inner.mid().exp().mid()
            if not length.is_finite():
                end, sign = (left, 1) if self._place(left).is_finite() else (right, -1)
                gap, stretch = growth, growth * speed
            else:
                end, sign, near = (left, 1, growth) if t < 0 else (right, -1, 1 / growth)
                gap, stretch = length * near / (1 + near), length * near / (1 + near) ** 2 * speed
            with precision(PRECISIONS[-1]):
                return Node(end.cut, end.offset + sign * gap.mid()), stretch.mid()

        return path

    def _trapezoid(self, path: Callable[[float], tuple[Node, arb]]) -> list[Estimate]:
        step = _COARSE_STEP
        rows = {0: self._terms(*path(0))}
        unbounded = [False] * self._rule.count
        for direction in (-1, 1):
            for index in range(direction, direction * (_REACH + 1), direction):
                rows[index] = self._terms(*path(index * step))
                # Toward a cut the density may rise only very late, so go most of the way in any case.
                # Far past the last term that mattered, a ratio of tails may be beyond any precision.
                alive = self._matters(rows[index - direction])
                rows[index] = [
                    0.0 if math.isnan(v) and not was else v for v, was in zip(rows[index], alive, strict=True)
                ]
                density, before = abs(rows[index][0]), abs(rows[index - direction][0])
                if not any(self._matters(rows[index])) and abs(index) > 6 and density <= before:
                    break
            else:
                unbounded = [
                    a or b for a, b in zip(unbounded, self._matters(rows[direction * _REACH]), strict=True)
                ]
        alive = [index for index, row in rows.items() if any(self._matters(row))] or [0]
        first, last = (max(min(alive) - 1, -_REACH)) * step, min(max(alive) + 1, _REACH) * step
        columns = [list(column) for column in zip(*rows.values(), strict=True)]
        estimates = [Estimate(step * sum(column), math.inf, 0) for column in columns]
        for halving in range(_HALVINGS):
            for i in range(round((last - first) / step)):
                for column, term in zip(columns, self._terms(*path(first + (i + 0.5) * step)), strict=True):
                    column.append(term)
            step /= 2
            estimates = [
                Estimate(
                    value := step * sum(column),
                    math.inf if lost else abs(value - old.value),
                    step * sum(map(abs, column)),
                )
                for column, old, lost in zip(columns, estimates, unbounded, strict=True)
            ]
            settled = (
                not e.error < math.inf or e.error <= TOLERANCE / 4 * max(e.size, 1e-3 * peak)
                for e, peak in zip(estimates, self._peaks, strict=True)
            )
            if halving and all(settled):
                break
        return estimates

    def _matters(self, row: Row) -> list[bool]:
        return [not abs(term) < _NEGLIGIBLE * peak for term, peak in zip(row, self._peaks, strict=True)]


def _exactly(rows: list[Row]) -> list[Estimate]:
    return [Estimate(sum(column), 0, sum(map(abs, column))) for column in zip(*rows, strict=True)]


def _end_correction(rows: list[Row]) -> list[Estimate]:
    estimates = []
    for column in zip(*rows, strict=True):
        series = [
            coefficient * sum(w * term for w, term in zip(difference_weights(2 * i + 1), column, strict=True))
            for i, coefficient in enumerate(EULER_MACLAURIN)
        ]
        estimates.append(Estimate(sum(series), abs(series[-1]), 0))
    return estimates
