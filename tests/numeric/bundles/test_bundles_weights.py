"""The Fisher metric on weights, against the dense Hessian of the KL divergence, and manifold neurons."""

import copy
import pickle

import numpy as np
import pytest
import torch
from fisherlab.geometry import InputError, Metric
from fisherlab.numeric import ManifoldNeurons, Pullback, compile_metric
from helpers import compiled
from networks import assert_matches, kl_hessian, network, noise, perceptron, softmax_kl
from torch import nn
from torch.autograd.functional import hessian, jacobian
from torch.testing import assert_close


class Tied(nn.Module):
    """Uses one weight outside its module too, and has one that it never uses."""

    def __init__(self):
        super().__init__()
        self.square, self.spare = nn.Linear(3, 3), nn.Linear(1, 1)

    def forward(self, x):
        return self.square(x).tanh() @ self.square.weight


class Force(nn.Module):
    """Takes a gradient in its own forward pass."""

    def __init__(self):
        super().__init__()
        self.energy = nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 1))

    def forward(self, x):
        x = x if x.requires_grad else x.requires_grad_()
        return torch.autograd.grad(self.energy(x).sum(), x, create_graph=True)[0]


def convolutional():
    layers = (
        nn.Conv2d(1, 2, 3, padding=1),
        nn.BatchNorm2d(2),
        nn.ReLU(inplace=True),
        nn.Conv2d(2, 2, 2, 2, groups=2),
    )
    model = network(*layers, nn.AvgPool2d(2), nn.Flatten(), nn.Linear(2, 3))
    model[1].running_mean += 0.3
    return model.eval()


MODELS = {
    "perceptron": (lambda: perceptron(3, 4), (3,)),
    "convolutional": (convolutional, (1, 4, 4)),
    "tokens": (lambda: network(nn.Linear(3, 2), nn.ELU(inplace=True), nn.Flatten(), nn.LayerNorm(4), nn.Linear(4, 3)), (2, 3)),
    "tied": (lambda: network(Tied()), (3,)),
    "force": (lambda: network(Force()), (3,)),
}  # fmt: skip


def in_weights(model, x):
    """The model as a function of one flat vector, and that vector now."""
    shapes = {name: p.shape for name, p in model.named_parameters()}

    def run(flat):
        parts = zip(shapes.items(), flat.split([s.numel() for s in shapes.values()]), strict=True)
        return torch.func.functional_call(model, {name: p.view(s) for (name, s), p in parts}, (x.clone(),))

    return run, nn.utils.parameters_to_vector(model.parameters()).detach()


def dense_fisher(model, x):
    run, now = in_weights(model, x)
    return hessian(lambda w: softmax_kl(run(now).detach(), run(w)) / len(x), now)


@pytest.mark.parametrize("name", MODELS)
def test_products_eigenpairs_and_shares(name, monkeypatch):
    monkeypatch.setattr("fisherlab.numeric.bundles.weights.fisher._CHUNK_BYTES", 1)
    model, x = MODELS[name][0](), noise(24, *MODELS[name][1])
    dense, fisher = dense_fisher(model, x), Pullback(model).weights(x)
    # The later products come from the layers' factors, where the model allows it.
    for v in noise(6, fisher.size):
        assert_close(fisher(v), dense @ v)
    assert (fisher._factors is None) == (name in ("tied", "force"))
    values, vectors = fisher.spectrum(3)
    assert_close(values, torch.linalg.eigvalsh(dense).flip(0)[:3])
    assert_close(vectors @ dense, values[:, None] * vectors)
    trace, shares, errors = fisher.shares()
    assert np.isclose(trace, dense.trace()) and max(errors.values()) < 1e-12
    assert shares == pytest.approx(fisher.shares_of(dense.diagonal().clamp(min=0).sqrt()))


def test_many_outputs_are_probed():
    model, x = perceptron(3, 40), noise(10, 3)
    dense, fisher = dense_fisher(model, x), Pullback(model).weights(x)
    _, shares, errors = fisher.shares()
    assert 0 < abs(shares["0"] - dense.diagonal()[:28].sum() / dense.trace()) < 4 * errors["0"] < 0.2


