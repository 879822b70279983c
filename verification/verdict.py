"""The outcome of a check."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["proved", "confirmed", "refuted", "undecided"]

# pytest cuts the middle out of a longer repr.
_LONGEST_REPR = 240


def counted(points: int) -> str:
    return f"{points} point{'s' * (points != 1)}"


@dataclass(frozen=True)
class Counterexample:
    """A point at which an entry has two values, which anyone can check. NaN is no real value."""

    point: dict[str, float]
    entry: tuple[str, ...]
    claimed: float
    actual: float
    #: claimed - actual, before they were rounded to floats.
    difference: float | None = None
    #: The claimed and actual values as text, where one is too large or too small for a float.
    digits: tuple[str, str] | None = None

    def __str__(self) -> str:
        place = ", ".join(f"{name} = {value!r}" for name, value in self.point.items())
        close = math.isclose(self.claimed, self.actual, rel_tol=1e-10)
        actual, claimed = (
            "undefined" if math.isnan(value) else f"{value:.{17 if close else 12}g}"
            for value in (self.actual, self.claimed)
        )
        if self.digits:
            (claimed, actual), close = self.digits, False
        subject = f"entry ({', '.join(self.entry)})" if self.entry else "the value"
        gap = f" (off by {self.difference:.3g})" if close and self.difference else ""
        return f"{f'at {place}, ' * bool(place)}{subject} is {actual}, not {claimed}{gap}"


@dataclass(frozen=True, repr=False)
class Verdict:
    """True only when proved or confirmed, so that `assert verdict` is a test. `print` shows all of it."""

    status: Status
    reason: str
    counterexample: Counterexample | None = None
    #: The largest relative disagreement seen; for a cross-checked metric, relative to √(gᵢᵢ gⱼⱼ).
    error: float | None = None
    #: The right formula for the refuted entry, where one is known.
    formula: str | None = None
    #: The likely mistake, where one explains the whole claim.
    slip: str | None = None
    #: The claim as it was understood.
    read_as: str | None = None
    #: A cross-check's verdict on each thing that it covered.
    parts: Mapping[str, "Verdict"] = field(default_factory=dict, hash=False)

    def __bool__(self) -> bool:
        return self.status in ("proved", "confirmed")

    def _lines(self) -> list[str]:
        notes = {"likely slip": self.slip, "right formula": self.formula, "read as": self.read_as}
        return [f"{self.status}: {self.reason}", *(f"{k}: {text}" for k, text in notes.items() if text)]

    def __str__(self) -> str:
        return "\n  ".join(self._lines())

    def __repr__(self) -> str:
        text, *notes = self._lines()
        for note in notes:
            text += f"; {note}" * (len(text) + len(note) + 2 <= _LONGEST_REPR)
        return text
