"""Each kind of claim, true and false, against values from textbooks."""

import math

import pytest
import sympy as sp
from fisherlab import verification as v
from fisherlab.geometry import Connection, Family, Form, InputError, Metric, VonMisesFisher, families
from helpers import POSITIVE, REAL, family

VMF = VonMisesFisher("n")
A = {"definitions": {"A": "besseli(n/2, kappa)/besseli(n/2 - 1, kappa)"}}
SPHERE = Metric("[[1, 0], [0, sin(a)^2]]", {"a": "(0, pi)", "b": "circle"})
LOG_SCALE = ({"s": "exp(u)"}, {"mu": REAL, "u": REAL, "nu": POSITIVE})
NORMAL_DISTANCE = "sqrt(2) acosh(1 + ((mu - mu_q)^2/2 + (sigma - sigma_q)^2)/(2sigma sigma_q))"


def normal():
    return family("normal")


def softplus():
    return Family.from_log_partition("log(1 + e^t)", {"t": REAL})


KINDS = {
    "matrix": (lambda c: v.check_fisher(normal(), c), "diag(1, 2)/sigma^2"),
    "LaTeX": (lambda c: v.check_fisher(family("gamma"), c, entry="k, k"), r"\psi'(k)"),
    "product": (lambda c: v.check_fisher(family("diagonal_normal(2)"), c, entry=(3, 3)), "2/sigma_2^2"),
    "Dirichlet": (
        lambda c: v.check_fisher(family("dirichlet(4)"), c, entry=(0, 1)),
        "-trigamma(a1+a2+a3+a4)",
    ),
    "log-partition": (lambda c: v.check_fisher(softplus(), c), "e^t/(1 + e^t)^2"),
    "vMF metric": (lambda c: v.check_fisher(VMF, c, **A), "diag(1 - A^2 - (n-1) A/kappa, kappa A)"),
    "vMF moment": (lambda c: v.check_moment(VMF, [1, 2], c, **A), "(1 - n A/kappa) mu1 mu2"),
    "pullback": (lambda c: v.check_pullback(family("student_t"), *LOG_SCALE, c, entry="u,u"), "2nu/(nu+3)"),
    "symbols": (lambda c: v.check_christoffels(normal(), c, "a", entry=(1, 1, 1)), "-(1 + 2a)/sigma"),
    "lowered": (lambda c: v.check_christoffels(normal(), c, -1, True, entry=(0, 0, 1)), "2/sigma^3"),
    "scalar": (lambda c: v.check_curvature(family("multivariate_normal(2)"), c), "-9/2"),
    "sectional": (lambda c: v.check_curvature(normal(), c, "sectional", "a"), "(a^2 - 1)/2"),
    "Ricci": (lambda c: v.check_curvature(SPHERE, c, "ricci"), "diag(1, sin(a)^2)"),
    "Riemann": (lambda c: v.check_curvature(SPHERE, c, "riemann", entry="b, a, b, a"), "sin(a)^2"),
    "mean": (lambda c: v.check_expectation(normal(), "e^(t x)", c, {"t": REAL}), "e^(mu t + sigma^2 t^2/2)"),
    "mean on a simplex": (lambda c: v.check_expectation(family("dirichlet(4)"), "x4", c), "a4/(a1+a2+a3+a4)"),
    "variance": (lambda c: v.check_equal("Var(x)", c, family=family("poisson")), "r"),
    "KL": (lambda c: v.check_kl(family("categorical(2)"), c), "p1 log(p1/p1_q) + p2 log(p2/p2_q)"),
    "Bregman": (lambda c: v.check_kl(softplus(), c, {"t": "0"}), "log(2/(1 + e^t)) + t e^t/(1 + e^t)"),
    "series": (lambda c: v.check_kl_series(family("poisson"), {"r": "r+t"}, 3, c), "t^2/(2r) - t^3/(3r^2)"),
    "series at a kink": (lambda c: v.check_kl_series(family("laplace"), {"mu": "mu+t"}, 2, c), "t^2/(2b^2)"),
    "distance": (lambda c: v.check_distance(normal(), c), NORMAL_DISTANCE),
    "geodesic": (lambda c: v.check_geodesic(normal(), {"mu": c, "sigma": "1/cosh(t)"}), "sqrt(2) tanh(t)"),
    "dual": (lambda c: v.check_dual(family("gamma"), "a", c), "-a"),
    "forms": (lambda c: v.check_forms(normal(), "d(E[x^2 d(mu)])", c), "2sigma wedge(d(sigma), d(mu))"),
    "integral": (lambda c: v.check_equal("Integral(sqrt(1-x) log(1-x), (x, 0, 1))", c), "-4/9"),
    "sum": (lambda c: v.check_equal(r"\sum_{k=1}^\infty k^{-2}", c), "pi^2/6"),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_true_claim_holds_and_one_part_in_1e12_is_refuted(kind):
    check, claim = KINDS[kind]
    assert check(claim)
    factor = r"(1 + 10^{-12}) \cdot" if "\\" in claim else "(1 + 1e-12) *"
    verdict = check(f"{factor} ({claim})")
    assert verdict.status == "refuted"
    assert 1e-14 < verdict.error < 1e-10


def test_a_refutation_shows_point_entry_values_and_formula():
    verdict = v.check_pullback(family("student_t"), *LOG_SCALE, "nu/(2(nu + 3) exp(2u))", entry=["u", "u"])
    found, nu = verdict.counterexample, verdict.counterexample.point["nu"]
    assert found.entry == ("u", "u")
    assert found.actual == pytest.approx(2 * nu / (nu + 3))
    assert found.claimed == pytest.approx(nu / (2 * (nu + 3) * math.exp(2 * found.point["u"])))
    assert verdict.formula == "2*nu/(nu + 3)"
    with pytest.raises(AssertionError, match=r"entry \(u, u\) is [\d.]+, not [\d.]+"):
        assert verdict


@pytest.mark.parametrize(
    ("wrong_where", "inside"),
    [
        ("sigma > 50", lambda mu, sigma: sigma > 50),
        ("mu < 0", lambda mu, sigma: mu < 0),
        ("sigma < 1e-7", lambda mu, sigma: sigma < 1e-7),
        ("|mu - 300| < 0.01", lambda mu, sigma: abs(mu - 300) < 0.01),
        ("mu/sigma < -1e6", lambda mu, sigma: mu / sigma < -1e6),
    ],
)
def test_a_claim_wrong_in_one_region_is_refuted_there(wrong_where, inside):
    claim = f"Piecewise((1.001, {wrong_where}), (1, True))/sigma^2"
    assert inside(**v.check_fisher(normal(), claim, entry=(0, 0)).counterexample.point)


def test_small_and_large_dimensions_are_sampled():
    for wrong in ("n == 2", "n > 1000"):
        claim = f"Piecewise((2, {wrong}), (1, True)) A/kappa"
        assert v.check_moment(VMF, [2, 2], claim, True, **A).status == "refuted"


@pytest.mark.parametrize(
    "one",
    ["cosh(mu)^2 - sinh(mu)^2", "1 + 1e60 (atan(sigma) + atan(1/sigma) - pi/2)", "(e^sigma - expm1(sigma))"],
)
def test_a_true_claim_that_cancels_badly_holds(one):
    assert v.check_fisher(normal(), f"({one})/sigma^2", entry=(0, 0))


@pytest.mark.parametrize(
    ("name", "claim", "slip"),
    [
        ("normal", "diag(1, 2)/(4sigma^2)", "1/4 times"),
        ("normal", "diag(1, 1)/sigma^2", "1/2 times the truth, in 1 of the 4"),
        ("normal", "-diag(1, 2)/sigma^2", "sign"),
        ("normal", "diag(2, 1)/sigma^2", "other order"),
        ("normal", "diag(1, 1/2) sigma^2", "inverse"),
        ("normal", "diag(1/sigma, 1/(2sigma^2))", "variance for deviation"),
        ("normal", "diag(1/sigma^2, 2)", "log sigma"),
        ("gamma", "[[trigamma(k), -1/theta], [-1/theta, k/theta^2]]", "rate for scale"),
        ("lomax", "[[1/s^2, -1/(a*(s+1))], [-1/(a*(s+1)), s/(a^2 (s+2))]]", "swapped"),
    ],
)
def test_slips_are_named(name, claim, slip):
    assert slip in v.check_fisher(family(name), claim).slip


def test_no_slip_is_invented():
    assert v.check_fisher(normal(), "diag(1, 2 + mu)/sigma^2").slip is None


def test_a_geodesics_track_at_the_wrong_speed():
    verdict = v.check_geodesic(normal(), ["sqrt(2) cos(t)", "sin(t)"], {"t": "(0, pi)"})
    assert "speed" in verdict.slip
    assert v.check_geodesic(family("bernoulli"), "t", {"t": "(0, 1)"}, alpha=-1).status == "proved"


def test_what_solves_the_eikonal_equation_may_still_be_no_distance():
    circle = Metric("[[1]]", {"a": "circle"})
    assert v.check_distance(circle, "acos(cos(a - a_q))")
    assert v.check_distance(circle, "|a - a_q|").status == "refuted"
    assert v.check_distance(family("exponential"), "|log(r/r_q)| + 1e-12").status == "refuted"


def test_dual_connections_with_torsion():
    plane = Metric("[[1, 0], [0, 1]]", {"x": REAL, "y": REAL})
    twisted = Connection("[[[0, y], [0, 0]], [[0, 0], [0, 0]]]", plane.parameters)
    assert v.check_dual(plane, twisted, "[[[0, 0], [0, 0]], [[-y, 0], [0, 0]]]").status == "proved"
    assert v.check_dual(plane, twisted, twisted).status == "refuted"


def test_infinite_and_undefined_values_refute():
    lomax = family("lomax")
    assert v.check_expectation(lomax, "x", "s/(a - 1)").counterexample.actual == math.inf
    assert v.check_expectation(lomax, "x", "s/(a - 1)", where={"a": "(1, oo)"}).status == "proved"
    assert math.isnan(v.check_expectation(family("cauchy"), "x", "mu").counterexample.actual)
    assert math.isnan(v.check_equal("log(a^2)", "2log(a)", {"a": REAL}).counterexample.claimed)


def test_a_published_value_needs_a_tolerance():
    options = {"of": "sectional", "where": {"a": 2, "b": 3}}
    assert v.check_curvature(family("beta"), -0.47571048445061, tolerance=1e-13, **options)
    assert v.check_curvature(family("beta"), -0.47571048445061, **options).status == "refuted"


def test_sympy_objects_are_claims():
    sigma, x = sp.symbols("sigma x")
    assert v.check_fisher(normal(), sp.diag(1, 2) / sigma**2).status == "proved"
    assert v.check_equal(sp.Derivative(x**3, x, 2), 6 * x, {"x": REAL}).status == "proved"
    alpha = Form({"mu": "x^2"}, normal())
    assert v.check_equal(alpha.expectation().d(), (alpha.d() + (normal().score() ^ alpha)).expectation())
    assert not v.check_equal(alpha.expectation().d(), alpha.d().expectation())


def test_the_engines_word_does_not_decide(monkeypatch):
    broken = families.exponential()
    monkeypatch.setattr(broken, "fisher", lambda: Metric("[[2/r^2]]", {"r": POSITIVE}))
    verdict = v.check_fisher(broken, "2/r^2")
    assert (verdict.status, verdict.formula) == ("refuted", None)
    assert v.check_fisher(broken, "1/r^2").status == "confirmed"
    assert v.check_christoffels(broken, "1/r^3", lowered=True).counterexample.actual < 0


def test_what_cannot_be_computed_is_undecided():
    verdict = v.check_equal("Integral(sin(x)/x, (x, 0, oo))", "pi/2")
    assert (verdict.status, bool(verdict)) == ("undecided", False)


@pytest.mark.slow
def test_claims_with_no_closed_form():
    rice = family("rice")
    ratio = "besseli(1, x v/s^2)/besseli(0, x v/s^2)"
    assert (
        v.check_fisher(rice, f"(E[(x {ratio})^2] - v^2)/s^4", entry=(0, 0), where={"s": 2}).status
        == "confirmed"
    )
    assert v.check_fisher(rice, f"(1 + 1e-12) (E[(x {ratio})^2] - v^2)/s^4", entry=(0, 0)).status == "refuted"
    assert v.check_christoffels(family("negative_binomial"), 0, entry=(0, 0, 0)).status == "refuted"


@pytest.mark.parametrize(
    ("claim", "options", "message"),
    [
        ("1/sigma^2", {}, "2×2 entries"),
        ("1/s^2", {"entry": (0, 0)}, "Undeclared symbol 's'"),
        ("x", {"entry": (0, 0)}, "depends on x"),
        ("1", {"entry": "mu, tau"}, "'tau' is not an index"),
        ("1", {"entry": 0}, "this quantity has 2"),
        ("1", {"were": {}}, "did you mean 'where'"),
        ("diag(1, 1)", {"where": {"sigma": "(-1, 1)"}}, "outside the declared ranges"),
        ("diag(1, 1)", {"tolerance": 2}, "relative error"),
        ("diag(1, w)", {"definitions": {"w": "2w"}}, "uses w itself"),
        ("diag(1, w(sigma))", {"definitions": {"w": "2"}}, "reads two ways"),
        ("[[1, 0], [0]]", {}, "differ in length"),
        ("exp(diag(1, 2))", {}, "takes no array"),
        ("__import__('os')", {}, "Undeclared"),
    ],
)
def test_bad_claims_are_refused(claim, options, message):
    with pytest.raises(InputError, match=message):
        v.check_fisher(normal(), claim, **options)
