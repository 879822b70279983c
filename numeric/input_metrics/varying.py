"""A metric that depends on the input."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.functional import jvp, vjp

from ...geometry import InputError
from .frames import Dense, Diagonal, Frame


class Varying(Frame):
    """From an object with `metric_diagonal(points)` or `metric_matrix(points)` in torch operations."""

    def __init__(self, metric: Any, points: Tensor) -> None:
        self._metric, self._points = metric, points.flatten(1).double()
        super().__init__(self._points.shape[1])
        self.coupled = not hasattr(metric, "metric_diagonal")
        self._here = (Dense if self.coupled else Diagonal)(self._values(self._points))
        self.diagonal = self._here.diagonal

    def _values(self, points: Tensor) -> Tensor:
        values = (self._metric.metric_matrix if self.coupled else self._metric.metric_diagonal)(points)
        wanted = (*points.shape, *points.shape[1:] * self.coupled)
        if not isinstance(values, Tensor) or values.shape != wanted:
            raise InputError(
                f"For points {tuple(points.shape)}, the input metric must give a tensor {wanted}."
            )
        values = (values if points.requires_grad else values.detach()).to(points)
        return values if self.coupled else values[:, None]

    def vector(self, components: Tensor) -> Tensor:
        return self._here.vector(components)

    def components(self, covector: Tensor) -> Tensor:
        return self._here.components(covector)

    def lowered(self, vector: Tensor) -> Tensor:
        return self._here.lowered(vector)

    def christoffels(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        """h(v, Γ(v, ·)) = ½ ∇h(v, v), and H Γ(v, v) = (∂_v H) v less that."""

        def lowered(points: Tensor) -> Tensor:
            return vector @ self._values(points) if self.coupled else vector * self._values(points)

        graph = self._points.requires_grad
        half: Any = vjp(lowered, self._points, vector / 2, graph)[1]
        return self.raised(jvp(lowered, self._points, vector[:, 0], graph)[1] - half[:, None]), half[:, None]

    def moved(self, point: Tensor, step: Tensor) -> Tensor:
        """In a straight line, which is shortened until it ends within the metric's ranges."""
        belongs = getattr(self._metric, "belongs", None)
        for _ in range(200 if belongs else 0):
            inside = torch.as_tensor(belongs((point + step).detach()))[..., None]  # type: ignore
            if inside.all():
                break
            step = step.where(inside, 0.8 * step)
        return point + step
