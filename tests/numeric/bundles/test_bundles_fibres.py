"""Splittings and connections on networks, against dense float64 formulas and finite differences."""

import numpy as np
import pytest
import torch
from fisherlab.geometry import Connection, InputError, VonMisesFisher
from fisherlab.numeric import Pullback
from helpers import compiled
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import network, noise, perceptron
from torch import nn
from torch.autograd.functional import jacobian
from torch.testing import assert_close


class Bumpy:
    """A metric that varies and has no zero entry."""

    def metric_matrix(self, points):
        n = points.shape[-1]
        wave = (points @ noise(n, n, seed=7)).sin()
        return torch.eye(n) + 0.2 + wave[..., None] * wave[..., None, :]


def softmax_metric(z):
    p = torch.cat([z.new_zeros(1), z]).softmax(0)[1:]
    return p.diag() - p.outer(p)


def vmf_metric(eta):
    def log_partition(e):
        return (e.norm().sinh() / e.norm()).log()

    return torch.func.hessian(log_partition)(eta)


def bottleneck(inputs, width, outputs):
    return network(nn.Linear(inputs, width), nn.Tanh(), nn.Linear(width, 5), nn.Tanh(), nn.Linear(5, outputs))


def gamma_head(model):
    return lambda x: model(x).tanh().exp()


# A model, its output, the inputs' dimension, its rank, and the dense output coordinates and metric.
CASES = {
    "encoder": (perceptron(4, 3), "logits", 4, 2, lambda z: z[1:] - z[0], softmax_metric),
    "block": (bottleneck(4, 2, 5), "logits", 4, 2, lambda z: z[1:] - z[0], softmax_metric),
    "decoder": (perceptron(2, 6), "bernoulli_logits", 2, 2, lambda z: z, lambda z: (z.sigmoid() * (-z).sigmoid()).diag()),
    "gamma": (gamma_head(perceptron(3, 2)), "gamma", 3, 2, lambda z: z, lambda z: compiled("gamma").metric_matrix(z)),
    "vmf": (perceptron(4, 3), VonMisesFisher(3), 4, 3, lambda z: z, vmf_metric),
}  # fmt: skip


def slopes(function, x, step=1e-5):
    """Central differences, with the direction's index first."""
    return torch.stack([(function(x + step * e) - function(x - step * e)) / (2 * step) for e in torch.eye(len(x)).double()])  # fmt: skip


def first_kind(d):
    """[m, i, j] from slopes [k, i, j]."""
    return (d.permute(2, 0, 1) + d.permute(2, 1, 0) - d) / 2


class Dense:
    def __init__(self, name):
        self.model, output, self.n, self.rank, self.chart, self.g = CASES[name]
        self.net = Pullback(self.model, compiled(output) if name == "gamma" else output, input_metric=Bumpy())
        self.h = Bumpy().metric_matrix

    def output(self, x):
        return self.chart(self.model(x[None])[0])

    def pulled(self, x):
        j = jacobian(self.output, x)
        return (j.T @ self.g(self.output(x)) @ j).detach()

    def theta(self, x):
        return self.h(x).inverse() @ self.pulled(x)

    def eigen(self, x):
        lower = torch.linalg.cholesky(self.h(x)).inverse()
        values, vectors = torch.linalg.eigh(lower @ self.pulled(x) @ lower.T)
        return values.flip(0), (lower.T @ vectors).flip(1)

    def projector(self, x, k):
        vectors = self.eigen(x)[1][:, :k]
        return vectors @ vectors.T @ self.h(x)

    def symbols(self, x, kind):
        """The two solutions as they are stated, as [k, i, j]."""
        values, vectors = (part[..., : self.rank] for part in self.eigen(x))
        inverse, p, unit = vectors / values @ vectors.T, self.projector(x, self.rank), torch.eye(self.n)
        plain = torch.tensordot(self.h(x).inverse(), first_kind(slopes(self.h, x)), 1)
        if kind == "torsion-free":
            return torch.tensordot(inverse, first_kind(slopes(self.pulled, x)), 1) + torch.tensordot(
                unit - p, plain, 1
            )
        each, theta = plain.transpose(0, 1), self.theta(x)
        change = slopes(self.theta, x) + each @ theta - theta @ each
        return plain + (inverse @ self.h(x) @ change @ (unit - p / 2)).transpose(0, 1)


