"""What `fisherlab importance` does: data in, a folder of results out."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from rich.console import Console

from ...geometry import InputError
from ...numeric.importance.estimator import InWaMaDi, NoStructureWarning
from ...numeric.importance.images.metric import ImageMetric
from ..data.dataset import Dataset, listed
from ..data.reading import read_data
from .folder import Folder
from .report import report

_LONGEST_SIDE = 64
_PRINTED = 10


def opened(path: Path, size: str | None, **options: Any) -> Dataset:
    data = read_data(path, size=size, any_scale=True, **options)
    if data.kind == "text":
        raise InputError(
            f"{path} is read as lines of text; give a table (.csv), an array or a folder of images."
        )
    if data.kind == "images" and size is None:
        shrink = min(_LONGEST_SIDE / max(data.shape[1:]), 1)
        return read_data(path, size="x".join(str(max(round(shrink * side), 1)) for side in data.shape[1:]))
    return data


def rank(data: Dataset, settings: dict[str, Any], out: Path) -> dict[str, Any]:
    x = data.complete()
    if len(x) < 5:
        raise InputError(f"{data.path} has too few rows to show structure ({len(x)}); give many more.")
    folder = Folder(out, x, data, settings)
    with Console(stderr=True).status("Learning the metric"), warnings.catch_warnings():
        warnings.simplefilter("ignore", NoStructureWarning)  # the summary says so
        found = InWaMaDi(**settings).fit(x)
        masks = None if found.image_shape_ is None else found.foreground(x)
        importances, names = _by_feature(found, data)
        order = np.argsort(-importances, kind="stable")
        notes = _notes(found)
        summary = {
            "rows": len(x),
            "image_shape": found.image_shape_,
            "structure_found": found.structure_found_,
            "set_aside": data.set_aside,
            "blocks": [[names[i] for i in block] for block in found.blocks_],
            "duplicates": [[names[i] for i in group] for group in found.duplicates_],
            "ranking": [
                {"feature": names[i], "importance": float(importances[i]), "note": notes.get(int(i), "")}
                for i in order
            ],
        }
        page = report(data, x, found, importances, names, masks, summary)
        return summary | folder.write(summary["ranking"], page, masks)


def _by_feature(found: InWaMaDi, data: Dataset) -> tuple[NDArray, list[str]]:
    """A feature of an image is a position, with its channels together."""
    importances, metric = found.feature_importances_, found.metric_
    if not isinstance(metric, ImageMetric):
        return importances, data.features or [f"x{i}" for i in range(len(importances))]
    pixels = metric.layout.images(importances[None])[0].sum(axis=2)
    return pixels.ravel(), [f"row {row} column {column}" for row, column in np.ndindex(pixels.shape)]


def _notes(found: InWaMaDi) -> dict[int, str]:
    if found.image_shape_ is not None:
        return {}
    notes = dict.fromkeys(range(found.n_features_in_), "no link found")
    for number, block in enumerate(found.blocks_, 1):
        notes |= dict.fromkeys(block, f"block {number}")
    notes |= {column: f"{notes[column]}, duplicated" for group in found.duplicates_ for column in group}
    return notes | dict.fromkeys(found.constants_, "constant")


def as_text(summary: dict[str, Any]) -> str:
    ranking, are_images = summary["ranking"], summary["image_shape"] is not None
    rows, features = ("images", "pixels") if are_images else ("rows", "columns")
    lines = [f"Read {summary['rows']:,} {rows} of {len(ranking):,} {features}."]
    if summary["set_aside"]:
        lines[0] += f" Set aside: {listed(summary['set_aside'])}."
    if summary["structure_found"]:
        lines += [
            f"  {entry['importance']:.4f}  {entry['feature']}"
            + (f" ({entry['note']})" if entry["note"] else "")
            for entry in ranking[:_PRINTED]
        ]
    else:
        cause = "the images look alike everywhere" if are_images else "no columns depend on each other"
        lines.append(f"Found no structure: {cause}, so no feature is ranked above another.")
    return "\n".join(lines + [f"{name.title() + ':':<8} {path}" for name, path in summary["files"].items()])
