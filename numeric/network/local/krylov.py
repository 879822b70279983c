"""Solvers for a batch of symmetric operators that are known by their products."""

from collections.abc import Callable

import torch
from torch import Tensor

from ...vectors import dot, noise, unit_rows

Product = Callable[[Tensor], Tensor]


class Subspace:
    """Block Lanczos with thick restarts: an orthonormal `basis` (batch, vectors, size) and its `images`.

    A block of k finds an eigenvalue as often as it is repeated, up to k times, which one vector cannot.
    """

    def __init__(self, times: Product, start: Tensor) -> None:
        self._times, self.block, self._steps = times, start.shape[1], 0
        self.basis = self.images = start[:, :0]
        self._append(self._orthonormal(start))

    @property
    def complete(self) -> bool:
        return self.basis.shape[1] == self.basis.shape[2]

    def outside(self, vectors: Tensor) -> Tensor:
        return vectors - vectors @ self.basis.mT @ self.basis

    def advance(self, limit: int) -> None:
        """One more block. A basis that would pass the limit first shrinks to its better half."""
        fresh = self._orthonormal(self.images[:, -self.block :])
        if self.basis.shape[1] + self.block > limit:
            _, self.basis, self.images = self.ritz(limit // 2)
        self._append(fresh)

    def _orthonormal(self, vectors: Tensor) -> Tensor:
        vectors = unit_rows(vectors[:, : self.basis.shape[2] - self.basis.shape[1]])
        fresh, triangle = torch.linalg.qr(self.outside(vectors).mT)
        fresh, spent = fresh.mT, triangle.diagonal(dim1=1, dim2=2).abs()[..., None] < 1e-13
        if spent.any():
            # The operator's range is used up, so any new direction will do.
            fresh = fresh.where(
                ~spent, self.outside(unit_rows(noise(fresh.shape[1:], fresh, 9 + self._steps)))
            )
        return torch.linalg.qr(self.outside(fresh).mT).Q.mT

    def _append(self, fresh: Tensor) -> None:
        self.basis = torch.cat([self.basis, fresh], dim=1)
        self.images = torch.cat([self.images, self._times(fresh)], dim=1)
        self._steps += 1

    def ritz(self, k: int) -> tuple[Tensor, Tensor, Tensor]:
        """The top k Ritz values, their vectors, and the vectors' images."""
        small = self.basis @ self.images.mT
        values, mixing = torch.linalg.eigh(-(small + small.mT) / 2)
        mixing = mixing[..., :k].mT
        return values[:, :k].clamp(max=0).abs(), mixing @ self.basis, mixing @ self.images


def conjugate_gradients(
    times: Product, guess: Product, right: Tensor, tolerance: float, steps: int
) -> Tensor:
    """Solves times(x) = right, with `guess` near the inverse. Rows that do not converge are NaN."""
    solution, residual, direction = torch.zeros_like(right), right, guess(right)
    size = dot(residual, direction)
    for _ in range(steps):
        # guess(residual) is about the error that is left in the solution.
        active = guess(residual).norm(dim=2, keepdim=True) > tolerance * solution.norm(dim=2, keepdim=True)
        if not active.any():
            return solution
        direction = direction.where(active, 0)
        image = times(direction)
        step = (size / dot(direction, image)).where(active, 0)
        solution, residual = solution + step * direction, residual - step * image
        improved = guess(residual)
        size, previous = dot(residual, improved), size
        direction = improved + (size / previous).where(active, 0) * direction
    return solution.where(~active, torch.nan)  # type: ignore
