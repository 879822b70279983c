"""Runs a user's model for analysis, and hands it back as it came."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from ...geometry import InputError

Model = Callable[..., Any]


@contextmanager
def analysing(model: Model) -> Iterator[None]:
    """Evaluation mode with autograd on, and attention by the kernel that has higher derivatives."""
    training = (
        [module for module in model.modules() if module.training] if isinstance(model, nn.Module) else []
    )
    for module in training:
        module.training = False
    try:
        with torch.inference_mode(False), torch.enable_grad(), sdpa_kernel(SDPBackend.MATH):
            yield
    finally:
        for module in training:
            module.training = True


def weights_of(model: Model) -> Iterator[Tensor]:
    tensors = chain(model.parameters(), model.buffers()) if isinstance(model, nn.Module) else ()
    return (tensor for tensor in tensors if tensor.is_floating_point())


def as_batch(x: Any) -> Tensor:
    """The inputs as a tensor of finite floats with a batch axis."""
    try:
        batch = x if isinstance(x, Tensor) else torch.from_numpy(np.require(x, requirements=["C", "W"]))
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"The inputs, a {type(x).__name__}, are not an array of numbers; give one."
        ) from None
    if not batch.is_floating_point():
        raise InputError(
            f"The inputs are {str(batch.dtype).removeprefix('torch.')}; "
            "convert them to floats, scaled as the model was trained."
        )
    if batch.ndim < 2:
        raise InputError(
            f"The inputs have shape {tuple(batch.shape)}; put a batch axis first, as in x[None]."
        )
    if batch.numel() == 0:
        raise InputError(f"The inputs have shape {tuple(batch.shape)}, which is empty; give at least one.")
    if not (finite := batch.isfinite().flatten(1).all(1)).all():
        raise InputError(
            f"Input {int(finite.int().argmin())} holds NaN or infinity; remove it or fill it in."
        )
    return batch


def rows_of(keywords: Mapping[str, Any], rows: Any, total: int) -> dict[str, Any]:
    """The keyword arguments for some rows of a batch of `total`; a tensor that long is per sample."""
    per_sample = (
        name for name, value in keywords.items() if isinstance(value, Tensor) and value.shape[:1] == (total,)
    )
    return {**keywords, **{name: keywords[name][rows].clone() for name in per_sample}}


def call(model: Model, x: Tensor, keywords: Mapping[str, Any]) -> Tensor:
    """The model's output as (batch, outputs)."""
    try:
        # A first layer that works in place must not touch the tensor that we differentiate by.
        output = model(x.clone(), **keywords)
    except (RuntimeError, ValueError, IndexError, AssertionError) as error:
        cause = (str(error).splitlines() or [type(error).__name__])[0]
        raise InputError(
            f"The model fails on inputs of shape {tuple(x.shape[1:])} ({cause}); "
            "give data of the shape that it was trained on, with the batch axis first."
        ) from error
    output = output.get("logits") if isinstance(output, Mapping) else getattr(output, "logits", output)
    output = output[0] if isinstance(output, tuple | list) else output
    if not isinstance(output, Tensor) or not output.requires_grad:
        raise InputError(
            "The model gives no tensor that autograd can differentiate; return its logits, undetached."
        )
    # A model that squeezes its output drops the batch axis of a single input.
    output = output[None] if len(x) == 1 and output.ndim < 2 else output
    if output.shape[:1] != x.shape[:1] or sum(size > 1 for size in output.shape[1:]) > 1:
        raise InputError(
            f"The model turns shape {tuple(x.shape)} into {tuple(output.shape)}; "
            "check the data's shape, and return one row of class scores for each input."
        )
    return output if output.ndim == 2 else output.reshape(len(x), -1)
