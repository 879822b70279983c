"""What generated modules run on. Each gets the source of just those definitions that it uses."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property, reduce
from typing import Any

import numpy as np

from ...geometry import AccuracyError, InputError
from ..arrays import Array, cast, detached, floating, is_tensor, namespace
from ..compiled.symbols import nearly_singular
from ..evaluation.quadrature import add_up, integrate
from ..special.bessel import log_scaled_i
from ..special.gamma import log_gamma, polygamma

Entries = Callable[..., list[Any]]


def largest(xp: Any, *values: Any) -> Array:
    return reduce(lambda a, b: xp.where(a >= b, a, b), values)


def only_above(xp: Any, z: Array, value: Array) -> Array:
    """The value, with NaN unless z > -1."""
    above = z > -1
    return value if above is np.True_ else xp.where(above, value, math.nan)


def checked_polygamma(xp: Any, n: int, z: Array) -> Array:
    if n and is_tensor(z) and z.numel() < 256:
        # On a few numbers one slow call beats many quick ones, and zeta's gradients are exact.
        return xp.special.zeta(n + 1, z) * ((-1) ** (n + 1) * math.factorial(n))
    return only_above(xp, z, polygamma(xp, n, z))


def log_abs_gamma(xp: Any, z: Array) -> Array:
    return only_above(xp, z, log_gamma(xp, z + 1) - xp.log(abs(z)))


def checked_log_scaled_i(xp: Any, order: Any, x: Array) -> Array:
    return only_above(xp, order + 0 * x, log_scaled_i(xp, order, x))


def columns_of(points: Array) -> list[Array]:
    return list(points.unbind(-1)) if is_tensor(points) else [points[..., i] for i in range(points.shape[-1])]


def quick_columns(rows: Array) -> list[Array]:
    """NumPy's scalars are several times quicker than its arrays of one element."""
    return (
        [rows[0, i] for i in range(rows.shape[1])]
        if len(rows) == 1 and not is_tensor(rows)
        else columns_of(rows)
    )


def as_points(point: Any, size: int, inside: Entries) -> Array:
    """The points in float64, if they are in the ranges."""
    point = floating(point)
    if point.shape[-1:] != (size,):
        raise InputError(f"The point has shape {tuple(point.shape)}; reshape it to (..., {size}).")
    point = cast(point, namespace(point).float64)
    rows = point.reshape(-1, size)
    if not (abs(rows) < math.inf).all() or not all(
        test.all() if len(rows) != 1 else test for test in inside(*quick_columns(rows))
    ):
        raise InputError("A value is outside its range; the module's docstring lists the ranges.")
    return point


def gathered(entries: Sequence[Any], points: Array) -> Array:
    """Entries, some of them mere numbers, as (..., entries)."""
    shape = points.shape[:-1]
    if is_tensor(points):
        tensors = [entry if is_tensor(entry) else points.new_zeros(shape) + entry for entry in entries]
        return namespace(points).stack(tensors, -1)
    values = np.empty((*shape, len(entries)), points.dtype)
    for index, entry in enumerate(entries):
        values[..., index] = entry
    return values


class Precise:
    """A formula in mpmath, a point at a time, and its derivatives by differences."""

    def __init__(self, formula: Entries, order: int = 0) -> None:
        self._formula, self._order = formula, order

    @cached_property
    def jacobian(self) -> "Precise":
        def slopes(mpmath: Any, *point: Any) -> list[Any]:
            steps = [(abs(value) or 1) * mpmath.mpf(10) ** -60 for value in point]
            here = self._formula(mpmath, *point)
            ahead = [
                self._formula(mpmath, *point[:i], point[i] + h, *point[i + 1 :]) for i, h in enumerate(steps)
            ]
            return [
                (moved[k] - value) / h
                for k, value in enumerate(here)
                for moved, h in zip(ahead, steps, strict=True)
            ]

        return Precise(slopes, self._order + 1)

    def __call__(self, points: Array) -> Array:
        rows = [self._at(point) for point in points.reshape(-1, points.shape[-1]).tolist()]
        return np.array(rows).reshape(*points.shape[:-1], -1)

    def _at(self, point: list[float]) -> list[float]:
        import mpmath

        def beside(shift: float, digits: int) -> list[float]:
            with mpmath.workdps(digits + 70 * self._order):
                steps = (mpmath.mpf(abs(v) or 1) * shift * (i + 2) ** 0.5 for i, v in enumerate(point))
                try:
                    return [
                        float(v)
                        for v in self._formula(mpmath, *(v + h for v, h in zip(point, steps, strict=True)))
                    ]
                except (ZeroDivisionError, ValueError, TypeError):
                    return [math.nan]

        # A value is trusted once more digits leave it alone. Failing that, 0/0 has a limit from nearby.
        spread = 4 * round(max(abs(math.log10(abs(v) or 1)) for v in point))
        for shift, digits in ((0, 50 + spread), (1e-30, 180 + spread)):
            first, second = beside(shift, digits), beside(3 * shift, digits + 30)
            if np.allclose(first, second, rtol=1e-12, atol=1e-24 * bool(shift)):
                return second
        raise AccuracyError(f"The formula has no value at {point}; leave that point out.")


