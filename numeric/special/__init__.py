"""Special functions for NumPy arrays and torch tensors, where the libraries' own fall short.

They are plain array arithmetic with no branch on values, so autograd differentiates them to any order,
`vmap` maps them, and tensors stay on their device. They work in float64 and return the argument's dtype.
"""

from typing import Any

from ...geometry import InputError
from ..arrays import Array, in_float64
from . import bessel, gamma

__all__ = ["bessel_ratio", "log_bessel_i", "log_gamma", "polygamma"]


def polygamma(n: int, z: Any) -> Array:
    """ψ⁽ⁿ⁾(z) for z > 0, and NaN elsewhere; n = 0 is the digamma function.

    >>> round(float(polygamma(1, 1)), 12)
    1.644934066848
    """
    if not isinstance(n, int) or not 0 <= n <= gamma.HIGHEST_ORDER:
        raise InputError(f"The order is {n!r}; give a whole number from 0 to {gamma.HIGHEST_ORDER}.")
    return in_float64(lambda xp, z: xp.where(z > 0, gamma.polygamma(xp, n, z), xp.nan), z)


def log_gamma(z: Any) -> Array:
    """log Γ(z) for z > 0, and NaN elsewhere. Unlike torch's, its second derivative is exact too."""
    return in_float64(lambda xp, z: xp.where(z > 0, gamma.log_gamma(xp, z), xp.nan), z)


def _order(order: Any) -> float:
    if not isinstance(order, int | float) or not -1 < order < 1e300:
        raise InputError(f"The order is {order!r}; give one finite number above -1.")
    return order


def log_bessel_i(order: float, x: Any) -> Array:
    """log I_ν(x) for x ≥ 0, and NaN elsewhere.

    >>> round(float(log_bessel_i(383, 10)), 9)
    -1282.510755339
    """
    return in_float64(lambda xp, x: x + bessel.log_scaled_i(xp, _order(order), x), x)


def bessel_ratio(order: float, x: Any) -> Array:
    """I_{ν+1}(x) / I_ν(x) for x ≥ 0, and NaN elsewhere."""
    return in_float64(lambda xp, x: xp.where(x >= 0, bessel.ratio(xp, _order(order), x).value, xp.nan), x)