@pytest.mark.parametrize("name", CASES)
def test_splittings(name):
    dense = Dense(name)
    x, v = noise(2, 2, dense.n) / 2
    bundle = dense.net.bundle(x)
    w = noise(*bundle.output.shape, seed=3)
    assert bundle.rank.tolist() == [dense.rank] * 2
    assert bundle.is_immersion.all() == (name == "decoder")
    assert bundle.is_submersion.all() == (name in ("encoder", "gamma", "vmf"))
    for i, point in enumerate(x):
        j, g, h = jacobian(dense.output, point), dense.g(dense.output(point)).detach(), dense.h(point)
        assert_close(bundle.output[i], dense.output(point))
        assert_close(bundle.push(v)[i], j @ v[i])
        assert_close(bundle.lowered(w)[i], g @ w[i])
        assert_close(bundle.adjoint(w)[i], h.inverse() @ j.T @ g @ w[i])
        assert_close(bundle.theta(v)[i], dense.theta(point) @ v[i])
        assert_close(bundle.split(v)[1][i], dense.projector(point, dense.rank) @ v[i])
        inputs = torch.cat([bundle.kernel()[i], bundle.horizontal()[i]])
        outputs = torch.cat([bundle.normal()[i], bundle.image()[i]])
        assert_close(inputs @ h @ inputs.T, torch.eye(dense.n).double())
        assert_close(outputs @ g @ outputs.T, torch.eye(len(g)).double())
        assert (bundle.kernel()[i] @ j.T).norm() < 1e-12 and (bundle.normal()[i] @ g @ j).norm() < 1e-12
        assert (bundle.split_output(w)[1][i] @ g @ j).norm() < 1e-12
    assert_close(bundle.lift(bundle.push(v)), bundle.split(v)[1])
    assert_close(bundle.push(bundle.lift(w)), bundle.split_output(w)[0])


@pytest.mark.parametrize("kind", ["torsion-free", "with-torsion"])
@pytest.mark.parametrize("name", CASES)
def test_connections_are_the_stated_solutions(name, kind):
    dense = Dense(name)
    x, z, v, u = noise(4, 1, dense.n) / 2
    bundle, h = dense.net.bundle(x), dense.h(x[0])
    gamma = torch.einsum("kij,i->kj", dense.symbols(x[0], kind), z[0])
    assert_close(bundle.connection(z, v, kind)[0], gamma @ v[0], rtol=1e-5, atol=1e-6)
    # Z h(U, V) = h(∇U, V) + h(U, ∇*V)
    both = bundle.connection(z, u, kind) @ h @ v.T + u @ h @ bundle.connection(z, v, kind, dual=True).T
    assert_close(both, u @ torch.tensordot(z[0], slopes(dense.h, x[0]), 1) @ v.T, rtol=1e-6, atol=1e-7)
    assert bundle.gauge_residual(z, v, kind).relative < 1e-10


