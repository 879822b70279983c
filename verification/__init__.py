"""Verdicts: independent checks of what the other packages derive."""

from .cross_check import cross_check
from .verdict import Counterexample, Verdict

__all__ = ["Counterexample", "Verdict", "cross_check"]
