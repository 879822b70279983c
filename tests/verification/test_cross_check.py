import inspect

import pytest
from fisherlab.geometry import Family, Metric, families
from fisherlab.verification import cross_check
from helpers import COUNTS, POSITIVE, REAL, UNIT, family

SIZED = ["binomial", "categorical(10)", "multinomial(3)", "dirichlet(3)", "diagonal_normal(3)"]
SIZED += ["multivariate_normal(2)", "von_mises_fisher(3)"]
PLAIN = [name for name, build in families.CATALOGUE.items() if not inspect.signature(build).parameters]


def test_the_list_covers_the_catalogue():
    assert {name.partition("(")[0] for name in PLAIN + SIZED} == set(families.CATALOGUE)


@pytest.mark.parametrize("name", PLAIN + SIZED)
def test_catalogue(name):
    verdict = cross_check(family(name))
    assert verdict
    assert verdict.error < 1e-10


@pytest.mark.parametrize(
    ("density", "support", "parameters"),
    [
        ("p (1-p) exp(-((x-m)(2p-1) + |x-m|)/(2s))/s", REAL, {"m": REAL, "s": POSITIVE, "p": UNIT}),
        ("Piecewise((exp(-(x-m)^2/a^2), x < m), (exp(-(x-m)^2), True))", REAL, {"m": REAL, "a": POSITIVE}),
        ("exp(-|x-m|) + w exp(-(x-m)^2)", REAL, {"m": REAL, "w": POSITIVE}),
        ("x^(p-1) exp(-(a x + 1/x))", POSITIVE, {"p": REAL, "a": POSITIVE}),
        ("exp(-(x-m)^2/s)", POSITIVE, {"m": REAL, "s": POSITIVE}),
        ("1 + 2r cos(x-m)", "(0, 2pi)", {"m": "circle", "r": "(0, 1/2)"}),
        ("x^(a-1) (1-x^a)", UNIT, {"a": POSITIVE}),
        ("sin(x)^a", "(0, pi)", {"a": POSITIVE}),
        ("(1 + cos(x-m))^s", "circle", {"m": "circle", "s": "(1, oo)"}),
        ("exp(b x - a sqrt(1 + x^2))", REAL, {"a": POSITIVE, "b": "(-a, a)"}),
        ("x^a exp(-|x-b|)", POSITIVE, {"a": POSITIVE, "b": POSITIVE}),
        ("exp(m sin(x) + a cos(x-m))", "circle", {"m": REAL, "a": POSITIVE}),
        ("1 + a x", "(-1, 1)", {"a": "(-1, 1)"}),
        ("x^(-s)", "{1, 2, ...}", {"s": "(1, oo)"}),
        ("r^x/(x!)^v", COUNTS, {"r": POSITIVE, "v": "(1, oo)"}),
        ("Piecewise((w, x == 0), (r^x/x!, True))", COUNTS, {"w": POSITIVE, "r": POSITIVE}),
        ("p^|x|", "{..., -1, 0, 1, ...}", {"p": UNIT}),
        ("exp(t x)", "{-1, 1, 2.5}", {"t": REAL}),
        ("binomial(6, x) B(x + a, 6 - x + b)", "{0, ..., 6}", {"a": POSITIVE, "b": POSITIVE}),
    ],
)
def test_densities_outside_the_catalogue(density, support, parameters):
    assert cross_check(Family(density, support, parameters, normalize=True))


def test_a_wrong_metric_is_refuted_with_a_point():
    claim = Metric("[[1/sigma^2, 0], [0, 2.0001/sigma^2]]", {"mu": REAL, "sigma": POSITIVE})
    verdict = cross_check(family("normal"), claim)
    assert not verdict
    assert verdict.status == "refuted"
    assert verdict.counterexample.entry == ("sigma", "sigma")
    assert verdict.counterexample.actual == pytest.approx(2 / verdict.counterexample.point["sigma"] ** 2)


def test_what_cannot_be_checked_is_undecided():
    verdict = cross_check(family("dirichlet(5)"))
    assert (bool(verdict), verdict.status) == (False, "undecided")
