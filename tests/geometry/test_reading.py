import contextlib

import pytest
import sympy as sp
from fisherlab.geometry import Family, InputError
from fisherlab.geometry.reading.formulas import read_formula
from fisherlab.geometry.reading.ranges import declare
from helpers import POSITIVE
from hypothesis import given, settings
from hypothesis import strategies as st

NAMES = {
    n: sp.Symbol(n, positive=True) for n in ["x", "a", "b", "lambda", "beta", "gamma", "E", "I", "N", "S"]
}
NAMES |= {"mu": sp.Symbol("mu", real=True), "sigma1": sp.Symbol("sigma1", positive=True)}
x, a, b, lam, beta, gamma, E, I, N, S, mu, sigma = NAMES.values()  # noqa: E741


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("2x^2 - x**3", 2 * x**2 - x**3),
        ("-x^2", -(x**2)),
        ("2^3^2", 512),
        ("x^-a", x**-a),
        ("a/b/x", a / b / x),
        ("a/b*x", a * x / b),
        ("ln(x) log(x, 2)", sp.log(x) ** 2 / sp.log(2)),
        ("|x - mu|", abs(x - mu)),
        ("||mu| - 1| + 2|mu||a - b|", abs(abs(mu) - 1) + 2 * abs(mu) * abs(a - b)),
        ("0.1 + .5 + 2.5e-3x", sp.Rational(3, 5) + x / 400),
        ("λe^(−λx)", lam * sp.exp(-lam * x)),
        ("(x−μ)²/(2σ₁²)", (x - mu) ** 2 / (2 * sigma**2)),
        ("√(2π)·Γ(a) x⁻¹", sp.sqrt(2 * sp.pi) * sp.gamma(a) / x),
        ("gamma*gamma(gamma)", gamma * sp.gamma(gamma)),
        ("beta(beta, a) beta(x + 1)", sp.beta(beta, a) * beta * (x + 1)),
        ("γ(x + 1)", gamma * (x + 1)),
        ("E^I N S", E**I * N * S),
        ("x^{a-1}[1 + x]", x ** (a - 1) * (1 + x)),
        ("x^a(1-x)^b", x**a * (1 - x) ** b),
        ("1/(2b) x 2^a", x * 2**a / (2 * b)),
        ("1/sqrt(a) exp(x)", sp.exp(x) / sp.sqrt(a)),
        ("a^x/x!", a**x / sp.factorial(x)),
        ("exp(-ax)\n", sp.exp(-a * x)),
        ("Piecewise((a, x < 1), (b, True))", sp.Piecewise((a, x < 1), (b, True))),
    ],
)
def test_reads_what_people_type(text, expected):
    assert read_formula(text, NAMES) == expected


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("1/2a^2", "add brackets"),
        ("a/b(x + 1)", "add brackets"),
        ("1/sqrt(2pi) a", "add brackets"),
        ("e^-ax", "add brackets"),
        ("e^2x", "add brackets"),
        ("√2π", "add brackets"),
        ("gamma (x + 1)", "reads two ways"),
        ("x 2", "operator is missing"),
        ("lamda x", "did you mean lambda"),
        ("ln x", r"write ln\(...\)"),
        ("(x + 1", r"Expected '\)'"),
        ("x +", "Expected a number"),
        ("", "empty formula"),
        ("0,5x", "Unexpected ','"),
        ("exp(x, 2)", "takes 1 argument"),
        ("1/0", "division by zero"),
        ("9**9**9", "limit"),
        ("(2x)^99999", "limit"),
        ("2^(10^9 + x)", "limit"),
        ("1e999999999", "limit"),
        ("(10^9)!", "limit"),
        ("exp(exp(exp(99)))", "limit"),
        ("polygamma(9999, 9999)", "limit"),
        ("(" * 200 + "x" + ")" * 200, "nested"),
        ("x^" * 200 + "x", "nested"),
        ("x+" * 9000 + "x", "characters"),
    ],
    ids=lambda value: value[:20],
)
def test_refuses_with_the_cause(text, message):
    with pytest.raises(InputError, match=message):
        read_formula(text, NAMES)


def test_text_is_never_run(tmp_path):
    target = tmp_path / "ran"
    for text in (f"__import__('pathlib').Path('{target}').touch()", "x.__class__", "eval(x)", "lambda: 1"):
        with pytest.raises(InputError):
            read_formula(text, NAMES)
    assert not target.exists()


def _combine(parts):
    pairs = st.tuples(parts, parts)
    return st.one_of(
        pairs.map(lambda p: p[0] + p[1]),
        pairs.map(lambda p: p[0] * p[1]),
        pairs.map(lambda p: p[0] / p[1]),
        st.tuples(parts, st.sampled_from([a, -b, sp.S.Half, sp.S(-2)])).map(lambda p: p[0] ** p[1]),
        parts.map(lambda p: sp.log(1 + p)),
        parts.map(lambda p: sp.gamma(p + a)),
        parts.map(lambda p: sp.exp(-p * x)),
    )


@given(
    st.recursive(st.sampled_from([x, a, lam, gamma, I, S, sp.pi, sp.Rational(3, 7)]), _combine, max_leaves=8)
)
def test_printed_formulas_read_back(expression):
    point = {symbol: sp.Rational(3 + i, 7) for i, symbol in enumerate(NAMES.values())}
    again = read_formula(str(expression), NAMES)
    assert float(again.subs(point)) == pytest.approx(float(expression.subs(point)), rel=1e-12)


PIECES = [
    *"()[]{}|+-*/^!,.√²< ",
    "x",
    "a",
    "2",
    "0",
    "99",
    "e",
    "oo",
    "exp",
    "gamma",
    "Piecewise",
    "max",
    "zeta",
]


@settings(max_examples=1500)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join) | st.text(max_size=8))
def test_any_text_is_read_or_refused(text):
    with contextlib.suppress(InputError):
        assert isinstance(read_formula(text, NAMES), sp.Expr)


def test_symbols_are_matched_by_name():
    r, y = sp.symbols("r x")
    found = Family(r * sp.exp(-1.0 * r * y), sp.Interval(0, sp.oo), {r: (0, float("inf"))})
    assert found.fisher().matrix[0, 0] == found.coordinates[0] ** -2


@pytest.mark.parametrize(
    "text", ["(0, oo)", "[0, 1)", "{0, 1, ...}", "{0, ..., 12}", "{-1, 1}", "{..., -1, 0, 1, ...}", "circle"]
)
def test_ranges_print_as_typed(text):
    assert str(*declare({"a": text}).ranges.values()) == text


@pytest.mark.parametrize(
    ("declarations", "message"),
    [
        ({"a": "(1, 0)"}, "empty"),
        ({"a": "positive"}, "not a range"),
        ({"a": "(0, 1, 2)"}, "two ends"),
        ({"a": "{0, 2, ...}"}, "consecutive"),
        ({"a": "(0, b)", "b": POSITIVE}, "Undeclared symbol 'b'"),
        ({"μ": POSITIVE, "mu": POSITIVE}, "twice"),
        ({"a b": POSITIVE}, "cannot be a name"),
        (["a"], "dict"),
    ],
)
def test_bad_declarations(declarations, message):
    with pytest.raises(InputError, match=message):
        declare(declarations)
