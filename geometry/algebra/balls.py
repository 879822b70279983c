"""Evaluation in ball arithmetic, where every value carries a proven error and no exponent overflows."""

import math
import operator
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import reduce
from itertools import product
from typing import Any

import sympy as sp
from flint import acb, arb, ctx

from .calculus import OrderDerivative
from .tape import Backend, Operation, Tape

PRECISIONS = (128, 512, 2048)
# FLINT's precision is the whole process's.
_ONE_THREAD = threading.RLock()


@contextmanager
def precision(bits: int) -> Iterator[None]:
    """Work at this many bits."""
    with _ONE_THREAD:
        before, ctx.prec = ctx.prec, bits
        try:
            yield
        finally:
            ctx.prec = before


def _piecewise(*parts: Any) -> arb:
    return next((value for value, holds in zip(parts[::2], parts[1::2], strict=True) if holds), arb.nan())


def _polygamma(order: arb, z: arb) -> arb:
    return z.digamma() if order == 0 else acb(z).polygamma(order).real


def _binomial(n: arb, k: arb) -> arb:
    return (n + 1).gamma() * (k + 1).rgamma() * (n - k + 1).rgamma()


def _relation(compare: Callable[[arb, arb], bool]) -> Operation:
    return lambda left, right: compare(left.mid(), right.mid())


_SAME_NAME = (
    "exp log sin cos tan cot sec csc asin acos atan sinh cosh tanh coth sech csch asinh acosh atanh "
    "gamma digamma erf erfc erfi erfinv zeta"
)
_OPERATIONS: dict[Any, Operation] = {
    **{getattr(sp, name): getattr(arb, name) for name in _SAME_NAME.split()},
    sp.Add: lambda *terms: reduce(operator.add, terms),
    sp.Mul: lambda *factors: reduce(operator.mul, factors),
    sp.Pow: operator.pow,
    sp.Abs: abs,
    sp.sign: arb.sgn,
    sp.Heaviside: lambda z, _: (1 + z.sgn()) / 2,
    sp.DiracDelta: lambda z, *_: arb(0) if z != 0 else arb.nan(),
    sp.Max: lambda *values: reduce(arb.max, values),
    sp.Min: lambda *values: reduce(arb.min, values),
    sp.Piecewise: _piecewise,
    sp.And: lambda *tests: all(tests),
    sp.ITE: lambda test, then, otherwise: then if test else otherwise,
    sp.Or: lambda *tests: any(tests),
    sp.StrictLessThan: _relation(operator.lt),
    sp.LessThan: _relation(operator.le),
    sp.StrictGreaterThan: _relation(operator.gt),
    sp.GreaterThan: _relation(operator.ge),
    sp.Equality: _relation(operator.eq),
    sp.Unequality: _relation(operator.ne),
    sp.loggamma: arb.lgamma,
    sp.Ei: arb.ei,
    sp.polygamma: _polygamma,
    sp.factorial: lambda n: (n + 1).gamma(),
    sp.binomial: _binomial,
    sp.beta: lambda a, b: a.gamma() * b.gamma() * (a + b).rgamma(),
    sp.besseli: lambda order, z: z.bessel_i(order),
    sp.besselk: lambda order, z: z.bessel_k(order),
    sp.besselj: lambda order, z: z.bessel_j(order),
    sp.uppergamma: lambda order, z: z.gamma_upper(order),
    sp.lowergamma: lambda order, z: z.gamma_lower(order),
    sp.expint: lambda order, z: z.expint(order),
    sp.polylog: lambda order, z: acb(z).polylog(order).real,
}
_CONSTANTS: dict[sp.Basic, Operation] = {
    sp.pi: arb.pi,
    sp.E: arb.const_e,
    sp.EulerGamma: arb.const_euler,
    sp.Catalan: arb.const_catalan,
    sp.oo: arb.pos_inf,
    -sp.oo: arb.neg_inf,
    sp.nan: arb.nan,
    sp.zoo: arb.nan,
    sp.true: lambda: True,
    sp.false: lambda: False,
}


