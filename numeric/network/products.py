"""Θ as a function of vectors."""

from typing import Any

import torch
from torch import Tensor

from ...geometry import InputError
from .batches import Network
from .local.metric import LocalMetric
from .models.inputs import as_tensor
from .models.state import analysing


class PulledBackOperator:
    """`theta(v)` is Θv, for v shaped like the inputs, or with several for each as (batch, vectors, ...).

    It keeps every input's forward pass, so its memory grows with the batch.
    """

    def __init__(self, network: Network, parts: list[tuple[slice, LocalMetric]]) -> None:
        self._network, self._parts = network, parts
        self.shape = (sum(len(metric.at.point) for _, metric in parts), *parts[0][1].at.point.shape[1:])

    def __call__(self, v: Any) -> Any:
        return self._applied(v, raised=True)

    def lowered(self, v: Any) -> Any:
        """The covector g̃v = JᵀGJ v, which needs no input metric."""
        return self._applied(v, raised=False)

    def _applied(self, v: Any, *, raised: bool) -> Any:
        vectors = as_tensor(v, "The vectors")
        if (
            self.shape not in (vectors.shape, (*vectors.shape[:1], *vectors.shape[2:]))
            or not vectors.isfinite().all()
        ):
            raise InputError(
                f"The vectors have shape {tuple(vectors.shape)}; give finite ones of shape {self.shape}."
            )
        products = []
        # A checkpointed model runs its layers again in each product, and must do so as it did before.
        with analysing(self._network.model, self._network.dtype, frozen=not self._parts[0][1].at.keep_graph):
            for rows, metric in self._parts:
                point = metric.at.point
                flat = (
                    vectors[rows]
                    .to(point.device, torch.float64, copy=True)
                    .reshape(len(point), -1, point[0].numel())
                )
                product = _Product.apply(flat, metric) if not metric.at.keep_graph else metric.lowered(flat)
                products.append(metric.frame.raised(product) if raised else product)  # type: ignore
        result = torch.cat(products).reshape(vectors.shape)
        result = result.to(vectors.device, torch.promote_types(vectors.dtype, torch.float32))
        return result if isinstance(v, Tensor) else result.detach().numpy()


class _Product(torch.autograd.Function):
    """g̃ v. It is linear and symmetric, so it is its own backward pass."""

    @staticmethod
    def forward(ctx: Any, v: Tensor, metric: LocalMetric) -> Tensor:
        ctx.metric = metric
        # Unit vectors keep a float32 pass clear of underflow.
        sizes = v.abs().amax(dim=2, keepdim=True).clamp(min=1e-300)
        return sizes * metric.lowered(v / sizes)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Any, None]:
        return _Product.apply(gradients[0], ctx.metric), None
