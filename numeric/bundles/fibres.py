"""The Jacobian at one chunk of points as a thin matrix, with the splittings that it gives."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ...geometry import InputError
from ..network.batches import Keywords, Network, Options, Site
from ..network.local.linearisation import Linearisation, MissingDerivative
from ..network.local.metric import numerical_rank
from ..network.models.plan import MEMORY_BYTES, Plan
from ..vectors import identity, noise, ratio
from .outputs import Outputs

_COPIES = 4


def each_chunk(
    network: Network,
    x: Any,
    keywords: Keywords,
    options: Options,
    measure: Callable[[Site], Sequence[Tensor]],
    points: int = 0,
) -> list[Any]:
    """`Network.each_chunk`, with room for a `Fibre` and for this many points of each input."""

    def own_bytes(costs: Plan, _: int) -> int:
        return 8 * costs.shape.numel() * (points + _COPIES * costs.positions.numel() * costs.values)

    return network.each_chunk(x, keywords, options, measure, differentiable=False, own_bytes=own_bytes)


def flat(points: Tensor) -> Tensor:
    """As float64 (batch, 1, size)."""
    return points.detach().flatten(1)[:, None].double()


class Fibre:
    """Input vectors are in the components of h's orthonormal frame, output vectors in the law's coordinates.

    Rank and kernel come from the unweighted contrasts, so that a saturated softmax is no drop in rank.
    """

    def __init__(self, site: Site, point: Tensor | None = None) -> None:
        point = site.chunk.point.detach() if point is None else site.shaped(point)
        self.site, self.point = site, flat(point)
        self.at = Linearisation(site.chunk, point, site.plan)
        self.frame, self.law = site.network.input_metric.at(point), self.at.law
        self.outputs = Outputs(site.chunk, self.law, site.plan.values)

    def components(self, vectors: Tensor) -> Tensor:
        return self.frame.components(self.frame.lowered(vectors))

    @cached_property
    def jacobian(self) -> Tensor:
        """J as (batch, outputs, inputs), from one pass for each output or each input, whichever are fewer."""
        outputs, inputs = self.law.size, self.frame.dimension
        block = self.site.chunk.head.size_for(self.site.plan.values)
        if (needed := 8 * outputs * (inputs + block)) > MEMORY_BYTES:
            raise InputError(
                f"The Jacobian of {outputs:,} outputs in {inputs:,} inputs would take {needed / 1e9:.3g} GB; "
                "mask some positions, or pull back to a narrower layer."
            )
        if outputs > 2 * inputs:
            with suppress(MissingDerivative):
                return self.at.push(self.frame.vector(identity(inputs, self.point))).mT
        return self.frame.components(self.at.pull(identity(outputs, self.point)))

    def push(self, a: Tensor) -> Tensor:
        return a @ self.jacobian.mT

    def pull(self, w: Tensor) -> Tensor:
        return w @ self.jacobian

    def theta(self, a: Tensor) -> Tensor:
        """Θa/scale."""
        return self.pull(self.law.times(self.push(a)))

    @cached_property
    def _contrasts(self) -> Tensor:
        return self.outputs.contrasts(self.jacobian.mT).mT

    @cached_property
    def rank(self) -> Tensor:
        return numerical_rank(self._contrasts, self.at.rounding)

    @cached_property
    def live(self) -> Tensor:
        """The dimension of the output's tangent space, less what is masked or impossible."""
        return (self.outputs.weights > 0).sum(dim=(1, 2))

    @cached_property
    def svd(self) -> tuple[Tensor, Tensor, Tensor]:
        """Of the contrasts: rows of the image, singular values and rows of F, each 0 beyond the rank."""
        wide = self._contrasts.shape[1] < self._contrasts.shape[2]
        left, values, right = torch.linalg.svd(
            self._contrasts.mT if wide else self._contrasts, full_matrices=False
        )
        left, right = (right, left.mT) if wide else (left.mT, right)
        kept = torch.arange(values.shape[1], device=values.device) < self.rank[:, None]
        return left * kept[..., None], values * kept, right * kept[..., None]

    @property
    def horizontal(self) -> Tensor:
        """Orthonormal rows that span F, the complement of the kernel."""
        return self.svd[2]

    def projected(self, a: Tensor) -> Tensor:
        """P a, the part in F."""
        return a @ self.horizontal.mT @ self.horizontal

    def undoing(self, contrasts: Tensor) -> Tensor:
        """The shortest step that best gives this change in the contrasts."""
        left, values, right = self.svd
        return ratio(contrasts @ left.mT, values[:, None]) @ right

    @cached_property
    def _weighted(self) -> tuple[Tensor, Tensor]:
        """Orthonormal rows that span im(LJ), and the matrix that takes contrasts to their lift."""
        left, values, right = self.svd
        # Onto the whole output, any weights give the same lift, and equal ones give it most accurately.
        weights = self.outputs.weights
        weights = weights.sign().where((self.rank == self.live)[:, None, None], weights)
        # Householder's QR keeps the digits of light rows if they come last.
        order = weights.argsort(dim=2, descending=True).expand_as(left)
        columns = torch.cat([(left * weights).gather(2, order), torch.diag_embed(1 - values.sign())], dim=2)
        q, r = torch.linalg.qr(columns.mT)
        image = torch.empty_like(left).scatter_(2, order, q.mT[..., : left.shape[2]])
        shares = torch.linalg.solve_triangular(r, image * weights, upper=True)
        return image, ratio(shares, values[..., None]).mT @ right

    def lift(self, u: Tensor) -> Tensor:
        """J⁺u: the vector in F whose image is nearest to u in G."""
        return self.outputs.contrasts(u) @ self._weighted[1]

    def lift_transposed(self, a: Tensor) -> Tensor:
        return self.outputs.contrasts_transposed(a @ self._weighted[1].mT)

    def theta_inverse(self, a: Tensor) -> Tensor:
        """(Θ/scale)⁺ a."""
        root = ratio(self._weighted[1], self.outputs.weights.mT)
        return a @ root.mT @ root

    @property
    def image(self) -> Tensor:
        return self._weighted[0]

    def from_orthonormal(self, rows: Tensor) -> Tensor:
        """Output vectors from their components in a G-orthonormal frame."""
        lengths = self.outputs.weights * self.law.scale.sqrt()[:, None, None]
        return self.outputs.from_contrasts(ratio(rows, lengths))

    @cached_property
    def singular(self) -> tuple[Tensor, Tensor]:
        """The roots of Θ/scale's eigenvalues, descending, and its eigenvectors in F."""
        left, values, right = self.svd
        mixing, roots, _ = torch.linalg.svd(
            left * values[..., None] * self.outputs.weights, full_matrices=False
        )
        return roots, mixing.mT @ right

    def rank_is_steady(self) -> Tensor:
        """Whether the rank is no higher nearby. Only a rank below the largest possible can be."""
        full = self.rank == self.live.clamp(max=self.frame.dimension)
        if full.all():
            return full
        draws = noise((1, self.frame.dimension), self.point, 3).expand(len(self.point), -1, -1)
        reach = (self.frame.norm(self.point) / self.frame.dimension**0.5).clamp(min=1)
        step = self.frame.vector(draws) * reach * min(self.at.rounding**0.2, 1e-2)
        return Fibre(self.site, self.frame.moved(self.point, step)).rank <= self.rank