def _order_derivative(function: Operation, n: int) -> Operation:
    """A central difference, at enough extra precision that its step of 2⁻⁴⁰ leaves an error near 1e-24."""

    def operation(_: arb, order: arb, z: arb) -> arb:
        with precision(ctx.prec + 64 * n):
            step = arb(2) ** -40
            terms = (
                (-1) ** i * math.comb(n, i) * function(order.mid() + (arb(n) / 2 - i) * step, z.mid())
                for i in range(n + 1)
            )
            return sum(terms, arb(0)) / step**n

    return operation


def _integer_power(n: int) -> Operation:
    # FLINT's own power is NaN for a ball that holds zero.
    def power(base: arb) -> arb:
        return base**n if n < 0 or not base.contains(0) else base * base.abs_upper() ** (n - 1)

    return power


def ball_operation(node: sp.Basic) -> Operation | None:
    """The tape backend for balls."""
    if isinstance(node, sp.Rational):
        return lambda: arb(node.p) / node.q
    if isinstance(node, sp.Pow) and node.exp.is_Integer:
        return _integer_power(int(node.exp))
    if isinstance(node, OrderDerivative):
        return _order_derivative(_OPERATIONS[node.of], int(node.args[0]))
    return _CONSTANTS.get(node) if node.is_Atom else _OPERATIONS.get(node.func)


def ball(number: sp.Expr | float) -> arb:
    """A float, or a rational that a float holds exactly, as a ball of radius zero."""
    return arb(float(number))


def _is_sharp(value: arb) -> bool:
    """True if the ball fixes every digit of a float."""
    return value.is_finite() and (value.rel_accuracy_bits() >= 60 or abs(value) < 1e-300)


def sharp_values(tape: Tape, inputs: Sequence[arb | float]) -> list[float]:
    """The tape's outputs to the last digit, however they cancel; NaN where they are undefined."""
    values: list[arb] = []
    for bits in PRECISIONS:
        with precision(bits):
            values = tape(*map(arb, inputs))
        if all(map(_is_sharp, values)):
            break
    return [float(value) if _is_sharp(value) or value.is_exact() else math.nan for value in values]


def limit_values(tape: Tape, inputs: Sequence[float], free: Sequence[bool]) -> list[float]:
    """As `sharp_values`, but 0/0 is replaced by its limit in the `free` inputs, where there is one."""
    values = sharp_values(tape, inputs)
    if not any(map(math.isnan, values)):
        return values
    nearby = []
    for side, slant in product((1, -1), (0.37, 1.61)):
        with precision(PRECISIONS[1]):
            steps = [
                side * (1 + i) ** slant * (1 + slant) * 2.0**-130 * moves for i, moves in enumerate(free)
            ]
            moved = [arb(v) + arb(step) * (abs(v) or 1) for v, step in zip(inputs, steps, strict=True)]
        nearby.append(sharp_values(tape, moved))

    def limit(near: Sequence[float]) -> float:
        defined = [value for value in near if math.isfinite(value)]
        agree = len(defined) > 1 and all(
            math.isclose(v, defined[0], rel_tol=1e-12, abs_tol=1e-30) for v in defined
        )
        return sum(defined) / len(defined) if agree else math.nan

    return [limit(near) if math.isnan(value) else value for value, *near in zip(values, *nearby, strict=True)]


def evaluate(
    expressions: Sequence[sp.Expr], point: Mapping[sp.Symbol, sp.Expr], backend: Backend = ball_operation
) -> list[float]:
    """The expressions' values at a point.

    >>> t = sp.Symbol("t")
    >>> evaluate([(sp.exp(t) - 1 - t) / t**2], {t: sp.Rational(1, 2**80)})
    [0.5]
    """
    return sharp_values(Tape(expressions, list(point), backend), [ball(value) for value in point.values()])
