"""Maps of a two-dimensional metric."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from ..geometry import InputError
from ..numeric import CompiledMetric
from .arguments import numbers


def curvature_map(
    metric: CompiledMetric,
    limits: Sequence[tuple[float, float]],
    geodesics: Sequence[tuple[Any, Any]] = (),
    *,
    log: bool = False,
) -> Figure:
    """The scalar curvature over a box, under geodesics between pairs of points, dotted at equal steps."""
    if not isinstance(metric, CompiledMetric) or metric.dimension != 2:
        raise InputError("A map takes a compiled metric with two coordinates; pull back to a plane.")
    grid = np.stack(
        np.meshgrid(
            *(
                (np.geomspace if log else np.linspace)(low, high, 80)
                for low, high in numbers(limits, "limits", 2, 2)
            )
        ),
        axis=-1,
    )
    figure = Figure(figsize=(5.6, 4.4), layout="constrained")
    axes = figure.subplots()
    shading = axes.pcolormesh(grid[..., 0], grid[..., 1], metric.scalar_curvature(grid), shading="gouraud")
    figure.colorbar(shading, label="scalar curvature")
    for start, end in geodesics:
        axes.plot(*metric.geodesic(start, end)(np.linspace(0, 1, 101)).T, "w-o", markersize=3, markevery=10)
    first, second = map(str, metric.coordinates)
    scale = "log" if log else "linear"
    axes.set(xscale=scale, yscale=scale, xlabel=first, ylabel=second, xlim=limits[0], ylim=limits[1])
    return figure
