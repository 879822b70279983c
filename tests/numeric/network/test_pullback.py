import copy
import pickle

import mpmath
import numpy as np
import pytest
import sympy as sp
import torch
import torch.utils.checkpoint
from fisherlab.geometry import InputError
from fisherlab.numeric import Pullback, compile_metric
from fisherlab.numeric.network.models import plan
from helpers import REAL, family
from hypothesis import given
from hypothesis import strategies as st
from networks import assert_matches, kl_hessian, network, noise, perceptron
from torch import nn


def dense(model, x):
    """Jᵀ (diag p - ppᵀ) J for one input."""
    jacobian = torch.autograd.functional.jacobian(lambda z: model(z[None])[0], x).flatten(1)
    p = model(x[None])[0].detach().softmax(0)
    return jacobian.T @ (p.diag() - p.outer(p)) @ jacobian


def assert_matches_dense(net, model, inputs):
    values, vectors = net.spectrum(inputs, k=2)
    rates = net.rotation_rate(inputs)
    for x, value, vector, rate in zip(inputs, values, vectors.flatten(2), rates, strict=True):
        theta = dense(model, x)
        torch.testing.assert_close(
            value, torch.linalg.eigvalsh(theta).flip(0)[: len(value)], rtol=1e-8, atol=1e-14
        )
        torch.testing.assert_close(vector @ theta, value[:, None] * vector, rtol=1e-7, atol=1e-12)
        step = 1e-5 * vector[0].reshape(x.shape)
        ahead, behind = (torch.linalg.eigh(dense(model, x + s))[1][:, -1] for s in (step, -step))
        assert float(rate) == pytest.approx(
            float((ahead - behind * (ahead @ behind).sign()).norm()) / 2e-5, rel=1e-4, abs=1e-6
        )


@given(st.integers(1, 6), st.integers(2, 6), st.integers(0, 100))
def test_against_dense_float64(inputs, classes, seed):
    model = perceptron(inputs, classes, seed)
    assert Pullback(model).spectrum(noise(2, inputs), k=99).eigenvalues.shape == (2, min(inputs, classes - 1))
    assert_matches_dense(Pullback(model), model, noise(2, inputs))


def test_equals_the_symbolic_pullback_of_the_categorical_metric():
    first, second = [[1, -2], [0.5, 1], [-1, 0.25]], [[1, 0, -1], [0.5, 2, 1], [-1, 1, 0.5]]
    model = nn.Sequential(nn.Linear(2, 3, bias=False), nn.Tanh(), nn.Linear(3, 3, bias=False)).double()
    model[0].weight.data, model[2].weight.data = torch.tensor(first).double(), torch.tensor(second).double()
    weights = (
        sp.Matrix(second) * (sp.Matrix(first) * sp.Matrix(sp.symbols("u v"))).applyfunc(sp.tanh)
    ).applyfunc(sp.exp)
    mapping = {"p1": weights[0] / sum(weights), "p2": weights[1] / sum(weights)}
    symbolic = compile_metric(family("categorical(3)").fisher().pullback(mapping, {"u": REAL, "v": REAL}))

    x = noise(6, 2).requires_grad_()
    values, vectors = Pullback(model).spectrum(x.detach())
    theta = symbolic.metric_matrix(x)
    torch.testing.assert_close(vectors.mT @ values.diag_embed() @ vectors, theta, rtol=1e-9, atol=1e-13)
    top = torch.linalg.eigh(theta)[1][..., -1]
    turning = [(torch.autograd.grad(top[:, i].sum(), x, retain_graph=True)[0] * top).sum(1) for i in (0, 1)]
    torch.testing.assert_close(Pullback(model).rotation_rate(x.detach()), torch.stack(turning).norm(dim=0))


@pytest.mark.parametrize(
    ("logit", "point", "rate"),
    [
        (lambda x: torch.atan2(x[:, 1], x[:, 0]), [1.2, 1.6], 0.5),
        (lambda x: x.norm(dim=1), [1.2, 1.6], 0),
        (lambda x: 3 * x[:, 0] - x[:, 1], [1.2, 1.6], 0),
        (lambda x: x[:, 0] * x[:, 1], [1, 2.0], 0.2683281573),
    ],
)
def test_exact_rotation_rates(logit, point, rate):
    assert Pullback(logit).rotation_rate(np.array([point]))[0] == pytest.approx(rate, abs=1e-10)


