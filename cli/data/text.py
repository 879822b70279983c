"""Lines of text."""

import tempfile
from array import array
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError
from .dataset import Batch, Dataset


class Lines(Dataset):
    """One input for each line that is not blank. Its id is its line number, from 1."""

    kind = "text"

    def __init__(self, path: Path) -> None:
        numbers, ends = array("q"), array("q", [0])
        with (
            path.open(encoding="utf-8-sig", errors="surrogateescape") as lines,
            tempfile.TemporaryFile() as copy,
        ):
            for number, line in enumerate(lines, 1):
                if "\0" in line:
                    raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.")
                if line.strip():
                    numbers.append(number)
                    ends.append(ends[-1] + copy.write(line.strip().encode(errors="surrogateescape")))
            super().__init__(path, np.array(numbers), ())
            copy.flush()
            self._bytes, self._ends = np.memmap(copy, mode="r"), ends

    def _read(self, rows: NDArray) -> Batch:
        lines, problems = [], {}
        for row in rows.tolist():
            try:
                lines.append(self._bytes[self._ends[row] : self._ends[row + 1]].tobytes().decode())
            except UnicodeDecodeError:
                problems[row] = f"Line {self.ids[row]} of {self.path} is not UTF-8; save the file as UTF-8."
        return Batch(rows[~np.isin(rows, list(problems))], lines, problems)
