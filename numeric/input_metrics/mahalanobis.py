"""A metric under which changes that the data never make are long."""

from functools import partial
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from ...geometry import InputError
from ..network.models.inputs import as_batch
from .frames import Frame, InputMetric

# A constant column gets this share of the smallest other deviation, so that it hardly moves.
_CONSTANT = 1e-3


class _Whitening(Frame):
    """E = S R^½, with S the deviations, and R = `floor` I plus a part of low rank along `axes`."""

    coupled = True

    def __init__(
        self, deviations: Tensor, axes: Tensor, values: Tensor, floor: float, points: Tensor
    ) -> None:
        if points[0].numel() != len(deviations):
            raise InputError(
                f"The covariance is of {len(deviations)} values, but an input has {points[0].numel()}; "
                "take it from data of the same shape."
            )
        super().__init__(len(deviations))
        self._deviations, self._axes, self._values = (t.to(points.device) for t in (deviations, axes, values))
        self._floor, self.diagonal = floor, self._deviations**-2

    def _times_power(self, vectors: Tensor, power: float) -> Tensor:
        rest = self._floor**power
        return rest * vectors + (vectors @ self._axes * (self._values**power - rest)) @ self._axes.T

    def vector(self, components: Tensor) -> Tensor:
        return self._deviations * self._times_power(components, 0.5)

    def components(self, covector: Tensor) -> Tensor:
        return self._times_power(self._deviations * covector, 0.5)

    def lowered(self, vector: Tensor) -> Tensor:
        return self._times_power(vector / self._deviations, -1) / self._deviations


def covariance(data: Any, shrinkage: float = 0.01) -> InputMetric:
    """The Mahalanobis metric of some inputs: H⁻¹ = (1 - shrinkage) Σ + shrinkage diag Σ.

    A step of length 1 is one standard deviation, whatever the columns' units.

    >>> data = torch.tensor([[0.0, 0], [2, 0], [0, 20], [2, 20], [1, 10]], dtype=torch.float64)
    >>> round(covariance(data).at(data).norm(data.new_tensor([[[0, 10]]])).item(), 9)
    1.0
    """
    rows = as_batch(data).detach().flatten(1).double()
    if not isinstance(shrinkage, Real) or not 0 < float(shrinkage) <= 1:
        raise InputError(f"The shrinkage is {shrinkage!r}; give a share above 0 and at most 1.")
    varies = (rows != rows[0]).any(dim=0)
    if not varies.any():
        raise InputError("The data have no variance; give at least two different inputs.")
    deviations = rows.std(dim=0)
    deviations = deviations.where(varies, _CONSTANT * deviations[varies].min())
    standard = (rows - rows.mean(dim=0)) * varies / deviations / (len(rows) - 1) ** 0.5
    if len(rows) > rows.shape[1]:
        variances, axes = torch.linalg.eigh(standard.T @ standard)
    else:
        axes, singular, _ = torch.linalg.svd(standard.T, full_matrices=False)
        variances = singular**2
    values = (1 - shrinkage) * variances.clamp(min=0) + shrinkage
    return InputMetric(partial(_Whitening, deviations, axes, values, shrinkage))
