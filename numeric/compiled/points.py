"""Points as users give them, and the check that they lie in the ranges."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...geometry import InputError
from ...geometry.reading.names import spelling
from ...geometry.tensors.space import Space
from .operations import Array
from .program import Program
from .scaling import Scaler


def is_tensor(value: Any) -> bool:
    """Whether this is a torch tensor, without importing torch for those who do not use it."""
    return "torch" in sys.modules and isinstance(value, sys.modules["torch"].Tensor)


def _floating(value: Any) -> Array:
    if is_tensor(value):
        if value.is_complex():
            raise InputError("The point is complex; give real numbers.")
        return value if value.is_floating_point() else value.double()
    try:
        array = np.asarray(value)
        if array.dtype.kind not in "fiubO":
            raise TypeError
        return array if array.dtype.kind == "f" else array.astype(np.float64)
    except (TypeError, ValueError):
        raise InputError(
            "The point is not an array of real numbers; give one, or a dict of them by name."
        ) from None


def _in_order(values: Mapping[Any, Any], symbols: tuple[Any, ...], what: str) -> list[Any]:
    given = {spelling(str(name)): value for name, value in values.items()}
    wanted = [spelling(symbol.name) for symbol in symbols]
    if sorted(given) != sorted(wanted):
        raise InputError(
            f"The {what} given are ({', '.join(map(str, values))}); "
            f"give exactly ({', '.join(map(str, symbols))})."
        )
    return [given[name] for name in wanted]


def _joined(columns: list[Any]) -> Array:
    """Numbers follow the dtype and device of the arrays beside them."""
    arrays = [_floating(column) for column in columns if not isinstance(column, int | float)]
    tensors = [array for array in arrays if is_tensor(array)]
    try:
        if tensors:
            torch = sys.modules["torch"]
            like = {
                "dtype": max((t.dtype for t in tensors), key=lambda d: d.itemsize),
                "device": tensors[0].device,
            }
            return torch.stack(
                torch.broadcast_tensors(*(torch.as_tensor(c, **like) for c in columns)), dim=-1
            )
        dtype = np.result_type(*arrays) if arrays else np.float64
        return np.stack(np.broadcast_arrays(*(np.asarray(column, dtype) for column in columns)), axis=-1)
    except (ValueError, RuntimeError):
        raise InputError(
            "The coordinates' shapes do not match; give arrays that broadcast together."
        ) from None


class Points:
    """Reads and checks points of a space whose constants are fixed."""

    def __init__(self, space: Space, constants: Mapping[Any, float] | None) -> None:
        self.symbols, self.coordinates = space.domain.symbols, space.coordinates
        self._ranges = list(space.domain.ranges.values())
        self._ends = Program(
            [Scaler().plain(end) for r in self._ranges for end in (r.low, r.high)], self.symbols
        )
        values = _in_order(constants or {}, space.constants.symbols, "constants")
        self.constants = [np.float64(_floating(value)) for value in values]
        if any(map(np.ndim, self.constants)):
            raise InputError("A constant is an array; give each one a single number.")
        with np.errstate(all="ignore"):
            self.require_inside([*self.constants, *[np.float64(np.nan)] * space.dimension], stop=len(values))

    def read(self, point: Any) -> Array:
        """An array or tensor of floats whose last axis holds the coordinates."""
        size = len(self.coordinates)
        if isinstance(point, Mapping):
            point = _joined(_in_order(point, self.coordinates, "coordinates"))
        elif isinstance(point, list | tuple) and any(map(is_tensor, point)):
            point = (
                sys.modules["torch"].stack(list(point))
                if all(map(is_tensor, point))
                else _joined(list(point))
            )
        point = _floating(point)
        if point.ndim == 0 and size == 1:
            return point[None]
        if point.ndim == 0 or point.shape[-1] != size:
            raise InputError(
                f"The point has shape {tuple(point.shape)}, but its last axis must hold the {size} "
                f"coordinate(s) ({', '.join(map(str, self.coordinates))}); reshape it to (..., {size})."
            )
        return point

    def require_inside(self, columns: list[Array], stop: int | None = None) -> None:
        """`columns` has one array for each constant and coordinate."""
        ends = self._ends(*columns)
        for i, (symbol, span, value) in enumerate(
            zip(self.symbols, self._ranges, columns[:stop], strict=False)
        ):
            low, high = ends[2 * i : 2 * i + 2]
            inside = (value >= low if span.closed[0] else value > low) & (
                value <= high if span.closed[1] else value < high
            )
            if span.periodic:
                inside = np.isfinite(value)
            elif span.discrete:
                inside &= np.isin(value, [float(p) for p in span.points]) if span.points else value % 1 == 0
            if not inside.all():
                bad = np.broadcast_to(value, inside.shape).flat[inside.argmin()]
                raise InputError(f"{symbol} = {bad:g} is outside its range {span}; give a value inside it.")

    def describe(self, row: Array) -> str:
        return ", ".join(f"{symbol} = {value:g}" for symbol, value in zip(self.coordinates, row, strict=True))