@pytest.mark.parametrize("name", CASES)
def test_residuals_eigenvalues_and_defects(name):
    dense = Dense(name)
    x, z, v = noise(3, 1, dense.n) / 2
    bundle, point, symbols = dense.net.bundle(x), x[0], noise(*[dense.n] * 3, seed=4)
    change, g = torch.tensordot(z[0], slopes(dense.pulled, point), 1), dense.pulled(point)
    assert_close(bundle.gauge_residual(z, v, "flat").covector, v @ change, rtol=1e-6, atol=1e-8)
    gamma = torch.einsum("kij,i->kj", symbols, z[0])
    found = bundle.gauge_residual(z, v, lambda _, a, b: torch.einsum("kij,bi,bj->bk", symbols, a, b))
    wanted = dense.h(point).inverse() @ (change - g @ gamma - gamma.T @ g) @ v[0]
    assert_close(found.vector[0], wanted, rtol=1e-6, atol=1e-8)
    assert found.relative > 1e-2

    gradients = bundle.eigenvalue_gradients(2)
    wanted = slopes(lambda y: dense.eigen(y)[0][:2], point).T @ dense.h(point).inverse()
    assert_close(gradients[0], wanted, rtol=1e-5, atol=1e-8)
    assert not gradients.constant.any()

    for which, k in (("horizontal", dense.rank), (2, 2), (1, 1)):
        units, p = dense.eigen(point)[1][:, :k], dense.projector(point, k)
        turns = torch.einsum(
            "ia,ikj,jb->abk", units, slopes(lambda y, k=k: dense.projector(y, k), point), units
        )
        leaving = (turns - turns.transpose(0, 1)) @ (torch.eye(dense.n) - p).T
        wanted = ((leaving @ dense.h(point) * leaving).sum() / 2).sqrt()
        assert_close(bundle.frobenius_defect(which)[0], wanted, rtol=1e-5, atol=1e-7)
    assert bundle.frobenius_defect("kernel").integrable


@pytest.mark.parametrize("name", CASES)
def test_the_outputs_connection_pulls_back(name):
    dense = Dense(name)
    x, z = noise(2, 1, dense.n) / 2
    bundle, y = dense.net.bundle(x), dense.output(x[0]).detach()
    symbols = torch.tensordot(dense.g(y).inverse(), first_kind(slopes(dense.g, y)), 1)
    u = jacobian(dense.output, x[0]) @ z[0]
    wanted = y.cos() * u + torch.einsum("kij,i,j", symbols, u, y.sin())
    assert_close(bundle.section(torch.sin)[0], y.sin())
    assert_close(bundle.covariant(torch.sin, z)[0], wanted, rtol=1e-6, atol=1e-7)
    if name == "gamma":
        with pytest.raises(InputError, match="natural parameters"):
            bundle.covariant(torch.sin, z, 1)
        levi_civita = compiled("gamma").source.levi_civita()
        assert_close(bundle.covariant(torch.sin, z, levi_civita)[0], wanted, rtol=1e-6, atol=1e-7)
    else:
        assert_close(bundle.covariant(torch.sin, z, 1)[0], y.cos() * u)


@settings(max_examples=15)
@given(st.integers(1, 5), st.integers(2, 6), st.sampled_from([1, 30, 300]), st.integers(0, 99))
def test_a_saturated_softmax_keeps_its_rank_and_its_solution(inputs, classes, gain, seed):
    model = perceptron(inputs, classes, seed)
    x, z, v = noise(3, 2, inputs, seed=seed) / 3
    bundle = Pullback(lambda x: gain * model(x) / 4).bundle(x)
    assert (bundle.rank == min(inputs, classes - 1)).all()
    assert (bundle.gauge_residual(z, v).relative < 1e-8).all()
    if inputs >= classes - 1:
        assert_close(bundle.lift(bundle.push(v)), bundle.split(v)[1])
        assert_close(bundle.connection(z, v), bundle.connection(v, z))


def test_on_a_sphere_the_height_has_circles_for_leaves():
    x = torch.tensor([[0.6, 0, 0.8]]).double()
    east, north = torch.tensor([[[0, 1, 0]], [[-0.8, 0, 0.6]]], dtype=torch.float64)
    bundle = Pullback(lambda p: p[:, 2:], "euclidean", input_metric="sphere").bundle(x)
    assert_close(bundle.kernel()[:, 0].abs(), east, atol=1e-7, rtol=0)
    # The height's Hessian on the sphere is -z h.
    assert_close(bundle.second_fundamental_form(east, east), -x[:, 2:])
    assert_close(bundle.gauge_residual(east, north, "levi-civita").vector, -0.48 * east)
    assert bundle.gauge_residual(east, north).relative < 1e-7


