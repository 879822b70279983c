"""Tries a model on two inputs, to refuse what cannot be analysed and to plan the passes."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from ...geometry import InputError
from .fast_layers import FastLayers

Logits = Callable[[Tensor], Tensor]

_CACHE_BYTES = 12 << 20
_MEMORY_BYTES = 512 << 20
# Joining backward passes costs copies, so it pays only where each has fewer activations than this,
# or spends its time reading weights many times their size.
_LIGHT_PASS_BYTES = 192 << 10
_WEIGHTS_TO_ACTIVATIONS = 20
_MOST_ROWS = 4096


class Plan(NamedTuple):
    """How many inputs go in a chunk, and how their backward passes run."""

    rows: int
    #: Inputs × backward passes that run as one; 0 where passes cannot be joined.
    width: int
    #: The largest chunk whose passes are joined.
    light_rows: int
    fast_layers: bool

    def passes_together(self, rows: int, passes: int) -> int:
        """How many backward passes to run as one, in groups of even size."""
        most = self.width // rows
        return -(-passes // -(-passes // most)) if most and rows <= self.light_rows else 1


def with_fast_layers(logits: Logits, x: Tensor) -> Tensor:
    with FastLayers():
        return logits(x)


def plan(logits: Logits, pair: Tensor, weights: list[Tensor]) -> Plan:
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
    gradient = _pulled(scores, pair, seed)
    if (gradient[1].abs() > 0).any():
        raise InputError(
            "The model's output for one input depends on the others in its batch; "
            "use running statistics in normalisation layers, and put the batch axis first."
        )
    try:
        with FastLayers() as layers:
            quick = logits(pair)
    except InputError:
        # Such as a model that calls .view on its images, which needs their usual layout.
        fast = False
    else:
        fast = layers.used and torch.allclose(quick, scores, rtol=1e-3, atol=1e-3)
        scores = quick if fast else scores

    # The rotation rate holds three graphs, and the decomposition a few copies of the Jacobian.
    jacobian = 8 * (pair[0].numel() + scores.shape[1]) * scores.shape[1]
    affordable = max(_MEMORY_BYTES // (4 * (activations + jacobian)), 1)
    weight_bytes = sum(weight.nbytes for weight in weights)
    budget = max(_CACHE_BYTES, weight_bytes) if pair.is_cpu else _MEMORY_BYTES
    rows = min(max(budget // (activations + jacobian), 1), affordable, _MOST_ROWS)
    width = min(budget, _MEMORY_BYTES) // activations if _joins_passes(scores, pair, seed) else 0
    light = max(_LIGHT_PASS_BYTES, weight_bytes // _WEIGHTS_TO_ACTIVATIONS)
    return Plan(rows, width, light // activations if pair.is_cpu else rows, fast)


def _pulled(scores: Tensor, x: Tensor, seed: Tensor) -> Tensor:
    return torch.autograd.grad(scores, x, seed, retain_graph=True, materialize_grads=True)[0]


def joined(backward: Callable[[Tensor], Tensor], seeds: Tensor, together: int) -> Tensor:
    """The backward pass from each seed, `together` at a time, stacked on axis 1."""
    if together == 1:
        return torch.stack([backward(seed) for seed in seeds], dim=1)
    with warnings.catch_warnings():
        # vmap then loops over that one step, which is no worse than looping over them all.
        warnings.filterwarnings("ignore", "There is a performance drop")
        return torch.vmap(backward, out_dims=1, chunk_size=together if together < len(seeds) else None)(seeds)


def _joins_passes(scores: Tensor, x: Tensor, seed: Tensor) -> bool:
    try:
        joined(partial(_pulled, scores, x), seed.expand(2, *seed.shape), 2)
    except RuntimeError:
        return False
    return True
