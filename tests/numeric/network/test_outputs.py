import pytest
import torch
from fisherlab.geometry import InputError, Metric, VonMisesFisher
from fisherlab.numeric import Pullback
from helpers import POSITIVE, REAL, family
from networks import assert_matches, kl_hessian, noise, perceptron, softmax_kl
from torch import distributions as laws
from torch.autograd.functional import jacobian
from torch.nn.functional import softplus

SOLVERS = pytest.mark.parametrize("solver", ["exact", "iterative"])


def divergence(law):
    return lambda p, q: laws.kl_divergence(law(p), law(q)).sum()


def vmf_kl(p, q):
    """On the 2-sphere, where the normaliser is sinh κ/κ."""

    def log_partition(eta):
        return (eta.norm().sinh() / eta.norm()).log()

    return log_partition(q) - log_partition(p) - (jacobian(log_partition, p) * (q - p)).sum()


def on_simplex(z):
    return z.softmax(-1)[..., :2]


def whole(p):
    return laws.Categorical(torch.cat([p, 1 - p.sum(-1, keepdim=True)], -1))


HEADS = {
    "bernoullis": (6, lambda z: z, "bernoulli_logits", divergence(lambda z: laws.Bernoulli(logits=z))),
    "pixels": (6, lambda z: z.sigmoid().view(-1, 1, 2, 3), "bernoulli_probabilities", divergence(laws.Bernoulli)),
    "euclidean": (6, lambda z: z.view(-1, 2, 3), "euclidean", divergence(lambda z: laws.Normal(z, 1))),
    "normal pair": (6, lambda z: (z[:, :3], softplus(z[:, 3:])), "normal", divergence(lambda z: laws.Normal(*z))),
    "gamma": (2, softplus, "gamma", divergence(lambda z: laws.Gamma(z[:, 0], 1 / z[:, 1]))),
    "dirichlet": (6, lambda z: softplus(z).view(-1, 2, 3), "dirichlet(3)", divergence(laws.Dirichlet)),
    "simplex": (3, on_simplex, "categorical(3)", divergence(whole)),
    "poissons": (5, torch.exp, "poisson", divergence(laws.Poisson)),
    "torch class": (2, softplus, laws.Beta, divergence(lambda z: laws.Beta(z[:, 0], z[:, 1]))),
    "vmf": (3, lambda z: 3 * z, VonMisesFisher("n"), vmf_kl),
}  # fmt: skip


@SOLVERS
@pytest.mark.parametrize("name", HEADS)
def test_every_head_against_the_hessian_of_its_kl(name, solver):
    size, head, output, kl = HEADS[name]
    body, x = perceptron(4, size), noise(2, 4)
    named = isinstance(output, str) and not output.startswith(("bernoulli_", "euclidean"))

    def model(z):
        return head(body(z))

    net = Pullback(model, family(output) if named else output, solver=solver)
    assert_matches(net, lambda y: kl_hessian(model, y, kl), x)
    attacked = net.attack(x, 0.2, steps=2)
    assert attacked.kl.tolist() == pytest.approx(
        [kl(model(a[None]), model(b[None])).item() for a, b in zip(x, attacked, strict=True)]
    )


def test_a_plain_metric_and_parameters_by_name():
    body, x = perceptron(3, 2), noise(2, 3)
    plane = Metric("[[1/y^2, 0], [0, 2/y^2]]", parameters={"x": REAL, "y": POSITIVE})
    by_name = Pullback(lambda z: {"sigma": body(z)[:, 1].exp(), "mu": body(z)[:, :1]}, family("normal"))
    net = Pullback(lambda z: torch.stack([body(z)[:, 0], body(z)[:, 1].exp()], 1), plane)
    torch.testing.assert_close(net.spectrum(x), by_name.spectrum(x))
    attacked = net.attack(x, 1e-3, "spectral")
    torch.testing.assert_close(attacked.kl, attacked.predicted_kl, rtol=1e-2, atol=0)
    assert net.analyze(x).boundary_distance.isnan().all()


def test_a_singular_output_metric_lowers_the_rank():
    line = family("poisson").fisher().pullback({"r": "a*b"}, {"a": POSITIVE, "b": POSITIVE})
    body = perceptron(3, 2)
    assert Pullback(lambda z: body(z).exp(), line).rank(noise(4, 3)).tolist() == [1] * 4


