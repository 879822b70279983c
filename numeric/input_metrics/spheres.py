"""Inputs that lie on a sphere."""

import torch
from torch import Tensor

from ...geometry import InputError
from .frames import Frame, InputMetric


class Tangent(Frame):
    """The tangent space of the sphere through each point, by the reflection that takes it to an axis."""

    def __init__(self, points: Tensor) -> None:
        points = points.flatten(1)[:, None].double()
        self._radius = points.norm(dim=2, keepdim=True)
        if points.shape[2] < 2 or not (self._radius > 0).all():
            raise InputError(
                "An input is zero or has one component, so it is on no sphere; normalise the data."
            )
        super().__init__(points.shape[2] - 1)
        self._normal = points / self._radius
        first = self._normal[..., :1]
        mirror = torch.cat([first + torch.where(first < 0, -1, 1), self._normal[..., 1:]], dim=2)
        self._mirror = mirror / mirror.norm(dim=2, keepdim=True)

    def _reflected(self, vectors: Tensor) -> Tensor:
        return vectors - 2 * (vectors @ self._mirror.mT) * self._mirror

    def vector(self, components: Tensor) -> Tensor:
        return self._reflected(torch.nn.functional.pad(components, (1, 0)))

    def components(self, covector: Tensor) -> Tensor:
        return self._reflected(covector)[..., 1:]

    def christoffels(self, vector: Tensor) -> tuple[Tensor, Tensor]:
        return vector.square().sum(dim=2, keepdim=True) * self._normal / self._radius, torch.zeros_like(
            vector
        )

    def moved(self, point: Tensor, step: Tensor) -> Tensor:
        """Along the great circle."""
        angle = (step.square().sum(dim=2, keepdim=True) + 1e-200).sqrt() / self._radius
        return point * angle.cos() + step * (angle / torch.pi).sinc()

    def carried_to(self, point: Tensor) -> Frame:
        return Tangent(point)


def sphere() -> InputMetric:
    """The round metric of the sphere about 0 through each input. Directions and attacks stay on it.

    >>> from fisherlab.numeric import Pullback
    >>> height = Pullback(lambda x: x[:, 2], input_metric=sphere())
    >>> height.spectrum(torch.tensor([[1.0, 0, 0]])).eigenvalues
    tensor([[0.2500]])
    """
    return InputMetric(Tangent, constant=False)
