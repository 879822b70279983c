"""Claims that a curve is a geodesic."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Unpack

import numpy as np
import sympy as sp
from flint import arb

from ...geometry import Connection, InputError
from ...geometry.algebra.balls import precision
from ...geometry.algebra.calculus import substitute
from ...geometry.algebra.domain import Domain, Point
from ...geometry.algebra.field import shortened
from ...geometry.reading.formulas import Formula
from ...geometry.reading.ranges import Declarations, declare
from ..judging.code import Code
from ..judging.comparison import Effort, Outcome, effort_for, place_of
from ..judging.judge import agreement, counterexample, differences, fitted, is_code, judge, scan, written
from ..judging.notation import Scope
from ..judging.question import Options, Question, Side, narrowed, require_known
from ..oracle.differentiation import differentiated
from ..oracle.formulas import as_formulas, each, quantity_of
from ..oracle.quantity import combined, moved
from ..verdict import Verdict
from .models import Affine, Manifold


def _turning(gamma: Any, velocity: Any) -> Any:
    return -(gamma @ velocity @ velocity)


def check_geodesic(
    model: Manifold | Connection,
    curve: Any,
    parameters: Declarations | None = None,
    time: str = "t",
    alpha: Formula = 0,
    **options: Unpack[Options],
) -> Verdict:
    """Is θ̈ᵏ = -Γᵏᵢⱼ θ̇ⁱ θ̇ʲ along the curve? It gives each coordinate, by name or in order.

    `parameters` declares the curve's other symbols, and the range of `time` if that is not all of R.

    >>> from fisherlab.geometry import families
    >>> half_ellipse = {"mu": "sqrt(2) c tanh(t)", "sigma": "c/cosh(t)"}
    >>> check_geodesic(families.normal(), half_ellipse, {"c": "(0, oo)"}).status
    'proved'
    """
    require_known(options)
    affine = Affine(model, alpha)
    domain = affine.constants + declare(
        {time: "R"} if time not in map(str, parameters or {}) else {}, affine.constants
    )
    domain += declare(parameters, domain)
    (t,) = (symbol for symbol in domain.symbols if symbol.name == time)
    labels = (tuple(f"acceleration of {symbol}" for symbol in model.coordinates),)
    if is_code(curve):
        return _judge_traced(affine, curve, domain, t, labels[0], options)
    scope = Scope(domain, None, options.get("definitions"))
    if isinstance(curve, Mapping):
        given = model.by_coordinate(curve, scope)
        if missing := [str(symbol) for symbol in model.coordinates if symbol not in given]:
            raise InputError(f"The curve gives no formula for {missing[0]}; add one.")
        curve = [given[symbol] for symbol in model.coordinates]
    path = fitted(scope.read(curve), (model.dimension,))
    images = dict(zip(model.coordinates, path, strict=True))
    model.require_inside(images, narrowed(domain, options.get("where", {})))
    velocity = each(lambda formula: differentiated(formula, t), path)
    speeds = quantity_of(velocity, domain)
    gamma = moved(affine.symbols(), model.coordinates, quantity_of(path, domain))

    def derivation() -> Any:
        symbols = each(lambda entry: substitute(entry, images), as_formulas(affine.derived().christoffels()))
        return each(lambda entry: shortened(entry, domain), _turning(symbols, velocity))

    truth = Side(combined(_turning, gamma, speeds), derivation)
    acceleration = Side.written(each(lambda formula: differentiated(formula, t), velocity), domain)
    verdict = judge(Question(truth, domain, labels), acceleration, options)
    if verdict.status == "refuted":
        pairs = (combined(np.multiply.outer, side.definition, speeds) for side in (truth, acceleration))
        across = [Side(combined(lambda outer: outer - outer.T, pair)) for pair in pairs]
        same_track = judge(
            Question(across[0], domain, labels * 2), across[1], {"where": options.get("where", {})}
        )
        verdict = replace(
            verdict, slip="its track is a geodesic's, but its speed is not" if same_track else None
        )
    return replace(verdict, read_as=written(path))


def _judge_traced(
    affine: Affine, curve: Any, domain: Domain, t: sp.Symbol, labels: tuple[str, ...], options: Options
) -> Verdict:
    """A function's derivatives come from differences in floats, at two steps that must agree."""
    domain, coordinates = narrowed(domain, options.get("where", {})), affine.model.coordinates
    code, symbols = Code(curve, domain, (), partial(fitted, shape=(len(coordinates),))), affine.symbols()
    tolerance = max(options.get("tolerance", 0), 10 * code.epsilon**0.5)
    offsets = np.arange(-4, 5)
    weights = np.linalg.inv(np.vander(offsets.astype(float), increasing=True))[1:3] * [[1], [2]]

    def sides(point: Point, step: float) -> tuple[Any, Any, Any]:
        values = {symbol: float(value) for symbol, value in point.items()}
        path = (code.values({**values, t: values[t] + k * step}) for k in offsets)
        rows = np.array([np.broadcast_to(row, len(coordinates)) for row in path])
        place = rows[len(rows) // 2]
        velocity, acceleration = weights @ (rows - place) / [[step], [step**2]]
        with precision(effort_for(symbols.method).bits[0]):
            gamma = symbols(
                {**place_of(point), **dict(zip(coordinates, map(arb, place), strict=True))}
            ).astype(float)
        size = abs(acceleration) + abs(gamma) @ abs(velocity) @ abs(velocity) + abs(velocity)
        return (
            acceleration,
            _turning(gamma, velocity),
            size + 100 * code.epsilon * abs(place) / step**2 / tolerance,
        )

    def test(point: Point) -> Outcome:
        with np.errstate(all="ignore"):
            (claimed, actual, size), (again, _, _) = (sides(point, k * code.epsilon**0.14) for k in (1, 0.5))
            errors = abs(claimed - actual) / np.where(size > 0, size, 1)
            if not (abs(claimed - again) <= tolerance * size / 2).all() or np.isnan(errors).any():
                return Outcome("unresolved")
        i = int(errors.argmax())
        return Outcome(
            "agree" if errors[i] <= tolerance else "differ", errors[i], (i,), arb(claimed[i]), arb(actual[i])
        )

    findings = scan(code.samples(Effort((), 0, 12, (0.5,), 8, 0)), test, 1)
    for sample, outcome in differences(findings):
        found = counterexample(sample.point, (labels[outcome.entry[0]],), outcome)
        return Verdict("refuted", str(found), found, outcome.error)
    return agreement(findings, "the geodesic equation")
