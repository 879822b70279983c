"""The tape backend for mpmath. An operation with no real value gives NaN, and none runs without end."""

import operator
from collections.abc import Callable
from functools import lru_cache, reduce
from typing import Any

import mpmath
import sympy as sp
from flint import arb, ctx
from mpmath import mp
from mpmath.libmp import NoConvergence, from_man_exp

from ...geometry.algebra.calculus import OrderDerivative
from ...geometry.algebra.tape import Operation

Real = Any  # mpmath.mpf
ZERO, ONE, NAN = mp.mpf(0), mp.mpf(1), mp.nan

# In bits. mpmath would need as many more to reduce such an argument.
_LARGEST_EXPONENT = 200
_LARGEST_ARGUMENT = 2000


def from_ball(value: arb) -> Real:
    """A ball's midpoint, exactly."""
    if not value.is_finite():
        return NAN
    return mp.make_mpf(from_man_exp(*map(int, value.mid().man_exp())))


def to_ball(value: Real, error: Real = ZERO) -> arb:
    if not mp.isfinite(value) or not mp.isfinite(error):
        return arb(float(value)) if mp.isinf(value) else arb.nan()
    sign, mantissa, exponent, _ = value._mpf_
    return arb((-int(mantissa) if sign else int(mantissa), exponent)) + (
        to_ball(error) * arb(0, 1) if error else 0
    )


def _real(function: Callable[..., Any], largest: float = _LARGEST_ARGUMENT) -> Operation:
    def operation(*values: Real) -> Real:
        if not all(mp.mag(value) < largest for value in values):
            return NAN
        try:
            result = function(*values)
        except (ArithmeticError, ValueError, NoConvergence):
            return NAN
        return result if isinstance(result, mp.mpf) else NAN if result.imag else mp.mpf(result.real)

    return operation


def _special(function: Callable[..., Any]) -> Operation:
    """Extra bits place a node close to an end; a special function's value does not need them."""
    checked = _real(function)

    @lru_cache(maxsize=256)
    def at(bits: int, *values: Real) -> Real:
        with mp.workprec(bits):
            return checked(*values)

    return lambda *values: at(ctx.prec + 64, *values)


def _exp(z: Real) -> Real:
    if mp.mag(z) < _LARGEST_EXPONENT:
        return mp.exp(z)
    return ZERO if z < 0 else NAN


def _log(z: Real) -> Real:
    return mp.ln(z) if z > 0 else NAN


def _power(base: Real, exponent: Real) -> Real:
    if base > 0:
        return _exp(exponent * mp.ln(base))
    if base == 0:
        return ZERO if exponent > 0 else ONE if exponent == 0 else NAN
    return base**exponent if mp.mag(exponent) < 64 and mp.isint(exponent) else NAN


def _piecewise(*parts: Any) -> Real:
    return next((value for value, holds in zip(parts[::2], parts[1::2], strict=True) if holds), NAN)


_ELEMENTARY = "sin cos tan cot sec csc asin acos atanh"
_SPECIAL = "gamma loggamma digamma factorial binomial beta erf erfc erfi erfinv besseli besselk besselj"
_OPERATIONS: dict[Any, Operation] = {
    **{getattr(sp, name): _real(getattr(mpmath, name)) for name in _ELEMENTARY.split()},
    **{getattr(sp, name): _real(getattr(mpmath, name), mp.inf) for name in ("atan", "asinh", "acosh")},
    **{
        getattr(sp, name): _real(getattr(mpmath, name), _LARGEST_EXPONENT)
        for name in ("sinh", "cosh", "tanh", "coth", "sech", "csch")
    },
    **{
        getattr(sp, name): _special(getattr(mpmath, name))
        for name in (*_SPECIAL.split(), "zeta", "expint", "polylog")
    },
    sp.Ei: _special(mpmath.ei),
    sp.polygamma: _special(lambda order, z: mpmath.psi(int(order), z)),
    sp.uppergamma: _special(mpmath.gammainc),
    sp.lowergamma: _special(lambda order, z: mpmath.gammainc(order, 0, z)),
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: _power,
    sp.exp: _exp,
    sp.log: _log,
    sp.Abs: abs,
    sp.sign: mpmath.sign,
    sp.Heaviside: lambda z, _: (1 + mpmath.sign(z)) / 2,
    sp.Max: max,
    sp.Min: min,
    sp.Piecewise: _piecewise,
    sp.And: lambda *tests: all(tests),
    sp.Or: lambda *tests: any(tests),
    sp.ITE: lambda test, then, otherwise: then if test else otherwise,
    sp.StrictLessThan: operator.lt,
    sp.LessThan: operator.le,
    sp.StrictGreaterThan: operator.gt,
    sp.GreaterThan: operator.ge,
    sp.Equality: operator.eq,
    sp.Unequality: operator.ne,
}
_CONSTANTS: dict[sp.Basic, Operation] = {
    sp.pi: lambda: +mp.pi,
    sp.E: lambda: +mp.e,
    sp.EulerGamma: lambda: +mp.euler,
    sp.Catalan: lambda: +mp.catalan,
    sp.oo: lambda: mp.inf,
    -sp.oo: lambda: -mp.inf,
    sp.nan: lambda: NAN,
    sp.zoo: lambda: NAN,
    sp.true: lambda: True,
    sp.false: lambda: False,
}


@lru_cache
def _order_derivative(of: Any) -> Operation:
    function = mpmath.gammainc if of is sp.uppergamma else getattr(mpmath, of.__name__)
    return _special(lambda n, order, z: mp.diff(lambda nu: function(nu, z), order, int(n)))


def real_operation(node: sp.Basic) -> Operation | None:
    if isinstance(node, sp.Rational):
        return lambda: mp.mpf(node.p) / node.q
    if isinstance(node, sp.Pow) and node.exp.is_Integer:
        n = int(node.exp)
        return lambda base: base**n if base or n >= 0 else NAN
    if isinstance(node, OrderDerivative):
        return _order_derivative(node.of)
    return _CONSTANTS.get(node) if node.is_Atom else _OPERATIONS.get(node.func)
