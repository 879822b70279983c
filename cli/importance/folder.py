"""The folder of results, which is never written over by those of other data or settings."""

import csv
import hashlib
import json
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError
from ..data.dataset import Dataset
from ..writing import write_whole

FORMAT = 1
_MANIFEST = "manifest.json"
_FILES = {"ranking": "ranking.csv", "report": "report.html", "masks": "masks.npz"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class Folder:
    def __init__(self, path: Path, x: NDArray, data: Dataset, settings: dict[str, Any]) -> None:
        digest = hashlib.sha256(np.ascontiguousarray(x).data)
        digest.update(json.dumps([x.shape, data.features, data.ids.tolist()]).encode())
        self._path, self._ids = path, data.ids
        self._identity = {
            "format": FORMAT,
            "command": "importance",
            "data": digest.hexdigest(),
            "settings": settings,
        }
        if path.exists() and not path.is_dir():
            raise InputError(f"{path} is a file; give a folder with --out.")
        if any((path / name).exists() for name in (_MANIFEST, *_FILES.values())) and not self._is_ours():
            raise InputError(
                f"{path} holds the results of other data or settings; give another folder with --out."
            )

    def _is_ours(self) -> bool:
        try:
            manifest = json.loads((self._path / _MANIFEST).read_bytes())
            return all(manifest[key] == value for key, value in self._identity.items())
        except (FileNotFoundError, ValueError, KeyError, TypeError):
            return False

    def write(self, ranking: list[dict[str, Any]], page: str, masks: NDArray | None) -> dict[str, Any]:
        """Returns the files' paths, under "files"."""
        versions = {name: version(name) for name in ("fisherlab", "numpy", "scipy", "scikit-learn")}
        manifest = json.dumps(self._identity | {"versions": versions}, indent=2)
        self._path.mkdir(parents=True, exist_ok=True)
        # The manifest comes first, so that an interrupted run can be repeated.
        write_whole(self._path / _MANIFEST, lambda path: path.write_text(manifest, encoding="utf-8"))
        writers = {
            "ranking": lambda path: _write_ranking(path, ranking),
            "report": lambda path: path.write_text(page, encoding="utf-8"),
        }
        if masks is not None:
            writers["masks"] = lambda path: np.savez(path, ids=self._ids, foreground=masks.astype(np.float32))
        for name, write in writers.items():
            write_whole(self._path / _FILES[name], write)
        return {"files": {name: str(self._path / _FILES[name]) for name in writers}}


def _write_ranking(path: Path, ranking: list[dict[str, Any]]) -> None:
    # For spreadsheets: the byte-order mark says UTF-8, and an apostrophe keeps a name from being a formula.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(["rank", "feature", "importance", "note"])
        for place, entry in enumerate(ranking, 1):
            name = "'" * entry["feature"].startswith(_FORMULA_STARTS) + entry["feature"]
            table.writerow([place, name, entry["importance"], entry["note"]])
