"""A diagonal metric on images, from the chance that each pixel is foreground."""

import math

import numpy as np
from numpy.typing import NDArray

from ....geometry import InputError
from ...arrays import Array
from ..metric import DiagonalMetric, by_chunks
from .foreground import depends_on_position, fitted_foreground
from .layout import Layout

_FEWEST_IMAGES = 20
_FITTED_PIXELS = 2_000_000


class ImageMetric(DiagonalMetric):
    """From 1 on the background to 1/ridge on the foreground, over the pixels' variance."""

    def __init__(self, x: NDArray, layout: Layout, ridge: float, rng: np.random.Generator) -> None:
        super().__init__(x.shape[1])
        if len(x) < _FEWEST_IMAGES:
            raise InputError(f"There are {len(x)} distinct images; give at least {_FEWEST_IMAGES}.")
        self.layout, self._ridge = layout, ridge
        sample = x[rng.permutation(len(x))[: max(_FITTED_PIXELS // math.prod(layout.size), 100)]]
        self._centre, self._scale = float(sample.mean()), float(sample.std())
        images = self._images(sample).astype(np.float32)
        self.foreground = fitted_foreground(images, rng) if depends_on_position(images) else None

    def chances(self, x: NDArray) -> NDArray:
        return by_chunks(self._chances, x, 32 * self.dimension)

    def importances(self, x: NDArray) -> NDArray:
        diagonal = by_chunks(self._diagonal, x, 32 * self.dimension)
        return diagonal / diagonal.sum(axis=1, keepdims=True)

    def directions(self, x: NDArray) -> NDArray:
        # A diagonal metric's top eigenvector is a single pixel, which says nothing.
        return np.sqrt(self.importances(x))

    def _images(self, x: Array) -> Array:
        return self.layout.images((x - self._centre) / self._scale)

    def _chances(self, x: Array) -> Array:
        images = self._images(x)
        return 0 * images[..., 0] if self.foreground is None else self.foreground.chances(images)

    def _diagonal(self, x: Array) -> Array:
        return self.layout.rows(1 + (1 / self._ridge - 1) * self._chances(x)) / self._scale**2
