"""Files that are never left half written, and never replace someone else's."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..geometry import InputError

PARTIAL = ".partial-"


def write_whole(path: Path, write: Callable[[Path], Any]) -> None:
    """Write beside the file, under a name that no other process has, and then rename."""
    partial = path.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{path.name}")
    try:
        write(partial)
        with partial.open("r+b") as file:
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    # A file's name, which a report may show, need not be valid Unicode.
    write_whole(path, lambda partial: partial.write_text(text, encoding="utf-8", errors="replace"))


def require_replaceable(path: Path, mark: str, what: str, *, after: int = 0) -> None:
    """Refuse a file that holds anything, unless our `mark` opens it, `after` at most this many bytes."""
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(after + len(mark))
        if not head or mark.encode() in head:
            return
    raise InputError(f"{path} exists and is not {what}; choose another --out.")
