"""A metric under which rough changes of an image are long."""

import math
from functools import partial
from numbers import Real

import torch
from torch import Tensor

from ...geometry import InputError
from .frames import Frame, InputMetric


class _Cosines(Frame):
    """The Laplacian with reflecting edges is diagonal in the cosine basis of each axis."""

    coupled = True

    def __init__(self, points: Tensor, length: float, axes: int) -> None:
        if points.ndim <= axes:
            raise InputError(
                f"The inputs have shape {tuple(points.shape[1:])}, so they are not images; "
                "reshape them, or use smoothness(axes=1) for signals."
            )
        super().__init__(points[0].numel())
        self._shape, self._bases = points.shape[1:], []
        self._values = torch.ones((), dtype=torch.float64, device=points.device)
        for size in points.shape[-axes:]:
            places = torch.arange(size, dtype=torch.float64, device=points.device)
            frequencies = places * torch.pi / size
            self._bases.append(
                torch.nn.functional.normalize(((places + 0.5)[:, None] * frequencies).cos(), dim=0)
            )
            self._values = self._values[..., None] + (2 * length * (frequencies / 2).sin()) ** 2

    def _transformed(self, images: Tensor, *, back: bool) -> Tensor:
        for basis in self._bases:
            images = images.movedim(-len(self._bases), -1) @ (basis.T if back else basis)
        return images

    def _times_power(self, vectors: Tensor, power: float) -> Tensor:
        weights = self._transformed(vectors.unflatten(2, self._shape), back=False)
        return self._transformed(weights * self._values**power, back=True).flatten(2)

    def vector(self, components: Tensor) -> Tensor:
        return self._times_power(components, -0.5)

    def components(self, covector: Tensor) -> Tensor:
        return self._times_power(covector, -0.5)

    def lowered(self, vector: Tensor) -> Tensor:
        return self._times_power(vector, 1)


def smoothness(length: float = 2.0, axes: int = 2) -> InputMetric:
    """h(v, v) = ‖v‖² + length² ‖∇v‖², with differences of neighbours along the last `axes` axes.

    Changes that are finer than `length` pixels are long, so directions and attacks come out smooth.

    >>> stripes = torch.tensor([[[1.0, -1], [1, -1]]], dtype=torch.float64)
    >>> round(smoothness(1).at(stripes).norm(stripes.view(1, 1, 4)).item() ** 2, 9)
    12.0
    """
    if (
        not isinstance(length, Real)
        or not 0 <= float(length) < math.inf
        or not isinstance(axes, int)
        or axes < 1
    ):
        raise InputError(
            f"smoothness got length {length!r} and axes {axes!r}; give pixels ≥ 0 and a count ≥ 1."
        )
    return InputMetric(partial(_Cosines, length=length, axes=axes))
