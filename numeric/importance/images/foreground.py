"""Foreground is what a position-specific model explains better than a shift-invariant one.

Predictability alone will not do, since a smooth background is the most predictable part of an image. So each
pixel is background, whose looks b are the same at every position, or, with a chance π set by its position and
the object's shape, foreground with looks f. The corners say which of the two is which.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import stats
from scipy.ndimage import gaussian_filter, gaussian_filter1d

from ....geometry import InputError
from ...arrays import Array, like, namespace
from ..gaussians import seeded, softmax
from ..metric import by_chunks
from .appearance import Looks

_SHAPES = 24
_TEMPER = 0.1  # neighbouring pixels are far from independent, so each counts for less
_COHESION = 4.0  # the log odds between all neighbours being foreground and none
_LEVEL = 0.002
_LEAST_EFFECT = 0.2  # in standard deviations


def _sigmoid(x: Array) -> Array:
    return 1 / (1 + namespace(x).exp(-x.clip(min=-60)))


def _logit(p: Array) -> Array:
    return namespace(p).log(p / (1 - p))


def _shape_shares(chances: Array, shapes: NDArray) -> Array:
    logs = chances @ like(_logit(shapes).T, chances) + like(np.log1p(-shapes).sum(axis=1), chances)
    return softmax(_TEMPER * logs, 1)[0]


class Foreground(NamedTuple):
    looks: Looks
    ratios: NDArray  # f/b for each look
    prior: NDArray  # π for each position
    shapes: NDArray  # π for each shape and position

    def evidence(self, images: Array) -> Array:
        """log f/b at each pixel."""
        return namespace(images).log(self.looks.shares(images) @ like(self.ratios, images))

    def chances(self, images: Array) -> Array:
        """(count, height, width): the chance that each pixel is foreground."""
        evidence = self.evidence(images)
        shares = _shape_shares(_sigmoid(evidence + like(_logit(self.prior), images)), self.shapes)
        odds = (evidence + _logit(shares @ like(self.shapes, images))).reshape(images.shape[:3])
        down, across = (like(gaussian_filter1d(np.eye(size), 0.7), images) for size in images.shape[1:3])
        return _sigmoid(odds + _COHESION * (down @ _sigmoid(odds) @ across - 0.5))


def depends_on_position(images: NDArray) -> bool:
    """Whether colour or roughness differs from place to place, both surely and by enough to matter."""
    corner = images[:, :-1, :-1]
    jumps = [np.log((other - corner) ** 2 + 1e-3) for other in (images[:, 1:, :-1], images[:, :-1, 1:])]
    for measure in (corner, corner**2, jumps[0] + jumps[1]):
        smooth = gaussian_filter(measure, (0, *np.array(images.shape[1:3]) / 20, 0), mode="wrap")
        away = smooth - smooth.mean(axis=(1, 2), keepdims=True)
        shift = abs(away.mean(axis=0))
        bar = stats.t.isf(_LEVEL / 6 / shift.size, len(images) - 1) / np.sqrt(len(images) - 1)
        spread = np.maximum(away.std(axis=0), np.sqrt(away.var(axis=0).mean()))
        if (shift > max(bar, _LEAST_EFFECT) * spread + 1e-4).any():
            return True
    return False


def _corners(height: int, width: int) -> NDArray:
    corner = np.zeros((height, width))
    corner[: max(height // 9, 1), : max(width // 9, 1)] = 1
    return np.array([corner, corner[::-1], corner[:, ::-1], corner[::-1, ::-1]])


def _refuse_unless_surrounded(prior: NDArray, found: NDArray) -> None:
    """Sky above ground is position-specific too, but it is not an object on a background."""
    corners = _corners(*prior.shape).reshape(4, -1)
    corners /= corners[0].sum()
    rim = np.concatenate([prior[0], prior[-1], prior[:, 0], prior[:, -1]])
    halves = np.array([[1, -1, 1, -1], [1, 1, -1, -1]]) / 2 @ corners @ found
    total_variation = abs(halves).sum(axis=1).max() / 2
    if (corners @ prior.ravel() > 0.5).sum() >= 2 or rim.mean() > 0.5 or total_variation > 0.6:
        raise InputError(
            "The images' edges do not look alike, so foreground cannot be told from background; "
            "give images of one kind of object, with background around it."
        )


class _Survey(NamedTuple):
    looks: Looks
    found: NDArray  # (positions, looks): how often each look is seen at each position
    unlike: NDArray  # from 0 to 1: how far that is from the background's
    background: NDArray  # the positions most like it


def _surveyed(images: NDArray, background: NDArray, rng: np.random.Generator) -> _Survey:
    looks = Looks.learnt(images, background, rng)
    sums = by_chunks(lambda part: looks.shares(part).sum(axis=0)[None], images, 64 * background.size)
    found = sums.sum(axis=0).reshape(*background.shape, -1) / len(images)
    # With few images, each position borrows from its neighbours.
    found = gaussian_filter(found, np.sqrt(background.size / len(images)) / 3, axes=(0, 1))
    found = found.reshape(background.size, -1)
    distances = abs(found - background.ravel() @ found / background.sum()).sum(axis=1)
    low = np.quantile(distances, 0.02)
    unlike = (distances - low) / (distances.max() - low + 1e-12)
    return _Survey(looks, found, unlike, (unlike < 0.1).reshape(background.shape).astype(float))


def fitted_foreground(images: NDArray, rng: np.random.Generator) -> Foreground:
    from_corners = _surveyed(images, _corners(*images.shape[1:3]).sum(axis=0), rng)
    looks, found, unlike, background = _surveyed(images, from_corners.background, rng)
    behind = background.ravel() @ found / background.sum() + 1e-4
    prior = unlike.clip(0.01, 0.95)
    front = prior**4 @ found / (prior**4).sum() + 1e-5
    for _ in range(30):  # EM for π and f
        claimed = found * np.outer(prior, front) / (np.outer(prior, front) + np.outer(1 - prior, behind))
        prior, front = claimed.sum(axis=1), claimed.sum(axis=0) / claimed.sum() + 1e-5
    prior = prior.clip(0.003, 0.99)
    _refuse_unless_surrounded(prior.reshape(background.shape), found)

    model = Foreground(looks, front / behind, prior, prior[None])
    chances = _sigmoid(by_chunks(model.evidence, images, 64 * background.size) + _logit(prior))
    shares = seeded(chances, int(np.clip(len(images) // 20, 1, _SHAPES)), rng).T
    for _ in range(10):  # EM for the shapes
        model = model._replace(shapes=(shares.T @ chances + 2 * prior) / (shares.sum(axis=0)[:, None] + 2))
        shares = _shape_shares(chances, model.shapes)
    return model