class Viewed(nn.Module):
    def forward(self, x):
        return x.view(len(x), -1)


class Recurrent(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.cell, self.head = kind(3, 5, batch_first=True), nn.Linear(5, 4)

    def forward(self, x):
        return self.head(self.cell(x)[0][:, -1])


@pytest.mark.parametrize(
    ("layers", "shape"),
    [
        (lambda: [nn.Conv2d(1, 3, 3), nn.BatchNorm2d(3), nn.GELU(), nn.AvgPool2d(2), nn.Flatten(), nn.Dropout(), nn.Linear(12, 4)], (1, 6, 6)),
        (lambda: [nn.LeakyReLU(inplace=True), nn.Conv1d(2, 3, 2), nn.ReLU(inplace=True), nn.MaxPool1d(2), nn.Flatten(), nn.Linear(9, 4)], (2, 7)),
        (lambda: [nn.Conv2d(2, 6, (3, 2), 2, 1), nn.Tanh(), nn.AvgPool2d((3, 2)), nn.Flatten(), nn.Linear(24, 4)], (2, 11, 6)),
        (lambda: [nn.Conv2d(1, 5, 2, dilation=2), nn.ReLU(inplace=True), nn.MaxPool2d(2), nn.Flatten(), nn.Linear(20, 4)], (1, 6, 6)),
        (lambda: [nn.Conv2d(1, 5, 3), nn.Tanh(), Viewed(), nn.Linear(20, 4)], (1, 4, 4)),
        (lambda: [Recurrent(nn.LSTM)], (4, 3)),
        (lambda: [Recurrent(nn.GRU)], (4, 3)),
        (lambda: [nn.TransformerEncoderLayer(4, 2, 8, activation="gelu", batch_first=True), nn.Flatten(), nn.Linear(12, 4)], (3, 4)),
        (lambda: [nn.Linear(4, 6), nn.GroupNorm(2, 6), nn.SiLU(), nn.Linear(6, 4), nn.LogSoftmax(1)], (4,)),
        (lambda: [nn.Conv2d(3, 6, 2, 2), nn.Hardswish(), nn.Conv2d(6, 6, 3, 2, 1, groups=3), nn.SiLU(), nn.Conv2d(6, 2, 1), nn.Flatten()], (3, 9, 8)),
    ],
    ids=["batchnorm", "inplace", "strided", "dilated", "view", "lstm", "gru", "transformer", "groupnorm", "mobile"],
)  # fmt: skip
@pytest.mark.parametrize("solver", ["exact", "iterative"])
def test_models_as_they_come(layers, shape, solver):
    model, x = network(*layers()), noise(3, *shape)
    before, reference = copy.deepcopy(model.state_dict()), copy.deepcopy(model).eval()
    assert_matches_dense(Pullback(model, solver=solver), lambda z: reference(z.clone()), x)
    assert all(module.training for module in model.modules())
    assert all(weight.grad is None for weight in model.parameters())
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    torch.testing.assert_close(x, noise(3, *shape), rtol=0, atol=0)
    single = Pullback(copy.deepcopy(model).float(), solver=solver).rotation_rate(x)
    torch.testing.assert_close(single, Pullback(model).rotation_rate(x), rtol=2e-3, atol=1e-4)


@pytest.mark.parametrize("output", ["logits", "probabilities"])
def test_a_saturated_float32_softmax(output):
    model = perceptron(5, 4)
    model[2].bias.data = torch.tensor([0, 400, 90, 200.0]).double()
    x = noise(4, 5)
    single = nn.Sequential(copy.deepcopy(model).float(), *[nn.Softmax(1)] * (output != "logits"))
    values, vectors = Pullback(single, output).spectrum(x.float())
    assert values.isfinite().all()
    torch.testing.assert_close(vectors, Pullback(model).spectrum(x).eigenvectors.float(), atol=1e-4, rtol=0)
    torch.testing.assert_close(
        Pullback(single, output).rotation_rate(x), Pullback(model).rotation_rate(x), rtol=1e-3, atol=0
    )


def test_every_eigenvalue_of_a_saturated_softmax_keeps_its_digits():
    model = network(nn.Linear(6, 5))
    model[0].bias.data = torch.tensor([0, 150, 30, 110, 70.0]).double()
    with mpmath.workdps(120):
        p = mpmath.matrix([mpmath.exp(z) for z in model[0].bias.tolist()])
        p /= sum(p)
        jacobian = mpmath.matrix(model[0].weight.tolist())
        exact = sorted(map(float, mpmath.eigsy(jacobian.T * (mpmath.diag(p) - p * p.T) * jacobian)[0]))[::-1]
    assert Pullback(model).spectrum(np.zeros((1, 6)), 4).eigenvalues[0] == pytest.approx(
        exact[:4], rel=1e-9, abs=0
    )


@pytest.mark.parametrize(
    ("classes", "output", "head"),
    [
        (4, "probabilities", lambda z: z.softmax(1)),
        (4, "probabilities", lambda z: z.exp() / z.exp().sum(1, keepdim=True)),
        (4, "log_probabilities", lambda z: z.log_softmax(1)),
        (4, "logits", lambda z: (z[..., None, None], "more")),
        (4, "logits", lambda z: {"logits": z.squeeze()}),
        (1, "probabilities", lambda z: z.sigmoid()[:, 0]),
        (1, "log_probabilities", nn.LogSigmoid()),
    ],
)
def test_forms_of_output(classes, output, head):
    model = perceptron(3, classes)
    for x in (noise(1, 3), noise(5, 3)):
        torch.testing.assert_close(
            Pullback(lambda z: head(model(z)), output).analyze(x), Pullback(model).analyze(x)
        )


def test_chunks_and_keywords(monkeypatch):
    model, x, scale = perceptron(3, 4), noise(11, 3), noise(11, 1)
    expected = [
        Pullback(lambda z, s=s: model(z) * s).analyze(row[None]) for row, s in zip(x, scale, strict=True)
    ]
    monkeypatch.setattr(plan, "_MOST_ROWS", 4)
    with torch.inference_mode():
        found = Pullback(lambda z, s: model(z) * s).analyze(x.clone(), model_kwargs={"s": scale.clone()})
    torch.testing.assert_close(list(found), [torch.cat(column) for column in zip(*expected, strict=True)])


def test_entropy_and_boundary_distance():
    model, x = network(nn.Linear(4, 3)), noise(5, 4)
    found, logits = Pullback(model).analyze(x), model(x).detach()
    torch.testing.assert_close(found.entropy, torch.distributions.Categorical(logits=logits).entropy())
    normals = model[0].weight[found.prediction, None] - model[0].weight
    distances = (logits.max(1, keepdim=True).values - logits) / normals.norm(dim=2)
    torch.testing.assert_close(found.boundary_distance, distances.nan_to_num(np.inf).amin(1))


def test_results_are_differentiable():
    net, x = Pullback(perceptron(3, 4)), noise(2, 3).requires_grad_()
    assert torch.autograd.gradcheck(net.spectrum, x)
    assert torch.autograd.gradcheck(net.rotation_rate, x)


def test_no_input_by_input_matrix():
    weight = noise(400_000, 3).float() / 600
    assert Pullback(lambda x: (x @ weight).tanh()).rotation_rate(torch.ones(2, 400_000)).isfinite().all()


def test_a_repeated_eigenvalue_has_no_rotation_rate():
    angles = torch.arange(3).double() * 2 * torch.pi / 3
    net = Pullback(lambda x: x @ torch.stack([angles.cos(), angles.sin()]))
    rates = net.rotation_rate(torch.tensor([[0, 0], [1, 0.5]]).double())
    assert rates.isnan().tolist() == [True, False]
    assert rates.reasons == ["the top eigenvalue is repeated", ""]
    assert Pullback(lambda x: x.relu()).analyze(-np.ones((1, 3))).reasons == ["the metric is zero"]


class Opaque(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        ctx.save_for_backward(x)
        return x.sin()

    @staticmethod
    def backward(ctx, gradient):
        return torch.from_numpy(gradient.detach().numpy() * np.cos(ctx.saved_tensors[0].detach().numpy()))


def test_a_custom_function_without_second_derivatives():
    x = noise(2, 3)
    torch.testing.assert_close(Pullback(Opaque.apply).spectrum(x), Pullback(torch.sin).spectrum(x))
    with pytest.raises(InputError, match="needs second derivatives"):
        Pullback(Opaque.apply).rotation_rate(x)
    assert Pullback(Opaque.apply).analyze(x).reasons == ["the model has no second derivatives"] * 2


def test_a_hard_sigmoid_gets_its_second_derivative():
    model, x = network(nn.Linear(20, 8), nn.Hardsigmoid(), nn.Linear(8, 4)), noise(3, 20)
    torch.testing.assert_close(
        Pullback(model, solver="iterative").spectrum(x).eigenvalues[0],
        torch.linalg.eigvalsh(dense(model, x[0])).flip(0)[:3],
        rtol=1e-6,
        atol=0,
    )


class Checkpointed(nn.Sequential):
    reentrant = False

    def forward(self, x):
        return torch.utils.checkpoint.checkpoint(super().forward, x, use_reentrant=self.reentrant)


def test_checkpointed_scripted_and_pickled_models():
    plain, x = network(nn.Linear(20, 8), nn.GELU(), nn.Dropout(), nn.Linear(8, 4)), noise(3, 20)
    expected = Pullback(plain).operator(x)(x)
    for model in (Checkpointed(*plain), torch.jit.script(plain)):
        torch.testing.assert_close(Pullback(model, solver="iterative").operator(x)(x), expected)
    torch.testing.assert_close(pickle.loads(pickle.dumps(Pullback(plain))).operator(x)(x), expected)
    (model := Checkpointed(*plain)).reentrant = True
    with pytest.raises(InputError, match="use_reentrant"):
        Pullback(model).spectrum(x)


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (perceptron(3, 4), noise(2, 5), r"fails on inputs of shape \(5,\)"),
        (perceptron(3, 4), noise(3), "batch axis"),
        (perceptron(3, 4), noise(0, 3), "empty"),
        (perceptron(3, 4), noise(2, 6, 3), "one row of class scores"),
        (perceptron(3, 4), np.array([[1, 2, 3], [1, np.nan, 3]]), "Input 1 holds NaN"),
        (perceptron(3, 4), np.ones((2, 3), np.uint8), "uint8"),
        (lambda x: x.half(), noise(2, 3), "too few digits"),
        (network(nn.Linear(3, 4), nn.Sigmoid()), noise(2, 3), 'output="bernoulli_probabilities"'),
        (lambda x: x - x.mean(0).detach(), noise(4, 3), "depends on the others"),
        (
            lambda x: nn.functional.dropout(x.repeat(1, 9)),
            noise(1, 3),
            "different outputs for the same input",
        ),
        (
            network(nn.Linear(3, 4), nn.BatchNorm1d(4, track_running_stats=False)),
            noise(4, 3),
            "depends on the others",
        ),
        (network(nn.Linear(3, 4), nn.Softmax(1)), noise(2, 3), 'output="probabilities"'),
        (network(nn.Linear(3, 1), nn.Sigmoid()), noise(2, 3), 'output="probabilities"'),
        (lambda x: x - x.mean(0), noise(4, 3), "depends on the others"),
        (lambda x: x.detach(), noise(2, 3), "undetached"),
        (lambda x: x.log(), -noise(2, 3).abs(), "NaN or infinity"),
    ],
)
def test_bad_input(model, x, message):
    with pytest.raises(InputError, match=message):
        Pullback(model).spectrum(x)


