"""Where a matrix of formulas has less than its generic rank."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import sympy as sp
from sympy import ImmutableMatrix as Matrix

from ..algebra.domain import describe
from ..algebra.field import Field
from ..algebra.fractions import TooLargeError
from ..algebra.presentation import factored
from ..algebra.signs import signs
from ..errors import InputError
from ..tensors.matrices import Algebra, is_short
from ..tensors.zeros import common_zero

_MOST_MINORS = 1_000


@dataclass(frozen=True)
class RankLocus:
    """The rank is below `rank` exactly where all the `equations` hold.

    `empty` is True where it is proved that they never do, False where `point` solves them, and None where
    no solution was found by a search.
    """

    rank: int
    equations: list[sp.Eq]
    empty: bool | None
    point: dict[sp.Symbol, float] | None = None

    def __str__(self) -> str:
        if self.empty:
            return f"The rank is {self.rank} everywhere"
        short = all(is_short(equation.lhs, 60) for equation in self.equations) and len(self.equations) < 7
        where = " and ".join(f"{e.lhs} = 0" for e in self.equations) if short else "its minors vanish"
        example = f", as at {describe(self.point)}" if self.point else ", which may be nowhere"  # type: ignore
        return f"The rank drops below {self.rank} where {where}{example}"


def rank_locus(algebra: Algebra, matrix: Matrix, rank: int, coordinates: Sequence[sp.Symbol]) -> RankLocus:
    """The zeros of the minors of size `rank`, with the constants at generic values."""
    never = RankLocus(rank, [sp.Eq(1, 0, evaluate=False)], True)
    choices = [combinations(range(size), rank) for size in matrix.shape]
    if (count := math.comb(matrix.rows, rank) * math.comb(matrix.cols, rank)) > _MOST_MINORS:
        raise InputError(
            f"The locus has {count:,} equations, and the limit is {_MOST_MINORS:,}; "
            "use fewer coordinates, or Pullback.rank_drop along a path."
        )
    sides: dict[sp.Expr, None] = {}
    for rows, columns in product(*choices):
        minor = algebra.determinant(matrix[list(rows), list(columns)]) if rank else sp.S.One
        if not algebra.vanish([minor]):
            sides[_zeros_of(algebra, minor, coordinates)] = None
            if sp.S.One in sides:
                return never
    squares = algebra.cancelled(sp.Add(*(side**2 for side in sides)))
    if len(sides) > 1 and _zeros_of(algebra, squares, coordinates) == 1:
        return never
    point = common_zero(algebra.domain, list(sides), coordinates)
    return RankLocus(
        rank, [sp.Eq(side, 0, evaluate=False) for side in sides], False if point else None, point
    )


def _zeros_of(algebra: Algebra, entry: sp.Expr, coordinates: Sequence[sp.Symbol]) -> sp.Expr:
    """The product of the factors that can vanish, each once."""

    def can_vanish(base: sp.Expr) -> bool:
        return base.has(*coordinates) and not (is_short(base) and 0 not in signs(base, algebra.domain))

    def bases(factors: Sequence[sp.Expr]) -> list[sp.Expr]:
        powers = (factor.as_base_exp() for factor in factors)
        return [base for base, exponent in powers if not exponent.is_negative and can_vanish(base)]

    def irreducible(base: sp.Expr) -> list[sp.Expr]:
        if not base.is_Add or not is_short(base) or base.has(sp.tanh):
            return [base]
        try:
            return bases(factored(Field([base], algebra.domain, 2_000).elements[0], algebra.domain))
        except TooLargeError:
            return [base]

    return sp.Mul(*{part for base in bases(sp.Mul.make_args(entry)) for part in irreducible(base)})
