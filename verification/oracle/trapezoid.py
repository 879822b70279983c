"""The trapezoidal rule between two cuts, after a double-exponential change of variable about the peak."""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple

from flint import ctx
from mpmath import mp

from .arithmetic import NAN, ZERO, Real

Row = list[Real]

_SCANNED = (0.0, *(side * 2.0**power for power in range(7) for side in (-1, 1)))
_FIRST_STEP = 0.5
_REACH = 80  # first steps, which come to |u| = 1e17
_HALVINGS = 7


def sought_bits() -> int:
    """The accuracy asked of an integral. The rest of the working precision is room for cancellation."""
    return ctx.prec // 2 + 4


class Estimate(NamedTuple):
    """A value of ±inf is divergence, and an error of inf is failure. `size` is the integral of |f|."""

    value: Real
    error: Real
    size: Real

    @property
    def is_sharp(self) -> bool:
        return self.error <= mp.ldexp(self.size, 4 - sought_bits())


class Cut(NamedTuple):
    """A place on the line. One with a `slot` is a formula, which can be worked out to more bits."""

    place: Real
    slot: int | None = None


class Integrands(NamedTuple):
    """`row(cut, offset)` gives each at cut + offset; the nodes follow `guide(row)`."""

    row: Callable[[Cut, Real], Row]
    guide: Callable[[Row], Real]


def added(parts: Sequence[Sequence[Estimate]]) -> list[Estimate]:
    return [Estimate(*map(mp.fsum, zip(*column, strict=True))) for column in zip(*parts, strict=True)]


@lru_cache(maxsize=1 << 14)
def _stretch(t: float, bits: int) -> tuple[Real, Real]:
    with mp.workprec(bits):
        return mp.sinh(t), mp.cosh(t)


class Stretch:
    """The range between two cuts, at least one finite, in u = log or logit of the distance from them."""

    def __init__(self, integrands: Integrands, left: Cut, right: Cut) -> None:
        self._integrands, self._left, self._right = integrands, left, right
        self._length = right.place - left.place
        self._heights: dict[float, float] = {}

    def node(self, u: Real) -> tuple[Cut, Real, Real]:
        """The nearer cut, the offset from it, and dx/du."""
        if mp.isinf(self._length):
            gap = mp.exp(u)
            return (self._left, gap, gap) if mp.isfinite(self._left.place) else (self._right, -gap, gap)
        near = mp.exp(-abs(u))
        gap = self._length * near / (1 + near)
        return (self._left, gap, gap / (1 + near)) if u < 0 else (self._right, -gap, gap / (1 + near))

    def terms(self, u: Real, factor: Real = 1) -> Row:
        cut, offset, slope = self.node(u)
        slope *= factor
        return [value * slope for value in self._integrands.row(cut, offset)]

    def height(self, u: float) -> float:
        if u not in self._heights:
            weight = self._integrands.guide(self.terms(mp.mpf(u)))
            self._heights[u] = float(mp.ln(weight)) if weight > 0 else -math.inf
        return self._heights[u]

    def peak(self) -> tuple[float, float]:
        """The place and the half-width of the guide's highest peak."""
        grid = sorted(_SCANNED)
        while (best := max(sorted(grid, key=abs), key=self.height)) in (grid[0], grid[-1]):
            if abs(best) > 1e9:
                return 0.0, 1.0
            grid = sorted([*grid, 2 * best])
        low, high = grid[grid.index(best) - 1], grid[grid.index(best) + 1]
        while high - low > 1e-14 * max(abs(best), 1):
            side = min((low, high), key=lambda end: (self.height(end), -abs(end - best)))
            if not self.height(best) - self.height(side) > 3:
                break
            if max(high - best, best - low) > 4 * abs(side - best):
                side = low + high - side
            probe = (side + best) / 2
            if self.height(probe) > self.height(best):
                low, best, high = min(side, best), probe, max(side, best)
            else:
                low, high = (probe, high) if probe < best else (low, probe)
        return best, (high - low) / 2

    def seen(self, best: float) -> list[float]:
        """Where the search for the peak met values that matter."""
        least = self.height(best) - sought_bits() * math.log(2)
        return [best, *(u for u, height in self._heights.items() if height > least)]


