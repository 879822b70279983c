"""Refuses formulas that are not densities, and families that have no Fisher metric."""

import math

import sympy as sp

from ..algebra.balls import ball, evaluate
from ..algebra.calculus import REMAINDERS, diverges, kinks
from ..algebra.domain import Point, describe
from ..algebra.inversion import preimages
from ..algebra.tape import Operation
from ..errors import AccuracyError, InputError
from ..integration.engine import Law
from ..integration.quadrature import Estimate, Quadrature, with_remainders

_MASS_TOLERANCE = 1e-9
_CHECKED_POINTS = 4
_WIDE_POINTS = 32
_MOST_NESTED = 2


def _where(point: Point, formula: sp.Basic) -> str:
    return f" at {place}" if (place := describe(point, formula.free_symbols)) else ""


def require_nonnegative(law: Law) -> None:
    """Look for a negative or undefined value, far out in every range."""
    if law.density.has(*REMAINDERS):
        return
    for point in (law.domain + law.sample).samples(_WIDE_POINTS, wide=True):
        (value,) = evaluate([sp.sign(law.density, evaluate=False)], point, _strict_sign)
        if not value >= 0:
            raise InputError(
                f"The density is {'negative' if value < 0 else 'undefined'}{_where(point, law.density)}; "
                "correct the formula, or narrow the support or the parameters' ranges."
            )


def _strict_sign(node: sp.Basic) -> Operation | None:
    if isinstance(node, sp.sign):
        # A density too small for its ball to have a sign is still no fault.
        return lambda value: ball(math.nan if value.mid().is_nan() else (value > 0) - (value < 0))
    return with_remainders(node)


def _points_to_check(law: Law) -> int:
    """Nested quadrature takes seconds a point."""
    return 2 if len(law.sample.entries) > 1 and law.mass.has(*REMAINDERS) else _CHECKED_POINTS


def _few_nested(mass: sp.Expr) -> sp.Expr:
    if any(len(part.limits) > _MOST_NESTED for part in mass.atoms(*REMAINDERS)):
        raise InputError(
            f"The density needs quadrature in more than {_MOST_NESTED} variables; "
            "build it from smaller families with Family.product, or give its log-partition function."
        )
    return mass


def finite_mass(law: Law) -> sp.Expr:
    """The density's integral, in variables of its own, since it will stand inside other integrals."""
    mass = _few_nested(law.mass)
    where = None
    if diverges(mass):
        where = f" unless {mass.args[0].cond}" if isinstance(mass, sp.Piecewise) else ""
    for point in law.domain.samples(_points_to_check(law) * mass.has(*REMAINDERS)):
        if where is None and not evaluate([mass], point, with_remainders)[0] > 0:
            where = _where(point, mass)
    if where is not None:
        raise InputError(
            f"The density's integral does not converge{where}; narrow the support or the parameters' ranges."
        )
    bound = {variable for part in mass.atoms(*REMAINDERS) for variable in part.variables}
    return mass.xreplace({v: sp.Dummy(v.name, **v.assumptions0) for v in sorted(bound, key=str)})


def require_unit_mass(law: Law) -> None:
    """Integrate the density at a few points."""
    mass = _few_nested(law.mass) if len(law.sample.entries) > 1 else None
    variable, span = next(iter(law.sample.entries))
    rule = Quadrature([law.weight], variable, span, law.domain.symbols) if mass is None else None
    for point in law.domain.samples(_points_to_check(law)):
        if rule is not None:
            (estimate,) = rule.at([ball(value) for value in point.values()])
        else:
            estimate = Estimate(evaluate([mass], point, with_remainders)[0], 0, 1)
        if abs(estimate.value - 1) <= _MASS_TOLERANCE + 10 * estimate.error < 1e-3:
            continue
        exact = law.mass
        (value,) = [estimate.value] if exact.has(*REMAINDERS) else evaluate([exact], point)
        if abs(value - 1) <= _MASS_TOLERANCE and not exact.has(*REMAINDERS):
            continue
        if not math.isfinite(value) or (exact.has(*REMAINDERS) and not estimate.error < 1e-4 * estimate.size):
            raise (AccuracyError if math.isfinite(estimate.error) and math.isfinite(value) else InputError)(
                f"The density's integral does not converge{_where(point, law.weight)}, so it is not 1; "
                "correct the formula, the support or the parameters' ranges."
            )
        shown = f"{value:.12g}{_where(point, exact)}"
        if not exact.has(*REMAINDERS) and not exact.is_Integer:
            shown = f"{exact} ({shown})"
        raise InputError(
            f"The density integrates to {shown}, not 1; divide it by that, or pass normalize=True."
        )


def require_regular(law: Law) -> None:
    """The definition E[∂l ∂l] means nothing where the support, or a jump, moves with a parameter."""

    def refuse(what: str, formula: sp.Expr) -> InputError:
        moving = ", ".join(str(symbol) for symbol in law.coordinates if formula.has(symbol))
        return InputError(
            f"The family is not regular, so it has no Fisher metric: {what} moves with {moving}; "
            f"declare {moving} under constants instead of parameters."
        )

    for variable, span in law.sample.entries:
        if (ends := sp.Tuple(span.low, span.high)).has(*law.coordinates):
            raise refuse(f"its support {span}", ends)
        for kink in kinks(law.density, variable):
            if not kink.has(*law.coordinates):
                continue
            roots = preimages(kink, variable, sp.S.Zero)
            if roots is None and law.density.has(sp.Heaviside, sp.sign, sp.Piecewise, sp.Max, sp.Min):
                raise refuse(f"its edge at {kink} = 0", kink)
            for root in roots or ():
                if root.has(*law.coordinates) and _breaks_at(law, variable, root):
                    raise refuse(f"the density's jump or edge at {variable} = {root}", root)


def _breaks_at(law: Law, variable: sp.Symbol, root: sp.Expr) -> bool:
    span = law.sample.ranges[variable]
    sides = [law.density.xreplace({variable: root + sp.Rational(side, 2**100)}) for side in (-1, 1)]
    for point in (law.domain + law.sample).samples(_CHECKED_POINTS):
        low, place, high, left, right = evaluate([span.low, root, span.high, *sides], point, with_remainders)
        if low < place < high and (
            abs(left - right) > 1e-6 * max(left, right) or (left == 0) != (right == 0)
        ):
            return True
    return False
