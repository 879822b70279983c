"""What can be asked of Θ = H⁻¹JᵀGJ at one chunk, however its eigenpairs are found."""

from typing import NamedTuple

import torch
from torch import Tensor

from ...input_metrics.frames import Frame
from ...vectors import identity
from .linearisation import Linearisation, MissingDerivative

# Below this many rounding errors of gap, the top eigenvector is not determined.
LEAST_GAP = 64
#: Why a rotation rate is NaN, by the code that comes with it.
REASONS = (
    "",
    "the top eigenvalue is repeated",
    "the metric is zero",
    "the solver did not converge",
    "the model has no second derivatives",
)


class Eigenpairs(NamedTuple):
    """Of Θ/scale, descending, with the vectors in the frame's components."""

    values: Tensor
    vectors: Tensor
    residuals: Tensor


class LocalMetric:
    """In the frame's components, Θ/scale is the symmetric MᵀM, with M = L J E."""

    def __init__(self, at: Linearisation, frame: Frame) -> None:
        self.at, self.frame, self.law = at, frame, at.law
        self.largest_rank = min(self.law.size, frame.dimension)

    def pull(self, w: Tensor) -> Tensor:
        return self.at.pull(w)

    def push(self, v: Tensor) -> Tensor:
        return self.at.push(v)

    def lowered(self, v: Tensor) -> Tensor:
        """g̃ v = JᵀGJ v."""
        return self.pull(self.law.times(self.push(v))) * self.law.scale[:, None, None]

    def matrix(self) -> Tensor:
        """g̃, as (batch, size, size)."""
        point = self.at.point
        units = identity(point[0].numel(), point)
        columns = torch.cat([self.lowered(part) for part in units.split(32, dim=1)], dim=1)
        return (columns + columns.mT) / 2

    def eigenpairs(self, k: int, *, isolate_top: bool = False) -> Eigenpairs:
        """`isolate_top` asks for a top vector that is accurate even if the second value is close."""
        raise NotImplementedError

    def diagonal(self) -> tuple[Tensor, Tensor]:
        """Θ's diagonal and its standard error."""
        raise NotImplementedError

    def trace(self) -> tuple[Tensor, Tensor]:
        """Θ's trace and its standard error."""
        raise NotImplementedError

    def rank(self) -> tuple[Tensor, Tensor]:
        """A lower bound on the numerical rank, and whether it is exact."""
        raise NotImplementedError

    def boundaries(self) -> tuple[Tensor, Tensor, Tensor]:
        """Distances to the nearest boundaries, ascending; their coordinates; and whether all were tried."""
        raise NotImplementedError

    def _resolvent(self, vectors: Tensor, wanted: Tensor) -> Tensor:
        """(λ₁ - MᵀM)⁺ on vectors that are orthogonal to the top one, in the `wanted` rows."""
        raise NotImplementedError

    def spectrum(self, k: int) -> tuple[Tensor, Tensor, Tensor]:
        """Eigenvalues, flat h-unit eigenvectors with their largest component positive, and residuals."""
        values, components, residuals = self.eigenpairs(k)
        vectors = self.frame.vector(components)
        signs = vectors.gather(2, vectors.abs().argmax(dim=2, keepdim=True)).sign()
        return values * self.law.scale[:, None], vectors * signs, residuals * self.law.scale[:, None]

    def gap(self) -> Tensor:
        """(λ₁ - λ₂)/λ₁, which is 0 where Θ vanishes."""
        values = self.eigenpairs(2).values
        second = values[:, 1] if values.shape[1] > 1 else 0
        return torch.where(values[:, 0] == 0, 0, 1 - second / values[:, 0])

    def rotation_rate(self) -> tuple[Tensor, Tensor]:
        """‖(λ₁ - Θ)⁺ H⁻¹ (D_v g̃) v‖, and the index of the reason where it is NaN.

        With constant h, (D_v g̃) v = (D_v J)ᵀ G J v + Jᵀ (D_v G) J v + Jᵀ G (D_v J) v.
        """
        values, components, _ = self.eigenpairs(2, isolate_top=True)
        top, unit = values[:, :1, None].nan_to_num(), components[:, :1].nan_to_num()
        v = self.frame.vector(unit)
        u = self.push(v)
        turning, bending = self.at.second_derivatives(v, self.law.times(u))
        if (christoffels := self.frame.christoffels(v)) is not None:
            bending, turning = bending - self.push(christoffels[0]), turning - top * christoffels[1]
        force = self.frame.components(turning + self.pull(self.law.slope_times(u) + self.law.times(bending)))
        distinct = self.gap() > LEAST_GAP * self.at.rounding
        rate = self._resolvent(force - unit * (force @ unit.mT), distinct)[:, 0].norm(dim=1)
        reason = torch.where(distinct, 3 * rate.isnan(), 1 + (values[:, 0] == 0) + 2 * values[:, 0].isnan())
        return rate.where(distinct, torch.nan), reason

    def rotation_rate_if_possible(self) -> tuple[Tensor, Tensor]:
        try:
            return self.rotation_rate()
        except MissingDerivative:
            unknown = torch.full_like(self.law.scale, torch.nan)
            return unknown, torch.full_like(unknown, len(REASONS) - 1, dtype=torch.int64)


def boundary_distances(margins: Tensor, lengths: Tensor) -> Tensor:
    """(z_top - z_c)/‖∇(z_top - z_c)‖, which is 0 on a tie."""
    reachable = margins.isfinite() & (lengths > 0)
    ratios = margins.where(reachable, 0) / lengths.where(reachable, 1)
    return ratios.where(reachable | (margins == 0), torch.inf)


def numerical_rank(rows: Tensor, rounding: float) -> Tensor:
    """How many singular values stand clear of the rounding errors of a backward pass."""
    rows = rows.detach()
    square = torch.linalg.qr(rows.mT if rows.shape[2] > rows.shape[1] else rows, mode="r").R
    singular = torch.linalg.svdvals(square)
    return (singular > 32 * rounding * singular.norm(dim=1, keepdim=True)).sum(dim=1)
