"""The results folder: a table, a report, and a manifest that says what they came from."""

import hashlib
import json
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from numpy.typing import NDArray

from ...geometry import InputError
from ..writing import write_whole

FORMAT = 1
TABLE, REPORT, MANIFEST = "results.parquet", "report.html", "manifest.json"


def fingerprint(path: Path | None) -> str | None:
    if path is None:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


class ResultsFolder:
    """Refuses a folder in which writing would destroy anything but an earlier run of the same job."""

    def __init__(self, path: Path, sources: Mapping[str, Any]) -> None:
        self.path, self._sources = path, sources
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; give --out a folder.")
        if any((path / name).exists() for name in (TABLE, REPORT, MANIFEST)) and not self._holds_this_job():
            raise InputError(
                f"{path} holds results of another model, data set or setting; choose another --out."
            )

    def _holds_this_job(self) -> bool:
        try:
            manifest = json.loads((self.path / MANIFEST).read_bytes())
            return manifest["format"] == FORMAT and manifest["sources"] == self._sources
        except (FileNotFoundError, ValueError, LookupError, TypeError):
            return False

    def write(self, columns: Mapping[str, NDArray], report: str) -> None:
        versions = {name: version(name) for name in ("fisherlab", "torch", "numpy")}
        manifest = json.dumps({"format": FORMAT, "sources": self._sources, "versions": versions}, indent=2)
        table = pa.table(
            {name: list(column) if column.ndim > 1 else column for name, column in columns.items()}
        )
        self.path.mkdir(parents=True, exist_ok=True)
        write_whole(self.path / MANIFEST, lambda path: path.write_text(manifest, encoding="utf-8"))
        write_whole(self.path / TABLE, lambda path: pq.write_table(table, path))
        write_whole(self.path / REPORT, lambda path: path.write_text(report, encoding="utf-8"))
