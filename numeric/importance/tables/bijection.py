"""The networks of "Unsupervised Feature Importance": a bijection, a unit field and a critic."""

import torch
from torch import Tensor, nn

_LAYERS = 12
_HIDDEN = 32
_LOG_SCALE = 0.7  # the most that one layer stretches or shrinks a coordinate
_LIPSCHITZ = 3.0


def _drawn(generator: torch.Generator, *shape: int) -> Tensor:
    return torch.randn(*shape, generator=generator, dtype=torch.float64)


def _bounded(weights: Tensor, norm: float) -> Tensor:
    """Each matrix, scaled down if its largest singular value exceeds `norm`."""
    return weights / (torch.linalg.matrix_norm(weights, 2, keepdim=True) / norm).clamp(min=1)


class Bijection(nn.Module):
    """ψ: RealNVP couplings (a, b) ↦ (a, b exp s(a) + t(a)), each in random axes; at first the identity.

    s is bounded, and s and t are Lipschitz: a bound on the Jacobian's eigenvalues would leave shears free.
    """

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self._kept, moved = width // 2, width - width // 2
        self.axes: Tensor
        self.register_buffer("axes", torch.linalg.qr(_drawn(generator, _LAYERS, width, width)).Q)
        self.inner = nn.Parameter(_drawn(generator, _LAYERS, self._kept, _HIDDEN) / max(self._kept, 1) ** 0.5)
        self.inner_bias = nn.Parameter(_drawn(generator, _LAYERS, _HIDDEN))
        self.outer = nn.Parameter(torch.zeros(_LAYERS, _HIDDEN, 2 * moved, dtype=torch.float64))
        self.outer_bias = nn.Parameter(torch.zeros(_LAYERS, 2 * moved, dtype=torch.float64))

    def layers(self) -> list[tuple[Tensor, ...]]:
        """Each layer's bounded weights, and the turn from its axes to the next layer's."""
        root = _HIDDEN**0.5
        inner, outer = _bounded(self.inner, 1.5 * root), _bounded(self.outer, _LIPSCHITZ / 1.5) / root
        turns = torch.cat([self.axes[:-1].mT @ self.axes[1:], self.axes[-1:].mT])
        return list(zip(inner, self.inner_bias, outer, self.outer_bias, turns, strict=True))

    def mapped(self, x: Tensor, layers: list[tuple[Tensor, ...]]) -> tuple[Tensor, Tensor]:
        """ψ(x) and log det ∇ψ(x)."""
        x, log_scales = x @ self.axes[0], []
        for inner, inner_bias, outer, outer_bias, turn in layers:
            kept, moved = x.tensor_split([self._kept], dim=1)
            raw, shift = torch.addmm(outer_bias, torch.addmm(inner_bias, kept, inner).tanh(), outer).chunk(
                2, dim=1
            )
            log_scales.append(_LOG_SCALE * raw.tanh())
            x = torch.cat([kept, torch.addcmul(shift, moved, log_scales[-1].exp())], dim=1) @ turn
        return x, torch.cat(log_scales, dim=1).sum(dim=1)

    def forward(self, x: Tensor) -> Tensor:
        return self.mapped(x, self.layers())[0]


class UnitField(nn.Module):
    """F = z/‖z‖, which starts equal in all coordinates."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.inner = nn.Parameter(_drawn(generator, width, _HIDDEN) / width**0.5)
        self.inner_bias = nn.Parameter(_drawn(generator, _HIDDEN))
        self.outer = nn.Parameter(torch.zeros(_HIDDEN, width, dtype=torch.float64))
        self.outer_bias = nn.Parameter(torch.ones(width, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.normalize(
            (x @ self.inner + self.inner_bias).tanh() @ self.outer + self.outer_bias
        )


class Critic(nn.Module):
    """A 1-Lipschitz function. Its activation sorts pairs, which keeps the gradient's length, unlike tanh."""

    def __init__(self, width: int, generator: torch.Generator) -> None:
        super().__init__()
        self.inner = nn.Parameter(_drawn(generator, width, _HIDDEN) / _HIDDEN**0.5)
        self.middle = nn.Parameter(torch.linalg.qr(_drawn(generator, _HIDDEN, _HIDDEN)).Q)
        self.outer = nn.Parameter(_drawn(generator, _HIDDEN, 1))
        self.biases = nn.Parameter(torch.zeros(2, _HIDDEN, dtype=torch.float64))

    def forward(self, x: Tensor) -> Tensor:
        for weights, bias in zip((self.inner, self.middle), self.biases, strict=True):
            first, second = torch.addmm(bias, x, _bounded(weights, 1)).chunk(2, dim=1)
            x = torch.cat([first.maximum(second), first.minimum(second)], dim=1)
        return (x @ _bounded(self.outer, 1))[:, 0]
