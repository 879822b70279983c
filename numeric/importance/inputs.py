"""Messages that name what is wrong with the data, where scikit-learn's would not."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError
from ..arrays import detached


def flattened(data: Any) -> tuple[Any, tuple[int, ...] | None]:
    """The data with one flat row an input, and an input's shape if it had several axes."""
    data = detached(data)
    if isinstance(data, list | tuple):
        try:
            data = np.asarray(data)
        except ValueError:
            raise InputError(
                "The rows differ in shape; give rows of one length, or images of one size."
            ) from None
    shape = tuple(getattr(data, "shape", ())[1:])
    if len(shape) < 2:
        return data, None
    return np.reshape(data, (len(data), int(np.prod(shape)))), shape


def _named(data: Any, columns: Any) -> str:
    names = list(getattr(data, "columns", ()))
    quoted = [repr(names[column] if names else int(column)) for column in columns]
    return ", ".join(quoted[:8]) + (f" and {len(quoted) - 8} more" if len(quoted) > 8 else "")


def refuse_text(data: Any) -> None:
    def is_text(column: NDArray) -> bool:
        if column.dtype.kind not in "OUS":
            return column.dtype.kind in "mM"
        try:
            np.array([cell for cell in column if isinstance(cell, str | bytes)]).astype(float)
        except ValueError:
            return True
        return any(hasattr(cell, "isoformat") for cell in column[:100])

    if hasattr(data, "iloc") and data.ndim == 2:
        columns = [np.asarray(column) for _, column in data.items()]
    elif hasattr(data, "columns") or (isinstance(data, np.ndarray) and data.ndim == 2):
        columns = list(np.asarray(data).T)
    else:
        return
    if text := [index for index, column in enumerate(columns) if is_text(column)]:
        raise InputError(
            f"The column {_named(data, text)} holds text or dates; drop it, or encode it as numbers."
        )


def refuse_missing(data: Any, x: NDArray) -> None:
    bad = np.ma.getmaskarray(data) | ~np.isfinite(x) if np.ma.isMaskedArray(data) else ~np.isfinite(x)
    if bad.any():
        raise InputError(
            f"The column {_named(data, np.flatnonzero(bad.any(axis=0)))} has missing values (NaN) "
            f"or infinity, first in row {bad.any(axis=1).argmax()}; drop those rows or impute them."
        )
