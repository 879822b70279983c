"""Formulas, given as text, numbers or SymPy objects, over declared symbols."""

import math
import numbers
from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp
from sympy.core.function import AppliedUndef

from ..errors import InputError
from .limits import number
from .names import spelling
from .parser import Parser
from .tokens import undeclared

Formula = str | float | sp.Basic
Names = Mapping[str, sp.Expr]


def read_formula(formula: Formula, names: Names) -> sp.Expr:
    """One expression, in which each name stands for its entry in `names`.

    >>> read_formula("0.5λ e^(-λ|x|)", {"lambda": sp.Symbol("rate"), "x": sp.Symbol("x")})
    rate*exp(-rate*Abs(x))/2
    """
    if isinstance(formula, str):
        parser = Parser(formula, names)
        expression = parser.expression()
        parser.finish()
    elif isinstance(formula, sp.Expr):
        expression = _adopt(formula, names)
    elif isinstance(formula, numbers.Rational):
        expression = sp.Rational(int(formula.numerator), int(formula.denominator))
    elif isinstance(formula, numbers.Real):
        value = float(formula)
        expression = number(repr(value)) if math.isfinite(value) else sp.Float(value)
    else:
        raise InputError(f"A {type(formula).__name__} is not a formula; give text or a SymPy expression.")
    return _defined(expression)


def read_array(array: Any, names: Names, rank: int, size: int) -> sp.ImmutableDenseNDimArray:
    """An array with `rank` axes of length `size`, from text, nested lists, a Matrix or an Array."""
    if isinstance(array, str):
        parser = Parser(array, names)
        array = parser.array(rank)
        parser.finish()

    def flatten(rows: Any, depth: int) -> list[sp.Expr]:
        if depth == 0:
            return [read_formula(rows, names)]
        rows = rows.tolist() if hasattr(rows, "tolist") else rows
        if isinstance(rows, str) or not isinstance(rows, Sequence) or len(rows) != size:
            shape = "×".join([str(size)] * rank)
            raise InputError(f"Expected a {shape} array for {size} parameter(s); give one row for each.")
        return [entry for row in rows for entry in flatten(row, depth - 1)]

    return sp.ImmutableDenseNDimArray(flatten(array, rank), (size,) * rank)


def _adopt(expression: sp.Expr, names: Names) -> sp.Expr:
    for call in expression.atoms(AppliedUndef):
        raise InputError(f"The function {call.func} is not defined; write out its formula.")
    replacements: dict[sp.Basic, sp.Expr] = {
        decimal: number(str(decimal)) for decimal in expression.atoms(sp.Float)
    }
    for symbol in sorted(expression.free_symbols, key=str):
        if symbol in names.values():
            continue
        if spelling(str(symbol)) not in names:
            raise undeclared(str(symbol), names)
        replacements[symbol] = names[spelling(str(symbol))]
    return expression.xreplace(replacements)


def _defined(expression: sp.Expr) -> sp.Expr:
    if expression.has(sp.nan, sp.zoo, sp.I):
        raise InputError(
            f"The formula comes to {expression}, which is not a real number; "
            "look for a division by zero, or a root or logarithm of a negative number."
        )
    return expression
