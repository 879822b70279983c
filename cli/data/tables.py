"""Tables: which columns are ids, labels and features."""

import itertools
import re
import tempfile
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from ...geometry import InputError
from .dataset import Numbers, listed
from .numerals import Numerals, is_number, pc
from .sheets import Sheet, read_sheet

LABEL_NAMES = ("label", "labels", "class", "target")
_INDEX_NAMES = ("unnamed: 0", "__index_level_0__")
_ID_NAME = re.compile(r"(?i:(.*[ _.-])?id|index)|.*[a-z](Id|ID)")
_TOTAL = re.compile(r"(?i)((grand )?totals?|sum):?")
_FEWEST_PIXELS = 64


class Layout(NamedTuple):
    """What the user says of a table. None leaves it to be found, and "" means no such column."""

    id_column: str | None = None
    label_column: str | None = None
    ignore: Sequence[str] = ()
    header: bool | None = None
    decimal: str | None = None


def as_text(column: Any) -> NDArray:
    return np.array(["" if cell is None else str(cell) for cell in column.to_pylist()], str)


def position(path: Path, names: list[str], name: str) -> int:
    matches = [i for i, other in enumerate(names) if other == name]
    matches = matches or [i for i, other in enumerate(names) if other.lower() == name.lower()]
    if not matches:
        raise InputError(f"{path} has no column {name!r}; choose from {listed(filter(None, names))}.")
    return matches[0]


def label_columns(path: Path, names: list[str], usual: Sequence[str] = LABEL_NAMES) -> list[int]:
    """The column that has a usual name for labels, if there is one."""
    found = [i for i, name in enumerate(names) if name.lower() in usual]
    if len(found) > 1:
        raise InputError(
            f"{path} has the columns {listed(names[i] for i in found)}; "
            "say which holds the labels with --label-column."
        )
    return found


def _is_text(column: Any) -> bool:
    if column.type != pa.string():
        kinds = (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_boolean)
        return not any(is_kind(column.type) for is_kind in (*kinds, pa.types.is_null))
    cells = pc.unique(column.drop_null())[:20].to_pylist()
    return bool(cells) and not any(is_number(cell) or cell.lower() in ("true", "false") for cell in cells)


def _roles(
    path: Path, sheet: Sheet, first: list[Any], layout: Layout
) -> tuple[int | None, int | None, list[int]]:
    """The positions of the id column, the label column and the features."""
    names = sheet.names
    if twice := [name for name, count in Counter(names).items() if name and count > 1]:
        raise InputError(f"{path} has more than one column named {listed(twice)}; rename them.")
    ignored = {position(path, names, name) for name in layout.ignore}
    free = [i for i in range(len(names)) if i not in ignored]
    indices = [i for i in free if names[i].lower() in _INDEX_NAMES or (i == 0 and not names[i])]

    def take(name: str | None, guesses: list[int]) -> int | None:
        chosen = position(path, names, name) if name else guesses[0] if guesses and name is None else None
        if chosen in free:
            free.remove(chosen)
        return chosen

    def is_unique(i: int) -> bool:
        cells = as_text(first[i].drop_null())
        return len(set(cells)) == len(cells) > 0

    unclaimed = ["" if i in ignored or name == layout.id_column else name for i, name in enumerate(names)]
    label = take(layout.label_column, label_columns(path, unclaimed) if layout.label_column is None else [])
    named = [i for i in free if names[i].lower() == "id" or (_ID_NAME.fullmatch(names[i]) and is_unique(i))]
    leading = [i for i in free if i == 0 and _is_text(first[i]) and is_unique(i)]
    identifier = take(layout.id_column, named + [i for i in indices if is_unique(i)] + leading)
    features = [i for i in free if names[i] and i not in indices]
    if unnamed := [i + 1 for i in free if i and not names[i] and 2 * first[i].null_count < len(first[i])]:
        raise InputError(
            f"Column {unnamed[0]} of {path} has values but no name; name it, "
            "or if the commas are decimal marks, separate the cells with semicolons."
        )
    if text := [names[i] for i in features if _is_text(first[i])]:
        raise InputError(
            f"{path} has text, not numbers, in the column {listed(text)}; "
            "name it with --label-column, --id-column or --ignore, or encode it as numbers."
        )
    if not features:
        raise InputError(f"{path} has no column of numbers beside its ids and labels; add the features.")
    return identifier, label, features


class Table(Numbers):
    """Rows are float64, copied once to a temporary file that is then mapped."""

    kind = "table"

    def __init__(self, path: Path, layout: Layout, divide_by: float | None) -> None:
        known = {"id", *LABEL_NAMES, *(name.lower() for name in (*layout[:2], *layout.ignore) if name)}
        sheet = read_sheet(path, layout.header, known)
        first = next(sheet.pieces, None)
        if first is None or not len(first[0]):
            raise InputError(f"{path} has no rows below its header; give at least one input.")
        identifier, label, features = _roles(path, sheet, first, layout)
        beyond = [i for i, name in enumerate(sheet.names) if i and not name]
        numerals = Numerals(path, layout.decimal, point_is_usual=sheet.delimiter != ";")
        texts: dict[int, list[NDArray]] = {i: [] for i in (identifier, label) if i is not None}
        self._faults: dict[int, str] = {}
        count, all_bytes, largest = 0, True, 0.0
        with tempfile.TemporaryFile() as copy:
            for columns in itertools.chain([first], sheet.pieces):
                values = numerals.values([columns[i] for i in features])
                bad = ~np.isfinite(values)
                for row in np.flatnonzero(bad.any(axis=1)).tolist():
                    column = features[bad[row].argmax()]
                    cell = columns[column][row].as_py()
                    held = "no value" if cell is None else f"{cell!r}, not a finite number,"
                    self._faults[count + row] = f"{held} in the column {sheet.names[column]!r}"
                for row in (
                    row for i in beyond for row in pc.indices_nonzero(columns[i].is_valid()).to_pylist()
                ):
                    values[row], self._faults[count + row] = np.nan, "more cells than the table has columns"
                good = values[~bad]
                all_bytes = all_bytes and bool((good == np.clip(np.rint(good), 0, 255)).all())
                largest = max(largest, good.max(initial=0))
                for i, parts in texts.items():
                    parts.append(as_text(columns[i]))
                copy.write(values.tobytes())
                count += len(values)
            copy.flush()
            mapped = np.memmap(copy, np.float64, "r+", shape=(count, len(features)))
        if divide_by is None and len(features) >= _FEWEST_PIXELS and all_bytes and largest > 127:
            raise InputError(
                f"{path} holds only whole numbers from 0 to 255, like pixels; "
                "give their scale with --divide-by 255, or --divide-by 1 to keep them."
            )
        ids = np.arange(count) if identifier is None else np.concatenate(texts[identifier])
        if identifier is not None and _TOTAL.fullmatch(ids[-1]):
            mapped[-1], self._faults[count - 1] = np.nan, "totals, not data"
        super().__init__(path, ids, mapped, divide_by)
        self.features = [sheet.names[i] for i in features]
        self.written_labels = None if label is None else np.concatenate(texts[label])
        self.set_aside = [name for i, name in enumerate(sheet.names) if name and i not in features]
        self._has_ids = identifier is not None

    def _problem(self, row: int) -> str:
        name = f" (id {self.ids[row]})" if self._has_ids and self.ids[row] else ""
        return (
            f"Row {row}{name} of {self.path} has {self._faults[row]}; correct it or remove the row. "
            "Rows of data count from 0."
        )
