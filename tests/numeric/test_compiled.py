import math
import pickle

import mpmath
import numpy as np
import pandas as pd
import pytest
import sympy as sp
import torch
from fisherlab.geometry import AccuracyError, Family, InputError, Metric
from fisherlab.numeric import compile_metric, generate_code
from geomstats.information_geometry.beta import BetaDistributions
from geomstats.information_geometry.normal import UnivariateNormalDistributions
from helpers import COUNTS, POSITIVE, REAL, UNIT, at, by_quadrature, compiled, family
from hypothesis import given
from hypothesis import strategies as st
from reference import FISHER
from scipy import stats


@pytest.mark.parametrize("name", FISHER)
def test_reference_values(name):
    points, uppers = zip(*FISHER[name], strict=True)
    for convert in (np.array, lambda p: torch.tensor(p, dtype=torch.float64)):
        found = np.asarray(compiled(name).metric_matrix(convert(points)))
        assert found[:, *np.triu_indices(len(points[0]))] == pytest.approx(
            np.array(uppers), rel=1e-10, abs=1e-12
        )


@pytest.mark.parametrize(
    ("name", "space"), [("beta", BetaDistributions), ("normal", UnivariateNormalDistributions)]
)
def test_against_geomstats(name, space):
    points = np.random.default_rng(0).uniform(0.2, 6, (20, 2))
    assert compiled(name).metric_matrix(points) == pytest.approx(
        space().metric.metric_matrix(points), rel=1e-9
    )
    if name == "beta":
        assert compiled(name).christoffels(points) == pytest.approx(
            space().metric.christoffels(points), rel=1e-8
        )


@pytest.mark.parametrize(
    "name", ["gamma", "student_t", "weibull", "von_mises", "kumaraswamy", "generalized_gamma"]
)
@given(st.lists(st.floats(-5, 7), min_size=3, max_size=3))
def test_right_over_many_orders_of_magnitude(name, exponents):
    g = family(name).fisher()
    point = [1.001 * 10.0**exponent for exponent in exponents[: g.dimension]]
    with mpmath.workdps(80):
        exact = sp.lambdify(g.coordinates, g.matrix, "mpmath")(*map(mpmath.mpf, point))
    assert compiled(name).metric_matrix(point) == pytest.approx(
        np.array(exact.tolist(), float), rel=1e-9, abs=0
    )


def test_removable_singularities_and_cancellation():
    assert compiled("continuous_bernoulli").metric_matrix([[0], [1e-9], [-2000]]).ravel() == pytest.approx(
        [1 / 12, 1 / 12, 1 / 2000**2], rel=1e-12
    )
    for b in (1, 2):
        nearby = by_quadrature(family("kumaraswamy"))
        assert compiled("kumaraswamy").christoffels([3, b]) == pytest.approx(
            nearby.christoffels([3, b]), rel=1e-8, abs=1e-12
        )
    exact = at(family("gamma").fisher().christoffels(), k=10**9, theta=2)
    assert compiled("gamma").christoffels([1e9, 2]) == pytest.approx(exact, rel=1e-9, abs=0)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("normal", [[1e4, 1e-3], [-3, 1e6]]),
        ("gamma", [[0.1, 1e-4], [3e3, 50]]),
        ("beta", [[0.1, 0.15], [500, 2000]]),
        ("kumaraswamy", [[0.3, 0.2], [20, 300]]),
        ("student_t", [[1e4, 1e-3, 0.3], [0, 1, 60]]),
        ("laplace", [[1e4, 1e-3], [-2, 30]]),
        ("gumbel", [[500, 0.01]]),
        ("lognormal", [[9, 0.01], [-20, 3]]),
        ("von_mises", [[3, 500], [-40, 0.1]]),
        ("poisson", [[1e-4], [128], [3e4]]),
        ("geometric", [[1e-4], [0.999]]),
        ("binomial(2000)", [[1e-3], [0.4], [0.97]]),
    ],
)
def test_quadrature_follows_the_density(name, points):
    numeric, exact = by_quadrature(family(name)), compiled(name)
    matrices = exact.metric_matrix(points)
    lengths = np.sqrt(np.einsum("nii->ni", matrices))
    scale = lengths[:, :, None] * lengths[:, None, :]
    assert numeric.metric_matrix(points) / scale == pytest.approx(matrices / scale, abs=1e-8)


