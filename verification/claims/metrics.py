"""Claims about a Fisher metric, and about its pullbacks."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Unpack

from ...geometry import Metric, VonMisesFisher
from ...geometry.errors import require_kind
from ...geometry.reading.formulas import Formula
from ...geometry.reading.names import spelling
from ...geometry.reading.ranges import Declarations
from ..judging.judge import judge
from ..judging.question import Options, Side
from ..oracle.differentiation import differentiated
from ..oracle.formulas import quantity_of
from ..oracle.quantity import combined, moved
from ..verdict import Verdict
from .models import Manifold, Model, metric_of, metric_side, tensor_question
from .vmf import fisher_question


def check_fisher(family: Model | VonMisesFisher, claim: Any, **options: Unpack[Options]) -> Verdict:
    """Is the claim gᵢⱼ = E[∂ᵢl ∂ⱼl]?

    >>> from fisherlab.geometry import families
    >>> print(check_fisher(families.normal(), "1/sigma^2", entry=("sigma", "sigma")))  # doctest: +ELLIPSIS
    refuted: at mu = ..., sigma = ..., entry (sigma, sigma) is ..., not ...
      likely slip: a constant factor: the claim is 1/2 times the truth
      right formula: 2/sigma**2
      read as: sigma**(-2)
    """
    require_kind(family, Model | VonMisesFisher)
    claim = claim.matrix if isinstance(claim, Metric) else claim
    if isinstance(family, VonMisesFisher):
        return judge(fisher_question(family), claim, options)
    return judge(tensor_question(metric_side(family), family, (1, 1)), claim, options)


def check_pullback(
    model: Manifold,
    mapping: Mapping[Any, Formula],
    parameters: Declarations,
    claim: Any,
    constants: Declarations | None = None,
    **options: Unpack[Options],
) -> Verdict:
    """Is the claim Jᵀ g(ψ) J? `mapping` gives the old coordinates as formulas ψ in the new `parameters`.

    >>> from fisherlab.geometry import families
    >>> check_pullback(families.poisson(), {"r": "exp(t)"}, {"t": "R"}, "e^t").status
    'proved'
    """
    require_kind(mapping, Mapping)
    pulled = metric_of(model).pullback(mapping, parameters, constants)
    given = model.by_coordinate(mapping, pulled.names)
    images = {s: given[s] if s in given else pulled.names[spelling(s.name)] for s in model.domain.symbols}
    there = moved(
        metric_side(model).definition, list(images), quantity_of(list(images.values()), pulled.domain)
    )
    rows = [[differentiated(images[old], new) for old in model.coordinates] for new in pulled.coordinates]
    jacobian = quantity_of(rows, pulled.domain)
    truth = Side(combined(lambda g, j: j @ g @ j.T, there, jacobian), lambda: pulled.matrix)
    rivals = {"the Jacobian is left out": lambda: there} if pulled.dimension == model.dimension else {}
    question = replace(tensor_question(truth, pulled, (1, 1)), rivals=rivals)
    return judge(question, claim.matrix if isinstance(claim, Metric) else claim, options)
