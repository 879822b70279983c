"""The file that says which job a folder of results belongs to."""

import json
from collections.abc import Callable, Iterable, Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any

from ..geometry import InputError
from .writing import write_text

MANIFEST = "manifest.json"
Manifest = dict[str, Any]


def read_manifest(
    folder: Path, results: Iterable[str], newest_format: int, differences: Callable[[Manifest], list[str]]
) -> Manifest | None:
    """None where the folder has no results yet. One whose results are another job's is refused."""
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file; give --out a folder.")
    if not any((folder / name).exists() for name in (MANIFEST, *results)):
        return None
    try:
        manifest = json.loads((folder / MANIFEST).read_bytes())
        found = None if manifest["format"] > newest_format else differences(manifest)
    except (FileNotFoundError, ValueError, LookupError, TypeError):
        raise InputError(
            f"{folder} holds files of the same names as results; choose another --out."
        ) from None
    if found is None:
        raise InputError(f"{folder} was written by a later fisherlab; upgrade, or choose another --out.")
    if found:
        raise InputError(
            f"{folder} holds results of another model, data set or setting "
            f"(it differs in {', '.join(found)}); choose another --out."
        )
    return manifest


def differing(stored: Mapping[str, Any], wanted: Mapping[str, Any]) -> list[str]:
    return [name for name in {**wanted, **stored} if wanted.get(name) != stored.get(name)]


def write_manifest(folder: Path, entries: Manifest, libraries: Iterable[str]) -> None:
    versions = {name: version(name) for name in ("fisherlab", "numpy", *libraries)}
    write_text(folder / MANIFEST, json.dumps(entries | {"versions": versions}, indent=2))
