"""A batch of inputs and its keyword arguments, checked and cut into rows."""

import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....geometry import InputError


def as_tensor(values: Any, what: str) -> Tensor:
    try:
        # Nothing is written to it, so a read-only memory map need not be copied.
        with warnings.catch_warnings(action="ignore", category=UserWarning):
            tensor = (
                values
                if isinstance(values, Tensor)
                else torch.from_numpy(np.require(values, requirements="C"))
            )
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"{what}, a {type(values).__name__}, are not an array of numbers; give one."
        ) from None
    if tensor.is_complex():
        raise InputError(f"{what} are complex; give their real and imaginary parts along a new axis.")
    return tensor


def as_batch(x: Any, *, tokens: bool = False) -> Tensor:
    """The inputs as a tensor of finite floats with a batch axis. With `tokens`, integers will do."""
    batch = as_tensor(x, "The inputs")
    if not batch.is_floating_point() and not tokens:
        raise InputError(
            f"The inputs are {str(batch.dtype).removeprefix('torch.')}; convert them to floats, scaled as "
            "the model was trained, or for tokens pass layer= with the name of the embedding."
        )
    if batch.ndim < 2:
        raise InputError(
            f"The inputs have shape {tuple(batch.shape)}; put a batch axis first, as in x[None]."
        )
    if batch.numel() == 0:
        raise InputError(f"The inputs have shape {tuple(batch.shape)}, which is empty; give at least one.")
    # The extremes show any NaN or infinity, with no copy of a large batch.
    if not all(extreme.isfinite() for extreme in batch.detach().aminmax()):
        row = int(batch.isfinite().flatten(1).all(1).int().argmin())
        raise InputError(f"Input {row} holds NaN or infinity; remove it or fill it in.")
    return batch


def placed(tensor: Tensor, like: Tensor) -> Tensor:
    """On the device of `like`, and in its dtype unless the tensor holds integers."""
    moved = tensor.to(like.device, like.dtype if tensor.is_floating_point() else None)
    return moved.clone() if moved.is_inference() else moved


def rows_of(keywords: Mapping[str, Any], rows: Any, total: int, like: Tensor) -> dict[str, Any]:
    """The keyword arguments for some rows of a batch of `total`; a tensor that long is per sample."""
    tensors = {name: value for name, value in keywords.items() if isinstance(value, Tensor)}
    return {
        **keywords,
        **{name: placed(t[rows] if t.shape[:1] == (total,) else t, like) for name, t in tensors.items()},
    }
