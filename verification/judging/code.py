"""A claim that is a NumPy or torch function, judged to the precision of its dtype."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from ...geometry.algebra.balls import precision
from ...geometry.algebra.domain import Domain, Point, describe
from ..oracle.quantity import NO_VALUE, Balls, Quantity
from ..verdict import Verdict
from .calling import Caller
from .comparison import Effort, Outcome, effort_for, natural_sizes, place_of
from .sampling import Sample, contains, extremes, ordinary, scattered

# torch's own trigamma is good to only nine digits in float64.
_TORCH_TRIGAMMA = 2e-9
# Even steps could keep time with the rounding, and see none of it.
_OFFSETS = np.arange(12) ** 1.37 / 3
_POWERS = np.vander(_OFFSETS / _OFFSETS[-1], 5)
_RESIDUALS = np.eye(len(_OFFSETS)) - _POWERS @ np.linalg.pinv(_POWERS)


class Code:
    """Constants that are held to one value are left out of the array that the function may take."""

    def __init__(
        self,
        function: Callable[..., Any],
        domain: Domain,
        coordinates: Sequence[sp.Symbol],
        shaped: Callable[[Any], Any],
    ) -> None:
        self._domain = domain
        held = {symbol for symbol, span in domain.entries if len(span.points) == 1} - set(coordinates)
        listed = [symbol for symbol in domain.symbols if symbol not in held or not coordinates]
        self._home = {symbol: float(value) for symbol, value in next(ordinary(domain, 1)).point.items()}
        self.values = Caller(function, self._home, listed, shaped)
        self._limits = self.values.limits
        self.epsilon = float(self._limits.eps)
        self._tolerance = max(self.epsilon**0.8, _TORCH_TRIGAMMA * self.values.uses_torch_trigamma())
        self._failures: list[Point] = []
        self._lost: list[Point] = []
        self._compared = 0

    @property
    def quantity(self) -> Quantity:
        as_balls = np.frompyfunc(arb, 1, 1)
        return Quantity(
            lambda place: as_balls(self.values({s: float(place[s]) for s in self._domain.symbols}))
        )

    def samples(self, effort: Effort) -> Iterator[Sample]:
        """Points that the dtype holds exactly, no further out than its digits allow."""
        domain, far = self._domain, 6 if self._limits.bits == 64 else 3
        decades = [decades for decades in effort.decades if decades <= far]
        spread = scattered(domain, 3 * effort.scattered, max(decades, default=1))
        for point, region in chain(ordinary(domain, effort.ordinary), extremes(domain, decades), spread):
            kind = np.float64 if self._limits.bits == 64 else np.float32
            exact = {symbol: sp.Rational(float(kind(float(value)))) for symbol, value in point.items()}
            varying = Domain(tuple(entry for entry in domain.entries if not entry[1].points))
            if contains(varying, exact):
                yield Sample(exact, region)

    def _noise(self, values: dict[sp.Symbol, float], powers: Sequence[float] = (0.85, 0.6, 0.35)) -> Any:
        """The rounding error in each entry: its scatter about a polynomial, over short steps."""
        noise, reaches = 0.0, {}
        for i, (symbol, span) in enumerate(self._domain.entries):
            ends = (float(end) for end in (sp.S.Zero, span.low, span.high) if end.is_number)
            reaches[symbol] = (
                min(abs(values[symbol] - end) for end in ends) * (1 + i / 7) * (not span.discrete)
            )
        for step in self.epsilon ** np.array(powers):
            sides = []
            for offsets in (step * _OFFSETS, -step * _OFFSETS):
                line = ({s: v + offset * reaches[s] for s, v in values.items()} for offset in offsets)
                rows = np.array(np.broadcast_arrays(*map(self.values, line)))
                sides.append(abs(np.tensordot(_RESIDUALS, rows - rows[0], 1)).max(axis=0))
            # A branch spoils only one side.
            noise = np.fmax(noise, np.fmin(*sides))
        return noise

    def _loses_digits(self, values: dict[sp.Symbol, float], index: tuple[int, ...]) -> bool:
        """True if the entry turns to noise on the way here, beyond which it may be a smooth, wrong 0."""
        starts = {}
        for symbol, span in self._domain.entries:
            unit = sp.sign(values[symbol])
            inside = not span.discrete and (span.low < unit) is (unit < span.high) is sp.true
            starts[symbol] = 1.0 if inside else abs(values[symbol] if span.discrete else self._home[symbol])
        for share in np.arange(1, 40) / 40:
            between = {s: v and v * (starts[s] / abs(v)) ** share for s, v in values.items()}
            value = self.values(between)
            size = abs(value[index]) * self.epsilon**0.45 if value.ndim == len(index) else 0
            if size and np.broadcast_to(self._noise(between, (0.3,)), value.shape)[index] > size:
                return True
        return False

    def _reference(self, truth: Quantity, point: Point, tolerance: float) -> tuple[Balls, Any] | None:
        """The true values, and the size that each one's error is measured by."""
        for bits in effort_for(truth.method).bits:
            with precision(bits):
                balls = truth(place_of(point))
                sizes = natural_sizes(balls)
            scales = []
            for ball, size in zip(balls.flat, map(float, sizes.flat), strict=True):
                if not ball.is_finite():
                    scales.append(1.0 if ball is NO_VALUE or ball.is_exact() else math.nan)
                    continue
                zero = ball.contains(0) or (bool(truth.method) and abs(ball) < 1e-18 * size)
                scale = size if zero else abs(float(ball))
                scales.append(
                    scale if ball.rad() < tolerance / 64 * (size if zero else abs(ball)) else math.nan
                )
            if not np.isnan(scales).any():
                return balls, np.reshape(scales, balls.shape)
        return None

    def compare(self, truth: Quantity, point: Point, tolerance: float) -> Outcome:
        tolerance, values = max(tolerance, self._tolerance), {s: float(v) for s, v in point.items()}
        if (reference := self._reference(truth, point, tolerance)) is None:
            return Outcome("unresolved")
        balls, scales = reference
        if not (
            float(self._limits.tiny) ** 0.5 < scales.min() and scales.max() < float(self._limits.max) ** 0.5
        ):
            return Outcome("beyond")
        self._compared += 1
        with np.errstate(all="ignore"):
            actual = balls.astype(float)
            claimed = np.broadcast_to(self.values(values), actual.shape)
            errors = np.nan_to_num(abs(claimed - actual) / scales, nan=np.inf, posinf=np.inf)
            errors = np.where((claimed == actual) | (np.isnan(claimed) & np.isnan(actual)), 0, errors)
            if (errors <= tolerance).all():
                return Outcome("undefined" if np.isnan(actual).any() else "agree", float(errors.max()))
            if (np.isfinite(actual) & ~np.isfinite(claimed)).any() and self._is_far(values):
                self._failures.append(point)
                return Outcome("unresolved")
            noise = np.broadcast_to(self._noise(values), actual.shape)
            errors = np.where(errors <= tolerance + 16 * noise / scales, 0, errors)
            index = tuple(map(int, np.unravel_index(np.argmax(np.minimum(errors, 1e-3)), errors.shape)))
            absorbed = (
                (errors[index] > 0.01 or not noise[index]) and errors[index] < np.inf and self._is_far(values)
            )
            if not errors.any() or (absorbed and self._loses_digits(values, index)):
                self._lost.append(point)
                return Outcome("agree", tolerance)
        return Outcome("differ", float(errors[index]), index, arb(float(claimed[index])), balls[index])

    def _is_far(self, values: dict[sp.Symbol, float]) -> bool:
        return not all(v == 0 or 0.1 < abs(v) < 10 for v in values.values())

    def qualified(self, verdict: Verdict) -> Verdict:
        """The verdict, with what the function's own arithmetic kept from being checked."""
        if self._failures:
            return Verdict(
                "undecided",
                f"the function has no finite value at {describe(self._failures[0])}, though it agrees "
                "wherever it has one. Mend its overflow, or narrow the ranges with where",
            )
        reason = f"{verdict.reason}, in {self._limits.dtype}"
        if self._lost:
            reason += (
                f". At {len(self._lost)} of them, such as {describe(self._lost[0])}, it loses digits, "
                "and agrees only within its own rounding error"
            )
        if verdict and len(self._lost) > 0.75 * self._compared:
            return Verdict("undecided", f"the function is too noisy: it {reason}; give a tolerance")
        return replace(verdict, reason=reason) if verdict else verdict
