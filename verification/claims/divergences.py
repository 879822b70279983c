"""Claims about the Kullback-Leibler divergence and its expansion along a curve."""

from collections.abc import Mapping
from dataclasses import replace
from functools import reduce
from typing import Any, Unpack

import numpy as np
import sympy as sp

from ...geometry import Family, InputError, LogPartition, VonMisesFisher
from ...geometry.algebra.calculus import substitute
from ...geometry.algebra.domain import Domain
from ...geometry.errors import require_kind
from ...geometry.reading.formulas import Formula
from ...geometry.reading.ranges import Declarations, declare, names_in
from ..judging.judge import fitted, is_code, judge, written
from ..judging.notation import Scope
from ..judging.question import Options, Question, Side, require_known
from ..oracle.differentiation import differentiated, score
from ..oracle.formulas import Mean, quantity_of
from ..oracle.means import means
from ..oracle.quadrature import switches
from ..oracle.quantity import Quantity, combined, moved
from ..verdict import Verdict
from .models import Model
from .vmf import kl_question

Images = Mapping[sp.Symbol, sp.Expr]


def _bregman(model: LogPartition, start: Images, end: Images) -> sp.Expr:
    psi = model.log_partition
    steps = ((c.xreplace(end) - c.xreplace(start), differentiated(psi, c)) for c in model.coordinates)
    tangent = sp.Add(*(step * substitute(slope, start) for step, slope in steps))
    return substitute(psi, end) - substitute(psi, start) - tangent


def _divergence(model: Model, other: Images, domain: Domain) -> Quantity:
    if isinstance(model, LogPartition):
        return quantity_of(_bregman(model, {}, other), domain)
    densities = (law.density for law in model.independent_laws)
    ratios = (sp.Mul(p, 1 / substitute(p, other), evaluate=False) for p in densities)
    return quantity_of(sp.Add(*(Mean(sp.log(ratio, evaluate=False)) for ratio in ratios)), domain, model)


def check_kl(
    family: Model | VonMisesFisher,
    claim: Any,
    other: Mapping[Any, Formula] | None = None,
    constants: Declarations | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Is the claim KL(p ‖ q)? q's coordinates are `mu_q` and so on, unless `other` gives them as formulas.

    >>> from fisherlab.geometry import families
    >>> check_kl(families.exponential(), "log(r_q/r) + r/r_q - 1").slip
    'p and q are swapped: it is KL(q ‖ p)'
    """
    require_kind(family, Model | VonMisesFisher)
    if isinstance(family, VonMisesFisher):
        if other or constants:
            raise InputError(
                "For a VonMisesFisher, q is given by kappa_q and cosine; leave out other and constants."
            )
        return judge(kl_question(family), claim, options)
    if other is None:
        point, domain = family.second_point, family.two_points
    else:
        domain = family.domain + declare(constants, family.scope)
        point = family.by_coordinate(other, names_in(domain))
    truth = Side(_divergence(family, point, domain), lambda: family.kl(other, constants))
    rivals = {}
    if other is None:
        ends = [*point, *point.values()]
        exchanged = quantity_of([*point.values(), *point], domain)
        rivals["p and q are swapped: it is KL(q ‖ p)"] = lambda: moved(
            truth.closed_form(domain) or truth.definition, ends, exchanged
        )
    under = family if isinstance(family, Family) else None
    return judge(
        Question(truth, domain, family=under, coordinates=family.coordinates, rivals=rivals), claim, options
    )


def _coefficients(first: sp.Expr, time: sp.Symbol, order: int) -> list[sp.Expr]:
    """The Taylor coefficients, from order 1, of the function whose derivative is `first`."""
    found = []
    for n in range(1, order + 1):
        found.append(substitute(first, {time: sp.S.Zero}) / sp.factorial(n))
        first = differentiated(first, time) if n < order else first
    return found


def _series(model: Model, path: Images, time: sp.Symbol, order: int, domain: Domain) -> Quantity:
    """The i-th coefficient is -E₀[dⁱl/dtⁱ]/i!."""
    start = {symbol: formula.xreplace({time: 0}) for symbol, formula in path.items()}
    if isinstance(model, LogPartition):
        slope = differentiated(_bregman(model, start, path), time)
        return quantity_of([0, *_coefficients(slope, time, order)], domain)
    parts = []
    for law in model.independent_laws:
        speed = score(substitute(law.density, path), time)
        formulas = [-term for term in _coefficients(speed, time, order)]
        if switches(law.density) and order == 2:
            # The second derivative would miss what a moving kink adds.
            formulas[1] = formulas[0] ** 2 / 2
        parts.append(
            means(replace(law, density=substitute(law.density, start)), (sp.S.Zero, *formulas), domain)
        )
    return combined(lambda *arrays: reduce(np.add, arrays), *parts)


def check_kl_series(
    family: Model,
    curve: Mapping[Any, Formula],
    order: int,
    claim: Any,
    time: str = "t",
    constants: Declarations | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Is KL(p₀ ‖ pₜ) = claim + O(t^(order+1)) along the curve? A function returns the coefficients from t⁰.

    >>> from fisherlab.geometry import families
    >>> check_kl_series(families.poisson(), {"r": "r + t"}, 3, "t^2/(2r) - t^3/(3r^2)").status
    'proved'
    """
    require_kind(family, Model)
    require_known(options)
    polynomial = family.kl_series(curve, order, time, constants)
    domain = family.domain + declare(constants, family.scope)
    (t,) = (clock := declare({time: "R"}, domain)).symbols
    path = family.by_coordinate(curve, names_in(domain + clock))
    powers = range(order + 1)
    truth = Side(_series(family, path, t, order, domain), lambda: [polynomial.coeff(t, n) for n in powers])
    under = family if isinstance(family, Family) else None
    question = Question(truth, domain, (tuple(f"{t}^{n}" for n in powers),), under, family.coordinates)
    if is_code(claim) or "entry" in options:
        return judge(question, claim, options)
    formula = fitted(Scope(domain + clock, under, options.get("definitions")).read(claim), ())
    terms = [formula.item().xreplace({t: 0}), *_coefficients(differentiated(formula.item(), t), t, order)]
    if sp.Tuple(*terms).has(sp.nan, sp.zoo):
        raise InputError(f"The claim is not smooth at {t} = 0; give a polynomial in {t}.")
    return replace(judge(question, Side.written(terms, domain, under), options), read_as=written(formula))
