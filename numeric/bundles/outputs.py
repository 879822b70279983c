"""The output's tangent spaces, in a law's own coordinates and in those that users see."""

from functools import cached_property

import torch
from torch import Tensor

from ..network.models.chunk import Chunk
from ..network.outputs.law import Law


class Outputs:
    """A law sorts classes and drops masked positions, differently for each input.

    Users see fixed coordinates: the scores, or for a classifier each logit less the first class's, flat
    over all positions. Vectors are float64 (batch, vectors, size) in both.
    """

    def __init__(self, chunk: Chunk, law: Law, values: int) -> None:
        self.law, self._positions, self._classifies = law, chunk.positions, chunk.head.classifies
        self._each = chunk.head.size_for(values)
        self.size = self._positions.shape.numel() * self._each

    def _spread(self, kept: Tensor) -> Tensor:
        """From (batch, vectors, positions, coordinates), with 0 at masked positions."""
        whole = self._positions.spread(kept.transpose(1, 2)).nan_to_num(0, torch.inf, -torch.inf)
        return whole.movedim(-2, 1).flatten(2)

    def shown(self, scores: Tensor) -> Tensor:
        """Scores, or their changes, (batch, vectors, positions, values) in the users' coordinates."""
        return self._spread(scores[..., 1:] - scores[..., :1] if self._classifies else scores)

    def outward(self, u: Tensor) -> Tensor:
        return self.shown(self.law.steps(u))

    def covector_outward(self, w: Tensor) -> Tensor:
        return self._spread(self.law.seeds(w)[..., int(self._classifies) :])

    def inward(self, shown: Tensor) -> Tensor:
        steps = torch.nn.functional.pad(shown.unflatten(2, (-1, self._each)), (int(self._classifies), 0))
        kept = self._positions.kept(steps.transpose(1, 2).flatten(2))
        return self.law.coordinates(kept.unflatten(2, (shown.shape[1], -1)).transpose(1, 2))

    def lowered(self, u: Tensor) -> Tensor:
        """G u."""
        return self.law.times(u) * self.law.scale[:, None, None]

    @cached_property
    def _root(self) -> Tensor:
        """L's block at each position, where G = scale × LᵀL."""
        scale, each = self.law.scale, self._each
        units = torch.eye(each, dtype=scale.dtype, device=scale.device).repeat(1, self.law.size // each)
        rows = self.law.root_transposed(units.expand(len(scale), -1, -1))
        return rows.unflatten(2, (-1, each)).transpose(1, 2)

    @cached_property
    def weights(self) -> Tensor:
        """The lengths of L's rows, as (batch, 1, size). A saturated softmax makes some tiny, but none 0."""
        return self._root.norm(dim=3).flatten(1)[:, None]

    @cached_property
    def _contrasts(self) -> Tensor:
        return self._root / self._root.norm(dim=3, keepdim=True).clamp(min=1e-300)

    def _blockwise(self, blocks: Tensor, u: Tensor) -> Tensor:
        u = u.unflatten(2, (-1, self._each))
        if self._each == 1:
            return (blocks[:, None, ..., 0] * u).flatten(2)
        return (u.transpose(1, 2) @ blocks.mT).transpose(1, 2).flatten(2)

    def contrasts(self, u: Tensor) -> Tensor:
        """L u without the `weights`: what changes, however little it matters."""
        return self._blockwise(self._contrasts, u)

    def contrasts_transposed(self, c: Tensor) -> Tensor:
        return self._blockwise(self._contrasts.mT, c)

    def from_contrasts(self, c: Tensor) -> Tensor:
        return self._blockwise(torch.linalg.pinv(self._contrasts), c)