def test_many_outputs_behind_a_custom_function_fall_back_to_the_exact_factor():
    x, weight = noise(1, 3000), noise(3000, 700) / 50
    expected = Pullback(lambda z: (z.sin() + z) @ weight).spectrum(x)
    assert expected.residuals.any()
    torch.testing.assert_close(Pullback(lambda z: (Opaque.apply(z) + z) @ weight).spectrum(x), expected)


def test_the_model_is_handed_back_as_it_came():
    class Counting(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("calls", torch.zeros(()))

        def forward(self, x):
            self.calls += 1
            return x

    model = network(nn.Linear(3, 5), nn.BatchNorm1d(5), Counting(), nn.Dropout(), nn.Linear(5, 4))
    model[3].eval()
    model[0].bias.requires_grad_(False)
    model[4].weight.grad = torch.ones(4, 5).double()
    model[1].register_forward_hook(lambda *_: None)

    def state():
        return (
            [(id(t), t.requires_grad, t.tolist(), t.grad is None or t.grad.tolist()) for t in model.state_dict(keep_vars=True).values()],
            [(m.training, len(m._forward_hooks), len(m._forward_pre_hooks)) for m in model.modules()],
            len(nn.modules.module._global_forward_pre_hooks),
            torch.backends.mha.get_fastpath_enabled(),
            torch.get_rng_state().tolist(),
        )  # fmt: skip

    before, x = state(), noise(3, 3)
    expected = Pullback(copy.deepcopy(model).eval()).analyze(x)
    for wrapped in (model, model.forward, lambda z: model(z)):
        torch.testing.assert_close(Pullback(wrapped).analyze(x), expected)
    Pullback(model, layer="1", dtype=torch.float32).attack(x, 0.1)
    Pullback(model).profile(x)
    with pytest.raises(InputError):
        Pullback(model, layer="1").spectrum(noise(3, 7))
    assert state() == before


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_analysed_in_float32(dtype):
    model, x = perceptron(3, 4).to(dtype), noise(2, 3).to(dtype)
    with torch.autocast("cpu", torch.bfloat16):
        found = Pullback(model).spectrum(x).eigenvalues
    exact = Pullback(copy.deepcopy(model).double()).spectrum(x.double()).eigenvalues
    torch.testing.assert_close(found.double(), exact, rtol=1e-4, atol=0)
    torch.testing.assert_close(Pullback(model, dtype=torch.float64).spectrum(x.double()).eigenvalues, exact)
    assert model[0].weight.dtype == dtype


@pytest.mark.parametrize("context", [torch.no_grad, torch.inference_mode])
def test_a_model_made_and_called_without_autograd(context):
    expected = Pullback(perceptron(3, 4)).analyze(noise(2, 3))
    with context():
        net, x = Pullback(copy.deepcopy(perceptron(3, 4))), noise(2, 3)
        torch.testing.assert_close(net.analyze(x), expected)
        assert net.attack(x, 0.1).kl.min() > 0
        values, vectors = net.spectrum(x, 1)
        torch.testing.assert_close(
            Pullback(net.model, solver="iterative").operator(x)(vectors), values[..., None] * vectors
        )


def test_results_with_notes_are_ordinary_arrays():
    x = noise(4, 3).numpy()
    x.flags.writeable = False
    trace = Pullback(perceptron(3, 4)).trace(x)
    assert isinstance(trace, np.ndarray) and not trace.standard_error.any()
    assert type(trace + 1) is type(trace[:2]) is np.ndarray and type(trace.sum()) is np.float64


@pytest.mark.parametrize(
    "pool",
    [
        nn.MaxPool2d(2),
        nn.MaxPool2d(3, 2, 1),
        nn.MaxPool2d((2, 3), 1, dilation=(2, 1)),
        nn.MaxPool2d(4, ceil_mode=True),
        nn.AvgPool2d((2, 3)),
    ],
)
def test_pooling_in_joined_backward_passes(pool):
    front, x = (nn.Conv2d(1, 5, 2), nn.Tanh(), pool, nn.ELU(inplace=True), nn.Flatten()), noise(2, 1, 7, 7)
    model = network(*front, nn.Linear(network(*front)(x).shape[1], 4))
    net = Pullback(model)
    assert_matches(net, lambda point: kl_hessian(model, point.view(1, 7, 7)), x)
    assert all(plan.joins and plan.fast_layers for plan in net.network._plans.values())


def test_a_lazy_model_is_refused():
    with pytest.raises(InputError, match="lazy"):
        Pullback(nn.LazyLinear(3)).spectrum(noise(2, 3))
