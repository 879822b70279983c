"""What every HTML report shares. A report is one file, with nothing to fetch."""

from .pages import embedded, render

__all__ = ["embedded", "render"]
