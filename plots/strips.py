"""Rows of images along paths of inputs."""

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from ..geometry import InputError
from .arguments import numbers
from .inputs import as_image


def _evenly_spaced(path: NDArray, count: int) -> NDArray:
    """By length, as a path that has arrived repeats its last point."""
    steps = np.linalg.norm(np.diff(path.reshape(len(path), -1), axis=0), axis=1)
    travelled = np.concatenate([[0], steps.cumsum()])
    return path[abs(travelled - np.linspace(0, travelled[-1], count)[:, None]).argmin(axis=1)]


def image_strips(
    paths: ArrayLike,
    targets: ArrayLike | None = None,
    *,
    count: int = 8,
    labels: ArrayLike | None = None,
    limits: tuple[float, float] | None = None,
) -> Figure:
    """`count` images along each of the paths (batch, points, ...), then its target, in labelled rows.

    `limits` are the pixel values of white and black, or of no and full colour; by default those of the
    first points and targets.
    """
    paths = numbers(paths, "paths")
    if paths.ndim < 4 or not len(paths) or as_image(paths[0, 0]) is None or count < 2:
        raise InputError(
            f"The paths have shape {paths.shape}; give (batch, points, *image shape), and a count above 1."
        )
    rows = np.stack([_evenly_spaced(path, count) for path in paths])
    known = paths[:, :1]
    if targets is not None:
        ends = numbers(targets, "targets")
        if ends.shape != paths[:, 0].shape:
            raise InputError(f"The targets have shape {ends.shape}; give shape {paths[:, 0].shape}.")
        rows, known = (np.concatenate([part, ends[:, None]], axis=1) for part in (rows, known))
    low, high = limits or (known.min(), known.max())
    figure = Figure(figsize=(0.8 * rows.shape[1] + 0.3, 0.8 * len(rows) + 0.3), layout="constrained")
    grid = figure.subplots(*rows.shape[:2], squeeze=False)
    for axes, point in zip(grid.flat, rows.reshape(-1, *rows.shape[2:]), strict=True):
        image = np.clip((as_image(point) - low) / (high - low or 1), 0, 1)  # type: ignore
        axes.imshow(image, cmap="gray_r", vmin=0, vmax=1, interpolation="nearest")
        axes.set(xticks=[], yticks=[])
    for column, title in {0: "start", count - 1: "end", count: "target"}.items():
        if column < grid.shape[1]:
            grid[0, column].set_title(title, fontsize=9)
    for axes, label in zip(grid[:, 0], [] if labels is None else np.asarray(labels), strict=False):
        axes.set_ylabel(str(label), fontsize=8, parse_math=False)
    return figure
