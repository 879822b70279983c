"""What several test files share."""

import re
from functools import cache

import numpy as np
import sympy as sp
from fisherlab.geometry import Metric, families
from fisherlab.numeric import compile_metric

REAL, POSITIVE, UNIT, COUNTS = "(-oo, oo)", "(0, oo)", "(0, 1)", "{0, 1, ...}"

family = cache(families.named)


@cache
def compiled(name):
    return compile_metric(family(name).fisher())


def by_quadrature(model):
    """The compiled metric with every entry left as an integral."""
    (law,) = model.independent_laws
    entries = sp.Matrix([[law.remainder((a, b)) for a in law.scores] for b in law.scores])
    return compile_metric(Metric.derived(entries, model, model.total_masses()))


def at(expression, **values):
    """A formula, matrix or array at named values, by SymPy's own evalf."""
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


def assert_refused(outcome, message):
    status, out, err = outcome
    assert (status, out) == (2, "")
    assert re.fullmatch(f"error: .*{message}.*\n", err)
