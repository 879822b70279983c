"""Fisher metrics: the catalogue, densities outside it, other ways in, and refusals."""

import pickle

import numpy as np
import pytest
import sympy as sp
import sympy.stats
from fisherlab.geometry import Family, InputError, families
from fisherlab.geometry.integration import kernels
from fisherlab.geometry.integration.convergence import Value
from helpers import COUNTS, POSITIVE, REAL, UNIT, at, family, same
from reference import FISHER, WITHOUT_CLOSED_FORM


@pytest.mark.parametrize("name", sorted(FISHER.keys() - WITHOUT_CLOSED_FORM))
def test_closed_forms_match_the_reference(name):
    g = family(name).fisher()
    assert g.closed_form
    assert name == "generalized_normal" or not g.matrix.has(sp.Piecewise)
    for point, upper in FISHER[name]:
        # The step leaves Kumaraswamy's removable singularity at b = 2.
        values = {
            str(c): sp.Rational(str(v)) + sp.Rational(1, 10**15)
            for c, v in zip(g.coordinates, point, strict=True)
        }
        assert at(g.matrix, **values)[np.triu_indices(g.dimension)] == pytest.approx(
            upper, rel=1e-11, abs=1e-12
        )


def test_entries_are_solved_one_by_one():
    g = family("negative_binomial").fisher()
    assert not g.closed_form
    assert g.matrix[0, 0].has(sp.Sum)
    assert same(g.matrix[0, 1], "-1/p")


def test_results_read_as_in_a_textbook():
    assert str(family("weibull").fisher().matrix[0, 0]) == "(6*(1 - EulerGamma)**2 + pi**2)/(6*k**2)"
    assert str(family("logistic").fisher().matrix[1, 1]) == "(3 + pi**2)/(9*s**2)"
    assert str(family("categorical(3)").fisher().matrix[0, 0]) == "1/(-p1 - p2 + 1) + 1/p1"


@pytest.mark.parametrize(
    ("density", "support", "parameters", "base", "mapping"),
    [
        ("exp(-(x-μ)²/(2e^(2s)))/(√(2π) e^s)", REAL, {"μ": REAL, "s": REAL}, "normal", {"sigma": "e^s"}),
        ("0.3989422804014327 exp(-0.5((x-m)/s)^2)/s", REAL, {"m": REAL, "s": POSITIVE}, "normal", {"mu": "m", "sigma": "s"}),
        ("exp(-(ln(x/(1-x))-m)^2/(2v))/(sqrt(2pi v) x (1-x))", UNIT, {"m": REAL, "v": POSITIVE}, "normal", {"mu": "m", "sigma": "√v"}),
        ("beta^gamma x^(gamma-1) exp(-beta x)/gamma(gamma)", POSITIVE, {"gamma": POSITIVE, "beta": POSITIVE}, "gamma", {"k": "gamma", "theta": "1/beta"}),
        ("x^(m^2-1) exp(-x/m)/(gamma(m^2) m^(m^2))", POSITIVE, {"m": POSITIVE}, "gamma", {"k": "m^2", "theta": "m"}),
        ("(x-2)^(E-1) (5-x)^(I-1)/(3^(E+I-1) B(E, I))", "(2, 5)", {"E": POSITIVE, "I": POSITIVE}, "beta", {"a": "E", "b": "I"}),
        ("N S x^(S-1) exp(-N x^S)", POSITIVE, {"N": POSITIVE, "S": POSITIVE}, "weibull", {"k": "S", "s": "N^(-1/S)"}),
        ("sech((x-mu)/(2s))^2/(4s)", REAL, {"mu": REAL, "s": POSITIVE}, "logistic", {}),
        ("(b/a) (x/a)^(b-1)/(1+(x/a)^b)^2", POSITIVE, {"a": POSITIVE, "b": POSITIVE}, "logistic", {"mu": "ln(a)", "s": "1/b"}),
        ("exp(-|ln(x)-mu|/b)/(2b x)", POSITIVE, {"mu": REAL, "b": POSITIVE}, "laplace", {}),
        ("s/(pi (x^2 - 2mu x + mu^2 + s^2))", REAL, {"mu": REAL, "s": POSITIVE}, "cauchy", {}),
        ("s/(pi x ((ln(x)-mu)^2 + s^2))", POSITIVE, {"mu": REAL, "s": POSITIVE}, "cauchy", {}),
        ("a b exp(-a x) (1-exp(-a x))^(b-1)", POSITIVE, {"a": POSITIVE, "b": POSITIVE}, "kumaraswamy", {}),
    ],
)  # fmt: skip
def test_the_metric_is_invariant(density, support, parameters, base, mapping):
    """A change of sample variable leaves it alone, and a change of parameters pulls it back."""
    g, expected = (
        Family(density, support, parameters).fisher(),
        family(base).fisher().pullback(mapping, parameters),
    )
    point = dict(zip(parameters, (1.3, 0.7), strict=False))
    assert g.closed_form
    assert at(g.matrix, **point) == pytest.approx(at(expected.matrix, **point), rel=1e-12, abs=1e-14)


