"""The Taylor series of the exponential map, in an orthonormal frame."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product

import sympy as sp

from ..algebra.field import shortened, tidy
from ..algebra.fractions import Fraction
from .levi_civita import MetricAlgebra

# A polynomial in the velocity: sorted indices of the factors -> coefficient.
Jet = dict[tuple[int, ...], Fraction]


def _advanced(jet: Jet, algebra: MetricAlgebra, coordinates: Sequence[sp.Symbol]) -> Jet:
    """d/dt along a geodesic, which is vⁱ ∂ᵢ - Γᵏᵢⱼ vⁱ vʲ ∂/∂vᵏ."""
    result: Jet = defaultdict(lambda: algebra.field.generators.number(0))
    indices = range(len(coordinates))
    for key, coefficient in jet.items():
        for i in indices:
            result[tuple(sorted((*key, i)))] += algebra.field.derivative(coefficient, coordinates[i])
        for (place, k), i, j in product(enumerate(key), indices, indices):
            others = key[:place] + key[place + 1 :]
            result[tuple(sorted((*others, i, j)))] -= coefficient * algebra.curvature.christoffel(k, i, j)
    return {key: coefficient for key, coefficient in result.items() if coefficient}


def exponential_series(
    algebra: MetricAlgebra,
    coordinates: Sequence[sp.Symbol],
    normal: Sequence[sp.Symbol],
    order: int,
    point: Mapping[sp.Symbol, sp.Expr],
) -> list[sp.Expr]:
    """exp(Σ yₐ eₐ) up to `order` in y, where e is the Gram-Schmidt frame of the coordinate vectors."""
    field, indices = algebra.field, range(len(coordinates))

    def at_point(element: Fraction) -> sp.Expr:
        return tidy(field.expression(element).xreplace(point), field.domain)

    frame: list[list[Fraction]] = []
    for a in indices if algebra.inverse else ():
        vector = [field.generators.number(int(i == a)) for i in indices]
        for earlier in frame:
            share = algebra.inner(vector, earlier) / algebra.inner(earlier, earlier)
            vector = [v - share * e for v, e in zip(vector, earlier, strict=True)]
        frame.append(vector)
    lengths = [shortened(sp.sqrt(at_point(algebra.inner(e, e))), field.domain) for e in frame]
    velocity = [
        sum(y * at_point(e[i]) / n for y, e, n in zip(normal, frame, lengths, strict=True)) for i in indices
    ]
    series = []
    for k, symbol in enumerate(coordinates):
        total = symbol.xreplace(point) + velocity[k]
        jet: Jet = {(k,): field.generators.number(1)}
        for degree in range(2, order + 1):
            jet = _advanced(jet, algebra, coordinates)
            total += sum(
                at_point(c / math.factorial(degree)) * sp.Mul(*(velocity[i] for i in key))
                for key, c in jet.items()
            )
        series.append(total)
    return series
