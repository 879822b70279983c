"""The outcome of a check."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Counterexample:
    """A point at which an entry has two values, which anyone can check."""

    point: dict[str, float]
    entry: tuple[str, ...]
    claimed: float
    actual: float

    def __str__(self) -> str:
        place = ", ".join(f"{name} = {value!r}" for name, value in self.point.items())
        return f"at {place}, entry ({', '.join(self.entry)}) is {self.actual:.12g}, not {self.claimed:.12g}"


@dataclass(frozen=True, repr=False)
class Verdict:
    """True only when proved or confirmed, so that `assert verdict` is a test."""

    status: Literal["proved", "confirmed", "refuted", "undecided"]
    reason: str
    counterexample: Counterexample | None = None
    #: The largest disagreement seen, relative to √(gᵢᵢ gⱼⱼ).
    error: float | None = None

    def __bool__(self) -> bool:
        return self.status in ("proved", "confirmed")

    def __repr__(self) -> str:
        return f"{self.status}: {self.reason}"
