"""Log-gamma and its derivatives at z > 0: a fixed number of steps up, then Stirling's series."""

import math
from collections.abc import Sequence
from functools import cache
from typing import Any

from ..arrays import Array

HIGHEST_ORDER = 20
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510, 43867 / 798)
_STEPS = 8


def horner(coefficients: Sequence[Any], x: Array) -> Array:
    """Σ coefficients[k] xᵏ."""
    total = coefficients[-1]
    for coefficient in coefficients[-2::-1]:
        total = total * x + coefficient
    return total


@cache
def _series(n: int) -> list[float]:
    return [b * math.factorial(2 * k + n - 1) / math.factorial(2 * k) for k, b in enumerate(_BERNOULLI, 1)]


def _power(x: Array, n: int) -> Array:
    """Products are several times quicker than a general power."""
    return x if n == 1 else _power(x, n - 1) * x if n % 2 else _power(x * x, n // 2)


def polygamma(xp: Any, n: int, z: Array) -> Array:
    steps = _STEPS + n
    skipped = sum(1 / _power(z + step, n + 1) for step in range(steps))
    t = 1 / (z + steps)
    tail = (horner(_series(n), t * t) * t + math.factorial(n) / 2) * t
    if n == 0:
        return xp.log(z + steps) - tail - skipped
    sign = (-1) ** (n + 1)
    return (tail + math.factorial(n - 1)) * _power(t, n) * sign + skipped * (sign * math.factorial(n))


def log_gamma(xp: Any, z: Array) -> Array:
    w = z + _STEPS
    # Each factor of Γ(w)/Γ(z) is divided by w, so that their product cannot overflow.
    skipped = math.prod((z + step) / w for step in range(_STEPS))
    stirling = (z - 0.5) * xp.log(w) - w + math.log(2 * math.pi) / 2 + horner(_series(-1), 1 / (w * w)) / w
    return stirling - xp.log(skipped)
