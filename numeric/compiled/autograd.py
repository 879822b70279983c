"""Lets autograd, `vmap` and the rest of `torch.func` through compiled formulas."""

from functools import cached_property
from typing import Any, Protocol

import torch


class Differentiable(Protocol):
    """Maps NumPy arrays (..., d) to (..., m); its `jacobian` maps them to (..., m*d)."""

    def __call__(self, points: Any, /) -> Any: ...

    @cached_property
    def jacobian(self) -> Any: ...


class _Evaluate(torch.autograd.Function):
    @staticmethod
    def forward(formulas: Differentiable, points: torch.Tensor) -> torch.Tensor:
        return torch.from_numpy(formulas(points.detach().to("cpu", torch.float64).numpy())).to(points)

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: torch.Tensor) -> None:
        ctx.formulas, points = inputs
        ctx.save_for_backward(points)
        ctx.save_for_forward(points)

    @staticmethod
    def backward(ctx: Any, *gradients: torch.Tensor) -> tuple[None, torch.Tensor]:
        return None, (gradients[0][..., None] * _jacobian(ctx)).sum(-2)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        return (_jacobian(ctx) * tangents[1][..., None, :]).sum(-1)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[torch.Tensor, int]:
        return differentiable(inputs[0], inputs[1].movedim(in_dims[1], 0)), 0


def _jacobian(ctx: Any) -> torch.Tensor:
    (points,) = ctx.saved_tensors
    return differentiable(ctx.formulas.jacobian, points).unflatten(-1, (-1, points.shape[-1]))


def differentiable(formulas: Differentiable, points: torch.Tensor) -> torch.Tensor:
    """The formulas at a tensor of points, on its device and of its dtype."""
    return _Evaluate.apply(formulas, points)
