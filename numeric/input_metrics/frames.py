"""A metric h as an orthonormal frame E, with EᵀHE = I. In its components, everything is Euclidean."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from ...geometry import InputError


class Frame:
    """The Euclidean frame. Vectors and covectors are float64 (batch, vectors, size), with inputs flat."""

    #: Whether H has entries off its diagonal, and roughly the diagonal's size.
    coupled = False
    diagonal: Any = 1.0

    def __init__(self, size: int) -> None:
        self.dimension = size

    def vector(self, components: Tensor) -> Tensor:
        """E a."""
        return components

    def components(self, covector: Tensor) -> Tensor:
        """Eᵀ c."""
        return covector

    def lowered(self, vector: Tensor) -> Tensor:
        """H v."""
        return vector

    def raised(self, covector: Tensor) -> Tensor:
        """H⁻¹ c."""
        return self.vector(self.components(covector))

    def norm(self, vector: Tensor) -> Tensor:
        """√h(v, v), with the last axis kept."""
        return (vector * self.lowered(vector)).sum(dim=2, keepdim=True).clamp(min=0).sqrt()

    def christoffels(self, vector: Tensor) -> tuple[Tensor, Tensor] | None:
        """Γ(v, v) and the covector h(v, Γ(v, ·)), for one vector an input; None where h is constant."""
        return None

    def moved(self, point: Tensor, step: Tensor) -> Tensor:
        return point + step

    def carried_to(self, point: Tensor) -> "Frame":
        """The frame that measures a further step of an attack, taken from `point`."""
        return self


class Diagonal(Frame):
    def __init__(self, diagonal: Tensor) -> None:
        if not (diagonal.isfinite() & (diagonal > 0)).all():
            raise InputError("The input metric's diagonal must be positive and finite; correct its entries.")
        super().__init__(diagonal.shape[-1])
        self.diagonal, self._lengths = diagonal, diagonal.rsqrt()

    def vector(self, components: Tensor) -> Tensor:
        return components * self._lengths

    def components(self, covector: Tensor) -> Tensor:
        return covector * self._lengths

    def lowered(self, vector: Tensor) -> Tensor:
        return vector * self.diagonal


class Dense(Frame):
    """One matrix (n, n), or one for each input, with E the inverse of its Cholesky factor."""

    coupled = True

    def __init__(self, matrix: Tensor) -> None:
        super().__init__(matrix.shape[-1])
        self.diagonal = matrix.diagonal(dim1=-2, dim2=-1)[..., None, :]
        self._matrix = (matrix + matrix.mT) / 2
        self._lower, failed = torch.linalg.cholesky_ex(self._matrix)
        skew = (matrix - matrix.mT).abs() > 1e-4 * (self.diagonal * self.diagonal.mT).sqrt()
        if failed.any() or skew.any() or not matrix.isfinite().all():
            raise not_positive()

    def _solved(self, factor: Tensor, rows: Tensor, *, upper: bool) -> Tensor:
        # One shared factor is solved once for all rows; broadcasting would copy it for each input.
        flat = rows.flatten(0, 1) if factor.ndim == 2 else rows
        return torch.linalg.solve_triangular(factor, flat, upper=upper, left=False).reshape(rows.shape)

    def vector(self, components: Tensor) -> Tensor:
        return self._solved(self._lower, components, upper=False)

    def components(self, covector: Tensor) -> Tensor:
        return self._solved(self._lower.mT, covector, upper=True)

    def lowered(self, vector: Tensor) -> Tensor:
        return vector @ self._matrix


def not_positive() -> InputError:
    return InputError(
        "The input metric is not symmetric and positive definite; "
        "if it is singular, add a small multiple of the identity."
    )


@dataclass
class InputMetric:
    """`frame` makes the frame at points (batch, ...). A constant one is made once for each shape."""

    frame: Callable[[Tensor], Frame]
    constant: bool = True
    #: Whether each input has a matrix of its own.
    dense: bool = False
    _made: dict[Any, Frame] = field(default_factory=dict, repr=False)

    def at(self, points: Tensor) -> Frame:
        if not self.constant:
            return self.frame(points)
        key = points.shape[1:], points.dtype, points.device
        if key not in self._made:
            self._made[key] = self.frame(points.detach())
        return self._made[key]
