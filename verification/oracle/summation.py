"""Sums over runs of integers: the terms near each cut, and Gregory's formula for what lies between."""

from collections.abc import Callable, Sequence
from fractions import Fraction
from functools import cache
from itertools import pairwise

from mpmath import mp

from .arithmetic import ZERO, Real
from .trapezoid import Cut, Estimate, Integrands, Row, Stretch, added, integrated, sought_bits


@cache
def _gregory(n: int) -> Fraction:
    """The coefficient of xⁿ in x/log(1 + x)."""
    return -sum((_gregory(n - k) * Fraction((-1) ** k, k + 1) for k in range(1, n + 1)), Fraction(-(n == 0)))


def exactly(rows: Sequence[Row]) -> list[Estimate]:
    return [
        Estimate(mp.fsum(column), ZERO, mp.fsum(column, absolute=True)) for column in zip(*rows, strict=True)
    ]


def _end_correction(rows: Sequence[Row]) -> list[Estimate]:
    """Σ_{k≥a} f(k) - ∫_a f = Σ Gₙ Δⁿ⁻¹f(a), from the terms at a, a + 1, ..."""
    estimates = []
    for column in zip(*rows, strict=True):
        series = []
        for n in range(1, len(rows) + 1):
            series.append(column[0] * _gregory(n).numerator / _gregory(n).denominator)
            column = [b - a for a, b in pairwise(column)]
        estimates.append(Estimate(mp.fsum(series), mp.fsum(series[-3:], absolute=True), ZERO))
    return estimates


def summed(integrands: Integrands, low: Real, high: Real, landmarks: Sequence[Real]) -> list[Estimate]:
    """Σ from low to high. The terms must be smooth in a real variable between the landmarks."""
    head, order = 2 * sought_bits(), sought_bits() // 2

    def term(k: Real) -> Row:
        return integrands.row(Cut(k), ZERO)

    if high - low < 2 * head:
        count = int(high - low) + 1
        return exactly([term(low + k) for k in range(count)] or [[ZERO for _ in term(low)]])
    inside = {mp.floor(place) for place in landmarks if low < place < high}
    cuts: list[Real] = sorted(
        {low, high, *inside, *([ZERO] if mp.isinf(low) and mp.isinf(high) and not inside else [])}
    )
    for left, right in list(pairwise(cuts)):
        stretch = Stretch(integrands, Cut(left), Cut(right))
        cut, offset, _ = stretch.node(mp.mpf(stretch.peak()[0]))
        if abs(offset) > order:
            cuts.append(mp.floor(cut.place + offset))
    cuts = sorted(set(cuts))
    parts = [exactly([term(cut) for cut in cuts if mp.isfinite(cut)])]
    middles = []
    for left, right in pairwise(cuts):
        if right - left < 2 * (head + order) + 2:
            parts += [exactly([term(left + k) for k in range(1, int(right - left))])] * (right - left > 1)
            continue
        sides = [(end, step) for end, step in ((left, 1), (right, -1)) if mp.isfinite(end)]
        sizes = [estimate.size for estimate in added(parts)]
        walks = [_walk(lambda k, e=end, s=step: term(e + s * k), head + order, sizes) for end, step in sides]
        if all(len(rows) < head + order for rows in walks):
            parts += map(exactly, walks)
            continue
        for rows, (end, step) in zip(walks, sides, strict=True):
            rows += [term(end + step * k) for k in range(len(rows) + 1, head + order + 1)]
            parts += [exactly(rows[:head]), _end_correction(rows[head:])]
        middles.append((Cut(left + head + 1), Cut(right - head - 1)))
    return added(parts + ([integrated(integrands, middles)] if middles else []))


def _walk(term: Callable[[int], Row], most: int, sizes: Sequence[Real]) -> list[Row]:
    """The terms 1, 2, ..., until they have fallen quickly to nothing."""
    rows: list[Row] = []
    peaks, quiet = list(sizes), 0
    while len(rows) < most and quiet < 4:
        rows.append(term(len(rows) + 1))
        row = [abs(value) for value in rows[-1]]
        peaks = list(map(max, peaks, row))
        small = all(v <= mp.ldexp(peak, -sought_bits() - 16) for v, peak in zip(row, peaks, strict=True))
        falling = len(rows) > 1 and all(v <= abs(was) * 0.9 for v, was in zip(row, rows[-2], strict=True))
        quiet = quiet + 1 if small and falling else 0
    return rows
