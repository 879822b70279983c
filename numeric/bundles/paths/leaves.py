"""Walks along a leaf of the kernel foliation, on which the output stays put."""

import math
from typing import Any

import torch
from torch import Tensor

from ....geometry import InputError
from ...network.arguments import bounded, small
from ...network.attacks.room import Room
from ...network.batches import Keywords, Network, Options, Site
from ...network.models.inputs import as_tensor
from ...network.results import noted
from ...vectors import dot, ratio
from ..fibres import Fibre, each_chunk, flat
from .lines import displacement, moved, on_sphere, targets

# Fewer steps than this could jump from one part of a leaf to another.
_LEAST_STEPS = 32
_CORRECTIONS = 8
_REFITS = 6
# A corrector that gains less than this on an iteration needs a new Jacobian.
_SLOW = 0.4


def leaf(
    network: Network,
    x: Any,
    toward: Any,
    steps: int,
    bounds: Any,
    tolerance: Any,
    keywords: Keywords,
    options: Options,
) -> Any:
    steps, tolerance, inputs = (
        bounded(steps, "steps"),
        small(tolerance, "tolerance"),
        as_tensor(x, "The inputs"),
    )

    def walked(site: Site) -> list[Tensor]:
        path, *notes = _Walk(
            site, targets(site, toward, inputs, "toward"), tolerance, bounds, len(inputs)
        ).run(steps)
        return [path.unflatten(2, site.plan.shape), *notes]

    path, progress, drift = each_chunk(network, x, keywords, options, walked, 2 * steps)
    return noted(path, progress=progress, drift=drift)


