"""What the rest of the code needs of an output's distribution."""

import torch
from torch import Tensor

from ....geometry import InputError


class Law:
    """Independent distributions, one for each position of each input, with Fisher metric G = scale × LᵀL.

    It is made from scores (batch, positions, values) and the positions' weights, which are 1 or 0. Tangent
    vectors u and covectors w are float64 (batch, vectors, size), in coordinates y that are linear in the
    scores. This base is the normal law of unit variance: y is the scores, and G is the identity.
    """

    def __init__(self, scores: Tensor, weights: Tensor) -> None:
        self._scores, self._weights = scores.double(), weights
        self._shape = scores.shape[1:]
        self.scale = weights.new_ones(len(scores))

    @staticmethod
    def size_for(values: int) -> int:
        """The number of coordinates at a position with this many scores."""
        return values

    @property
    def size(self) -> int:
        return self._shape.numel()

    def _split(self, vectors: Tensor) -> Tensor:
        return vectors.unflatten(2, self._shape)

    def _weighted(self, vectors: Tensor) -> Tensor:
        return (vectors * self._weights[:, None, :, None]).flatten(2)

    def coordinates(self, steps: Tensor) -> Tensor:
        """The change in y for changes (batch, vectors, positions, values) of the scores."""
        return steps.flatten(2).double()

    def steps(self, u: Tensor) -> Tensor:
        """Changes of the scores that have these `coordinates`."""
        return self._split(u)

    def seeds(self, w: Tensor) -> Tensor:
        """The transpose of `coordinates`, in the dtype of w."""
        return self._split(w)

    def times(self, u: Tensor) -> Tensor:
        """G u / scale."""
        return self._weighted(self._split(u))

    def slope_times(self, u: Tensor) -> Tensor:
        """(D_u G) u / scale, for one vector an input."""
        return torch.zeros_like(u)

    def christoffels(self, u: Tensor, v: Tensor) -> Tensor:
        """Γ(u, v) of G's Levi-Civita connection, for one u an input."""
        return 0 * v

    def root_transposed(self, w: Tensor) -> Tensor:
        """Lᵀ w."""
        return self._weighted(self._split(w))

    def kl(self, scores: Tensor) -> Tensor:
        """KL(this ‖ the law of other scores), summed over the positions."""
        return (self._kl_each(scores.double()) * self._weights).sum(dim=1)

    def _kl_each(self, scores: Tensor) -> Tensor:
        return (scores - self._scores).square().sum(dim=2) / 2

    def prediction(self) -> Tensor:
        """The class or the parameters at each position."""
        return self._scores

    def entropy(self) -> Tensor:
        return torch.full_like(self.scale, torch.nan)

    def margins(self) -> Tensor:
        """How far each coordinate must rise to change the prediction, as (batch, size)."""
        raise InputError("A regression head has no decision boundary; use the spectrum or an attack.")

    def changed(self, scores: Tensor) -> Tensor:
        """Whether other scores predict another class anywhere."""
        return torch.zeros_like(self.scale, dtype=torch.bool)
