"""Batched double-exponential quadrature, which follows the density and checks its own error.

A range is cut at its landmarks and at any narrow peak. Each stretch is a row, on which the trapezoid
rule is halved until it settles. Nodes are anchor + offset, so they may lie closer to a cut than any float.
"""

from collections.abc import Callable
from typing import NamedTuple, Protocol

import numpy as np

from ...geometry.integration.quadrature import EULER_MACLAURIN, SUMMED_HEAD, difference_weights
from ..arrays import Array

TOLERANCE = 1e-9
_COARSE = np.linspace(-6, 6, 25)  # comes within 1e-260 of an end
_FIRST_INTERVALS = 16
_HALVINGS = 7
_NEGLIGIBLE = 1e-14
_UNDERFLOW = 1e-280
_MOST_NODES = 1 << 15  # keeps the work in the cache
_EVERY_TERM = 4 * SUMMED_HEAD


class Integrands(Protocol):
    """Functions of x for each point of a batch. `anchor` and `offset` broadcast to (points, nodes)."""

    def values(self, points: Array, anchor: Array, offset: Array) -> Array:
        """The functions, as (functions, points, nodes)."""

    def log_density(self, points: Array, anchor: Array, offset: Array) -> Array:
        """A logarithm that peaks where they do, even where they underflow, as (points, nodes)."""

    def noise(self, points: Array, anchor: Array, offset: Array) -> Array | float:
        """A bound on the rounding error in `values`."""
        ...


class _Rows(NamedTuple):
    """Stretches from a finite `start` to a `stop` that may be infinite, and lie on either side."""

    points: Array
    start: Array
    stop: Array

    def take(self, index: Array) -> "_Rows":
        return _Rows(*(column[index] for column in self))

    def path(self, t: Array) -> tuple[Array, Array, Array]:
        """Anchor, offset and |dx/dt| for t of shape (rows, nodes) or (nodes,)."""
        start, stop = self.start[:, None], self.stop[:, None]
        rise = np.exp(t)
        inner, speed = 1.5 * (rise - 1 / rise), 1.5 * (rise + 1 / rise)
        if np.isinf(stop).all():
            growth = np.exp(inner / 2)
            return (
                start,
                np.sign(stop) * growth,
                np.broadcast_to(growth * speed / 2, (len(start), t.shape[-1])),
            )
        near = np.exp(-abs(inner))
        gap = (stop - start) * near / (1 + near)
        return np.where(t < 0, start, stop), np.where(t < 0, gap, -gap), abs(gap) / (1 + near) * speed


class Totals(NamedTuple):
    """Each of shape (functions, points)."""

    value: Array
    error: Array
    size: Array

    def checked(self) -> Array:
        """The values, with NaN where the error is not known to be small."""
        return np.where(self.error <= 10 * TOLERANCE * self.size + _UNDERFLOW, self.value, np.nan)


