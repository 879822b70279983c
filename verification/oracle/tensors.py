"""The textbook definitions of the metric, connections and curvature, on arrays of balls."""

from collections.abc import Sequence
from functools import lru_cache, reduce
from itertools import combinations_with_replacement, product

import numpy as np
import sympy as sp
from flint import arb

from ...geometry import Family, LogPartition
from ...geometry.integration.engine import Law
from .differentiation import differentiated, score
from .formulas import quantity_of
from .means import means
from .quadrature import switches
from .quantity import Balls, Quantity, combined, inverse, slopes

Coordinates = Sequence[sp.Symbol]


def _law_moments(law: Law, order: int) -> Quantity:
    scores = [score(law.density, symbol) for symbol in law.coordinates]
    moving = [i for i, formula in enumerate(scores) if formula != 0]
    indices = list(combinations_with_replacement(moving, order))
    if order == 2 and len(law.sample.entries) > 1 and not switches(law.density):
        # In several variables, -E[∂ᵢ∂ⱼl] takes far less work.
        formulas = [-differentiated(scores[i], law.coordinates[j]) for i, j in indices]
    else:
        formulas = [sp.Mul(*(scores[i] for i in index), evaluate=False) for index in indices]

    def symmetric(values: Balls) -> Balls:
        found = dict(zip(indices, values, strict=True))
        entries = [found.get(tuple(sorted(i)), arb(0)) for i in product(range(len(scores)), repeat=order)]
        return np.array(entries, dtype=object).reshape((len(scores),) * order)

    return combined(symmetric, means(law, tuple(formulas), law.domain))


@lru_cache(maxsize=64)
def score_moments(model: Family | LogPartition, order: int) -> Quantity:
    """E[∂ᵢl ∂ⱼl], or E[∂ᵢl ∂ⱼl ∂ₖl]. Those of independent parts add."""
    if isinstance(model, LogPartition):
        potential = quantity_of(model.log_partition, model.domain)
        return reduce(slopes, [model.coordinates] * order, potential)
    parts = (_law_moments(law, order) for law in model.independent_laws)
    return combined(lambda *arrays: reduce(np.add, arrays), *parts)


def first_kind(metric: Quantity, coordinates: Coordinates) -> Quantity:
    """Γᵢⱼ,ₖ = ½ (∂ᵢgⱼₖ + ∂ⱼgᵢₖ - ∂ₖgᵢⱼ), as [i, j, k]."""
    return combined(
        lambda d: (d + d.transpose(1, 0, 2) - d.transpose(1, 2, 0)) / 2, slopes(metric, coordinates)
    )


def raised(metric: Quantity, lowered: Quantity) -> Quantity:
    """Γᵏᵢⱼ = gᵏᵐ Γᵢⱼ,ₘ, as [k, i, j]."""
    return combined(lambda g, low: np.tensordot(inverse(g), low, (1, 2)), metric, lowered)


def dual(metric: Quantity, symbols: Quantity, coordinates: Coordinates) -> Quantity:
    """From Γ*ᵢⱼ,ₘ = ∂ᵢgⱼₘ - Γˢᵢₘ gₛⱼ."""

    def lowered(g: Balls, d: Balls, gamma: Balls) -> Balls:
        return d - np.tensordot(gamma, g, (0, 0)).transpose(0, 2, 1)

    return raised(metric, combined(lowered, metric, slopes(metric, coordinates), symbols))


def riemann(symbols: Quantity, coordinates: Coordinates) -> Quantity:
    """dxˡ(R(∂ⱼ, ∂ₖ)∂ᵢ) = ∂ⱼΓˡₖᵢ + ΓˡⱼₛΓˢₖᵢ - (j ↔ k), as [i, j, k, l]."""

    def tensor(gamma: Balls, d: Balls) -> Balls:
        half = d.transpose(3, 0, 2, 1) + np.tensordot(gamma, gamma, (2, 0)).transpose(3, 1, 2, 0)
        return half - half.transpose(0, 2, 1, 3)

    return combined(tensor, symbols, slopes(symbols, coordinates))


def ricci(curvature: Quantity) -> Quantity:
    """Ric(Y, Z), the trace of X ↦ R(X, Y)Z."""
    return combined(lambda r: np.trace(r, axis1=1, axis2=3).T, curvature)