def test_chosen_weights_by_name_and_later_training():
    model, x = perceptron(3, 4).requires_grad_(False), noise(5, 3)
    dense, fisher = dense_fisher(model, x), Pullback(model).weights(x.numpy(), ["0.bias", "2"])
    assert fisher.shapes == {"0.bias": (7,), "2.weight": (4, 7), "2.bias": (4,)}
    before = fisher.generalized(x).vector
    model[2].weight.mul_(2)
    assert np.array_equal(fisher.generalized(x).vector, before)
    product = fisher({"2.bias": np.ones(4) + np.arange(4)})
    assert np.allclose(product["0.bias"], dense[21:28, -4:] @ torch.arange(1.0, 5).double())
    assert not any(p.requires_grad for p in model.parameters())
    with pytest.raises(InputError, match=r"did you mean '2\.weight'"):
        Pullback(model).weights(x, "2.weigth")
    for change in ({"0.weight": torch.ones(7, 3)}, torch.ones(3), torch.full((39,), torch.nan)):
        with pytest.raises(InputError):
            fisher(change)


@pytest.mark.parametrize("count", [2, 40])
def test_mimicry_is_the_shortest_best_fit(count):
    model, (x, v) = perceptron(3, 3), noise(2, count, 3)
    run, now = in_weights(model, x)
    p = model(x).softmax(1).detach()
    root = p.sqrt()[..., None] * (torch.eye(3) - p[:, None]) / count**0.5
    a = (root @ jacobian(run, now)).flatten(0, 1)
    b = (root @ torch.func.jvp(model, (x,), (v,))[1][..., None]).flatten().detach()
    damping = 1e-3 * (count > 2)
    wanted = torch.linalg.pinv(a.T @ a + damping * torch.eye(len(now)), rtol=1e-12) @ a.T @ b
    change, unexplained = Pullback(model).weights(x).mimic(v, damping)
    assert_close(change, wanted, rtol=1e-5, atol=1e-7)
    assert unexplained == pytest.approx(float((a @ wanted - b).square().sum() / b.square().sum()), abs=1e-7)


def test_the_generalized_bundle_at_a_layer():
    model, x, v = perceptron(3, 4), noise(5, 3), noise(5, 7)
    fisher = Pullback(model, layer="0").weights(x)
    change = noise(fisher.size)
    run, now = in_weights(model, x)
    moved, tuned = (
        torch.func.jvp(model[1:], (model[0](x),), (v,))[1],
        torch.func.jvp(run, (now,), (change,))[1],
    )
    p = model(x).softmax(1)
    covariance = (p * moved * tuned).sum(1) - (p * moved).sum(1) * (p * tuned).sum(1)
    section = fisher.generalized(v, change)
    assert_close(section.pairing(section), covariance)
    assert_close(fisher.generalized(v).pairing(fisher.generalized(change=change)), covariance / 2)
    assert not fisher.generalized(v).pairing(fisher.generalized(v)).any()


def test_a_backward_pass_that_leaves_the_graph_is_refused():
    class Opaque(torch.autograd.Function):
        forward = staticmethod(lambda _, x: 2 * x)
        backward = staticmethod(lambda _, g: 2 * g.detach())

    model = perceptron(3, 3)
    model[1].register_forward_hook(lambda _, __, out: out + Opaque.apply(out))
    fisher = Pullback(model).weights(noise(4, 3))
    with pytest.raises(InputError, match="not differentiable"):
        fisher.generalized(change=noise(fisher.size))


def test_against_curvlinops():
    curvlinops = pytest.importorskip("curvlinops")
    model, x = convolutional(), noise(6, 1, 4, 4)
    data = [(x, torch.zeros(6).long())]
    theirs = curvlinops.GGNLinearOperator(model, nn.CrossEntropyLoss(), list(model.parameters()), data)
    fisher = Pullback(model).weights(x)
    assert_close(fisher(v := noise(fisher.size)), theirs @ v)


def test_neurons_on_the_sphere_match_geomstats():
    from geomstats.geometry.hypersphere import Hypersphere

    torch.manual_seed(0)
    layer = ManifoldNeurons("sphere", 5, nn.Identity(), dimension=4).double()
    q, alpha = layer.base_points().detach(), layer.covectors().detach()
    x = nn.functional.normalize(torch.cat([noise(20, 4), q + 0.2 * noise(5, 4), q]), dim=1)
    logarithms = np.stack([Hypersphere(3).metric.log(x.numpy(), base) for base in q.numpy()], axis=1)
    assert np.allclose(layer(x).detach(), (logarithms * alpha.numpy()).sum(axis=2), atol=1e-7)
    assert torch.autograd.gradgradcheck(layer, q.clone().requires_grad_())
    assert layer(-q).isfinite().all()


def test_neurons_on_a_flat_metric_are_ordinary():
    metric = compile_metric(Metric("[[4, 0], [0, 1/y^2]]", {"x": "R", "y": "(0, oo)"}))
    layer = ManifoldNeurons(metric, 2, points=[[0, 1], [1, 2]]).double()
    x, a = noise(4, 2).exp(), layer.free_covectors
    wanted = (
        2 * (x[:, :1] - torch.tensor([0, 1])) * a[:, 0] + (x[:, 1:] / torch.tensor([1, 2])).log() * a[:, 1]
    )
    assert_close(layer(x), wanted.tanh(), atol=1e-6, rtol=0)
    assert_close(pickle.loads(pickle.dumps(copy.deepcopy(layer)))(x), layer(x))


