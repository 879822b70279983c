"""Where formulas are finite. What is derived from them holds only there, and is NaN elsewhere."""

from collections.abc import Iterable

import sympy as sp

from ..algebra.calculus import diverges
from ..algebra.domain import Domain
from ..algebra.field import tidy


def _is_conditional(part: sp.Basic) -> bool:
    return isinstance(part, sp.Piecewise) and diverges(part)


def finite_branch(entry: sp.Expr) -> sp.Expr:
    """The formula of an entry that is infinite or undefined outside some condition."""
    return (
        entry.replace(_is_conditional, lambda part: part.args[0].expr) if entry.has(sp.Piecewise) else entry
    )


def where_finite(entries: Iterable[sp.Expr]) -> sp.Basic:
    cases = {part for entry in entries for part in entry.atoms(sp.Piecewise) if _is_conditional(part)}
    tests = [test for part in cases for test in sp.And.make_args(part.args[0].cond)]
    # Of b > 1/2 and b > 2/3, only the second need be said.
    return sp.And(*(test for test in tests if not any(_implies(other, test) for other in tests)))


def _implies(one: sp.Basic, other: sp.Basic) -> bool:
    if not isinstance(one, sp.Gt | sp.Lt) or type(one) is not type(other):
        return False
    return ((other.gts - other.lts) - (one.gts - one.lts)).is_positive is True


def only_where(condition: sp.Basic, formula: sp.Expr) -> sp.Expr:
    """The formula, with NaN where the condition fails.

    >>> b = sp.Symbol("b", positive=True)
    >>> only_where(where_finite([sp.Piecewise((1 / (b - 1), b > 1), (sp.oo, True))]), b - 1)
    Piecewise((b - 1, b > 1), (nan, True))
    """
    return (
        formula
        if condition is sp.true or formula == 0
        else sp.Piecewise((formula, condition), (sp.nan, True))
    )


def tidy_where_finite(formula: sp.Expr, domain: Domain) -> sp.Expr:
    return only_where(where_finite([formula]), tidy(finite_branch(formula), domain))
