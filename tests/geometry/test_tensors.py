import numpy as np
import pytest
import sympy as sp
from fisherlab.geometry import Connection, Family, Form, InputError, Metric
from helpers import POSITIVE, REAL, at, family, same

SPHERE = Metric("[[1, 0], [0, sin(t)^2]]", {"t": "(0, pi)", "phi": "circle"})


def test_known_curvatures():
    assert SPHERE.scalar_curvature() == 2
    assert SPHERE.sectional_curvature() == 1
    assert SPHERE.ricci() == SPHERE.matrix
    assert same(SPHERE.riemann()[1, 0, 1, 0], "sin(t)**2")
    assert family("normal").fisher().scalar_curvature() == -1
    assert family("multivariate_normal(2)").fisher().scalar_curvature() == sp.Rational(-9, 2)
    assert family("categorical(4)").fisher().sectional_curvature([1, 0, 2], {"p2": 1}) == sp.Rational(1, 4)
    assert at(family("gamma").fisher().scalar_curvature(), k=1) == pytest.approx(-0.91260738288038, rel=1e-13)
    assert at(family("beta").fisher().sectional_curvature(), a=2, b=3) == pytest.approx(
        -0.47571048445061, rel=1e-13
    )


@pytest.mark.parametrize("name", ["dirichlet(3)", "student_t", "von_mises_fisher(3)"])
def test_curvature_against_plain_differentiation(name):
    g = family(name).fisher()
    point = dict(zip(map(str, g.coordinates), (1.3, 0.8, 2.4), strict=True))
    slopes = sp.derive_by_array(g.matrix, g.coordinates)
    inverse, first = np.linalg.inv(at(g.matrix, **point)), at(slopes, **point)
    second = at(sp.derive_by_array(slopes, g.coordinates), **point)
    lowered = (np.einsum("ijm->ijm", first) + np.einsum("jim->ijm", first) - np.einsum("mij->ijm", first)) / 2
    gamma = np.einsum("km,ijm->kij", inverse, lowered)
    riemann = (np.einsum("bcad->abcd", second) + np.einsum("adbc->abcd", second)) / 2
    riemann += np.einsum("bcm,mad->abcd", lowered, gamma)
    riemann -= riemann.swapaxes(2, 3)
    assert at(g.christoffels(), **point) == pytest.approx(gamma, abs=1e-10)
    assert at(g.scalar_curvature(), **point) == pytest.approx(
        np.einsum("abcd,ac,bd", riemann, inverse, inverse)
    )


def test_curvature_is_invariant():
    moved = (
        family("gamma").fisher().pullback({"k": "1/c**2", "theta": "m*c**2"}, {"m": POSITIVE, "c": POSITIVE})
    )
    assert at(moved.scalar_curvature(), m=3, c=1) == pytest.approx(-0.91260738288038, rel=1e-13)


def test_christoffel_symbols_keep_their_integrals():
    assert family("rice").fisher().christoffels().has(sp.Integral)


@pytest.mark.parametrize("name", ["normal", "gamma", "weibull", "laplace"])
def test_opposite_alphas_are_dual(name):
    model = family(name)
    point = dict(zip(map(str, model.coordinates), (1.3, 0.8), strict=True))
    dual = model.connection("alpha").dual(model.fisher())
    expected = at(model.connection(-0.25).christoffels(), **point)
    assert at(dual.christoffels(), **point, alpha=0.25) == pytest.approx(expected, abs=1e-12)
    assert not any(sp.flatten(dual.torsion()))


def test_exponential_families_are_dually_flat():
    assert family("poisson").skewness()[0, 0, 0] == family("poisson").coordinates[0] ** -2
    assert not any(sp.flatten(family("beta").connection(1).christoffels()))
    assert not any(sp.flatten(family("categorical(3)").connection(-1).christoffels()))
    assert not any(sp.flatten(family("gamma").connection(-1).riemann()))
    assert any(sp.flatten(family("gamma").connection(0.5).riemann()))


def test_the_dual_of_a_flat_connection_has_torsion():
    flat = Connection([[[0, 0], [0, 0]]] * 2, {"t": "(0, pi)", "phi": "circle"})
    assert same(flat.dual(SPHERE).torsion()[1, 0, 1], "2*cos(t)/sin(t)")


def test_priors_bounds_and_musical_maps():
    normal = family("normal")
    assert same(normal.jeffreys_prior(), "sqrt(2)/sigma**2")
    assert same(normal.cramer_rao("sigma^2"), "2*sigma**4")
    assert same(family("gamma").jeffreys_prior(), "sqrt(k*polygamma(1, k) - 1)/theta")
    g = family("beta").fisher()
    assert list(g.sharp(g.flat(["a", 2]))) == [g.coordinates[0], 2]


