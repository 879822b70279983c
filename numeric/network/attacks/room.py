"""Where an attack may go: steps from a centre that are short in h and stay within bounds."""

from typing import Any

import torch
from torch import Tensor

from ....geometry import InputError
from ...input_metrics.frames import Frame
from ...input_metrics.operators import largest_eigenvalue
from ...input_metrics.spheres import Tangent
from ...vectors import dot, noise, ratio
from ..batches import Site
from ..models.inputs import as_tensor

_NEWTON_STEPS = 30
_REFINEMENTS = 100


class Room:
    """Steps are float64 (batch, 1, size), and budgets (batch, 1, 1). Points are given in `dtype`."""

    def __init__(
        self, frame: Frame, centre: Tensor, box: tuple[Tensor, Tensor] | None, dtype: torch.dtype
    ) -> None:
        self.frame, self.centre, self.box, self._dtype = frame, centre, box, dtype
        self._stiffness: Tensor | None = None

    @classmethod
    def around(cls, site: Site, frame: Frame, bounds: Any, total: int) -> "Room":
        """`bounds` is (low, high), each of which broadcasts to one input or to all `total`."""
        start = site.chunk.point.detach()
        start = start if site.chunk.layer else site.given.to(start.device)
        centre, dtype = start.flatten(1)[:, None].double(), torch.promote_types(start.dtype, torch.float32)
        if bounds is None:
            return cls(frame, centre, None, dtype)
        if isinstance(frame, Tangent):
            raise InputError("Attacks on a sphere stay on it, and take no bounds; leave them out.")
        try:
            low, high = (
                as_tensor(side * torch.inf if end is None else end, "The bounds")
                .to(start)
                .expand(total, *start.shape[1:])[site.rows]
                .reshape(centre.shape)
                .double()
                for side, end in zip((-1, 1), bounds, strict=True)
            )
        except (TypeError, ValueError, RuntimeError):
            raise InputError(
                f"The bounds must be (low, high), each a number or an array "
                f"that broadcasts to {tuple(start.shape[1:])}."
            ) from None
        if not (inside := ((low <= centre) & (centre <= high)).all(dim=2)).all():
            raise InputError(
                f"Input {site.rows.start + int(inside.int().argmin())} lies outside the bounds; "
                "give the bounds in the same scale as the inputs."
            )
        return cls(frame, centre, (low, high), dtype)

    def recentred(self, point: Tensor) -> "Room":
        return Room(self.frame.carried_to(point), point, self.box, self._dtype)

    def point(self, step: Tensor) -> Tensor:
        """Rounded toward the centre, so that rounding does not overspend the budget."""
        exact = self.frame.moved(self.centre, step)
        exact = exact if self.box is None else exact.clamp(*self.box)
        rounded = exact.to(self._dtype)
        beyond = (rounded - self.centre).abs() > (exact - self.centre).abs()
        return rounded.where(~beyond, rounded.nextafter(self.centre.to(self._dtype))).double()

    def _clipped(self, step: Tensor) -> Tensor:
        return step if self.box is None else step.clamp(self.box[0] - self.centre, self.box[1] - self.centre)

    def stretched(self, direction: Tensor, budget: Tensor) -> Tensor:
        """clip(t × direction) of length `budget`: what clipping takes off is spent elsewhere."""
        reach = ratio(budget, self.frame.norm(direction))
        if self.box is None:
            return reach * direction
        for _ in range(_NEWTON_STEPS):
            step = self._clipped(reach * direction)
            free = direction.where(step == reach * direction, 0)
            held, lowered = step - reach * free, self.frame.lowered(free)
            # The squared length is a t² + 2b t + c until another component meets a bound.
            a, b, c = dot(free, lowered), dot(held, lowered), self.frame.norm(held) ** 2 - budget**2
            better = (((b * b - a * c).clamp(min=0).sqrt() - b) / a).where(a > 0, reach).clamp(min=0)
            if ((better - reach).abs() <= 1e-9 * reach).all():
                break
            reach = better
        step = self._clipped(reach * direction)
        return step * ratio(budget, self.frame.norm(step)).clamp(max=1)

    def best(self, covector: Tensor, budget: Tensor) -> Tensor:
        """The step within the budget that maximises ⟨covector, step⟩."""
        direction = self.frame.raised(covector)
        step = self.stretched(direction, budget)
        if self.box is None or not self.frame.coupled:
            return step
        free = direction * ratio(budget, self.frame.norm(direction))
        if torch.equal(self._clipped(free), free):
            return free
        refined = self._refined(covector, step, budget)
        return refined.where(dot(covector, refined) > dot(covector, step), step)

    def _refined(self, covector: Tensor, step: Tensor, budget: Tensor) -> Tensor:
        """Where h couples components, clipping is not the best way into the box.

        This is accelerated projected descent on ½h(δ, δ) - t⟨covector, δ⟩, with t steered to the budget.
        """
        diagonal = self.frame.diagonal
        if self._stiffness is None:
            start = noise(step.shape[1:], step, 0).expand_as(step)
            self._stiffness = 1.2 * largest_eigenvalue(
                lambda v: self.frame.lowered(v / diagonal**0.5) / diagonal**0.5, start, 20
            )
        ahead, rate = step, 1 / (self._stiffness * diagonal)
        weight = ratio(budget**2, dot(covector, step))
        for count in range(_REFINEMENTS):
            previous, step = (
                step,
                self._clipped(ahead - rate * (self.frame.lowered(ahead) - weight * covector)),
            )
            ahead = step + count / (count + 3) * (step - previous)
            if count % 10 == 9:
                weight = weight * ratio(budget, self.frame.norm(step)).clamp(0.5, 2)
        return self.stretched(step, budget)

    def shortest(self, covector: Tensor, gain: Tensor) -> Tensor:
        """The shortest step with ⟨covector, step⟩ = gain, or the nearest to it that the bounds allow."""
        direction = self.frame.raised(covector)
        reach = ratio(gain.clamp(min=0), dot(covector, direction))
        if self.box is None:
            return reach * direction
        for _ in range(_NEWTON_STEPS):
            step = self._clipped(reach * direction)
            slope = dot(covector, direction.where(step == reach * direction, 0))
            more = ratio(gain - dot(covector, step), slope).clamp(min=0)
            if (more <= 1e-9 * reach).all():
                break
            reach = reach + more
        step = self._clipped(reach * direction)
        for _ in range(2 * self.frame.coupled):
            step = self.best(covector, self.frame.norm(step))
            step = step * ratio(gain, dot(covector, step)).clamp(0, 1)
        return step
