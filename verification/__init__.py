"""Verdicts: independent checks of what the other packages derive."""

from .cross_check import cross_check
from .generated import check_generated
from .verdict import Counterexample, Verdict

__all__ = ["Counterexample", "Verdict", "check_generated", "cross_check"]