def test_a_wrong_kernel_costs_the_formula_and_not_the_truth(monkeypatch):
    def slipped(*arguments):
        value = kernels._gamma(*arguments)
        return value and Value(value.formula.replace(sp.EulerGamma, sp.Rational(5772, 10000)), value.tails)

    monkeypatch.setitem(kernels.KERNELS, kernels.HALF_LINE, (slipped,))
    g = families.weibull().fisher()
    assert g.matrix[0, 1].has(sp.Integral)
    assert same(g.matrix[1, 1], "k**2/s**2")


def test_several_variables():
    density = "b^a sqrt(l) t^(a-1/2) exp(-b t - l t (x-m)^2/2)/(gamma(a) sqrt(2pi))"
    g = Family(density, {"t": POSITIVE, "x": REAL}, {"m": REAL} | dict.fromkeys("lab", POSITIVE)).fisher()
    assert same(g.matrix[0, 0], "a*l/b")
    assert same(g.matrix[2, 3], "-1/b")


def test_multivariate_normal():
    g = family("multivariate_normal(3)").fisher()
    covariance = np.array([[2, 0.5, -0.25], [0.5, 1.5, 0.25], [-0.25, 0.25, 1]])
    entries = [(i, j) for i in range(3) for j in range(i + 1)]
    found = at(g.matrix, **{f"s{i + 1}{j + 1}": covariance[i, j] for i, j in entries})
    units = [np.maximum(*(np.outer(*np.eye(3)[list(e)]) for e in ((i, j), (j, i)))) for i, j in entries]
    turned = [np.linalg.solve(covariance, unit) for unit in units]
    assert found[:3, :3] == pytest.approx(np.linalg.inv(covariance))
    assert found[3:, 3:] == pytest.approx(np.einsum("aij,bji->ab", turned, turned) / 2)


def test_log_density_and_normalisation():
    g = Family(
        log_density="a x - b x^2", support=REAL, parameters={"a": REAL, "b": POSITIVE}, normalize=True
    ).fisher()
    same_law = Family.from_log_partition("a^2/(4b) - ln(b)/2", {"a": REAL, "b": POSITIVE}).fisher()
    assert g.matrix == same_law.matrix
    truncated = Family("r^x/x!", "{1, 2, ...}", {"r": POSITIVE}, normalize=True)
    assert same(truncated.density, "r**x/factorial(x)/(exp(r) - 1)")


def test_random_variables():
    k, theta = sp.symbols("k theta", positive=True)
    assert (
        Family.from_random_variable(sympy.stats.Gamma("X", k, theta)).fisher().matrix
        == family("gamma").fisher().matrix
    )
    counts = Family.from_random_variable(sympy.stats.Binomial("X", 5, k), {"k": UNIT})
    assert same(counts.fisher().matrix[0, 0], "5/(k*(1 - k))")


