"""Figures of results, for notebooks and reports alike. Each function returns a matplotlib Figure."""

from .indicators import roc_curves, spectra
from .inputs import input_and_direction

__all__ = ["input_and_direction", "roc_curves", "spectra"]
