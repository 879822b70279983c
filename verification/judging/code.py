"""A claim that is a NumPy or torch function, judged to the precision of its dtype."""

import inspect
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from ...geometry import InputError
from ...geometry.algebra.balls import precision
from ...geometry.algebra.domain import Domain, Point, describe
from ...geometry.reading.names import spelling
from ..oracle.quantity import NO_VALUE, Quantity
from ..verdict import Verdict
from .comparison import Effort, Outcome, effort_for, natural_sizes, place_of
from .sampling import Sample, contains, extremes, ordinary, scattered

# torch's own trigamma is good to only nine digits in float64.
_TORCH_TRIGAMMA = 2e-9
_ORDER = 5


def _arrays() -> Iterator[Callable[[Any], Any]]:
    """The kinds of input that a function may want, in the order in which they are tried."""
    yield lambda values: np.array(values, np.float64)[()]
    if torch := sys.modules.get("torch"):
        yield lambda values: torch.tensor(values, dtype=torch.float64)
        yield lambda values: torch.tensor(values, dtype=torch.float32)


def _by_name(
    function: Callable[..., Any], symbols: Sequence[sp.Symbol]
) -> list[tuple[str, sp.Symbol]] | None:
    """The symbol for each argument, or None if the function takes one array."""
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:
        return None
    known = {spelling(symbol.name): symbol for symbol in symbols}
    named = [
        (p, known.get(spelling(p.name.rstrip("_"))))
        for p in parameters
        if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)
    ]
    needed = [p.name for p, symbol in named if symbol is None and p.default is p.empty]
    if not needed and any(symbol is not None for _, symbol in named):
        return [
            (p.name * (p.kind is not p.POSITIONAL_ONLY), symbol) for p, symbol in named if symbol is not None
        ]
    if sum(p.default is p.empty for p, _ in named) > 1:
        raise InputError(
            f"The function's argument '{needed[0]}' is not a symbol here; name its arguments from "
            f"{', '.join(known)}, or take one array that holds them in that order."
        )
    return None


