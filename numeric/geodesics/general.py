"""Geodesics of any metric, found numerically."""

from functools import cached_property
from itertools import product

import numpy as np

from ...geometry import AccuracyError, Metric
from ...geometry.algebra.calculus import partials
from ..arrays import Array, applied, detached, is_tensor, like, namespace, solved
from ..evaluation.formulas import Formulas
from ..evaluation.points import Points
from .chart import Chart
from .failures import OnFailure, settled
from .least_energy import Energy, Paths, shortest_paths, solve_each

# Of the squared length, whose error is the square of the path's.
_LENGTH_TOLERANCE = 1e-9
_PATH_TOLERANCE = 1e-14


class _Derivative:
    """The order-th derivative of ½ dist² in both ends, as a function that autograd can call."""

    def __init__(self, solver: "ShortestPaths", order: int, tolerance: float) -> None:
        self._solver, self._order, self._tolerance = solver, order, tolerance

    @cached_property
    def jacobian(self) -> "_Derivative":
        if self._order == 2:
            raise AccuracyError("Distances can be differentiated twice and logarithms once, but no further.")
        return _Derivative(self._solver, self._order + 1, _PATH_TOLERANCE)

    def __call__(self, pairs: Array) -> Array:
        """A pair that failed has value NaN, and derivatives 0 so that it spoils no other gradient."""
        if is_tensor(pairs):
            from ..evaluation.autograd import differentiable

            return differentiable(self, pairs)
        width = pairs.shape[-1]
        result = np.full((pairs.size // width, width**self._order), 0 if self._order else np.nan, float)
        with np.errstate(all="ignore"):
            for paths in self._solver.paths(pairs.reshape(-1, 2, width // 2), self._tolerance):
                energy = Energy(self._solver.jet, paths.coefficients, paths.weights)
                result[paths.rows] = self._read(energy, width).reshape(len(paths.rows), -1)
        return result.reshape(*pairs.shape[:-1], width**self._order)

    def _read(self, energy: Energy, ends: int) -> Array:
        """At a minimum, the path's change adds nothing to first order, and a Schur complement to second."""
        if self._order < 2:
            return energy.gradient()[:, :2] if self._order else energy.value
        hessian = energy.hessian(np.zeros(len(energy.value)), precise=True)
        mixed = hessian[:, ends:, :ends]
        return hessian[:, :ends, :ends] - mixed.swapaxes(1, 2) @ solve_each(hessian[:, ends:, ends:], mixed)


class ShortestPaths:
    """Takes float64 points of equal shape."""

    def __init__(self, metric: Metric, points: Points, chart: Chart) -> None:
        self._points, self._chart, self._n = points, chart, metric.dimension
        free = self._chart.metric
        self._matrix = Formulas(list(free.matrix), self._chart.points, free.masses)
        slopes = partials(free.matrix, free.coordinates)
        self._jet = Formulas([*free.matrix, *slopes], self._chart.points, free.masses, normwise=True)
        # Going the nearer way round a circle is shortest if reflecting that angle is a symmetry.
        self._uneven = [
            i
            for i, (symbol, periodic) in enumerate(zip(metric.coordinates, points.periodic, strict=True))
            if periodic
            and (metric.matrix.has(symbol) or sum(entry != 0 for entry in metric.matrix[i, :]) > 1)
        ]
        self._last: tuple[bytes, float, list[Paths]] = (b"", 0, [])

    def jet(self, places: Array) -> tuple[Array, Array]:
        values, n = self._jet(places, strict=False), self._n
        return values[..., : n * n].reshape(*places.shape, n), values[..., n * n :].reshape(
            *places.shape, n, n
        )

    def paths(self, ends: Array, tolerance: float) -> list[Paths]:
        """Remembers the last batch, which a backward pass asks for again."""
        key, reached, found = self._last
        if key != ends.tobytes() or reached > tolerance:
            found = self._shortest_way_round(ends, tolerance) if len(ends) else []
            self._last = (ends.tobytes(), tolerance, found)
        return found

    def _shortest_way_round(self, ends: Array, tolerance: float) -> list[Paths]:
        change = self._points.wrapped(ends[:, 1] - ends[:, 0])
        nearest = np.stack(
            [ends[:, 0], np.where(self._points.periodic, ends[:, 0] + change, ends[:, 1])], axis=1
        )
        if not self._uneven:
            return shortest_paths(self.jet, nearest, tolerance)
        ways = np.repeat(nearest[None], 2 ** len(self._uneven), axis=0)
        for way, turns in zip(ways, product((0, 1), repeat=len(self._uneven)), strict=True):
            way[:, 1, self._uneven] -= 2 * np.pi * np.copysign(turns, change[:, self._uneven])
        found = shortest_paths(self.jet, np.concatenate(list(ways)), tolerance)
        energies = np.full(ways.shape[:2], np.inf)
        for paths in found:
            energies.flat[paths.rows] = Energy(self.jet, paths.coefficients, paths.weights).value
        # The way that failed might have been the shorter only if it was the nearer.
        best = np.where(np.isfinite(energies[0]), energies.argmin(axis=0), -1)
        chosen = [(paths, best[paths.rows % len(ends)] == paths.rows // len(ends)) for paths in found]
        return [Paths(p.rows[k] % len(ends), p.coefficients[k], p.weights[k]) for p, k in chosen if k.any()]

    def _pairs(self, start: Array, end: Array) -> Array:
        return namespace(start).concatenate([self._chart.to_free(start), self._chart.to_free(end)], axis=-1)

    def _settled(self, result: Array, value: Array, start: Array, end: Array, on_failure: OnFailure) -> Array:
        def explain(row: int) -> str:
            a, b = (self._points.describe(detached(p).reshape(-1, self._n)[row]) for p in (start, end))
            return f"No geodesic was found from ({a}) to ({b}); the way may meet an edge of the ranges"

        return settled(result, np.isnan(detached(value)[..., 0]), on_failure, explain)

    def squared_dist(self, start: Array, end: Array, on_failure: OnFailure) -> Array:
        pairs = self._pairs(start, end)
        wants_gradient = is_tensor(pairs) and pairs.requires_grad
        half = _Derivative(self, 0, _PATH_TOLERANCE if wants_gradient else _LENGTH_TOLERANCE)(pairs)
        return self._settled(2 * half[..., 0], half, start, end, on_failure)

    def log(self, start: Array, end: Array, on_failure: OnFailure) -> Array:
        """-g⁻¹ ∂(½ dist²)/∂start."""
        pairs, n = self._pairs(start, end), self._n
        half = _Derivative(self, 0, _PATH_TOLERANCE)
        value, here = half(detached(pairs)), pairs[..., :n]
        metric, jacobian = (
            f(here).reshape(*here.shape, n) for f in (self._matrix, self._chart.from_free.jacobian)
        )
        failed = like(np.isnan(value)[..., None], metric) != 0
        velocity = -solved(
            namespace(metric).where(failed, like(np.eye(n), metric), metric), half.jacobian(pairs)[..., :n]
        )
        return self._settled(applied(jacobian, velocity), value, start, end, on_failure)

    def between(self, start: Array, end: Array, shares: Array) -> Array:
        """NumPy points at these shares (times,) of the length, as (..., times, n), if all converge."""
        pairs = self._pairs(start, end).reshape(-1, 2, self._n)
        places = np.empty((len(pairs), len(shares), self._n))
        for paths in self.paths(pairs, _PATH_TOLERANCE):
            places[paths.rows] = paths.at(shares)
        return self._points.wrapped(self._chart.from_free(places)).reshape(
            *start.shape[:-1], len(shares), self._n
        )
