"""Cuts a batch of ranges at their landmarks and peaks, by the search that geometry's `peaks` describes."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ...geometry.integration.peaks import FAINT, MOST_PEAKS, SCAN, VALLEY, WINDOW, narrowest_seen
from ..arrays import Array

_MOST_NODES = 1 << 15  # keeps the work in the cache

#: (points, anchor, offset) ↦ a logarithm that peaks where the integrands do, as (points, nodes).
LogDensity = Callable[[Array, Array, Array], Array]


class Stretches(NamedTuple):
    """Rows from a finite `start` to a `stop` that may be infinite, and lie on either side."""

    points: Array
    start: Array
    stop: Array

    @classmethod
    def of(cls, points: Array, left: Array, right: Array) -> "Stretches":
        return cls(points, np.where(np.isinf(left), right, left), np.where(np.isinf(left), left, right))

    def take(self, index: Array) -> "Stretches":
        return Stretches(*(column[index] for column in self))

    def by_kind(self) -> list["Stretches"]:
        """Only rows that are all bounded, or all unbounded, have `nodes`."""
        unbounded = np.isinf(self.stop)
        return [self.take(kind) for kind in (unbounded, ~unbounded) if kind.any()]

    def nodes(self, u: Array) -> tuple[Array, Array, Array]:
        """Anchor, offset and |dx/du|, where u is the log or logit of the distance from the ends."""
        start, stop = self.start[:, None], self.stop[:, None]
        if np.isinf(stop).all():
            growth = np.exp(u)
            return start, np.sign(stop) * growth, np.broadcast_to(growth, (len(start), u.shape[-1]))
        near = np.exp(-abs(u))
        gap = (stop - start) * (near / (1 + near))
        return np.where(u < 0, start, stop), np.where(u < 0, gap, -gap), abs(gap) / (1 + near)


def in_chunks(work: Callable[[slice], Array], rows: int, nodes: int) -> Array:
    step = max(_MOST_NODES // nodes, 1)
    return np.concatenate([work(slice(start, start + step)) for start in range(0, rows, step)], axis=-1)


def _between(points: Array, cuts: Array) -> tuple[Array, Array, Array]:
    order = np.lexsort((cuts, points))
    points, cuts = points[order], cuts[order]
    joined = (points[:-1] == points[1:]) & (cuts[:-1] < cuts[1:])
    return points[1:][joined], cuts[:-1][joined], cuts[1:][joined]


def cut_up(
    log_density: LogDensity, low: Array, high: Array, landmarks: Array
) -> tuple[tuple[Array, Array, Array], Array]:
    """Each stretch's point, left end and right end; and the points that have too many peaks to find."""
    inside = np.where((low < landmarks) & (landmarks < high), landmarks, np.nan)
    centre = np.where(np.isinf(low) & np.isinf(high) & np.isnan(inside).all(axis=0), 0, np.nan)
    cuts = np.vstack([low, high, centre, inside])
    known = ~np.isnan(cuts) & (low < high)
    points, cuts = np.nonzero(known)[1], cuts[known]
    pending, highest = Stretches.of(*_between(points, cuts)), np.full(len(low), -np.inf)
    crowded = np.zeros(len(low), bool)
    while len(pending.points):
        more, places = _peaks(log_density, pending, highest)
        points, cuts = np.concatenate([points, more]), np.concatenate([cuts, places])
        crowded = np.bincount(points, minlength=len(low)) > MOST_PEAKS
        rows = Stretches.of(*_between(points, cuts))
        pending = rows.take(
            (np.isin(rows.start, places) | np.isin(rows.stop, places)) & ~crowded[rows.points]
        )
    return _between(points[~crowded[points]], cuts[~crowded[points]]), crowded


def _peaks(log_density: LogDensity, rows: Stretches, highest: Array) -> tuple[Array, Array]:
    """The points and places at which to cut. Each point's `highest` peak is kept up to date."""
    found = [(kind, _maxima(log_density, kind)) for kind in rows.by_kind()]
    for kind, (row, _, height, _, _) in found:
        np.maximum.at(highest, kind.points[row], height)
    points, places = [], []
    for kind, (row, place, height, alone, narrow) in found:
        counts = height > highest[kind.points[row]] - FAINT
        several = np.bincount(row, counts)[row] > 1
        chosen = counts & alone & (narrow | several) & (place != kind.start[row]) & (place != kind.stop[row])
        points.append(kind.points[row[chosen]])
        places.append(place[chosen])
    return np.concatenate(points), np.concatenate(places)


def _maxima(log_density: LogDensity, rows: Stretches) -> tuple[Array, ...]:
    """Each local maximum's row, place and height, whether it stands alone, and whether it is narrow."""

    def heights(part: Stretches, u: Array) -> Array:
        anchor, offset, stretch = part.nodes(u)
        height = log_density(part.points, anchor, offset) + np.log(stretch)
        return np.where(np.isfinite(height), height, -np.inf)

    scan = np.array(SCAN)
    seen = in_chunks(lambda chunk: heights(rows.take(chunk), scan).T, len(rows.points), len(scan)).T
    row, node = np.nonzero((seen[:, :-2] < seen[:, 1:-1]) & (seen[:, 1:-1] >= seen[:, 2:]))
    sides = (
        np.clip(node[:, None] + 1 + side * np.arange(1, WINDOW + 1), 0, len(scan) - 1) for side in (-1, 1)
    )
    valley = np.maximum(*(seen[row[:, None], side].min(axis=1) for side in sides))
    best, step = scan[node + 1], np.maximum(np.diff(scan)[node], np.diff(scan)[node + 1])
    height = seen[row, node + 1]
    fall = height - np.minimum(seen[row, node], seen[row, node + 2])
    while len(active := np.flatnonzero((fall > 8) & (step > 1e-14))):
        step[active] /= 4
        u = best[active, None] + step[active, None] * np.arange(-4, 5)
        near = heights(rows.take(row[active]), u)
        top = near.argmax(axis=1)[:, None]
        best[active], height[active] = np.take_along_axis(u, top, axis=1)[:, 0], near.max(axis=1)
        beside = np.take_along_axis(near, np.clip(top + np.array([-1, 1]), 0, 8), axis=1)
        fall[active] = height[active] - beside.min(axis=1)
    anchor, offset, _ = rows.take(row).nodes(best[:, None])
    narrow = step < narrowest_seen(best) * np.sqrt(2 * np.minimum(fall, 8))
    return row, (anchor + offset)[:, 0], height, height - valley > VALLEY, narrow
