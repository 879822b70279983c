"""Straight lines between inputs, which on a sphere are great circles, and paths made of them."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from ....geometry import InputError
from ...input_metrics.frames import Frame
from ...input_metrics.spheres import Tangent
from ...network.arguments import finite
from ...network.batches import Keywords, Network, Options, Site
from ...network.models.chunk import Chunk
from ...network.models.inputs import as_batch, as_tensor, placed
from ...vectors import dot, ratio
from ..fibres import each_chunk, flat


def on_sphere(site: Site) -> bool:
    return site.network.input_metric.frame is Tangent


def displacement(site: Site, start: Tensor, end: Tensor) -> Tensor:
    """The velocity of the line that takes unit time, for flat points (batch, points, size)."""
    change = end - start
    if not on_sphere(site):
        return change
    across = change - start * dot(start, change) / dot(start, start)
    radius, width = start.norm(dim=2, keepdim=True), across.norm(dim=2, keepdim=True)
    return ratio(across, width) * radius * torch.atan2(width, dot(start, end) / radius)


def require_one_line(site: Site, start: Tensor, end: Tensor) -> None:
    if not on_sphere(site):
        return
    radius = start.norm(dim=2)
    if ((end.norm(dim=2) - radius).abs() > 1e-4 * radius).any():
        raise InputError("Two points to be joined lie on spheres of different radii; normalise them.")
    if ((start + end).norm(dim=2) < 1e-6 * radius).any():
        raise InputError("Two points are opposite, so no one great circle joins them; add one between.")


def moved(frame: Frame, point: Tensor, step: Tensor) -> Tensor:
    """`Frame.moved`, from a point that may be a little way from the frame's own."""
    if isinstance(frame, Tangent):
        frame = Tangent(point)
        step = frame.vector(frame.components(step))
    return frame.moved(point, step)


def targets(site: Site, given: Any, x: Any, name: str) -> Tensor:
    """This chunk's flat points for inputs like x, or for one such, or for points in the layer's shape."""
    ends, inputs, own = as_tensor(given, f"The points of {name}"), tuple(x.shape[1:]), tuple(site.plan.shape)
    for shape in (inputs, own):
        if tuple(ends.shape) in ((len(x), *shape), (1, *shape), shape):
            ends = as_batch(ends.detach().expand(len(x), *shape)[site.rows], tokens=True)
            chunk, like = site.chunk, site.chunk.point
            if chunk.layer is not None and shape is inputs:
                ends = Chunk(
                    chunk.model, placed(ends, like), chunk.keywords, chunk.head, chunk.layer, None
                ).point
            require_one_line(site, flat(like), ends := flat(ends).to(like.device))
            return ends
    raise InputError(
        f"{name} has shape {tuple(ends.shape)}; give one point for each input, as {(len(x), *inputs)}."
    )


class Polyline:
    """Lines through the `vertices` (batch, points, size). Time i is at the i-th vertex."""

    def __init__(self, site: Site, vertices: Tensor) -> None:
        self.site, self.vertices, self.segments = site, vertices, vertices.shape[1] - 1
        require_one_line(site, vertices[:, :-1], vertices[:, 1:])

    def at(
        self, times: Tensor, rows: Tensor | None = None, segment: int | None = None
    ) -> tuple[Tensor, Tensor]:
        """The flat point and velocity at one time for each row. `segment` settles it at a vertex."""
        rows = torch.arange(len(times), device=times.device) if rows is None else rows
        index = times.long().clamp(max=self.segments - 1) if segment is None else segment
        start, end = self.vertices[rows, index][:, None], self.vertices[rows, index + 1][:, None]
        velocity, share = displacement(self.site, start, end), (times - index)[:, None, None]
        if not on_sphere(self.site):
            return start + share * velocity, velocity
        point = Tangent(start).moved(start, share * velocity)
        return point, displacement(self.site, point, end) - displacement(self.site, point, start)


def each_path(
    network: Network,
    path: Any,
    inputs: Any,
    keywords: Keywords,
    options: Options,
    measure: Callable[[Polyline], Sequence[Tensor]],
) -> list[Any]:
    """`measure` on each chunk of a path (batch, points, ...). A layer's path needs the `inputs`."""
    vertices = finite(path, "The path's points")
    if vertices.ndim < 3 or vertices.shape[1] < 2:
        raise InputError(
            f"The path has shape {tuple(vertices.shape)}; give (batch, points, ...), with two or more points."
        )
    if (inputs is None) != (network.layer is None):
        raise InputError("Pass inputs=, the model's inputs for each path, exactly when there is a layer.")
    if inputs is None:
        inputs = as_tensor(path, "The path's points")[:, 0]
        inputs = inputs if inputs.is_floating_point() else inputs.double()
    inputs = as_batch(inputs, tokens=network.layer is not None)

    def measured(site: Site) -> Sequence[Tensor]:
        if (len(vertices), *vertices.shape[2:]) != (len(inputs), *site.plan.shape):
            wanted = ", ".join(map(str, (len(inputs), "points", *site.plan.shape)))
            raise InputError(f"The path has shape {tuple(vertices.shape)}; give ({wanted}).")
        return measure(Polyline(site, vertices[site.rows].flatten(2).to(site.chunk.point.device, copy=True)))

    results = each_chunk(network, inputs, keywords, options, measured, vertices.shape[1])
    return results if isinstance(path, Tensor) else [result.numpy() for result in results]
