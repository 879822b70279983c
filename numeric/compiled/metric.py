"""A metric as batched, differentiable array code."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np

from ...geometry import InputError, Metric
from ..arrays import Array, alike, applied, broadcast, detached, floating, in_float64, is_tensor, like, root
from ..evaluation.formulas import Formulas
from ..geodesics.chart import Chart
from ..geodesics.failures import OnFailure
from ..geodesics.general import ShortestPaths
from ..geodesics.mean import frechet_mean
from ..geodesics.round import RoundSphere
from .connection import CompiledConnection
from .likelihood import Likelihood
from .symbols import LeviCivita


class CompiledMetric(CompiledConnection):
    """A metric with its Levi-Civita connection. Names and argument order follow geomstats."""

    def __init__(self, source: Metric, constants: Mapping[Any, float] | None = None) -> None:
        super().__init__(source, constants)
        self._matrix = Formulas(list(source.matrix), self._points, source.masses)
        self._levi_civita = LeviCivita(source, self._points)

    def _symbols(self, points: Array, *, strict: bool = True) -> Array:
        return self._levi_civita.christoffels(points, strict=strict)

    @cached_property
    def _paths(self) -> RoundSphere | ShortestPaths:
        return self._sphere or ShortestPaths(self.source, self._points, self._chart)

    @cached_property
    def _sphere(self) -> RoundSphere | None:
        return RoundSphere.recognise(self.source, self._points)

    @cached_property
    def _shoot(self) -> Callable[..., Array]:
        return self._sphere.shoot if self._sphere else super()._shoot

    @cached_property
    def _likelihood(self) -> Likelihood:
        return Likelihood(self.source, self._points)

    def metric_matrix(self, base_point: Any) -> Array:
        """gᵢⱼ, of shape (..., n, n)."""
        return self._shaped(self._matrix(self._points.read(base_point)), 2)

    def scalar_curvature(self, base_point: Any) -> Array:
        """gⁱʲ Ricᵢⱼ, of shape (...)."""
        return self._levi_civita.scalar_curvature(self._points.read(base_point))

    def natural_gradient(self, gradient: Any, base_point: Any) -> Array:
        """g⁻¹ gradient."""

        def work(_: Any, gradient: Array, point: Array) -> Array:
            broadcast(gradient, point, axes=1)
            return applied(self._levi_civita.inverse(point), gradient)

        return in_float64(work, self._points.read(gradient), self._points.read(base_point))

    @cached_property
    def _chart(self) -> Chart:
        return Chart(self.source, self._points)

    def from_unconstrained(self, values: Any) -> Array:
        """Points from any real values (..., n), through exponentials and sigmoids: a network's last layer."""
        return self._chart.from_free(self._points.read(values))

    def to_unconstrained(self, point: Any) -> Array:
        """The inverse of `from_unconstrained`."""
        return self._chart.to_free(self._points.read(point))

    def log_prob(self, x: Any, point: Any) -> Array:
        """log p(x), with the batch axes of both broadcast. An x outside the support is refused."""
        return self._likelihood.log_prob(x, self._points.read(point))

    def kl(self, point_a: Any, point_b: Any) -> Array:
        """KL(a ‖ b)."""
        return self._likelihood.kl(self._points.read(point_a), self._points.read(point_b))

    def log(self, point: Any, base_point: Any, on_failure: OnFailure = "raise") -> Array:
        """The initial velocity of the geodesic from `base_point` that is at `point` at t = 1."""
        return self._on(lambda a, b: self._paths.log(a, b, on_failure), [base_point, point], [])

    def squared_dist(self, point_a: Any, point_b: Any, on_failure: OnFailure = "raise") -> Array:
        """dist², which is smooth where the points meet."""
        return self._on(lambda a, b: self._paths.squared_dist(a, b, on_failure), [point_a, point_b], [])

    def dist(self, point_a: Any, point_b: Any, on_failure: OnFailure = "raise") -> Array:
        """The length of the geodesic. Under positive curvature, it may be only locally shortest."""
        return self._on(lambda a, b: root(self._paths.squared_dist(a, b, on_failure)), [point_a, point_b], [])

    def dist_pairwise(self, points: Any, on_failure: OnFailure = "raise") -> Array:
        """The (count, count) distances between points (count, n)."""
        points = self._several(points)
        first, second = np.triu_indices(len(points))
        places = np.zeros((len(points),) * 2, int)
        places[first, second] = places[second, first] = np.arange(len(first))
        return self.dist(points[first], points[second], on_failure)[places]

    def _several(self, points: Any) -> Array:
        points = self._points.read(points)
        if points.ndim != 2 or not len(points):
            raise InputError(f"The points have shape {tuple(points.shape)}; give (count, {self.dimension}).")
        return points

    def frechet_mean(self, points: Any, weights: Any = None) -> Array:
        """The point that minimises the weighted sum of squared distances to points (count, n)."""
        points = self._several(points)
        shares = like(np.ones(len(points)), points) if weights is None else floating(weights)
        if shares.shape != points.shape[:1] or not (shares >= 0).all() or not 0 < shares.sum() < np.inf:
            raise InputError(f"Give {len(points)} finite weights, none negative and not all zero.")
        return in_float64(lambda _, p, w: frechet_mean(self, p, w / w.sum()), points, shares)

    def geodesic(
        self, initial_point: Any, end_point: Any = None, initial_tangent_vec: Any = None
    ) -> Callable[[Any], Array]:
        """A function from times (...) to points (*batch, ..., n). Give an end or a velocity."""
        if (end_point is None) == (initial_tangent_vec is None):
            raise InputError("Give either an end_point or an initial_tangent_vec.")
        start = self._points.read(initial_point)
        velocity = self._points.read(initial_tangent_vec) if end_point is None else self.log(end_point, start)

        def path(t: Any) -> Array:
            times, a, v = alike(t, start, velocity)
            shares = times.reshape(-1)
            graphed = is_tensor(v) and (v.requires_grad or times.requires_grad)
            if (
                end_point is not None
                and not graphed
                and not self._sphere
                and ((shares >= 0) & (shares <= 1)).all()
            ):
                # Shooting would magnify the velocity's error; the path itself has been solved for.
                places = self._on(lambda a, b: self._between(a, b, shares), [start, end_point], [])
                places = like(detached(places), v)
            else:
                places = self.exp(shares[:, None] * v[..., None, :], a[..., None, :])
            return places.reshape(*places.shape[:-2], *times.shape, self.dimension)

        return path

    def _between(self, start: Array, end: Array, shares: Array) -> Array:
        assert isinstance(self._paths, ShortestPaths)
        return like(self._paths.between(*map(detached, (start, end, shares))), start)

    def parallel_transport(
        self,
        tangent_vec: Any,
        base_point: Any,
        direction: Any = None,
        end_point: Any = None,
        *,
        on_failure: OnFailure = "raise",
    ) -> Array:
        """The vector carried along the geodesic with initial velocity `direction`, or to `end_point`."""
        if (direction is None) == (end_point is None):
            raise InputError("Give either a direction or an end_point.")
        if direction is not None:
            return super().parallel_transport(tangent_vec, base_point, direction, on_failure=on_failure)

        def work(start: Array, end: Array, vector: Array) -> Array:
            return self._shoot(start, self._paths.log(start, end, on_failure), [vector], on_failure)[
                ..., 2, :
            ]

        return self._on(work, [base_point, end_point], [tangent_vec])


def compile_metric(metric: Any, constants: Mapping[Any, float] | None = None) -> CompiledMetric:
    """Array code for a Metric, or for the Fisher metric of a `torch.distributions` class.

    Quadrature is used where integrals remain. `constants` gives the symbols that are not coordinates.

    >>> from fisherlab.geometry import families
    >>> compile_metric(families.normal().fisher()).metric_matrix({"mu": 0, "sigma": 2}).tolist()
    [[0.25, 0.0], [0.0, 0.5]]
    """
    if isinstance(metric, type) and hasattr(metric, "arg_constraints"):
        from ..torch_distributions import family_of

        metric = family_of(metric).fisher()
    if not isinstance(metric, Metric):
        raise InputError(f"A {type(metric).__name__} is not a Metric; for a family, pass family.fisher().")
    return CompiledMetric(metric, constants)
