"""Finds where the rank drops along a path, even between the points that are looked at."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ..fibres import Fibre
from .lines import Polyline

_LEAST_SAMPLES = 64
# Beside a zero, the lowest of three evenly spaced values is at most half of the highest.
_DIP = 0.75
_MOST_HALVINGS = 44


class RankDrop(NamedTuple):
    """For each path: its highest `rank`, whether that `drops`, and the first `time` and `point` where.

    Time i is at the path's i-th point. Both are NaN where the rank is constant.
    """

    rank: Any
    drops: Any
    time: Any
    point: Any


def _singular_values(line: Polyline, times: Tensor) -> Tensor:
    """Of the contrasts, with 0 beyond the numerical rank."""
    return Fibre(line.site, line.at(times)[0]).svd[1]


def rank_drop(line: Polyline) -> list[Tensor]:
    """Follows the last singular value that should not vanish, and looks into each of its dips."""
    each = math.ceil(_LEAST_SAMPLES / line.segments)
    ones = line.vertices.new_ones(len(line.vertices))
    times = torch.arange(each * line.segments + 1).to(ones) / each
    spectra = torch.stack([_singular_values(line, ones * time) for time in times], dim=1)
    rank = (spectra > 0).sum(dim=2).amax(dim=1)
    last = (rank - 1).clamp(min=0)[:, None]
    values = spectra.take_along_dim(last[..., None], dim=2)[..., 0].where(rank[:, None] > 0, 1)
    first = times.where(values == 0, torch.inf).amin(dim=1)

    padded = torch.cat([values[:, 1:2], values, values[:, -2:-1]], dim=1)
    lower, higher = padded[:, :-2].minimum(padded[:, 2:]), padded[:, :-2].maximum(padded[:, 2:])
    # At an end, a zero midway to the next sample leaves the two about equal.
    higher[:, [0, -1]] = higher[:, [0, -1]].maximum(values[:, [2, -3]])
    dips = (values <= lower) & (values < _DIP * higher)
    while (dips := dips & (times < first[:, None])).any():
        place, wanted = dips.int().argmax(dim=1, keepdim=True), dips.any(dim=1)
        found = _bottom(line, last, times[place[:, 0]], 1 / each, values.gather(1, place)[:, 0], wanted)
        first, dips = first.minimum(found), dips.scatter(1, place, False)
    drops = first.isfinite()
    point = line.at(first.where(drops, 0))[0].where(drops[:, None, None], torch.nan)
    return [rank, drops, first.where(drops, torch.nan), point[:, 0].unflatten(1, line.site.plan.shape)]


def _bottom(
    line: Polyline, last: Tensor, time: Tensor, width: float, value: Tensor, wanted: Tensor
) -> Tensor:
    """The time within `width` of this one at which the value falls to 0, or infinity if it levels out."""
    found, floor = torch.full_like(time, torch.inf), None
    rounding = torch.finfo(line.site.chunk.point.dtype).eps

    def at(times: Tensor) -> Tensor:
        return _singular_values(line, times).gather(1, last)[:, 0]

    for _ in range(_MOST_HALVINGS):
        width /= 2
        times = torch.stack([time - width, time, time + width]).clamp(0, line.segments)
        three = torch.stack([at(times[0]), value, at(times[2])])
        floor = three.amax(dim=0) * max(1e-7, 1e4 * rounding) if floor is None else floor
        value, best = three.min(dim=0)
        time = times.gather(0, best[None])[0]
        found = time.where(wanted & (value <= floor), found)
        wanted = wanted & (value > floor) & (value < 0.9 * three.amax(dim=0))
        if not wanted.any():
            break
    return found
