"""Verdicts: independent checks of claims, and of what the other packages derive."""

from .claims import (
    KINDS,
    check_christoffels,
    check_curvature,
    check_distance,
    check_dual,
    check_equal,
    check_expectation,
    check_fisher,
    check_forms,
    check_gauge,
    check_geodesic,
    check_kl,
    check_kl_series,
    check_moment,
    check_pullback,
)
from .crosschecks.generated import check_generated
from .crosschecks.registry import cross_check, cross_check_catalogue, cross_check_map
from .verdict import Counterexample, Verdict

__all__ = [
    "KINDS",
    "Counterexample",
    "Verdict",
    "check_christoffels",
    "check_curvature",
    "check_distance",
    "check_dual",
    "check_equal",
    "check_expectation",
    "check_fisher",
    "check_forms",
    "check_gauge",
    "check_generated",
    "check_geodesic",
    "check_kl",
    "check_kl_series",
    "check_moment",
    "check_pullback",
    "cross_check",
    "cross_check_catalogue",
    "cross_check_map",
]