def test_great_circles_solve_the_geodesic_equations():
    equations = SPHERE.geodesic_equations()
    (s,) = equations[0].free_symbols
    path = {sp.Function("t")(s): sp.acos(0.6 * sp.sin(s)), sp.Function("phi")(s): sp.atan(0.8 * sp.tan(s))}
    assert [float(e.lhs.subs(path).doit().subs(s, 0.4)) for e in equations] == pytest.approx(
        [0, 0], abs=1e-12
    )


def test_normal_coordinates_follow_the_exponential_map():
    t, phi = SPHERE.normal_coordinates(6, at={"t": "pi/2", "phi": 0}).values()
    y1, y2 = 0.05, -0.08
    radius = np.hypot(y1, y2)
    assert at(t, y1=y1, y2=y2) == pytest.approx(np.arccos(-np.sin(radius) * y1 / radius), abs=1e-9)
    assert at(phi, y1=y1, y2=y2) == pytest.approx(np.arctan(np.tan(radius) * y2 / radius), abs=1e-8)


def test_kl_is_half_the_square_in_normal_coordinates():
    gamma = family("gamma")
    chart = gamma.fisher().normal_coordinates(2, at={"k": 2, "theta": 1})
    moved = {f"{symbol}_q": at(formula, y1=3e-4, y2=4e-4) for symbol, formula in chart.items()}
    assert at(gamma.kl(), k=2, theta=1, **moved) == pytest.approx(25e-8 / 2, rel=1e-3)


@pytest.mark.parametrize(
    ("name", "components", "field"),
    [
        ("gamma", {"k": "x theta", "theta": "k ln(x)"}, ["theta", "k^2"]),
        ("weibull", {"k": "s x", "s": "ln(x)"}, [1, "k s"]),
        ("dirichlet(3)", {("a1", "a3"): "a2 x1"}, ["a3", 1, "a1"]),
    ],
)
def test_expectation_identities_for_forms(name, components, field):
    model = family(name)
    alpha, dl, nabla = Form(components, model), model.score(), model.connection(0.5)
    along = dl.interior(field)
    assert alpha.expectation().d() == (alpha.d() + (dl ^ alpha)).expectation()
    assert alpha.expectation().d() != alpha.d().expectation()
    assert alpha.expectation().lie(field) == (alpha.lie(field) + (along ^ alpha)).expectation()
    assert (
        alpha.expectation().covariant(nabla, field)
        == (alpha.covariant(nabla, field) + (along ^ alpha)).expectation()
    )
    assert alpha.lie(field) == alpha.d().interior(field) + alpha.interior(field).d()
    assert alpha.d().d() == 0
    lowered = dict(zip(model.coordinates, model.fisher().flat(field), strict=True))
    assert dl.covariant(nabla, field).expectation() == -Form(lowered, model)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Metric("[[1, x], [0, 1]]", {"x": REAL, "y": REAL}), "not symmetric"),
        (lambda: Metric("[[1]]", {"x": REAL, "y": REAL}), "2×2"),
        (lambda: Metric("[[atan(x) + atan(1/x) - pi/2]]", {"x": POSITIVE}).inverse(), "singular"),
        (lambda: SPHERE.pullback({"t": "u"}, {"u": "(0, 1)"}), "no formula for phi"),
        (lambda: SPHERE.pullback({"t": "u", "psi": 0}, {"u": "(0, 1)"}), "'psi' is not a coordinate"),
        (lambda: SPHERE.pullback({"t": "u", "phi": 0}, {"u": REAL}), "outside its range"),
        (lambda: SPHERE.sectional_curvature([1, 2], [2, 4]), "no plane"),
        (lambda: Family.from_log_partition("-a^2", {"a": REAL}), "not convex"),
    ],
)
def test_refusals(build, message):
    with pytest.raises(InputError, match=message):
        build()


def test_a_root_may_be_mapped_into_an_unbounded_coordinate():
    line = Metric("[[1]]", {"u": "R"})
    (p,) = (pulled := line.pullback({"u": "2sqrt(1 - p)"}, {"p": "(0, 1)"})).coordinates
    assert sp.cancel(pulled.matrix[0] * (1 - p)) == 1
    with pytest.raises(InputError, match="outside its range"):
        line.pullback({"u": "sqrt(1 - p)"}, {"p": "(0, oo)"})