@pytest.mark.parametrize(
    ("name", "point"), [("laplace", [0.3, 1.2]), ("student_t", [1, 2, 3]), ("poisson", [4])]
)
def test_christoffel_symbols_by_quadrature(name, point):
    assert by_quadrature(family(name)).christoffels(point) == pytest.approx(
        compiled(name).christoffels(point), abs=1e-8
    )


def test_far_modes_and_large_arguments():
    assert compiled("normal_mixture").metric_matrix([0.25, 500]) == pytest.approx(
        np.diag([16 / 3, 1]), abs=1e-9
    )
    assert compiled("rice").metric_matrix([1e4, 1]) == pytest.approx(np.diag([1, 2]), abs=2e-4)


def test_a_normaliser_without_a_closed_form():
    quartic = Family("exp(a x^2 - x^4)", REAL, {"a": REAL}, normalize=True)
    mass, second, fourth = (
        mpmath.quad(lambda x, n=n: x**n * mpmath.exp(x**2 - x**4), [-6, 0, 6]) for n in (0, 2, 4)
    )
    expected = float(fourth / mass - (second / mass) ** 2)
    assert compile_metric(quartic.fisher()).metric_matrix([1])[0, 0] == pytest.approx(expected, rel=1e-9)


def test_a_sum_with_a_heavy_tail():
    yule = Family("a B(x + 1, a + 1)", COUNTS, {"a": POSITIVE})
    with mpmath.workdps(20):
        # The score's mean is zero, so g = 1/a² - E[ψ′(a + 1) - ψ′(x + a + 2)] = 1/a² - Σⱼ P(x ≥ j)/(a + 1 + j)².
        expected = 1 / 9 - mpmath.nsum(lambda j: 3 * mpmath.beta(j + 1, 3) / (4 + j) ** 2, [0, mpmath.inf])
    assert compile_metric(yule.fisher()).metric_matrix([3])[0, 0] == pytest.approx(float(expected), rel=1e-8)


def test_a_pullback_may_name_a_parameter_x():
    moved = family("rice").fisher().pullback({"v": "2x", "s": "1.3"}, {"x": POSITIVE})
    assert compile_metric(moved).metric_matrix([1])[0, 0] == pytest.approx(4 * 0.4434425528401485, rel=1e-9)


@pytest.mark.parametrize("name", ["gamma", "von_mises", "rice", "negative_binomial", "dirichlet(4)"])
def test_differentiable_twice(name):
    metric = compiled(name)
    points = torch.tensor([[1.7, 0.6, 2.0, 0.9], [0.8, 0.4, 1.1, 3.0]], dtype=torch.float64)[
        :, : metric.dimension
    ]
    assert torch.autograd.gradcheck(metric.christoffels, points.requires_grad_(), check_forward_ad=True)
    assert torch.autograd.gradgradcheck(metric.metric_matrix, points)


def test_function_transforms():
    entry = lambda p: compiled("gamma").metric_matrix(p)[0, 0]  # noqa: E731
    points = torch.tensor([[1.5, 2.0], [3.0, 1.0]], dtype=torch.float64)
    expected = [float(mpmath.polygamma(3, k)) for k in (1.5, 3)]
    for outer in (torch.func.jacfwd, torch.func.jacrev):
        for inner in (torch.func.jacfwd, torch.func.jacrev):
            assert torch.vmap(outer(inner(entry)))(points)[:, 0, 0].tolist() == pytest.approx(
                expected, rel=1e-12
            )


@pytest.mark.parametrize("name", ["gamma", "rice"])
def test_vmap(name):
    m, points = compiled(name), torch.tensor([[1.5, 2.0], [3.0, 1.0]], dtype=torch.float64)
    others = (lambda p: m.natural_gradient(p, p), lambda p: m.log_prob(2, p), lambda p: m.kl(p, 2 * p))
    for function in (m.christoffels, m.scalar_curvature, *others):
        torch.testing.assert_close(torch.vmap(function)(points), function(points))


