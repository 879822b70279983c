import pytest
import torch
from fisherlab.geometry import InputError
from fisherlab.numeric import Pullback
from networks import kl_hessian, network, noise
from torch import nn


def stack():
    return network(nn.Linear(6, 8), nn.ReLU(inplace=True), nn.Linear(8, 2), nn.Tanh(), nn.Linear(2, 5))


def test_a_layer_is_the_input_of_the_rest_even_before_an_in_place_relu():
    model, x = stack(), noise(4, 6)
    hidden, rest = model[0](x).detach(), Pullback(lambda z: model[2:](z.relu()))
    net = Pullback(model, layer="0")
    torch.testing.assert_close(net.analyze(x), rest.analyze(hidden), equal_nan=True)
    torch.testing.assert_close(net.spectrum(x, 2), rest.spectrum(hidden, 2))
    torch.testing.assert_close(net.attack(x, 0.3), rest.attack(hidden, 0.3))


class Language(nn.Module):
    """Tied weights, a sequence-first encoder, a skip around it, and one activation that is called twice."""

    def __init__(self, batch_first):
        super().__init__()
        self.embed, self.act, self.batch_first = nn.Embedding(7, 4), nn.Tanh(), batch_first
        layer = nn.TransformerEncoderLayer(4, 2, 8, batch_first=batch_first)
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=batch_first)
        self.head, self.unused = nn.Linear(4, 7, bias=False), nn.Linear(1, 1)
        self.head.weight = self.embed.weight

    def rest(self, embedded, padding=None, change=0):
        hidden = self.act(embedded).transpose(0, int(not self.batch_first))
        hidden = self.encoder(hidden, src_key_padding_mask=padding).transpose(0, int(not self.batch_first))
        return self.head(self.act(hidden + change + embedded))[:, 0]

    def forward(self, tokens, padding=None):
        return self.rest(self.embed(tokens), padding)


TOKENS = torch.tensor([[1, 4, 2], [0, 6, 6]])
PADDING = torch.tensor([[0, 0, 1], [0, 0, 0]]).bool()


@pytest.mark.parametrize("batch_first", [True, False])
@pytest.mark.parametrize("solver", ["exact", "iterative"])
def test_tokens_at_the_embedding_and_inside_the_encoder(batch_first, solver):
    model = network(Language(batch_first))[0].eval()
    at_embedding, inside = (
        Pullback(model, layer=name, solver=solver).metric_matrix(TOKENS, {"padding": PADDING})
        for name in ("embed", "encoder.layers.1")
    )
    for i, embedded in enumerate(model.embed(TOKENS).detach()):
        with nn.attention.sdpa_kernel(nn.attention.SDPBackend.MATH):
            padding = PADDING[i : i + 1]
            torch.testing.assert_close(
                at_embedding[i], kl_hessian(lambda e, p=padding: model.rest(e, p), embedded)
            )
            moved = kl_hessian(lambda c, e=embedded, p=padding: model.rest(e[None], p, c), 0 * embedded)
            torch.testing.assert_close(inside[i], moved)
    assert Pullback(model, layer="embed").spectrum(TOKENS[:1].numpy()).eigenvectors.shape == (1, 3, 3, 4)


def test_a_module_that_is_called_twice():
    model = network(Language(True))[0].eval()
    with pytest.raises(InputError, match="'act#1' or 'act#2'"):
        Pullback(model, layer="act").spectrum(TOKENS)
    assert Pullback(model, layer="act#2").rank(TOKENS).tolist() == [4, 4]
    profile = Pullback(model, layer="embed").profile(TOKENS, ["act"])
    assert profile.layers == ["embed", "act#1", "act#2"]
    torch.testing.assert_close(profile.trace[:, 1], Pullback(model, layer="act#1").trace(TOKENS))


def test_the_profile_equals_each_layer_alone():
    model, x = stack(), noise(4, 6)
    profile = Pullback(model).profile(x)
    assert (profile.layers, profile.sizes) == (["input", "0", "1", "2", "3", "4"], [6, 8, 8, 2, 2, 5])
    assert profile.rank[0].tolist() == [2, 2, 2, 2, 2, 4] and profile.rank_exact.all()
    for column, name in enumerate([None, *profile.layers[1:]]):
        found = Pullback(model, layer=name).analyze(x)
        torch.testing.assert_close(profile.top_eigenvalue[:, column], found.eigenvalues[:, 0])
        torch.testing.assert_close(profile.trace[:, column], found.trace)
    probed = Pullback(model, solver="iterative").profile(x)
    assert ((probed.trace - profile.trace).abs() <= 4 * probed.trace_error).all()
    assert torch.equal(probed.rank, profile.rank)


def test_the_probed_profile_of_a_wide_layer():
    model, x = network(nn.Linear(3, 3000), nn.Tanh(), nn.Linear(3000, 9)), noise(2, 3)
    exact, probed = (Pullback(model, solver=solver).profile(x) for solver in ("exact", "iterative"))
    assert ((probed.trace - exact.trace).abs() <= 4 * probed.trace_error).all()
    assert (probed.rank <= exact.rank).all() and probed.rank[:, 1].min() > 3


def test_sensitivity_ignores_the_scale_of_a_layer():
    model, x = stack(), noise(4, 6)
    before = Pullback(model).profile(x).sensitivity
    with torch.no_grad():
        model[0].weight *= 10
        model[0].bias *= 10
        model[2].weight /= 10
    torch.testing.assert_close(Pullback(model).profile(x).sensitivity, before)


@pytest.mark.parametrize(
    ("layer", "message"),
    [
        ("embedd", "did you mean 'embed'"),
        ("linear1", "did you mean 'encoder.layers.0.linear1'"),
        ("unused", "does not call layer 'unused'"),
        ("act#3", "that often"),
        (None, "pass layer="),
    ],
)
def test_bad_layers(layer, message):
    with pytest.raises(InputError, match=message):
        Pullback(Language(True), layer=layer).spectrum(TOKENS)
