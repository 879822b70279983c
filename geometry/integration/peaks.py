"""Finds the peaks of a density that the nodes of a quadrature could pass over.

A peak that is far too narrow to show in the density still has a wide basin in its logarithm. So that is
scanned in u, the log or logit of the distance from the cuts, and again about each peak that turns up.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple

_OUTER = [24 * 1.4**k for k in range(1, 10)]
SCAN = (*(-u for u in reversed(_OUTER)), *(k / 3 for k in range(-72, 73)), *_OUTER)
#: A peak stands alone if the scan falls this many nats on both sides, within this many nodes.
VALLEY = 12
WINDOW = 6
#: Peaks this many nats below the highest do not count, and more than this many are not searched for.
FAINT = 120
MOST_PEAKS = 200


def narrowest_seen(u: Any) -> Any:
    """The width in u under which a lone peak may underflow at every node of a double-exponential rule."""
    return 0.009 * (9 + u * u) ** 0.5


class _Peak(NamedTuple):
    place: float
    height: float
    alone: bool
    narrow: bool


def _scanned(log_density: Callable[[float], float], left: float, right: float) -> Iterator[_Peak]:
    """The local maxima of the mass between two cuts, of which at least one is finite."""

    def node(u: float) -> tuple[float, float]:
        if math.isinf(right - left):
            return left + math.exp(u) if math.isfinite(left) else right - math.exp(u), u
        near = math.exp(-abs(u))
        gap = (right - left) * near / (1 + near)
        return left + gap if u < 0 else right - gap, math.log(right - left) - abs(u) - 2 * math.log1p(near)

    @cache
    def height(u: float) -> float:
        x, log_stretch = node(u)
        value = log_density(x) + log_stretch if left < x < right else math.nan
        return value if math.isfinite(value) else -math.inf

    # Closer to a cut than this, a float is no longer the node that was meant.
    low, high = (
        end + side * 1e-14 * abs(end) if math.isfinite(end) else end for end, side in ((left, 1), (right, -1))
    )
    scan = [u for u in SCAN if low < node(u)[0] < high]
    heights = list(map(height, scan))
    for i in range(1, len(scan) - 1):
        if not heights[i - 1] < heights[i] >= heights[i + 1]:
            continue
        best, step, fall = scan[i], max(scan[i + 1] - scan[i], scan[i] - scan[i - 1]), math.inf
        while fall > 8 and step > 1e-14:
            step /= 2
            best = max((best, best - step, best + step), key=height)
            fall = height(best) - min(height(best - step), height(best + step))
        valley = max(min(heights[max(i - WINDOW, 0) : i]), min(heights[i + 1 : i + 1 + WINDOW]))
        narrow = step < narrowest_seen(best) * math.sqrt(2 * min(max(fall, 0), 8))
        yield _Peak(node(best)[0], height(best), height(best) - valley > VALLEY, narrow)


def hidden_peaks(log_density: Callable[[float], float], cuts: Sequence[float]) -> list[float] | None:
    """Where a range must be cut besides at `cuts`, which hold its ends. None if there are too many peaks.

    >>> sorted(round(x) for x in hidden_peaks(lambda x: -1e4 * (x * x - 30 * x + 200) ** 2, [0, 1000]))
    [10, 20]
    """
    cuts = sorted({*cuts, *([] if any(map(math.isfinite, cuts)) else [0.0])})
    pending, found, highest = list(pairwise(cuts)), [], -math.inf
    while pending and len(found) <= MOST_PEAKS:
        scans = [(ends, list(_scanned(log_density, *ends))) for ends in pending]
        highest, pending = max([highest, *(peak.height for _, peaks in scans for peak in peaks)]), []
        for (left, right), peaks in scans:
            peaks = [peak for peak in peaks if peak.height > highest - FAINT]
            places = sorted({peak.place for peak in peaks if peak.alone and (peak.narrow or len(peaks) > 1)})
            found += places
            pending += pairwise([left, *places, right]) if places else ()
    return None if pending else found
