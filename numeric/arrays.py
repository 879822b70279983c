"""The little that differs between NumPy arrays and torch tensors."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from ..geometry import InputError

Array = Any


def is_tensor(value: Any) -> bool:
    """Whether this is a torch tensor, without importing torch for those who do not use it."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def namespace(array: Array) -> Any:
    return sys.modules["torch"] if is_tensor(array) else np


def cast(array: Array, dtype: Any) -> Array:
    return array.to(dtype) if is_tensor(array) else np.asarray(array, dtype)


def detached(array: Array) -> Array:
    """The values as a NumPy array."""
    return array.detach().cpu().numpy() if is_tensor(array) else array


def like(values: Any, array: Array) -> Array:
    """NumPy values as the same kind, dtype and device as `array`."""
    return array.new_tensor(values) if is_tensor(array) else np.asarray(values, array.dtype)


def floating(value: Any) -> Array:
    """An array or tensor of real floats."""
    if is_tensor(value):
        if value.is_complex():
            raise InputError("The values are complex; give real numbers.")
        return value if value.is_floating_point() else value.double()
    try:
        array = (
            np.ma.filled(value.astype(float), np.nan)
            if isinstance(value, np.ma.MaskedArray)
            else np.asarray(value)
        )
        if array.dtype.kind not in "fiubO":
            raise TypeError
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The value is not an array of real numbers; give one, or a dict of them by name."
        ) from None


def alike(*values: Any) -> list[Array]:
    """The values as one kind and dtype. Tensors decide it if there are any, and plain numbers follow."""
    arrays = [floating(value) for value in values if not isinstance(value, int | float)]
    if tensors := [array for array in arrays if is_tensor(array)]:
        widest = max(tensors, key=lambda tensor: tensor.dtype.itemsize)
        return [value.to(widest) if is_tensor(value) else widest.new_tensor(value) for value in values]
    return [np.asarray(value, np.result_type(*arrays or [np.float64])) for value in values]


def in_float64(function: Callable[..., Array], *values: Any) -> Array:
    """function(namespace, *values), worked in float64 and returned in the values' dtype."""
    arrays = alike(*values)
    xp = namespace(arrays[0])
    with np.errstate(all="ignore"):
        return cast(function(xp, *(cast(array, xp.float64) for array in arrays)), arrays[0].dtype)


def broadcast(*arrays: Array, axes: int = 0) -> list[Array]:
    """Broadcast all but the last `axes` axes against each other."""
    batches = [array.shape[: array.ndim - axes] for array in arrays]
    try:
        batch = np.broadcast_shapes(*batches)
    except ValueError:
        shapes = " and ".join(str(tuple(shape)) for shape in batches)
        raise InputError(
            f"The batch shapes {shapes} do not match; give arrays that broadcast together."
        ) from None
    return [namespace(a).broadcast_to(a, (*batch, *a.shape[a.ndim - axes :])) for a in arrays]


def applied(matrices: Array, vectors: Array) -> Array:
    return (matrices * vectors[..., None, :]).sum(-1)


def solved(matrices: Array, vectors: Array) -> Array:
    return namespace(matrices).linalg.solve(matrices, vectors[..., None])[..., 0]


def root(squares: Array) -> Array:
    """The square root, with gradient 0 rather than NaN at 0."""
    xp, zero = namespace(squares), squares <= 0
    return xp.where(zero, 0, xp.sqrt(xp.where(zero, 1, squares)))
