import sys

import pytest
import torch
from fisherlab.geometry import Family, InputError, Metric, VonMisesFisher, families
from fisherlab.numeric import Pullback, vmf
from fisherlab.numeric.compiled.connection import CompiledConnection
from fisherlab.numeric.compiled.metric import CompiledMetric
from fisherlab.verification import cross_check, cross_check_catalogue
from fisherlab.verification.crosschecks.registry import catalogue_subjects
from helpers import COUNTS, POSITIVE, REAL, UNIT, family
from torch import nn

SUBJECTS = catalogue_subjects()


def test_the_registry_covers_the_catalogue():
    assert {name.partition("(")[0] for name in SUBJECTS} == set(families.CATALOGUE)


@pytest.mark.parametrize("name", SUBJECTS)
def test_catalogue_metrics(name):
    verdict = cross_check(SUBJECTS[name](), only=["metric", "moments"])
    assert verdict
    assert verdict.error < 1e-10


@pytest.mark.slow
def test_whole_catalogue():
    for name, verdict in cross_check_catalogue():
        assert verdict, name
        assert all(part or "over 6 coordinates" in part.reason for part in verdict.parts.values()), name


def test_every_route_is_taken():
    parts = cross_check(family("beta")).parts
    assert list(parts) == ["metric", "levi_civita", "exponential_connection", "curvature", "geodesics"]
    assert all(parts.values())
    for route in ("SymPy", "NumPy", "torch", "autograd", "geomstats"):
        assert route in parts["metric"].reason
        assert route in parts["levi_civita"].reason
    assert "geomstats" in cross_check(family("normal"), only="geodesics").reason


def test_geomstats_is_optional(monkeypatch):
    monkeypatch.setitem(sys.modules, "geomstats.information_geometry.beta", None)
    assert "geomstats" not in cross_check(family("beta"), only="metric").reason


@pytest.mark.parametrize(
    ("owner", "method", "part"),
    [
        (CompiledMetric, "christoffels", "levi_civita"),
        (CompiledConnection, "christoffels", "exponential_connection"),
        (CompiledMetric, "scalar_curvature", "curvature"),
        (CompiledMetric, "parallel_transport", "geodesics"),
        (CompiledMetric, "dist", "geodesics"),
    ],
)
def test_a_planted_fault_is_found(monkeypatch, owner, method, part):
    sound = getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments, **options: sound(*arguments, **options) * 1.0001)
    assert cross_check(family("normal"), only=part).status == "refuted"


def test_a_planted_fault_in_the_moments_is_found(monkeypatch):
    monkeypatch.setattr(vmf, "mean_resultant", lambda n, kappa: kappa / (n + kappa))
    assert cross_check(VonMisesFisher(3)).counterexample.entry == ("mean",)


def network(outputs, *last):
    torch.manual_seed(0)
    return nn.Sequential(nn.Linear(5, 8), nn.Tanh(), nn.Linear(8, outputs), *last).double()


@pytest.mark.parametrize(
    "build",
    [
        lambda: Pullback(network(4).float()),
        lambda: Pullback(network(4, nn.Softmax(1)), "probabilities", layer="1"),
        lambda: Pullback(network(3), "bernoulli_logits", input_metric=[1.0, 2, 3, 4, 5]),
        lambda: Pullback(network(2, nn.Softplus()), family("gamma")),
        lambda: Pullback(network(3), VonMisesFisher(3)),
    ],
)
def test_networks(build, monkeypatch):
    x = torch.randn(6, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    assert cross_check(build(), x=x)
    sound = Pullback.metric_matrix
    monkeypatch.setattr(Pullback, "metric_matrix", lambda self, x: 1.01 * sound(self, x))
    assert cross_check(build(), x=x).status == "refuted"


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
    assert cross_check(Family(density, support, parameters, normalize=True), only="metric")


def test_a_wrong_metric_is_refuted_with_a_point():
    claim = Metric("[[1/sigma^2, 0], [0, 2.0001/sigma^2]]", {"mu": REAL, "sigma": POSITIVE})
    verdict = cross_check(family("normal"), claim)
    assert not verdict
    assert verdict.status == "refuted"
    assert verdict.counterexample.entry == ("sigma", "sigma")
    assert verdict.counterexample.actual == pytest.approx(2 / verdict.counterexample.point["sigma"] ** 2)


def test_a_singular_metric_has_no_connection_to_check():
    verdict = cross_check(Family("exp(-(x-a-b)^2/2)/sqrt(2pi)", REAL, {"a": REAL, "b": REAL}))
    assert verdict
    assert "singular" in verdict.parts["curvature"].reason
    assert "undecided: levi_civita" in verdict.reason


def test_other_subjects_and_parts_are_refused():
    with pytest.raises(InputError, match="cannot be cross-checked"):
        cross_check("normal")
    with pytest.raises(InputError, match="choose from metric"):
        cross_check(family("normal"), only="torsion")
