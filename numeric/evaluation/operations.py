"""The tape backend for NumPy arrays."""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp
from flint import arb
from scipy import special

from ...geometry.algebra.balls import PRECISIONS, ball_operation, precision
from ...geometry.algebra.tape import Operation
from ..arrays import Array
from ..special import bessel, gamma
from . import scaling

# SciPy's is slow for each number, and ours for each call.
_OWN_POLYGAMMA_FROM = 256
EPSILON = float(np.finfo(np.float64).eps)


def gap(a: Array, b: Array) -> Array:
    total = a + b
    return total * (abs(total) > 2 * EPSILON * abs(a))


def log_near(anchor: Array, offset: Array) -> Array:
    at_one = anchor == 1
    logarithm = np.log(anchor + offset)
    return np.where(at_one, np.log1p(offset), logarithm) if np.any(at_one) else logarithm


def _polygamma(order: float, z: Array) -> Array:
    if order == 0:
        return special.digamma(z)
    if order <= gamma.HIGHEST_ORDER and z.size >= _OWN_POLYGAMMA_FROM and z.min() > 0:
        return gamma.polygamma(np, int(order), z)
    return (-1) ** (order + 1) * math.factorial(int(order)) * special.zeta(order + 1, z)


def _scaled_bessel_i(order: Array, z: Array) -> Array:
    if np.ndim(order) == 0 and order in (0, 1):
        return special.i1e(z) if order else special.i0e(z)
    value = special.ive(order, z)
    # An underflow here is no true zero.
    return np.where((abs(value) < 1e-290) & (z != 0), np.nan, value)


def _log_scaled_bessel_i(order: Array, z: Array) -> Array:
    """SciPy's underflows at large orders and gives up at large arguments."""
    value = np.log(_scaled_bessel_i(order, z))
    if np.isfinite(value).all():
        return value
    return np.where(np.isfinite(value) | (order <= -1), value, bessel.log_scaled_i(np, order, z))


def _folded(combine: Callable[[Array, Array], Array]) -> Operation:
    return lambda *values: reduce(combine, values)


# These use operators alone, so they serve tensors too.
ARITHMETIC: dict[Any, Operation] = {
    sp.Add: _folded(operator.add),
    sp.Mul: _folded(operator.mul),
    sp.Pow: operator.pow,
    sp.Abs: abs,
    sp.And: _folded(operator.and_),
    sp.ITE: lambda test, then, otherwise: (test & then) | (~test & otherwise),
    sp.Or: _folded(operator.or_),
    sp.StrictLessThan: operator.lt,
    sp.LessThan: operator.le,
    sp.StrictGreaterThan: operator.gt,
    sp.GreaterThan: operator.ge,
    sp.Equality: operator.eq,
    sp.Unequality: operator.ne,
}
ELEMENTARY = (
    "exp",
    "log",
    "sin",
    "cos",
    "tan",
    "tanh",
    "asin",
    "acos",
    "atan",
    "asinh",
    "acosh",
    "atanh",
    "sign",
)

_OPERATIONS: dict[Any, Operation] = {
    **ARITHMETIC,
    **{getattr(sp, name): getattr(np, name) for name in ELEMENTARY},
    sp.cot: lambda z: 1 / np.tan(z),
    sp.sec: lambda z: 1 / np.cos(z),
    sp.csc: lambda z: 1 / np.sin(z),
    sp.coth: lambda z: 1 / np.tanh(z),
    sp.Max: _folded(np.maximum),
    sp.Min: _folded(np.minimum),
    sp.Heaviside: np.heaviside,
    sp.DiracDelta: lambda z, *_: np.where(z == 0, np.nan, 0.0),
    sp.Piecewise: lambda *parts: np.select(parts[1::2], parts[::2], np.nan),
    sp.polygamma: _polygamma,
    sp.loggamma: special.gammaln,
    sp.erf: special.erf,
    sp.erfi: special.erfi,
    sp.erfinv: special.erfinv,
    sp.Ei: special.expi,
    sp.besselj: special.jv,
    sp.zeta: special.zeta,
    scaling.Expm1: np.expm1,
    scaling.Log1p: np.log1p,
    scaling.LogErfc: lambda z: special.log_ndtr(-math.sqrt(2) * z) + math.log(2),
    scaling.LogAbsGamma: special.gammaln,
    scaling.GammaSign: lambda z: np.nan_to_num(special.gammasgn(z), nan=1),
    scaling.ScaledBesselI: _scaled_bessel_i,
    scaling.LogScaledBesselI: _log_scaled_bessel_i,
    scaling.ScaledBesselK: special.kve,
    scaling.Largest: _folded(np.maximum),
    scaling.Gap: gap,
    scaling.LogNear: log_near,
}


def _one_by_one(operation: Operation) -> Operation:
    def at(*values: float) -> float:
        if not all(abs(value) < 1e6 for value in values):
            return math.nan
        for bits in PRECISIONS[:2]:
            with precision(bits):
                found = operation(*map(arb, values))
            if found.rel_accuracy_bits() > 50:
                return float(found)
        return math.nan

    return np.vectorize(at, otypes=[float])


def numpy_operation(node: sp.Basic) -> Operation | None:
    """Functions that SciPy lacks are evaluated in ball arithmetic, a number at a time."""
    if node.is_Atom:
        if isinstance(node, sp.Symbol):
            return None
        value = np.bool_(bool(node)) if node in (sp.true, sp.false) else np.float64(float(node))
        return lambda: value
    if isinstance(node, sp.Pow) and node.exp.is_Integer:
        count = int(node.exp)
        if abs(count) > 4:
            return lambda base: base ** float(count)
        whole = (lambda b: b, np.square, lambda b: b * b * b, lambda b: np.square(b * b))[abs(count) - 1]
        return whole if count > 0 else lambda base: 1 / whole(base)
    if node.func in _OPERATIONS:
        return _OPERATIONS[node.func]
    slow = ball_operation(node)
    return slow and _one_by_one(slow)
