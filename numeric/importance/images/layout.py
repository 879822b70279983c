"""How a row of numbers is laid out as an image."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ....geometry import InputError
from ...arrays import Array, namespace

_SMALLEST_SIDE = 8
_MOST_PIXELS = 256 * 256
_FEWEST_FLAT_PIXELS = 256
_STANDARD_ERRORS = 5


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


def flattened_layout(x: NDArray) -> Layout | None:
    """The rows' layout if they are square images: neighbours both ways correlate more than far pixels."""
    channels = 1 if math.isqrt(x.shape[1]) ** 2 == x.shape[1] else 3
    side = math.isqrt(x.shape[1] // channels)
    if channels * side**2 != x.shape[1] or not _FEWEST_FLAT_PIXELS <= side**2 <= _MOST_PIXELS:
        return None
    sample = x[:: max(len(x) // 500, 1)]
    sample = (sample - sample.mean(axis=0)) / np.maximum(sample.std(axis=0), 1e-300)

    def evidence(layout: Layout) -> float:
        images = layout.images(sample)
        below, beside, far = (
            (images * np.roll(images, step, axis)).mean(axis=(0, 3))
            for step, axis in ((1, 1), (1, 2), (side // 2 - 1, 2))
        )
        return min(side * gain.mean() / (gain.std() + 1e-9) for gain in (below - far, beside - far))

    shapes = [(side, side)] if channels == 1 else [(3, side, side), (side, side, 3)]
    best = max(map(Layout.of, shapes), key=evidence)
    return best if evidence(best) > _STANDARD_ERRORS else None
