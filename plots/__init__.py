"""Figures of results, for notebooks and reports alike. Each function returns a matplotlib Figure."""

from .curvature import curvature_map
from .indicators import distributions, fooling_rates, layer_profile, roc_curves, spectra
from .inputs import input_and_direction

__all__ = [
    "curvature_map",
    "distributions",
    "fooling_rates",
    "input_and_direction",
    "layer_profile",
    "roc_curves",
    "spectra",
]
