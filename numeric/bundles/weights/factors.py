"""With few outputs, each layer's part of the Jacobian is kept, and a product needs no pass at all.

For a linear layer with input a, that part is S ⊗ a, where S = ∂output/∂(the layer's output). It stays in
that form. Any other layer's is written out, which suits convolutions and norms, as they have few weights.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn
from torch.func import functional_call, vjp, vmap
from torch.nn import functional

from ...network.models.plan import MEMORY_BYTES
from ...network.models.state import analysing
from ...vectors import identity, noise
from .choice import Weights, joined
from .passes import Call, Pass

_MOST_OUTPUTS = 32
# Reading more than this many times the activations is slower than a pass.
_MOST_SIZE = 8
_SMALL_BYTES = 4 << 20


def _is_plain(call: Call) -> bool:
    return type(call.module) is nn.Linear and call.given.ndim == 2


def _layer_part(call: Call) -> Callable[[Tensor], dict[str, Tensor]]:
    """From one output's row of S, as (rows, ...), to what is kept of it for each weight."""
    given, module = call.given.detach(), call.module
    if _is_plain(call):
        return lambda slopes: dict.fromkeys(call.weights, slopes)
    if (
        type(module) is nn.Conv2d
        and (module.groups, module.padding_mode) == (1, "zeros")
        and not isinstance(module.padding, str)
    ):
        patches = functional.unfold(
            given, module.kernel_size, module.dilation, module.padding, module.stride
        ).mT
        return lambda slopes: {"weight": slopes.flatten(2) @ patches, "bias": slopes.sum(dim=(2, 3))}

    def one_input(x: Tensor, seed: Tensor) -> dict[str, Tensor]:
        own = {name: p.detach() for name, p in call.weights.items()}
        return vjp(lambda weights: functional_call(module, weights, (x[None],))[0], own)[1](seed)[0]

    def each_input(slopes: Tensor) -> dict[str, Tensor]:
        with analysing(module, slopes.dtype):
            return vmap(one_input)(given, slopes)

    return each_input


class Factors:
    """Use `of` to get one. It holds all chunks' rows, and its methods are as `Pass`'s."""

    def __init__(self, passes: Sequence[Pass], weights: Weights) -> None:
        chunks = [self._of_chunk(one) for one in passes]
        self._blocks: list[tuple[Tensor, Tensor | None]] = []
        for weight in weights.tensors:
            slopes, inputs = zip(*(chunk.pop(weight) for chunk in chunks), strict=True)
            self._blocks.append((torch.cat(slopes), None if inputs[0] is None else torch.cat(inputs)))

    @staticmethod
    def _of_chunk(one: Pass) -> dict[Tensor, tuple[Tensor, Tensor | None]]:
        """For each weight, (S, a) or (its whole Jacobian, None), with the outputs on the second axis."""
        edges, parts, found = [call.edge for call in one.calls], list(map(_layer_part, one.calls)), []
        for unit in identity(one.law.size, one.law.scale).split(1, dim=1):
            slopes = torch.autograd.grad(one.scores, edges, one.seeds(unit), retain_graph=True)
            found.append([part(own) for part, own in zip(parts, slopes, strict=True)])
        return {
            weight: (
                torch.stack([row[name].reshape(len(one.scores), -1) for row in rows], dim=1),
                call.given.detach() if _is_plain(call) and name == "weight" else None,
            )
            for call, *rows in zip(one.calls, *found, strict=True)
            for name, weight in call.weights.items()
        }

    @classmethod
    def of(cls, passes: Sequence[Pass], weights: Weights) -> "Factors | None":
        """None where they would be too large, or where a weight acts outside one call of its own module."""
        first, rows = passes[0], sum(len(one.scores) for one in passes)
        owned = [p for call in first.calls for p in call.weights.values()]
        each = sum(
            2 * len(p) if _is_plain(call) else p.numel()
            for call in first.calls
            for p in call.weights.values()
        )
        size = each * first.law.size * weights.like.element_size()
        if (
            any(one.law.size != first.law.size for one in passes)
            or first.law.size > _MOST_OUTPUTS
            or not len(owned) == len(set(owned)) == len(weights.tensors)
            or size > max(_MOST_SIZE * first.activation_bytes, weights.size // 2, _SMALL_BYTES // rows)
            or size * rows > 4 * MEMORY_BYTES
        ):
            return None
        try:
            factors = cls(passes, weights)
            return factors if all(map(factors._agrees, passes)) else None
        except (RuntimeError, KeyError, ValueError, TypeError, AttributeError, IndexError):
            # The layer's batch axis is not its first, or it does not run under vmap.
            return None

    def _agrees(self, one: Pass) -> bool:
        w = noise((len(one.scores), 1, one.law.size), one.law.scale, 2)
        wanted, slack = one.pull(w), 1e3 * torch.finfo(one.scores.dtype).eps
        floor = 1e-3 * joined(wanted).norm()
        pairs = zip(self.pull(w, one.rows), wanted, strict=True)
        return all((a.flatten() - b.flatten()).norm() <= slack * (b.norm() + floor) for a, b in pairs)

    def push(self, change: Sequence[Tensor]) -> Tensor:
        total = 0
        for (slopes, inputs), part in zip(self._blocks, change, strict=True):
            if inputs is None:
                total = total + (slopes @ part.flatten())[:, None]
            else:
                total = total + (inputs @ part.T)[:, None] @ slopes.mT
        return torch.as_tensor(total).double()

    def pull(self, w: Tensor, rows: slice = slice(None)) -> list[Tensor]:
        w = w.to(self._blocks[0][0])
        return [
            w.flatten() @ slopes[rows].flatten(0, 1)
            if inputs is None
            else (w @ slopes[rows])[:, 0].T @ inputs[rows]
            for slopes, inputs in self._blocks
        ]

    def traces(self, one: Pass) -> Tensor:
        """Σ tr(JᵀGJ) over a chunk's rows, for each weight tensor."""
        metric = one.outputs.lowered(identity(one.law.size, one.law.scale))
        totals = []
        for slopes, inputs in self._blocks:
            own = slopes[one.rows].double()
            each = (own @ own.mT * metric).sum(dim=(1, 2))
            totals.append(
                each.sum() if inputs is None else each @ inputs[one.rows].double().square().sum(dim=1)
            )
        return torch.stack(totals)
