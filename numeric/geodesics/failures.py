"""What becomes of the rows of a batch that a solver could not finish."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from ...geometry import AccuracyError, InputError
from ..arrays import Array, like, namespace

OnFailure = Literal["raise", "nan"]


def require_choice(on_failure: OnFailure) -> None:
    if on_failure not in ("raise", "nan"):
        raise InputError(f'on_failure is {on_failure!r}; choose "raise" or "nan".')


def settled(result: Array, failed: Array, on_failure: OnFailure, explain: Callable[[int], str]) -> Array:
    """The result, with NaN in the failed rows if that was asked for. `explain` takes a flat row number."""
    require_choice(on_failure)
    if not failed.any():
        return result
    if on_failure == "raise":
        row = int(np.argmax(failed))
        which = f" (row {row}, one of {failed.sum()} that failed)" * (failed.size > 1)
        raise AccuracyError(f'{explain(row)}{which}; pass on_failure="nan" to keep the rest of a batch.')
    mask = like(failed.reshape(failed.shape + (1,) * (result.ndim - failed.ndim)), result) != 0
    return namespace(result).where(mask, np.nan, result)


def leaves_domain(time: float) -> str:
    return f"The geodesic leaves the domain at t = {time:.6g}, or cannot be followed; shorten the step"
