"""The language of claims: formulas, with matrices, expectations, derivatives, integrals and abbreviations."""

import re
from collections.abc import Callable, Iterator, Mapping
from functools import reduce
from typing import Any

import numpy as np
import sympy as sp

from ...geometry import Family, InputError
from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.domain import Domain
from ...geometry.reading.formulas import read_formula
from ...geometry.reading.names import CONSTANTS, spelling
from ...geometry.reading.parser import Parser
from ...geometry.reading.ranges import names_in
from ...geometry.reading.tokens import normalise
from ..oracle.formulas import Formulas, Mean, Slope, as_formulas, each, outermost

#: A name, with the function of arrays that it calls and the numbers of arguments that it takes.
Operations = Mapping[str, tuple[Callable[..., Any], range]]

_CLOSERS = {"(": ")", "[": "]"}
_BOUND = re.compile(r",\s*\(\s*([^\W\d]\w*)\s*,")
_MOST_ROWS_SOLVED = 6


def _square(array: Formulas) -> sp.Matrix:
    if array.size > 1 and (array.ndim != 2 or len(array) != len(array.T) or len(array) > _MOST_ROWS_SOLVED):
        raise InputError(
            f"That needs a square matrix of up to {_MOST_ROWS_SOLVED} rows, not shape {array.shape}."
        )
    return sp.Matrix(np.atleast_2d(array).tolist())


def _scalar(array: Formulas) -> sp.Expr:
    if array.size != 1:
        raise InputError(
            f"An array of shape {array.shape} stands where one formula should; check the commas."
        )
    return array.item()


def _variable(array: Formulas) -> sp.Symbol:
    if not isinstance(symbol := _scalar(array), sp.Symbol):
        raise InputError(f"{symbol} is not a variable; name a parameter or a constant there.")
    return symbol


def _diff(array: Formulas, *symbols: Formulas) -> Formulas:
    return each(lambda entry: Slope.of(entry, map(_variable, symbols)), array)


def _remainder(kind: Any) -> Callable[..., sp.Expr]:
    def build(body: Formulas, *limits: Formulas) -> sp.Expr:
        if any(limit.shape != (3,) for limit in limits):
            raise InputError(f"Give each variable with both its ends, as in {kind.__name__}(f, (k, 0, oo)).")
        for limit in limits:
            # SymPy has already simplified the body by what it knows of the variable.
            known, low, high = _variable(limit[:1]), *limit[1:]
            signed = (known.is_nonnegative and not low.is_nonnegative) or (
                known.is_nonpositive and not high.is_nonpositive
            )
            if signed or (known.is_integer and kind is sp.Integral):
                raise InputError(
                    f"{known} is declared with another range; give the {kind.__name__} a new variable."
                )
        return kind(_scalar(body), *map(tuple, limits))

    return build


def _covariance(left: Formulas, right: Formulas) -> Formulas:
    centred = [each(lambda entry: entry - Mean(entry), array) for array in (left, right)]
    return each(Mean, as_formulas(np.multiply.outer(*centred)))


_ONE, _SEVERAL = range(1, 2), range(2, 9)
OPERATIONS: Operations = {
    "E": (lambda array: each(Mean, array), _ONE),
    "Var": (lambda array: _covariance(array, array), _ONE),
    "Cov": (_covariance, range(2, 3)),
    "diff": (_diff, _SEVERAL),
    "jacobian": (lambda f, x: np.stack([_diff(f, as_formulas(s)) for s in x.flat], -1), range(2, 3)),
    "Integral": (_remainder(sp.Integral), _SEVERAL),
    "Sum": (_remainder(sp.Sum), _SEVERAL),
    "diag": (lambda *entries: sp.diag(*map(_scalar, entries)), range(1, 65)),
    "Matrix": (lambda rows: rows, _ONE),
    "transpose": (np.transpose, _ONE),
    "det": (lambda array: _square(array).det(method="laplace"), _ONE),
    "trace": (lambda array: _square(array).trace(), _ONE),
}


