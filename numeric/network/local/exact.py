"""With few outputs, Θ is held as its thin factor, from one backward pass for each."""

from functools import cached_property

import torch
from torch import Tensor

from ...input_metrics.frames import Frame
from ...vectors import identity, product, unit_rows
from .linearisation import Linearisation
from .metric import Eigenpairs, LocalMetric, boundary_distances, numerical_rank

_FAINT = 1e-7


class Exact(LocalMetric):
    """`jacobian` is J as (batch, outputs, inputs), and `root` is L."""

    def __init__(self, at: Linearisation, frame: Frame) -> None:
        super().__init__(at, frame)
        units = identity(self.law.size, self.law.scale)
        self.jacobian, self.root = at.pull(units), self.law.root_transposed(units)
        self._framed = frame.components(self.jacobian)

    def pull(self, w: Tensor) -> Tensor:
        return w @ self.jacobian

    def push(self, v: Tensor) -> Tensor:
        return v @ self.jacobian.mT

    def matrix(self) -> Tensor:
        factor = self.root @ self.jacobian
        return factor.mT @ factor * self.law.scale[:, None, None]

    @cached_property
    def _factor(self) -> Tensor:
        """M, or a square matrix with the same MᵀM."""
        factor = product(self.root, self._framed)
        return torch.linalg.qr(factor).R if factor.shape[1] > factor.shape[2] else factor

    @cached_property
    def _gram(self) -> tuple[Tensor, Tensor]:
        """The eigenvalues and eigenvectors of M Mᵀ, descending."""
        values, vectors = torch.linalg.eigh(-(self._factor @ self._factor.mT))
        return values.clamp(max=0).abs(), vectors

    def eigenpairs(self, k: int, *, isolate_top: bool = False) -> Eigenpairs:
        values, left = self._gram
        faint = values[:, :k][:, -1] < _FAINT * values[:, 0]
        if faint.any():
            # M's rows fall off in size, which lets its SVD find even the tiny eigenvalues that eigh loses.
            _, singular, right = torch.linalg.svd(self._factor[faint].mT, full_matrices=False)
            values, left = values.index_put((faint,), singular**2), left.index_put((faint,), right.mT)
        # Orthonormalising also completes the basis where the rank runs out.
        vectors = torch.linalg.qr(product(left[..., :k].mT, self._factor).mT).Q.mT
        return Eigenpairs(values[:, :k], vectors, torch.zeros_like(values[:, :k]))

    def _resolvent(self, vectors: Tensor, wanted: Tensor) -> Tensor:
        """Off the top vector, (λ₁ - MᵀM)⁻¹ = (1 + Mᵀ (λ₁ - M Mᵀ)⁻¹ M)/λ₁, which covers the kernel too."""
        values, left = self._gram
        values, others = values[:, None], left[..., 1:]
        shares = vectors @ self._factor.mT @ others / (values[..., :1] - values[..., 1:])
        return (vectors + shares @ others.mT @ self._factor) / values[..., :1]

    def diagonal(self) -> tuple[Tensor, Tensor]:
        factor = self.root @ self.jacobian
        diagonal = (factor * self.frame.raised(factor)).sum(dim=1) * self.law.scale[:, None]
        return diagonal, torch.zeros_like(diagonal)

    def trace(self) -> tuple[Tensor, Tensor]:
        trace = self._factor.square().sum(dim=(1, 2)) * self.law.scale
        return trace, torch.zeros_like(trace)

    def rank(self) -> tuple[Tensor, Tensor]:
        """From the unweighted contrasts, so that a saturated softmax is no drop in rank."""
        rank = numerical_rank(unit_rows(self.root) @ self._framed, self.at.rounding)
        return rank, torch.ones_like(rank, dtype=torch.bool)

    def boundaries(self) -> tuple[Tensor, Tensor, Tensor]:
        distances, places = boundary_distances(self.law.margins(), self._framed.norm(dim=2)).sort(dim=1)
        return distances, places, torch.ones_like(places[:, 0], dtype=torch.bool)