class Trapezoid:
    """Sums over u = centre + width·sinh t, at ever finer steps in t."""

    def __init__(self, stretch: Stretch) -> None:
        self._stretch, self._step = stretch, _FIRST_STEP
        self._centre, width = stretch.peak()
        self._width = min(width, 1.5)
        rows = {0: self._terms(0)}
        #: What each open tail adds: ±inf if it diverges, and NaN if it could not be followed.
        self._tails: list[list[Real]] = [[] for _ in rows[0]]
        self._first, self._last = (self._walk(rows, direction) * self._step for direction in (-1, 1))
        self._columns = [list(column) for column in zip(*rows.values(), strict=True)]
        self._changes = [mp.inf] * len(self._columns)
        self.estimates = [
            Estimate(
                mp.fsum(tails) if tails else self._step * mp.fsum(column),
                mp.inf,
                mp.fsum(tails, absolute=True) if tails else self._step * mp.fsum(column, absolute=True),
            )
            for column, tails in zip(self._columns, self._tails, strict=True)
        ]

    def _terms(self, t: float) -> Row:
        sinh, cosh = _stretch(t, mp.prec)
        return self._stretch.terms(self._centre + self._width * sinh, self._width * cosh)

    def _walk(self, rows: dict[int, Row], direction: int) -> int:
        """Add nodes in one direction until no term matters, and return the last one's index."""
        furthest = max(direction * (u - self._centre) for u in self._stretch.seen(self._centre))
        peaks = [max(map(_magnitude, column)) for column in zip(*rows.values(), strict=True)]
        alive, ended, index = [True] * len(peaks), set(), 0
        for index in range(direction, direction * (_REACH + 1), direction):
            row = rows[index] = self._terms(index * self._step)
            for i, value in enumerate(row):
                if alive[i] and i not in ended and not mp.isfinite(value):
                    self._tails[i].append(self._open_tail(rows, i, index - direction, direction))
                    ended.add(i)
                row[i] = value if mp.isfinite(value) and i not in ended else ZERO
                peaks[i] = max(peaks[i], _magnitude(row[i]))
                alive[i] = _magnitude(row[i]) > peaks[i] - sought_bits() - 4
            if not any(alive) and self._width * math.sinh(abs(index) * self._step) > max(
                furthest, self._width
            ):
                return index
        for i in (i for i, matters in enumerate(alive) if matters):
            self._tails[i].append(self._open_tail(rows, i, index, direction))
        return index

    def _open_tail(self, rows: dict[int, Row], column: int, last: int, direction: int) -> Real:
        """±inf if the terms were still not falling far out, and otherwise NaN."""
        t, before = abs(last) * self._step, (abs(last) - 1) * self._step
        far = self._width * math.sinh(t)
        if far < 50 or not rows[last][column] * rows[last - direction][column] > 0:
            return NAN
        ratio = rows[last][column] / rows[last - direction][column] * mp.cosh(before) / mp.cosh(t)
        growth = mp.ln(ratio)
        # A power of u may grow for long, before a slow exponential brings it down.
        steep = growth > (0 if far > 1e15 else 0.004 * far)
        return mp.sign(rows[last][column]) * mp.inf if steep or abs(growth) < 1e-12 else NAN

    def unsettled(self, sizes: Sequence[Real]) -> bool:
        return self._step > _FIRST_STEP / 2**_HALVINGS and any(
            mp.isfinite(size) and not estimate.error <= mp.ldexp(size, -sought_bits())
            for estimate, size in zip(self.estimates, sizes, strict=True)
        )

    def refine(self) -> None:
        count = round((self._last - self._first) / self._step)
        for t in (self._first + (i + 0.5) * self._step for i in range(count)):
            outermost = min(t - self._first, self._last - t) < _FIRST_STEP
            for column, term in zip(self._columns, self._terms(t), strict=True):
                column.append(ZERO if outermost and not mp.isfinite(term) else term)
        self._step /= 2
        for i, (column, old) in enumerate(zip(self._columns, self.estimates, strict=True)):
            if not mp.isfinite(old.value):
                continue
            value, size = self._step * mp.fsum(column), self._step * mp.fsum(column, absolute=True)
            change = abs(value - old.value) / size if size else ZERO
            # Once the digits double with each halving, the last change overstates the error.
            error = change**1.5 if change <= self._changes[i] ** 1.5 < 1e-3 else change
            if self._step > _FIRST_STEP / 4:
                error = mp.inf
            self._changes[i] = change
            self.estimates[i] = Estimate(value, error * size if size else ZERO, size)


def _magnitude(value: Real) -> float:
    """log₂|value|, roughly."""
    _, mantissa, exponent, bits = value._mpf_
    return exponent + bits if mantissa else -math.inf


def integrated(integrands: Integrands, ranges: Sequence[tuple[Cut, Cut]]) -> list[Estimate]:
    """The integrals over several ranges, each refined as far as the total needs."""
    rules = [Trapezoid(Stretch(integrands, *ends)) for ends in ranges]
    while True:
        totals = added([rule.estimates for rule in rules])
        pending = [rule for rule in rules if rule.unsettled([total.size for total in totals])]
        if not pending:
            return totals
        for rule in pending:
            rule.refine()