class Scope(Mapping[str, sp.Expr]):
    """What a claim may name. An abbreviation in `definitions` is read when it is first used.

    >>> from fisherlab.geometry.reading.ranges import declare
    >>> Scope(declare({"s": "(0, oo)"}), definitions={"v": "s^2"}).read("diag(1, 2)/v").tolist()
    [[s**(-2), 0], [0, 2/s**2]]
    """

    def __init__(
        self,
        domain: Domain,
        family: Family | None = None,
        definitions: Mapping[Any, Any] | None = None,
        operations: Operations = OPERATIONS,
    ) -> None:
        self.domain, self.family, self.operations = domain, family, operations
        self._names: dict[str, Any] = names_in(domain + family.support if family else domain)
        self._pending: dict[str, Any] = {
            spelling(str(name)): text for name, text in (definitions or {}).items()
        }
        self.defined, self._clashes = set(self._pending), self._pending.keys() & self._names.keys()
        if family is not None:
            self._names = {"p": family.density, "l": sp.log(family.density)} | self._names
            self._names = {name: value for name, value in self._names.items() if name not in self.defined}
        self._held: dict[sp.Basic, Any] = {}

    def __iter__(self) -> Iterator[str]:
        return iter({**self._names, **self._pending})

    def __len__(self) -> int:
        return len({**self._names, **self._pending})

    def __contains__(self, name: object) -> bool:
        return name in self._names or name in self._pending

    def __getitem__(self, name: str) -> sp.Expr:
        if name in self._clashes:
            raise InputError(f"'{name}' is both a symbol and a definition; rename the definition.")
        if name not in self._names:
            text, self._pending[name] = self._pending[name], None
            if text is None:
                raise InputError(f"The definition of {name} uses {name} itself; write it out.")
            try:
                self._names[name] = self.parsed(text)
            except InputError as error:
                raise InputError(f"In the definition of {name}: {error}") from None
        return self.hold(self._names[name])

    def hold(self, value: Any) -> sp.Expr:
        """An expression that stands for the value. An array's stand-in keeps its place in a product."""
        if isinstance(value, np.ndarray | sp.MatrixBase):
            value = as_formulas(value)
            value = value.item() if value.size == 1 else value
        if isinstance(value, sp.Expr):
            return value
        self._held[stand_in := sp.Dummy(commutative=False)] = value
        return stand_in

    def released(self, formula: sp.Expr) -> Any:
        """The array that an expression in stand-ins comes to. Products of arrays are matrix products."""
        if formula in self._held or not formula.has(*self._held):
            return self._held[formula] if formula in self._held else as_formulas(formula)
        parts = list(map(self.released, formula.args))
        if formula.is_Add:
            return reduce(_sum, parts)
        if formula.is_Mul:
            return reduce(_product, parts)
        if (
            formula.is_Pow
            and formula.exp.is_Integer
            and abs(formula.exp) < 9
            and isinstance(parts[0], np.ndarray)
        ):
            matrix = _square(parts[0])
            base = matrix if formula.exp > 0 else matrix.adjugate("laplace") / matrix.det(method="laplace")
            return reduce(_product, [as_formulas(base)] * abs(int(formula.exp)))
        raise InputError(f"{formula.func.__name__} takes no array; apply it to each entry.")

    def parsed(self, claim: Any) -> Any:
        if isinstance(claim, str):
            plain = normalise(claim, self)
            for name in _BOUND.findall(plain) if re.search("Integral|Sum", plain) else ():
                if spelling(name) not in self:
                    self._names[spelling(name)] = sp.Symbol(
                        name, **{"integer" if "Integral" not in plain else "real": True}
                    )
            parser = _ClaimParser(claim, self)
            formula = parser.expression()
            parser.finish()
            return self.released(formula)
        if isinstance(claim, sp.MatrixExpr):
            claim = claim.as_explicit()
        rows = claim.tolist() if hasattr(claim, "tolist") else claim
        if isinstance(rows, list | tuple):
            return _stacked([self.parsed(row) for row in rows])
        if isinstance(rows, bool):
            raise InputError(f"{rows} is not a formula; give text or a SymPy expression.")
        return as_formulas(_unevaluated(read_formula(rows, self)))

    def read(self, claim: Any) -> Formulas:
        """A claim given as text, LaTeX, a number, SymPy or nested lists, as an array of expressions."""
        return self.checked(self.parsed(claim))

    def checked(self, array: Formulas) -> Formulas:
        for entry in array.flat:
            read_formula(entry, {str(symbol): symbol for symbol in entry.free_symbols})
            if entry.has(Mean) and self.family is None:
                raise InputError("E[...] needs a family to take the mean under; give one.")
            outside = entry.xreplace({mean: sp.Dummy() for mean in outermost(entry, (Mean,))})
            if stray := {s for s in outside.free_symbols if not s.is_Dummy} - set(self.domain.symbols):
                raise InputError(
                    f"The claim depends on {min(map(str, stray))}, which is not a parameter or constant; "
                    "it may stand only inside E[...], or its own integral or sum."
                )
        return array


