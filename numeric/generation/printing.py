"""Formulas as the text of Python functions."""

import builtins
import keyword
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any

import sympy as sp
from sympy.printing.precedence import PRECEDENCE
from sympy.printing.pycode import MpmathPrinter, PythonCodePrinter

from ...geometry import InputError
from ...geometry.algebra.balls import evaluate
from ...geometry.algebra.calculus import OrderDerivative
from ...geometry.algebra.inversion import landmarks
from ...geometry.reading.names import spelling
from ..evaluation import scaling
from ..evaluation.operations import ELEMENTARY
from ..evaluation.program import outermost_remainders
from .sources import reserved

# {xp} is the array module and {special} its special functions.
_CALLS: dict[Any, str] = {
    **{getattr(sp, name): f"{{xp}}.{name}({{0}})" for name in ELEMENTARY},
    sp.Abs: "abs({0})",
    sp.floor: "{xp}.floor({0})",
    sp.cot: "(1 / {xp}.tan({0}))",
    sp.coth: "(1 / {xp}.tanh({0}))",
    sp.erf: "{special}.erf({0})",
    sp.erfinv: "{special}.erfinv({0})",
    sp.Heaviside: "(({xp}.sign({0}) + 1) / 2)",
    sp.Max: "largest({xp}, {all})",
    sp.polygamma: "checked_polygamma({xp}, {0}, {1})",
    sp.loggamma: "log_abs_gamma({xp}, {0})",
    scaling.Expm1: "{xp}.expm1({0})",
    scaling.Log1p: "{xp}.log1p({0})",
    scaling.LogErfc: "({special}.log_ndtr(-math.sqrt(2) * ({0})) + math.log(2))",
    scaling.LogAbsGamma: "log_abs_gamma({xp}, {0})",
    scaling.GammaSign: "{xp}.sign({0})",
    scaling.ScaledBesselI: "{xp}.exp(checked_log_scaled_i({xp}, {0}, {1}))",
    scaling.LogScaledBesselI: "checked_log_scaled_i({xp}, {0}, {1})",
    scaling.ScaledBesselK: "{xp}.exp(log_scaled_k({xp}, {0}, {1}))",
    scaling.Largest: "largest({xp}, {all})",
    scaling.Gap: "gap({0}, {1})",
    scaling.LogNear: "log_near({0}, {1})",
}
_SPECIAL = {"np": "scipy.special", "torch": "torch.special"}


def _unsupported(call: sp.Basic) -> InputError:
    name = (
        f"a derivative of {call.of.__name__} in its order"
        if isinstance(call, OrderDerivative)
        else call.func.__name__
    )
    return InputError(f"Generated code cannot hold {name}; use compile_metric, which can.")


class _ArrayPrinter(PythonCodePrinter):
    """`zero` is the text of an array of zeros, which gives a mere number the right dtype and device."""

    def __init__(self, xp: str, zero: str) -> None:
        super().__init__()
        self._xp, self._zero = xp, zero

    def _print(self, expr: Any, **keywords: Any) -> str:
        if isinstance(expr, sp.Expr) and not expr.free_symbols and not expr.is_Rational:
            meaning = expr.replace(lambda e: isinstance(e, scaling.Stable), lambda e: e.meaning(*e.args))
            return re.sub("inf|nan", r"math.\g<0>", repr(evaluate([meaning], {})[0]))
        if isinstance(expr, sp.Piecewise):
            text = "math.nan"
            for value, when in reversed(expr.args):
                array = self._print(value) + f" + {self._zero}" * (not value.free_symbols)
                text = array if when is sp.true else f"{self._xp}.where({self._print(when)}, {array}, {text})"
            return text
        if isinstance(expr, sp.And | sp.Or):
            return (" & " if isinstance(expr, sp.And) else " | ").join(
                f"({self._print(a)})" for a in expr.args
            )
        if isinstance(expr, sp.Function | sp.Max | sp.Min):
            if expr.func not in _CALLS:
                raise _unsupported(expr)
            arguments = [self._print(argument) for argument in expr.args]
            if expr.func not in (sp.Heaviside, scaling.Largest, sp.Max) and not expr.args[-1].free_symbols:
                arguments[-1] += f" + {self._zero}"
            return _CALLS[expr.func].format(
                *arguments, all=", ".join(arguments), xp=self._xp, special=_SPECIAL[self._xp]
            )
        return super()._print(expr, **keywords)

    def _print_Pow(self, expr: sp.Pow, rational: bool = False) -> str:
        base, exponent = (self.parenthesize(part, PRECEDENCE["Pow"], strict=False) for part in expr.args)
        return (
            f"{self._xp}.sqrt({self._print(expr.base)})" if expr.exp is sp.S.Half else f"{base}**{exponent}"
        )


class _PrecisePrinter(MpmathPrinter):
    def _print_polygamma(self, call: sp.Expr) -> str:
        return f"mpmath.polygamma({', '.join(map(self._print, call.args))})"

    def _print_Integer(self, number: sp.Integer) -> str:
        return str(number)

    def _print_NaN(self, _: sp.Expr) -> str:
        return "mpmath.nan"

    def _print_Infinity(self, _: sp.Expr) -> str:
        return "mpmath.inf"

    def _print_Heaviside(self, call: sp.Expr) -> str:
        return f"((mpmath.sign({self._print(call.args[0])}) + 1) / 2)"