def test_a_change_of_rank_is_refused():
    net = Pullback(lambda p: torch.stack([p[:, 0], p[:, 1] ** 3], dim=1), "euclidean")
    x = np.array([[1.0, 1], [1, 0]])
    bundle = net.bundle(x)
    assert bundle.rank.tolist() == [2, 1] and bundle.rank_is_steady.tolist() == [True, False]
    with pytest.raises(InputError, match="rank is 1 at input 1 and higher nearby"):
        bundle.connection(x, x)
    with pytest.raises(InputError, match="ranks differ"):
        bundle.kernel()
    assert np.allclose(bundle.split(np.ones((2, 2)))[0], [[0, 0], [0, 1]])
    assert np.allclose(net.bundle(x[:1]).connection(x[:1], x[:1]), [[0, 2]])


def test_constant_eigenvalues_and_formula_connections():
    x = noise(3, 2) + torch.tensor([0, 4])
    assert Pullback(lambda p: p.norm(dim=1), "euclidean").bundle(x).eigenvalue_gradients().constant.all()
    bundle = Pullback(lambda p: p[:, 1].log(), "euclidean").bundle(x)
    solution = Connection("[[[0, 0], [0, 0]], [[0, 0], [0, -1/y]]]", {"x": "R", "y": "(0, oo)"})
    assert (bundle.gauge_residual(x, x, solution).relative < 1e-14).all()


def test_layers_masks_and_composition():
    encoder, decoder, x = perceptron(5, 2), perceptron(2, 4, seed=1), noise(3, 5)
    whole = nn.Sequential(encoder, decoder)
    latent, v = Pullback(decoder, "bernoulli_logits"), noise(3, 2, seed=2)
    at_layer = Pullback(whole, "bernoulli_logits", layer="0").bundle(x)
    assert_close(at_layer.connection(v, v), latent.bundle(encoder(x)).connection(v, v))
    for inner in (encoder, lambda p: encoder(p)):
        assert_close(
            latent.after(inner).metric_matrix(x), Pullback(whole, "bernoulli_logits").metric_matrix(x)
        )
    mask = torch.tensor([[1, 0, 1, 1], [0, 1, 1, 1], [1, 1, 1, 1]]).bool()
    masked, w = latent.bundle(v, mask=mask), noise(3, 4)
    for i, kept in enumerate(mask):
        part = Pullback(lambda p, kept=kept: decoder(p)[:, kept], "bernoulli_logits").bundle(v[i : i + 1])
        assert_close(masked.lift(w)[i], part.lift(w[i : i + 1, kept])[0])
        assert_close(masked.push(v)[i, kept], part.push(v[i : i + 1])[0])
    normal = latent.bundle(v[:2], mask=mask[:2]).normal()
    assert normal.shape == (2, 1, 4) and not normal[:, 0][~mask[:2]].any()


def test_several_vectors_chunks_and_bad_input(monkeypatch):
    x, z, v = noise(5, 4).float(), noise(5, 4, seed=2), noise(5, 3, 4)
    net = Pullback(perceptron(4, 3))
    together = net.bundle(x).connection(z, v)
    monkeypatch.setattr("fisherlab.numeric.network.models.plan._MOST_ROWS", 2)
    with torch.inference_mode():
        bundle = net.bundle(x)
        assert_close(bundle.connection(z, v[:, 1]), together[:, 1])
        assert_close(bundle.covariant(torch.clone, z, 1), bundle.push(z))
    assert together.dtype == torch.float32
    for call, message in [
        (lambda: bundle.push(z[:2]), "shape"),
        (lambda: bundle.push(z * torch.nan), "NaN"),
        (lambda: bundle.connection(z, z, "natural"), "unknown"),
        (lambda: bundle.gauge_residual(z, z, lambda p, a, b: (a * b).detach()), "undetached"),
        (lambda: bundle.covariant(torch.detach, z), "undetached"),
        (lambda: bundle.frobenius_defect("vertical"), "whole number"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
