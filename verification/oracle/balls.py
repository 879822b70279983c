"""Tape backends for balls, which tell a value that does not exist from one whose digits are lost."""

import math
from collections.abc import Callable
from typing import Any

import sympy as sp
from flint import arb, ctx

from ...geometry.algebra.balls import ball_operation, precision
from ...geometry.algebra.calculus import OrderDerivative
from ...geometry.algebra.tape import Operation
from .quantity import NO_VALUE

# FLINT's time for these grows with the order.
_SERIES = (sp.besseli, sp.besselk, sp.besselj, sp.uppergamma, sp.lowergamma, sp.expint, sp.polylog)
_HIGHEST_ORDER = 10_000

_OUTSIDE: dict[Any, Callable[..., bool]] = {
    sp.log: lambda z: z < 0,
    sp.Pow: lambda base, exponent=None: exponent is not None and base < 0 and not exponent.contains_integer(),
    sp.acosh: lambda z: z < 1,
    **dict.fromkeys((sp.asin, sp.acos, sp.atanh, sp.erfinv), lambda z: abs(z) > 1),
}


def _order_derivative(node: Any) -> Operation:
    """A central difference whose step shrinks as the precision grows."""
    n, function = int(node.args[0]), ball_backend(node.of(*sp.symbols("order z")))
    assert function is not None

    def operation(_: arb, order: arb, z: arb) -> arb:
        bits = ctx.prec
        with precision(bits + n * bits // 2):
            step = arb((1, -bits // 2))
            places = (order.mid() + (arb(n) / 2 - i) * step for i in range(n + 1))
            terms = ((-1) ** i * math.comb(n, i) * function(nu, z.mid()) for i, nu in enumerate(places))
            return sum(terms, arb(0)) / step**n * arb(1, 2.0 ** -min(bits - 16, 1000))

    return operation


def _relation(node: Any) -> Operation:
    """Sides that no precision can part are equal."""
    holds = {sign: bool(node.func(sign, 0)) for sign in (-1, 0, 1)}
    return lambda left, right: holds[(left > right) - (left < right)]


def ball_backend(node: sp.Basic) -> Operation | None:
    if isinstance(node, OrderDerivative):
        return _order_derivative(node)
    if isinstance(node, sp.Rel):
        return _relation(node)
    operation = ball_operation(node)
    if operation is not None and isinstance(node, _SERIES):
        return lambda order, z: operation(order, z) if abs(order) < _HIGHEST_ORDER else arb.nan()
    return operation


def strict_backend(node: sp.Basic) -> Operation | None:
    """As `ball_backend`, with `NO_VALUE` for what is provably outside a function's real domain."""
    operation, outside = ball_backend(node), _OUTSIDE.get(node.func)
    if node is sp.nan:
        return lambda: NO_VALUE
    if operation is None or isinstance(node, sp.Rel):
        return operation
    if isinstance(node, sp.Piecewise):
        return lambda *parts: operation(*parts, NO_VALUE, True)

    def checked(*values: Any) -> Any:
        if any(value is NO_VALUE for value in values) or (outside and outside(*values)):
            return NO_VALUE
        return operation(*values)

    return checked
