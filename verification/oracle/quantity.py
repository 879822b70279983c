"""Arrays of balls that depend on a point, and their derivatives by differences at high precision."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Flag, auto
from functools import lru_cache
from typing import Any

import numpy as np
import sympy as sp
from flint import arb, arb_mat, ctx

Place = Mapping[sp.Basic, arb]
Balls = Any  # a NumPy array of arb

#: Stands, by identity, where there is provably no value. Any other NaN may be a mere loss of digits.
NO_VALUE = arb.nan()


class Method(Flag):
    """How a quantity is computed, which decides its cost and its accuracy."""

    BALLS = 0
    DIFFERENCES = auto()
    IDENTITIES = auto()
    QUADRATURE = auto()
    NESTED = auto()


@dataclass(frozen=True)
class Quantity:
    """`values(place)` works at FLINT's current precision, and must grow more accurate with it."""

    values: Callable[[Place], Balls]
    method: Method = Method.BALLS

    def __call__(self, place: Place) -> Balls:
        return np.asarray(self.values(place), dtype=object)

    def remembered(self, symbols: Sequence[sp.Basic]) -> "Quantity":
        """The same quantity, computed once for each value of the symbols that it depends on."""

        @lru_cache(maxsize=512)
        def at(_: int, *values: tuple[Any, Any]) -> Balls:
            return self(dict(zip(symbols, map(arb, values), strict=True)))

        def values(place: Place) -> Balls:
            if not all(place[symbol].is_finite() for symbol in symbols):
                return self(place)
            return at(ctx.prec, *(place[symbol].mid().man_exp() for symbol in symbols))

        return Quantity(values, self.method)


def combined(function: Callable[..., Any], *sources: Quantity) -> Quantity:
    """function(*arrays), for the sources' arrays at one place."""
    method = Method.BALLS
    for source in sources:
        method |= source.method
    return Quantity(lambda place: function(*(source(place) for source in sources)), method)


def moved(quantity: Quantity, symbols: Sequence[sp.Basic], images: Quantity) -> Quantity:
    """The quantity at the place where `symbols` have the values of `images`."""
    return Quantity(
        lambda place: quantity({**place, **dict(zip(symbols, images(place), strict=True))}),
        quantity.method | images.method,
    )


def slopes(quantity: Quantity, symbols: Sequence[sp.Basic]) -> Quantity:
    """Central differences in each symbol, along a new first axis.

    The balls leave out the error of truncation, which shows itself by changing with the precision.
    """

    def slope(place: Place, symbol: sp.Basic) -> Balls:
        centre = place[symbol].mid()
        mantissa, exponent = centre.man_exp() if centre.is_finite() else (0, 0)
        step = arb((1, int(mantissa).bit_length() + exponent - ctx.prec // 7))
        after, before = (quantity({**place, symbol: centre + side * step}) for side in (1, -1))
        return (after - before) / (2 * step)

    return Quantity(
        lambda place: [slope(place, symbol) for symbol in symbols], quantity.method | Method.DIFFERENCES
    )


def inverse(matrix: Balls) -> Balls:
    """All NaN where the matrix is singular, or too nearly so for its balls."""
    size = len(matrix)
    unit = arb_mat(np.eye(size, dtype=int).tolist())
    return np.array(arb_mat(matrix.tolist()).solve(unit, nonstop=True).tolist(), dtype=object)
