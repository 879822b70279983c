"""The categorical Fisher metric in logits, without a division by any probability."""

import torch
from torch import Tensor

# Beyond this many nats a class cannot matter, and its weight would underflow.
_FAINTEST = -600.0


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

    def root(self) -> Tensor:
        """L with LᵀL = G/scale. Its row j contrasts class j with the mean of the likelier ones."""
        so_far = self._top + self._others.cumsum(dim=1)
        before = so_far - self._others
        lengths = (self._log_scaled / 2).exp() * (before / so_far).sqrt()
        return lengths.diag_embed() - ((lengths / before)[..., None] * self._others[:, None]).tril(-1)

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
