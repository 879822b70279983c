"""Connections as batched, differentiable array code."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any

import numpy as np
import sympy as sp

from ...geometry import Connection, InputError
from ...geometry.tensors.space import Space
from ..arrays import Array, broadcast, detached, in_float64, namespace
from ..evaluation.formulas import Formulas
from ..evaluation.points import Points
from ..geodesics.failures import OnFailure


class CompiledConnection:
    """A point or vector is an array whose last axis holds the coordinates in order, or a dict by name.

    Leading axes are batch axes. NumPy in gives NumPy out; a tensor gives a tensor of its dtype and device
    that autograd can differentiate. A solver that fails raises, unless `on_failure` is "nan".
    """

    def __init__(self, source: Space, constants: Mapping[Any, float] | None = None) -> None:
        self.source: Any = source
        self.coordinates, self.dimension = source.coordinates, source.dimension
        self._constants = constants
        self._points = Points(source.constants, source.parameters, constants)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(coordinates={self.coordinates})"

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source, self._constants)

    def _shaped(self, values: Array, rank: int) -> Array:
        return values.reshape(*values.shape[:-1], *(self.dimension,) * rank)

    def _on(self, work: Callable[..., Array], points: list[Any], vectors: list[Any]) -> Array:
        """work(*points, *vectors), on checked float64 arrays of one shape."""

        def checked(xp: Any, *arrays: Array) -> Array:
            if not all(xp.isfinite(vector).all() for vector in arrays[len(points) :]):
                raise InputError("A vector holds NaN or infinity; give finite components.")
            for point in arrays[: len(points)]:
                self._points.require_inside(self._points.columns(detached(point)))
            return work(*broadcast(*arrays, axes=1))

        return in_float64(checked, *map(self._points.read, (*points, *vectors)))

    @cached_property
    def _given_symbols(self) -> Formulas:
        return Formulas(sp.flatten(self.source.christoffels()), self._points, self.source.masses)

    def _symbols(self, points: Array, *, strict: bool = True) -> Array:
        return self._shaped(self._given_symbols(points, strict=strict), 3)

    @cached_property
    def _shoot(self) -> Callable[..., Array]:
        from ..geodesics.shooting import Shooter

        return Shooter(self._symbols, self._points)

    def christoffels(self, base_point: Any) -> Array:
        """Γᵏᵢⱼ, of shape (..., n, n, n) and indexed [k, i, j]."""
        return self._symbols(self._points.read(base_point))

    def belongs(self, point: Any) -> Array:
        """Whether each point lies in the ranges."""
        point = self._points.read(point)
        return namespace(point).asarray(
            self._points.inside(self._points.columns(detached(point))), device=point.device
        )

    def nearest_inside(self, point: Array) -> Array:
        """NumPy points with each coordinate in turn moved just inside its range, if it is outside."""
        point, n = np.array(self._points.read(point), np.float64), self.dimension
        for i in range(n):
            room = self._points.room(point)
            margin = 1e-9 * np.minimum(room[..., i] + room[..., n + i], 1)
            point[..., i] += np.where(room[..., i] <= 0, margin - room[..., i], 0)
            point[..., i] -= np.where(room[..., n + i] <= 0, margin - room[..., n + i], 0)
        return point

    def exp(self, tangent_vec: Any, base_point: Any, on_failure: OnFailure = "raise") -> Array:
        """Where the geodesic with this initial velocity is at t = 1. Angles come back in [-π, π)."""

        def work(point: Array, velocity: Array) -> Array:
            return self._points.wrapped(self._shoot(point, velocity, [], on_failure)[..., 0, :])

        return self._on(work, [base_point], [tangent_vec])

    def parallel_transport(
        self, tangent_vec: Any, base_point: Any, direction: Any, *, on_failure: OnFailure = "raise"
    ) -> Array:
        """The vector carried along the geodesic with initial velocity `direction`, to t = 1."""

        def work(point: Array, velocity: Array, vector: Array) -> Array:
            return self._shoot(point, velocity, [vector], on_failure)[..., 2, :]

        return self._on(work, [base_point], [direction, tangent_vec])


def compile_connection(
    connection: Connection, constants: Mapping[Any, float] | None = None
) -> CompiledConnection:
    """Array code for a connection, such as `family.connection(alpha)`.

    >>> from fisherlab.geometry import families
    >>> compile_connection(families.bernoulli().connection(-1)).exp([0.5], [0.25]).round(12).tolist()
    [0.75]
    """
    if not isinstance(connection, Connection):
        raise InputError(f"A {type(connection).__name__} is not a Connection; pass family.connection(alpha).")
    return CompiledConnection(connection, constants)
