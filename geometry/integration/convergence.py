"""Integrals with their conditions of convergence, so that a divergent one never becomes a number."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import sympy as sp

from ..algebra.domain import Domain
from ..algebra.field import tidy, tidy_if_short
from ..algebra.fractions import factor
from ..algebra.signs import NEGATIVE, ZERO, is_positive, sign_of, signs


@dataclass(frozen=True)
class Tail:
    """A term's behaviour at one end of its range: it converges there exactly when `margin` > 0.

    Between equal margins the higher `growth` dominates, and `lead` is the dominant part's coefficient.
    """

    end: int
    margin: sp.Expr
    growth: sp.Expr = sp.S.Zero
    lead: sp.Expr = sp.S.One


@dataclass(frozen=True)
class Value:
    """An integral's formula, which holds where all its tails converge."""

    formula: sp.Expr
    tails: tuple[Tail, ...] = ()

    def __mul__(self, scale: sp.Expr) -> "Value":
        return Value(self.formula * scale, tuple(replace(t, lead=t.lead * scale) for t in self.tails))


def added(values: Iterable[Value]) -> Value:
    values = list(values)
    return Value(sp.Add(*(v.formula for v in values)), tuple(tail for v in values for tail in v.tails))


def with_dominant_tails(value: Value, domain: Domain) -> Value | None:
    """Keep the tails that can diverge and that no other outgrows. None if those cancel each other."""
    leads: dict[tuple[int, sp.Expr, sp.Expr], list[sp.Expr]] = defaultdict(list)
    for tail in value.tails:
        if not is_positive(tail.margin, domain) and not is_positive(tidy(tail.margin, domain), domain):
            lead = tidy(tail.lead, domain)
            if lead != 0:
                leads[tail.end, tidy(tail.margin, domain), tail.growth].append(lead)
    tails = [Tail(*key, tidy(sp.Add(*each), domain)) for key, each in leads.items()]

    def outgrows(a: Tail, b: Tail) -> bool:
        gap = a.growth - b.growth if a.margin == b.margin else b.margin - a.margin
        return a.end == b.end and is_positive(tidy(gap, domain), domain)

    dominant = tuple(b for b in tails if not any(outgrows(a, b) for a in tails))
    return None if any(tail.lead == 0 for tail in dominant) else Value(value.formula, dominant)


def conditional(value: Value, domain: Domain) -> sp.Expr | None:
    """The formula where it converges; elsewhere ±oo, or NaN where it diverges in both directions.

    None if the formula is so long that the integral says more.
    """

    def all_converge(tails: Iterable[Tail]) -> sp.Basic:
        return sp.And(*(_positive_when(tail.margin, domain) for tail in tails))

    holds = all_converge(value.tails)
    formula = sp.nan if holds is sp.false else tidy_if_short(value.formula, domain)
    if formula is None:
        return None
    branches = [(formula, holds)]
    directions = [sign_of(tail.lead, domain) or sp.sign(tail.lead) for tail in value.tails]
    for direction in dict.fromkeys(directions):
        others = all_converge(t for t, d in zip(value.tails, directions, strict=True) if d != direction)
        if others != holds:
            branches.append((direction * sp.oo, others))
    return sp.Piecewise(*branches, (sp.nan, True))


def _positive_when(margin: sp.Expr, domain: Domain) -> sp.Basic:
    """margin > 0, written as `a > 1` rather than `(a - 1)/2 > 0`."""
    if signs(margin, domain) <= NEGATIVE | ZERO:
        return sp.false
    parts = sp.Mul.make_args(factor(margin))
    undecided = [part for part in parts if signs(part, domain) not in ({1}, {-1})]
    core = (sign_of(sp.Mul(*(part for part in parts if part not in undecided)), domain) or 1) * sp.Mul(
        *undecided
    )
    for symbol in reversed(domain.symbols):
        slope = core.diff(symbol)
        if slope.is_Rational and slope != 0:
            return (sp.Gt if slope > 0 else sp.Lt)(symbol, sp.expand(symbol - core / slope))
    return sp.Gt(core, 0)