@SOLVERS
@pytest.mark.parametrize("axis", [1, -1])
def test_positions_with_a_mask(axis, solver):
    body, x = perceptron(5, 24), noise(3, 5)
    mask = torch.tensor([[1, 0, 1, 1, 0, 0], [0, 0, 0, 0, 0, 1], [0, 1, 1, 0, 0, 0]]).bool().view(3, 2, 3)

    def grid(z):
        return body(z).view(-1, 2, 3, 4)

    net = Pullback(lambda z: grid(z).movedim(-1, axis), class_axis=axis, solver=solver)
    assert_matches(net, lambda y: kl_hessian(grid, y), x[:1])
    found = net.analyze(x, mask=mask)
    for i in range(3):
        metric = kl_hessian(grid, x[i], lambda p, q, i=i: softmax_kl(p[0, mask[i]], q[0, mask[i]]))
        torch.testing.assert_close(found.eigenvalues[i], torch.linalg.eigvalsh(metric).flip(0)[:3])
    assert torch.equal(found.prediction, grid(x).argmax(-1).where(mask, -1))
    assert found.rank.tolist() == [5, 3, 5]
    torch.testing.assert_close(found.entropy, (laws.Categorical(logits=grid(x)).entropy() * mask).sum((1, 2)))


def test_padding_is_left_out_by_the_attention_mask():
    body, x, padding = perceptron(3, 4), noise(2, 5, 3), torch.tensor([[1, 1, 1, 0, 0], [1] * 5])
    net = Pullback(lambda z, attention_mask=None: body(z), class_axis=-1)
    padded = net.trace(x, {"attention_mask": padding})
    torch.testing.assert_close(padded[:1], net.trace(x[:1, :3]))


def test_padding_under_a_head_with_no_axis_of_classes():
    body, x, keywords = perceptron(3, 5), noise(1, 5, 3), {"attention_mask": torch.tensor([[1, 1, 1, 0, 0]])}
    each = Pullback(lambda z, attention_mask=None: body(z), "euclidean")
    torch.testing.assert_close(each.trace(x, keywords), each.trace(x[:, :3]))
    # Five labels for five tokens must not be masked as if they were the tokens.
    pooled = Pullback(lambda z, attention_mask=None: body(z[:, 0]), "bernoulli_logits")
    with pytest.raises(InputError, match="may or may not be padded"):
        pooled.trace(x, keywords)
    torch.testing.assert_close(pooled.trace(x, keywords, mask=torch.ones(1, 5)), pooled.trace(x))


def test_classes_that_are_ruled_out_do_not_count():
    body, x, barred = perceptron(6, 5), noise(3, 6), torch.tensor([0, 0, 1, 0, 1]).bool()
    found = Pullback(lambda z: body(z).masked_fill(barred, -torch.inf))
    expected = Pullback(lambda z: body(z)[:, ~barred])
    torch.testing.assert_close(found.analyze(x, 2)[1:], expected.analyze(x, 2)[1:])
    torch.testing.assert_close(found.attack(x, 0.3).kl, expected.attack(x, 0.3).kl)


@pytest.mark.parametrize(
    ("work", "message"),
    [
        (lambda m, x: Pullback(m, "logit"), "is unknown"),
        (lambda m, x: Pullback(m, family("gamma")).spectrum(x), r"must hold the 2 coordinates \(k, theta\)"),
        (lambda m, x: Pullback(m, family("poisson")).spectrum(x), "outside its range"),
        (lambda m, x: Pullback(m, "euclidean").boundary_distance(x), "no decision boundary"),
        (lambda m, x: Pullback(m, "bernoulli_logits").spectrum(x, mask=torch.ones(2, 3)), "one truth value"),
        (lambda m, x: Pullback(m, "bernoulli_logits").spectrum(x, mask=torch.zeros(2, 4)), "no position"),
        (lambda m, x: Pullback(m, class_axis=2).spectrum(x), "no class_axis 2"),
        (lambda m, x: Pullback(m).spectrum(x, attention_mask=x), "in model_kwargs"),
    ],
)
def test_bad_outputs(work, message):
    with pytest.raises(InputError, match=message):
        work(perceptron(3, 4), noise(2, 3))
