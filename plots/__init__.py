"""Figures of results, for notebooks and reports alike. Each function returns a matplotlib Figure."""

from .curvature import curvature_map
from .indicators import roc_curves, spectra
from .inputs import input_and_direction

__all__ = ["curvature_map", "input_and_direction", "roc_curves", "spectra"]
