"""Exact identities, and the engine's closed forms of formulas that hold expectations and derivatives."""

import sympy as sp

from ...geometry import Family, TooLargeError
from ...geometry.algebra.calculus import REMAINDERS, derivative, diverges, substitute
from ...geometry.algebra.domain import Domain
from ...geometry.algebra.field import Field
from ...geometry.algebra.signs import signs
from ..oracle.formulas import Mean, Slope

_MOST_TERMS = 8_000


def restricted(formula: sp.Expr, domain: Domain) -> sp.Expr:
    """The formula with the domain's fixed values put in, and the cases that cannot arise left out."""
    fixed = {symbol: span.low for symbol, span in domain.entries if len(span.points) == 1}
    formula = substitute(formula, fixed) if fixed else formula
    decided = {}
    for test in formula.atoms(sp.Rel):
        answers = {test.func(sign, 0) for sign in signs(test.lhs - test.rhs, domain)}
        decided |= {test: answers.pop()} if len(answers) == 1 else {}
    return formula.xreplace(decided)


def is_identity(left: sp.Expr, right: sp.Expr, domain: Domain) -> bool:
    """True if the difference cancels exactly. False says nothing."""
    left, right = restricted(left, domain), restricted(right, domain)
    if left == right:
        return not left.has(sp.nan, sp.zoo, *REMAINDERS)
    if isinstance(left, sp.Piecewise) and isinstance(right, sp.Piecewise):
        same_cases = [when for _, when in left.args] == [when for _, when in right.args]
        return same_cases and all(
            is_identity(a.expr, b.expr, domain) for a, b in zip(left.args, right.args, strict=True)
        )
    if diverges(left) or diverges(right):
        return False
    try:
        return not Field([left - right], domain, _MOST_TERMS).elements[0]
    except (TooLargeError, ZeroDivisionError):
        return False


def worked_out(formula: sp.Expr, domain: Domain, family: Family | None) -> sp.Expr:
    """The engine's reading of each `Mean` and `Slope`, from the inside out."""
    if not formula.has(Mean, Slope):
        return formula
    parts = [worked_out(part, domain, family) for part in formula.args]
    if isinstance(formula, Mean):
        assert family is not None
        extra = Domain(tuple(entry for entry in domain.entries if entry[0] not in family.scope.ranges))
        return family.expectation(parts[0], extra)
    return derivative(*parts) if isinstance(formula, Slope) else formula.func(*parts)
