"""The HTML report of an analysis: one file, with no script and nothing to fetch."""

import base64
import io
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import jinja2
import numpy as np
from matplotlib.figure import Figure
from numpy.typing import NDArray

from ... import plots
from ...numeric import Analysis

_GALLERY = 8
_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, undefined=jinja2.StrictUndefined
)


def indicators(found: Analysis) -> dict[str, NDArray]:
    """Each indicator, signed so that a high value should mean a fragile input."""
    return {
        "top eigenvalue": found.eigenvalues[:, 0],
        "rotation rate": found.rotation_rate,
        "boundary distance": -found.boundary_distance,
        "entropy": found.entropy,
    }


def _embedded(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def render(
    title: str,
    summary: dict[str, Any],
    found: Analysis,
    inputs: NDArray,
    labels: NDArray | None,
    directions: Callable[[NDArray], NDArray],
    derivations: Sequence[dict[str, Any]],
    credit: str,
) -> str:
    """`directions` gives the top eigenvectors of the rows that the galleries show."""

    def gallery(values: NDArray) -> list[dict[str, Any]]:
        rows = np.argsort(-values, kind="stable")[: min(_GALLERY, (~np.isnan(values)).sum())]
        return [
            {
                "row": row,
                "image": _embedded(plots.input_and_direction(inputs[row], direction)),
                "label": None if labels is None else labels[row],
            }
            for row, direction in zip(rows, directions(rows) if len(rows) else (), strict=True)
        ]

    scored = {
        name: values for name, values in indicators(found).items() if name in summary.get("indicators", ())
    }
    return _TEMPLATES.get_template("report.html.jinja").render(
        title=title,
        summary=summary,
        found=found,
        median=np.median(found.eigenvalues[:, 0]),
        spectra=_embedded(plots.spectra(found.eigenvalues)),
        roc=_embedded(plots.roc_curves(scored, found.prediction != labels)) if scored else None,
        sensitive=gallery(found.eigenvalues[:, 0]),
        turning=gallery(found.rotation_rate),
        derivations=derivations,
        credit=credit,
    )
