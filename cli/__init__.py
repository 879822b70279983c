"""The command line: files in, tables and HTML out."""

from .commands import main

__all__ = ["main"]
