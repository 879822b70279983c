"""The Fisher length of a path of inputs."""

import math
from collections.abc import Callable

import torch
from numpy.polynomial import legendre
from torch import Tensor

from ...geodesics.failures import settled
from ...network.batches import Site
from ...vectors import dot, noise
from ..fibres import Fibre
from .lines import Polyline

_NODES, _WEIGHTS = legendre.leggauss(3)
_LEAST_PIECES = 8
_MOST_HALVINGS = 30
_MOST_PIECES = 1 << 14


def at_many(
    site: Site, rows: Tensor, points: Tensor, measure: Callable[[Fibre, slice], Tensor], held: int
) -> Tensor:
    """`measure` at any number of points, each for one of the chunk's `rows`, and taking `held` bytes."""
    step = site.plan.rows(held)
    parts = (slice(start, start + step) for start in range(0, len(rows), step))
    return torch.cat([measure(Fibre(site.taken(rows[part]), points[part]), part) for part in parts])


def _pieces(line: Polyline, rows: Tensor, starts: Tensor, width: float) -> Tensor:
    """(pieces, 2): the length of each, and what it would be in a random direction, which bounds rounding."""
    times = starts[:, None] + width * (starts.new_tensor(_NODES) + 1) / 2
    rows = rows.repeat_interleave(len(_NODES))
    points, velocities = line.at(times.flatten(), rows)
    draws = noise(points.shape[1:], points, 5).sign()

    def speeds(fibre: Fibre, part: slice) -> Tensor:
        pushed = fibre.at.push(torch.cat([velocities[part], velocities[part] * draws], dim=1))
        return dot(pushed, fibre.outputs.lowered(pushed))[..., 0].clamp(min=0).sqrt()

    found = at_many(line.site, rows, points, speeds, 0).view(*times.shape, 2)
    return width / 2 * starts.new_tensor(_WEIGHTS) @ found


def path_length(line: Polyline, tolerance: float = 1e-7) -> list[Tensor]:
    """∫√g̃(ẋ, ẋ), by halving each piece until its halves agree with it."""
    total, rounding = (
        line.vertices.new_zeros(len(line.vertices)),
        torch.finfo(line.site.chunk.point.dtype).eps,
    )
    each = math.ceil(_LEAST_PIECES / line.segments)
    width, rows = (
        1 / each,
        torch.arange(len(total), device=total.device).repeat_interleave(each * line.segments),
    )
    starts = (torch.arange(each * line.segments).to(total) / each).repeat(len(total))
    whole = _pieces(line, rows, starts, width)[:, 0]
    for _ in range(_MOST_HALVINGS):
        width /= 2
        rows, starts = rows.repeat_interleave(2), torch.stack([starts, starts + width], dim=1).flatten()
        halves, sizes = _pieces(line, rows, starts, width).unbind(1)
        # Errors at kinks are independent, so each piece may have the root of its share.
        share = max(tolerance, 800 * rounding) * math.sqrt(2 * width / line.segments)
        allowed = share * total.index_add(0, rows, halves)[rows] + 64 * rounding * sizes
        rough = ((halves.view(-1, 2).sum(dim=1) - whole).abs() > allowed[::2]).repeat_interleave(2)
        total = total.index_add(0, rows[~rough], halves[~rough])
        rows, starts, whole = rows[rough], starts[rough], halves[rough]
        if not len(rows) or rows.bincount().max() > _MOST_PIECES:
            break
    failed = (rows.bincount(minlength=len(total)) > 0).cpu().numpy()
    return [settled(total, failed, line.site.on_failure, lambda _: "The length did not converge")]
