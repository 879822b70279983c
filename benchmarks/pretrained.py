"""The top three eigenpairs of pretrained models, against SciPy's Lanczos over torch.func and plenoptic."""

import resource
import time
from importlib.util import find_spec

import numpy as np
import torch
from fisherlab.numeric import Pullback
from scipy.sparse.linalg import LinearOperator, eigsh
from sklearn.datasets import load_sample_images
from transformers import AutoModelForCausalLM, AutoModelForImageClassification, AutoTokenizer

from .timing import cold, header, row

TEXT = "The geometry of a trained network shows which small changes of its input matter most to it"
TOLERANCE = 1e-3


def photograph(index):
    image = torch.tensor(load_sample_images().images[index]).permute(2, 0, 1)[None] / 255
    return ((torch.nn.functional.interpolate(image, (224, 224), mode="area") - 0.45) / 0.225).contiguous()


def resnet(index):
    """The model, its input and layer, and for the peers, the point and the function of it alone."""
    model, x = AutoModelForImageClassification.from_pretrained("microsoft/resnet-50"), photograph(index)
    return model.requires_grad_(False), x, None, x, lambda z: model(z).logits


def gpt(repeats):
    name = "distilbert/distilgpt2"
    model = AutoModelForCausalLM.from_pretrained(name, attn_implementation="eager").requires_grad_(False)
    tokens = AutoTokenizer.from_pretrained(name)(". ".join([TEXT] * repeats), return_tensors="pt").input_ids
    causal = torch.full((1, 1, tokens.shape[1], tokens.shape[1]), -1e30).triu(1)

    def rest(hidden):
        for block in model.transformer.h[3:]:
            hidden = block(hidden, attention_mask=causal)
        return model.lm_head(model.transformer.ln_f(hidden))

    return model, tokens, "transformer.h.2", model(tokens, output_hidden_states=True).hidden_states[3], rest


CASES = {
    "ResNet-50, flower": lambda: resnet(1),
    "ResNet-50, temple": lambda: resnet(0),
    "distilgpt2, 17 tokens": lambda: gpt(1),
    "distilgpt2, 53 tokens": lambda: gpt(3),
}


def by_eigsh(point, function):
    logits, transposed = torch.func.vjp(function, point)
    # In float32 the mean of 50,257 logits is too coarse, and the third eigenvalue is off by 0.4%.
    p = logits.double().softmax(-1)

    def times(v):
        u = torch.func.jvp(function, (point,), (torch.from_numpy(v).view_as(point),))[1]
        return transposed((p * (u - (p * u).sum(-1, keepdim=True))).float())[0].flatten().numpy()

    size = point.numel()
    start = np.random.default_rng(0).standard_normal(size, np.float32)
    return eigsh(LinearOperator((size, size), times, dtype=np.float32), 3, tol=TOLERANCE, v0=start)[0][::-1]


def by_plenoptic(point, function):
    """Its metric is JᵀJ, which for the output 2√p is the Fisher metric."""
    import plenoptic

    class Roots(torch.nn.Module):
        def forward(self, z):
            return 2 * (function(z).log_softmax(-1) / 2).exp()

    found = plenoptic.Eigendistortion(point.clone(), Roots().eval())
    # `synthesize` would go on to the three least eigenpairs, which we do not compute.
    return found._synthesize_power(k=3, shift=0.0, tol=TOLERANCE, max_iter=30)[0].detach().flatten().numpy()


def prepare(job):
    case, way = job
    model, x, layer, point, function = CASES[case]()
    function(point)
    if way == "plenoptic":
        import plenoptic  # noqa: F401

    def ours():
        net, times = Pullback(model, layer=layer, tolerance=TOLERANCE), []
        for _ in range(3):
            start = time.perf_counter()
            values = net.spectrum(x, 3).eigenvalues[0].numpy()
            times.append(time.perf_counter() - start)
        return values, times, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

    def theirs(solve, rounds):
        times = []
        for _ in range(rounds):
            start = time.perf_counter()
            values = solve(point, function).copy()
            times.append(time.perf_counter() - start)
        return values, min(times)

    return {"ours": ours, "eigsh": lambda: theirs(by_eigsh, 2), "plenoptic": lambda: theirs(by_plenoptic, 1)}[
        way
    ]


def main():
    header(
        "case",
        "first call, s",
        "later calls, s",
        "peak GB",
        "eigsh, s",
        "× eigsh, first call",
        "× eigsh, later",
        "× plenoptic",
        "its error",
    )
    for case in CASES:
        values, (first, *later), memory = cold(prepare, (case, "ours"), 120)[1]
        expected, lanczos = cold(prepare, (case, "eigsh"), 300)[1]
        np.testing.assert_allclose(values, expected, rtol=TOLERANCE)
        wanted = find_spec("plenoptic") and case == next(iter(CASES))
        power = cold(prepare, (case, "plenoptic"), 120)[1] if wanted else None
        peer = (power[1] / first, float(abs(power[0] / expected - 1).max())) if power else ("", "")
        row(case, first, min(later), memory, lanczos, lanczos / first, lanczos / min(later), *peer)
