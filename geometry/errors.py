"""The errors that fisherlab raises on purpose. Each message names the cause and the fix."""


class FisherlabError(Exception):
    """The base of all deliberate errors."""


class InputError(FisherlabError, ValueError):
    """The input cannot be used as given."""


class AccuracyError(FisherlabError, ArithmeticError):
    """A number could not be computed to the promised accuracy, so none is returned."""


def require_kind(value: object, kind: type, wanted: str) -> None:
    if not isinstance(value, kind):
        raise InputError(f"Got a {type(value).__name__}; give {wanted}.")
