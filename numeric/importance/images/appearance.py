"""What a pixel looks like, wherever it stands. Images are (count, height, width, channels)."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...arrays import Array, like, namespace
from ..gaussians import Mixture, fitted, monomials, seeded

_FAINT = 1e-3  # a squared difference that counts as none, where the pixels have variance 1
_SAMPLE = 20_000


def _neighbours(length: int) -> tuple[list[int], list[int]]:
    return [1, *range(length - 1)], [*range(1, length), length - 2]


def descriptions(images: Array, background: NDArray) -> Array:
    """(pixels, features): colour, two kinds of roughness, and contrast with the image's `background`."""
    xp, (_, height, width, _) = namespace(images), images.shape
    beside = [images[:, rows] for rows in _neighbours(height)] + [
        images[:, :, at] for at in _neighbours(width)
    ]
    jumps = [((other - images) ** 2).mean(axis=3, keepdims=True) + _FAINT for other in beside]
    weights = like((background / background.sum())[..., None], images)
    away = images - (weights * images).sum(axis=(1, 2), keepdims=True)
    contrast = away / xp.sqrt((weights * away**2).sum(axis=(1, 2), keepdims=True) + 10 * _FAINT)
    features = [
        images,
        xp.log(sum(jumps)),
        xp.log(jumps[0] * jumps[1] * jumps[2] * jumps[3]),
        xp.arcsinh(contrast),
    ]
    joined = xp.concatenate(features, axis=3)
    return joined.reshape(-1, joined.shape[3])


class Looks(NamedTuple):
    """A soft codebook of pixels' descriptions."""

    background: NDArray
    centre: NDArray
    scale: NDArray
    codebook: Mixture

    @classmethod
    def learnt(cls, images: NDArray, background: NDArray, rng: np.random.Generator) -> "Looks":
        described = descriptions(images[:500], background)
        sample = described[rng.integers(len(described), size=_SAMPLE)]
        centre, scale = sample.mean(axis=0), sample.std(axis=0) + 1e-3
        sample = (sample - centre) / scale
        shares = seeded(sample, int(np.clip(len(images) // 4, 8, 48)), rng)
        return cls(
            background, centre, scale, fitted(monomials(sample), shares, 0.02 * np.eye(len(centre)), 10)
        )

    def shares(self, images: Array) -> Array:
        """(count, height × width, looks), summing to 1 over the looks."""
        described = (descriptions(images, self.background) - like(self.centre, images)) / like(
            self.scale, images
        )
        shape = (len(images), self.background.size, len(self.codebook.means))
        return self.codebook.responsibilities(described).reshape(shape)
