import numpy as np
import pytest
import scipy.sparse
import torch
from fisherlab.geometry import InputError, Metric
from fisherlab.numeric import Pullback, compile_metric, input_metrics
from fisherlab.numeric.input_metrics import operators
from helpers import REAL
from networks import (
    assert_matches,
    eigenpairs,
    kl_hessian,
    network,
    noise,
    perceptron,
    rotation_by_differences,
)
from torch import nn

SHAPE, SIZE = (2, 3, 3), 18
MODEL = network(nn.Flatten(), nn.Linear(SIZE, 6), nn.Tanh(), nn.Linear(6, 4))
MATRIX = noise(SIZE, SIZE) @ noise(SIZE, SIZE).T / SIZE + 0.1 * torch.eye(SIZE)
DATA = noise(10, SIZE) * torch.logspace(-1, 1, SIZE)


def roughness():
    images = torch.eye(SIZE).double().view(SIZE, *SHAPE)
    slopes = torch.cat([images.diff(dim=axis).flatten(1) for axis in (2, 3)], 1)
    return torch.eye(SIZE) + 4 * slopes @ slopes.T


class Bumpy:
    def metric_matrix(self, points):
        return MATRIX + points.sin()[:, :, None] * points.sin()[:, None]


class Stretched:
    def metric_diagonal(self, points):
        return 1 + points.roll(1, -1) ** 2


METRICS = {
    "per channel": (torch.tensor([1.0, 4]).view(2, 1, 1), lambda y: torch.tensor([1.0, 4]).double().repeat_interleave(9).diag()),
    "matrix": (MATRIX.numpy(), lambda y: MATRIX),
    "function": (lambda v: (v.flatten(1) @ MATRIX).view(v.shape), lambda y: MATRIX),
    "sparse": (scipy.sparse.csr_array(MATRIX.numpy()), lambda y: MATRIX),
    "smoothness": ("smoothness", lambda y: roughness()),
    "covariance": (input_metrics.covariance(DATA, 0.1), lambda y: (0.9 * DATA.T.cov() + 0.1 * DATA.var(0).diag()).inverse()),
    "varying": (Bumpy(), lambda y: Bumpy().metric_matrix(y[None])[0]),
    "varying diagonal": (Stretched(), lambda y: Stretched().metric_diagonal(y).diag()),
}  # fmt: skip


def metric_at(y):
    return kl_hessian(MODEL, y.view(SHAPE))


@pytest.mark.parametrize("solver", ["exact", "iterative"])
@pytest.mark.parametrize("name", METRICS)
def test_a_rank_deficient_metric_against_dense(name, solver):
    (given, h_at), x = METRICS[name], noise(2, *SHAPE)
    net = Pullback(MODEL, input_metric=given, solver=solver)
    assert_matches(net, metric_at, x, h_at)
    h = h_at(x[0].flatten())
    theta = h.inverse() @ metric_at(x[0].flatten())
    torch.testing.assert_close(net.diagonal(x)[0].flatten(), theta.diagonal())
    torch.testing.assert_close(net.trace(x)[0], theta.trace())
    logits, slopes = MODEL(x[:1])[0].detach(), torch.autograd.functional.jacobian(MODEL, x[:1]).view(4, SIZE)
    normals = slopes - slopes[logits.argmax()]
    distances = (logits.max() - logits) / (normals @ h.inverse() * normals).sum(1).sqrt()
    torch.testing.assert_close(net.boundary_distance(x)[0], distances.nan_to_num(torch.inf).min())
    for method in ("spectral", "two-step", "kl"):
        step = (net.attack(x, 0.3, method, (-4, 4), steps=2) - x)[0].flatten()
        assert 0.25 < (step @ h @ step).sqrt() < 0.3 + 1e-12


def test_an_operator_that_is_too_large_for_a_matrix(monkeypatch):
    monkeypatch.setattr(operators, "_DENSE_SIZE", 4)
    given, h_at = METRICS["function"]
    assert_matches(Pullback(MODEL, input_metric=given), metric_at, noise(1, *SHAPE), h_at)
    with pytest.raises(InputError, match="not symmetric and positive"):
        Pullback(MODEL, input_metric=lambda v: given(v) - v).spectrum(noise(1, *SHAPE))


def test_a_metric_from_a_formula_and_a_change_of_coordinates():
    """The same network on the plane, written in other coordinates, has the same invariants."""
    plane = Metric("[[1, 0], [0, 1]]", parameters={"x": REAL, "y": REAL})
    polar = plane.pullback({"x": "r cos(t)", "y": "r sin(t)"}, {"r": "(0, oo)", "t": "circle"})
    model, x = perceptron(2, 4), torch.tensor([[1.5, 0.3], [0.4, -2]]).double()

    def cartesian(z):
        return z[:, :1] * torch.stack([z[:, 1].cos(), z[:, 1].sin()], 1)

    net = Pullback(lambda z: model(cartesian(z)), input_metric=polar)
    torch.testing.assert_close(net.analyze(x), Pullback(model).analyze(cartesian(x)))
    assert compile_metric(polar).belongs(net.attack(x, 5.0)).all()
    assert torch.autograd.gradcheck(net.rotation_rate, x.requires_grad_())


@pytest.mark.parametrize("solver", ["exact", "iterative"])
def test_the_sphere_against_its_angles(solver):
    model, angles = perceptron(3, 5), torch.tensor([[1.1, 0.4], [2.0, -2.5]]).double()

    def embedded(z):
        return 2 * torch.stack(
            [z[:, 0].cos(), z[:, 0].sin() * z[:, 1].cos(), z[:, 0].sin() * z[:, 1].sin()], 1
        )

    def round_metric(y):
        return 4 * torch.stack([1 + 0 * y[0], y[0].sin() ** 2]).diag()

    def pulled(y):
        return kl_hessian(lambda z: model(embedded(z)), y)

    net, x = Pullback(model, input_metric="sphere", solver=solver), embedded(angles)
    (values, vectors), rates = net.spectrum(x), net.rotation_rate(x)
    assert (vectors @ x[..., None]).abs().max() < 1e-12
    for i, y in enumerate(angles):
        torch.testing.assert_close(values[i], eigenpairs(pulled(y), round_metric(y))[0])
        torch.testing.assert_close(
            rates[i], rotation_by_differences(pulled, round_metric, y), rtol=1e-5, atol=0
        )
    for method in ("spectral", "two-step", "kl"):
        attacked = net.attack(x, 0.5, method)
        torch.testing.assert_close(attacked.norm(dim=1), x.norm(dim=1))
        arcs = 2 * ((attacked * x).sum(1) / 4).acos()
        assert (arcs > 0.45).all() and (arcs < 0.5 + 1e-9).all()


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (np.ones(5), r"give a diagonal of shape \(2, 3, 3\)"),
        (-np.ones(SIZE), "must be positive"),
        (np.ones((SIZE, SIZE)), "positive definite"),
        (MATRIX.triu(), "not symmetric"),
        (lambda v: 1 + v**2, "not linear"),
        (lambda v: v.sum(), "must return H v"),
        ("round", "is unknown"),
        (input_metrics.covariance(noise(5, 3)), "of the same shape"),
    ],
)
def test_bad_metrics(given, message):
    with pytest.raises(InputError, match=message):
        Pullback(MODEL, input_metric=given).spectrum(noise(1, *SHAPE))
