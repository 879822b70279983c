"""The shortest step that changes the prediction."""

import torch
from torch import Tensor

from ...vectors import dot
from ..batches import Site
from ..local.metric import LocalMetric
from .room import Room

_RIVALS = 3
_OVERSHOOT = 1.02
_HALVINGS = 10
# The point must still fool the model when another batch size rounds its logits otherwise.
_SAFETY = 1.001


def smallest_step(site: Site, metric: LocalMetric, room: Room, steps: int) -> tuple[Tensor, Tensor]:
    """Flat points and their distances, which are infinite where none was found.

    For each of the nearest boundaries, the margin is linearised at the current point, and the point moves
    toward the foot of that plane. The best point on the far side is then drawn back to the boundary.
    """
    law, frame = metric.law, room.frame
    distances, places, _ = metric.boundaries()
    best, least = torch.zeros_like(room.centre), torch.full_like(room.centre[..., :1], torch.inf)
    # On a tie the margin is zero, and the step must still be one that floats can take.
    nudge = 16 * metric.at.rounding * frame.norm(room.centre).clamp(min=1e-6)

    def fools(step: Tensor) -> Tensor:
        with torch.no_grad():
            return law.changed(site.scores(room.point(step)))[:, None, None]

    for rival in range(min(_RIVALS, places.shape[1])):
        unit = torch.nn.functional.one_hot(places[:, rival : rival + 1], law.size).double()
        seed, step = law.seeds(unit)[:, 0], torch.zeros_like(best)
        margin, normal = -law.margins().gather(1, places[:, rival : rival + 1])[..., None], metric.pull(unit)
        # Where the model is flat the plane is far too distant, so steps grow gradually.
        limit = torch.minimum(least, 1.5 * distances[:, :1, None].nan_to_num(posinf=0) + nudge)
        for count in range(steps):
            needed = dot(normal, step) - margin.nan_to_num(neginf=0)
            length = dot(normal, frame.raised(normal)).clamp(min=0).sqrt()
            foot = room.shortest(normal, _OVERSHOOT * needed + nudge * length)
            foot = foot * (limit / frame.norm(foot)).nan_to_num(1).clamp(max=1)
            step = step.lerp(
                foot, max(1 / (1 + count / 2), 0.4) if count < steps - 2 else 1.0
            ).requires_grad_()
            scores = site.scores(frame.moved(room.centre, step))
            (normal,) = torch.autograd.grad(scores, step, seed.to(scores.dtype))
            step, normal = step.detach(), normal.nan_to_num(0, 0, 0)
            margin = dot(unit, law.coordinates(scores.detach()[:, None]).nan_to_num(0, 0, 0))
            size = frame.norm(step)
            better = law.changed(scores)[:, None, None] & (size < least)
            best, least = step.where(better, best), size.where(better, least)
            limit = torch.minimum(1.2 * least, 2 * size + nudge)

    low, high = torch.zeros_like(least), torch.ones_like(least)
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        fooled = fools(middle * best)
        low, high = low.where(fooled, middle), middle.where(fooled, high)
    drawn = (_SAFETY * high).clamp(max=1) * best
    best = drawn.where(fools(drawn), best)
    found = fools(best)
    return room.point(best.where(found, 0)), frame.norm(best).where(found, torch.inf)
