"""Figures of single inputs."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from numpy.typing import ArrayLike, NDArray

from .arguments import numbers

_MOST_BARS = 12


def as_image(array: NDArray) -> NDArray | None:
    """(height, width, channels) for a grey or colour image in either layout; None for other data."""
    array = array.squeeze()
    if array.ndim == 2 and min(array.shape) > 4:
        return array[..., None]
    if array.ndim == 3 and 3 in (array.shape[0], array.shape[2]):
        return np.moveaxis(array, 0, 2) if array.shape[0] == 3 else array
    return None


def shades(image: Any, low: float, high: float) -> NDArray:
    """An image (height, width, channels) as RGB bytes."""
    levels = np.rint(255 * np.clip((image - low) / (high - low or 1), 0, 1)).astype(np.uint8)
    return np.repeat(levels, 3 // levels.shape[2], axis=2)


def signed_shades(change: Any) -> NDArray:
    """Each pixel's strongest channel as RGB bytes: red where it rises, and blue where it falls."""
    strongest = np.take_along_axis(change, abs(change).argmax(axis=2, keepdims=True), axis=2)[..., 0]
    return colormaps["RdBu_r"](0.5 + strongest / (2 * abs(change).max() or 1), bytes=True)[..., :3]


def input_and_direction(x: ArrayLike, direction: ArrayLike) -> Figure:
    """An image beside a direction in its space; for other data, the direction's largest components."""
    figure = Figure(figsize=(3, 1.5), layout="constrained")
    direction = numbers(direction, "direction")
    image, change = as_image(numbers(x, "x")), as_image(direction)
    if image is None or change is None:
        largest = np.sort(np.argsort(-abs(direction.ravel()))[:_MOST_BARS])
        axes = figure.subplots()
        axes.bar(largest.astype(str), direction.ravel()[largest])
        axes.tick_params(labelsize=6)
        axes.set_xlabel("feature", fontsize=7)
        return figure
    left, right = figure.subplots(1, 2)
    left.imshow(shades(image, image.min(), image.max()), interpolation="nearest")
    right.imshow(signed_shades(change), interpolation="nearest")
    for axes in (left, right):
        axes.set(xticks=[], yticks=[])
    return figure