class _Walk:
    """Descends the distance to the target: a step in the kernel, then Newton's method back onto the leaf.

    Every point is held to the first one's output, so errors do not add up.
    """

    def __init__(self, site: Site, target: Tensor, tolerance: float | None, bounds: Any, total: int) -> None:
        self._site, self._target, self._first = site, target, Fibre(site)
        if bounds is not None and (self._first.frame.coupled or on_sphere(site)):
            raise InputError("A leaf keeps to bounds only where h is diagonal; leave them out.")
        self._box = Room.around(site, self._first.frame, bounds, total).box
        self._scores = self._scores_at(self._first.point)
        self._whole = self._distance(self._first.point)
        rounding = self._first.at.rounding
        tolerance = tolerance or max(1e-7, 800 * rounding)
        # An output that barely moves over the whole distance must be held all the more tightly.
        swing = self._first.svd[1][:, :1, None] * self._whole
        # A model rules a class out with a logit far below the rest.
        self._possible = self._scores > self._scores.amax(dim=3, keepdim=True) - 1e4
        counted = self._possible | (not site.chunk.head.classifies)
        largest = self._scores.abs().where(counted, 0).amax(dim=(2, 3))[..., None]
        self._allowed = (tolerance * swing.clamp(max=1).where(swing > 0, 1)).maximum(8 * rounding * largest)

    def _scores_at(self, point: Tensor) -> Tensor:
        with torch.no_grad():
            return self._site.scores(point).double()[:, None]

    def _distance(self, point: Tensor) -> Tensor:
        return self._first.frame.norm(displacement(self._site, point, self._target))

    def _downhill(self, fibre: Fibre) -> Tensor:
        """The kernel's part of the gradient of -½ distance², in the frame's components."""
        covector = self._first.frame.lowered(displacement(self._site, fibre.point, self._target))
        return (gradient := fibre.frame.components(covector)) - fibre.projected(gradient)

    def _moved(self, fibre: Fibre, point: Tensor, step: Tensor) -> Tensor:
        """Within the bounds, the free components make up for what clipping does to the output."""
        end = moved(fibre.frame, point, step)
        if self._box is None:
            return end
        rows, shifted = fibre.horizontal, end
        for _ in range(_REFITS):
            clipped = shifted.clamp(*self._box)
            lost = fibre.components(end - clipped) @ rows.mT
            if (lost.norm(dim=2, keepdim=True) <= 1e-6 * fibre.frame.norm(step)).all():
                break
            gram = (rows * (clipped == shifted)) @ rows.mT
            shifted = shifted + fibre.frame.vector(
                lost @ torch.linalg.pinv(gram, rtol=1e-8, hermitian=True) @ rows
            )
        return shifted.clamp(*self._box)

    def _corrected(self, fibre: Fibre, point: Tensor, wanted: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The point brought onto the leaf, the change in the scores there, and whether that worked."""
        before, attempts = torch.full_like(self._whole, torch.inf), 0
        while True:
            point = flat(self._site.shaped(point))
            change = (self._scores_at(point) - self._scores).nan_to_num(0)
            error = self._contrasts(fibre, change).abs().amax(dim=2, keepdim=True)
            off = error > self._allowed
            wanted = wanted & off & (error < 4 * before)
            if attempts == _CORRECTIONS or not wanted.any():
                return point, change, ~off
            if (wanted & (error > _SLOW * before)).any():
                fibre = Fibre(self._site, point)
            step = fibre.frame.vector(fibre.undoing(self._contrasts(fibre, change)))
            reach = ratio(self._whole / _LEAST_STEPS, fibre.frame.norm(step)).clamp(max=1)
            point, before = self._moved(fibre, point, -step * reach * wanted), error
            attempts += 1

    @staticmethod
    def _contrasts(fibre: Fibre, change: Tensor) -> Tensor:
        return fibre.outputs.contrasts(fibre.law.coordinates(change))

    def run(self, steps: int) -> tuple[Tensor, Tensor, Tensor]:
        """The path, the share of the distance that it closes, and the largest change in a centred score."""
        fibre, stride = self._first, math.ceil(_LEAST_STEPS / steps)
        path, marks = fibre.point.repeat(1, steps + 1, 1), torch.arange(steps + 1).to(fibre.point)[:, None]
        left, trust = torch.full_like(self._whole, stride * steps), self._whole
        curvature, drift = torch.ones_like(trust), torch.zeros_like(trust)
        downhill, distance = self._downhill(fibre), self._whole
        least = self._whole * max(1e-6, 100 * fibre.at.rounding)
        while (going := (left > 0) & (trust > least) & (dot(downhill, downhill) > least**2)).any():
            slope = downhill.norm(dim=2, keepdim=True)
            # An even share of what remains, but not past the nearest point as the curvature predicts it.
            ahead = (slope / curvature).minimum(4 * self._whole)
            length = (ahead.maximum(distance) / left).minimum(ahead).minimum(trust)
            length = length.minimum(self._whole * 8 / _LEAST_STEPS).where(going, 0)
            step = fibre.frame.vector(ratio(downhill * length, slope))
            point, change, landed = self._corrected(fibre, self._moved(fibre, fibre.point, step), going)
            near = fibre.frame.norm(point - fibre.point) <= 3 * length
            good = going & landed & near & (self._distance(point) < distance)
            trust = (2 * trust).where(good, length / 4).where(going, trust)
            if not good.any():
                continue
            fibre, left = Fibre(self._site, point.where(good, fibre.point)), left - good.double()
            path = fibre.point.where(good & (marks * stride >= stride * steps - left), path)
            drift = self._centred(change).maximum(drift).where(good, drift)
            downhill, distance = self._downhill(fibre), self._distance(fibre.point)
            bent = (slope - dot(fibre.components(step), downhill) / length) / length
            curvature = bent.clamp(min=1e-3).where(good, curvature)
        return path, (1 - distance / self._whole).nan_to_num(1).flatten(), drift.flatten()

    def _centred(self, change: Tensor) -> Tensor:
        if self._site.chunk.head.classifies:
            mean = (change * self._possible).sum(dim=3, keepdim=True) / self._possible.sum(
                dim=3, keepdim=True
            )
            change = (change - mean) * self._possible
        return change.abs().amax(dim=(2, 3))[..., None]
