"""Searches for the points at which formulas vanish."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

import mpmath
import sympy as sp

from ..algebra.balls import PRECISIONS, ball, precision, sharp_values
from ..algebra.calculus import kinks, partials
from ..algebra.domain import Domain, Point
from ..algebra.tape import Tape
from ..integration.quadrature import with_remainders

_STARTS = 12
_NEWTON_STEPS = 80


def _inside(
    domain: Domain, point: dict[sp.Symbol, float], symbols: Sequence[sp.Symbol], margin: float
) -> bool:
    """By a margin at an open end, and within it at a closed one."""
    for symbol in symbols:
        span = domain.ranges[symbol]
        low, high = (float(sp.S(end.xreplace(point))) for end in (span.low, span.high))
        below, above = (-margin if closed else margin for closed in span.closed)
        if not (span.periodic or low + below < point[symbol] < high - above):
            return False
    return True


def common_zero(
    domain: Domain, sides: list[sp.Expr], coordinates: Sequence[sp.Symbol]
) -> dict[sp.Symbol, float] | None:
    """By Gauss and Newton's method from each of some samples. A zero at an open end or infinity is none."""
    smooth = [slope.replace(sp.DiracDelta, lambda *_: sp.S.Zero) for slope in partials(sides, coordinates)]
    tape = Tape([*sides, *smooth], domain.symbols, with_remainders)

    def descend(start: Point) -> dict[sp.Symbol, float] | None:
        point = {symbol: float(value) for symbol, value in start.items()}
        for _ in range(_NEWTON_STEPS):
            values = sharp_values(tape, list(point.values()))
            residual = mpmath.matrix(values[: len(sides)])
            if not any(values[: len(sides)]):
                # A value that merely underflows is no zero.
                with precision(PRECISIONS[-1]):
                    exact = all(value.contains(0) for value in tape(*map(ball, point.values()))[: len(sides)])
                return point if exact and _inside(domain, point, coordinates, 1e-7) else None
            if not all(map(math.isfinite, values)) or not any(values[len(sides) :]):
                return None
            flat = iter(values[len(sides) :])
            slopes = mpmath.matrix([[next(flat) for _ in coordinates] for _ in sides])
            gram, size = slopes.T * slopes, mpmath.mnorm(slopes, "f")
            step = mpmath.lu_solve(gram + 1e-30 * size**2 * mpmath.eye(len(coordinates)), slopes.T * residual)
            reach = 1 + max(abs(point[symbol]) for symbol in coordinates)
            if mpmath.norm(step) < 1e-11 * reach:
                solved = mpmath.norm(residual) < 1e-9 * reach * size
                return point if solved and _inside(domain, point, coordinates, 1e-7) else None
            share = min(1, reach / mpmath.norm(step))
            for _ in range(30):
                trial = point | {
                    s: point[s] - float(share * d) for s, d in zip(coordinates, step, strict=True)
                }
                if _inside(domain, trial, coordinates, 0):
                    point = trial
                    break
                share /= 2
        return None

    with mpmath.workdps(60):
        found = next(filter(None, map(descend, domain.samples(_STARTS))), None)
    return found and {symbol: round(value, 9) + 0.0 for symbol, value in found.items()}


def beside_kinks(domain: Domain, formulas: Sequence[sp.Expr]) -> Iterator[Point]:
    """Points on both sides of each kink, which may lie far from any ordinary sample."""
    symbols = [symbol for symbol, span in domain.entries if not span.discrete]
    switches = dict.fromkeys(kink for formula in formulas for s in symbols for kink in kinks(formula, s))
    for switch in switches:
        zero = common_zero(domain, [switch], symbols) or {}
        for symbol, side in product(symbols, (-1e-3, 1e-3)) if zero else ():
            point = zero | {symbol: zero[symbol] + side * (1 + abs(zero[symbol]))}
            if switch.has(symbol) and _inside(domain, point, symbols, 0):
                yield {name: sp.Rational(value) for name, value in point.items()}
