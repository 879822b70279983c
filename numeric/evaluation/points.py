"""Points as users give them, and the check that they lie in the ranges."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from ...geometry import InputError
from ...geometry.algebra.domain import Domain
from ...geometry.reading.names import spelling
from ..arrays import Array, alike, broadcast, floating, is_tensor, like, namespace, root
from .program import Program, stacked
from .scaling import Scaler


def _in_order(values: Mapping[Any, Any], symbols: tuple[Any, ...], what: str) -> list[Any]:
    given = {spelling(str(name)): value for name, value in values.items()}
    wanted = [spelling(symbol.name) for symbol in symbols]
    if sorted(given) != sorted(wanted):
        names, expected = (", ".join(map(str, group)) for group in (values, symbols))
        raise InputError(f"The {what} given are ({names}); give exactly ({expected}).")
    return [given[name] for name in wanted]


def _stacked(parts: list[Any], axis: int) -> Array:
    arrays = broadcast(*alike(*parts))
    return namespace(arrays[0]).stack(arrays, axis)


def angles_of(unit_vectors: Array) -> Array:
    """The angles of points (..., n) of a sphere."""
    xp, x = namespace(unit_vectors), unit_vectors
    # A pole is nudged into the polar angle's open range.
    polar = (xp.atan2(root((x[..., i + 1 :] ** 2).sum(-1)), x[..., i]) for i in range(x.shape[-1] - 2))
    return xp.stack(
        [*(angle.clip(1e-150, math.pi - 5e-16) for angle in polar), xp.atan2(x[..., -1], x[..., -2])], -1
    )


class Points:
    """Reads and checks points in `coordinates`, with the `fixed` symbols set to `constants`."""

    def __init__(self, fixed: Domain, coordinates: Domain, constants: Mapping[Any, float] | None) -> None:
        domain = fixed + coordinates
        self._fixed, self._given = fixed, constants
        self.symbols, self.coordinates = domain.symbols, coordinates.symbols
        self.periodic = np.array([span.periodic for span in coordinates.ranges.values()])
        self._ranges = list(domain.ranges.values())
        self.continuous = [s in self.coordinates and not span.discrete for s, span in domain.entries]
        ends = [end for span in self._ranges for end in (span.low, span.high)]
        program = Program([Scaler().plain(end) for end in ends], self.symbols)
        numbers = None if any(end.free_symbols for end in ends) else [float(end) for end in ends]
        self._ends = program if numbers is None else lambda *_: numbers
        self.constants = [floating(value) for value in _in_order(constants or {}, fixed.symbols, "constants")]
        if any(value.ndim for value in self.constants):
            raise InputError("A constant is an array; give each one a single number.")
        self.constants = [np.float64(value.item()) for value in self.constants]
        with np.errstate(all="ignore"):
            self.require_inside(
                self.columns(np.full(len(self.coordinates), np.nan)), stop=len(self.constants)
            )

    def with_coordinates(self, coordinates: Domain) -> "Points":
        return Points(self._fixed, coordinates, self._given)

    def read(self, point: Any) -> Array:
        """An array or tensor of floats whose last axis holds the coordinates."""
        size = len(self.coordinates)
        if not isinstance(point, np.ndarray):
            if self._is_labelled(point):
                point = dict(point.items())
            if isinstance(point, Mapping):
                point = _stacked(_in_order(point, self.coordinates, "coordinates"), -1)
            elif isinstance(point, list | tuple) and any(map(is_tensor, point)):
                point = _stacked(list(point), 0)
        point = floating(point)
        if point.ndim == 0 and size == 1:
            return point[None]
        if point.ndim == 0 or point.shape[-1] != size:
            raise InputError(
                f"The point has shape {tuple(point.shape)}, but its last axis must hold the {size} "
                f"coordinate(s) ({', '.join(map(str, self.coordinates))}); reshape it to (..., {size})."
            )
        return point

    def _is_labelled(self, point: Any) -> bool:
        """Whether it is a pandas table or row with a coordinate's name, so that its order means nothing."""
        names = point.keys() if hasattr(point, "iloc") else ()
        return any(spelling(str(name)) in map(spelling, map(str, self.coordinates)) for name in names)

    def columns(self, points: Array) -> list[Array]:
        """One value for each constant, then one array for each coordinate."""
        return [
            *self.constants,
            *(points if points.ndim == 1 else np.ascontiguousarray(np.moveaxis(points, -1, 0))),
        ]

    def each_inside(self, columns: list[Array]) -> Iterator[Array]:
        ends = self._ends(*columns)
        for span, value, low, high in zip(self._ranges, columns, ends[::2], ends[1::2], strict=True):
            if span.periodic:
                yield np.isfinite(value)
            elif span.points:
                yield np.isin(value, [float(point) for point in span.points])
            else:
                above = value >= low if span.closed[0] else value > low
                inside = above & (value <= high if span.closed[1] else value < high)
                yield inside & (value % 1 == 0) if span.integer else inside

    def inside(self, columns: list[Array]) -> Array:
        return np.logical_and.reduce(np.broadcast_arrays(*self.each_inside(columns)))

    def require_inside(self, columns: list[Array], stop: int | None = None) -> None:
        for symbol, span, value, inside in zip(
            self.symbols[:stop], self._ranges, columns, self.each_inside(columns), strict=False
        ):
            if not (inside if inside.ndim == 0 else inside.all()):
                bad = np.broadcast_to(value, inside.shape).flat[inside.argmin()]
                raise InputError(
                    f"{symbol.name.strip()} = {bad:g} is outside its range {span}; give a value inside it."
                )

    def room(self, points: Array) -> Array:
        """The distances (..., 2n) to the lower and upper ends, which are infinite on a circle."""
        ends = np.moveaxis(
            stacked(self._ends(*self.columns(points))[2 * len(self.constants) :], points.shape[:-1]), 0, -1
        )
        gaps = np.concatenate([points - ends[..., ::2], ends[..., 1::2] - points], axis=-1)
        return np.where(np.tile(self.periodic, 2), np.inf, gaps)

    def wrapped(self, points: Array) -> Array:
        """The points with each angle in [-π, π)."""
        if not self.periodic.any():
            return points
        return points - 2 * math.pi * like(self.periodic, points) * namespace(points).floor(
            points / (2 * math.pi) + 0.5
        )

    def describe(self, row: Array) -> str:
        pairs = zip(self.coordinates, row, strict=True)
        return ", ".join(f"{symbol.name.strip()} = {value:g}" for symbol, value in pairs)
