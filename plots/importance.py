"""Figures of feature importance: bars, directions over a scatter plot, and masks over images."""

from collections.abc import Sequence

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from .arguments import numbers, require_names

_LONGEST_NAME = 32
_MOST_POINTS = 3000


def _short(name: object) -> str:
    text = " ".join(str(name).split())
    return text if len(text) <= _LONGEST_NAME else text[: _LONGEST_NAME - 1] + "…"


def importance_bars(importances: ArrayLike, names: Sequence[object] | None = None, top: int = 20) -> Figure:
    """The `top` features, beside a line at the share that each would have if all were equal."""
    values = numbers(importances, "importances", None)
    require_names(values if names is None else names, len(values))
    order = np.argsort(-values, kind="stable")[:top]
    figure = Figure(figsize=(6, 0.9 + 0.24 * len(order)), layout="constrained")
    axes = figure.subplots()
    axes.barh(range(len(order)), values[order])
    axes.axvline(1 / len(values), color="0.3", linestyle=":")
    axes.set_yticks(
        range(len(order)), [_short(i if names is None else names[i]) for i in order], parse_math=False
    )
    axes.set(xlabel="importance (dotted: an equal share)", ylim=(len(order) - 0.4, -0.6))
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def directions_over_scatter(
    points: ArrayLike,
    directions: ArrayLike,
    columns: tuple[int, int] = (0, 1),
    names: Sequence[object] | None = None,
) -> Figure:
    """Two columns of the points, and a stroke through each of the first len(directions) along its normal.

    Both axes span equally many standard deviations, so that normals look normal. A stroke is short where the
    direction leaves the plane.
    """
    x = numbers(points, "points", None, None)
    normals = numbers(directions, "directions", None, x.shape[1])
    scale = x.std(axis=0)
    normals = normals * scale
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-300)
    x, scale = x[:, columns], np.where(scale > 0, scale, 1)[list(columns)]
    reach, at = 0.2 * normals[:, columns] * scale, x[: len(normals)]
    figure = Figure(figsize=(4.6, 4.4), layout="constrained")
    axes = figure.subplots()
    axes.scatter(*x[:_MOST_POINTS].T, s=4, color="0.72", linewidths=0)
    axes.add_collection(
        LineCollection(list(np.stack([at - reach, at + reach], axis=1)), color="C3", linewidths=0.9)
    )
    axes.set_aspect(scale[0] / scale[1], adjustable="datalim")
    for label, column in zip((axes.set_xlabel, axes.set_ylabel), columns, strict=True):
        label(_short(column if names is None else names[column]), parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def masks_over_images(images: ArrayLike, foreground: ArrayLike) -> Figure:
    """A row of images, above the same with their background veiled. Channels may come first or last."""
    pictures, chances = numbers(images, "images"), numbers(foreground, "foreground", None, None, None)
    if pictures.ndim == 4 and pictures.shape[1:3] != chances.shape[1:]:
        pictures = np.moveaxis(pictures, 1, 3)
    pictures = pictures.reshape(*chances.shape, -1)
    pictures = pictures[..., :3] if pictures.shape[3] >= 3 else pictures[..., :1].repeat(3, axis=3)
    pictures = (pictures - pictures.min()) / (np.ptp(pictures) or 1)
    veil = 0.85 * (1 - chances[..., None])
    veiled = ((1 - veil) * pictures + veil * np.array([0.12, 0.35, 0.7])).clip(0, 1)
    figure = Figure(figsize=(1.1 * len(pictures), 2.2), layout="constrained")
    for axes, picture in zip(
        figure.subplots(2, len(pictures), squeeze=False).flat, [*pictures, *veiled], strict=True
    ):
        axes.imshow(picture, interpolation="nearest")
        axes.set_axis_off()
    return figure


def importance_map(pixels: ArrayLike) -> Figure:
    """The importance of each position (height, width)."""
    figure = Figure(figsize=(4, 3.3), layout="constrained")
    axes = figure.subplots()
    figure.colorbar(
        axes.imshow(numbers(pixels, "pixels", None, None), vmin=0, interpolation="nearest"),
        label="importance",
    )
    axes.set(xlabel="column", ylabel="row")
    return figure
