"""Layers that are bilinear in their input and their weight, made quick to push a change through.

J δW is the transpose of a backward pass, which is linear in its seed. So the pass that records it needs no
values, and its derivative is just f(δx, W) + f(x, δW) + δb. torch works out the values, and more.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode


class _Rule(NamedTuple):
    """f(x, W, b); its part that is linear in x; and (seed, x, W, wanted) ↦ the three gradients."""

    forward: Callable[..., Tensor]
    in_input: Callable[[Tensor, Tensor], Tensor]
    backward: Callable[..., Any]


class _Bilinear(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, rule: _Rule, mode: "BilinearLayers"
    ) -> Tensor:
        ctx.save_for_backward(x, weight)
        ctx.rule, ctx.mode = rule, mode
        return rule.forward(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> tuple[Any, ...]:
        (x, weight), wanted = ctx.saved_tensors, ctx.needs_input_grad[:3]
        if ctx.mode.recording:
            found: Any = _Transpose.apply(seeds[0], x.detach(), weight.detach(), ctx.rule)
        else:
            found = ctx.rule.backward(seeds[0], x, weight, wanted)
        return *(part if needed else None for part, needed in zip(found, wanted, strict=True)), None, None


class _Transpose(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, _: Tensor, x: Tensor, weight: Tensor, rule: _Rule) -> tuple[Tensor, ...]:
        ctx.fixed = x, weight, rule
        ctx.set_materialize_grads(False)
        return torch.zeros_like(x), weight.new_zeros(()).expand_as(weight), weight.new_zeros(len(weight))

    @staticmethod
    def backward(ctx: Any, *changes: Any) -> tuple[Any, ...]:
        (x, weight, rule), (dx, dweight, dbias), total = ctx.fixed, changes, None
        if dweight is not None or dbias is not None:
            total = rule.forward(x, torch.zeros_like(weight) if dweight is None else dweight, dbias)
        if dx is not None:
            total = rule.in_input(dx, weight) if total is None else total.add_(rule.in_input(dx, weight))
        return total, None, None, None


def _linear_backward(seed: Tensor, x: Tensor, weight: Tensor, wanted: tuple[bool, ...]) -> tuple[Any, ...]:
    rows = seed.reshape(-1, len(weight))
    return (
        seed @ weight if wanted[0] else None,
        rows.T @ x.reshape(len(rows), -1) if wanted[1] else None,
        rows.sum(dim=0) if wanted[2] else None,
    )


def _linear(mode: "BilinearLayers", input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Any:
    if weight.ndim != 2 or (bias is not None and bias.shape != weight.shape[:1]):
        return None
    rule = _Rule(functional.linear, functional.linear, _linear_backward)
    rows = _Bilinear.apply(input.reshape(-1, weight.shape[1]), weight, bias, rule, mode)
    # A next layer that works in place would reroute the gradient round a true view.
    return torch.ops.aten._unsafe_view(rows, (*input.shape[:-1], len(weight)))


def _convolution(
    mode: "BilinearLayers",
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Any:
    if isinstance(padding, str) or input.ndim != 4:
        return None
    steps = ([value] if isinstance(value, int) else list(value) for value in (stride, padding, dilation))
    settings = (*steps, False, [0], groups)

    def forward(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
        return torch.ops.aten.convolution(x, weight, bias, *settings).contiguous(memory_format=mode.layout)

    def backward(seed: Tensor, x: Tensor, weight: Tensor, wanted: tuple[bool, ...]) -> Any:
        return torch.ops.aten.convolution_backward(seed, x, weight, [len(weight)], *settings, wanted)

    return _Bilinear.apply(input, weight, bias, _Rule(forward, forward, backward), mode)


def _running_norm(
    mode: "BilinearLayers",
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Any:
    if training or running_mean is None or running_var is None or weight is None:
        return None

    def scaled(x: Tensor, weight: Tensor, bias: Tensor | None = None, mean: Tensor = running_mean) -> Tensor:
        return functional.batch_norm(x, mean, running_var, weight, bias, eps=eps)

    def backward(seed: Tensor, x: Tensor, weight: Tensor, wanted: tuple[bool, ...]) -> Any:
        return torch.ops.aten.native_batch_norm_backward(
            seed, x, weight, running_mean, running_var, None, None, False, eps, wanted
        )

    centred = torch.zeros_like(running_mean)
    return _Bilinear.apply(
        input, weight, bias, _Rule(scaled, lambda x, w: scaled(x, w, None, centred), backward), mode
    )


_RULES = {functional.linear: _linear, torch.conv2d: _convolution, functional.batch_norm: _running_norm}


class BilinearLayers(TorchFunctionMode):
    """Images come out of convolutions in `layout`. While `recording`, backward passes give no values."""

    def __init__(self, layout: torch.memory_format) -> None:
        super().__init__()
        self.layout, self.recording = layout, False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = _RULES[func](self, *args, **(kwargs or {})) if func in _RULES else None
        return func(*args, **(kwargs or {})) if result is None else result
