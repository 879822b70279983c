"""Progress on long work, shown on a terminal and kept out of pipes."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from rich.console import Console
from rich.progress import track

_Step = TypeVar("_Step")


def shown(steps: Sequence[_Step], description: str) -> Iterable[_Step]:
    console = Console(stderr=True)
    return track(steps, description, console=console, transient=True, disable=not console.is_terminal)
