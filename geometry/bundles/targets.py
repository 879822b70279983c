"""What a map's formulas mean: the coordinates of a metric, or a classifier's logits."""

from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from ..distributions.model import StatisticalModel
from ..errors import InputError
from ..reading.formulas import read_array, read_formula
from ..tensors.metric import Metric
from ..tensors.space import Space

_NAMED = ("logits", "bernoulli_logits", "euclidean")


class Regular(Metric):
    """A metric that is known to be positive definite everywhere."""


def read_target(formulas: Any, target: Any, space: Space) -> tuple[Metric, dict[sp.Symbol, sp.Expr]]:
    """The target's metric, and a formula on `space` for each of its coordinates and constants."""
    target = target.fisher() if isinstance(target, StatisticalModel) else target
    if not isinstance(target, Metric) and not (isinstance(target, str) and target in _NAMED):
        raise InputError(
            f"The target {target!r:.60} is unknown; give a Metric, a family or one of {', '.join(_NAMED)}."
        )
    if isinstance(formulas, Mapping) and isinstance(target, Metric):
        images = target.by_coordinate(formulas, space.names)
    else:
        if isinstance(formulas, str | Mapping) or not isinstance(formulas, Sequence | sp.MatrixBase):
            raise InputError('Give the formulas as a list, such as ["x", "x y"], or by name for a Metric.')
        if not (values := [read_formula(formula, space.names) for formula in formulas]):
            raise InputError("There are no formulas; give one for each output.")
        if target == "logits" and len(values) > 1:
            values = [value - values[0] for value in values[1:]]
        target = target if isinstance(target, Metric) else _named(target, len(values))
        images = dict(
            zip(target.coordinates, read_array(values, space.names, 1, target.dimension), strict=True)
        )
    return target, target.completed(images, space)


def _named(kind: str, size: int) -> Metric:
    """In coordinates z1, z2, ..., which for a softmax are the logits less the first."""
    space = Space({f"z{i + 1}": "R" for i in range(size)})
    odds = [sp.exp(z) for z in space.coordinates]
    if kind == "logits":
        total = 1 + sum(odds)
        matrix = sp.Matrix(size, size, lambda i, j: odds[i] * (int(i == j) * total - odds[j]) / total**2)
    else:
        matrix = sp.eye(size) if kind == "euclidean" else sp.diag(*(e / (1 + e) ** 2 for e in odds))
    return Regular.derived(matrix, space, ())
