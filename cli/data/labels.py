"""Labels in a file of their own."""

from pathlib import Path, PurePosixPath

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError
from .arrays import mapped, one_label_each
from .dataset import Dataset, listed
from .numerals import is_number
from .sheets import read_sheet
from .tables import as_text, label_columns, position


def read_labels(path: Path, data: Dataset, column: str | None) -> NDArray:
    """One label for each row of `data`: by order from a single column, and by id from several."""
    if path.suffix.lower() == ".npy":
        return one_label_each(mapped(path), len(data), path)
    is_parquet = path.suffix.lower() in (".parquet", ".pq")
    sheet = read_sheet(path, False, ())
    parts = [[as_text(cells) for cells in piece] for piece in sheet.pieces]
    columns = [np.concatenate(cells) for cells in zip(*parts, strict=True)]
    filled = [i for i, cells in enumerate(columns) if (cells != "").any()]
    columns = [columns[i] for i in filled]
    if not columns:
        raise InputError(f"{path} holds no labels; save one class for each input.")
    names = [sheet.names[i] for i in filled] if is_parquet else [str(cells[0]) for cells in columns]
    named = [] if column else label_columns(path, names) or label_columns(path, names, ("y",))
    if not is_parquet and (column or _starts_with_name(columns[named[0] if named else -1], bool(named))):
        columns = [cells[1:] for cells in columns]
    if len(columns) == 1:
        return one_label_each(columns[0], len(data), path)
    if not column and not named and len(columns) > 2:
        raise InputError(f"{path} has {len(columns)} columns; name the labels' with --label-column.")
    chosen = position(path, names, column) if column else named[0] if named else 1
    keys = next((i for i, name in enumerate(names) if name.lower() == "id"), int(chosen == 0))
    return _by_id(path, data, columns[keys], columns[chosen])


def _starts_with_name(cells: NDArray, is_usual_name: bool) -> bool:
    """A header does not recur below, and is a usual name or stands above numbers."""
    first, rest = str(cells[0]), cells[1:]
    return first not in rest and (is_usual_name or (not is_number(first) and all(map(is_number, rest[:20]))))


def _by_id(path: Path, data: Dataset, keys: NDArray, labels: NDArray) -> NDArray:
    known: dict[str, str] = {}
    for key, label in zip(keys.tolist(), labels.tolist(), strict=True):
        if known.setdefault(key.replace("\\", "/"), label) != label:
            raise InputError(f"{path} gives {key!r} two labels; keep one.")
    ids = data.ids.astype(str).tolist()
    spellings = [ids]
    if data.kind == "images":
        for short in ([PurePosixPath(i).name for i in ids], [PurePosixPath(i).stem for i in ids]):
            spellings += [short] if len(set(short)) == len(ids) else []
    ids = max(spellings, key=lambda names: sum(name in known for name in names))
    if missing := [name for name in ids if name not in known]:
        raise InputError(
            f"{path} has no row for the id {listed(missing)}; "
            "add it, or give the labels alone, in the data's order."
        )
    return np.array([known[name] for name in ids])
