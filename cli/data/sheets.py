"""CSV and Parquet files as named columns of cells, a piece at a time."""

import glob
import itertools
import re
from collections.abc import Collection, Iterator
from functools import reduce
from pathlib import Path
from statistics import median_high
from typing import Any, NamedTuple

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from ...geometry import InputError
from .numerals import is_number, pc

_PIECE_ROWS = 8192
_HEAD_ROWS = 60
_SPARE_COLUMNS = 4  # in which a row with too many cells shows
_HEAD_CHARACTERS = 1 << 20
Row = list[str | None]


class Sheet(NamedTuple):
    names: list[str]  # "" where the header has no name
    pieces: Iterator[list[Any]]  # Arrow arrays, one a column
    has_header: bool = True
    delimiter: str = ","


def read_sheet(path: Path, header: bool | None, known_names: Collection[str]) -> Sheet:
    """A first row that has one of `known_names`, in lower case, is a header even if the rest are numbers."""
    if path.suffix.lower() in (".parquet", ".pq"):
        return _parquet(path)
    lines = _first_lines(path)
    delimiter = _delimiter(lines)
    pieces = _cells(path, delimiter, max((line.count(delimiter) + 1 for line in lines), default=1))
    first = next(pieces, None)
    if first is None:
        raise InputError(f"{path} is empty; give at least one input.")
    head = [list(row) for row in zip(*(column[:_HEAD_ROWS].to_pylist() for column in first), strict=True)]
    top, has_header = _top(path, head, header, known_names)
    if has_header:
        names = [(name or "").removeprefix("# ") for name in head[top]]
    else:
        width = median_high(max(i + 1 for i, cell in enumerate(row) if cell) for row in head[top:])
        names = [f"x{i}" if i < width else "" for i in range(len(first))]
    body = [column[top + has_header :] for column in first]
    return Sheet(names, itertools.chain([body], pieces), has_header, delimiter)


def _parquet(path: Path) -> Sheet:
    def pieces() -> Iterator[Any]:
        try:
            with pq.ParquetFile(path) as file:
                yield file.schema_arrow.names
                for piece in file.iter_batches(_PIECE_ROWS):
                    yield [_decoded(column) for column in piece.columns]
        except pa.ArrowException as error:
            raise InputError(f"{path} is not a Parquet file ({error}); save it again.") from None

    stream = pieces()
    return Sheet(next(stream), stream)


def _decoded(column: Any) -> Any:
    column = column.dictionary_decode() if pa.types.is_dictionary(column.type) else column
    return column.cast(pa.string()) if column.type in (pa.large_string(), pa.string_view()) else column


def _first_lines(path: Path) -> list[str]:
    """Without what is in quotes."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            text = file.read(_HEAD_CHARACTERS)
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text; save it as CSV UTF-8.")
    return [line for line in re.sub(r'"[^"]*"', "_", text).split("\n") if line.strip()][:_HEAD_ROWS]


def _delimiter(lines: list[str]) -> str:
    """The first mark that most lines have. DuckDB's own guess splits 1,5;2,5 at the commas."""
    for mark in "\t;|,":
        if 2 * sum(mark in line for line in lines) > len(lines):
            return mark
    return " " if lines and all(map(is_number, lines[-1].split())) else ","


def _cells(path: Path, delimiter: str, width: int) -> Iterator[list[Any]]:
    """Trimmed text, with null for an empty cell, and without empty rows."""
    # Left to guess the layout, DuckDB silently drops all rows before one with a cell too many.
    query = """FROM read_csv(?, delim = ?, columns = ?, quote = '"', escape = '"', header = false,
        auto_detect = false, null_padding = true, strict_mode = false, parallel = false,
        hive_partitioning = false)"""
    as_text = {f"c{i}": "VARCHAR" for i in range(width + _SPARE_COLUMNS)}
    try:
        with duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1}) as database:
            database.execute("SET enable_progress_bar = false")
            found: Any = database.sql(query, params=[glob.escape(str(path.resolve())), delimiter, as_text])
            for piece in found.to_arrow_reader(_PIECE_ROWS):
                _refuse_swallowed_rows(path, piece.columns, delimiter, width)
                trimmed = [pc.utf8_trim_whitespace(column) for column in piece.columns]
                columns = [pc.if_else(pc.equal(column, ""), None, column) for column in trimmed]
                filled = reduce(pc.or_, (column.is_valid() for column in columns))
                if filled.true_count:
                    yield [column.filter(filled) for column in columns]
    except (duckdb.Error, OSError) as error:
        cause = " ".join(str(error).splitlines()[:3])[:300]
        raise InputError(f"{path} is not a CSV table ({cause}); save it as CSV UTF-8.") from None


def _refuse_swallowed_rows(path: Path, columns: list[Any], delimiter: str, width: int) -> None:
    cells = pa.chunked_array(columns)
    for cell in cells.filter(pc.match_substring(cells, "\n")).to_pylist():
        first, *rest = cell.splitlines()
        if any(line.count(delimiter) >= width - 1 for line in rest):
            raise InputError(f"{path} has a quote before {first[:40]!r} that runs over whole rows; close it.")


def _top(path: Path, head: list[Row], header: bool | None, known_names: Collection[str]) -> tuple[int, bool]:
    """Where the table starts, below any titles, and whether it starts with a header."""
    filled = [[cell for cell in row if cell] for row in head]
    width = median_high(map(len, filled))
    numeric = [
        i for i, cells in enumerate(zip(*head, strict=True)) if 2 * sum(map(is_number, cells)) >= len(head)
    ]

    def holds_data(index: int) -> bool:
        numbers = sum(is_number(head[index][i]) for i in numeric)
        return 2 * numbers > len(numeric) or all(map(is_number, filled[index]))

    start = next(filter(holds_data, range(len(head))), len(head))
    widest = max(range(start), key=lambda index: min(len(filled[index]), width), default=None)
    if widest is not None and (2 * len(filled[widest]) > width or head[widest][0] is None):
        only_gaps = all(is_number(cell) or cell in ("NA", "NaN", "nan") for cell in filled[widest])
        return widest, not only_gaps if header is None else header
    if start == len(head):
        return 0, header is not False
    if header is not None:
        return start, header
    cells = filled[start]
    if any(cell.lower() in known_names for cell in cells):
        return start, True
    # pandas heads unnamed columns 0, 1, 2...
    counts = len(cells) > 1 and cells == [str(i) for i in range(len(cells))]
    if counts and (len(cells) > 4 or not all(cell.isdigit() for row in filled[start:] for cell in row)):
        return start, True
    if counts or start:
        raise InputError(
            f"The first full row of {path} is {' '.join(cells[:6])}, which may be names or data; "
            "say which with --header or --no-header."
        )
    return start, False
