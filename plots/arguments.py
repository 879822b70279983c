"""The check that every figure makes of its arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..geometry import InputError


def numbers(values: Any, name: str, *shape: int | None) -> NDArray:
    """An array or tensor as floats, of this shape if one is given; None stands for any length."""
    try:
        array = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values)
        array = array.astype(float, casting="same_kind")
    except (TypeError, ValueError):
        raise InputError(f"{name} is not an array of real numbers; give one.") from None
    fits = array.ndim == len(shape) and all(n in (None, m) for n, m in zip(shape, array.shape, strict=True))
    if not array.ndim or not array.size or (shape and not fits):
        wanted = f"shape ({', '.join('any' if n is None else str(n) for n in shape)})" if shape else "values"
        raise InputError(f"{name} has shape {array.shape}; give a nonempty array of {wanted}.")
    return array


def columns(indicators: Any, wrong: Any) -> tuple[dict[str, NDArray], NDArray]:
    """Named values for each input, and which inputs are wrong; none, by default."""
    if not isinstance(indicators, Mapping) or not indicators:
        raise InputError("The indicators are not a dict; give one from each name to its values.")
    count = len(numbers(next(iter(indicators.values())), "An indicator", None))
    marks = np.zeros(count) if wrong is None else numbers(wrong, "wrong", count)
    return {name: numbers(values, repr(name), count) for name, values in indicators.items()}, marks != 0


def require_names(names: Any, count: int) -> None:
    if np.shape(np.asarray(names, object)) != (count,):
        raise InputError(f"There are {count} values to name; give a list of as many names.")
