"""The oracle against known values, and the points at which it is asked."""

import ast
from pathlib import Path

import pytest
import sympy as sp
from fisherlab.geometry.algebra.domain import Domain
from fisherlab.geometry.reading.ranges import declare
from fisherlab.verification import oracle
from fisherlab.verification.crosschecks.registry import catalogue_subjects
from fisherlab.verification.judging.comparison import compare, effort_for
from fisherlab.verification.judging.notation import Scope
from fisherlab.verification.judging.sampling import contains, scattered
from fisherlab.verification.oracle.formulas import quantity_of
from fisherlab.verification.oracle.quantity import Method
from fisherlab.verification.oracle.tensors import score_moments
from helpers import POSITIVE, REAL, family
from hypothesis import given, settings
from hypothesis import strategies as st


def agrees(left, right):
    sides = (quantity_of(Scope(Domain()).read(text), Domain()) for text in (left, right))
    return compare(*sides, {}).status == "agree"


@pytest.mark.parametrize(
    ("left", "right"),
    [
        ("Integral((1-x)^(1e-5 - 1), (x, 0, 1))", "1e5"),
        ("Integral((1 - x^3)^(-0.9), (x, 0, 1))", "B(1/3, 0.1)/3"),
        ("Integral(exp(-((x - 1e6)/1e-6)^2), (x, -oo, oo))", "1e-6 sqrt(pi)"),
        ("Integral(exp(-1e6 (log(x) - 40)^2)/x, (x, 0, oo))", "sqrt(pi)/1000"),
        ("Integral(|sin(x)|, (x, 0, 3pi))", "6"),
        ("Integral(x^2, (x, 1, -2))", "-3"),
        ("Integral(1/x, (x, 1, oo))", "oo"),
        ("Sum(k^(-1.01), (k, 1, oo))", "zeta(1.01)"),
        ("Sum(exp(-50(k - 1000)^2), (k, -oo, oo))", "1 + 2exp(-50)"),
        ("Sum(0.99999^k, (k, 0, oo))", "1e5"),
        ("Sum(k^3, (k, 1, 100000))", "5000050000^2"),
        ("Sum((-1)^k/k!, (k, 0, oo))", "1/e"),
    ],
)
def test_hard_integrals_and_sums(left, right):
    assert agrees(left, right)


@settings(max_examples=8)
@given(st.floats(-3, 3), st.floats(-3, 3))
def test_beta_integrals_over_six_decades(p, q):
    domain = declare({"a": POSITIVE, "b": POSITIVE})
    texts = ("Integral(x^(a-1) (1-x)^(b-1), (x, 0, 1))", "B(a, b)")
    point = dict(zip(domain.symbols, (sp.Rational(10**p), sp.Rational(10**q)), strict=True))
    assert (
        compare(*(quantity_of(Scope(domain).read(text), domain) for text in texts), point).status == "agree"
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in catalogue_subjects() if "fisher('n')" not in name])
def test_the_catalogue_far_from_ordinary_values(name):
    model = catalogue_subjects()[name]()
    if model.fisher().closed_form:
        sides = quantity_of(model.fisher().matrix, model.domain), score_moments(model, 2)
        statuses = [compare(*sides, point).status for point, _ in scattered(model.domain, 3, 7)]
        assert "differ" not in statuses
        assert statuses.count("agree") >= 2


@pytest.mark.parametrize(
    "domain",
    [
        declare({"a": REAL, "b": "(a, oo)", "c": "(-oo, 3)", "n": "{2, 3, ...}", "k": "{0, ..., n}"}),
        declare({"p": "simplex(6)", "u": "sphere(3)", "r": "(1000, 1000.001)"}),
        family("multivariate_normal(3)").domain,
    ],
)
def test_every_sample_is_inside_the_domain(domain):
    assert all(contains(domain, point) for point, _ in effort_for(Method.BALLS).samples(domain, []))


def test_the_oracle_uses_none_of_the_engines_calculus():
    shared = {"Law", "REMAINDERS", "OrderDerivative", "ORDER_DERIVATIVES", "hidden_peaks"}
    for path in Path(oracle.__file__).parent.glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == 3:
                assert node.module.startswith("geometry"), path
                if node.module.split(".")[1:] not in (
                    [],
                    *(["algebra", m] for m in ("balls", "domain", "tape")),
                ):
                    assert {alias.name for alias in node.names} <= shared, path
