"""Batched double-exponential quadrature, which follows the density and checks its own error.

A range is cut at its landmarks and at its narrow peaks. Each stretch is a row, on which the trapezoid
rule is halved until it settles. Nodes are anchor + offset, so they may lie closer to a cut than any float.
"""

from typing import NamedTuple, Protocol

import numpy as np

from ...geometry.integration.quadrature import EULER_MACLAURIN, SUMMED_HEAD, difference_weights
from ..arrays import Array
from .stretches import Stretches, cut_up, in_chunks

TOLERANCE = 1e-9
_COARSE = np.linspace(-6, 6, 25)  # comes within 1e-260 of an end
_FIRST_INTERVALS = 16
_HALVINGS = 7
_NEGLIGIBLE = 1e-14
_UNDERFLOW = 1e-280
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


class Totals(NamedTuple):
    """Each of shape (functions, points)."""

    value: Array
    error: Array
    size: Array

    def checked(self) -> Array:
        """The values, with NaN where the error is not known to be small."""
        return np.where(self.error <= 10 * TOLERANCE * self.size + _UNDERFLOW, self.value, np.nan)


def _path(rows: Stretches, t: Array) -> tuple[Array, Array, Array]:
    """Anchor, offset and |dx/dt| for t of shape (rows, nodes) or (nodes,)."""
    rise, rate = np.exp(t), 0.75 if np.isinf(rows.stop).all() else 1.5
    anchor, offset, stretch = rows.nodes(rate * (rise - 1 / rise))
    return anchor, offset, stretch * (rate * (rise + 1 / rise))


def integrate(integrands: Integrands, count: int, low: Array, high: Array, landmarks: Array) -> Totals:
    """∫ from low to high, both (points,), cut at the (landmarks, points) that lie between."""
    ends, crowded = cut_up(integrands.log_density, low, high, landmarks)
    totals = np.zeros((3, count, len(low)))
    totals[1, :, crowded] = np.inf
    _add_integrals(totals, integrands, Stretches.of(*ends))
    return Totals(*totals)


def _add_integrals(totals: Array, integrands: Integrands, rows: Stretches) -> None:
    for part in rows.by_kind():
        found = in_chunks(
            lambda chunk, part=part: _trapezoid(integrands, part.take(chunk)), len(part.points), 64
        )
        np.add.at(totals.T, part.points, found.T)


def _mend(terms: Array, broken: Array) -> Array:
    """Sets the broken terms to 0. Returns each row's largest term beside one, as a bound on what is lost."""
    if not broken.any():
        return np.zeros(terms.shape[:2])
    terms[broken] = 0
    beside = np.maximum(abs(terms[..., 1:]) * broken[..., :-1], abs(terms[..., :-1]) * broken[..., 1:])
    return np.where(broken.all(axis=-1), np.inf, beside.max(axis=-1, initial=0))


def _trapezoid(integrands: Integrands, rows: Stretches) -> Array:
    """Value, error and size, as (3, functions, rows)."""

    def terms(part: Stretches, t: Array) -> tuple[Array, Array]:
        anchor, offset, stretch = _path(part, t)
        found = integrands.values(part.points, anchor, offset) * stretch
        return found, _mend(found, ~np.isfinite(found))

    coarse = abs(terms(rows, _COARSE)[0])
    alive = (coarse > _NEGLIGIBLE * coarse.max(axis=-1, keepdims=True)).any(axis=0)
    spacing = _COARSE[1] - _COARSE[0]
    first = np.maximum(_COARSE[alive.argmax(axis=1)] - spacing, _COARSE[0])
    last = np.minimum(_COARSE[::-1][alive[:, ::-1].argmax(axis=1)] + spacing, _COARSE[-1])
    width, intervals = last - first, _FIRST_INTERVALS
    t = first[:, None] + width[:, None] * np.linspace(0, 1, intervals + 1)
    found, _ = terms(rows, t)
    value, size = (part.sum(axis=-1) * width / intervals for part in (found, abs(found)))
    anchor, offset, stretch = _path(rows, t)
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

        added, added_size, ragged = in_chunks(midpoints, len(active), intervals)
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
    """Σ over the integers from low to high.

    A long sum is cut as an integral is. Each long run is then its first and last terms, and an integral.
    """
    totals, few = np.zeros((3, count, len(low))), high - low < _EVERY_TERM
    (points, left, right), crowded = cut_up(integrands.log_density, low, np.where(few, low, high), landmarks)
    totals[1, :, crowded] = np.inf
    first = np.concatenate([low[few], np.floor(left) + (left > low[points])])
    points, last = np.concatenate([np.flatnonzero(few), points]), np.concatenate([high[few], np.floor(right)])
    differences = np.array([difference_weights(2 * i + 1) for i in range(len(EULER_MACLAURIN))])
    corrections = np.array(EULER_MACLAURIN)[:, None] * differences

    def add_terms(chosen: Array, start: Array, step: int, length: int, *, continued: bool) -> None:
        runs = np.flatnonzero(chosen)

        def work(chunk: slice) -> Array:
            run, offsets = runs[chunk], np.zeros((1, 1))
            x = start[run, None] + step * np.arange(length + 4 * continued, dtype=float)
            within = (first[run, None] <= x) & (x <= last[run, None])
            found = np.where(within, integrands.values(points[run], x, offsets), 0)
            # Far out, a difference of two distribution functions rounds to 0, and ratios to it break.
            finite = np.isfinite(found)
            faint = (~finite | (abs(found) < _NEGLIGIBLE)).all(axis=0) & finite.any(axis=0)
            noise = _mend(found, ~finite & faint)
            noise += np.where(found != 0, integrands.noise(points[run], x, offsets), 0).sum(axis=-1)
            series = found[..., -8:] @ corrections.T if continued else np.zeros(1)
            head = found[..., :length]
            value, error = head.sum(axis=-1) + series.sum(axis=-1), noise + abs(series[..., -1])
            return np.stack([value, error, abs(head).sum(axis=-1)])

        if len(runs):
            np.add.at(totals.T, points[runs], in_chunks(work, len(runs), length).T)

    short = last - first < _EVERY_TERM
    add_terms(short, first, 1, int(np.max(last - first, where=short, initial=0)) + 1, continued=False)
    add_terms(~short & np.isfinite(first), first, 1, SUMMED_HEAD, continued=True)
    add_terms(~short & np.isfinite(last), last, -1, SUMMED_HEAD, continued=True)
    edge = SUMMED_HEAD - 0.5
    _add_integrals(totals, integrands, Stretches.of(points, first + edge, last - edge).take(~short))
    return Totals(*totals)
