"""The categorical Fisher metric in logits, without a division by any probability."""

from functools import cached_property

import torch
from torch import Tensor

from .law import Law

# Beyond this many nats a class cannot matter, and its weight would underflow.
_FAINTEST = -600.0
# Logits this far down, and -inf, are a model's way of ruling a class out.
_IMPOSSIBLE = -1e30


class Categorical(Law):
    """G = diag(q) - qqᵀ in the margins y = z - z_top of the other classes, likeliest first.

    `scale` is the largest probability of a runner-up, so that a saturated softmax keeps its directions
    even when its eigenvalues underflow. Tensors here are (batch, 1, positions, classes - 1).
    """

    def __init__(self, scores: Tensor, weights: Tensor) -> None:
        self._weights = weights
        self._order = scores.detach().argsort(dim=2, descending=True, stable=True)[:, None]
        self._y = self._margins(scores.double()[:, None]).clamp(min=_IMPOSSIBLE)
        self._shape = self._y.shape[2:]
        self._log_top = _log_top(self._y)
        log_others = self._y + self._log_top
        self._top, self._others = self._log_top.exp(), log_others.exp()
        self._counts = (self._y > _IMPOSSIBLE) & (weights[:, None, :, None] > 0)
        log_scale = log_others[..., :1].where(self._counts[..., :1], _IMPOSSIBLE).amax(dim=2, keepdim=True)
        self._log_scaled = (log_others - log_scale).clamp(min=_FAINTEST).where(self._counts, -torch.inf)
        self.scale = log_scale.exp().flatten()

    @staticmethod
    def size_for(values: int) -> int:
        return values - 1

    def _margins(self, scores: Tensor) -> Tensor:
        ranked = scores.gather(3, self._order.expand_as(scores))
        return ranked[..., 1:] - ranked[..., :1]

    def coordinates(self, steps: Tensor) -> Tensor:
        return self._margins(steps).flatten(2).double()

    def steps(self, u: Tensor) -> Tensor:
        return self._by_class(torch.nn.functional.pad(self._split(u), (1, 0)))

    def seeds(self, w: Tensor) -> Tensor:
        others = self._split(w)
        return self._by_class(torch.cat([-others.sum(dim=3, keepdim=True), others], dim=3))

    def _by_class(self, ranked: Tensor) -> Tensor:
        return torch.empty_like(ranked).scatter_(3, self._order.expand_as(ranked), ranked)

    @cached_property
    def _scaled(self) -> Tensor:
        return self._log_scaled.exp()

    def _mean(self, u: Tensor) -> Tensor:
        return (self._others * u).sum(dim=3, keepdim=True)

    def times(self, u: Tensor) -> Tensor:
        u = self._split(u)
        return (self._scaled * (u - self._mean(u))).flatten(2)

    def slope_times(self, u: Tensor) -> Tensor:
        """q ((u - ū)² - Var u) / scale."""
        u = self._split(u)
        mean = self._mean(u)
        squares = (u - mean) ** 2
        return (self._scaled * (squares - self._mean(squares) - self._top * mean**2)).flatten(2)

    def christoffels(self, u: Tensor, v: Tensor) -> Tensor:
        """½ ((u - ū)(v - v̄) - ū v̄)."""
        u, v = self._split(u), self._split(v)
        return ((u * v - u * self._mean(v) - v * self._mean(u)) / 2).flatten(2)

    def root_transposed(self, w: Tensor) -> Tensor:
        """Row j of L contrasts class j with the mean of the likelier ones."""
        so_far = self._top + self._others.cumsum(dim=3)
        before = so_far - self._others
        own = self._split(w) * ((self._log_scaled / 2).exp() * (before / so_far).sqrt())
        later = torch.nn.functional.pad((own / before)[..., 1:], (0, 1)).flip(3).cumsum(dim=3).flip(3)
        return (own - self._others * later).flatten(2)

    def _kl_each(self, scores: Tensor) -> Tensor:
        """log E[exp(Δ)] - E[Δ], where Δ is the change in the margins."""
        y = self._margins(scores[:, None]).clamp(min=_IMPOSSIBLE)
        change = (y - self._y).where(self._counts, 0)
        # While the change is small this form keeps the digits of a tiny divergence.
        near = self._mean(change.clamp(max=1).expm1()).log1p()
        far = self._log_top - _log_top(y)
        small = change.amax(dim=3, keepdim=True) < 1
        return (near.where(small, far) - self._mean(change))[:, 0, :, 0]

    def prediction(self) -> Tensor:
        return self._order[:, 0, :, 0]

    def entropy(self) -> Tensor:
        return ((-self._log_top - self._mean(self._y))[:, 0, :, 0] * self._weights).sum(dim=1)

    def margins(self) -> Tensor:
        return (-self._y).where(self._counts, torch.inf).flatten(1)

    def changed(self, scores: Tensor) -> Tensor:
        return ((scores.argmax(dim=2) != self.prediction()) & (self._weights > 0)).any(dim=1)


def _log_top(y: Tensor) -> Tensor:
    """-log(1 + Σ exp y), exact when the sum is tiny or huge."""
    total = y.logsumexp(dim=3, keepdim=True)
    return -torch.logaddexp(total, torch.zeros_like(total))
