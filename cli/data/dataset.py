"""What every kind of data offers."""

import mmap
import unicodedata
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError

UNLABELLED = -1
Selection = slice | Sequence[int] | NDArray
_MOST_NAMED = 5


def listed(names: Iterable[Any]) -> str:
    """The first few names, for a message."""
    quoted = [repr(str(name)) for name in names]
    more = len(quoted) - _MOST_NAMED
    return ", ".join(quoted[:_MOST_NAMED]) + (f" and {more:,} more" if more > 0 else "")


class Batch(NamedTuple):
    """`values[i]` is row `rows[i]`. Each row that could not be read is in `problems` instead, with why."""

    rows: NDArray
    values: Any
    problems: dict[int, str]


class Dataset(ABC):
    """Rows that stay on disk until they are read. Rows are always chosen by position, from 0."""

    kind: ClassVar[Literal["array", "table", "images", "text"]]

    def __init__(self, path: Path, ids: NDArray, shape: tuple[int, ...]) -> None:
        if not len(ids):
            raise InputError(f"{path} is empty; give at least one input.")
        self.path = path
        self.ids = ids  # integers or strings, one a row
        self.shape = shape  # of one row; () for text
        self.files = [path]  # all that the rows come from, in a fixed order
        self.features: list[str] | None = None
        self.set_aside: list[str] = []  # the columns that are not features
        self.label_source = path
        self.written_labels: NDArray | None = None

    def __len__(self) -> int:
        return len(self.ids)

    def read(self, rows: Selection) -> Batch:
        """The rows as a new array of finite floats, or for text as a list of strings."""
        return self._read(self._positions(rows))

    def complete(self, rows: Selection = slice(None)) -> Any:
        """The rows' values, or an error that names the first bad row."""
        _, values, problems = self.read(rows)
        if problems:
            others = listed(self.ids[list(problems)[1:]])
            raise InputError(next(iter(problems.values())) + (f" Also unusable: {others}." if others else ""))
        return values

    @property
    def labels(self) -> NDArray | None:
        """A class index for each row, or UNLABELLED. Names are numbered as in `classes`."""
        return self._numbered[0]

    @property
    def classes(self) -> list[str] | None:
        """The sorted names of the classes, where the labels are names and not numbers."""
        return self._numbered[1]

    @cached_property
    def _numbered(self) -> tuple[NDArray | None, list[str] | None]:
        # Late, because a column of real-valued targets is no fault until classes are asked for.
        if self.written_labels is None:
            return None, None
        written, inverse = np.unique(self.written_labels, return_inverse=True)
        known = ~np.isin(written.astype(str), ("", "NA", "N/A", "#N/A", "NaN", "nan"))
        numbers = np.full(len(written), UNLABELLED)
        try:
            values = written[known].astype(float)
        except ValueError:
            self._refuse_respelt(written[known].tolist())
            numbers[known] = np.arange(known.sum())
            return numbers[inverse], written[known].tolist()
        if not ((values >= 0) & (values < 2**31) & (values == np.trunc(values))).all():
            raise InputError(f"{self.label_source} does not hold class indices; save whole numbers from 0.")
        numbers[known] = values
        return numbers[inverse], None

    def _refuse_respelt(self, classes: list[str]) -> None:
        """A stray spelling would renumber every class after it. Letters, such as A and a, may be classes."""
        seen: dict[str, str] = {}
        for name in classes:
            first = seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
            if first != name and len(name) > 1:
                raise InputError(
                    f"{self.label_source} has both {first!r} and {name!r}; spell each class one way."
                )

    def _positions(self, rows: Selection) -> NDArray:
        return np.arange(*rows.indices(len(self))) if isinstance(rows, slice) else np.asarray(rows, np.int64)

    @abstractmethod
    def _read(self, rows: NDArray) -> Batch: ...


class Numbers(Dataset):
    """Rows of a memory-mapped array."""

    def __init__(self, path: Path, ids: NDArray, mapped: NDArray, divide_by: float | None) -> None:
        super().__init__(path, ids, mapped.shape[1:])
        self._mapped, self._divide_by = mapped, divide_by

    def _read(self, rows: NDArray) -> Batch:
        values = np.asarray(self._mapped[rows], np.result_type(self._mapped.dtype, np.float32))
        if isinstance(pages := self._mapped.base, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
            # Pages that were read would otherwise count as this process's memory until it ends.
            pages.madvise(mmap.MADV_DONTNEED)
        if self._divide_by is not None:
            values /= self._divide_by
        finite = np.isfinite(values).all(axis=tuple(range(1, values.ndim)))
        problems = {int(row): self._problem(int(row)) for row in rows[~finite]}
        return Batch(rows[finite], values[finite] if problems else values, problems)

    @abstractmethod
    def _problem(self, row: int) -> str: ...
