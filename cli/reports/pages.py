"""Templates that escape all text, and figures that live inside the page."""

import base64
import io
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2
from PIL import Image

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_PAGES = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).parent.parent),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
)
_MARKDOWN = _PAGES.overlay(autoescape=False, trim_blocks=True, keep_trailing_newline=True)


def render(template: str, /, **values: Any) -> str:
    """Fill a template named from cli/, such as "importance/report.html.jinja".

    A page extends "reports/base.html.jinja", which needs a `title`. Markdown escapes its own text.
    """
    return (_MARKDOWN if template.endswith(".md.jinja") else _PAGES).get_template(template).render(**values)


def embedded(picture: "Figure | Image.Image") -> str:
    """A figure or an image as the `src` of an <img>."""
    buffer = io.BytesIO()
    if isinstance(picture, Image.Image):
        picture.save(buffer, format="png")
    else:
        picture.savefig(buffer, format="png", dpi=160, metadata={"Software": None})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()
