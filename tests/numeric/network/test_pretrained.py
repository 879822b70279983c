"""Real models, by name. Each eigenpair is held to a product that is made without fisherlab."""

import pytest
import torch
from fisherlab.numeric import Pullback
from sklearn.datasets import load_sample_images

pytestmark = pytest.mark.slow


def loaded(kind, name):
    import transformers

    return getattr(transformers, kind).from_pretrained(name)


def assert_eigenpairs(spectrum, logits_of, point, mask=1):
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH), torch.no_grad():
        logits, transposed = torch.func.vjp(logits_of, point)
        p = logits.double().softmax(-1)
        for value, vector in zip(spectrum.eigenvalues.T, spectrum.eigenvectors.transpose(0, 1), strict=True):
            u = torch.func.jvp(logits_of, (point,), (vector.contiguous(),))[1].double()
            (product,) = transposed((mask * p * (u - (p * u).sum(-1, keepdim=True))).to(logits))
            residual = (product.flatten(1) - value[:, None] * vector.flatten(1)).norm(dim=1)
            assert (residual < 1e-3 * value).all()


# In float32, rounding puts a few of ResNet's ReLUs on other sides of their kinks in any two runs.
@pytest.mark.parametrize(
    ("name", "dtype"),
    [("microsoft/resnet-50", torch.float64), ("google/vit-base-patch16-224", torch.float32)],
)
def test_image_classifiers(name, dtype):
    model = loaded("AutoModelForImageClassification", name).train()
    image = torch.tensor(load_sample_images().images[1]).permute(2, 0, 1)[None] / 255
    x = (torch.nn.functional.interpolate(image, (224, 224), mode="area").contiguous() - 0.45) / 0.225
    spectrum = Pullback(model, dtype=dtype, tolerance=1e-4).spectrum(x.to(dtype))
    assert (spectrum.residuals < 2e-4 * spectrum.eigenvalues).all() and model.training
    if dtype == torch.float64:
        torch.testing.assert_close(
            Pullback(model).spectrum(x).eigenvalues, spectrum.eigenvalues.float(), rtol=2e-3, atol=0
        )
    model.eval().to(dtype)
    assert_eigenpairs(spectrum, lambda z: model(z).logits, x.to(dtype))


def test_a_language_model_at_a_hidden_layer_with_padding():
    model, tokenizer = (
        loaded(kind, "distilbert/distilgpt2") for kind in ("AutoModelForCausalLM", "AutoTokenizer")
    )
    tokenizer.pad_token = tokenizer.eos_token
    tokens, mask = tokenizer(
        ["Geometry is the study of", "Paris is in"], padding=True, return_tensors="pt"
    ).values()
    net = Pullback(model, layer="transformer.h.2")
    spectrum = net.spectrum(tokens, 3, {"attention_mask": mask})
    hidden = model(tokens, output_hidden_states=True).hidden_states[3].detach()

    def rest(z):
        for block in model.transformer.h[3:]:
            z = block(z)
        return model.lm_head(model.transformer.ln_f(z))

    assert_eigenpairs(spectrum, rest, hidden, mask[..., None])
    found = net.analyze(tokens[1:, :3])
    torch.testing.assert_close(found.eigenvalues, spectrum.eigenvalues[1:], rtol=1e-3, atol=0)
    assert found.rotation_rate.isfinite().all() and found.trace > found.eigenvalues.sum()


def test_a_sentiment_model_at_its_embeddings():
    name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    model, tokenizer = (
        loaded(kind, name) for kind in ("AutoModelForSequenceClassification", "AutoTokenizer")
    )
    batch = tokenizer(["A dull film with a fine ending.", "Wonderful."], padding=True, return_tensors="pt")
    tokens, keywords = batch.input_ids, {"attention_mask": batch.attention_mask}
    net = Pullback(model, layer="distilbert.embeddings.word_embeddings")
    embedded = model.get_input_embeddings()(tokens).detach()
    spectrum = net.spectrum(tokens, 3, keywords)
    assert spectrum.eigenvectors.shape == (2, 1, *embedded.shape[1:])
    assert_eigenpairs(spectrum, lambda z: model(inputs_embeds=z, **keywords).logits, embedded)
    attacked = net.smallest_attack(tokens, None, keywords)
    assert (
        model(inputs_embeds=attacked, **keywords).logits.argmax(1) != model(**batch).logits.argmax(1)
    ).all()
    assert net.profile(tokens, None, keywords).rank.max() == 1
