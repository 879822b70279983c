"""Lets autograd, `vmap` and the rest of `torch.func` through compiled formulas."""

from functools import cached_property
from typing import Any, Protocol

import torch
from torch.autograd import forward_ad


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
        return None, (gradients[0][..., None] * _jacobian(ctx.formulas, ctx.saved_tensors[0])).sum(-2)

    @staticmethod
    def jvp(ctx: Any, *tangents: torch.Tensor) -> torch.Tensor:
        # torch turns forward mode off in here, which would make jacfwd(jacfwd(f)) silently zero.
        with forward_ad._set_fwd_grad_enabled(True):
            points = forward_ad.unpack_dual(ctx.saved_tensors[0]).primal
            return (_jacobian(ctx.formulas, points) * tangents[1][..., None, :]).sum(-1)

    @staticmethod
    def vmap(info: Any, in_dims: tuple[Any, ...], *inputs: Any) -> tuple[torch.Tensor, int]:
        return differentiable(inputs[0], inputs[1].movedim(in_dims[1], 0)), 0


def _jacobian(formulas: Differentiable, points: torch.Tensor) -> torch.Tensor:
    return differentiable(formulas.jacobian, points).unflatten(-1, (-1, points.shape[-1]))


def differentiable(formulas: Differentiable, points: torch.Tensor) -> torch.Tensor:
    """The formulas at a tensor of points, on its device and of its dtype."""
    transformed = (
        torch._C._are_functorch_transforms_active() or forward_ad.unpack_dual(points).tangent is not None
    )
    # Function.apply costs more than a small formula does.
    return (_Evaluate.apply if points.requires_grad or transformed else _Evaluate.forward)(formulas, points)
