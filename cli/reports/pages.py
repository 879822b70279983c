"""Templates that escape all text, and figures that live inside the page."""

import base64
import io
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.figure import Figure
from PIL import Image

_TEMPLATES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent.parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)


def render(template: str, /, **values: Any) -> str:
    """Fill a template named from cli/, such as "importance/report.html.jinja".

    It extends "reports/base.html.jinja", which needs a `title` and has blocks `style`, `body` and `footer`.
    """
    return _TEMPLATES.get_template(template).render(**values)


def embedded(picture: Figure | Image.Image) -> str:
    """A figure or an image as the `src` of an <img>."""
    buffer = io.BytesIO()
    if isinstance(picture, Figure):
        picture.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    else:
        picture.save(buffer, format="png")
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
