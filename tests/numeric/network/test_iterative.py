import pytest
import torch
from fisherlab.geometry import AccuracyError, InputError
from fisherlab.numeric import Pullback
from fisherlab.numeric.network.local import iterative
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import network, noise
from torch import nn


def wide(inputs, classes, seed=0):
    return network(nn.Linear(inputs, 60), nn.Tanh(), nn.Linear(60, classes), seed=seed)


@settings(max_examples=15)
@given(st.integers(1, 80), st.integers(2, 200), st.integers(1, 6), st.integers(0, 100))
def test_the_two_solvers_agree(inputs, classes, k, seed):
    model, x = wide(inputs, classes, seed), noise(3, inputs)
    exact, found = (Pullback(model, solver=solver).analyze(x, k) for solver in ("exact", "iterative"))
    for name in ("eigenvalues", "gap", "rotation_rate"):
        torch.testing.assert_close(getattr(found, name), getattr(exact, name), rtol=1e-6, atol=1e-10)
    assert ((found.trace - exact.trace).abs() <= 5 * found.trace_error + 1e-9 * exact.trace).all()
    assert (found.rank <= exact.rank).all() and (found.rank == exact.rank)[found.rank_exact].all()
    assert (found.boundary_distance >= exact.boundary_distance - 1e-12).all()


def test_many_outputs_choose_the_iterative_solver_and_say_what_is_estimated():
    model, x = wide(300, 2000), noise(4, 300)
    net, exact = Pullback(model), Pullback(model, solver="exact")
    spectrum, theta = net.spectrum(x), net.operator(x)
    values, vectors = spectrum
    residuals = (theta(vectors) - values[..., None] * vectors).norm(dim=2)
    torch.testing.assert_close(spectrum.residuals, residuals, rtol=1e-2, atol=1e-13)
    assert (residuals < 1.1e-9 * values).all()
    diagonal, distance, rank = net.diagonal(x), net.boundary_distance(x), net.rank(x)
    scores = (diagonal[:1] - exact.diagonal(x[:1])) / diagonal.standard_error[:1]
    assert 0.6 < scores.std() < 1.6
    torch.testing.assert_close(diagonal.sum(1), net.trace(x))
    torch.testing.assert_close(distance[:1], exact.boundary_distance(x[:1]))
    assert not distance.exact.any() and not rank.exact.any() and rank.tolist() == [32] * 4


def scaled(lengths):
    turn = torch.linalg.qr(noise(len(lengths), len(lengths))).Q
    return lambda x: x @ turn * lengths


def test_repeated_eigenvalues_are_all_found():
    lengths = torch.cat([torch.tensor([2.0, 2, 2]), torch.linspace(1.9, 0.1, 197)]).double()
    net = Pullback(scaled(lengths), "euclidean", solver="iterative")
    torch.testing.assert_close(net.spectrum(noise(1, 200), 4).eigenvalues[0], lengths[:4] ** 2)
    assert net.rotation_rate(noise(1, 200)).reasons == ["the top eigenvalue is repeated"]


@pytest.mark.parametrize("rank", [0, 1, 2])
def test_a_rank_below_k(rank):
    net = Pullback(scaled((torch.arange(50) < rank).double()), "euclidean", solver="iterative")
    values, vectors = net.spectrum(noise(2, 50))
    torch.testing.assert_close(values[0], (torch.arange(3) < rank).double())
    torch.testing.assert_close(vectors[0] @ vectors[0].T, torch.eye(3).double())


def test_a_solver_that_fails_raises_or_marks_its_rows(monkeypatch):
    monkeypatch.setattr(iterative, "_MOST_STEPS", 3)
    hard, easy = torch.linspace(1, 2, 200).double(), (torch.arange(200) < 3) * torch.arange(1, 201.0)
    net = Pullback(lambda x, lengths: x * lengths, "euclidean", solver="iterative")
    keywords = {"lengths": torch.stack([hard, easy])}
    with pytest.raises(AccuracyError, match="on_failure"):
        net.spectrum(noise(2, 200), 3, keywords)
    found = net.analyze(noise(2, 200), 3, keywords, on_failure="nan")
    assert found.eigenvalues[0].isnan().all() and found.eigenvalues[1].tolist() == pytest.approx([9, 4, 1])
    assert found.reasons == ["the solver did not converge", ""]


def test_an_exact_factor_that_cannot_fit_is_refused_at_once():
    with pytest.raises(InputError, match="GB an input"):
        Pullback(lambda x: x, "euclidean", solver="exact").spectrum(torch.ones(1, 100_000))
