"""With many outputs, Θ is known by its products, each a pass forward and one back through the same graph."""

from functools import cached_property

import torch
from torch import Tensor

from ....geometry import AccuracyError
from ...geodesics.failures import OnFailure
from ...input_metrics.frames import Frame
from ...vectors import identity, noise, unit_rows
from .krylov import Subspace, conjugate_gradients
from .linearisation import Linearisation
from .metric import LEAST_GAP, Eigenpairs, LocalMetric, boundary_distances, numerical_rank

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

    def _times(self, components: Tensor) -> Tensor:
        return self.frame.components(self.pull(self.law.times(self.push(self.frame.vector(components)))))

    def _start(self, block: int) -> Subspace:
        """From vectors of Θ's range, which half a product gives."""
        scale, size = self.law.scale, self.frame.dimension
        if size <= _SPANNED:
            start = identity(size, scale)
        else:
            draws = noise((block, self.law.size), scale, 1).expand(len(scale), -1, -1)
            start = self.frame.components(self.pull(unit_rows(self.law.times(draws))))
        return Subspace(self._times, start)

    def eigenpairs(self, k: int, *, isolate_top: bool = False) -> Eigenpairs:
        """A block of two is the least that can show a tie, and then a block of k finds all of it."""
        k = min(k, self.largest_rank)
        if self._space is None or self._space.block < min(k, 2):
            self._space = self._start(min(k, 2))
        found = self._converged(self._space, k, isolate_top)
        values = found.values[:, :-1]
        close = values[:, :-1] - values[:, 1:] < 10 * self._tolerance * values[:, :-1]
        if self._space.block < k and (close & (values[:, 1:] > self._floor(values))).any():
            self._space = self._start(k)
            return self._converged(self._space, k, isolate_top)
        return found

    def _floor(self, values: Tensor) -> Tensor:
        return LEAST_GAP / 8 * self.at.rounding * values[:, :1]

    def _converged(self, space: Subspace, k: int, isolate_top: bool) -> Eigenpairs:
        while space.basis.shape[1] < k:
            space.advance(basis_limit(k))
        steps = 0
        while True:
            values, vectors, images = space.ritz(k)
            residuals, sizes = images - values[..., None] * vectors, values.clone()
            if isolate_top and k > 1:
                sizes[:, 0] -= values[:, 1]
            allowed = torch.maximum(self._tolerance * sizes, self._floor(values))
            # What lies within the basis is the products' rounding, which no further step removes.
            unfinished = (space.outside(residuals).norm(dim=2) > allowed).any(dim=1) & (not space.complete)
            if not unfinished.any() or steps == _MOST_STEPS:
                failed = self._failed(unfinished)[:, None]
                values = values.where(~failed, torch.nan)
                return Eigenpairs(values, vectors.where(~failed[..., None], torch.nan), residuals.norm(dim=2))
            space.advance(basis_limit(k))
            steps += 1

    def _ritz(self, most: int) -> tuple[Tensor, Tensor, Tensor]:
        """All that the search for the top eigenpairs has learnt."""
        self.eigenpairs(2)
        assert self._space is not None
        return self._space.ritz(most)

    def _failed(self, rows: Tensor) -> Tensor:
        if self._on_failure == "raise" and rows.any():
            raise AccuracyError(
                f"The solver did not reach a residual of {self._tolerance:g} in {_MOST_STEPS} steps; "
                'raise the tolerance, or pass on_failure="nan" to keep the other inputs.'
            )
        return rows

    def _resolvent(self, vectors: Tensor, wanted: Tensor) -> Tensor:
        values, known, _ = self._ritz(basis_limit(1) // 2)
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
        values, vectors, images = self._ritz(basis_limit(1))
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
        margins, rivals = self.law.margins(), min(_RIVALS, self.law.size)
        steps = noise((2 * _PROBES_AT_ONCE, self.frame.dimension), margins, 7).expand(len(margins), -1, -1)
        parts = (self.push(self.frame.vector(part)).square().sum(dim=1) for part in steps.chunk(2, dim=1))
        guesses = boundary_distances(margins, sum(parts, torch.zeros_like(margins)).sqrt())
        places = guesses.topk(rivals, largest=False).indices
        units = margins.new_zeros(len(margins), rivals, self.law.size).scatter_(2, places[..., None], 1)
        lengths = self.frame.components(self.pull(units)).norm(dim=2)
        distances, order = boundary_distances(margins.gather(1, places), lengths).sort(dim=1)
        return distances, places.gather(1, order), margins.isfinite().sum(dim=1) <= rivals