class Code:
    """Calls a function with its arguments by name, or with one array of every symbol that is not fixed."""

    def __init__(
        self,
        function: Callable[..., Any],
        domain: Domain,
        coordinates: Sequence[sp.Symbol],
        shaped: Callable[[Any], Any],
    ) -> None:
        self._function, self._domain, self._shaped = function, domain, shaped
        self._arguments = _by_name(function, domain.symbols)
        held = {symbol for symbol, span in domain.entries if len(span.points) == 1} - set(coordinates)
        self._listed = [symbol for symbol in domain.symbols if symbol not in held or not coordinates]
        self._home = {symbol: float(value) for symbol, value in next(ordinary(domain, 1)).point.items()}
        self._failures: list[Point] = []
        self._lost: list[Point] = []
        errors = []
        for self._array in _arrays():
            try:
                output = self._call(self._home)
                break
            except (TypeError, AttributeError, RuntimeError, IndexError, ValueError) as error:
                errors.append(error)
        else:
            raise InputError(
                f"The function fails at {describe(self._home)} ({errors[0]!r}); it must take its arguments by "
                f"name, or one array of ({', '.join(map(str, self._listed))})."
            ) from errors[0]
        self._limits = _limits_of(output)
        self.epsilon = float(self._limits.eps)
        self._tolerance = max(self.epsilon**0.8, _TORCH_TRIGAMMA * self._uses_torch_trigamma())
        self.values(self._home)

    def _call(self, values: dict[sp.Symbol, float]) -> Any:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            if self._arguments is None:
                return self._function(self._array([values[symbol] for symbol in self._listed]))
            given = [
                (name, int(values[s]) if s.is_integer else self._array(values[s]))
                for name, s in self._arguments
            ]
            return self._function(
                *(v for name, v in given if not name), **{name: v for name, v in given if name}
            )

    def _uses_torch_trigamma(self) -> bool:
        if not (torch := sys.modules.get("torch")):
            return False
        names = []

        class Watch(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                names.append(getattr(func, "__name__", ""))
                return func(*args, **(kwargs or {}))

        with Watch():
            self._call(self._home)
        # It is also the derivative of digamma, and so the second of lgamma.
        return any("polygamma" in name for name in names) or (
            any("gamma" in name for name in names) and not {"grad", "backward"}.isdisjoint(names)
        )

    def values(self, values: dict[sp.Symbol, float]) -> Any:
        try:
            output = self._call(values)
        except (ArithmeticError, ValueError, RuntimeError):
            return np.array(math.nan)
        try:
            return self._shaped(np.array(_plain(output), np.float64))
        except (TypeError, ValueError) as error:
            raise (
                error
                if isinstance(error, InputError)
                else InputError(f"The function returns {output!r:.60}; make it return real numbers.")
            ) from None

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

    def _noise(self, values: dict[sp.Symbol, float], powers: Sequence[float] = (0.85, 0.65, 0.45)) -> Any:
        """The rounding error in each entry, from high differences over short steps to either side."""
        noise = 0.0
        moving = {s: (1 + i / 7) * (not span.discrete) for i, (s, span) in enumerate(self._domain.entries)}
        for step in self.epsilon ** np.array(powers):
            line = [{s: v * (1 + k * step * moving[s]) for s, v in values.items()} for k in range(-9, 10)]
            rows = np.broadcast_arrays(*map(self.values, line))
            sides = [abs(np.diff(side, _ORDER, axis=0)).mean(axis=0) / 8 for side in (rows[:10], rows[9:])]
            # A branch or an edge of the ranges spoils only one side.
            noise = np.fmax(noise, np.fmin(*sides))
        return noise

    def _loses_digits(self, values: dict[sp.Symbol, float], index: tuple[int, ...]) -> bool:
        """True if the entry turns to noise on the way here, beyond which it may be a smooth, wrong 0."""
        for share in np.arange(1, 48) / 48:
            between = {
                s: v
                if s.is_integer
                else math.copysign(abs(v) ** share * abs(self._home[s]) ** (1 - share), v)
                for s, v in values.items()
            }
            if (value := self.values(between)).ndim == len(index) and value[index]:
                if self._noise(between, (0.45, 0.3))[index] > abs(value[index]) * self.epsilon**0.45:
                    return True
        return False

    def compare(self, truth: Quantity, point: Point, tolerance: float) -> Outcome:
        tolerance, values = max(tolerance, self._tolerance), {s: float(v) for s, v in point.items()}
        for bits in effort_for(truth.method).bits:
            with precision(bits):
                balls = truth(place_of(point))
                sizes = natural_sizes(balls)
                pairs = zip(balls.flat, sizes.flat, strict=True)
                if all(
                    b is NO_VALUE or b.is_exact() or b.rad() < tolerance / 64 * max(abs(b.mid()), size)
                    for b, size in pairs
                ):
                    break
        else:
            return Outcome("unresolved")
        with np.errstate(all="ignore"):
            actual, sizes = balls.astype(float), sizes.astype(float)
            zero = np.vectorize(lambda b: b.is_finite() and b.contains(0))(balls) | (
                abs(actual) < 1e-18 * sizes * bool(truth.method)
            )
            scale = np.where(zero, sizes, abs(actual))
            finite = np.vectorize(arb.is_finite)(balls)
            if (
                finite
                & ~((scale > float(self._limits.tiny) ** 0.5) & (scale < float(self._limits.max) ** 0.5))
            ).any():
                return Outcome("unresolved")
            claimed = np.broadcast_to(self.values(values), actual.shape)
            errors = np.where(
                claimed == actual, 0, np.nan_to_num(abs(claimed - actual) / scale, nan=np.inf, posinf=np.inf)
            )
            if (errors <= tolerance).all():
                return Outcome("agree", float(errors.max()))
            if np.isnan(actual).any() and not np.isfinite(claimed).all():
                return Outcome("unresolved")
            if not np.isfinite(claimed[finite]).all() and self._is_far(values):
                self._failures.append(point)
                return Outcome("unresolved")
            errors = np.where(
                abs(claimed - actual) <= 32 * self._noise(values) + tolerance * scale, 0, errors
            )
            index = tuple(map(int, np.unravel_index(np.argmax(np.minimum(errors, 1e-3)), errors.shape)))
            absorbed = 0.01 < errors[index] < np.inf and self._is_far(values)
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
                f"the function has no finite value at {describe(self._failures[0])}, though it agrees wherever it "
                "has one. Mend its overflow, or narrow the ranges with where",
            )
        note = (
            f". Its arithmetic loses digits at {len(self._lost)} of the points, such as {describe(self._lost[0])}"
            if self._lost
            else ""
        )
        return (
            replace(verdict, reason=f"{verdict.reason}, in {self._limits.dtype}{note}")
            if verdict
            else verdict
        )


def _plain(output: Any) -> Any:
    output = output.tolist() if hasattr(output, "tolist") else output
    return [_plain(part) for part in output] if isinstance(output, list | tuple) else output


def _limits_of(output: Any) -> Any:
    """The `finfo` of the coarsest dtype among the output's entries."""
    if isinstance(output, list | tuple) and output:
        return max(map(_limits_of, output), key=lambda limits: limits.eps)
    if hasattr(output, "is_floating_point") and output.is_floating_point():
        return sys.modules["torch"].finfo(output.dtype)
    dtype = getattr(output, "dtype", None)
    return np.finfo(dtype if dtype in (np.float16, np.float32) else np.float64)
