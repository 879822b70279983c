"""Arrays in .npy and .npz files."""

import shutil
import tempfile
import weakref
import zipfile
import zlib
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError
from .dataset import Numbers, listed

_INPUT_KEYS = ("x", "data", "inputs", "images")
_LABEL_KEYS = ("y", "label", "labels", "target", "targets")


def mapped(path: Path, name: object = None) -> NDArray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{name or path} is not a .npy array of numbers ({error}); save it with numpy.save."
        ) from None


def one_label_each(labels: NDArray, count: int, source: Path) -> NDArray:
    if labels.shape not in ((count,), (count, 1)):
        raise InputError(
            f"{source} has labels of shape {labels.shape}, but there are {count} inputs; "
            "save one class for each."
        )
    if labels.dtype.kind not in "fiubUS":
        raise InputError(f"{source} does not hold class indices; save whole numbers from 0.")
    return labels.ravel().astype(str) if labels.dtype.kind == "S" else np.array(labels).ravel()


class Array(Numbers):
    kind = "array"

    def __init__(self, path: Path, key: str | None, divide_by: float | None, with_labels: bool) -> None:
        inputs, labels = self._unpacked(path, key) if path.suffix.lower() == ".npz" else (mapped(path), None)
        if inputs.dtype.kind not in "fiub":
            raise InputError(f"{path} holds {inputs.dtype}; save floats.")
        if inputs.dtype.kind != "f" and divide_by is None:
            raise InputError(
                f"{path} holds {inputs.dtype}; save floats, scaled as the model was trained, "
                "or give the scale, such as --divide-by 255."
            )
        if inputs.ndim < 2 or inputs.size == 0:
            raise InputError(
                f"{path} has shape {inputs.shape}; save at least one input, with the batch axis first."
            )
        super().__init__(path, np.arange(len(inputs)), inputs, divide_by)
        if labels is not None and with_labels:
            self.written_labels = one_label_each(labels, len(inputs), path)

    def _unpacked(self, path: Path, key: str | None) -> tuple[NDArray, NDArray | None]:
        """An archive cannot be mapped, so its arrays are copied out to temporary files that can."""
        folder = tempfile.mkdtemp(prefix="fisherlab-")
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        try:
            with zipfile.ZipFile(path) as archive:
                keys = [name.removesuffix(".npy") for name in archive.namelist() if name.endswith(".npy")]
                inputs, labels = (
                    None if name is None else mapped(Path(archive.extract(f"{name}.npy", folder)), path)
                    for name in _chosen(path, keys, key)
                )
        except (zipfile.BadZipFile, zlib.error) as error:
            raise InputError(f"{path} is not a .npz archive ({error}); save it with numpy.savez.") from None
        assert inputs is not None
        return inputs, labels

    def _problem(self, row: int) -> str:
        return f"Row {row} of {self.path} holds NaN or infinity; remove it or fill it in."


def _chosen(path: Path, keys: list[str], key: str | None) -> tuple[str, str | None]:
    """The inputs' key and the labels', which shares its ending: x_test goes with y_test."""
    usual = [name for name in keys if name.lower() in _INPUT_KEYS]
    usual = usual or [name for name in keys if name.lower() not in _LABEL_KEYS]
    if key is None and len(usual) == 1:
        key = usual[0]
    if key is None or key not in keys:
        raise InputError(f"{path} holds the arrays {listed(keys) or '(none)'}; name the inputs with --key.")
    ending = "".join(key.lower().partition("_")[1:])
    return key, next((name for name in keys if name.lower() in [s + ending for s in _LABEL_KEYS]), None)
