"""Claims that are NumPy or torch functions."""

import math

import numpy as np
import pytest
import torch
from fisherlab import verification as v
from fisherlab.geometry import InputError
from helpers import REAL, family
from scipy import special


def gamma_metric(theta):
    return np.array(
        [[special.polygamma(1, theta[0]), 1 / theta[1]], [1 / theta[1], theta[0] / theta[1] ** 2]]
    )


def concentration_information(kappa):
    ratio = special.i1e(kappa) / special.i0e(kappa)
    return 1 - ratio / kappa - ratio**2


@pytest.mark.parametrize(
    "function",
    [
        gamma_metric,
        lambda point: gamma_metric([point["k"], point["theta"]]).tolist(),
        lambda theta, k: torch.stack([torch.polygamma(1, k), 1 / theta, 1 / theta, k / theta**2]).view(2, 2),
    ],
)
def test_each_way_of_calling(function):
    verdict = v.check_fisher(family("gamma"), function)
    assert verdict.status == "confirmed"
    assert "float64" in verdict.reason


def test_precision_follows_the_dtype():
    gamma = family("gamma")
    assert v.check_fisher(gamma, lambda p: gamma_metric(p) * (1 + 1e-12)).status == "refuted"
    assert "float32" in v.check_fisher(gamma, lambda p: gamma_metric(p).astype(np.float32)).reason
    assert v.check_fisher(gamma, lambda p: gamma_metric(p).astype(np.float32) * 1.0001).status == "refuted"


def test_torch_code_is_given_float64():
    def divergence(r, r_q):
        return torch.distributions.kl_divergence(*map(torch.distributions.Exponential, (r, r_q)))

    assert "float64" in v.check_kl(family("exponential"), divergence).reason
    assert (
        v.check_kl(family("exponential"), lambda r, r_q: divergence(r, r_q) * (1 + 1e-11)).status == "refuted"
    )


def test_rounding_error_is_no_refutation_but_an_approximation_is():
    von_mises, entry = family("von_mises"), ("kappa", "kappa")
    assert "loses digits" in v.check_fisher(von_mises, concentration_information, entry=entry).reason
    assert v.check_equal("1/cosh(t)^2", lambda t: 1 - np.tanh(t) ** 2, {"t": REAL})

    def shortcut(kappa):
        return concentration_information(kappa) if kappa < 50 else 0.5 / kappa**2

    assert v.check_fisher(von_mises, shortcut, entry=entry).counterexample.point["kappa"] > 50
    assert v.check_fisher(family("bernoulli"), lambda p: 1 / max(p * (1 - p), 1e-4)).status == "refuted"


def test_noise_everywhere_is_not_confirmed():
    assert not v.check_equal("exp(-t^2)", lambda t: round(math.exp(-t * t), 6), {"t": "(-2, 2)"})
    assert v.check_equal("log(1 + e^t)", lambda t: np.log(1 + np.exp(t)), {"t": "(-700, 700)"})


def test_overflow_is_undecided_until_the_range_is_narrowed():
    def naive(kappa):
        return kappa * special.i1(kappa) / special.i0(kappa)

    assert "no finite value" in v.check_fisher(family("von_mises"), naive, entry=(0, 0)).reason
    assert v.check_fisher(family("von_mises"), naive, entry=(0, 0), where={"kappa": "(0, 500)"})


def test_constants_are_whole_numbers():
    assert v.check_fisher(family("binomial"), lambda n, p: math.comb(n, 1) / (p * (1 - p)))
    assert v.check_fisher(family("binomial"), lambda point: 7 / (point * (1 - point)), where={"n": 7})


def test_distances_and_geodesics():
    poisson, normal = family("poisson"), family("normal")
    assert v.check_distance(poisson, lambda r, r_q: 2 * abs(r**0.5 - r_q**0.5))
    assert "squared" in v.check_distance(poisson, lambda r, r_q: 4 * (r**0.5 - r_q**0.5) ** 2).slip
    assert v.check_geodesic(normal, lambda t: [2**0.5 * np.tanh(t), 1 / np.cosh(t)])
    assert v.check_geodesic(normal, lambda t: [1.414 * np.tanh(t), 1 / np.cosh(t)]).status == "refuted"


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda shape, scale: 1, "'shape' is not a symbol"),
        (lambda point: point[5], "fails at"),
        (lambda point: "text", "real numbers"),
        (lambda point: None, "real numbers"),
        (lambda point: np.ones(3), "2×2"),
    ],
)
def test_unusable_functions_are_refused(function, message):
    with pytest.raises(InputError, match=message):
        v.check_fisher(family("gamma"), function)
