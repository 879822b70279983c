"""The gallery: each fragile input with its top direction and its nearest change of prediction."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from ....plots.inputs import as_image, shades, signed_shades
from ...data.dataset import UNLABELLED
from ...reports import embedded
from ..models.subject import Group
from .summary import Findings

_SIDE = 128
_FEATURES = 5
_TOKENS = 200


def _thumbnail(colours: NDArray) -> str:
    image = Image.fromarray(colours)
    image.thumbnail((_SIDE, _SIDE))
    return embedded(image)


def _pictures(
    x: NDArray, direction: NDArray, attacked: NDArray | None, at_layer: bool
) -> list[tuple[str, str]]:
    image = as_image(x)
    if image is None:
        return []
    ends = min(image.min(), 0), max(image.max(), 1)
    pictures = [("input", shades(image, *ends))]
    if not at_layer:
        pictures.append(("direction", signed_shades(as_image(direction))))
        pictures += [] if attacked is None else [("perturbed", shades(as_image(attacked), *ends))]
    elif direction.ndim == 3:
        pictures.append(("direction's size", signed_shades(np.linalg.norm(direction, axis=0)[..., None])))
    return [(name, _thumbnail(colours)) for name, colours in pictures]


def _features(
    names: list[str] | None, x: NDArray | None, direction: NDArray, attacked: NDArray | None
) -> list[Any]:
    flat = direction.ravel()
    return [
        {
            "name": names[i] if names else f"component {i}",
            "weight": flat[i] / abs(flat).max(),
            "value": None if x is None else x.flat[i],
            "attacked": None if x is None or attacked is None else attacked.flat[i],
        }
        for i in np.argsort(-abs(flat), kind="stable")[:_FEATURES]
    ]


def cards(found: Findings, group: Group, attacked: Any) -> dict[int, dict[str, Any]]:
    """By row. `attacked` is the group's smallest attack, where there is one."""
    subject, places = found.subject, np.searchsorted(found.rows, group.rows)
    directions = subject.net.spectrum(group.x, 1, **group.options).eigenvectors[:, 0]
    numbers = {name: found[name][places] for name in ("id", "boundary_distance", "entropy", "rotation_rate")}
    numbers["top"] = found["eigenvalues"][places, 0]
    predictions, at_layer, made = (
        found["prediction"][places] if found.one_class_each else None,
        bool(subject.layer),
        {},
    )
    for i, (x, direction) in enumerate(zip(group.x, directions, strict=True)):
        epsilon = np.nan if attacked is None else attacked.epsilon[i]
        moved = None if attacked is None or np.isinf(epsilon) else attacked[i]
        label = UNLABELLED if found.labels is None else found.labels[places[i]]
        card = made[int(group.rows[i])] = {name: values[i] for name, values in numbers.items()} | {
            "epsilon": epsilon,
            "prediction": None if predictions is None else found.class_name(predictions[i]),
            "label": None if label == UNLABELLED else found.class_name(label),
            "pictures": []
            if subject.data.kind in ("text", "table")
            else _pictures(x, direction, moved, at_layer),
            "tokens": [],
            "features": [],
        }
        if subject.hub and subject.data.kind == "text":
            sizes = np.linalg.norm(direction.reshape(len(direction), -1), axis=1)
            # A layer after the pooling has no tokens.
            shares = sizes / sizes.max() if direction.ndim > 1 and len(sizes) == len(x) else np.zeros(len(x))
            card["tokens"] = list(zip(subject.hub.pieces(x[:_TOKENS]), shares, strict=False))
        elif len(card["pictures"]) < 2:
            names = None if at_layer else subject.data.features
            card["features"] = _features(names, None if at_layer else x, direction, moved)
    return made
