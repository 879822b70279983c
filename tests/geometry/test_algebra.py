import mpmath
import pytest
import sympy as sp
from fisherlab.geometry.algebra.calculus import derivative
from fisherlab.geometry.algebra.field import tidy
from fisherlab.geometry.algebra.signs import signs
from fisherlab.geometry.reading.formulas import read_formula
from fisherlab.geometry.reading.ranges import declare, names_in
from helpers import POSITIVE, REAL, UNIT
from hypothesis import given, settings
from hypothesis import strategies as st

DOMAIN = declare({"a": POSITIVE, "m": REAL, "p": UNIT, "q": "(0, 1-p)", "r": "(-1, 1)", "t": "(0, pi)"})
a, m, p, q, r, t = DOMAIN.symbols
POINTS = [[mpmath.mpf(float(value)) for value in point.values()] for point in DOMAIN.samples(4)]


def read(text):
    return read_formula(text, names_in(DOMAIN))


def _combine(parts):
    pairs = st.tuples(parts, parts)
    return st.one_of(
        pairs.map(lambda e: e[0] + e[1]),
        pairs.map(lambda e: e[0] - e[1]),
        pairs.map(lambda e: e[0] * e[1]),
        pairs.map(lambda e: e[0] / (1 + e[1] ** 2)),
        parts.map(lambda e: sp.sqrt(e**2 * (1 - p))),
        parts.map(lambda e: (a + e**2) ** (m / 2)),
        parts.map(lambda e: sp.log(p * (1 - r) * (q + e**2))),
        parts.map(lambda e: sp.cos(2 * t + e)),
        parts.map(lambda e: sp.tanh(e) * sp.exp(-(e**2))),
    )


LEAVES = "m; r; 1-p-q; p^a; 2^m; gamma(a+2); gamma(a-1); polygamma(1, a+1); besseli(a+2, p); besselk(3/2, a); sin(t)"
expressions = st.recursive(
    st.sampled_from([read(leaf) for leaf in LEAVES.split(";")]), _combine, max_leaves=4
)


@settings(max_examples=120)
@given(expressions)
def test_tidying_keeps_the_value_and_signs_are_safe(expression):
    before, after = (sp.lambdify(DOMAIN.symbols, e, "mpmath") for e in (expression, tidy(expression, DOMAIN)))
    for point in POINTS:
        with mpmath.workdps(90):
            value = float(before(*point))
            assert float(after(*point)) == pytest.approx(value, rel=1e-12, abs=1e-25)
        assert abs(value) < 1e-25 or (1 if value > 0 else -1) in signs(expression, DOMAIN)


@given(expressions, st.sampled_from([1, 3, 4, 5]))
def test_derivatives_match_differences(expression, index):
    function, slope = (
        sp.lambdify(DOMAIN.symbols, e, "mpmath")
        for e in (expression, derivative(expression, DOMAIN.symbols[index]))
    )
    with mpmath.workdps(30):
        expected = mpmath.diff(function, POINTS[1], [int(i == index) for i in range(6)])
        assert float(slope(*POINTS[1])) == pytest.approx(float(expected), rel=1e-9, abs=1e-15)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("sqrt(1 - (2p/(1+p^2))^2) (1 + p^2)", "1 - p^2"),
        ("sqrt(m^2)", "|m|"),
        ("polygamma(1, 2)", "pi^2/6 - 1"),
        ("gamma((a+1)/2)/gamma((a+3)/2)", "2/(a + 1)"),
        ("besselk(a+1, p) - besselk(a-1, p)", "2a besselk(a, p)/p"),
        ("(1-p)^(a-1) (p/(1-p))^a", "p^a/(1 - p)"),
        ("sin(t)^2 + cos(t)^2", "1"),
    ],
)
def test_identities_are_applied(text, expected):
    assert tidy(read(text), DOMAIN) == read(expected)