def test_kinds_shapes_and_dtypes():
    metric = compiled("gamma")
    for point in (
        np.ones((3, 4, 2), np.float32),
        torch.ones(3, 4, 2),
        np.ones((0, 2)),
        torch.ones(2).double(),
    ):
        for found, rank in ((metric.metric_matrix(point), 2), (metric.christoffels(point), 3)):
            assert (type(found), found.dtype) == (type(point), point.dtype)
            assert found.shape == (*point.shape[:-1], *[2] * rank)
    by_name = metric.metric_matrix({"θ": torch.tensor([1.0, 2.0]), "k": 3})
    assert by_name[:, 1, 1].tolist() == [3, 0.75]
    many = np.random.default_rng(0).uniform(1, 2, (20_000, 2))
    assert pickle.loads(pickle.dumps(metric)).metric_matrix(many)[:, 0, 1] == pytest.approx(1 / many[:, 1])


def test_constants():
    g = family("binomial").fisher()
    assert compile_metric(g, constants={"n": 12}).metric_matrix(0.8)[0, 0] == pytest.approx(75)
    with pytest.raises(InputError, match=r"give exactly \(n\)"):
        compile_metric(g)
    with pytest.raises(InputError, match=r"n = 2\.5 is outside"):
        compile_metric(g, constants={"n": 2.5})


def test_an_ill_conditioned_closed_form_is_still_exact():
    point = {"p1": 0.25, "p2": 0.25, "p3": 0.25, "p4": 0.25 - 2**-40}
    exact = at(
        family("categorical(5)").fisher().christoffels(), **{n: sp.Rational(v) for n, v in point.items()}
    )
    assert compiled("categorical(5)").christoffels(point) == pytest.approx(exact, rel=1e-9)


@pytest.mark.parametrize(
    ("name", "point", "message"),
    [
        ("gamma", [[1, 1], [1, -2]], r"theta = -2 is outside its range \(0, oo\)"),
        ("gamma", [0, 1], "k = 0 is outside"),
        ("gamma", torch.tensor([np.nan, 1]), "k = nan"),
        ("von_mises", [np.inf, 1], "mu = inf"),
        ("categorical(3)", [0.7, 0.5], r"p2 = 0.5 is outside its range \(0, 1 - p1\)"),
        ("gamma", [1, 2, 3], r"reshape it to \(..., 2\)"),
        ("gamma", {"k": 1}, r"give exactly \(k, theta\)"),
        ("gamma", ["a", "b"], "not an array of real numbers"),
    ],
)
def test_bad_points(name, point, message):
    with pytest.raises(InputError, match=message):
        compiled(name).metric_matrix(point)


def test_no_number_where_there_is_none():
    assert compiled("generalized_normal").metric_matrix([0, 1, 0.4])[0, 0] == np.inf
    with pytest.raises(AccuracyError, match=r"b = 0\.4"):
        compiled("generalized_normal").christoffels([0, 1, 0.4])
    with pytest.raises(AccuracyError, match="singular"):
        compiled("skew_normal").christoffels([0, 1, 0])
    with pytest.raises(AccuracyError, match="diverges"):
        by_quadrature(family("generalized_normal")).metric_matrix([0, 1, 0.4])
    with pytest.raises(AccuracyError, match="undefined"):
        compile_metric(Metric("[[1/(2x - 1)]]", {"x": UNIT})).metric_matrix([0.5])


def test_two_variables_without_a_closed_form():
    watson = Family("exp(k x1^2)", {"x": "sphere(3)"}, {"k": REAL}, normalize=True)
    mass, second, fourth = (mpmath.quad(lambda t, n=n: t**n * mpmath.exp(t**2), [0, 1]) for n in (0, 2, 4))
    expected = float(fourth / mass - (second / mass) ** 2)
    assert compile_metric(watson.fisher()).metric_matrix([1])[0, 0] == pytest.approx(expected, rel=1e-8)


def test_labelled_points_are_read_by_name_and_masked_ones_refused():
    metric = compiled("beta")
    table = pd.DataFrame({"b": [4.0, 1.5], "a": [0.9, 2.5]})
    assert metric.metric_matrix(table) == pytest.approx(metric.metric_matrix([[0.9, 4], [2.5, 1.5]]))
    assert metric.metric_matrix(table.iloc[0]) == pytest.approx(metric.metric_matrix([0.9, 4]))
    with pytest.raises(InputError):
        metric.metric_matrix(np.ma.array([[1.0, 2.0]], mask=[[True, False]]))


