"""A network's geometry over a plane of inputs, or over the 2-sphere."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from ..geometry import InputError
from ..geometry.errors import require_kind
from ..numeric import Analysis, Pullback
from ..numeric.arrays import detached
from .arguments import numbers

PANELS = ("leaves", "ellipses", "rotation")
_RESOLUTION = 90
_ELLIPSES = 15
_LEAVES = 15

Limits = Sequence[tuple[float, float]]


def _grid(limits: Any, count: int, *, centres: bool = False) -> NDArray:
    """(count, count, 2), in float32, which a function that hides its modules most likely takes."""
    limits = numbers(limits, "limits", 2, 2)
    if not (np.isfinite(limits).all() and (limits[:, 0] < limits[:, 1]).all()):
        raise InputError("The limits are empty or infinite; give them as [(left, right), (bottom, top)].")
    shares = (np.arange(count) + 0.5) / count if centres else np.linspace(0, 1, count)
    return np.stack(np.meshgrid(*(low + shares * (high - low) for low, high in limits)), axis=-1).astype(
        np.float32
    )


def _colours(classes: Any) -> NDArray:
    return colormaps["tab10"](np.unique(classes, return_inverse=True)[1] % 10)


def _has_regions(net: Pullback, analysis: Analysis) -> bool:
    return net.network.head.classifies and analysis.prediction[0].size == 1


class _Sampled:
    """What a network gives on a grid (rows, columns, ...) of inputs, drawn at `places` (rows, columns, 2)."""

    def __init__(self, net: Pullback, inputs: NDArray, places: NDArray) -> None:
        if net.network.layer is not None:
            raise InputError("A map is of the inputs; give the part of the model that follows the layer.")
        self.net, self.shape, self.x, self.y = net, places.shape[:2], places[..., 0], places[..., 1]
        self.inputs = inputs.reshape(-1, inputs.shape[-1])
        self.analysis = net.analyze(self.inputs, k=2)
        self.classes = (
            self.analysis.prediction.reshape(self.shape) if _has_regions(net, self.analysis) else None
        )

    def regions(self, axes: Axes, *, filled: bool = True) -> None:
        if self.classes is None:
            return
        if filled:
            colours = 0.8 + 0.2 * colormaps["tab10"](self.classes % 10)
            axes.pcolormesh(self.x, self.y, colours, shading="nearest", rasterized=True)
        if len(found := np.unique(self.classes)) > 1:
            margin = self.analysis.margin.reshape(self.shape)
            for index in found[1:] if len(found) == 2 else found:
                axes.contour(
                    self.x,
                    self.y,
                    np.where(self.classes == index, margin, -margin),
                    [0],
                    colors="k",
                    linewidths=1.2,
                )

    def leaves(self, axes: Axes) -> bool:
        """At rank 1 the output moves along a curve, and the leaves are level sets of its place on it."""
        if self.analysis.rank.max() != 1:
            return False
        outputs = self.net.bundle(self.inputs).output
        outputs = outputs - outputs.mean(axis=0)
        level = outputs @ np.linalg.svd(outputs, full_matrices=False)[2][0]
        levels = np.unique(np.quantile(level, (np.arange(_LEAVES) + 0.5) / _LEAVES))
        axes.contour(
            self.x, self.y, level.reshape(self.shape), levels, colors="0.35", linewidths=0.7, linestyles="-"
        )
        return True

    def rotation(self, axes: Axes) -> None:
        rates = self.analysis.rotation_rate.reshape(self.shape)
        shown = rates[rates > 0]
        low, high = np.quantile(shown, [0.02, 0.98]) if len(shown) else (1e-3, 1)
        low = max(low, high / 1e4)
        norm = LogNorm(low, max(high, 2 * low))
        shading = axes.pcolormesh(
            self.x, self.y, rates.clip(low), norm=norm, cmap="Purples", shading="nearest", rasterized=True
        )
        axes.figure.colorbar(shading, ax=axes, extend="both", shrink=0.8)  # type: ignore


def _weakest_curves(net: Pullback, limits: Limits, axes: Axes) -> None:
    """At rank 2 a leaf is a point, so the curves along which the output changes least stand in."""
    seeds = _grid(limits, 6, centres=True).reshape(-1, 2)
    directions = net.spectrum(seeds, 2).eigenvectors[:, 1]
    lengths = np.ptp(limits, axis=1).min() / 8 / np.linalg.norm(directions, axis=1)
    curves = net.singular_curve(
        np.tile(seeds, (2, 1)), np.concatenate([lengths, -lengths]), index=1, steps=20
    )
    axes.add_collection(LineCollection(list(np.asarray(curves)), colors="0.35", linewidths=0.7))


def _ellipses(net: Pullback, limits: Limits, axes: Axes) -> None:
    """Semi-axes √λ along the eigenvectors. Sizes span many orders, so they are drawn by fourth roots."""
    centres = _grid(limits, _ELLIPSES, centres=True).reshape(-1, 2)
    values, vectors = net.spectrum(centres, 2)
    semi = np.sqrt(values)[..., None] * vectors
    cell = np.ptp(limits, axis=1) / _ELLIPSES
    sizes = np.linalg.norm(semi / cell, axis=2).max(axis=1).clip(1e-300)
    semi *= (0.48 * (sizes / sizes.max()) ** 0.25 / sizes)[:, None, None]
    angles = np.linspace(0, 2 * np.pi, 40)
    rims = centres[:, None] + np.stack([np.cos(angles), np.sin(angles)], axis=1)[:, : semi.shape[1]] @ semi
    axes.add_collection(PolyCollection(list(rims), facecolors="none", edgecolors="0.15", linewidths=0.8))


def _scatter(axes: Axes, places: NDArray, labels: Any) -> None:
    labels = None if labels is None else np.asarray(detached(labels)).ravel()
    if labels is not None and len(labels) != len(places):
        raise InputError(f"There are {len(labels)} labels for {len(places)} points; give one for each.")
    whole = labels is not None and labels.dtype.kind in "iub"
    colours = (
        "k" if labels is None else colormaps["tab10"](labels.astype(int) % 10) if whole else _colours(labels)
    )
    axes.scatter(*places.T, s=7, c=colours, linewidths=0, zorder=3)


def _overlay(axes: Axes, points: Any, labels: Any, paths: Any, placed: Any) -> None:
    if points is not None:
        _scatter(axes, placed(np.asarray(detached(points), float)), labels)
    for path in [] if paths is None else paths:
        places = placed(np.asarray(detached(path), float))
        axes.plot(*places.T, "k-", linewidth=1.6, marker="o", markersize=4, markevery=[0, -1], zorder=4)


def plane_map(
    net: Pullback,
    limits: Limits,
    panels: Sequence[str] = PANELS,
    *,
    points: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    paths: Iterable[ArrayLike] | None = None,
) -> Figure:
    """For inputs in a plane: "leaves", Θ's "ellipses" and the "rotation" rate, over the decision regions.

    An ellipse is long where the output is sensitive. `points` and `paths` are drawn on every panel.
    """
    require_kind(net, Pullback, "a Pullback of the network")
    panels = [panels] if isinstance(panels, str) else panels
    if not panels or not set(panels) <= set(PANELS):
        raise InputError(f"The panels are {panels!r}; choose from {', '.join(PANELS)}.")
    grid = _grid(limits, _RESOLUTION)
    has_regions = _has_regions(net, net.analyze(grid[0, :1]))
    sampled = _Sampled(net, grid, grid) if has_regions or set(panels) != {"ellipses"} else None
    figure = Figure(figsize=(3.7 * len(panels) + 0.7, 3.9), layout="constrained")
    for axes, panel in zip(figure.subplots(1, len(panels), squeeze=False)[0], panels, strict=True):
        if sampled and panel == "rotation":
            sampled.rotation(axes)
        if sampled:
            sampled.regions(axes, filled=panel != "rotation")
        title = {"leaves": "leaves", "ellipses": "Θ's ellipses", "rotation": "rotation rate"}[panel]
        if panel == "ellipses":
            _ellipses(net, limits, axes)
        elif sampled and panel == "leaves" and not sampled.leaves(axes) and sampled.analysis.rank.any():
            _weakest_curves(net, limits, axes)
            title = "curves of least change (rank 2)"
        _overlay(axes, points, labels, paths, lambda places: places)
        axes.set(xlim=limits[0], ylim=limits[1], title=title)
        if (spans := np.ptp(limits, axis=1)).max() < 3 * spans.min():
            axes.set_aspect("equal")
    return figure


def sphere_map(
    nets: Pullback | dict[str, Pullback],
    *,
    points: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    paths: Iterable[ArrayLike] | None = None,
) -> Figure:
    """Decision regions, and at rank 1 the leaves, of each network on the unit 2-sphere, at equal areas."""
    nets = nets if isinstance(nets, dict) else {"": nets}
    places = _grid([(-np.pi, np.pi), (-np.pi / 2, np.pi / 2)], _RESOLUTION, centres=True)
    east, north = np.moveaxis(places, -1, 0)
    inputs = np.stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)], axis=-1)
    figure = Figure(figsize=(5.4 * len(nets), 3.1), layout="constrained")
    grid = figure.subplots(1, len(nets), squeeze=False, subplot_kw={"projection": "hammer"})[0]
    for axes, (title, net) in zip(grid, nets.items(), strict=True):
        require_kind(net, Pullback, "a Pullback of the network")
        sampled = _Sampled(net, inputs, places)
        sampled.regions(axes)
        sampled.leaves(axes)
        _overlay(axes, points, labels, None, _angles)
        for path in [] if paths is None else paths:
            # A line that crosses the map's edge would be drawn right across it.
            axes.plot(*_angles(np.asarray(detached(path), float)).T, "k.", markersize=3, zorder=4)
        axes.set(xticks=[], yticks=[])
        axes.set_title(title, parse_math=False)
    return figure


def _angles(vectors: NDArray) -> NDArray:
    x, y, z = vectors.T
    return np.stack([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))], axis=1)
