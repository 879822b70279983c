"""With many outputs, Θ is known by its products, each a pass forward and one back through the same graph."""

from functools import cached_property

import torch
from torch import Tensor

from ....geometry import AccuracyError
from ...geodesics.failures import OnFailure
from ...input_metrics.frames import Frame
from .krylov import Subspace, conjugate_gradients
from .linearisation import Linearisation, noise
from .metric import LEAST_GAP, Eigenpairs, LocalMetric, boundary_distances, numerical_rank, unit_rows

PROBES = 32
_PROBES_AT_ONCE = 8
_RIVALS = 8
_MOST_STEPS = 300
# A space this small is quicker to span than to search.
_SPANNED = 12


def basis_limit(k: int) -> int:
    return max(48, 6 * k)


def probe_signs(size: int, like: Tensor, start: int) -> Tensor:
    """A group of probes w with E[wwᵀ] = I. Signs add no variance where one class dominates."""
    return noise((_PROBES_AT_ONCE, size), like, 100 + start).sign().expand(len(like), -1, -1)


def probe_groups() -> range:
    return range(0, PROBES, _PROBES_AT_ONCE)


def mean_and_error(samples: Tensor) -> tuple[Tensor, Tensor]:
    """Over axis 1."""
    return samples.mean(dim=1), samples.std(dim=1) / samples.shape[1] ** 0.5


