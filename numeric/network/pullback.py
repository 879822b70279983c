"""The geometry that a classifier puts on its inputs."""

from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...geometry import InputError
from .chunking import Plan, plan
from .linearisation import Linearisation
from .model import Model, analysing, as_batch, call, rows_of, weights_of
from .outputs import OUTPUTS, logits, refuse_probabilities

Keywords = Mapping[str, Any] | None


class Spectrum(NamedTuple):
    """Eigenvalues (batch, k), descending, and unit eigenvectors (batch, k, *input shape)."""

    eigenvalues: Any
    eigenvectors: Any


class Analysis(NamedTuple):
    """One row for each input. `gap` is (λ₁ - λ₂)/λ₁, and `entropy` is in nats."""

    prediction: Any
    entropy: Any
    eigenvalues: Any
    gap: Any
    rotation_rate: Any
    boundary_distance: Any


class Pullback:
    """Θ = JᵀGJ: the Fisher metric G of a classifier's output, pulled back along its Jacobian J.

    `output` says what the model returns: "logits", "probabilities" or "log_probabilities". Inputs have a
    batch axis first. NumPy in gives NumPy out, and an input that requires grad gives results that have it.

    >>> product = lambda x: x[:, :1] * x[:, 1:]
    >>> round(float(Pullback(product).rotation_rate(torch.tensor([[1.0, 2.0]]))), 6)
    0.268328
    """

    def __init__(self, model: Model, output: str = "logits") -> None:
        if not callable(model) or isinstance(model, type):
            raise InputError(f"{model!r:.60} is not a model; give a torch module, or a function of a batch.")
        if output not in OUTPUTS:
            raise InputError(f"The output {output!r} is unknown; choose from {', '.join(OUTPUTS)}.")
        self.model, self.output = model, output
        self._plans: dict[tuple[Any, ...], Plan] = {}

    def spectrum(self, x: Any, k: int = 3, model_kwargs: Keywords = None) -> Spectrum:
        """The top k eigenpairs of Θ. k is capped at the largest possible rank."""
        return Spectrum(
            *self._each_chunk(x, model_kwargs, lambda at: (at.eigenvalues(), at.eigenvectors()), k)
        )

    def rotation_rate(self, x: Any, model_kwargs: Keywords = None) -> Any:
        """‖D_v v‖ for the top unit eigenvector v, exactly. It is NaN where the top eigenvalue is repeated."""
        return self._each_chunk(x, model_kwargs, lambda at: (at.rotation_rate(),))[0]

    def boundary_distance(self, x: Any, model_kwargs: Keywords = None) -> Any:
        """The distance to the nearest decision boundary, to first order."""
        return self._each_chunk(x, model_kwargs, lambda at: (at.boundary_distance(),))[0]

    def analyze(self, x: Any, k: int = 3, model_kwargs: Keywords = None) -> Analysis:
        """Every indicator from one set of passes."""

        def indicators(at: Linearisation) -> tuple[Tensor, ...]:
            return (
                at.order[:, 0],
                at.output.entropy,
                at.eigenvalues(),
                at.gap(),
                at.rotation_rate(),
                at.boundary_distance(),
            )

        return Analysis(*self._each_chunk(x, model_kwargs, indicators, k))

    def classes(self, x: Any, model_kwargs: Keywords = None) -> int:
        """The number of classes that the model gives for inputs like these."""
        return self._each_chunk(x, model_kwargs, lambda at: (at.order,))[0].shape[1]

    def _logits(self, x: Tensor, keywords: Mapping[str, Any]) -> Tensor:
        return logits(lambda: call(self.model, x, keywords), self.output)

    def _plan(self, pair: Tensor, keywords: Mapping[str, Any]) -> Plan:
        key = (pair.shape, pair.dtype, pair.device)
        if key not in self._plans:
            pair = pair.detach().clone().requires_grad_()
            if self.output == "logits":
                refuse_probabilities(call(self.model, pair, keywords), pair)
            self._plans[key] = plan(
                partial(self._logits, keywords=keywords), pair, list(weights_of(self.model))
            )
        return self._plans[key]

    def _each_chunk(
        self, x: Any, keywords: Keywords, measure: Callable[[Linearisation], tuple[Tensor, ...]], k: int = 1
    ) -> list[Any]:
        if not isinstance(k, Integral) or k < 1:
            raise InputError(f"k is {k!r}; ask for a whole number of eigenpairs, at least 1.")
        batch, keywords = as_batch(x), keywords or {}
        keep_graph = batch.requires_grad and torch.is_grad_enabled()
        like = next(weights_of(self.model), batch)
        if like.dtype.itemsize < 4:
            raise InputError(
                f"{like.dtype} has too few digits for this; convert the model and inputs with .float()."
            )
        parts, dtype = [], torch.promote_types(batch.dtype, torch.float32)
        with analysing(self.model):
            chosen = self._plan(batch[[0, -1]].to(like), rows_of(keywords, [0, -1], len(batch)))
            for start in range(0, len(batch), chosen.rows):
                rows = slice(start, start + chosen.rows)
                run = partial(self._logits, keywords=rows_of(keywords, rows, len(batch)))
                chunk = batch[rows].to(like)
                found = measure(Linearisation(run, chunk, chosen, int(k), keep_graph=keep_graph))
                parts.append(
                    [part.to(batch.device, dtype if part.is_floating_point() else None) for part in found]
                )
        results = [torch.cat(column) for column in zip(*parts, strict=True)]
        return results if isinstance(x, Tensor) else [result.numpy() for result in results]
