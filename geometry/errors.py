"""The errors that fisherlab raises on purpose. Each message names the cause and the fix."""

from typing import Any, get_args


class FisherlabError(Exception):
    """The base of all deliberate errors."""


class InputError(FisherlabError, ValueError):
    """The input cannot be used as given."""


class AccuracyError(FisherlabError, ArithmeticError):
    """A number could not be computed to the promised accuracy, so none is returned."""


def require_kind(value: object, kind: Any, wanted: str = "") -> None:
    """`kind` is a class or a union of them, whose names the message gives unless `wanted` says more."""
    if not isinstance(value, kind):
        names = " or ".join(one.__name__ for one in get_args(kind) or (kind,))
        raise InputError(f"Got a {type(value).__name__}; give {wanted or f'a {names}'}.")
