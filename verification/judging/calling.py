"""Finds how a user's function wants to be called, and in what precision it answers."""

import inspect
import math
import sys
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import sympy as sp

from ...geometry import InputError
from ...geometry.algebra.domain import describe
from ...geometry.reading.names import spelling

Values = Mapping[sp.Symbol, float]
Maker = Callable[[Any], Any]
Convention = Callable[[Values, Maker], Any]


def _makers() -> Iterator[Maker]:
    yield lambda values: np.array(values, np.float64)[()]
    if torch := sys.modules.get("torch"):
        yield lambda values: torch.tensor(values, dtype=torch.float64)
        yield lambda values: torch.tensor(values, dtype=torch.float32)


def _conventions(
    function: Any, symbols: Sequence[sp.Symbol], listed: Sequence[sp.Symbol]
) -> Iterator[Convention]:
    """Arguments by name; or else one array, or one dict, of the `listed` symbols."""
    try:
        parameters = inspect.signature(getattr(function, "forward", function)).parameters.values()
    except ValueError:
        parameters = []
    known = {spelling(symbol.name): symbol for symbol in symbols}
    plain = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
    named = {p: known[key] for p in plain if (key := spelling(p.name.rstrip("_"))) in known}
    needed = [p for p in plain if p.default is p.empty]

    def by_name(values: Values, make: Maker) -> Any:
        given = {p: int(values[s]) if s.is_integer else make(values[s]) for p, s in named.items()}
        first = [given.pop(p) for p in named if p.kind is p.POSITIONAL_ONLY]
        return function(*first, **{p.name: value for p, value in given.items()})

    if unknown := [p.name for p in needed if p not in named]:
        if len(needed) > 1:
            raise InputError(
                f"The function's argument '{unknown[0]}' is not a symbol here; name its arguments from "
                f"{', '.join(known)}, or take one array that holds them in that order."
            )
    elif named:
        yield by_name
    if len(needed) <= 1:
        yield lambda values, make: function(make([values[symbol] for symbol in listed]))
        yield lambda values, make: function({symbol.name: make(values[symbol]) for symbol in symbols})


def _plain(output: Any) -> Any:
    output = output.tolist() if hasattr(output, "tolist") else output
    return [_plain(part) for part in output] if isinstance(output, list | tuple) else output


def _limits_of(output: Any) -> Any:
    """The `finfo` of the coarsest dtype among the output's entries."""
    dtype: Any = getattr(output, "dtype", None)
    if isinstance(output, list | tuple) and output:
        return max(map(_limits_of, output), key=lambda limits: limits.eps)
    if getattr(dtype, "is_floating_point", False):
        return sys.modules["torch"].finfo(dtype)
    return np.finfo(str(dtype) if str(dtype) in ("float16", "float32") else "float64")


class Caller:
    """A function from the symbols' values to an array of floats, which is NaN where the user's raises."""

    def __init__(
        self, function: Any, home: Values, listed: Sequence[sp.Symbol], shaped: Callable[[Any], Any]
    ) -> None:
        self._home, self._shaped = home, shaped
        working, errors = [], []
        for convention, make in product(_conventions(function, list(home), listed), _makers()):
            if working and (convention is not working[0][1] or working[-1][0].bits == 64):
                break
            self._convention, self._make = convention, make
            try:
                working.append((_limits_of(self._output(home)), convention, make))
            except (
                TypeError,
                AttributeError,
                RuntimeError,
                LookupError,
                ValueError,
                ArithmeticError,
            ) as error:
                errors.append(error)
        if not working:
            raise InputError(
                f"The function fails at {describe(home)} ({errors[0]!r}); it must take its arguments by "
                f"name, or one array of ({', '.join(map(str, listed))})."
            ) from errors[0]
        # torch code may accept NumPy's numbers, but then work in float32.
        self.limits, self._convention, self._make = min(working, key=lambda way: way[0].eps)
        self(home)

    def _output(self, values: Values) -> Any:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            return self._convention(values, self._make)

    def __call__(self, values: Values) -> Any:
        try:
            output = self._output(values)
        except (ArithmeticError, ValueError, RuntimeError):
            return np.array(math.nan)
        try:
            floats = np.array(_plain(output), np.float64)
        except (TypeError, ValueError):
            floats = None
        if floats is None or output is None:
            raise InputError(f"The function returns {output!r:.60}; make it return real numbers.")
        return self._shaped(floats)

    def uses_torch_trigamma(self) -> bool:
        if not (torch := sys.modules.get("torch")):
            return False
        names = []

        class Watch(torch.overrides.TorchFunctionMode):
            def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
                names.append(getattr(func, "__name__", ""))
                return func(*args, **(kwargs or {}))

        with Watch():
            self._output(self._home)
        # It is also the derivative of digamma, and so the second of lgamma.
        differentiates = not {"grad", "backward"}.isdisjoint(names)
        return any("polygamma" in name or (differentiates and "gamma" in name) for name in names)
