"""Attacks of a fixed budget ε, which seek the largest KL divergence from the clean output."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor

from ...vectors import dot
from ..batches import Site
from ..local.metric import LocalMetric
from .room import Room

_FIRST_SHARE = 0.6
_RIVALS = 3


class Attack:
    """Each method gives flat points (batch, 1, size)."""

    def __init__(self, site: Site, metric: LocalMetric, room: Room, budget: Tensor, steps: int) -> None:
        self._site, self._metric, self._room, self._budget, self._steps = site, metric, room, budget, steps

    def _kl(self, point: Tensor) -> Tensor:
        return self._metric.law.kl(self._site.scores(point))[:, None, None]

    def _farthest(self, room: Room, steps: Iterable[Tensor]) -> Tensor:
        stacked = torch.cat(list(steps), dim=1)
        with torch.no_grad():
            reached = torch.cat([self._kl(room.point(step)) for step in stacked.split(1, dim=1)], dim=1)
        return stacked.take_along_dim(reached.argmax(dim=1, keepdim=True), dim=1)

    def _either_way(self, metric: LocalMetric, room: Room, budget: Tensor) -> list[Tensor]:
        """An eigenvector has no sign, so both are tried."""
        covector = room.frame.lowered(metric.spectrum(1)[1].nan_to_num())
        return [room.best(sign * covector, budget) for sign in (1, -1)]

    def _along_top(self, metric: LocalMetric, room: Room, budget: Tensor) -> Tensor:
        return room.point(self._farthest(room, self._either_way(metric, room, budget)))

    def spectral(self) -> Tensor:
        """ε along the top eigenvector."""
        return self._along_top(self._metric, self._room, self._budget)

    def two_step(self) -> Tensor:
        """0.6ε along the top eigenvector, then 0.4ε along the one found there."""
        middle = self._along_top(self._metric, self._room, _FIRST_SHARE * self._budget)
        room = self._room.recentred(middle)
        metric = self._site.metric(self._site.shaped(middle), room.frame)
        return self._along_top(metric, room, (1 - _FIRST_SHARE) * self._budget)

    def _toward_rivals(self) -> list[Tensor]:
        """The steps toward the classes that the linearised model reaches soonest."""
        metric = self._metric
        if not self._site.network.head.classifies or metric.law.size == 1:
            return []
        places = metric.boundaries()[1][:, :_RIVALS]
        normals = metric.pull(torch.nn.functional.one_hot(places, metric.law.size).double())
        return [self._room.best(normal, self._budget) for normal in normals.split(1, dim=1)]

    def _kl_and_gradient(self, step: Tensor) -> tuple[Tensor, Tensor]:
        step = step.detach().requires_grad_()
        kl = self._kl(self._room.frame.moved(self._room.centre, step))
        # A saturated softmax has a KL so small that its own gradient would underflow.
        (gradient,) = torch.autograd.grad(kl, step, 1 / kl.detach().abs().clamp(min=1e-300))
        return kl.detach(), gradient.nan_to_num(0, 0, 0)

    def kl(self) -> Tensor:
        """Climbs the KL itself, from the best of the linear attacks.

        Each step heads for the point of the ball that the gradient favours, and goes a share of the way
        that grows after a gain and shrinks after a loss.
        """
        room, budget = self._room, self._budget
        best = self._farthest(room, [*self._either_way(self._metric, room, budget), *self._toward_rivals()])
        top, gradient = self._kl_and_gradient(best)
        share, target = torch.full_like(top, 0.6), room.best(gradient, budget)
        for _ in range(self._steps):
            if (dot(gradient, target - best) <= 1e-6).all():
                break
            trial = room.stretched(best.lerp(target, share), budget)
            reached, slope = self._kl_and_gradient(trial)
            gained = reached > top
            best, top, gradient = (
                trial.where(gained, best),
                reached.where(gained, top),
                slope.where(gained, gradient),
            )
            share = torch.where(gained, 1.2 * share, 0.4 * share).clamp(max=1)
            target = room.best(gradient, budget)
        return room.point(best)


METHODS: dict[str, Callable[[Attack], Tensor]] = {
    "kl": Attack.kl,
    "spectral": Attack.spectral,
    "two-step": Attack.two_step,
}