class Writer:
    """Writes functions of `symbols`, under names that are safe whatever the user called them."""

    def __init__(self, symbols: Sequence[sp.Symbol]) -> None:
        self._taken = reserved() | set(dir(builtins)) | {"l", "I", "O"}
        self._names = {symbol: self._fresh(spelling(symbol.name.strip()), symbol) for symbol in symbols}
        self._names |= {
            scaling.ANCHOR: sp.Symbol("anchor", real=True),
            scaling.OFFSET: sp.Symbol("offset", real=True),
        }

    def _fresh(self, wanted: str, model: sp.Basic) -> sp.Symbol:
        while wanted in self._taken or keyword.iskeyword(wanted) or wanted.startswith("_"):
            wanted = f"v{wanted}" if wanted.startswith("_") else f"{wanted}_"
        self._taken.add(wanted)
        return sp.Symbol(wanted, **model.assumptions0)

    def _signature(self, name: str, inputs: Sequence[sp.Basic], kind: str, first: str = "") -> str:
        arguments = [*filter(None, [first]), *(f"{self._names[symbol]}: {kind}" for symbol in inputs)]
        return f"def {name}({', '.join(arguments)}) -> list[Any]:"

    def _statements(self, entries: Sequence[sp.Basic], show: Callable[[sp.Basic], str]) -> list[str]:
        """Each subexpression that is used twice gets a line of its own."""
        uses: dict[sp.Basic, int] = defaultdict(int)

        def tally(node: sp.Basic) -> None:
            uses[node] += 1
            for argument in node.args if uses[node] == 1 and node not in self._names else ():
                tally(argument)

        names = (name for i in count() if (name := f"t{i}") not in self._taken)
        lines, done = [], dict(self._names)

        def rebuilt(node: sp.Basic) -> sp.Basic:
            if node not in done and not node.is_Atom:
                keywords = {"evaluate": False} if isinstance(node, sp.Expr | sp.Rel) else {}
                done[node] = node.func(*map(rebuilt, node.args), **keywords)
                costly = isinstance(node, sp.Function) or (uses[node] > 1 and not _is_reciprocal(node))
                if costly and isinstance(node, sp.Expr) and node.free_symbols:
                    lines.append(f"{(name := next(names))} = {show(done[node])}")
                    done[node] = sp.Symbol(name)
            return done.get(node, node)

        for entry in entries:
            tally(entry)
        results = [f"    {show(rebuilt(entry))}," for entry in entries]
        return [f"    {line}" for line in (*lines, "return [", *results, "]")]

    def _printer(self, xp: str, inputs: Sequence[sp.Basic]) -> Callable[[sp.Basic], str]:
        return _ArrayPrinter(xp, f"0 * {self._names[inputs[0]]}").doprint

    def quick(self, name: str, entries: Sequence[sp.Basic], inputs: Sequence[sp.Symbol], xp: str) -> str:
        """A function of arrays."""
        scaler = scaling.Scaler()
        statements = self._statements([scaler.plain(entry) for entry in entries], self._printer(xp, inputs))
        return "\n".join([self._signature(name, inputs, "Array"), *statements])

    def precise(self, name: str, entries: Sequence[sp.Expr], inputs: Sequence[sp.Symbol]) -> str:
        """The same function of mpmath numbers."""
        printer = _PrecisePrinter({"user_functions": {f: f"mpmath.{f}" for f in _MPMATH}})
        return "\n".join(
            [self._signature(name, inputs, "Any", "mpmath: Any"), *self._statements(entries, printer.doprint)]
        )

    def with_integrals(self, name: str, entries: Sequence[sp.Expr], inputs: Sequence[sp.Symbol]) -> str:
        """A function of NumPy arrays, after one for each range's integrands."""
        functions, lines, known = [], [], list(inputs)

        def write_totals(formulas: Sequence[sp.Basic]) -> None:
            groups = defaultdict(dict)
            for remainder in outermost_remainders(formulas):
                if len(remainder.limits) > 1 or not remainder.free_symbols <= set(inputs):
                    raise InputError(
                        "Generated code cannot hold an integral in several variables; use compile_metric."
                    )
                groups[remainder.func, remainder.limits[0]][remainder] = None
            for (kind, (x, *ends)), group in groups.items():
                write_totals([remainder.function for remainder in group])
                if group := [remainder for remainder in group if remainder not in known]:
                    integrands, scaler = [remainder.function for remainder in group], scaling.Scaler(x)
                    parts = [part for integrand in integrands for part in scaler.scaled(integrand)[::-1]]
                    terms, show = f"{name}_terms{len(functions)}", self._printer("np", inputs)
                    header = self._signature(terms, [*known, scaling.ANCHOR, scaling.OFFSET], "Array")
                    functions.append("\n".join([header, *self._statements(parts, show)]))
                    places = [
                        scaling.Scaler().plain(cut) for cut in (*ends, *landmarks(sp.Tuple(*integrands), x))
                    ]
                    cuts = ", ".join(show(place.xreplace(self._names)) for place in places)
                    columns = ", ".join(str(self._names[value]) for value in known)
                    for remainder in group:
                        self._names.setdefault(
                            remainder, self._fresh(f"total{len(self._names)}", sp.Symbol("t"))
                        )
                    results = "".join(f"{self._names[remainder]}, " for remainder in group)
                    call = f"totals({terms}, {len(group)}, [{cuts}], [{columns}], discrete={kind is sp.Sum})"
                    lines.append(f"    ({results.strip()}) = {call}")
                    known.extend(group)

        write_totals(entries)
        header, *statements = self.quick(name, entries, inputs, "np").split("\n")
        return "\n\n\n".join([*functions, "\n".join([header, *lines, *statements])])


_MPMATH = ("besseli", "besselk", "binomial", "cot", "coth", "sech", "csch", "erfinv", "zeta")


def _is_reciprocal(node: sp.Basic) -> bool:
    return isinstance(node, sp.Pow) and node.base.is_Symbol and node.exp.is_Integer
