"""Tries a model on two inputs, to refuse what cannot be analysed and to size the chunks."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from ...geometry import InputError

_CACHE_BYTES = 12 << 20
_MEMORY_BYTES = 512 << 20
# A pass over fewer activations than this costs more in overhead than in arithmetic.
_LEAST_PASS_BYTES = 192 << 10
_MOST_ROWS = 4096


class Plan(NamedTuple):
    """How many inputs go in a chunk, and what each costs."""

    rows: int
    activation_bytes: int
    batches_backward: bool

    def passes_together(self, rows: int) -> int:
        """How many backward passes to run as one, for a chunk of this many inputs."""
        each = rows * self.activation_bytes
        return _CACHE_BYTES // 8 // each if self.batches_backward and each < _LEAST_PASS_BYTES else 1


def plan(logits: Callable[[Tensor], Tensor], pair: Tensor, weights: list[Tensor]) -> Plan:
    """Chunks keep their activations in the cache, unless reading large weights again would cost more."""
    saved: dict[int, int] = {}

    def measure(tensor: Tensor) -> Tensor:
        saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    with torch.autograd.graph.saved_tensors_hooks(measure, lambda tensor: tensor):
        scores = logits(pair)
    for weight in weights:
        saved.pop(weight.untyped_storage().data_ptr(), None)
    activations = max(sum(saved.values()) // 2, pair[0].nbytes)

    seed = torch.zeros_like(scores)
    seed[0] = torch.arange(scores.shape[1]).sqrt()
    (gradient,) = torch.autograd.grad(scores, pair, seed, retain_graph=True, materialize_grads=True)
    if (gradient[1].abs() > 0).any():
        raise InputError(
            "The model's output for one input depends on the others in its batch; "
            "use running statistics in normalisation layers, and put the batch axis first."
        )
    try:
        torch.autograd.grad(
            scores, pair, seed.expand(2, *seed.shape), is_grads_batched=True, allow_unused=True
        )
        batches_backward = True
    except RuntimeError:
        batches_backward = False

    jacobian = 8 * pair[0].numel() * scores.shape[1]
    fastest = max(_CACHE_BYTES, sum(weight.nbytes for weight in weights)) // (activations + jacobian)
    # The rotation rate holds three graphs, and the decomposition a few copies of the Jacobian.
    affordable = _MEMORY_BYTES // (4 * (activations + jacobian))
    rows = min(fastest, affordable, _MOST_ROWS) if pair.device.type == "cpu" else min(affordable, _MOST_ROWS)
    return Plan(max(rows, 1), activations, batches_backward)
