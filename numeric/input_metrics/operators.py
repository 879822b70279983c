"""A metric known only by its products H v."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.fft
import torch
from torch import Tensor

from ...geometry import InputError
from ..vectors import identity, noise
from .frames import Dense, Frame, not_positive

# Up to this size the matrix itself is quicker than a polynomial in the operator.
_DENSE_SIZE = 2048
_CONDITIONS = tuple(4.0**power for power in range(2, 12))


def operator_frame(times: Callable[[Tensor], Any], points: Tensor) -> Frame:
    """`times` maps vectors shaped like the points, and of their dtype, to H v."""
    shape, dtype, size = points.shape[1:], points.dtype, points[0].numel()

    def lowered(vectors: Tensor) -> Tensor:
        given = vectors.reshape(-1, *shape).to(dtype, copy=True)
        product = torch.as_tensor(times(given))
        if product.shape != given.shape:
            raise InputError(
                f"The input metric turns shape {tuple(given.shape)} into {tuple(product.shape)}; a function "
                "must return H v. For a metric that varies, give an object with metric_matrix(points)."
            )
        return (product if vectors.requires_grad else product.detach()).to(vectors).reshape(vectors.shape)

    probes = noise((1, 2, size), points, 0).double()
    products = lowered(probes)
    if (
        lowered(probes[:, :1] - 2 * probes[:, 1:]) - products[:, :1] + 2 * products[:, 1:]
    ).norm() > 1e-4 * products.norm():
        raise InputError("The input metric's function is not linear; it must return H v for a fixed H.")
    if size <= _DENSE_SIZE:
        return Dense(lowered(identity(size, probes))[0])
    gram = (probes @ products.mT)[0]
    if not (gram[0, 1] - gram[1, 0]).abs() < 1e-4 * products.norm():
        raise not_positive()
    return _Polynomial(lowered, probes[:, :1], 1e-5 if dtype == torch.float32 else 1e-11)


def largest_eigenvalue(times: Callable[[Tensor], Tensor], start: Tensor, steps: int) -> Tensor:
    """From below, by power iteration, as (batch, vectors, 1)."""
    for _ in range(steps):
        start = times(torch.nn.functional.normalize(start, dim=2, eps=1e-300))
    return start.norm(dim=2, keepdim=True)


class _Polynomial(Frame):
    """E = H^-½ as a Chebyshev series, on an interval that is widened until EHE = I holds on a probe."""

    coupled = True

    def __init__(self, lowered: Callable[[Tensor], Tensor], probe: Tensor, accuracy: float) -> None:
        super().__init__(probe.shape[2])
        self._lowered = lowered
        self._high = 1.2 * float(largest_eigenvalue(lowered, probe, 60))
        if not 0 < self._high < math.inf:
            raise not_positive()
        for condition in _CONDITIONS:
            self._low = self._high / condition
            degree = math.ceil(math.sqrt(condition) * math.log(100 / accuracy) / 2)
            nodes = np.cos(np.pi * (np.arange(degree) + 0.5) / degree)
            values = (self._low + (self._high - self._low) * (nodes + 1) / 2) ** -0.5
            self._coefficients = (scipy.fft.dct(values) / degree).tolist()
            # Each component of the probe is about 1, so even one missed eigenvector shows.
            error = float((self.vector(lowered(self.vector(probe))) - probe).norm())
            if error < min(accuracy * float(probe.norm()) * math.sqrt(condition), 1e-2):
                return
            if not error < 1e3 * float(probe.norm()):
                raise not_positive()
        raise InputError(
            f"The input metric's condition number is above {_CONDITIONS[-1]:.0e}; "
            "add a small multiple of the identity."
        )

    def vector(self, components: Tensor) -> Tensor:
        middle, half = (self._high + self._low) / 2, (self._high - self._low) / 2
        previous, current = components, (self.lowered(components) - middle * components) / half
        total = self._coefficients[0] / 2 * previous
        for coefficient in self._coefficients[1:]:
            total = total + coefficient * current
            previous, current = current, 2 * (self.lowered(current) - middle * current) / half - previous
        return total

    def components(self, covector: Tensor) -> Tensor:
        return self.vector(covector)

    def lowered(self, vector: Tensor) -> Tensor:
        return self._lowered(vector)
