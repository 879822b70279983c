"""One chunk's forward pass, kept for any number of products with the Jacobian in the weights."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.autograd.graph import GradientEdge, get_gradient_edge

from ....geometry import InputError
from ...network.batches import Site
from ...network.local.linearisation import gradients
from ...network.models.state import module_of
from ..outputs import Outputs
from .choice import Weights
from .layers import BilinearLayers


class Call(NamedTuple):
    """A call of a module that holds chosen weights: its input, and where its output's gradient flows in."""

    module: nn.Module
    weights: Mapping[str, Tensor]
    given: Tensor
    edge: GradientEdge


class Pass:
    """Changes of the weights are lists of tensors, and output vectors are float64 (rows, 1, size)."""

    def __init__(self, site: Site, rows: slice, weights: Weights) -> None:
        chunk, self._weights, self.rows = replace(site.chunk_of(rows), layer=None), weights, rows
        self.calls: list[Call] = []
        self.activation_bytes = site.plan.activation_bytes
        chosen = set(weights.tensors)

        def record(module: nn.Module, arguments: Any, output: Any) -> None:
            own = {name: p for name, p in module.named_parameters(recurse=False) if p in chosen}
            if len(arguments) == 1 and isinstance(output, Tensor) and output.requires_grad:
                self.calls.append(Call(module, own, arguments[0], get_gradient_edge(output)))

        with ExitStack() as stack:
            for module in module_of(chunk.model).modules():  # type: ignore
                if not chosen.isdisjoint(module.parameters(recurse=False)):
                    stack.enter_context(module.register_forward_hook(record))
            # A model that takes the fast layers takes their layout too.
            layout = torch.channels_last if site.plan.fast_layers else torch.contiguous_format
            self._layers = stack.enter_context(BilinearLayers(layout))
            self.scores = site.plan.scores(chunk, chunk.x)
        if not self.scores.requires_grad:
            raise InputError("The model's output has no gradient in these weights; choose ones that it uses.")
        self.law = chunk.law(self.scores.detach())
        self.outputs = Outputs(chunk, self.law, site.plan.values)

    def seeds(self, w: Tensor) -> Tensor:
        return self.law.seeds(w).to(self.scores.dtype)[:, 0]

    def pull(self, w: Tensor) -> Sequence[Tensor]:
        """Σ Jᵀw over the rows."""
        return gradients(self.scores, self._weights.tensors, self.seeds(w), create_graph=False)

    @cached_property
    def _transpose(self) -> tuple[Tensor, tuple[Tensor, ...]]:
        seed = torch.zeros_like(self.scores, requires_grad=True)
        self._layers.recording = True
        try:
            return seed, gradients(self.scores, self._weights.tensors, seed, create_graph=True)
        finally:
            self._layers.recording = False

    def push(self, change: Sequence[Tensor]) -> Tensor:
        """J δW, as the transpose of the backward pass."""
        seed, pulled = self._transpose
        live = [i for i, part in enumerate(pulled) if part.grad_fn is not None]
        pushed = torch.zeros_like(seed)
        if live:
            (pushed,) = gradients(
                [pulled[i] for i in live], [seed], [change[i] for i in live], create_graph=False
            )
        return self.law.coordinates(pushed[:, None])
