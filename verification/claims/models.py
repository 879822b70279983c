"""The metric and the connections of whatever a claim is about, each by definition and as derived."""

from functools import lru_cache
from typing import Any

import sympy as sp

from ...geometry import Connection, Family, InputError, LogPartition, Metric
from ...geometry.algebra.domain import Domain
from ...geometry.errors import require_kind
from ...geometry.reading.formulas import Formula, read_formula
from ...geometry.reading.names import spelling
from ...geometry.reading.ranges import declare, names_in
from ...geometry.tensors.space import Space
from ..judging.question import Question, Side
from ..oracle import tensors
from ..oracle.formulas import quantity_of
from ..oracle.quantity import Quantity, combined

Model = Family | LogPartition
Manifold = Family | LogPartition | Metric


def tensor_question(
    truth: Side, space: Space, variance: tuple[int, ...], domain: Domain | None = None
) -> Question:
    labels = tuple(map(str, space.coordinates))
    family = space if isinstance(space, Family) else None
    return Question(
        truth, domain or space.domain, (labels,) * len(variance), family, space.coordinates, variance
    )


def metric_of(model: Manifold) -> Metric:
    require_kind(model, Manifold)
    return model if isinstance(model, Metric) else model.fisher()


def metric_side(model: Manifold) -> Side:
    metric = metric_of(model)
    if isinstance(model, Metric):
        return Side.written(metric.matrix, model.domain)
    return Side(tensors.score_moments(model, 2), lambda: metric.matrix)


@lru_cache(maxsize=64)
def metric_quantity(model: Manifold) -> Quantity:
    """The metric to build on: its closed form, once the definition has borne that out."""
    return metric_side(model).trusted(model.domain)


@lru_cache(maxsize=64)
def _skewness(model: Model) -> Quantity:
    return Side(tensors.score_moments(model, 3), model.skewness).trusted(model.domain)


class Affine:
    """A model's α-connection, or a connection that is given. A new name for α is a real constant."""

    def __init__(self, model: Manifold | Connection, alpha: Formula = 0, known: Domain | None = None) -> None:
        require_kind(model, Manifold | Connection)
        self.model: Any = model
        known, name = Domain.union([model.constants, known or Domain()]), str(alpha).strip().lstrip("\\")
        fresh = name.isidentifier() and spelling(name) not in names_in(known)
        self.constants = known + declare({name: "R"} if fresh else {}, known + model.parameters)
        self.domain = self.constants + model.parameters
        self.alpha = read_formula(alpha, names_in(self.constants))
        if self.alpha != 0 and not isinstance(model, Model):
            raise InputError(
                f"A {type(model).__name__} has no α-connections; give a family, or leave alpha out."
            )

    def derived(self) -> Connection:
        if isinstance(self.model, Connection):
            return self.model
        if isinstance(self.model, Metric):
            return self.model.levi_civita()
        if self.alpha.free_symbols <= set(self.model.constants.symbols):
            return self.model.connection(self.alpha)
        general = self.model.connection("alpha_")
        symbols = general.christoffels().xreplace({general.constants.symbols[-1]: self.alpha})
        return Connection.derived(symbols, general.parameters, self.constants, general.masses)

    def lowered(self, sign: int = 1) -> Quantity:
        """Γᵢⱼ,ₖ = Γ⁽⁰⁾ᵢⱼ,ₖ - (α/2) E[∂ᵢl ∂ⱼl ∂ₖl]."""
        require_kind(self.model, Manifold)
        plain = tensors.first_kind(metric_quantity(self.model), self.model.coordinates)
        if self.alpha == 0:
            return plain
        weight = quantity_of(sign * self.alpha / sp.S(2), self.domain)
        return combined(lambda gamma, w, t: gamma - w * t, plain, weight, _skewness(self.model))

    def symbols(self, sign: int = 1) -> Quantity:
        """Γᵏᵢⱼ, for α or with `sign` -1 for -α."""
        if isinstance(self.model, Connection):
            return quantity_of(self.model.christoffels(), self.domain)
        return tensors.raised(metric_quantity(self.model), self.lowered(sign))

    def side(self) -> Side:
        return Side(self.symbols(), lambda: self.derived().christoffels(), isinstance(self.model, Connection))
