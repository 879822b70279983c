"""Cross-checks of a metric, its connections, its curvature and its geodesics."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from torch.autograd.functional import jacobian

from ...geometry import Family, LogPartition, Metric
from ...geometry.algebra.domain import Point
from ...numeric import compile_connection, compile_metric
from ..claims.models import Affine
from ..oracle import tensors
from ..oracle.formulas import quantity_of
from ..oracle.quantity import combined, inverse
from ..verdict import Verdict
from .autograd_fisher import AutogradFisher
from .peers import peer_of
from .routes import Route, held_together, route_of

_MOST_AUTOGRAD_VARIABLES = 2
_MOST_CONNECTED, _MOST_CURVED = 10, 6
_LENGTH = 0.25


class ManifoldChecks:
    """A metric, and the family that it should be the Fisher metric of, if there is one."""

    def __init__(self, family: Family | LogPartition | None, metric: Metric) -> None:
        self.family, self.metric = family, metric
        self._laws = family.independent_laws if isinstance(family, Family) else ()
        self._nesting = max((len(law.sample.entries) for law in self._laws), default=0)
        self._points = list(metric.domain.samples(6 if self._nesting < 2 else 3))
        self._labels = tuple(map(str, metric.coordinates))
        self._is_fisher = family is not None and metric.matrix == family.fisher().matrix
        self._compiled = self._by_constants(lambda values: compile_metric(metric, self._named(values)))
        self._peer = self._by_constants(
            lambda values: peer_of(family, values) if isinstance(family, Family) and self._is_fisher else None
        )

    def _named(self, values: list[float]) -> dict[Any, float]:
        return dict(zip(self.metric.constants.symbols, values, strict=True))

    def _by_constants(self, build: Callable[[list[float]], Any]) -> Callable[[Point], Any]:
        built = cache(lambda *values: build(list(values)))
        return lambda point: built(*(float(point[symbol]) for symbol in self.metric.constants.symbols))

    def _array(self, point: Point) -> Any:
        return np.array([float(point[symbol]) for symbol in self.metric.coordinates])

    def _backends(self, method: Callable[[Point], Callable[[Any], Any]]) -> dict[str, Route]:
        return {
            "NumPy": lambda point: method(point)(self._array(point)),
            "torch": lambda point: method(point)(torch.tensor(self._array(point))),
        }

    def _symbolic(self, derive: Callable[[], Any]) -> dict[str, Route]:
        return (
            {"SymPy": route_of(quantity_of(derive(), self.metric.domain))} if self.metric.closed_form else {}
        )

    def _peer_has(self, method: str) -> bool:
        return (peer := self._peer(self._points[0])) is not None and method in peer.has

    def _score_moments(self, order: int) -> tuple[str, Route]:
        """By autograd where its quadrature reaches, and otherwise by the oracle."""
        assert self.family is not None
        if not 0 < self._nesting <= _MOST_AUTOGRAD_VARIABLES - (order > 2):
            return "the definition", route_of(tensors.score_moments(self.family, order))
        inputs = np.array([[float(value) for value in point.values()] for point in self._points])
        masses, arrays = zip(*(AutogradFisher(law, order)(inputs) for law in self._laws), strict=True)
        total = np.sum(arrays, axis=0)
        total[~(abs(np.array(masses) - 1) < 1e-7).all(axis=0)] = np.nan
        return "autograd with quadrature", lambda point: total[self._points.index(point)]

    def check_metric(self) -> Verdict:
        routes = dict([self._score_moments(2)] if self.family is not None else [])
        routes |= self._symbolic(lambda: self.metric.matrix)
        routes |= self._backends(lambda point: self._compiled(point).metric_matrix)
        if self._peer_has("metric_matrix"):
            routes["geomstats"] = self._peer_matrix

        def scale(_: Point, matrix: Any) -> Any:
            lengths = np.sqrt(abs(np.diagonal(matrix)))
            return np.maximum(np.outer(lengths, lengths), 1e-20)

        return held_together(routes, self._points, [self._labels] * 2, scale, 1e-7)

    def _peer_matrix(self, point: Point) -> Any:
        peer, p = self._peer(point), self._array(point)
        # The charts are polynomials, for which a complex step gives the exact Jacobian.
        slopes = np.array([peer.chart(p + 1e-30j * unit).imag * 1e30 for unit in np.eye(len(p))])
        return slopes @ peer.metric.metric_matrix(peer.chart(p)).reshape(len(p), -1) @ slopes.T

    @cached_property
    def _obstacle(self) -> str | None:
        """Why the metric has no connection to check."""
        if self.metric.dimension > _MOST_CONNECTED:
            return f"there are over {_MOST_CONNECTED} coordinates"
        if self._nesting > 1 and not self.metric.closed_form:
            return "the metric keeps integrals in several variables"
        matrix = self._compiled(self._points[0]).metric_matrix(self._array(self._points[0]))
        lengths = np.sqrt(abs(np.diagonal(matrix)))
        if (
            not np.isfinite(matrix).all()
            or not lengths.all()
            or np.linalg.cond(matrix / np.outer(lengths, lengths)) > 1e12
        ):
            return "the metric is singular or infinite"
        return None

    def _autograd_symbols(self, point: Point, p: torch.Tensor, *, graph: bool = False) -> torch.Tensor:
        matrix = self._compiled(point).metric_matrix
        d = jacobian(matrix, p, create_graph=graph)
        return (
            torch.einsum("km,ijm->kij", matrix(p).inverse(), d.permute(2, 0, 1) + d.permute(0, 2, 1) - d) / 2
        )

    def _symbols_scale(self, point: Point, symbols: Any) -> Any:
        lengths = np.sqrt(abs(np.diagonal(self._compiled(point).metric_matrix(self._array(point)))))
        units = np.einsum("k,i,j->kij", 1 / lengths, lengths, lengths)
        return units * max(np.nanmax(abs(symbols / units)), 1e-2)

    def check_levi_civita(self) -> Verdict:
        if self._obstacle:
            return Verdict("undecided", self._obstacle)
        routes = {"differences": route_of(Affine(self.metric).symbols())} if self.metric.closed_form else {}
        routes["autograd"] = lambda point: self._autograd_symbols(point, torch.tensor(self._array(point)))
        routes |= self._symbolic(self.metric.christoffels)
        routes |= self._backends(lambda point: self._compiled(point).christoffels)
        if self._peer_has("christoffels"):
            routes["geomstats"] = lambda point: self._peer(point).metric.christoffels(self._array(point))
        return held_together(routes, self._points[:3], [self._labels] * 3, self._symbols_scale, 1e-6)

    def check_exponential_connection(self) -> Verdict | None:
        """α = 1. Every other α is a combination of this and the Levi-Civita connection."""
        if self.family is None or not self._is_fisher:
            return None
        if self._obstacle:
            return Verdict("undecided", self._obstacle)
        connection, (name, skewness) = self.family.connection(1), self._score_moments(3)
        compiled = self._by_constants(lambda values: compile_connection(connection, self._named(values)))

        def reference(point: Point) -> Any:
            p = self._array(point)
            turn = np.tensordot(np.linalg.inv(self._compiled(point).metric_matrix(p)), skewness(point), 1)
            return self._autograd_symbols(point, torch.tensor(p)).numpy() - turn / 2

        routes = {name: reference} | (
            self._symbolic(connection.christoffels) if connection.closed_form else {}
        )
        routes |= self._backends(lambda point: compiled(point).christoffels)
        return held_together(routes, self._points[:3], [self._labels] * 3, self._symbols_scale, 1e-6)

    def _autograd_curvature(self, point: Point) -> torch.Tensor:
        p = torch.tensor(self._array(point))
        gamma, d = (
            self._autograd_symbols(point, p),
            jacobian(lambda q: self._autograd_symbols(point, q, graph=True), p),
        )
        ricci = torch.einsum("kijk->ij", d) - torch.einsum("kkij->ij", d)
        ricci += torch.einsum("kks,sij->ij", gamma, gamma) - torch.einsum("kis,skj->ij", gamma, gamma)
        return (self._compiled(point).metric_matrix(p).inverse() * ricci).sum()

    def check_curvature(self) -> Verdict | None:
        if self.metric.dimension == 1:
            return None
        if self._obstacle or self.metric.dimension > _MOST_CURVED:
            return Verdict("undecided", self._obstacle or f"there are over {_MOST_CURVED} coordinates")
        routes: dict[str, Route] = {}
        if self.metric.closed_form:
            ricci = tensors.ricci(tensors.riemann(Affine(self.metric).symbols(), self.metric.coordinates))
            matrix = quantity_of(self.metric.matrix, self.metric.domain)
            routes["differences"] = route_of(combined(lambda g, r: (inverse(g) * r).sum(), matrix, ricci))
        if not routes or self.metric.dimension <= 3:
            routes["autograd"] = self._autograd_curvature
        routes |= self._symbolic(self.metric.scalar_curvature)
        routes |= self._backends(lambda point: self._compiled(point).scalar_curvature)
        return held_together(
            routes, self._points[: 1 + self.metric.closed_form], [], lambda _, value: max(abs(value), 1), 1e-6
        )

    def _speeds(self, point: Point, kind: Callable[[Any], Any], by_peer: bool = False) -> Any:
        """The speed half way along a short geodesic and at its end, and the distance between its ends."""
        compiled, p = self._compiled(point), self._array(point)
        direction = np.cos(np.arange(1.0, len(p) + 1)) / np.sqrt(np.diagonal(compiled.metric_matrix(p)))
        v = direction / np.sqrt(direction @ compiled.metric_matrix(p) @ direction) * _LENGTH
        # A path that nears an edge, or needs quadrature, is shortened, and its results scaled back.
        shares = 4.0 ** -np.arange(2 * (not self.metric.closed_form), 8)
        share = next((s for s in shares if compiled.belongs(p + 4 * s * v)), shares[-1])
        steps = np.outer([share / 2, share], v)
        ends = compiled.exp(kind(steps), kind(p))
        velocities = np.asarray(compiled.parallel_transport(kind(v), kind(p), direction=kind(steps)))
        speeds = np.sqrt(
            np.einsum("ti,tij,tj->t", velocities, np.asarray(compiled.metric_matrix(ends)), velocities)
        )
        peer = self._peer(point)
        length = (
            peer.metric.dist(peer.chart(p), peer.chart(ends[1]))
            if by_peer
            else compiled.dist(kind(p), ends[1])
        )
        return [*speeds, np.asarray(length).item() / share]

    def check_geodesics(self) -> Verdict:
        if self._obstacle:
            return Verdict("undecided", self._obstacle)
        routes: dict[str, Route] = {
            "the initial speed": lambda _: [_LENGTH] * 3,
            "NumPy": lambda point: self._speeds(point, np.asarray),
            "torch": lambda point: self._speeds(point, torch.tensor),
        }
        if self._peer_has("dist"):
            routes["geomstats"] = lambda point: self._speeds(point, np.asarray, by_peer=True)
        labels = ("speed half way", "speed at the end", "length")
        return held_together(
            routes, self._points[: 1 + self.metric.closed_form], [labels], lambda *_: _LENGTH, 1e-6
        )
