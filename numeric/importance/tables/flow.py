"""The metric of `method="flow"`: the algorithm of "Unsupervised Feature Importance", tied to the data."""

import math
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from ....geometry import AccuracyError
from ...arrays import Array, is_tensor, like
from ...network.pullback import Pullback
from .bijection import Bijection, Critic, UnitField

_BATCH = 256
_RATE = 0.01
MOST_STRETCH = math.exp(3)  # J_max


class FlowBlock(NamedTuple):
    """M = ∇ψᵀ∇ψ. The paper's φ is exp(−κ/D) ψ, where κ is the mean log-determinant."""

    columns: NDArray
    bijection: Bijection
    unit_field: UnitField
    kappa: float
    widening: NDArray  # as in MixtureBlock

    def matrix(self, z: Array) -> Array:
        return self._pullback(z).metric_matrix(z) * like(np.outer(self.widening, self.widening), z)

    def diagonal(self, z: NDArray) -> NDArray:
        return self.matrix(z).diagonal(0, 1, 2)

    def field(self, z: NDArray) -> NDArray:
        return self.unit_field(torch.from_numpy(z)).numpy()

    def _pullback(self, z: Array) -> Pullback:
        return Pullback(self.bijection.to(z.device if is_tensor(z) else "cpu"), output="euclidean")


class Training:
    """Ascends E[C(φ(x)) − C(φ(x + tF(x)))]/t plus `likelihood_weight` times the log-likelihood of ψ."""

    def __init__(
        self, width: int, dimension: int, likelihood_weight: float, generator: torch.Generator
    ) -> None:
        self.bijection, self.field = Bijection(width, generator), UnitField(width, generator)
        self.critic = Critic(width, generator)
        self.kappa, self._seen = 0.0, 0
        self._dimension, self._weight, self._generator = dimension, likelihood_weight, generator

    def objective(self, x: Tensor) -> Tensor:
        layers = self.bijection.layers()
        images, log_determinants = self.bijection.mapped(x, layers)
        step, moved_images, between = self.natural_step(x, images, layers)
        self._seen += len(x)
        self.kappa += (float(between.sum()) - len(x) * self.kappa) / self._seen
        a, b = self._normaliser() * images, self._normaliser() * moved_images
        before, after = self.critic(torch.cat([a, b])).chunk(2)
        # F seeks the largest singular value, so this holds that one to J_max.
        excess = ((a - b).norm(dim=1) / step - MOST_STRETCH).clamp(min=0)
        likelihood = log_determinants - images.square().sum(dim=1) / 2
        return ((before - after) / step - excess.square() + self._weight * likelihood).mean()

    def natural_step(self, x: Tensor, images: Tensor, layers: list) -> tuple[float, Tensor, Tensor]:
        """t, ψ(x + tF), and log det ∇ψ at a random point of each step.

        t is halved until no point moves over half way to another, so that the natural transport is optimal.
        """
        gaps = torch.pdist(images.detach())
        gaps = gaps[gaps > 1e-9]
        closest = float(gaps.min()) if len(gaps) else 1.0
        step, field = self._normaliser() * closest / (2 * MOST_STRETCH), self.field(x)
        shares = torch.rand(len(x), 1, generator=self._generator, dtype=x.dtype)
        while True:
            moved, logs = self.bijection.mapped(
                torch.cat([x + step * field, x + shares * step * field]), layers
            )
            if not (moved[: len(x)] - images).norm(dim=1).max() > closest / 2:
                return step, moved[: len(x)], logs[len(x) :].detach()
            step /= 2

    def _normaliser(self) -> float:
        return math.exp(-self.kappa / self._dimension)


@torch.inference_mode(False)
@torch.enable_grad()
def flow_block(
    z: NDArray,
    columns: NDArray,
    likelihood_weight: float,
    steps: int,
    noise: NDArray,
    rng: np.random.Generator,
) -> FlowBlock:
    """ψ moves only `columns` of the standardised table. They get Gaussian noise of variance `noise`."""
    generator = torch.Generator().manual_seed(int(rng.integers(1 << 62)))
    training = Training(len(columns), z.shape[1], likelihood_weight, generator)
    networks = torch.nn.ModuleList([training.bijection, training.field, training.critic])
    optimiser = torch.optim.Adam(networks.parameters(), _RATE, maximize=True, fused=True)
    rows, spread = z[:, columns].astype(float), np.sqrt(noise[columns]) * (likelihood_weight > 0)
    for step in range(steps):
        batch = rows[rng.integers(len(rows), size=_BATCH)] + spread * rng.normal(size=(_BATCH, len(columns)))
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 20, 1, 2 * (1 - step / steps))
        optimiser.zero_grad()
        objective = training.objective(torch.from_numpy(batch))
        if not objective.isfinite():
            raise AccuracyError('The flow diverged; lower likelihood_weight, or use method="mixture".')
        objective.backward()
        for network in networks:
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1.0)
        optimiser.step()
    networks.zero_grad()
    networks.requires_grad_(False).eval()
    return FlowBlock(columns, training.bijection, training.field, training.kappa, np.sqrt(1 + spread**2))
