"""Inputs and labels from .npy files, checked before any long work starts."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError

_SCANNED_BYTES = 1 << 26


def _mapped(path: Path) -> NDArray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path} is not a .npy array of numbers ({error}); save it with numpy.save."
        ) from None


def read_inputs(path: Path) -> NDArray:
    """Finite floats with one input a row, mapped from disk."""
    inputs = _mapped(path)
    if inputs.dtype.kind != "f":
        raise InputError(f"{path} holds {inputs.dtype}; save floats, scaled as the model was trained.")
    if inputs.ndim < 2 or inputs.size == 0:
        raise InputError(
            f"{path} has shape {inputs.shape}; save at least one input, with the batch axis first."
        )
    step = max(_SCANNED_BYTES // inputs[0].nbytes, 1)
    for start in range(0, len(inputs), step):
        finite = np.isfinite(inputs[start : start + step]).all(axis=tuple(range(1, inputs.ndim)))
        if not finite.all():
            raise InputError(
                f"Row {start + finite.argmin()} of {path} holds NaN or infinity; remove it or fill it in."
            )
    return inputs


def read_labels(path: Path, count: int) -> NDArray:
    """One class index for each of `count` inputs."""
    labels = _mapped(path)
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{path} has shape {labels.shape}, but there are {count} inputs; save one class for each."
        )
    if (
        labels.dtype.kind not in "fiub"
        or not (np.isfinite(labels) & (labels >= 0) & (labels == np.trunc(labels))).all()
    ):
        raise InputError(f"{path} does not hold class indices; save whole numbers from 0.")
    return labels.ravel().astype(np.int64)
