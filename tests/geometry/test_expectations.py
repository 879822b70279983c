import math

import mpmath
import numpy as np
import pytest
import scipy.stats
import sympy as sp
from fisherlab.geometry import Family, InputError, VonMisesFisher
from helpers import POSITIVE, REAL, UNIT, at, family, same
from hypothesis import given, settings
from hypothesis import strategies as st

LAWS = {
    "normal": ({"mu": -0.4, "sigma": 1.3}, scipy.stats.norm(-0.4, 1.3)),
    "gamma": ({"k": 3.5, "theta": 0.7}, scipy.stats.gamma(3.5, scale=0.7)),
    "beta": ({"a": 3.5, "b": 1.5}, scipy.stats.beta(3.5, 1.5)),
    "weibull": ({"k": 2.7, "s": 1.3}, scipy.stats.weibull_min(2.7, scale=1.3)),
    "lognormal": ({"mu": 0.2, "sigma": 0.4}, scipy.stats.lognorm(0.4, scale=math.exp(0.2))),
    "lomax": ({"a": 9.5, "s": 1.3}, scipy.stats.lomax(9.5, scale=1.3)),
    "laplace": ({"mu": -0.4, "b": 1.3}, scipy.stats.laplace(-0.4, 1.3)),
    "gumbel": ({"mu": 0.3, "b": 1.3}, scipy.stats.gumbel_r(0.3, 1.3)),
    "inverse_gaussian": ({"mu": 1.5, "lam": 3}, scipy.stats.invgauss(0.5, scale=3)),
    "von_mises": ({"mu": 0, "kappa": 2}, scipy.stats.vonmises(2)),
    "poisson": ({"r": 2.5}, scipy.stats.poisson(2.5)),
    "geometric": ({"p": 0.7}, scipy.stats.geom(0.7)),
    "negative_binomial": ({"r": 2.5, "p": 0.6}, scipy.stats.nbinom(2.5, 0.6)),
    "binomial": ({"n": 7, "p": 0.3}, scipy.stats.binom(7, 0.3)),
}


@settings(max_examples=30)
@given(
    st.sampled_from(["gamma", "beta", "weibull", "lognormal"]),
    st.fractions(0, 3, max_denominator=3),
    st.integers(0, 3),
)
def test_powers_and_logarithms(name, power, logs):
    point, law = LAWS[name]
    found = family(name).expectation(f"x^({power}) ln(x)^{logs}")
    assert not found.has(sp.Integral)
    expected = law.expect(lambda x: x ** float(power) * math.log(x) ** logs)
    assert at(found, **point) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "text", "function"),
    [
        ("normal", "|x|", abs),
        ("normal", "max(x, 0)^2", lambda x: max(x, 0) ** 2),
        ("normal", "x sin(2x)", lambda x: x * math.sin(2 * x)),
        ("laplace", "|x|", abs),
        ("lomax", "x^2 ln(1 + x/s)", lambda x: x**2 * math.log(1 + x / 1.3)),
        ("gumbel", "x^2", lambda x: x**2),
        ("inverse_gaussian", "x^3 + 1/x^2", lambda x: x**3 + x**-2),
        ("von_mises", "cos(3x)", lambda x: math.cos(3 * x)),
        ("poisson", "x^4", lambda x: x**4),
        ("poisson", "1/(x + 1)", lambda x: 1 / (x + 1)),
        ("geometric", "x 2^(-x)", lambda x: x * 2.0**-x),
        ("negative_binomial", "x^3", lambda x: x**3),
        ("binomial", "x 3^x", lambda x: x * 3.0**x),
    ],
)
def test_other_functions(name, text, function):
    point, law = LAWS[name]
    found = family(name).expectation(text)
    assert not found.has(sp.Integral, sp.Sum)
    with np.errstate(over="ignore"):
        assert at(found, **point) == pytest.approx(law.expect(function), rel=1e-6)


@pytest.mark.parametrize(
    ("name", "text", "formula", "condition", "otherwise"),
    [
        ("lomax", "x", "s/(a - 1)", "a > 1", sp.oo),
        ("inverse_gamma", "x^2", "b**2/((a - 1)*(a - 2))", "a > 2", sp.oo),
        ("student_t", "x", "mu", "nu > 1", sp.nan),
        ("student_t", "(x - mu)^2", "nu*s**2/(nu - 2)", "nu > 2", sp.oo),
        ("beta", "-1/x", "-(a + b - 1)/(a - 1)", "a > 1", -sp.oo),
        ("gamma", "exp(x)", "(1 - theta)**(-k)", "theta < 1", sp.oo),
        ("geometric", "2^x", "2*p/(2*p - 1)", "p > 1/2", sp.oo),
    ],
)
def test_divergent_moments_are_not_continued(name, text, formula, condition, otherwise):
    finite, rest = family(name).expectation(text).args
    assert same(finite.expr, formula)
    assert str(finite.cond) == condition
    assert rest.expr is otherwise


def test_moments_that_never_exist():
    assert family("cauchy").expectation("x") is sp.nan
    assert family("cauchy").expectation("x^2") is sp.oo
    assert family("exponential").expectation("1/x") is sp.oo


