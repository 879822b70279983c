"""Quicker backward passes for the two layers that torch differentiates slowly on a CPU.

A spectrum takes one forward pass and many backward ones, none of which needs a weight's gradient.
Images stay channels-last in memory, as the convolution kernels prefer.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional
from torch.overrides import TorchFunctionMode

Transpose = Callable[[Tensor], Tensor]

# The convolution kernels pad channels to a full vector, which wastes most of their work on an image.
_FEW_CHANNELS = 4
_LARGEST_PATCH = 75


class _Affine(torch.autograd.Function):
    """An affine map of x. Its transpose is in torch operations, so higher derivatives follow."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, layer: Callable[[Tensor], Tensor], transpose: Transpose) -> Tensor:
        ctx.transpose = transpose
        return layer(x)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        return ctx.transpose(gradients[0]), None, None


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
    """With few input channels, a matrix product gives each patch's gradient, and the patches are added up."""
    if x.shape[1] > _FEW_CHANNELS and x.stride(1) == 1:
        # Otherwise every backward pass would rearrange the weights again.
        return torch.conv2d(x, _channels_last(weight), bias, stride, padding, dilation, groups)
    thin = weight.shape[1] <= _FEW_CHANNELS < weight.shape[0] and weight[0].numel() <= _LARGEST_PATCH
    # A weight that was computed might depend on the input.
    fixed = weight.is_leaf and (bias is None or bias.is_leaf)
    if not thin or not fixed or groups != 1 or isinstance(padding, str):
        return None
    matrix, size = weight.detach().flatten(1).T, x.shape[2:]
    return _Affine.apply(
        x,
        lambda z: torch.conv2d(z, weight, bias, stride, padding, dilation).contiguous(
            memory_format=torch.channels_last
        ),
        lambda g: functional.fold(matrix @ g.flatten(2), size, weight.shape[2:], dilation, padding, stride),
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
    return _Affine.apply(
        x,
        lambda z: functional.avg_pool2d(z, tile).contiguous(),
        lambda g: functional.interpolate(_channels_last(g / (rows * columns)), size, mode="nearest-exact"),
    )


_REPLACEMENTS = {torch.conv2d: _convolution, functional.avg_pool2d: _tiled_average}


class FastLayers(TorchFunctionMode):
    """`used` tells whether any layer was replaced."""

    used = False

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _REPLACEMENTS and args and args[0].ndim == 4 and args[0].is_cpu:
            result = _REPLACEMENTS[func](*args, **(kwargs or {}))
            if result is not None:
                self.used = True
                return result
        return func(*args, **(kwargs or {}))
