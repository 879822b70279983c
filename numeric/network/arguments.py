"""Vectors, counts and tolerances as users give them, and results as users expect them."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from ...geometry import InputError
from .models.inputs import as_tensor

_MOST = 100_000


def count(value: Any, name: str, least: int = 1) -> int:
    if not isinstance(value, Integral) or value < least:
        raise InputError(f"{name} is {value!r}; give a whole number, at least {least}.")
    return int(value)


def bounded(value: Any, name: str) -> int:
    """A count that sets the time or memory taken."""
    if count(value, name) > _MOST:
        raise InputError(f"{name} is {value:,}; give at most {_MOST:,}.")
    return int(value)


def small(value: Any, name: str) -> float | None:
    if value is not None and not (isinstance(value, Real) and 0 < float(value) < 1):
        raise InputError(f"{name} is {value!r}; give a number between 0 and 1, such as 1e-4.")
    return None if value is None else float(value)


def finite(given: Any, what: str) -> Tensor:
    """As float64, where a list of decimals keeps all its digits."""
    values = as_tensor(given, what).detach()
    if not values.isfinite().all():
        raise InputError(f"{what} hold NaN or infinity; give finite ones.")
    return values.to(torch.float64, copy=True)


def read_vectors(given: Any, shape: Sequence[int], what: str, *, several: bool = True) -> tuple[Tensor, bool]:
    """(batch, vectors, size) from `shape` or (batch, vectors, ...), and whether it was the latter."""
    vectors, shape = finite(given, what), tuple(shape)
    if vectors.shape == shape:
        return vectors.flatten(1)[:, None], False
    if several and (*vectors.shape[:1], *vectors.shape[2:]) == shape and vectors.numel():
        return vectors.flatten(2), True
    more = ", or with several for each input on a second axis" * several
    raise InputError(f"{what} have shape {tuple(vectors.shape)}; give them in shape {shape}{more}.")


class Kind:
    """Gives results as the kind of array that `example` is, on its device and in its precision."""

    def __init__(self, example: Any, dtype: torch.dtype) -> None:
        tensor = as_tensor(example, "The inputs")
        self._device, self._numpy = tensor.device, not isinstance(example, Tensor)
        self._dtype = (
            torch.promote_types(tensor.dtype, torch.float32) if tensor.is_floating_point() else dtype
        )

    def __call__(self, result: Tensor) -> Any:
        result = result.detach().to(self._device, self._dtype if result.is_floating_point() else None)
        return result.numpy() if self._numpy else result
