"""The categorical Fisher metric in logits, without a division by any probability."""

import torch
from torch import Tensor

# Beyond this many nats a class cannot matter, and its square root would underflow.
_FAINTEST = -1200.0


class Categorical:
    """G = diag(q) - qqᵀ in the margins y = z - z_top of the other classes, likeliest first.

    Everything is in float64 and divided by `scale`, the runner-up's probability, so that a saturated
    softmax keeps its directions even when its eigenvalues underflow.
    """

    def __init__(self, margins: Tensor) -> None:
        y = margins.double().clamp(min=torch.finfo(torch.float32).min)
        log_top = -y.exp().sum(dim=1, keepdim=True).log1p()
        self._top, self._others = log_top.exp(), (y + log_top).exp()
        self._log_scaled = (y - y[:, :1]).clamp(min=_FAINTEST)
        self.scale = self._others[:, 0]
        self.entropy = -log_top[:, 0] - (self._others * y).sum(dim=1)

    def root_times(self, rows: Tensor) -> Tensor:
        """L rows, where LᵀL = G/scale. Row j of L contrasts class j with the mean of the likelier ones."""
        so_far = self._top + self._others.cumsum(dim=1)
        before = torch.cat([self._top, so_far[:, :-1]], dim=1)
        weighted = (self._others[..., None] * rows).cumsum(dim=1)
        earlier = torch.cat([torch.zeros_like(weighted[:, :1]), weighted[:, :-1]], dim=1)
        lengths = (self._log_scaled / 2).exp() * (before / so_far).sqrt()
        return lengths[..., None] * (rows - earlier / before[..., None])

    def _mean(self, u: Tensor) -> Tensor:
        return (self._others * u).sum(dim=1, keepdim=True)

    def times(self, u: Tensor) -> Tensor:
        """G u / scale."""
        return self._log_scaled.exp() * (u - self._mean(u))

    def slope_times(self, u: Tensor) -> Tensor:
        """(D_u G) u / scale, which is q ((u - ū)² - Var u)."""
        mean = self._mean(u)
        squares = (u - mean) ** 2
        return self._log_scaled.exp() * (squares - self._mean(squares) - self._top * mean**2)