def test_the_integral_that_sympy_gets_wrong():
    power = Family("a x^(a-1)", UNIT, {"a": POSITIVE})
    assert at(power.expectation("sqrt(1-x) ln(1-x)"), a=1) == pytest.approx(-4 / 9, rel=1e-14)


def test_generating_function():
    assert same(family("normal").expectation("exp(t x)", {"t": REAL}), "exp(mu*t + sigma**2*t**2/2)")


def test_divergences():
    normal = family("normal")
    assert same(normal.kl(), "log(sigma_q/sigma) + (sigma**2 + (mu - mu_q)**2)/(2*sigma_q**2) - 1/2")
    assert same(family("laplace").kl(), "log(b_q/b) + (b*exp(-Abs(mu - mu_q)/b) + Abs(mu - mu_q))/b_q - 1")
    assert at(family("categorical(3)").kl({"p1": "1/3", "p2": "1/3"}), p1=0.5, p2=0.2) == pytest.approx(
        scipy.stats.entropy([0.5, 0.2, 0.3], [1, 1, 1])
    )
    with pytest.raises(InputError, match="outside its range"):
        normal.kl({"sigma": -1})


@pytest.mark.parametrize(
    ("name", "curve"), [("weibull", {"k": "k + t", "s": "s exp(t^2 - t)"}), ("beta", {"a": "2 + sin(t)"})]
)
def test_kl_series_is_the_series_of_kl(name, curve):
    model = family(name)
    series = model.kl_series(curve, 4)
    point = {"k": 1.5, "s": 0.7, "b": 1.2}
    with mpmath.workdps(30):
        along = {
            "weibull": lambda t: (1.5 + t, 0.7 * mpmath.exp(t * t - t)),
            "beta": lambda t: (2 + mpmath.sin(t), 1.2),
        }[name]
        kl = sp.lambdify(
            [*model.coordinates, *(sp.Symbol(f"{c}_q", positive=True) for c in model.coordinates)],
            model.kl(),
            "mpmath",
        )
        expected = mpmath.taylor(lambda t: kl(*map(mpmath.mpf, along(0)), *along(t)), 0, 4)
    (t,) = (symbol for symbol in series.free_symbols if symbol.name == "t")
    assert [at(series.coeff(t, n), **point) for n in range(5)] == pytest.approx(
        list(map(float, expected)), abs=1e-10
    )


def test_kl_series_stops_at_a_kink():
    assert same(family("laplace").kl_series({"mu": "mu + t"}, 2), "t**2/(2*b**2)")
    with pytest.raises(InputError, match="not smooth"):
        family("laplace").kl_series({"mu": "mu + t"}, 3)


def test_von_mises_fisher_in_symbolic_dimension():
    vmf = VonMisesFisher("n")
    assert at(vmf.mean_resultant(), n=4096, kappa=1000) == pytest.approx(0.231106716788307, rel=1e-13)
    assert at(vmf.concentration_information(), n=768, kappa=10) == pytest.approx(
        0.0013014231508469, rel=1e-12
    )
    assert at(sp.log(vmf.normalizer()), n=128, kappa=1.7261) == pytest.approx(127.04181920195, rel=1e-13)
    assert at(vmf.moment(1, 1, along_first_axis=True), n=3, kappa=2) == pytest.approx(
        0.4626852792725, rel=1e-12
    )
    assert at(vmf.small_sphere(), n=3, kappa=2, a=0.6) == pytest.approx(0.64 * 1.074629441455, rel=1e-12)


@pytest.mark.parametrize("n", [2, 3, 4])
def test_von_mises_fisher_agrees_with_the_derived_family(n):
    vmf, derived = VonMisesFisher(n), family(f"von_mises_fisher({n})")
    point = {"kappa": 2, "mu_theta1": 0.7, "mu_theta2": 1.9, "mu_phi": -1}
    other = {"kappa_q": 3.5, "mu_theta1_q": 1.1, "mu_theta2_q": 0.4, "mu_phi_q": 2}
    direction = sp.Matrix(derived.parameters.embeddings[0].components)
    mu = sp.Matrix(at(direction, **point))

    def value(formula):
        return at(formula.subs(vmf.mu, mu).doit(), kappa=2)

    assert value(vmf.moment(1, 1, 2)) == pytest.approx(at(derived.expectation("x1^2 x2"), **point))
    for chart, ambient in (
        (vmf.kappa * direction, vmf.natural_fisher()),
        (sp.Matrix([vmf.kappa, *direction]), vmf.fisher()),
    ):
        jacobian = at(chart.jacobian(derived.coordinates), **point)
        expected = jacobian.T @ value(ambient.as_explicit()) @ jacobian
        assert at(derived.fisher().matrix, **point) == pytest.approx(expected, abs=1e-12)
    cosine = at(direction, **point).T @ at(direction, **{name[:-2]: v for name, v in other.items()})
    assert at(derived.kl(), **point, **other) == pytest.approx(
        at(vmf.kl(), kappa=2, kappa_q=3.5, cosine=cosine.item())
    )
