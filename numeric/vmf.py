"""The von Mises-Fisher law C exp(κ⟨μ, x⟩) on the unit sphere in Rⁿ, at any dimension and concentration.

Nothing here looks at values, so tensors stay on their device; a negative κ gives NaN.
"""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import numpy as np

from ..geometry import InputError
from .arrays import Array, broadcast, in_float64, like
from .special import bessel

_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(20)


def _computed(formula: Callable[..., Array], n: int, *values: Any, concentrations: int = 1) -> Array:
    if not isinstance(n, Integral) or n < 2:
        raise InputError(f"The dimension is {n!r}; give a whole number of at least 2.")

    def checked(xp: Any, *arrays: Array) -> Array:
        result = formula(xp, int(n) / 2 - 1, *broadcast(*arrays))
        return xp.where(math.prod(kappa >= 0 for kappa in arrays[:concentrations]) != 0, result, xp.nan)

    return in_float64(checked, *values)


def mean_resultant(n: int, kappa: Any) -> Array:
    """A = I_{n/2}(κ) / I_{n/2-1}(κ), for which E[x] = A μ.

    >>> round(float(mean_resultant(4096, 1000)), 13)
    0.2311067167883
    """
    return _computed(lambda xp, order, kappa: bessel.ratio(xp, order, kappa).value, n, kappa)


def log_normalizer(n: int, kappa: Any) -> Array:
    """log C = (n/2 - 1) log κ - (n/2) log 2π - log I_{n/2-1}(κ)."""

    def formula(xp: Any, order: float, kappa: Array) -> Array:
        return -(order + 1) * math.log(2 * math.pi) - bessel.log_reduced_i(xp, order, kappa) - kappa

    return _computed(formula, n, kappa)


def concentration_information(n: int, kappa: Any) -> Array:
    """The metric's entry for κ, which is dA/dκ."""
    return _computed(lambda xp, order, kappa: bessel.ratio(xp, order, kappa).slope, n, kappa)


def direction_information(n: int, kappa: Any) -> Array:
    """κA, the factor of the round metric on μ. There is no cross term."""
    return _computed(lambda xp, order, kappa: kappa * bessel.ratio(xp, order, kappa).value, n, kappa)


def kl(n: int, kappa_p: Any, kappa_q: Any, cosine: Any) -> Array:
    """KL(p ‖ q) = log(C_p/C_q) + A(κ_p) (κ_p - κ_q cosine), where cosine = ⟨μ_p, μ_q⟩."""

    def formula(xp: Any, order: float, p: Array, q: Array, cosine: Array) -> Array:
        at_p, scale = bessel.ratio(xp, order, p), order + 1
        apart = (
            bessel.log_reduced_i(xp, order, q)
            - bessel.log_reduced_i(xp, order, p)
            + (q - p) * at_p.complement
        )
        # That cancels for near concentrations, where ∫ (q - t) A′(t) dt from p to q does not.
        near = abs(q - p) < 2 * (xp.minimum(p, q) + scale)
        shares, step = like((1 + _NODES) / 2, p), xp.where(near, q - p, 0)
        slopes = bessel.ratio(xp, order, p[..., None] + step[..., None] * shares).slope
        close = step**2 * (slopes * (1 - shares) * like(_WEIGHTS / 2, p)).sum(-1)
        return xp.where(near, close, apart) + at_p.value * q * (1 - cosine)

    return _computed(formula, n, kappa_p, kappa_q, cosine, concentrations=2)
