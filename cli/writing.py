"""Files that are never left half written."""

import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any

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
