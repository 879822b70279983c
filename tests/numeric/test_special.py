import mpmath
import numpy as np
import pytest
import torch
from fisherlab.geometry import InputError
from fisherlab.numeric import special, vmf
from hypothesis import given
from hypothesis import strategies as st


@pytest.fixture(autouse=True)
def _sixty_digits():
    with mpmath.workdps(60):
        yield


def powers_of_ten(low, high):
    return st.floats(low, high).map(lambda exponent: 10.0**exponent)


def with_slopes(function, x):
    """The value from NumPy, then torch's value and first two derivatives."""
    tensor = torch.tensor(x, dtype=torch.float64, requires_grad=True)
    value = function(tensor)
    (first,) = torch.autograd.grad(value, tensor, create_graph=True)
    return [
        float(function(x)),
        *(float(t.detach()) for t in (value, first, *torch.autograd.grad(first, tensor))),
    ]


def log_i(order, x):
    """By quadrature where mpmath's series would take too long."""
    order, x = mpmath.mpf(order), mpmath.mpf(x)
    if order < 200 or x < 3 * order:
        return mpmath.log(mpmath.besseli(order, x, maxterms=10**6))
    peak = mpmath.acos((mpmath.hypot(order, x) - order) / x)
    height = lambda t: x * mpmath.cos(t) + 2 * order * mpmath.log(mpmath.sin(t))  # noqa: E731
    cuts = [peak + k / mpmath.sqrt(x) for k in (-12, -4, 0, 4, 12)]
    integral = mpmath.quad(lambda t: mpmath.exp(height(t) - height(peak)), cuts, method="gauss-legendre")
    return (
        height(peak)
        + mpmath.log(integral / mpmath.sqrt(mpmath.pi))
        + order * mpmath.log(x / 2)
        - mpmath.loggamma(order + 0.5)
    )


def ratio(order, x):
    return mpmath.exp(log_i(order + 1, x) - log_i(order, x))


@given(st.sampled_from([0, 1, 2, 3, 7, 20]), powers_of_ten(-8, 10))
def test_polygamma(n, z):
    expected = [float(mpmath.polygamma(n + k, z)) for k in (0, 0, 1, 2)]
    assert with_slopes(lambda x: special.polygamma(n, x), z) == pytest.approx(
        expected, rel=1e-12, abs=0 if n else 1e-14
    )


@given(powers_of_ten(-8, 12))
def test_log_gamma(z):
    expected = [
        float(value) for value in (*[mpmath.loggamma(z)] * 2, mpmath.digamma(z), mpmath.polygamma(1, z))
    ]
    found = with_slopes(special.log_gamma, z)
    assert found[:3] == pytest.approx(expected[:3], rel=1e-12, abs=1e-13)
    assert found[3] == pytest.approx(expected[3], rel=1e-12, abs=0)


DIMENSIONS = st.sampled_from([2, 3, 4, 7, 40, 43, 128, 768, 16_384])


@given(DIMENSIONS, powers_of_ten(-6, 10))
def test_bessel_functions_and_the_vmf_law(n, kappa):
    order, a = n / 2 - 1, ratio(n / 2 - 1, kappa)
    slope = 1 - a * a - (n - 1) * a / kappa
    bend = -2 * a * slope - (n - 1) * (slope - a / kappa) / kappa
    *found, second = with_slopes(lambda x: vmf.mean_resultant(n, x), kappa)
    assert found == pytest.approx([float(a), float(a), float(slope)], rel=1e-12, abs=0)
    assert second == pytest.approx(float(bend), rel=1e-10, abs=1e-14 * float(slope) * (kappa < 1))
    assert special.bessel_ratio(order, kappa) == pytest.approx(float(a), rel=1e-12, abs=0)
    assert vmf.concentration_information(n, kappa) == pytest.approx(float(slope), rel=1e-12, abs=0)
    assert special.log_bessel_i(order, kappa) == pytest.approx(
        float(log_i(order, kappa)), rel=1e-12, abs=1e-12
    )
    expected = order * mpmath.log(kappa) - n * mpmath.log(2 * mpmath.pi) / 2 - log_i(order, kappa)
    assert vmf.log_normalizer(n, kappa) == pytest.approx(float(expected), rel=1e-12, abs=1e-12)


@given(
    DIMENSIONS,
    powers_of_ten(-3, 9),
    st.sampled_from([1e-3, 0.5, 1 + 1e-6, 2.9, 3.1, 9]),
    st.sampled_from([1, 0.3]),
)
def test_vmf_divergence(n, p, factor, cosine):
    order, q = n / 2 - 1, p * factor
    logs = order * mpmath.log(mpmath.mpf(p) / q) + log_i(order, q) - log_i(order, p)
    expected = logs + ratio(order, p) * (p - mpmath.mpf(q) * cosine)
    assert vmf.kl(n, p, q, cosine) == pytest.approx(float(expected), rel=1e-11, abs=0)


def test_the_uniform_law():
    assert with_slopes(lambda x: vmf.mean_resultant(5, x), 0.0) == pytest.approx([0, 0, 1 / 5, 0], abs=1e-15)
    assert with_slopes(lambda x: vmf.log_normalizer(3, x), 0.0) == pytest.approx(
        [*[-np.log(4 * np.pi)] * 2, 0, -1 / 3], abs=1e-13
    )
    assert vmf.direction_information(3, [0, 2]) == pytest.approx([0, 1.074629441455])


FUNCTIONS = [
    lambda x: special.polygamma(1, x),
    special.log_gamma,
    lambda x: special.log_bessel_i(383, x),
    lambda x: vmf.mean_resultant(768, x),
    lambda x: vmf.kl(64, x, 5, 0.5),
]


@pytest.mark.parametrize("function", FUNCTIONS)
def test_float32_vmap_and_devices(function):
    x = torch.tensor([0.01, 3, 1e6])
    assert function(x.numpy()).dtype == np.float32
    torch.testing.assert_close(torch.vmap(function)(x), function(x.double()).float())
    # A meta tensor has no values, so any copy to the host would raise.
    assert function(x.to("meta")).is_meta
    assert np.isnan(function(-1.5))


def test_bad_orders():
    for call in (
        lambda: special.polygamma(0.5, 1),
        lambda: special.log_bessel_i(-2, 1),
        lambda: vmf.kl(1, 1, 1, 1),
    ):
        with pytest.raises(InputError):
            call()
