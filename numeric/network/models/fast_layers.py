"""Quicker backward passes for the layers that torch differentiates slowly on a CPU.

A spectrum takes one forward pass and many backward ones, none of which needs a weight's gradient.
Images stay channels-last in memory, as the convolution kernels prefer.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Transpose = Callable[[Tensor], Tensor]

# The convolution kernels pad channels to a full vector, which wastes most of their work on an image.
_FEW_CHANNELS = 4
_LARGEST_PATCH = 75


class _Layer(torch.autograd.Function):
    """A layer with its backward pass given. That is in torch operations, so higher derivatives follow."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Callable[[Tensor], Tensor], transpose: Transpose) -> Tensor:
        ctx.transpose = transpose
        return layer(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose(gradients[0]), None, None


def _linear(x: Tensor, times: Transpose, transpose: Transpose) -> Tensor:
    """A linear map whose derivatives of every order are these two functions, and nothing else."""
    if not (torch.is_grad_enabled() and x.requires_grad):
        return times(x)
    return _Layer.apply(x, times, lambda g: _linear(g, transpose, times))


def _channels_last(images: Tensor) -> Tensor:
    return images.permute(0, 2, 3, 1).contiguous().permute(0, 3, 1, 2)


def _pair(value: Any) -> tuple[int, ...]:
    return (value, value) if isinstance(value, int) else tuple(value) * (2 // len(value))


def _convolution(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> Tensor | None:
    """With fixed weights. torch's own double backward pass would also work out their gradient."""
    if weight.requires_grad or (bias is not None and bias.requires_grad) or isinstance(padding, str):
        return None
    kernel, size = weight.shape[2:], x.shape[2:]
    stride, padding, dilation = _pair(stride), _pair(padding), _pair(dilation)
    if kernel == stride and groups == 1 and not any(padding) and dilation == (1, 1):
        return _patch_product(x, weight, bias)
    if x.shape[1] <= _FEW_CHANNELS < len(weight) and weight[0].numel() <= _LARGEST_PATCH and groups == 1:
        # A matrix product gives each patch's gradient, and the patches are added up.
        matrix = weight.flatten(1).T

        def transpose(g: Tensor) -> Tensor:
            return functional.fold(matrix @ g.flatten(2), size, kernel, dilation, padding, stride)
    else:
        # Otherwise every backward pass would rearrange the weights again.
        weight = _channels_last(weight)
        spans = zip(size, kernel, stride, padding, dilation, strict=True)
        unread = [(n + 2 * p - d * (k - 1) - 1) % s for n, k, s, p, d in spans]

        def transpose(g: Tensor) -> Tensor:
            return _linear(
                g,
                lambda z: torch.conv_transpose2d(z, weight, None, stride, padding, unread, groups, dilation),
                lambda z: torch.conv2d(z, weight, None, stride, padding, dilation, groups),
            )

    return _Layer.apply(
        x,
        lambda z: torch.conv2d(z, weight, bias, stride, padding, dilation, groups).contiguous(
            memory_format=torch.channels_last
        ),
        transpose,
    )


def _patch_product(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """A convolution over patches that do not overlap, such as a 1 × 1 one, is one matrix product."""
    rows, columns = weight.shape[2:]
    if rows * columns > 1:
        x = x[:, :, : x.shape[2] // rows * rows, : x.shape[3] // columns * columns]
    patches = x.unflatten(3, (-1, columns)).unflatten(2, (-1, rows)).permute(0, 2, 4, 1, 3, 5).flatten(3)
    return functional.linear(patches, weight.flatten(1), bias).permute(0, 3, 1, 2)


def _running_norm(
    x: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor | None:
    """With running statistics, a batch norm's backward pass is one product."""
    if training or running_mean is None or running_var is None:
        return None
    if any(part is not None and part.requires_grad for part in (running_mean, running_var, weight, bias)):
        return None
    slope = ((running_var + eps).rsqrt() * (1 if weight is None else weight))[:, None, None]
    return _Layer.apply(
        x,
        lambda z: functional.batch_norm(z, running_mean, running_var, weight, bias, eps=eps),
        lambda g: g * slope,
    )


def _tiled_average(
    x: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor | None:
    """Backward, each gradient is copied over its tile."""
    rows, columns = tile = _pair(kernel_size)
    size = x.shape[2:]
    exact = size[0] % rows == 0 and size[1] % columns == 0 and not any(_pair(padding))
    if not exact or _pair(stride or tile) != tile or divisor_override or x.stride(1) != 1:
        return None

    def transpose(g: Tensor) -> Tensor:
        shares = (g / (rows * columns)).permute(0, 2, 3, 1).contiguous()[:, :, None, :, None]
        return shares.expand(-1, -1, rows, -1, columns, -1).reshape(len(g), *size, -1).permute(0, 3, 1, 2)

    return _linear(x, lambda z: functional.avg_pool2d(z, tile).contiguous(), transpose)


def _maximum(x: Tensor, *args: Any, return_indices: bool = False, **kwargs: Any) -> Tensor | None:
    """Under vmap, torch's own backward pass gives up the channels-last layout."""
    if return_indices or x.stride(1) != 1:
        return None
    value, winners = functional.max_pool2d(x.detach(), *args, **kwargs, return_indices=True)
    winners, (batch, channels, *size) = winners.flatten(2).mT, x.shape

    def transpose(g: Tensor) -> Tensor:
        pixels = g.new_zeros(batch, size[0] * size[1], channels).scatter_add_(1, winners, g.flatten(2).mT)
        return pixels.unflatten(1, size).permute(0, 3, 1, 2)

    return _Layer.apply(x, lambda _: value.detach(), transpose)


def _pointwise(function: Callable[..., Tensor], x: Tensor, *args: Any, **kwargs: Any) -> Tensor | None:
    """The slope of a costly activation is worked out once, and keeps its own graph."""
    if kwargs.get("inplace") or args:
        return None
    value = function(x, **kwargs)
    (slope,) = torch.autograd.grad(value, x, torch.ones_like(value), create_graph=True)
    return _Layer.apply(x, lambda _: value.detach(), lambda g: g * slope)


def _hard_sigmoid(x: Tensor, inplace: bool = False) -> Tensor:
    """torch's own has no second derivative, which would rule out the iterative solver on MobileNets."""
    return functional.relu6(x + 3) / 6


_ON_IMAGES = {
    torch.conv2d: _convolution,
    functional.batch_norm: _running_norm,
    functional.avg_pool2d: _tiled_average,
    functional.max_pool2d: _maximum,
}
_ON_ANY = {
    functional.gelu: partial(_pointwise, functional.gelu),
    functional.silu: partial(_pointwise, functional.silu),
    functional.hardsigmoid: _hard_sigmoid,
}


class FastLayers(TorchFunctionMode):
    """`used` tells whether any layer was replaced."""

    used = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        faster = _ON_ANY.get(func) or _ON_IMAGES.get(func)
        tracked = faster and args and args[0].requires_grad and torch.is_grad_enabled()
        if faster and tracked and (func in _ON_ANY or (args[0].ndim == 4 and args[0].is_cpu)):
            result = faster(*args, **(kwargs or {}))
            if result is not None:
                self.used = True
                return result
        return func(*args, **(kwargs or {}))
