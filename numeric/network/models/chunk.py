"""The model on some rows of a batch, as a function of the point that the metric is pulled back to."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch import Tensor

from ....geometry import FisherlabError, InputError
from ..outputs.heads import Head
from ..outputs.law import Law
from ..outputs.positions import Positions
from .layers import Layer
from .state import Model


@dataclass
class Chunk:
    """`x` and the keywords are on the model's device already."""

    model: Model
    x: Tensor
    keywords: Mapping[str, Any]
    head: Head
    layer: Layer | None
    mask: Tensor | None

    def run(self, x: Tensor) -> Any:
        """Whatever the model returns."""
        try:
            # A first layer that works in place must not touch the tensor that we differentiate by.
            return self.model(x.clone(), **self.keywords)
        except FisherlabError:
            raise
        except (RuntimeError, ValueError, LookupError, TypeError, AssertionError) as error:
            cause = (str(error).splitlines() or [type(error).__name__])[0]
            raise InputError(
                f"The model fails on inputs of shape {tuple(x.shape[1:])} ({cause}); "
                "give data of the shape that it was trained on, with the batch axis first."
            ) from error

    @cached_property
    def point(self) -> Tensor:
        """The inputs, or the layer's output for them."""
        return self.x if self.layer is None else self.layer.output(lambda: self.run(self.x), len(self.x))

    def scores(self, point: Tensor) -> Tensor:
        """Logits or parameters as (batch, positions, values), for the positions that count."""
        with nullcontext() if self.layer is None else self.layer.giving(point):
            scores = self.head.scores(lambda: self.run(point if self.layer is None else self.x), len(point))
        if point.requires_grad and torch.is_grad_enabled() and not scores.requires_grad:
            raise self.no_gradient()
        if "positions" not in vars(self):
            self.positions = Positions(scores.shape[1:-1], self.mask, self.keywords, self.head.elementwise)
        scores = self.positions.kept(scores)
        self.head.require_finite(scores)
        return scores

    def law(self, scores: Tensor) -> Law:
        return self.head.law(scores, self.positions.weights(scores))

    def no_gradient(self) -> InputError:
        if self.layer is not None:
            return InputError(
                f"The model's output has no gradient in the first output of layer {self.layer.name!r}; "
                "choose a layer that it depends on, with no detach or no_grad after it."
            )
        return InputError(
            "The model's output has no gradient in its input; return it undetached, with no no_grad."
        )
