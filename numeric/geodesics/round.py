"""Geodesics in closed form, where the metric is a sphere's: in its angles, or on the simplex through √p."""

from typing import Any

import numpy as np
import sympy as sp

from ...geometry import Metric
from ...geometry.algebra.domain import Range
from ...geometry.algebra.field import shortened
from ...geometry.reading.ranges import sphere_components
from ..arrays import Array, applied, detached, namespace, root, solved
from ..evaluation.formulas import Formulas
from ..evaluation.points import Points, angles_of
from .failures import OnFailure, leaves_domain, settled


def _dot(a: Array, b: Array) -> Array:
    return (a * b).sum(-1)[..., None]


def _sinc(xp: Any, squared_angle: Array) -> Array:
    """sin θ/θ, whose gradient is right at 0 too."""
    return xp.where(squared_angle < 1e-8, 1 - squared_angle / 6, xp.sinc(root(squared_angle) / np.pi))


class RoundSphere:
    """Use `recognise` to get one. Takes float64 points of equal shape."""

    def __init__(
        self, unit_vector: list[sp.Expr], squared_radius: sp.Expr, points: Points, *, simplex: bool
    ) -> None:
        self._embed, self._squared_radius = Formulas(unit_vector, points), Formulas([squared_radius], points)
        self._simplex = simplex

    @classmethod
    def recognise(cls, metric: Metric, points: Points) -> "RoundSphere | None":
        x, spans = metric.coordinates, list(metric.parameters.ranges.values())
        simplex = all((span.low, span.high) == (0, 1 - sum(x[:i])) for i, span in enumerate(spans))
        polar = all(Range(span.low, span.high) == Range(sp.S.Zero, sp.pi) for span in spans[:-1])
        if not metric.closed_form or not (simplex or (polar and spans[-1].periodic)):
            return None
        vector = [sp.sqrt(p) for p in (*x, 1 - sum(x))] if simplex else list(sphere_components(x))
        jacobian = sp.Matrix(vector).jacobian(x)
        unit = jacobian.T * jacobian
        scale = shortened(metric.matrix[0, 0] / unit[0, 0], metric.domain)
        differences = set(metric.matrix - scale * unit)
        if scale.has(*x) or any(shortened(entry, metric.domain) != 0 for entry in differences):
            return None
        return cls(vector, scale, points, simplex=simplex)

    def _frame(self, point: Array) -> Array:
        return self._embed.jacobian(point).reshape(*point.shape[:-1], point.shape[-1] + 1, point.shape[-1])

    def _in_coordinates(self, point: Array, ambient: Array) -> Array:
        frame = self._frame(point)
        if self._simplex:
            return 2 * (self._embed(point) * ambient)[..., :-1]
        return solved(frame.swapaxes(-1, -2) @ frame, applied(frame.swapaxes(-1, -2), ambient))

    def _squared_angle(self, start: Array, end: Array) -> Array:
        a, b = self._embed(start), self._embed(end)
        xp, chord = namespace(a), _dot(b - a, b - a)
        angle = 2 * xp.atan2(root(chord), root(_dot(b + a, b + a)))
        return xp.where(chord < 1e-8, chord * (1 + chord / 12), angle**2)

    def squared_dist(self, start: Array, end: Array, on_failure: OnFailure) -> Array:
        return (self._squared_radius(start) * self._squared_angle(start, end))[..., 0]

    def log(self, start: Array, end: Array, on_failure: OnFailure) -> Array:
        a, b = self._embed(start), self._embed(end)
        sinc = _sinc(namespace(a), self._squared_angle(start, end))
        result = self._in_coordinates(start, (b - a - _dot(a, b - a) * a) / sinc)
        opposite = detached(sinc)[..., 0] < 1e-8
        return settled(
            result, opposite, on_failure, lambda _: "The points are opposite, so no one geodesic joins them"
        )

    def shoot(self, point: Array, velocity: Array, carried: list[Array], on_failure: OnFailure) -> Array:
        """As `Shooter`."""
        xp, a, frame = namespace(point), self._embed(point), self._frame(point)
        v = applied(frame, velocity)
        square = _dot(v, v)
        sinc, versine = _sinc(xp, square), _sinc(xp, square / 4) ** 2 / 2  # sin θ/θ and (1 - cos θ)/θ²
        b = a * (1 - square * versine) + v * sinc
        times = np.full(point.shape[:-1], np.inf)
        if self._simplex:
            with np.errstate(all="ignore"):
                speed = np.sqrt(detached(square))
                times = np.where(speed > 0, np.atan2(detached(a) * speed, -detached(v)) / speed, np.inf).min(
                    axis=-1
                )
        failed = times <= 1
        end = b[..., :-1] ** 2 if self._simplex else angles_of(b)
        end = xp.where(xp.asarray(failed[..., None], device=point.device), point, end)
        moved = [
            w - _dot(w, v) * (v * versine + a * sinc)
            for w in (applied(frame, w) for w in (velocity, *carried))
        ]
        state = xp.stack([end, *(self._in_coordinates(end, w) for w in moved)], -2)
        return settled(state, failed, on_failure, lambda row: leaves_domain(times.flat[row]))