def _in_chunks(work: Callable[[slice], Array], rows: int, nodes: int) -> Array:
    step = max(_MOST_NODES // nodes, 1)
    return np.concatenate([work(slice(start, start + step)) for start in range(0, rows, step)], axis=-1)


def integrate(integrands: Integrands, count: int, low: Array, high: Array, landmarks: Array) -> Totals:
    """∫ from low to high, both (points,), cut at the (landmarks, points) that lie between."""
    inside = np.where((low < landmarks) & (landmarks < high), landmarks, np.nan)
    centre = np.where(np.isinf(low) & np.isinf(high) & np.isnan(inside).all(axis=0), 0, np.nan)
    cuts = np.sort(np.vstack([low, high, centre, inside]), axis=0)
    which, points = np.nonzero(cuts[:-1] < cuts[1:])
    left, right = cuts[which, points], cuts[which + 1, points]
    rows = _Rows(points, np.where(np.isinf(left), right, left), np.where(np.isinf(left), left, right))
    pieces = [part for kind in _by_kind(rows) for part in _by_kind(_cut_at_peaks(integrands, kind))]
    totals = np.zeros((3, count, len(low)))
    for part in pieces:
        found = _in_chunks(
            lambda chunk, part=part: _trapezoid(integrands, part.take(chunk)), len(part.points), 64
        )
        np.add.at(totals.T, part.points, found.T)
    return Totals(*totals)


def _by_kind(rows: _Rows) -> list[_Rows]:
    unbounded = np.isinf(rows.stop)
    return [rows.take(kind) for kind in (unbounded, ~unbounded) if kind.any()]


def _cut_at_peaks(integrands: Integrands, rows: _Rows) -> _Rows:
    def heights(part: _Rows, t: Array) -> Array:
        anchor, offset, stretch = part.path(t)
        height = integrands.log_density(part.points, anchor, offset) + np.log(stretch)
        return np.where(np.isfinite(height), height, -np.inf)

    step = _COARSE[1] - _COARSE[0]
    coarse = _in_chunks(lambda chunk: heights(rows.take(chunk), _COARSE).T, len(rows.points), len(_COARSE))
    best = _COARSE[coarse.argmax(axis=0)]
    active, narrow = np.flatnonzero(abs(best) < _COARSE[-1]), np.zeros(len(best), bool)
    for zoom in range(24):
        if not len(active):
            break
        step /= 4
        t = best[active, None] + step * np.arange(-4, 5)
        near = heights(rows.take(active), t)
        top = near.argmax(axis=1)
        best[active] = t[np.arange(len(t)), top]
        beside = np.take_along_axis(near, np.clip(top[:, None] + [-1, 1], 0, 8), axis=1)
        active = active[near.max(axis=1) - beside.min(axis=1) > 8]
        narrow[active] |= zoom > 0
    anchor, offset, _ = rows.path(best[:, None])
    peak = (anchor + offset)[:, 0]
    narrow &= (peak != rows.start) & (peak != rows.stop)
    halves = [_Rows(rows.points, peak, end).take(narrow) for end in (rows.start, rows.stop)]
    return _Rows(*map(np.concatenate, zip(rows.take(~narrow), *halves, strict=True)))


def _trapezoid(integrands: Integrands, rows: _Rows) -> Array:
    """Value, error and size, as (3, functions, rows)."""

    def terms(part: _Rows, t: Array) -> tuple[Array, Array]:
        """The finite terms, and the largest of them that stands beside one that is not."""
        anchor, offset, stretch = part.path(t)
        found = integrands.values(part.points, anchor, offset) * stretch
        broken = ~np.isfinite(found)
        if not broken.any():
            return found, np.zeros(found.shape[:2])
        found[broken] = 0
        beside = np.maximum(abs(found[..., 1:]) * broken[..., :-1], abs(found[..., :-1]) * broken[..., 1:])
        return found, np.where(broken.all(axis=-1), np.inf, beside.max(axis=-1))

    coarse = abs(terms(rows, _COARSE)[0])
    alive = (coarse > _NEGLIGIBLE * coarse.max(axis=-1, keepdims=True)).any(axis=0)
    spacing = _COARSE[1] - _COARSE[0]
    first = np.maximum(_COARSE[alive.argmax(axis=1)] - spacing, _COARSE[0])
    last = np.minimum(_COARSE[::-1][alive[:, ::-1].argmax(axis=1)] + spacing, _COARSE[-1])
    width, intervals = last - first, _FIRST_INTERVALS
    t = first[:, None] + width[:, None] * np.linspace(0, 1, intervals + 1)
    found, _ = terms(rows, t)
    value, size = (part.sum(axis=-1) * width / intervals for part in (found, abs(found)))
    anchor, offset, stretch = rows.path(t)
    noise = np.where(found != 0, integrands.noise(rows.points, anchor, offset) * stretch, 0)
    lost = abs(found[..., 0]) + abs(found[..., -1]) + noise.sum(axis=-1) * width / intervals
    error = np.full_like(value, np.inf)
    active = np.arange(len(width))
    for _ in range(_HALVINGS):

        def midpoints(chunk: slice, active: Array = active, intervals: int = intervals) -> Array:
            index = active[chunk]
            t = first[index, None] + width[index, None] * ((np.arange(intervals) + 0.5) / intervals)
            found, ragged = terms(rows.take(index), t)
            return np.stack(
                [found.mean(axis=-1) * width[index], abs(found).mean(axis=-1) * width[index], ragged]
            )

        added, added_size, ragged = _in_chunks(midpoints, len(active), intervals)
        error[:, active] = abs(added - value[:, active]) / 2 + ragged
        value[:, active] = (value[:, active] + added) / 2
        size[:, active] = (size[:, active] + added_size) / 2
        intervals *= 2
        if intervals > 2 * _FIRST_INTERVALS:
            active = active[(error[:, active] > TOLERANCE * size[:, active]).any(axis=0)]
        if not len(active):
            break
    return np.stack([value, error + lost, size])


def add_up(integrands: Integrands, count: int, low: Array, high: Array, landmarks: Array) -> Totals:
    """Σ over the integers from low to high. A long sum is its first and last terms, and an integral."""
    totals = np.zeros((3, count, len(low)))
    differences = np.array([difference_weights(2 * i + 1) for i in range(len(EULER_MACLAURIN))])
    corrections = np.array(EULER_MACLAURIN)[:, None] * differences

    def add_terms(points: Array, start: Array, step: int, length: int, *, continued: bool) -> None:
        def work(chunk: slice) -> Array:
            index, offsets = points[chunk], np.zeros((1, 1))
            x = start[index, None] + step * np.arange(length + 4 * continued, dtype=float)
            within = (low[index, None] <= x) & (x <= high[index, None])
            found = np.where(within, integrands.values(index, x, offsets), 0)
            noise = np.where(found != 0, integrands.noise(index, x, offsets), 0).sum(axis=-1)
            series = found[..., -8:] @ corrections.T if continued else np.zeros(1)
            head = found[..., :length]
            return np.stack(
                [
                    head.sum(axis=-1) + series.sum(axis=-1),
                    noise + abs(series[..., -1]),
                    abs(head).sum(axis=-1),
                ]
            )

        if len(points):
            totals[..., points] += _in_chunks(work, len(points), length)

    short = high - low < _EVERY_TERM
    add_terms(
        np.flatnonzero(short), low, 1, int(np.max(high - low, where=short, initial=0)) + 1, continued=False
    )
    both = np.isinf(low) & np.isinf(high)
    upward, downward = np.where(both, 0, low), np.where(both, -1, high)
    add_terms(np.flatnonzero(~short & np.isfinite(upward)), upward, 1, SUMMED_HEAD, continued=True)
    add_terms(np.flatnonzero(~short & np.isfinite(downward)), downward, -1, SUMMED_HEAD, continued=True)
    edge = SUMMED_HEAD - 0.5
    between = (upward + edge, np.where(both, high, downward - edge))
    for wanted, (start, stop) in ((~short, between), (both, (low, downward - edge))):
        if wanted.any():
            totals += integrate(
                integrands, count, np.where(wanted, start, 0), np.where(wanted, stop, 0), landmarks
            )
    return Totals(*totals)
