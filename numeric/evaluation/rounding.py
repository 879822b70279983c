"""Running bounds on rounding error, which tell where a formula has cancelled its digits away."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import sympy as sp

from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.tape import Backend, Operation
from ..arrays import Array
from . import scaling
from .operations import EPSILON


class Rounded(NamedTuple):
    """A value whose error is at most EPSILON × (relative × |value| + absolute), to first order.

    `relative` is one number for the whole batch, so that most steps cost no array work.
    """

    value: Array
    relative: float = 0
    absolute: Array | None = None

    @property
    def error(self) -> Array:
        spread = self.relative * abs(self.value) if self.relative else 0.0
        return spread if self.absolute is None else spread + self.absolute

    def within(self, tolerance: float) -> Array:
        """Where the value is finite and right to this relative tolerance."""
        finite = abs(self.value) < np.inf
        if self.absolute is None:
            return finite & (self.relative * EPSILON <= tolerance)
        return finite & (self.absolute <= (tolerance / EPSILON - self.relative) * abs(self.value))


# Bounds on |∂f/∂z| from f and z, for the last argument z.
_SLOPES: dict[Any, Callable[[Array, Array], Array]] = {
    sp.exp: lambda f, z: f,
    scaling.Expm1: lambda f, z: f + 1,
    sp.log: lambda f, z: 1 / abs(z),
    scaling.Log1p: lambda f, z: 1 / abs(1 + z),
    sp.tan: lambda f, z: 1 + f * f,
    sp.cot: lambda f, z: 1 + f * f,
    sp.sec: lambda f, z: f * f,
    sp.csc: lambda f, z: f * f,
    sp.erf: lambda f, z: 2 * np.exp(-z * z),
    scaling.LogErfc: lambda f, z: 2 * np.maximum(z, 0) + 2,
    **dict.fromkeys((sp.sin, sp.cos, sp.besselj, sp.Abs), lambda f, z: 1),
    **dict.fromkeys((sp.tanh, sp.coth), lambda f, z: abs(1 - f * f)),
    **dict.fromkeys((sp.atan, sp.asinh), lambda f, z: 2 / (1 + abs(z))),
    **dict.fromkeys((sp.asin, sp.acos, sp.acosh), lambda f, z: 1 / np.sqrt(abs(1 - z * z))),
    sp.atanh: lambda f, z: 1 / abs(1 - z * z),
    **dict.fromkeys((sp.loggamma, scaling.LogAbsGamma), lambda f, z: np.log(2 + abs(z)) + _near_pole(z)),
}
_EXACT = (sp.sign, sp.Heaviside, sp.DiracDelta, scaling.GammaSign, sp.And, sp.Or, sp.ITE, sp.Rel)
_LIBRARY_ERROR = 4


def _near_pole(z: Array) -> Array:
    """1/distance to the nearest pole of the gamma function."""
    return 1 / abs(z - np.minimum(np.round(z), 0))


def _total(parts: list[Array]) -> Array | None:
    return sum(parts[1:], parts[0]) if parts else None


def _sum(value: Array, terms: tuple[Rounded, ...], *, cancels: bool) -> Rounded:
    inherited = [term.absolute for term in terms if term.absolute is not None]
    if not cancels:
        return Rounded(value, 1 + max(term.relative for term in terms), _total(inherited))
    extra = len(terms) - 2
    own = [(term.relative + extra) * abs(term.value) for term in terms if term.relative + extra]
    return Rounded(value, 1, _total(inherited + own))


def _product(value: Array, factors: tuple[Rounded, ...]) -> Rounded:
    inherited = []
    for factor in factors:
        if factor.absolute is not None:
            others = (other.value for other in factors if other is not factor)
            share = factor.absolute
            for other in others:
                share = share * other
            inherited.append(abs(share))
    return Rounded(value, sum(factor.relative for factor in factors) + len(factors) - 1, _total(inherited))


def _like_a_power(value: Array, base: Rounded, power: float, own: float) -> Rounded:
    if base.absolute is None:
        return Rounded(value, power * base.relative + own)
    inherited = power * base.absolute * abs(value / base.value)
    if np.any(base.value == 0):
        inherited = np.where((base.value == 0) & (value == 0), base.absolute, inherited)
    return Rounded(value, power * base.relative + own, inherited)


def _may_cancel(total: sp.Basic) -> bool:
    # Pieces of one integral may add up to zero; their accuracy is promised against their sizes.
    if all(isinstance(term.as_independent(*REMAINDERS)[1], REMAINDERS) for term in total.args):
        return False
    return not (all(t.is_nonnegative for t in total.args) or all(t.is_nonpositive for t in total.args))


def _propagation(node: sp.Basic) -> Callable[..., Rounded]:
    """(value, *operands) ↦ the value with its error."""
    if node.is_Atom:
        exact = node in (sp.true, sp.false) or (node.is_Rational and node == sp.Rational(float(node)))
        return lambda value: Rounded(value, 0 if exact else 1)
    if node.is_Add:
        cancels = _may_cancel(node)
        return lambda value, *terms: _sum(value, terms, cancels=cancels)
    if node.is_Mul:
        return lambda value, *factors: _product(value, factors)
    if isinstance(node, sp.Pow) and node.exp.is_Rational:
        power = abs(float(node.exp))
        return lambda value, base, *_: _like_a_power(value, base, power, 2)
    if isinstance(node, sp.polygamma) and node.args[0] != 0 and node.args[1].is_positive:
        power = float(node.args[0]) + 1
        return lambda value, _, z: _like_a_power(value, z, power, _LIBRARY_ERROR)
    if isinstance(node, sp.polygamma):
        order = float(node.args[0]) + 1
        return lambda value, _, z: Rounded(
            value, _LIBRARY_ERROR, 1 + z.error * order * (abs(value) + 1) * _near_pole(z.value)
        )
    if isinstance(node, sp.Piecewise):
        return lambda value, *parts: Rounded(
            value, 0, np.select([p.value for p in parts[1::2]], [p.error for p in parts[::2]])
        )
    if isinstance(node, _EXACT):
        return lambda value, *_: Rounded(value)
    # A rounded scale cancels between mantissa and exponent, and a cut is wherever its float says.
    if isinstance(node, scaling.Largest | scaling.Gap | scaling.LogNear):
        return lambda value, *_: Rounded(value, not isinstance(node, scaling.Largest))
    if isinstance(node, sp.Max | sp.Min):
        return lambda value, *parts: Rounded(value, 0, _total([part.error for part in parts]))
    if node.func in _SLOPES:
        slope = _SLOPES[node.func]
        return lambda value, *parts: Rounded(
            value,
            _LIBRARY_ERROR,
            slope(value, parts[-1].value) * parts[-1].error
            if parts[-1].relative or parts[-1].absolute is not None
            else None,
        )
    if isinstance(node, scaling.LogScaledBesselI):
        return lambda value, order, z: Rounded(value, 4, (abs(order.value) + 1) * (32 + _relative(z)))
    if isinstance(node, scaling.ScaledBesselI | scaling.ScaledBesselK):
        return lambda value, order, z: Rounded(
            value, 32, abs(value) * (abs(order.value) + 1) * (8 + _relative(z))
        )
    return lambda value, *parts: Rounded(
        value, 32, abs(value) * sum((1 + abs(p.value)) * _relative(p) for p in parts)
    )


def _relative(number: Rounded) -> Array:
    return (
        number.relative if number.absolute is None else number.error / np.maximum(abs(number.value), 1e-300)
    )


def with_rounding(backend: Backend) -> Backend:
    """The backend, working on `Rounded` values."""

    def rounded(node: sp.Basic) -> Operation | None:
        operation = backend(node)
        if operation is None:
            return None
        propagate = _propagation(node)
        return lambda *parts: propagate(operation(*[part.value for part in parts]), *parts)

    return rounded
