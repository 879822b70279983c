"""Claims that a connection solves the gauge equation."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import sympy as sp

from ...geometry import Gauge, InputError
from ...geometry.algebra.calculus import derivative
from ...geometry.algebra.domain import Domain
from ...geometry.bundles.gauge import SOLUTIONS
from ...geometry.errors import require_kind
from ...geometry.tensors.matrices import is_short
from ..judging.judge import fitted, judge, written
from ..judging.notation import Scope
from ..judging.question import Options, Side, require_known
from ..oracle import tensors
from ..oracle.formulas import as_formulas, each, quantity_of
from ..oracle.quantity import combined, slopes
from ..verdict import Verdict
from .connections import affine_of
from .models import Manifold, metric_of, metric_quantity, tensor_question


def _left(theta: Any, change: Any, dual: Any) -> Any:
    """∇*ᵢ(Θ∂ⱼ) as [k, i, j], for formulas and balls alike."""
    return change.transpose(1, 0, 2) + np.tensordot(dual, theta, 1)


def _right(theta: Any, symbols: Any) -> Any:
    """Θ∇ᵢ∂ⱼ as [k, i, j]."""
    return np.tensordot(theta, symbols, 1)


def check_gauge(
    theta: Any, connection: Any, h: Manifold | None = None, **options: Unpack[Options]
) -> Verdict:
    """Is ∇*_Z Θ = Θ∇_Z, with ∇* dual to ∇ in h? A counterexample's entry (k, i, j) has Z = ∂ᵢ and X = ∂ⱼ.

    `theta` is a matrix [k][j] in h's coordinates, or a `Map` or `Gauge`, which brings its h. `connection` is
    a Connection, its symbols, an α (0 is h's Levi-Civita), or the solution "torsion-free" or "with-torsion".

    >>> from fisherlab.geometry import Metric
    >>> line = Metric("[[1]]", {"x": "R"})
    >>> check_gauge("[[exp(2x)]]", "[[[1]]]", line).status, check_gauge("[[exp(2x)]]", 0, line).status
    ('proved', 'refuted')
    """
    require_known(options)
    if isinstance(theta, Gauge):
        if h is not None and metric_of(h).matrix != theta.input_metric.matrix:
            raise InputError("h differs from the one that Θ was made with; leave h out.")
        h, matrix = theta.input_metric, as_formulas(theta.theta())
    elif h is None:
        raise InputError(
            "The dual connection needs the metric h, which also declares the coordinates; give it."
        )
    else:
        require_kind(h, Manifold)
        read = Scope(h.domain, None, options.get("definitions")).read(theta)
        matrix = fitted(read, (h.dimension,) * 2)
    if isinstance(connection, str) and connection in SOLUTIONS:
        gauge = theta if isinstance(theta, Gauge) else Gauge(matrix.tolist(), metric_of(h))
        connection = gauge.solution(connection)
    affine, coordinates = affine_of(h, connection), h.coordinates
    domain = Domain.union([h.constants, affine.constants, h.parameters])

    field, symbols = quantity_of(matrix, domain), affine.symbols()
    dual = tensors.dual(metric_quantity(h), symbols, coordinates)

    def left() -> Any:
        change = np.stack([each(lambda e, z=z: derivative(sp.S(e), z), matrix) for z in coordinates])
        return _left(matrix, change, as_formulas(affine.derived().dual(metric_of(h)).christoffels()))

    def right() -> Any:
        return _right(matrix, as_formulas(affine.derived().christoffels()))

    # A network's formulas are too long to cancel, so they can be confirmed but not proved.
    short = all(is_short(sp.S(e)) for e in (*matrix.flat, *sp.flatten(affine.derived().christoffels())))
    truth = Side(combined(_left, field, slopes(field, coordinates), dual), left if short else None)
    claim = Side(combined(_right, field, symbols), right if short else None)
    verdict = judge(tensor_question(truth, h, (-1, 1, 1), domain), claim, options)
    reason = verdict.reason + " (∇*Θ against Θ∇)" * (verdict.status == "refuted")
    return replace(
        verdict, reason=reason, slip=None, formula=None, read_as=f"Θ = {written(matrix)}" if short else None
    )
