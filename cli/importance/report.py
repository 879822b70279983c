"""The HTML report of a ranking."""

import warnings
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...numeric.importance.estimator import InWaMaDi
from ...plots import importance as plots
from ..data.dataset import Dataset
from ..reports import embedded, render

_MOST_BLOCKS = 4
_STROKES = 200
_STROKE_NUMBERS = 2e10  # each stroke costs about the cube of its block's width
_GALLERY = (3, 8)


def report(
    data: Dataset,
    x: NDArray,
    found: InWaMaDi,
    importances: NDArray,
    names: list[str],
    masks: NDArray | None,
    summary: dict[str, Any],
) -> str:
    figures: dict[str, Any] = {}
    with warnings.catch_warnings():
        # The page's table has each name in the browser's own fonts.
        warnings.filterwarnings("ignore", "Glyph .* missing from font")
        if found.structure_found_ and masks is None:
            figures["bars"] = embedded(plots.importance_bars(importances, names))
            figures["scatters"] = _scatters(x.reshape(len(x), -1), found, names)
        elif found.structure_found_ and masks is not None:
            figures["map"] = embedded(plots.importance_map(importances.reshape(masks.shape[1:])))
            figures["galleries"] = _galleries(data, x.reshape(len(x), *found.image_shape_ or ()), masks)
    return render(
        "importance/report.html.jinja",
        title=f"Feature importance in {data.path.resolve().name}",
        summary=summary,
        method=found.method,
        figures=figures,
    )


def _scatters(x: NDArray, found: InWaMaDi, names: list[str]) -> list[dict[str, Any]]:
    """For the most important blocks, the two leading columns with the block's own normals."""
    importances = found.feature_importances_
    copies = {column for group in found.duplicates_ for column in group[1:]}
    points = np.random.default_rng(0).permutation(x)
    scatters = []
    for index in np.argsort([-importances[block].sum() for block in found.blocks_])[:_MOST_BLOCKS].tolist():
        block = found.blocks_[index]
        first, second = sorted(set(block) - copies, key=lambda column: -importances[column])[:2]
        strokes = int(np.clip(_STROKE_NUMBERS / len(block) ** 3, 20, _STROKES))
        normals = found.directions(points[:strokes], block=index)
        figure = plots.directions_over_scatter(points, normals, (first, second), names)
        scatters.append({"number": index + 1, "size": len(block), "image": embedded(figure)})
    return scatters


def _galleries(data: Dataset, images: NDArray, masks: NDArray) -> list[dict[str, Any]]:
    spread = np.unique(np.linspace(0, len(images) - 1, np.prod(_GALLERY)).astype(int))
    return [
        {
            "ids": data.ids[rows].tolist(),
            "image": embedded(plots.masks_over_images(images[rows], masks[rows])),
        }
        for rows in np.array_split(spread, _GALLERY[0])
    ]
