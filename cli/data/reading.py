"""From a path to a data set."""

import math
import re
from collections.abc import Sequence
from pathlib import Path

from ...geometry import InputError
from .arrays import Array
from .dataset import Dataset
from .images import Images
from .labels import read_labels
from .tables import Layout, Table
from .text import Lines

_KINDS = {
    **dict.fromkeys((".npy", ".npz"), "array"),
    **dict.fromkeys((".csv", ".tsv", ".parquet", ".pq"), "table"),
    ".txt": "text",
}


def read_data(
    path: Path,
    labels: Path | None = None,
    *,
    label_column: str | None = None,
    id_column: str | None = None,
    ignore: Sequence[str] | None = None,
    header: bool | None = None,
    decimal: str | None = None,
    key: str | None = None,
    size: str | None = None,
    divide_by: float | None = None,
    any_scale: bool = False,
) -> Dataset:
    """Open a .npy, .npz, .csv, .tsv, .parquet or .txt file, or a folder of images.

    Each keyword is the command-line option of that name, and messages call it so; options.py has them
    for typer. `any_scale` admits integers as they are, for work whose result does not depend on units.
    """
    path.stat()
    kind = "images" if path.is_dir() else _KINDS.get(path.suffix.lower())
    if kind is None:
        raise InputError(f"{path} is of no known kind; give a folder of images or one of {' '.join(_KINDS)}.")
    for option, given, applies in (
        ("--label-column", label_column, kind == "table" or labels),
        ("--id-column", id_column, kind == "table"),
        ("--ignore", ignore or None, kind == "table"),
        ("--header", header, kind == "table"),
        ("--decimal", decimal, kind == "table"),
        ("--key", key, path.suffix.lower() == ".npz"),
        ("--size", size, kind == "images"),
        ("--divide-by", divide_by, kind in ("array", "table")),
    ):
        if given is not None and not applies:
            raise InputError(f"{option} does not apply to {path}; leave it out.")
    if decimal not in (None, ".", ","):
        raise InputError(f"--decimal is {decimal!r}; give a point or a comma.")
    if divide_by is not None and not 0 < divide_by < math.inf:
        raise InputError(f"--divide-by is {divide_by}; give a positive number.")
    divide_by = divide_by or (1 if any_scale else None)

    if kind == "images":
        data = Images(path, None if size is None else _height_and_width(size))
    elif kind == "array":
        data = Array(path, key, divide_by, with_labels=labels is None)
    elif kind == "table":
        data = Table(
            path,
            Layout(id_column, None if labels else label_column, ignore or (), header, decimal),
            divide_by,
        )
    else:
        data = Lines(path)
    if labels is not None:
        data.label_source, data.written_labels = labels, read_labels(labels, data, label_column)
    return data


def _height_and_width(size: str) -> tuple[int, int]:
    match = re.fullmatch(r"([1-9]\d{0,3})(?: *[xX×,] *([1-9]\d{0,3}))?", size.strip())
    if match is None:
        raise InputError(f"--size is {size!r}; give HEIGHTxWIDTH, such as 32x48, or one number for a square.")
    return int(match[1]), int(match[2] or match[1])