@pytest.mark.parametrize("manifold", ["sphere", "normal", "categorical(3)"])
def test_base_points_train_and_stay_on_the_manifold(manifold):
    torch.manual_seed(0)
    metric = None if manifold == "sphere" else compiled(manifold)
    layer = ManifoldNeurons(metric or "sphere", 2, dimension=None if metric else 3)
    x = metric.from_unconstrained(torch.randn(6, 2) / 2) if metric else torch.randn(6, 3)
    optimiser, start, losses = torch.optim.Adam(layer.parameters(), 0.1), layer.base_points().detach(), []
    for _ in range(8):
        optimiser.zero_grad()
        losses.append((layer(x) - 0.5).square().mean())
        losses[-1].backward()
        optimiser.step()
    assert losses[-1] < 0.7 * losses[0] and (layer.base_points() - start).norm() > 0.1
    layer.free_points.data *= 1e4 if manifold != "categorical(3)" else 10
    q = layer.base_points().detach()
    assert metric.belongs(q).all() if metric else torch.allclose(q.norm(dim=1), torch.ones(2))


def test_pullback_works_through_neurons():
    torch.manual_seed(0)
    model, x = nn.Sequential(ManifoldNeurons("sphere", 4, dimension=3), nn.Linear(4, 3)).double(), noise(2, 3)
    assert_matches(Pullback(model), lambda point: kl_hessian(model, point), x)


@pytest.mark.slow
def test_pullback_works_through_neurons_on_any_metric():
    """Against the hyperbolic plane's closed form: α(log_q x) is minus α's derivative of ½ dist² in q."""
    torch.manual_seed(0)
    plane = Metric("[[1/y^2, 0], [0, 1/y^2]]", {"x": "R", "y": "(0, oo)"})
    model, x = nn.Sequential(ManifoldNeurons(plane, 2), nn.Linear(2, 3)).double(), noise(2, 2).div(3).exp()
    q, alpha = model[0].base_points().detach(), model[0].covectors().detach()

    def by_hand(points):
        gap, height = points[:, None] - q, points[:, None, 1] * q[:, 1]
        cosh = 1 + gap.square().sum(dim=2) / (2 * height)
        slope = -gap / height[..., None] - ((cosh - 1) / q[:, 1])[..., None] * torch.tensor([0, 1])
        logarithm = -(cosh.acosh() / (cosh**2 - 1).sqrt() * q[:, 1] ** 2)[..., None] * slope
        return model[1]((logarithm * alpha).sum(dim=2).tanh())

    ours, theirs = Pullback(model).analyze(x), Pullback(by_hand).analyze(x)
    assert_close(ours.eigenvalues, theirs.eigenvalues, rtol=1e-5, atol=1e-9)
    assert_close(ours.rotation_rate, theirs.rotation_rate, rtol=1e-5, atol=0)


def test_bad_neurons():
    for call, message in [
        (lambda: ManifoldNeurons("torus", 2), "unknown"),
        (lambda: ManifoldNeurons("sphere", 2), "dimension=3"),
        (lambda: ManifoldNeurons(compiled("normal"), 1, points=[[0, -1]]), "outside its range"),
        (lambda: ManifoldNeurons("sphere", 2, dimension=3)(torch.zeros(1, 3)), "zero"),
        (lambda: ManifoldNeurons("sphere", 2, dimension=3)(torch.ones(1, 2)), "shape"),
    ]:
        with pytest.raises(InputError, match=message):
            call()


def test_settings_that_trade_digits_for_speed_do_not_reach_the_results():
    model, x = perceptron(40, 4).float(), noise(5, 40).float()
    seen = set()
    model.register_forward_hook(lambda *_: seen.add(torch.backends.mkldnn.matmul.fp32_precision))

    def results():
        fisher, bundle = Pullback(model).weights(x), Pullback(model).bundle(x)
        products = [fisher(noise(fisher.size).float()) for _ in range(6)]
        return *products, fisher.shares().trace, bundle.second_fundamental_form(x, x)

    expected = results()
    torch.set_float32_matmul_precision("medium")
    try:
        with torch.autocast("cpu", torch.bfloat16):
            found = results()
        assert torch.backends.mkldnn.matmul.fp32_precision == "bf16"
    finally:
        torch.set_float32_matmul_precision("highest")
    torch.testing.assert_close(found, expected)
    assert "bf16" not in seen
