"""Modified Bessel functions without overflow or cancellation; I_ν(x) for ν > -1 and x ≥ 0.

Debye's expansion holds for every x once the order is 20 or more. The recurrence in the order, which
is stable downward, comes the rest of the way.
"""

import math
from fractions import Fraction
from functools import cache
from typing import Any, NamedTuple

from ..arrays import Array
from .gamma import horner

_DEBYE_ORDER = 20
_DEBYE_TERMS = 13
_K_NODES = 256


class Ratio(NamedTuple):
    """A = I_{ν+1}/I_ν, with 1 - A and dA/dx, each accurate on its own."""

    value: Array
    complement: Array
    slope: Array


@cache
def _debye_polynomials() -> list[dict[int, float]]:
    """Uₖ₊₁ = ½p²(1 - p²) Uₖ′ + ⅛ ∫ (1 - 5p²) Uₖ, as power -> coefficient."""
    polynomials = [{0: Fraction(1)}]
    for _ in range(_DEBYE_TERMS - 1):
        following: dict[int, Fraction] = {}
        for m, c in polynomials[-1].items():
            following[m + 1] = following.get(m + 1, 0) + c * (Fraction(m, 2) + Fraction(1, 8 * (m + 1)))
            following[m + 3] = following.get(m + 3, 0) - c * (Fraction(m, 2) + Fraction(5, 8 * (m + 3)))
        polynomials.append(following)
    return [{m: float(c) for m, c in polynomial.items()} for polynomial in polynomials]


class _Debye:
    """The expansion at the first order high enough. `order` may be an array."""

    def __init__(self, xp: Any, order: Any, x: Array) -> None:
        self.steps = (
            max(math.ceil(_DEBYE_ORDER - order), 0) if isinstance(order, int | float) else _DEBYE_ORDER + 1
        )
        self.order = top = order + self.steps
        self.radius = xp.sqrt(top * top + x * x)
        self.excess = top * top / (self.radius + x)  # radius - x
        self._p = top / self.radius
        self._coefficients: list[Any] = [0.0] * (3 * _DEBYE_TERMS - 2)
        for k, polynomial in enumerate(_debye_polynomials()):
            scale = (1 / top) ** k
            for m, c in polynomial.items():
                self._coefficients[m] = self._coefficients[m] + c * scale
        self.series = horner(self._coefficients, self._p)

    def weighted(self, power: int) -> Array:
        """(p d/dp)^power of the series, over the series."""
        return horner([c * m**power for m, c in enumerate(self._coefficients)], self._p) / self.series

    def ratio(self, x: Array, first: Array) -> tuple[Array, Array]:
        """A and 1 - A, given `first` = weighted(1)."""
        correction = x * (0.5 + first) / (self.radius * self.radius)
        total = self.order + self.radius
        return x / total - correction, (self.order + self.excess) / total + correction


def ratio(xp: Any, order: Any, x: Array) -> Ratio:
    debye = _Debye(xp, order, x)
    top, radius, first = debye.order, debye.radius, debye.weighted(1)
    value, complement = debye.ratio(x, first)
    bend = x * x * (debye.weighted(2) - first * first) - (0.5 + first) * (top * top - x * x)
    slope = top / (radius * (top + radius)) + bend / radius**4
    for step in range(debye.steps, 0, -1):
        twice = 2 * (order + step)
        below = twice + x * value
        value, complement, slope = (
            x / below,
            (twice - x * complement) / below,
            (twice - x * x * slope) / below**2,
        )
    # Near 1, only the complement's gradient is free of cancellation.
    return Ratio(xp.where(value > 0.5, 1 - complement, value), complement, slope)


def _bulk(xp: Any, order: Any, x: Array) -> tuple[Array, Array]:
    """(b, m) with log I_ν(x) = x + b + ν log(x/m), where m = max(x, 1)."""
    debye, unit = _Debye(xp, order, x), xp.clip(x, 1, None)
    value, _ = debye.ratio(x, debye.weighted(1))
    product = debye.series / xp.sqrt(2 * math.pi * debye.radius)
    for step in range(debye.steps, 0, -1):
        below = 2 * (order + step) + x * value
        value, product = x / below, product * (below / unit)
    growth = debye.order * xp.log1p((debye.order + debye.excess + (x - unit)) / unit)
    return debye.excess - growth + xp.log(product), unit


def log_scaled_i(xp: Any, order: Any, x: Array) -> Array:
    """log(I_ν(x) e⁻ˣ)."""
    bulk, unit = _bulk(xp, order, x)
    return bulk + order * xp.log(xp.where((x == 0) & (order == 0), 1, x / unit))


def log_reduced_i(xp: Any, order: Any, x: Array) -> Array:
    """log(I_ν(x) e⁻ˣ / x^ν), which is finite at x = 0."""
    bulk, unit = _bulk(xp, order, x)
    return bulk - order * xp.log(unit)


def log_scaled_k(xp: Any, order: Any, x: Array) -> Array:
    """log(K_ν(x) eˣ) for x > 0, from ½∫ exp(νt - x cosh t) dt by the trapezoid rule about its peak."""
    x = x + 0 * order
    order = order + 0 * x
    order = xp.where(order < 0, -order, order)
    radius = xp.sqrt(order * order + x * x)
    below = x * x / (radius + order)  # radius - order
    # Beyond these offsets from the peak, the integrand has fallen by e⁻⁴⁰.
    right = 2 * xp.asinh(xp.sqrt(20 / radius))
    left = xp.minimum(2 * xp.asinh(xp.sqrt(20 / below)), 40 / (order + 1e-9) + xp.sqrt(80 / (order + 1e-9)))
    shares = xp.linspace(0, 1, _K_NODES, dtype=x.dtype, device=x.device)
    t = (left + right)[..., None] * shares - left[..., None]
    fall = 2 * below[..., None] * xp.sinh(t / 2) ** 2 + order[..., None] * (xp.expm1(t) - t)
    area = xp.exp(-fall).sum(-1) * (left + right) / (2 * (_K_NODES - 1))
    return order * xp.asinh(order / x) - order * order / (radius + x) + xp.log(area)
