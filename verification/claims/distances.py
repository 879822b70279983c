"""Claims that a formula is the geodesic distance.

A numerical geodesic checks the values, to about 1e-7. The eikonal equation |∇d|² = 1 checks them to any
precision, since a smooth solution that is zero where the points meet is the distance.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any, Unpack

import numpy as np
import sympy as sp
from flint import arb

from ...geometry import FisherlabError, InputError
from ...geometry.algebra.balls import precision
from ...geometry.algebra.domain import Domain, Point
from ...geometry.errors import require_kind
from ...numeric import compile_metric
from ..judging.code import Code
from ..judging.comparison import Effort, Outcome, place_of
from ..judging.judge import (
    Finding,
    agreement,
    counterexample,
    differences,
    fitted,
    is_code,
    judge,
    scan,
    written,
)
from ..judging.notation import Scope
from ..judging.question import Options, Question, Side, narrowed, require_known
from ..judging.sampling import ordinary
from ..judging.slips import constant_factor
from ..oracle.formulas import quantity_of
from ..oracle.quantity import NO_VALUE, Quantity, combined, inverse, slopes
from ..verdict import Verdict
from .models import Manifold, metric_of, metric_quantity

_SOLVER_TOLERANCE = 1e-6
_SOLVED = Effort((), 0, 8, (1, 2), 8, 0)


def _lengths(model: Manifold, ends: Sequence[sp.Symbol]) -> Callable[[Point], float]:
    """The length of the geodesic that the compiled metric finds, or NaN."""
    fixed = model.constants.symbols
    compiled = cache(lambda *values: compile_metric(metric_of(model), dict(zip(fixed, values, strict=True))))

    def length(point: Point) -> float:
        constants, p, q = ([float(point[s]) for s in group] for group in (fixed, model.coordinates, ends))
        try:
            return float(compiled(*constants).dist(p, q, on_failure="nan"))
        except FisherlabError:
            return np.nan

    return length


def _against(length: Callable[[Point], float], claimed: Quantity, tolerance: float, point: Point) -> Outcome:
    with precision(512):
        value = claimed(place_of(point)).item()
    actual = length(point)
    if np.isnan(actual) or not (value is NO_VALUE or value.rad() < 1e-9 * actual):
        return Outcome("unresolved")
    error = abs(float(value) / actual - 1) if value.is_finite() else np.inf
    return Outcome("agree" if error <= tolerance else "differ", error, (), value, arb(actual))


def _refuted(finding: Finding, findings: Sequence[Finding]) -> Verdict:
    found = counterexample(finding[0].point, (), finding[1])
    pairs = [(float(o.claimed), float(o.actual)) for _, o in findings if o.status != "unresolved"]
    claimed, actual = np.array(pairs).T
    slip = None
    if len(pairs) > 2 and np.isfinite(claimed).all():
        slip = (
            "it is the squared distance"
            if np.allclose(claimed, actual**2)
            else constant_factor(claimed, actual)
        )
    return Verdict("refuted", str(found), found, finding[1].error, slip=slip)


def _eikonal(model: Manifold, claimed: Quantity, domain: Domain, options: Options) -> Verdict:
    gradient = slopes(claimed, model.coordinates)
    square = combined(lambda g, d: [d @ inverse(g) @ d], metric_quantity(model), gradient)
    question = Question(Side.written([sp.S.One], domain), domain, (("squared length of the gradient",),))
    return judge(question, Side(square), options)


def _offset(claimed: Quantity, second: Mapping[sp.Symbol, sp.Symbol], domain: Domain) -> Verdict | None:
    """A refutation if the claim does not tend to 0 as the points meet. At the meeting it may be 0/0."""
    for point, _ in ordinary(domain, 8):
        near = {**point, **{q: point[p] + sp.Rational(1, 10**60) for p, q in second.items()}}
        with precision(1024):
            value = claimed(place_of(near)).item()
        if abs(value) > 1e-40:
            found = counterexample(near, (), Outcome("differ", 1, (), value, arb(0)))
            return Verdict("refuted", str(found), found, 1.0)
    return None


def check_distance(model: Manifold, claim: Any, **options: Unpack[Options]) -> Verdict:
    """Is the claim the distance between two points? The second one's coordinates are `mu_q` and so on.

    >>> from fisherlab.geometry import families
    >>> check_distance(families.poisson(), "2|sqrt(r) - sqrt(r_q)|").status
    'confirmed'
    """
    require_kind(model, Manifold)
    require_known(options)
    if "entry" in options:
        raise InputError("A distance has no entries; leave entry out.")
    second, whole = model.second_point, model.two_points
    domain, tolerance = narrowed(whole, options.get("where", {})), options.get("tolerance", 0)
    length, what = _lengths(model, list(second.values())), "a numerical geodesic"
    if is_code(claim):
        code = Code(claim, domain, (*second, *second.values()), partial(fitted, shape=()))
        test = partial(
            _against, length, code.quantity, max(tolerance, _SOLVER_TOLERANCE, 10 * code.epsilon**0.5)
        )
        findings = scan(code.samples(_SOLVED), test, 4)
        differing = differences(findings)
        return _refuted(differing[0], findings) if differing else agreement(findings, what)
    formula = fitted(Scope(whole, None, options.get("definitions")).read(claim), ())
    claimed = quantity_of(formula, whole)
    test = partial(_against, length, claimed, max(tolerance, _SOLVER_TOLERANCE))
    findings = scan(_SOLVED.samples(domain, [formula.item()]), test, 4)
    held = any(len(domain.ranges[symbol].points) == 1 for symbol in model.coordinates)
    exact = None if held else _eikonal(model, claimed, whole, options)
    differing = differences(findings)
    # A path that was found is an upper bound. The claim may know a shorter one, if it is a distance at all.
    certain = [f for f in differing if not 0 < f[1].claimed < f[1].actual or not exact]
    if certain:
        verdict = _refuted(certain[0], findings)
    elif differing:
        found = counterexample(differing[0][0].point, (), differing[0][1])
        verdict = Verdict(
            "undecided", f"by {what}, {found}; but the claim solves |∇d|² = 1, so a shorter one may exist"
        )
    elif exact is None:
        verdict = agreement(findings, what)
    elif not exact:
        verdict = replace(exact, slip=None)
    elif verdict := agreement(
        [f for f in findings if f[1].status == "agree" or f[0].region == "ordinary values"], what
    ):
        reason = f"{verdict.reason}, and solves |∇d|² = 1 to {max(exact.error or 0, 1e-30):.0e}"
        verdict = (
            replace(verdict, reason=reason) if (gap := _offset(claimed, second, domain)) is None else gap
        )
    return replace(verdict, read_as=written(formula))
