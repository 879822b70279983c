"""Densities whose normaliser stays an integral, so that a missed peak would not show in their mass."""

from functools import cache

import numpy as np
import pytest
import sympy as sp
from fisherlab.geometry import AccuracyError, Family
from fisherlab.geometry.algebra.balls import evaluate
from fisherlab.geometry.integration.quadrature import with_remainders
from fisherlab.numeric import compile_metric, generate_code
from fisherlab.verification import check_equal, check_fisher
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import logsumexp

INTEGERS = "{..., -1, 0, 1, ...}"
#: An energy, its support, and a grid on which a plain sum is exact enough.
ENERGIES = {
    "double well": ("(x^2 - 4x + 3/2)^2", "R", (-9, 13, 1e-4)),
    "far wells": ("(x^2 - 2010x + 1010000)^2/1000", "(0, oo)", (900, 1100, 1e-3)),
    "three wells": ("(x^3 - 9x^2 + 23x - 15)^2", "(0, 7)", (5e-6, 7, 1e-5)),
    "ripples": ("cos(9x - 1) + 1", "circle", (-np.pi + np.pi / 200_000, np.pi, 2 * np.pi / 200_000)),
    "two counts": ("(x^2 - 3000x + 2000000)^2/10^7", "{0, 1, ...}", (0, 9000, 1)),
    "one count": ("(x - 300.3)^2/100", INTEGERS, (-900, 1500, 1)),
    "a kink": ("|x - 700.4|/900", INTEGERS, (-40_000, 40_000, 1)),
}


@cache
def tilted(name):
    energy, support, grid = ENERGIES[name]
    statistic = "cos(x)" if support == "circle" else "atan(x/999)" if "{" in support else "atan(x)"
    family = Family(
        f"exp(-b ({energy}) + h {statistic})", support, {"b": "(0, oo)", "h": "R"}, normalize=True
    )
    powers = (factor.args[0] for factor in family.density.args if isinstance(factor, sp.exp))
    exponent = sp.lambdify([*family.variables, *family.coordinates], sp.Add(*powers))
    return family, compile_metric(family.fisher()), exponent, np.arange(*grid)


def by_grid(name, b):
    """log Z, and the variance of the energy, which is the metric's first entry."""
    _, _, exponent, x = tilted(name)
    logs = exponent(x, b, 0.3)
    weights, energy = np.exp(logs - logsumexp(logs)), exponent(x, -1, 0)
    return logsumexp(logs) + np.log(ENERGIES[name][2][2]), weights @ (energy - weights @ energy) ** 2


@pytest.mark.parametrize("name", ENERGIES)
@pytest.mark.parametrize("b", [1, 30, 1000])
def test_every_peak_is_in_the_normaliser(name, b):
    family, compiled, exponent, x = tilted(name)
    (log_mass, variance), mode = by_grid(name, b), x[exponent(x, b, 0.3).argmax()]
    wanted = exponent(mode, b, 0.3) - log_mass
    assert compiled.log_prob(mode, [b, 0.3]) == pytest.approx(wanted, abs=1e-6)
    assert compiled.metric_matrix([b, 0.3])[0, 0] == pytest.approx(variance, rel=1e-5)
    point = dict(zip((*family.coordinates, *family.variables), (b, 0.3, mode), strict=True))
    assert np.log(evaluate([family.density], point, with_remainders)[0]) == pytest.approx(wanted, abs=1e-6)


@cache
def wells():
    return compile_metric(
        Family(
            "exp(-b (x^2 - s x + p)^2)", "R", {"b": "(0, oo)", "s": "R", "p": "R"}, normalize=True
        ).fisher()
    )


@given(st.floats(-50, 50), st.floats(0.1, 80), st.floats(1.5, 4))
def test_two_wells_share_the_mass_wherever_they_are(left, gap, decades):
    # Each well is nearly a normal law, of deviation gap/10^decades.
    b = (10**decades / gap**2) ** 2 / 2
    peak = wells().log_prob(left, [b, 2 * left + gap, left * (left + gap)])
    assert peak == pytest.approx(-np.log(2 * np.sqrt(np.pi / b) / gap), abs=0.05)


def test_generated_code_finds_the_peaks_too():
    family, compiled, *_ = tilted("double well")
    module = {}
    exec(generate_code(family.fisher(), "numpy"), module)
    np.testing.assert_allclose(
        module["metric_matrix"]([300, 0.3]), compiled.metric_matrix([300, 0.3]), rtol=1e-7
    )


def test_too_many_peaks_are_refused():
    comb = Family(
        "exp(b cos(n x) + cos(x))", "circle", {"b": "(0, oo)"}, {"n": "{1, 2, ...}"}, normalize=True
    )
    with pytest.raises(AccuracyError, match="cannot be resolved"):
        compile_metric(comb.fisher(), {"n": 900}).log_prob(0, [1000])


def test_the_oracle_finds_the_peaks_too():
    log_mass, variance = by_grid("double well", 300)
    integral = "Integral(exp(-300 (x^2 - 4x + 3/2)^2 + 0.3 atan(x)), (x, -oo, oo))"
    assert check_equal(integral, float(np.exp(log_mass)), tolerance=1e-8)
    options = {"entry": ("b", "b"), "where": {"b": 300, "h": 0.3}, "tolerance": 1e-7}
    assert check_fisher(tilted("double well")[0], float(variance), **options)
