"""The gauge equation's verdicts, and small networks written both as formulas and in torch."""

from itertools import pairwise

import pytest
import sympy as sp
import torch
from fisherlab.cli.claims.claims_file import read_claims
from fisherlab.geometry import Connection, InputError, Map, Metric
from fisherlab.numeric import Pullback
from fisherlab.verification import check_gauge, cross_check_map
from helpers import family
from torch import nn

PLANE, SPACE = dict.fromkeys("xy", "R"), dict.fromkeys("xyz", "R")


def both_ways(widths, parameters):
    """A tanh network with weights in quarters, and its formulas."""
    generator, layers = torch.Generator().manual_seed(1), []
    values = sp.Matrix(sp.symbols(list(parameters), real=True))
    for inputs, outputs in pairwise(widths):
        layer = nn.Linear(inputs, outputs)
        for weight in layer.parameters():
            weight.data = (2 * torch.randint(-2, 2, weight.shape, generator=generator) + 1) / 4
        weight, bias = (sp.Matrix((4 * p).long().tolist()) / 4 for p in layer.parameters())
        values = weight * (values.applyfunc(sp.tanh) if layers else values) + bias
        layers += [nn.Tanh(), layer]
    return nn.Sequential(*layers[1:]), list(values)


@pytest.mark.parametrize(
    ("widths", "parameters", "output", "rank"),
    [
        pytest.param((3, 3, 3), SPACE, "logits", 2, marks=pytest.mark.slow),
        pytest.param((2, 2, 3), PLANE, "bernoulli_logits", 2, marks=pytest.mark.slow),
        ((2, 1, 3), PLANE, "logits", 1),
    ],
    ids=["encoder", "decoder", "block"],
)
def test_small_networks_agree(widths, parameters, output, rank):
    model, formulas = both_ways(widths, parameters)
    h = Metric(sp.diag(sp.Matrix([[2, 1], [1, 2 + sp.Symbol("x") ** 2]]), *[1] * (widths[0] - 2)), parameters)
    written = Map(formulas, output, parameters, input_metric=h)
    verdict = cross_check_map(written, Pullback(model, output, input_metric=h))
    assert verdict and verdict.error < 1e-10 and written.rank() == rank
    assert {"torsion-free", "with-torsion", "lift", "Frobenius defect"} <= set(verdict.parts)


def test_a_network_that_differs_is_refuted():
    model, formulas = both_ways((2, 2, 1), PLANE)
    verdict = cross_check_map(Map(formulas, "logits", PLANE), Pullback(model, input_metric=[1, 2]))
    assert verdict.status == "refuted" and "adjoint" in verdict.reason and verdict.parts["metric"]


def test_constants_stand_for_the_weights():
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(2, 1), nn.Tanh(), nn.Linear(1, 1, bias=False))
    written = Map(["d tanh(a x + b y + c)"], "logits", PLANE, dict.fromkeys("abcd", "R"))
    verdict = cross_check_map(written, Pullback(model))
    assert verdict and {"weight metric", "pairing", "mimicry"} <= set(verdict.parts)
    with pytest.raises(InputError, match="4 constants and the model 3"):
        cross_check_map(written, Pullback(nn.Linear(2, 1)))


@pytest.mark.slow
def test_formulas_alone_into_a_family():
    assert cross_check_map(Map({"k": "exp(x)", "theta": "1 + (y + x z)^2"}, family("gamma"), SPACE))


@pytest.mark.parametrize("kind", ["torsion-free", "with-torsion"])
def test_constructed_solutions_are_proved(kind):
    shear = Map(["x", "y + x z"], "euclidean", SPACE, input_metric="[[2, 1, 0], [1, 2, 0], [0, 0, 1]]")
    assert check_gauge(shear, kind).status == "proved"
    assert check_gauge(shear.theta(), shear.solution(kind), shear.input_metric).status == "proved"


def test_a_networks_solution_is_upheld_and_the_flat_connection_is_not():
    written = Map(both_ways((2, 2, 1), PLANE)[1], "logits", PLANE)
    assert check_gauge(written, written.solution(generic=True))
    assert check_gauge(written, 0).status == "refuted"


def test_a_counterexample_can_be_checked():
    plane = Metric("[[1, 0], [0, 1]]", PLANE)
    found = check_gauge(
        "[[1, 0], [0, 1 + x^2]]", Connection(sp.Array.zeros(2, 2, 2), PLANE), plane
    ).counterexample
    assert found.entry == ("y", "x", "y")
    assert (found.actual, found.claimed) == (pytest.approx(2 * found.point["x"]), 0)


def test_on_a_family_only_levi_civita_keeps_the_identity():
    assert check_gauge("[[1, 0], [0, 1]]", 0, family("gamma"))
    assert check_gauge("[[1, 0], [0, 1]]", 1, family("gamma")).status == "refuted"


def test_a_solution_that_holds_on_one_side_only():
    line = Metric("[[1]]", {"x": "R"})
    assert check_gauge("exp(2|x|)", "[[[1]]]", line).counterexample.point["x"] < 0
    assert check_gauge("exp(2|x|)", "[[[1]]]", line, where={"x": "(0, oo)"})


def test_bad_gauge_claims():
    line = Metric("[[1]]", {"x": "R"})
    with pytest.raises(InputError, match="metric h"):
        check_gauge("[[1]]", 0)
    with pytest.raises(InputError, match="rank drops below 1 where x = 0"):
        check_gauge("[[x^2]]", "torsion-free", line)
    with pytest.raises(InputError, match="entries"):
        check_gauge("[[1, 0], [0, 1]]", 0, line)


def test_the_gauge_kind_of_claim(tmp_path):
    claim = '[[claims]]\nkind = "gauge"\ntheta = "{}"\nconnection = {}\nh = "{}"\n'
    path = tmp_path / "claims.toml"
    path.write_text(
        '[metrics.line]\nmatrix = "[[1]]"\nparameters = { x = "R" }\n'
        + '[connections.mine]\nchristoffels = "[[[1]]]"\nparameters = { x = "R" }\n'
        + claim.format("[[exp(2x)]]", '"mine"', "line")
        + claim.format("diag(1, 1)", 1, "normal"),
        encoding="utf-8",
    )
    assert [one.check().status for one in read_claims(path).claims] == ["proved", "refuted"]
