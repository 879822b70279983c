"""Tries a model on an input or two, to refuse what cannot be analysed and to plan the passes."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from ....geometry import InputError
from .chunk import Chunk
from .fast_layers import FastLayers
from .state import weights_of

MEMORY_BYTES = 512 << 20
_CACHE_BYTES = 12 << 20
# Joining backward passes costs copies, so it pays only where each has fewer activations than this,
# or spends its time reading weights many times their size.
_LIGHT_PASS_BYTES = 1 << 20
_WEIGHTS_TO_ACTIVATIONS = 20
_MOST_ROWS = 4096


@dataclass
class Plan:
    """What one input costs, and which shortcuts the model allows. One that fails is not tried again."""

    #: The shapes of one input's point and of its output's positions, and the number of scores at each.
    shape: torch.Size
    positions: torch.Size
    values: int
    activation_bytes: int
    weight_bytes: int
    on_cpu: bool
    fast_layers: bool
    joins: bool = True

    @property
    def _budget(self) -> int:
        return max(_CACHE_BYTES, self.weight_bytes) if self.on_cpu else MEMORY_BYTES

    def rows(self, own_bytes: int) -> int:
        """Inputs in a chunk, where the work keeps `own_bytes` for each.

        Chunks keep their activations in the cache, unless reading large weights again would cost more.
        """
        each = self.activation_bytes + own_bytes
        # The rotation rate holds three graphs, and a decomposition a few copies of its matrix.
        return max(min(self._budget // each, MEMORY_BYTES // (4 * each), _MOST_ROWS), 1)

    def scores(self, chunk: Chunk, point: Tensor) -> Tensor:
        if self.fast_layers:
            try:
                with FastLayers():
                    return chunk.scores(point)
            except InputError:
                self.fast_layers = False
        return chunk.scores(point)

    def each(self, backward: Callable[[Tensor], Tensor], seeds: Tensor) -> Tensor:
        """The backward pass from each of the seeds (batch, passes, ...), stacked likewise."""
        rows, passes = seeds.shape[:2]
        load = rows * self.activation_bytes
        light = max(_LIGHT_PASS_BYTES, self.weight_bytes // _WEIGHTS_TO_ACTIVATIONS)
        most = min(self._budget, MEMORY_BYTES) // load
        if self.joins and min(most, passes) > 1 and (load <= light or not self.on_cpu):
            even = -(-passes // -(-passes // most))
            try:
                with warnings.catch_warnings():
                    # vmap then loops over that one step, which is no worse than looping over them all.
                    warnings.filterwarnings("ignore", "There is a performance drop")
                    return torch.vmap(backward, 1, 1, chunk_size=even if even < passes else None)(seeds)
            except RuntimeError:
                self.joins = False
        return torch.stack([backward(seed) for seed in seeds.unbind(1)], dim=1)


def plan(probe: Chunk, alone: Chunk) -> Plan:
    """`probe` has one or two inputs, and `alone` only the first of them."""
    # glibc returns freed memory to the system, to fault it in again for each chunk, until it has seen a
    # block this large freed. The block is never touched, so this costs nothing.
    torch.empty(31 << 20, dtype=torch.uint8)
    saved: dict[int, int] = {}

    def measure(tensor: Tensor) -> Tensor:
        if tensor.layout == torch.strided:
            saved[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor.detach()

    point = probe.point.detach().clone().requires_grad_()
    with torch.autograd.graph.saved_tensors_hooks(measure, lambda tensor: tensor):
        scores = probe.scores(point)
    probe.head.refuse_misread(scores, point)
    weights = {weight.untyped_storage().data_ptr(): weight.nbytes for weight in weights_of(probe.model)}
    activations = sum(size for place, size in saved.items() if place not in weights) // len(point)

    if len(point) > 1:
        seed = torch.zeros_like(scores)
        seed[0] = torch.arange(1, scores[0].numel() + 1).sqrt().view_as(scores[0])
        if (_pulled(scores, point, seed)[1].abs() > 0).any():
            raise _interacting()
    return Plan(
        point.shape[1:],
        probe.positions.shape,
        scores.shape[2],
        max(activations, point[0].nbytes),
        sum(weights.values()),
        point.is_cpu,
        _repeats_with_fast_layers(alone, scores[:1].detach()),
    )


def _pulled(scores: Tensor, point: Tensor, seed: Tensor) -> Tensor:
    try:
        return torch.autograd.grad(scores, point, seed, materialize_grads=True)[0]
    except RuntimeError as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"The model's backward pass fails ({cause}); mend that layer.") from error


def _repeats_with_fast_layers(alone: Chunk, expected: Tensor) -> bool:
    """Whether fast layers can be used. A model that does not repeat its scores even without is refused."""

    def agree(scores: Tensor, other: Tensor) -> bool:
        other = other[:, : scores.shape[1]]
        scale = float(other.nan_to_num(neginf=0).abs().max())
        return torch.allclose(scores, other, rtol=0, atol=1e-3 * min(scale, 10) + 1e-5 * scale + 1e-6)

    point = alone.point.detach().clone().requires_grad_()
    try:
        with FastLayers() as layers:
            quick = alone.scores(point)
        if agree(quick, expected):
            if layers.used:
                _pulled(quick, point, torch.ones_like(quick))
            return layers.used
    except InputError:
        # Such as a model that calls .view on its images, or one that runs layers again when going back.
        pass
    plain = alone.scores(point).detach()
    if agree(plain, expected):
        return False
    if torch.equal(alone.scores(point), plain):
        raise _interacting()
    raise InputError(
        "The model gives different outputs for the same input, even in evaluation mode; "
        "turn off its sampling or dropout, and reset any state that it keeps between calls."
    )


def _interacting() -> InputError:
    return InputError(
        "The model's output for one input depends on the others in its batch; "
        "use running statistics in normalisation layers, and put the batch axis first."
    )
