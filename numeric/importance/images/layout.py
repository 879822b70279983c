"""How a row of numbers is laid out as an image."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....geometry import InputError
from ...arrays import Array, namespace

_SMALLEST_SIDE = 8
_MOST_PIXELS = 256 * 256
_FEWEST_FLAT_PIXELS = 256
_STANDARD_ERRORS = 5
_SAMPLED_VALUES = 1_000_000


class Layout(NamedTuple):
    shape: tuple[int, ...]
    channels_first: bool

    @classmethod
    def of(cls, shape: tuple[int, ...]) -> "Layout":
        layout = cls(shape, channels_first=len(shape) == 3 and shape[0] <= 4)
        if len(shape) not in (2, 3) or min(layout.size) < _SMALLEST_SIDE or layout.channels > 4:
            raise InputError(
                f"Rows of shape {shape} are not images of at least 8 by 8 pixels with up to 4 channels; "
                "flatten them to use them as a table."
            )
        if math.prod(layout.size) > _MOST_PIXELS:
            raise InputError(f"The images have shape {shape}; shrink them to at most 256 by 256 pixels.")
        return layout

    @property
    def size(self) -> tuple[int, ...]:
        return self.shape[1:] if self.channels_first else self.shape[:2]

    @property
    def channels(self) -> int:
        return math.prod(self.shape) // math.prod(self.size)

    def images(self, rows: Array) -> Array:
        """(count, height, width, channels)."""
        if self.channels_first:
            return namespace(rows).moveaxis(rows.reshape(len(rows), *self.shape), 1, 3)
        return rows.reshape(len(rows), *self.size, self.channels)

    def rows(self, pixels: Array) -> Array:
        """(count, height, width) as flat rows, with the same value in each channel."""
        stacked = namespace(pixels).stack([pixels] * self.channels, 1 if self.channels_first else 3)
        return stacked.reshape(len(pixels), math.prod(self.shape))


def _possible_layouts(values: int) -> Iterator[Layout]:
    for channels in (1, 3):
        pixels, left_over = divmod(values, channels)
        if not left_over and _FEWEST_FLAT_PIXELS <= pixels <= _MOST_PIXELS:
            for height in range(math.isqrt(pixels // 2), math.isqrt(2 * pixels) + 1):
                if pixels % height == 0:
                    size = (height, pixels // height)
                    yield from map(Layout.of, [size] if channels == 1 else [(3, *size), (*size, 3)])


def flattened_layout(x: NDArray) -> Layout | None:
    """The rows' layout if they are images: neighbours both ways correlate more than far pixels.

    As a table, their smooth background would rank first.
    """
    sample = x[:: max(x.size // _SAMPLED_VALUES, 1)]
    sample = sample / np.maximum(abs(sample).max(axis=0), 1e-300)
    sample = (sample - sample.mean(axis=0)) / np.maximum(sample.std(axis=0), 1e-12)

    def evidence(layout: Layout) -> float:
        images = layout.images(sample)
        below, beside, far = (
            (images * np.roll(images, step, axis)).mean(axis=(0, 3))
            for step, axis in ((1, 1), (1, 2), (layout.size[1] // 2 - 1, 2))
        )
        gains = (below - far, beside - far)
        sure = all(gain.mean() > _STANDARD_ERRORS * gain.std() / math.sqrt(gain.size) for gain in gains)
        return min(gain.mean() for gain in gains) if sure else 0

    found = {layout: evidence(layout) for layout in _possible_layouts(x.shape[1])}
    best = max(found, key=found.__getitem__, default=None)
    if best is None or found[best] <= 0:
        return None
    if best.size[0] != best.size[1]:  # as likely to be days by hours
        raise InputError(
            f"The rows look like flattened images of shape {best.shape}; reshape them so if they are, "
            "or give image_shape=None (--as-table) if they are not."
        )
    return best
