"""The folder of results, which is never written over by those of other data or settings."""

import csv
import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..data.dataset import Dataset
from ..manifests import Manifest, differing, read_manifest, write_manifest
from ..writing import write_text, write_whole

FORMAT = 1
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
        read_manifest(path, _FILES.values(), FORMAT, self._differences)

    def _differences(self, stored: Manifest) -> list[str]:
        return differing({key: stored[key] for key in self._identity}, self._identity)

    def write(self, ranking: list[dict[str, Any]], page: str, masks: NDArray | None) -> dict[str, Any]:
        """Returns the files' paths, under "files"."""
        paths = {name: self._path / file for name, file in _FILES.items()}
        # The manifest comes first, so that an interrupted run can be repeated.
        write_manifest(self._path, self._identity, ("scipy", "scikit-learn"))
        write_whole(paths["ranking"], lambda path: _write_ranking(path, ranking))
        write_text(paths["report"], page)
        if masks is None:
            del paths["masks"]
        else:
            foreground = masks.astype(np.float32)
            write_whole(paths["masks"], lambda path: np.savez(path, ids=self._ids, foreground=foreground))
        return {"files": {name: str(path) for name, path in paths.items()}}


def _write_ranking(path: Path, ranking: list[dict[str, Any]]) -> None:
    # For spreadsheets: the byte-order mark says UTF-8, and an apostrophe keeps a name from being a formula.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        table = csv.writer(file)
        table.writerow(["rank", "feature", "importance", "note"])
        for place, entry in enumerate(ranking, 1):
            name = "'" * entry["feature"].startswith(_FORMULA_STARTS) + entry["feature"]
            table.writerow([place, name, entry["importance"], entry["note"]])
