"""Holds each construction on a map's formulas against the same one on a torch model."""

from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor, nn

from ...geometry import InputError, Map
from ...geometry.algebra.balls import ball, sharp_values
from ...geometry.algebra.domain import Domain, Point, Range
from ...geometry.algebra.tape import Tape
from ...geometry.bundles.gauge import SOLUTIONS
from ...geometry.integration.quadrature import with_remainders
from ...numeric import Pullback, compile_metric
from ...numeric.network.models.state import module_of
from ..verdict import Verdict
from .routes import held_together
from .torch_formulas import torch_operation

_POINTS = 3
_TOLERANCE = 1e-7

#: A name, its formulas, and its numbers as (points, ...).
Part = tuple[str, Any, Any]


class _Written(nn.Module):
    """The formulas as a torch model, whose weights are the constants."""

    def __init__(self, formulas: Map, constants: Point) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.tensor([float(v) for v in constants.values()], dtype=torch.float64))
        self._tape = Tape(list(formulas.formulas), formulas.domain.symbols, torch_operation)

    def forward(self, x: Tensor) -> Tensor:
        columns = self._tape(*self.weights, *x.unbind(1))
        return torch.stack([column + 0 * x[:, 0] for column in columns], dim=1)


def _network(formulas: Map, constants: Point) -> Pullback:
    fixed = {s: float(formulas.images[s].xreplace(constants)) for s in formulas.target.constants.symbols}
    h = compile_metric(formulas.input_metric, {s: float(value) for s, value in constants.items()})
    return Pullback(_Written(formulas, constants), compile_metric(formulas.target, fixed), input_metric=h)


def _weights(formulas: Map, net: Pullback) -> Point:
    module, symbols = module_of(net.network.model), formulas.constants.symbols
    values = [v for p in module.parameters() for v in p.flatten().tolist()] if module and symbols else []
    if len(values) != len(symbols):
        raise InputError(
            f"The map has {len(symbols)} constants and the model {len(values)} weights; "
            "declare one for each, in the order of parameters(), or write the weights as numbers."
        )
    return dict(zip(symbols, map(sp.Rational, values), strict=True))


def _parts(formulas: Map, net: Pullback, x: Tensor) -> Iterator[Part]:
    bundle, n, m = net.bundle(x), formulas.dimension, formulas.target.dimension
    if bundle.output.shape[1] != m:
        raise InputError(
            f"The model has {bundle.output.shape[1]} output coordinates and the map {m}; match them."
        )
    units, outputs = (torch.eye(size).to(x).expand(len(x), -1, -1) for size in (n, m))

    def each_direction(function: Callable[[Tensor], Tensor]) -> Tensor:
        """As [k, i, j]."""
        return torch.stack([function(z).mT for z in units.unbind(1)], dim=2)

    yield "output", list(formulas.formulas), bundle.output
    yield "rank", [formulas.rank()], bundle.rank[:, None]
    yield "jacobian", formulas.jacobian(), bundle.push(units).mT
    yield "metric", formulas.metric().matrix, net.metric_matrix(x)
    yield "adjoint", formulas.adjoint(), bundle.adjoint(outputs).mT
    yield "theta", formulas.theta(), bundle.theta(units).mT
    yield "kernel", formulas.kernel().projector(), bundle.split(units)[0].mT
    yield "image", formulas.image_projector(), bundle.split_output(outputs)[0].mT
    yield "lift", formulas.lift(), bundle.lift(outputs).mT
    yield (
        "output connection",
        formulas.output_connection(),
        each_direction(lambda z: bundle.output_connection(z, outputs)),
    )
    for kind in SOLUTIONS:
        symbols = formulas.solution(kind, generic=True).christoffels()
        yield kind, symbols, each_direction(lambda z, kind=kind: bundle.connection(z, units, kind))
    residual = formulas.residual(formulas.input_metric.levi_civita())
    yield (
        "residual",
        residual,
        each_direction(lambda z: bundle.gauge_residual(z, units, "levi-civita").vector),
    )
    yield "Frobenius defect", [formulas.horizontal().frobenius_defect()], bundle.frobenius_defect()[:, None]


def _weight_parts(formulas: Map, net: Pullback, x: Tensor) -> Iterator[Part]:
    fishers, names = [net.weights(row[None]) for row in x], formulas.constants.symbols
    changes, v = torch.eye(len(names)).to(x), [1] * formulas.dimension
    matrices = [torch.stack([fisher(change) for change in changes]) for fisher in fishers]
    yield "weight metric", formulas.in_weights().metric().matrix, matrices
    section = formulas.generalized(v, dict.fromkeys(names, 1))
    sections = (fisher.generalized(x.new_tensor([v]), changes.sum(dim=0)) for fisher in fishers)
    yield "pairing", [section.pairing(section)], [one.pairing(one) for one in sections]
    yield (
        "mimicry",
        list(formulas.mimic(v).values()),
        [fisher.mimic(x.new_tensor([v])).change for fisher in fishers],
    )


def held_both_ways(formulas: Map, net: Pullback | None) -> Verdict:
    """As `cross_check_map` describes."""
    if not isinstance(formulas, Map) or not isinstance(net, Pullback | None):
        raise InputError("Give a Map, and a Pullback of the same network or none.")
    constants = next(formulas.constants.samples(1)) if net is None else _weights(formulas, net)
    weighted = constants and not any(span.discrete for span in formulas.constants.ranges.values())
    weighted = weighted and not formulas.target.constants.symbols
    net = _network(formulas, constants) if net is None else copy(net)
    net.network = replace(net.network, dtype=torch.float64)
    fixed = Domain(tuple((symbol, Range.only(value)) for symbol, value in constants.items()))
    points = list((fixed + formulas.parameters).samples(_POINTS))
    x = torch.tensor(
        [[float(point[s]) for s in formulas.coordinates] for point in points], dtype=torch.float64
    )
    parts = {}
    for name, exact, numbers in chain(
        _parts(formulas, net, x), _weight_parts(formulas, net, x) if weighted else ()
    ):
        parts[name] = verdict = _compared(exact, numbers, points)
        if not verdict:
            return replace(verdict, reason=f"{verdict.reason}, in the {name}", parts=parts)
    worst = max(part.error or 0 for part in parts.values())
    reason = (
        f"the network agrees with the formulas to {worst:.0e} at {len(points)} points, in {len(parts)} parts"
    )
    return Verdict("confirmed", reason, error=worst, parts=parts)


def _compared(exact: Any, numbers: Any, points: list[Point]) -> Verdict:
    shape = tuple(numbers[0].shape)
    tape = Tape([sp.S(entry) for entry in sp.flatten(exact)], list(points[0]), with_remainders)
    routes = {
        "the formulas": lambda point: np.reshape(sharp_values(tape, list(map(ball, point.values()))), shape),
        "the network": lambda point: numbers[points.index(point)],
    }
    axes = [list(map(str, range(size))) for size in shape]
    return held_together(routes, points, axes, lambda _, values: np.nanmax(abs(values)) or 1, _TOLERANCE)