def test_a_variance_far_below_the_squared_mean():
    narrow = Family("exp(-b (x - 50)^4 + h x)", REAL, {"h": REAL}, {"b": POSITIVE}, normalize=True)
    found = compile_metric(narrow.fisher(), {"b": 1e12}).metric_matrix([0.0]).item()
    assert found == pytest.approx(math.gamma(0.75) / math.gamma(0.25) / 1e6, rel=1e-7, abs=0)


def test_a_sum_whose_first_term_holds_zero_times_log_zero():
    weibull = Family("q^(x^b) - q^((x + 1)^b)", "{0, 1, ...}", {"q": "(0, 1)", "b": POSITIVE})

    def masses(q, b):
        return -np.diff(q ** (np.arange(60.0) ** b))

    slopes = (
        np.array([masses(0.6 + h, 1.3 + k) - masses(0.6 - h, 1.3 - k) for h, k in 1e-6 * np.eye(2)]) / 2e-6
    )
    metric = compile_metric(weibull.fisher())
    assert metric.metric_matrix([0.6, 1.3]) == pytest.approx(slopes / masses(0.6, 1.3) @ slopes.T, rel=1e-7)
    assert np.isfinite(metric.christoffels([0.6, 1.3])).all()


@pytest.mark.parametrize(
    ("cdf", "peer"), [("Phi(({} - m)/s)", stats.norm), ("1/(1 + exp((m - ({}))/s))", stats.logistic)]
)
def test_a_distribution_rounded_to_integers(cdf, peer):
    density = f"{cdf.format('x + 1')} - {cdf.format('x')}"
    g = Family(density, "{..., -1, 0, 1, ...}", {"m": REAL, "s": POSITIVE}).fisher()
    # Too many for ball arithmetic to redo.
    points = np.c_[np.linspace(-20, 20, 100), np.geomspace(0.3, 30, 100)]
    found = compile_metric(g).metric_matrix(points)
    for (m, s), matrix in zip(points[::11], found[::11], strict=True):
        z = (np.arange(-2000, 2000) - m) / s
        mass = np.where(z[1:] < 0, np.diff(peer.cdf(z)), -np.diff(peer.sf(z)))
        slopes = np.diff([peer.pdf(z), z * peer.pdf(z)])[:, mass > 0] / s
        assert matrix == pytest.approx(slopes / mass[mass > 0] @ slopes.T, rel=1e-7, abs=1e-9 / s**2)
    module = {}
    exec(generate_code(g, "torch"), module)
    assert module["metric_matrix"](torch.tensor(points[:3])).numpy() == pytest.approx(found[:3], abs=1e-8)


def test_a_removable_singularity_beside_entries_that_stay_integrals():
    transmuted = Family("(1 - l + 2 l exp(-a x)) a exp(-a x)", POSITIVE, {"a": POSITIVE, "l": "(-1, 1)"})
    metric = compile_metric(transmuted.fisher())
    # At l = 0 the scores are 1/a - x and 2 exp(-a x) - 1, under the exponential law.
    assert metric.metric_matrix([2, 0]) == pytest.approx(np.array([[1 / 4, 1 / 4], [1 / 4, 1 / 3]]))
    assert metric.dist([2, 0], [1.99, 0]) == pytest.approx(np.log(2 / 1.99), rel=1e-4)
    module, points = {}, torch.tensor([[2, 1e-12], [2, 1e-6], [1, 0.5]], dtype=torch.float64)
    mixed = transmuted.fisher().pullback({"a": "b exp(l)"}, {"b": POSITIVE, "l": "(-1, 1)"})
    exec(generate_code(mixed), module)
    for method in ("metric_matrix", "christoffels"):
        torch.testing.assert_close(module[method](points), getattr(compile_metric(mixed), method)(points))


def test_code_for_a_metric_whose_symbols_are_too_long_to_derive():
    g = Family("exp(-(x - m)^2/(2 s^2))", "(0, 1)", {"m": REAL, "s": POSITIVE}, normalize=True).fisher()
    module, point = {}, np.array([0.3, 0.4])
    exec(generate_code(g, "numpy"), module)
    variance = stats.truncnorm(-0.3 / 0.4, 0.7 / 0.4, 0.3, 0.4).var()
    assert module["metric_matrix"](point)[0, 0] == pytest.approx(variance / 0.4**4)
    assert module["christoffels"](point) == pytest.approx(compile_metric(g).christoffels(point))
