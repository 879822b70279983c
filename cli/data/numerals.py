"""Cells as numbers, with a decimal point or a decimal comma."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute
from numpy.typing import NDArray

from ...geometry import InputError

pc: Any = pyarrow.compute  # its functions are made at import, so a type checker sees none

_SPACES = " \u00a0\u202f'’"
_GROUPING = {".": f"[,{_SPACES}]", ",": f"[.{_SPACES}]"}
_NUMERAL = {
    mark: rf"^[-+−]?(([1-9]\d{{0,2}}({group}\d{{3}})+|\d+)([{mark}]\d*)?|[{mark}]\d+)([eE][-+]?\d+)?$"
    for mark, group in _GROUPING.items()
}
_TRUTHS = {"true": 1.0, "false": 0.0}


def is_number(cell: str | None) -> bool:
    """Whether it is a number under either convention."""
    return cell is not None and any(re.match(numeral, cell) for numeral in _NUMERAL.values())


class Numerals:
    """Reads a file's columns under one decimal mark, learnt from the first cells that show it."""

    def __init__(self, path: Path, mark: str | None, point_is_usual: bool) -> None:
        self._path, self._mark, self._point_is_usual = path, mark, point_is_usual

    def values(self, columns: list[Any]) -> NDArray:
        """(rows, columns) of float64, with NaN for each cell that is not a number."""
        if self._mark is None:
            self._learn([column for column in columns if column.type == pa.string()])
        return np.column_stack([self._column(column) for column in columns])

    def _learn(self, columns: list[Any]) -> None:
        cells = pa.chunked_array(columns, pa.string())
        cells = cells.filter(pc.match_substring_regex(cells, "[.,]"))
        point, comma = (pc.match_substring_regex(cells, _NUMERAL[mark]) for mark in ".,")
        only_point, only_comma = (
            cells.filter(pc.and_not(point, comma)),
            cells.filter(pc.and_not(comma, point)),
        )
        either = cells.filter(pc.and_(point, comma))
        if len(only_point) and len(only_comma) and len(either):
            raise InputError(
                f"{self._path} has both {only_point[0]} and {only_comma[0]}, "
                f"so {either[0]} can be read two ways; "
                "use one decimal mark throughout."
            )
        if len(only_point) or len(only_comma):
            self._mark = "." if len(only_point) >= len(only_comma) else ","
        elif len(either):
            if not self._point_is_usual or pc.any(pc.match_substring(either, ",")).as_py():
                raise InputError(
                    f"{self._path} has {either[0]}, whose mark may set off decimals or thousands; "
                    "name the decimal mark with --decimal . or --decimal ,"
                )
            self._mark = "."

    def _column(self, column: Any) -> NDArray:
        mark = self._mark or "."
        if mark == "." or column.type != pa.string():
            try:
                return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
            except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
                if column.type != pa.string():
                    return np.full(len(column), np.nan)
        plain = pc.if_else(pc.match_substring_regex(column, _NUMERAL[mark]), column, None)
        for written, meant in ((_GROUPING[mark], ""), (",", "."), ("−", "-")):
            plain = pc.replace_substring_regex(plain, written, meant)
        truths = pa.array(_TRUTHS.values()).take(pc.index_in(pc.utf8_lower(column), pa.array(list(_TRUTHS))))
        return pc.coalesce(plain.cast(pa.float64()), truths).to_numpy(zero_copy_only=False)