def test_products_add_their_metrics():
    joint = Family.product(family("normal"), family("laplace"), family("rice"), shared=["mu"])
    assert list(map(str, joint.coordinates)) == ["mu", "sigma", "b", "v", "s"]
    assert same(joint.fisher().matrix[0, 0], "1/sigma**2 + 1/b**2")
    assert joint.fisher().matrix[0, 3] == 0
    assert same(joint.expectation("x_2^2"), "mu**2 + 2*b**2")


def test_constants_stay_symbolic():
    assert same(family("binomial").fisher().matrix[0, 0], "n/(p*(1 - p))")
    assert same(family("multinomial(3)").fisher().matrix[0, 1], "n/(1 - p1 - p2)")
    assert same(
        Family("a c^a/x^(a+1)", "(c, oo)", {"a": POSITIVE}, {"c": POSITIVE}).fisher().matrix[0, 0], "1/a**2"
    )


@pytest.mark.parametrize(
    ("density", "support", "parameters", "message"),
    [
        ("r exp(-q x)", POSITIVE, {"r": POSITIVE}, "Undeclared symbol 'q'"),
        ("2r exp(-r x)", POSITIVE, {"r": POSITIVE}, "integrates to 2, not 1"),
        ("exp(-r x)", POSITIVE, {"r": POSITIVE}, "integrates to 1/r"),
        ("0.3989 exp(-(x-m)^2/2)", REAL, {"m": REAL}, r"0\.9998"),
        ("exp(-x^4 + a x)", REAL, {"a": REAL}, r"integrates to 2\.189"),
        ("r^x/x!", COUNTS, {"r": POSITIVE}, r"integrates to exp\(r\)"),
        ("exp(-r (x + y))", {"x": POSITIVE, "y": POSITIVE}, {"r": POSITIVE}, r"integrates to r\*\*\(-2\)"),
        ("1/(a + x)", POSITIVE, {"a": POSITIVE}, "does not converge"),
        ("(a - 1/4)/x^(a + 3/4)", "(1, oo)", {"a": POSITIVE}, "negative at a = "),
        ("a c^a/x^(a+1)", "(c, oo)", {"a": POSITIVE, "c": POSITIVE}, "not regular.*moves with c"),
        ("1/t", "(0, t)", {"t": POSITIVE}, "not regular"),
        ("Heaviside(t - x)/t", POSITIVE, {"t": POSITIVE}, "not regular"),
        ("Piecewise((1, |x - t| < 1/2), (0, True))", REAL, {"t": REAL}, "not regular"),
        ("binomial(n, x)/2^n", "{0, ..., n}", {"n": "{1, 2, ...}"}, "make it a constant"),
        ("exp(-x)", POSITIVE, {}, "no parameters"),
    ],
)
def test_refusals(density, support, parameters, message):
    with pytest.raises(InputError, match=message):
        Family(density, support, parameters).fisher()


def test_infinite_information():
    entry = family("generalized_normal").fisher().matrix[0, 0]
    assert at(entry, s=1, b=0.4) == np.inf
    assert at(entry, s=1, b=2) == pytest.approx(2)
    cusp = Family("|x-m|^(-1/2) exp(-|x-m|)/(2 sqrt(pi))", REAL, {"m": REAL}).fisher()
    assert cusp.matrix[0, 0] is sp.oo
    with pytest.raises(InputError, match="information about m is infinite"):
        cusp.christoffels()


def test_a_family_that_is_not_identifiable():
    g = Family("B(x + a, 1 - x + b)/B(a, b)", "{0, 1}", {"a": POSITIVE, "b": POSITIVE}).fisher()
    assert g.rank() == 1
    assert same(g.kernel()[0][0] / g.kernel()[0][1], "a/b")
    with pytest.raises(InputError, match=r"rank 1.*not identifiable"):
        g.christoffels()


def test_results_pickle_and_print():
    original = family("gamma")
    original.fisher().scalar_curvature()
    for thing in (
        original,
        original.fisher(),
        original.connection(1),
        original.score(),
        family("rice").fisher(),
    ):
        assert pickle.loads(pickle.dumps(thing)).latex() == thing.latex()
        assert thing._repr_latex_().startswith("$")
    assert pickle.loads(pickle.dumps(original)).expectation("x") == original.expectation("x")
