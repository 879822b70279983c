"""Checks closed forms against quadrature, so that a slip costs a formula and never gives a wrong one."""

import math
from collections.abc import Sequence
from itertools import chain

import sympy as sp

from ..algebra.balls import ball, evaluate
from ..algebra.domain import Domain
from .charts import Piece
from .quadrature import Quadrature, with_remainders

_AGREEMENTS = 3
_MOST_QUADRATURES = 8
_CANDIDATE_POINTS = 24
_AGREEMENT = 1e-9


def confirmed(formulas: Sequence[sp.Expr | None], piece: Piece, domain: Domain) -> list[sp.Expr | None]:
    """Each formula for the piece's integrals, or None in place of one that quadrature does not bear out."""
    claims = {i: f for i, f in enumerate(formulas) if f is not None and not f.has(sp.zoo, sp.I)}
    if not claims:
        return [None] * len(formulas)
    integrands = [sp.Mul(piece.weight, sp.Mul(*piece.products[i]), evaluate=False) for i in claims]
    rule = Quadrature([piece.weight, *integrands], piece.variable, piece.span, domain.symbols)
    divergent = {i for i, formula in claims.items() if formula in (sp.oo, -sp.oo, sp.nan)}
    agreements, refuted, quadratures = dict.fromkeys(claims, 0), set(), 0
    # Wide points serve formulas that hold only under some condition.
    count = _CANDIDATE_POINTS if domain.entries else 1
    for point in chain(domain.samples(count), domain.samples(count - 1, wide=True)):
        wanting = {i for i in claims if agreements[i] < _AGREEMENTS and i not in refuted}
        if not wanting or quadratures == _MOST_QUADRATURES:
            break
        values = dict(zip(claims, evaluate(list(claims.values()), point, with_remainders), strict=True))
        if not any(math.isfinite(values[i]) or i in divergent for i in wanting):
            continue
        quadratures += 1
        for i, estimate in zip(claims, rule.at([ball(v) for v in point.values()])[1:], strict=True):
            if not estimate.converged:
                agreements[i] += i in divergent
            elif abs(values[i] - estimate.value) <= _AGREEMENT * estimate.size + 1e-35:
                agreements[i] += 1
            elif i in divergent or not math.isnan(values[i]):
                refuted.add(i)
    return [f if agreements.get(i) and i not in refuted else None for i, f in enumerate(formulas)]
