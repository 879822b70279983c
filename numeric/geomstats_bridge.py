"""A derived metric as a geomstats manifold, for geomstats' own learning algorithms."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..geometry import InputError
from .arrays import Array
from .compiled.metric import CompiledMetric, compile_metric

try:
    import geomstats.backend as gs  # pyright: ignore[reportMissingImports]
    from geomstats.geometry.base import VectorSpaceOpenSet
    from geomstats.geometry.euclidean import Euclidean
    from geomstats.geometry.riemannian_metric import RiemannianMetric
except ImportError as error:
    raise InputError(
        f"geomstats does not import ({error}); "
        "install the 'geomstats' extra, with: pip install geomstats 'numpy<2.4'"
    ) from error


class DerivedManifold(VectorSpaceOpenSet):
    """The parameters' ranges, as an open set."""

    def __init__(self, compiled: CompiledMetric, equip: bool = True) -> None:
        self.compiled = compiled
        super().__init__(dim=compiled.dimension, embedding_space=Euclidean(compiled.dimension), equip=equip)

    @staticmethod
    def default_metric() -> type:
        return DerivedMetric

    def belongs(self, point: Array, atol: float = 0) -> Array:
        if point.shape[-1:] != self.shape:
            return gs.zeros(point.shape[:-1], dtype=bool)
        return self.compiled.belongs(point)

    def projection(self, point: Array) -> Array:
        return gs.array(self.compiled.nearest_inside(gs.to_numpy(point)))

    def random_point(self, n_samples: int = 1, bound: float = 1.0) -> Array:
        points = self.compiled.from_unconstrained(np.random.uniform(-bound, bound, (n_samples, self.dim)))
        return gs.array(points[0] if n_samples == 1 else points)


class DerivedMetric(RiemannianMetric):
    """Each operation is the compiled metric's."""

    def __init__(self, space: DerivedManifold) -> None:
        super().__init__(space)
        for name in (
            "metric_matrix",
            "christoffels",
            "scalar_curvature",
            "exp",
            "log",
            "dist",
            "squared_dist",
        ):
            setattr(self, name, getattr(space.compiled, name))
        self._compiled = space.compiled

    def geodesic(
        self, initial_point: Array, end_point: Array = None, initial_tangent_vec: Array = None
    ) -> Any:
        path = self._compiled.geodesic(initial_point, end_point, initial_tangent_vec)
        return lambda t: path(gs.to_ndarray(gs.array(t), 1))

    def parallel_transport(
        self, tangent_vec: Array, base_point: Array, direction: Array = None, end_point: Array = None
    ) -> Array:
        return self._compiled.parallel_transport(tangent_vec, base_point, direction, end_point=end_point)


def to_geomstats(metric: Any, constants: Mapping[Any, float] | None = None) -> DerivedManifold:
    """A geomstats manifold equipped with this metric. It needs the `geomstats` extra."""
    return DerivedManifold(compile_metric(metric, constants))
