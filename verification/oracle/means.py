"""Expectations under a law, from its density alone."""

from collections.abc import Sequence
from functools import lru_cache

import sympy as sp
from flint import arb
from mpmath import mp

from ...geometry import Family
from ...geometry.algebra.balls import precision
from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.domain import Domain
from ...geometry.integration.engine import Law
from .arithmetic import from_ball
from .identities import Identities
from .quadrature import Quadrature, as_ball, switches
from .quantity import NO_VALUE, Method, Place, Quantity
from .trapezoid import Estimate, sought_bits

_MOST_NESTED = 2


def law_of(family: Family, formula: sp.Expr) -> Law:
    """The joint law of just those independent parts that the formula uses."""
    laws = [law for law in family.independent_laws if formula.has(*law.sample.symbols)]
    first, *others = laws or family.independent_laws[:1]
    sample = sum((law.sample for law in others), first.sample)
    return Law(
        sp.Mul(first.density, *(law.density for law in others)), sample, first.domain, first.coordinates
    )


def integral_ball(estimate: Estimate) -> arb:
    """`NO_VALUE` stands for an integral that diverges in both directions."""
    return NO_VALUE if mp.isnan(estimate.value) and mp.isinf(estimate.size) else as_ball(estimate)


@lru_cache(maxsize=256)
def means(law: Law, formulas: tuple[sp.Expr, ...], domain: Domain) -> Quantity:
    """E[formula] for each one. `domain` holds the law's symbols, and any more that the formulas use."""
    symbols, variables = domain.symbols, law.sample.entries
    rule = Quadrature([law.weight, *formulas], variables, symbols, weighted=True)
    # A density typed with a rounded constant has a mass that is only close to 1.
    rounded = any(number.q > 10**6 for number in law.density.atoms(sp.Rational))

    def by_quadrature(values: Sequence[arb]) -> list[arb]:
        total, *found = rule.at(reals := list(map(from_ball, values)))
        mass = integral_ball(total)
        # Any other mass shows that a peak was missed.
        if not abs(mass - 1) < max(2.0 ** (12 - sought_bits()), 1e-8 * rounded):
            return [arb.nan()] * len(formulas)
        for i, estimate in enumerate(found):
            if len(variables) == 1 and mp.isfinite(estimate.value) and not estimate.is_sharp:
                # This one's mass lies far from the density's, so it needs nodes of its own.
                alone = Quadrature([sp.Mul(law.weight, formulas[i], evaluate=False)], variables, symbols)
                found[i] = min(estimate, *alone.at(reals), key=lambda e: not e.is_sharp)
        estimates = map(integral_ball, found)
        return [ball / mass if ball.is_finite() else ball for ball in estimates]

    method, routes = Method.QUADRATURE, [by_quadrature]
    if len(variables) > 1:
        continuous = sum(not span.discrete for _, span in variables)
        method, routes = Method.QUADRATURE | Method.NESTED, routes * (continuous <= _MOST_NESTED)
        whole = sp.Tuple(law.density, *formulas)
        if not whole.has(*REMAINDERS) and not any(kink.has(*law.sample.symbols) for kink in switches(whole)):
            identities = Identities(law, formulas, symbols)
            *_, point = domain.samples(12)
            with precision(128):
                if identities.at([arb(float(value)) for value in point.values()]) is not None:
                    method, routes = Method.IDENTITIES, [identities.at, *routes * (not continuous)]
        if not continuous and method is not Method.IDENTITIES:
            method = Method.QUADRATURE

    def values(place: Place) -> list[arb]:
        found = (route([place[symbol] for symbol in symbols]) for route in routes)
        return next((balls for balls in found if balls is not None), [arb.nan()] * len(formulas))

    return Quantity(values, method).remembered(symbols)
