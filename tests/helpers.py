"""What several test files share. Values come from SymPy's own evalf, not from fisherlab."""

from functools import cache

import numpy as np
import sympy as sp
from fisherlab.geometry import families

REAL, POSITIVE, UNIT, COUNTS = "(-oo, oo)", "(0, oo)", "(0, 1)", "{0, 1, ...}"

family = cache(families.named)


def at(expression, **values):
    """A formula, matrix or array at named values, as floats."""
    if hasattr(expression, "tolist"):
        return np.array([at(entry, **values) for entry in sp.flatten(expression)]).reshape(expression.shape)
    point = {
        symbol: sp.Float(sp.Rational(str(values[symbol.name])), 70) for symbol in expression.free_symbols
    }
    return float(expression.subs(point).evalf(25))


def same(expression, text):
    """Whether SymPy itself finds a formula equal to the text."""
    names = {symbol.name: symbol for symbol in expression.free_symbols}
    return sp.simplify(expression - sp.parse_expr(text, names)) == 0
