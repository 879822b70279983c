"""Claims about Christoffel symbols, curvature and duality."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import sympy as sp

from ...geometry import Connection, InputError, Metric
from ...geometry.algebra.domain import Domain
from ...geometry.algebra.field import shortened
from ...geometry.errors import require_kind
from ...geometry.reading.formulas import Formula
from ...geometry.tensors.space import Vector
from ..judging.judge import is_code, judge
from ..judging.question import Options, Side
from ..oracle import tensors
from ..oracle.formulas import as_formulas, each, quantity_of
from ..oracle.quantity import Quantity, combined, inverse
from ..verdict import Verdict
from .models import Affine, Manifold, metric_of, metric_quantity, tensor_question

_OTHER_SIGN = "it is for the opposite sign of α"


def _tidied(array: Any, domain: Domain) -> Any:
    return each(lambda entry: shortened(sp.S(entry), domain), as_formulas(array))


def check_christoffels(
    model: Manifold | Connection,
    claim: Any,
    alpha: Formula = 0,
    lowered: bool = False,
    **options: Unpack[Options],
) -> Verdict:
    """Is the claim Γᵏᵢⱼ as [k, i, j], or if `lowered` Γᵢⱼ,ₖ as [i, j, k]? `alpha` is a number or a name.

    >>> from fisherlab.geometry import families
    >>> check_christoffels(families.normal(), "-(1 + a)/sigma", alpha="a", entry="mu, mu, sigma").status
    'proved'
    """
    affine = Affine(model, alpha)
    claim = claim.christoffels() if isinstance(claim, Connection) else claim
    kind = affine.lowered if lowered else affine.symbols
    rivals: dict[str, Callable[[], Quantity]] = {_OTHER_SIGN: lambda: kind(-1)} if affine.alpha != 0 else {}
    if lowered:
        require_kind(model, Manifold)

        def derivation() -> Any:
            symbols, matrix = map(
                as_formulas, (affine.derived().christoffels(), metric_of(affine.model).matrix)
            )
            return _tidied(np.tensordot(symbols, matrix, (0, 0)), affine.domain)

        truth, variance = Side(affine.lowered(), derivation), (1, 1, 1)
        rivals["it is Γᵏᵢⱼ, with its index raised"] = lambda: combined(
            lambda g: g.transpose(1, 2, 0), affine.symbols()
        )
    else:
        truth, variance = affine.side(), (-1, 1, 1)
        rivals["the upper index is last"] = lambda: combined(lambda g: g.transpose(1, 2, 0), truth.definition)
        rivals["it is Γᵢⱼ,ₖ, with its index lowered"] = lambda: combined(
            lambda g: g.transpose(2, 0, 1), affine.lowered()
        )
    return judge(
        replace(tensor_question(truth, model, variance, affine.domain), rivals=rivals), claim, options
    )


def _sectional(g: Any, riemann: Any, plane: Any) -> Any:
    """g(R(u, v)v, u) / (|u|²|v|² - g(u, v)²), for formulas and balls alike."""
    u, v = plane
    turned = v @ np.tensordot(u, np.tensordot(v, riemann, 1), 1)
    return (turned @ g @ u) / ((u @ g @ u) * (v @ g @ v) - (u @ g @ v) ** 2)


def check_curvature(
    model: Manifold | Connection,
    claim: Any,
    of: str = "scalar",
    alpha: Formula = 0,
    plane: Sequence[Vector] | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Is the claim the "scalar", "sectional", "ricci" or "riemann" curvature? `plane` is two vectors.

    >>> from fisherlab.geometry import families
    >>> check_curvature(families.normal(), "-1/2").slip
    'it is the sectional curvature, which is half the scalar one'
    """
    affine = Affine(model, alpha)
    riemann = tensors.riemann(affine.symbols(), model.coordinates)
    ricci = tensors.ricci(riemann)

    def source() -> Metric | Connection:
        return affine.derived() if affine.alpha != 0 or isinstance(model, Connection) else metric_of(model)

    if of in ("riemann", "ricci"):
        truth = Side(riemann if of == "riemann" else ricci, lambda: getattr(source(), of)())
        variance = (1, 1, 1, -1) if of == "riemann" else (1, 1)
        return judge(tensor_question(truth, model, variance, affine.domain), claim, options)
    if of not in ("scalar", "sectional"):
        raise InputError(f"There is no curvature {of!r}; choose scalar, sectional, ricci or riemann.")
    require_kind(model, Manifold)
    metric, g = metric_of(affine.model), metric_quantity(model)
    if of == "sectional" and len(plane or [0, 0] * (model.dimension == 2)) != 2:
        raise InputError(
            f"In {model.dimension} dimension(s) a sectional curvature needs a plane of two vectors."
        )
    scalar = combined(lambda g, ric: (inverse(g) * ric).sum(), g, ricci)

    def derivation() -> Any:
        if affine.alpha == 0:
            return metric.scalar_curvature() if of == "scalar" else metric.sectional_curvature(*plane or ())
        if of == "scalar":
            return _tidied(
                (as_formulas(metric.inverse()) * as_formulas(source().ricci())).sum(), affine.domain
            )
        return _tidied(
            _sectional(*map(as_formulas, (metric.matrix, source().riemann(), vectors))), affine.domain
        )

    if of == "scalar":
        truth = Side(scalar, derivation)
        rivals = {
            "it is the sectional curvature, which is half the scalar one": lambda: combined(
                lambda s: s / 2, scalar
            )
        }
    else:
        vectors = [model.vector(vector) for vector in plane or ([1, 0], [0, 1])]
        truth = Side(combined(_sectional, g, riemann, quantity_of(vectors, affine.domain)), derivation)
        rivals = {"it is the scalar curvature": lambda: scalar}
    question = tensor_question(truth, model, (), affine.domain)
    return judge(replace(question, rivals=rivals if model.dimension == 2 else {}), claim, options)


def check_dual(model: Manifold, connection: Any, dual: Any, **options: Unpack[Options]) -> Verdict:
    """Is Z g(X, Y) = g(∇_Z X, Y) + g(X, ∇*_Z Y)? Each connection is a Connection, its symbols, or an α.

    >>> from fisherlab.geometry import families
    >>> check_dual(families.gamma(), "a", "-a").status, check_dual(families.gamma(), 1, 1).status
    ('proved', 'refuted')
    """
    metric = metric_of(model)
    first = affine_of(model, connection)
    domain = Domain.union([model.constants, first.constants, model.parameters])
    definition = tensors.dual(metric_quantity(model), first.symbols(), model.coordinates)
    truth = Side(definition, lambda: first.derived().dual(metric).christoffels())
    if not is_code(dual) and not _is_array(dual):
        second = affine_of(model, dual, first)
        domain = Domain.union([model.constants, first.constants, second.constants, model.parameters])
        dual = second.side()
    return judge(tensor_question(truth, model, (-1, 1, 1), domain), dual, options)


def _is_array(connection: Any) -> bool:
    return "[" in connection if isinstance(connection, str) else np.ndim(as_formulas(connection)) > 0


def affine_of(model: Manifold, connection: Any, first: Affine | None = None) -> Affine:
    if _is_array(connection):
        connection = Connection(connection, model.parameters, model.constants)
    if not isinstance(connection, Connection):
        return Affine(model, connection, first and first.constants)
    if connection.coordinates != model.coordinates:
        raise InputError(
            f"The connection is in {connection.coordinates}; declare it in {model.coordinates}, "
            "with the same ranges."
        )
    return Affine(connection)
