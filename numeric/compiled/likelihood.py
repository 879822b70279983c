"""The log-density and KL divergence of the family behind a metric."""

from functools import cached_property
from typing import Any

import sympy as sp

from ...geometry import Family, InputError, Metric
from ...geometry.algebra.calculus import logarithm, substitute
from ...geometry.algebra.domain import Domain
from ..arrays import Array, alike, broadcast, cast, namespace
from ..evaluation.formulas import Formulas
from ..evaluation.points import Points, angles_of


class Likelihood:
    """Works in the metric's coordinates, which may be a pullback of the family's."""

    def __init__(self, metric: Metric, points: Points) -> None:
        if metric.origin is None:
            raise InputError(
                "This metric did not come from a family, so it has no density; use family.fisher()."
            )
        self._metric, self._points = metric, points
        self._model, self._images = metric.origin

    @cached_property
    def log_density(self) -> tuple[sp.Expr, Domain]:
        """log p, and the ranges of the sample's variables."""
        if not isinstance(self._model, Family):
            raise InputError("A log-partition function gives no density; build the family from its density.")
        # The space sets a variable apart from any coordinate that a pullback has named like it.
        variables = {
            symbol: sp.Symbol(f"{symbol.name} ", **symbol.assumptions0) for symbol in self._model.variables
        }
        replacements = {**self._images, **variables}
        return substitute(logarithm(self._model.density), replacements), self._model.support.renamed(
            replacements
        )

    @cached_property
    def _log_density(self) -> Formulas:
        formula, support = self.log_density
        return Formulas([formula], self._points.with_coordinates(self._metric.parameters + support))

    def log_prob(self, x: Any, point: Array) -> Array:
        formulas, (x, point) = self._log_density, alike(x, point)
        return cast(
            formulas(side_by_side(point, variables_of(x, *sample_layout(self._model.support))))[..., 0],
            point.dtype,
        )

    @cached_property
    def _divergence(self) -> Formulas:
        other = {
            symbol: sp.Symbol(f"{symbol.name} of q", **symbol.assumptions0)
            for symbol in self._metric.coordinates
        }
        replacements = dict(self._images)
        for symbol, twin in self._model.second_point.items():
            replacements[twin] = self._images[symbol].xreplace(other)
        both = self._points.with_coordinates(self._metric.parameters + self._metric.parameters.renamed(other))
        masses = [substitute(mass, self._images) for mass in self._model.total_masses()]
        return Formulas([substitute(self._model.kl(), replacements)], both, masses)

    def kl(self, p: Array, q: Array) -> Array:
        return self._divergence(side_by_side(p, q))[..., 0]


def sample_layout(support: Domain) -> tuple[str, int]:
    """Whether samples are on a "sphere", a "simplex" or "plain", and their number of components."""
    whole = next((e for e in support.embeddings if e.symbols == support.symbols), None)
    return (
        ("sphere" if whole.spherical else "simplex", len(whole.components))
        if whole
        else ("plain", len(support.symbols))
    )


def variables_of(x: Array, kind: str, size: int) -> Array:
    """Samples as (..., variables). One variable has no axis of its own."""
    if size == 1:
        return x[..., None]
    if x.shape[-1:] != (size,):
        raise InputError(f"The sample has shape {tuple(x.shape)}; its last axis must have length {size}.")
    if kind != "plain" and (abs((x * x if kind == "sphere" else x).sum(-1) - 1) > 1e-5).any():
        raise InputError(f"A sample is not on the {kind}; normalise it.")
    if kind == "sphere":
        return angles_of(cast(x, namespace(x).float64))
    return x[..., :-1] if kind == "simplex" else x


def side_by_side(*arrays: Array) -> Array:
    parts = broadcast(*alike(*arrays), axes=1)
    return namespace(parts[0]).concatenate(parts, axis=-1)
