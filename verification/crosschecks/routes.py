"""Compares several ways to compute one array at a few points."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from ...geometry import AccuracyError
from ...geometry.algebra.balls import precision
from ...geometry.algebra.domain import Point
from ..judging.comparison import effort_for, place_of
from ..oracle.quantity import Quantity
from ..verdict import Counterexample, Verdict, counted

Route = Callable[[Point], Any]


def route_of(quantity: Quantity) -> Route:
    """The quantity in floats, with NaN for an entry that has too few good digits."""

    def route(point: Point) -> Any:
        with precision((*effort_for(quantity.method).bits, 56)[0]):
            balls = quantity(place_of(point))
        values, radii = balls.astype(float), np.vectorize(lambda ball: float(ball.rad()))(balls)
        return np.where(radii <= 1e-8 * max(np.nanmax(abs(values), initial=0), 1e-9), values, np.nan)

    return route


def _values(route: Route, point: Point) -> Any:
    try:
        values = route(point)
    except AccuracyError:
        return None
    return np.asarray(values.detach() if hasattr(values, "detach") else values, float)


def held_together(
    routes: Mapping[str, Route],
    points: Sequence[Point],
    axes: Sequence[Sequence[str]],
    scale: Callable[[Point, Any], Any],
    tolerance: float,
) -> Verdict:
    """The first route is the reference. Errors are relative to `scale(point, its values)`."""
    (reference, first), *others = routes.items()
    errors: dict[str, list[float]] = {name: [] for name, _ in others}
    for point in points:
        if (actual := _values(first, point)) is None or not np.isfinite(actual).any():
            continue
        for name, route in others:
            if (claimed := _values(route, point)) is None:
                continue
            with np.errstate(all="ignore"):
                gaps = abs(claimed - actual) / scale(point, actual)
            if (gaps > tolerance).any():
                index = tuple(map(int, np.unravel_index(np.nanargmax(gaps), gaps.shape)))
                entry = tuple(labels[i] for labels, i in zip(axes, index, strict=True))
                place = {str(symbol): float(value) for symbol, value in point.items()}
                found = Counterexample(place, entry, float(claimed[index]), float(actual[index]))
                return Verdict("refuted", f"{found} ({reference} against {name})", found, float(gaps[index]))
            errors[name] += [float(gaps.max())] * bool(np.isfinite(gaps).all())
    fewest = min(errors, key=lambda name: len(errors[name]))
    count = counted(len(errors[fewest]))
    if 2 * len(errors[fewest]) < len(points):
        return Verdict(
            "undecided", f"{reference} and {fewest} both converged at only {count} of {len(points)}"
        )
    worst = max(map(max, errors.values()))
    reason = f"{', '.join(errors)} agree with {reference} to {max(worst, 1e-16):.0e} at {count}"
    return Verdict("confirmed", reason, error=worst)
