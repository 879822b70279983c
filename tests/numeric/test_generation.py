import subprocess
import sys
from types import SimpleNamespace

import mpmath
import numpy as np
import pytest
import torch
from fisherlab.geometry import Family, InputError, Metric
from fisherlab.numeric import compile_metric, generate_code
from fisherlab.numeric.special.bessel import log_scaled_k
from fisherlab.verification import check_generated
from helpers import POSITIVE, REAL, compiled, family
from hypothesis import given
from hypothesis import strategies as st

NAMES = "weibull student_t generalized_normal laplace wrapped_cauchy poisson binomial(12) categorical(6) dirichlet(4) "
NAMES += "multivariate_normal(2) von_mises_fisher(5) rice negative_binomial skew_normal"


def load(metric, target):
    module = {}
    exec(generate_code(metric, target), module)
    return SimpleNamespace(**module)


@pytest.mark.parametrize("target", ["numpy", "torch"])
@pytest.mark.parametrize("name", NAMES.split())
def test_agrees_with_the_library(name, target):
    g = family(name).fisher()
    assert check_generated(generate_code(g, target), g)


@pytest.mark.parametrize(
    "build",
    [
        lambda: Family("exp(a x^2 - x^4)", REAL, {"a": REAL}, normalize=True).fisher(),
        lambda: Family("exp(-a x - 1/x)/x", POSITIVE, {"a": POSITIVE}, normalize=True).fisher(),
        lambda: Family("lambda^I x^(I-1) exp(-lambda x)/gamma(I)", POSITIVE, {"lambda": POSITIVE, "I": POSITIVE}).fisher(),
        lambda: Metric("[[torch t0, 0], [0, exp(np)]]", {"torch": POSITIVE, "t0": POSITIVE}, {"np": REAL}).pullback({"np": "mpmath", "t0": "t0 + 1"}, {"torch": POSITIVE, "t0": POSITIVE, "mpmath": REAL}).pullback({"mpmath": "t0"}, {"torch": POSITIVE, "t0": POSITIVE}),
    ],
    ids=["inner integral", "besselk", "keywords", "our own names"],
)  # fmt: skip
def test_beyond_the_catalogue(build):
    g = build()
    assert check_generated(generate_code(g, "torch"), g)


@pytest.mark.parametrize(
    ("name", "points"),
    [
        ("kumaraswamy", [[3, 2], [3, 1], [0.5, 2 + 1e-7], [2, 4.5]]),
        ("continuous_bernoulli", [[0], [1e-6], [1e-70], [800]]),
        ("gamma", [[1e9, 2], [1e-8, 1e30]]),
        ("student_t", [[0, 1, 1e6]]),
        ("von_mises_fisher(3)", [[1e-7, 1, 1], [1e6, 1, 1]]),
        ("rice", [[2, 1.3], [20, 1]]),
    ],
)
def test_values_and_gradients_where_formulas_cancel(name, points):
    module, library = load(family(name).fisher(), "torch"), compiled(name)
    x = torch.tensor(points, dtype=torch.float64, requires_grad=True)
    found, expected = (way.metric_matrix(x) for way in (module, library))
    torch.testing.assert_close(found, expected, rtol=1e-8, atol=0)
    one_by_one = [*map(load(family(name).fisher(), "numpy").metric_matrix, points)]
    assert np.array(one_by_one) == pytest.approx(expected.detach().numpy(), rel=1e-8, abs=0)
    slopes = [torch.autograd.grad(matrices[:, 0, 0].sum(), x)[0] for matrices in (found, expected)]
    torch.testing.assert_close(*slopes, rtol=1e-6, atol=1e-15)
    torch.testing.assert_close(
        module.christoffels(x), library.christoffels(x), rtol=1e-7, atol=1e-9 * (name == "rice") + 1e-15
    )


def test_random_points_over_many_orders_of_magnitude():
    points = 10 ** np.random.default_rng(0).uniform(-4, 6, (150, 3))
    for name in ("student_t", "kumaraswamy", "beta"):
        batch = points[:, : compiled(name).dimension]
        found = load(family(name).fisher(), "numpy").metric_matrix(batch)
        assert found == pytest.approx(compiled(name).metric_matrix(batch), rel=1e-8, abs=0)


def test_modules_are_clean_and_stand_alone(tmp_path):
    for name, target in (
        ("gamma", "numpy"),
        ("skew_normal", "numpy"),
        ("rice", "torch"),
        ("von_mises", "torch"),
    ):
        (tmp_path / f"{name}.py").write_text(generate_code(family(name).fisher(), target), encoding="utf-8")
    subprocess.run(
        [sys.executable, "-m", "ruff", "check", "--isolated", "--extend-select", "I,B,UP", tmp_path],
        check=True,
    )
    program = (
        "import sys; sys.modules.update(fisherlab=None, sympy=None, flint=None);"
        "import gamma, skew_normal; skew_normal.christoffels([0, 1, 2]); assert 'torch' not in sys.modules;"
        "import rice, von_mises; rice.log_prob(1, [1, 2]); print(gamma.metric_matrix([2, 4])[0, 1])"
    )
    done = subprocess.run(
        [sys.executable, "-c", program], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert done.stdout == "0.25\n"
    assert "Debye" not in (tmp_path / "gamma.py").read_text(encoding="utf-8")


def test_dtypes_shapes_and_refusals():
    module = load(family("gamma").fisher(), "torch")
    assert module.natural_gradient(torch.ones(5, 2), torch.ones(2)).shape == (5, 2)
    assert module.log_prob(torch.ones(7, 1), torch.ones(3, 2)).dtype == torch.float32
    assert module.christoffels(torch.ones(0, 2)).shape == (0, 2, 2, 2)
    for point in ([1.0, -1], [1.0, np.nan], [1.0]):
        with pytest.raises(ValueError, match=r"range|shape"):
            module.metric_matrix(torch.tensor(point))
    with pytest.raises(ArithmeticError, match="no value"):
        load(Metric("[[1/a]]", {"a": REAL}), "numpy").metric_matrix([0])
    zipf = Family("x^(-s)/zeta(s)", "{1, 2, ...}", {"s": "(1, oo)"}).fisher()
    with pytest.raises(InputError, match="use compile_metric"):
        generate_code(zipf)
    assert compile_metric(zipf).metric_matrix([2]) > 0


@given(st.floats(-60, 60), st.floats(-8, 8))
def test_bessel_k(order, exponent):
    x = 10.0**exponent
    with mpmath.workdps(40):
        expected = float(mpmath.log(mpmath.besselk(order, x)) + x)
    assert log_scaled_k(np, order, np.array(x)) == pytest.approx(expected, rel=1e-12, abs=1e-12)