class Iterative(LocalMetric):
    """An eigenpair is done when ‖Θv - λv‖ ≤ tolerance × λ, or is at the rounding error of λ₁."""

    def __init__(self, at: Linearisation, frame: Frame, tolerance: float, on_failure: OnFailure) -> None:
        super().__init__(at, frame)
        self._tolerance, self._on_failure = tolerance, on_failure
        self._space: Subspace | None = None
        self._block = 0

    def _times(self, components: Tensor) -> Tensor:
        return self.frame.components(self.pull(self.law.times(self.push(self.frame.vector(components)))))

    def _subspace(self, k: int) -> Subspace:
        """It starts from k vectors of Θ's range, which half a product gives."""
        scale = self.law.scale
        if self._space is None and self.frame.dimension <= _SPANNED:
            units = torch.eye(self.frame.dimension, dtype=scale.dtype, device=scale.device)
            self._space = Subspace(self._times, units.expand(len(scale), -1, -1))
        elif self._space is None or (k > self._block and not self._space.complete):
            draws = noise((k - self._block, self.law.size), scale, 1 + self._block).expand(len(scale), -1, -1)
            start = self.frame.components(self.pull(unit_rows(self.law.times(draws))))
            if self._space is None:
                self._space = Subspace(self._times, start)
            else:
                self._space.extend(start)
            self._block = k
        return self._space

    def eigenpairs(self, k: int, *, isolate_top: bool = False) -> Eigenpairs:
        k = min(k, self.largest_rank)
        space = self._subspace(k)
        for step in range(_MOST_STEPS + 1):
            values, vectors, images = space.ritz(k)
            residuals = images - values[..., None] * vectors
            # What lies within the basis is the products' rounding, which no further step removes.
            fresh, sizes = space.outside(residuals), values.clone()
            if isolate_top and k > 1:
                sizes[:, 0] -= values[:, 1]
            allowed = torch.maximum(self._tolerance * sizes, LEAST_GAP / 8 * self.at.rounding * values[:, :1])
            excess = fresh.norm(dim=2) / allowed.clamp(min=1e-300)
            unfinished = int((excess > 1).sum(dim=1).max())
            if not unfinished or space.complete:
                return Eigenpairs(values, vectors, residuals.norm(dim=2))
            if step < _MOST_STEPS:
                if space.basis.shape[1] + unfinished > basis_limit(k):
                    space.restart(basis_limit(k) // 2)
                space.extend(fresh.take_along_dim(excess.topk(unfinished).indices[..., None], dim=1))
                continue
            failed = self._failed((excess > 1).any(dim=1))[:, None]
            values, vectors = values.where(~failed, torch.nan), vectors.where(~failed[..., None], torch.nan)
            return Eigenpairs(values, vectors, residuals.norm(dim=2))
        raise AssertionError

    def _failed(self, rows: Tensor) -> Tensor:
        if self._on_failure == "raise" and rows.any():
            raise AccuracyError(
                f"The solver did not reach a residual of {self._tolerance:g} in {_MOST_STEPS} steps; "
                'raise the tolerance, or pass on_failure="nan" to keep the other inputs.'
            )
        return rows

    def _resolvent(self, vectors: Tensor, wanted: Tensor) -> Tensor:
        values, known, _ = self._subspace(1).ritz(basis_limit(1) // 2)
        top, unit, others = values[:, :1, None].where(wanted[:, None, None], 1), known[:, :1], known[:, 1:]
        boosts = (top / (top - values[:, None, 1:]) - 1).where(wanted[:, None, None], 0)

        def across(a: Tensor) -> Tensor:
            return a - a @ unit.mT @ unit

        solution = conjugate_gradients(
            lambda a: across(top * a - self._times(a)),
            lambda a: across(a + (a @ others.mT * boosts) @ others) / top,
            across(vectors).where(wanted[:, None, None], 0),
            self._tolerance,
            _MOST_STEPS,
        )
        self._failed(solution.isnan().any(dim=2))
        return solution

    @cached_property
    def _probes(self) -> Tensor:
        """Covectors c = JᵀLᵀw, for which E[ccᵀ] = g̃/scale."""
        signs = (probe_signs(self.law.size, self.law.scale, start) for start in probe_groups())
        return torch.cat([self.pull(self.law.root_transposed(w)) for w in signs], dim=1)

    @cached_property
    def _deflated(self) -> tuple[Tensor, Tensor]:
        """Rows a and b with MᵀM = Σ aaᵀ + E[bbᵀ]: a Nyström part from the basis, and probes of the rest."""
        self.eigenpairs(3)
        space = self._subspace(1)
        values, vectors, images = space.ritz(space.basis.shape[1])
        weights = values.rsqrt().where(values > self.at.rounding**0.5 * values[:, :1], 0)[..., None]
        probes = self.frame.components(self._probes)
        return weights * images, probes - probes @ (weights * vectors).mT @ (weights * images)

    def diagonal(self) -> tuple[Tensor, Tensor]:
        known, probed = ((v := self.frame.vector(rows)) * self.frame.lowered(v) for rows in self._deflated)
        mean, error = mean_and_error(probed)
        return (known.sum(dim=1) + mean) * self.law.scale[:, None], error * self.law.scale[:, None]

    def trace(self) -> tuple[Tensor, Tensor]:
        known, probed = (rows.square().sum(dim=2) for rows in self._deflated)
        mean, error = mean_and_error(probed)
        return (known.sum(dim=1) + mean) * self.law.scale, error * self.law.scale

    def rank(self) -> tuple[Tensor, Tensor]:
        rank = numerical_rank(self.frame.components(self._probes), self.at.rounding)
        return rank, rank == self.largest_rank

    def boundaries(self) -> tuple[Tensor, Tensor, Tensor]:
        """Random steps estimate every margin's slope at once, and the nearest few are then found exactly."""
        margins, count = self.law.margins(), min(_RIVALS, self.law.size)
        steps = noise((2 * _PROBES_AT_ONCE, self.frame.dimension), margins, 7).expand(len(margins), -1, -1)
        parts = (self.push(self.frame.vector(part)).square().sum(dim=1) for part in steps.chunk(2, dim=1))
        guesses = boundary_distances(margins, sum(parts, torch.zeros_like(margins)).sqrt())
        places = guesses.topk(count, largest=False).indices
        units = margins.new_zeros(len(margins), count, self.law.size).scatter_(2, places[..., None], 1)
        lengths = self.frame.components(self.pull(units)).norm(dim=2)
        distances, order = boundary_distances(margins.gather(1, places), lengths).sort(dim=1)
        return distances, places.gather(1, order), margins.isfinite().sum(dim=1) <= count