def closed_form(quick: Entries, precise: Entries, points: Array, call: Callable[..., Array]) -> Array:
    """The entries at float64 points, as (..., entries). `call(function, points)` applies a NumPy function.

    Where float32 still gets a formula roughly right, float64 has nine digits. Elsewhere mpmath steps in.
    """
    xp, rows = namespace(points), points.reshape(-1, points.shape[-1])
    with np.errstate(all="ignore"):
        entries = quick(*quick_columns(rows))
        rough = cast(rows.detach() if is_tensor(rows) else rows, xp.float32)
        values = gathered(entries, rows)
        fine = values.detach() if is_tensor(values) else values
        close = abs(fine - gathered(quick(*quick_columns(rough)), rough)) * 32 < abs(fine)
        if literal := [i for i, entry in enumerate(entries) if type(entry) in (int, float)]:
            close[:, literal] = True
        if not close.all():
            sound = close.all(-1)
            # The quick formula is run again without those rows, whose gradients would be NaN.
            values = xp.zeros_like(values)
            values[sound] = gathered(quick(*columns_of(rows[sound])), rows[sound])
            values[~sound] = call(Precise(precise), rows[~sound])
    return values.reshape(*points.shape[:-1], len(entries))


def combined(formulas: Entries, *parts: Array) -> Array:
    return gathered(formulas(*(column for part in parts for column in columns_of(part))), parts[0])


def directly(function: Callable[[Array], Array], points: Array) -> Array:
    return function(points)


class Terms:
    """`terms(*columns, anchor, offset)` gives an exponent and a mantissa for each integrand in turn."""

    def __init__(self, terms: Entries, columns: Sequence[Array]) -> None:
        self._terms, self._columns = terms, columns

    def _parts(self, points: Array, anchor: Array, offset: Array, dtype: Any = np.float64) -> Array:
        inputs = [
            value.astype(dtype) for value in (*(c[points, None] for c in self._columns), anchor, offset)
        ]
        return np.array(np.broadcast_arrays(*self._terms(*inputs), *inputs)[: -len(inputs)])

    def values(self, points: Array, anchor: Array, offset: Array) -> Array:
        parts = self._parts(points, anchor, offset)
        weights = np.exp(parts[::2])
        return np.where(weights == 0, 0, parts[1::2] * weights)

    def log_density(self, points: Array, anchor: Array, offset: Array) -> Array:
        return np.fmax.reduce(self._parts(points, anchor, offset)[::2])

    def noise(self, points: Array, anchor: Array, offset: Array) -> Array:
        """float64 has 2⁻²⁹ of the rounding error of float32."""
        fine, rough = (self._parts(points, anchor, offset, dtype) for dtype in (np.float64, np.float32))
        gaps = np.nan_to_num(abs(fine - rough), nan=0, posinf=0)
        return (gaps[1::2] + gaps[::2] * abs(fine[1::2])) * np.exp(fine[::2]) * 2.0**-27


def totals(terms: Entries, count: int, cuts: list[Any], columns: list[Array], *, discrete: bool) -> Array:
    """Integrals or sums between the first two cuts."""
    places = np.array(np.broadcast_arrays(*cuts, columns[0])[:-1], float)
    rule = add_up if discrete else integrate
    return rule(Terms(terms, columns), count, places[0], places[1], places[2:]).checked()


class Integrals:
    """Entries with integrals, then their slopes. Each function's last `masses` entries must come to 1."""

    def __init__(self, functions: Sequence[Entries], masses: int) -> None:
        self._functions, self._masses = functions, masses

    @cached_property
    def jacobian(self) -> "Integrals":
        if len(self._functions) == 1:
            raise AccuracyError(
                "This module has only first derivatives of the metric; use fisherlab for more."
            )
        return Integrals(self._functions[1:], self._masses)

    def __call__(self, points: Array) -> Array:
        rows = points.reshape(-1, points.shape[-1])
        with np.errstate(all="ignore"):
            values = gathered(self._functions[0](*columns_of(rows)), rows)
        values, masses = np.split(values, [values.shape[1] - self._masses], axis=1)
        sound = np.isfinite(values).all(axis=1) & (abs(masses - 1) < 1e-8).all(axis=1)
        if not sound.all():
            raise AccuracyError(
                f"An integral cannot be resolved at {rows[sound.argmin()]}; leave that point out."
            )
        return values.reshape(*points.shape[:-1], values.shape[1])


def inverted(matrices: Array) -> Array:
    n = matrices.shape[-1]
    if nearly_singular(detached(matrices).reshape(-1, n * n), n).any():
        raise AccuracyError("The metric is singular, or nearly so, at a point; move away from it.")
    return namespace(matrices).linalg.inv(matrices)