def _unevaluated(formula: sp.Expr) -> sp.Expr:
    """SymPy's inert derivatives as ours."""
    for part in formula.atoms(*REMAINDERS):
        if any(len(limit) != 3 for limit in part.limits):
            raise InputError(f"{part} has no ends; give both.")
    return formula.replace(
        lambda part: isinstance(part, sp.Derivative),
        lambda part: Slope.of(part.expr, part.variables),
    )


def _stacked(rows: list[Any]) -> Formulas:
    shapes = {getattr(row, "shape", None) for row in rows}
    if len(shapes) != 1 or None in shapes:
        raise InputError("The rows of an array are missing or differ in length; give them all in full.")
    return np.stack(rows)


def _sum(left: Any, right: Any) -> Any:
    if isinstance(left, np.ndarray) and isinstance(right, np.ndarray) and left.shape != right.shape:
        raise InputError(f"Arrays of shapes {left.shape} and {right.shape} have no sum; make them alike.")
    total = left + right
    return as_formulas(total) if isinstance(total, sp.Expr) else total


def _product(left: Any, right: Any) -> Any:
    if not (isinstance(left, np.ndarray) and isinstance(right, np.ndarray)):
        return left * right
    if left.ndim and right.ndim and left.shape[-1] != right.shape[0]:
        raise InputError(
            f"Arrays of shapes {left.shape} and {right.shape} have no product; check their order."
        )
    return as_formulas(np.tensordot(left, right, 1 if left.ndim and right.ndim else 0))


class _ClaimParser(Parser):
    def __init__(self, text: str, scope: Scope) -> None:
        self._scope, self.keywords = scope, scope.operations
        super().__init__(text, scope)

    def expression(self) -> sp.Expr:
        return self._scope.hold(self._scope.released(super().expression()))

    def _bracketed(self) -> list[Any]:
        closer = _CLOSERS[self.expect(*_CLOSERS)]
        parts = self.items(self.expression)
        self.expect(closer)
        return list(map(self._scope.released, parts))

    def _atom(self) -> sp.Expr:
        if self._next.text not in _CLOSERS:
            return super()._atom()
        parts = self._bracketed()
        return self._scope.hold(parts[0] if len(parts) == 1 else _stacked(parts))

    def _named(self) -> sp.Expr:
        name, following = self._next.text, [token.text for token in self._tokens[self._position + 1 :][:3]]
        if name in self._scope.operations and name not in self._scope and following[0] in _CLOSERS:
            function, counts = self._scope.operations[self._take().text]
            arguments = self._bracketed()
            if len(arguments) not in counts:
                raise self._error(f"{name} takes {counts[0]} argument(s), not {len(arguments)},")
            return self._scope.hold(function(*arguments))
        is_value = spelling(name) in self._scope.defined or (name in ("p", "l") and self._scope.family)
        if is_value and following[0] == "(" and following[2:] in ([")"], [","]) and name not in CONSTANTS:
            self._take()
            raise self._error(
                f"'{name}(...)' reads two ways", f"write {name} alone for its value, or {name}*(...)"
            )
        return super()._named()
