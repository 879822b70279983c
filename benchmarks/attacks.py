"""The attacks against projected gradient ascent on the KL, and their fooling rates beside Foolbox's."""

import time

import foolbox
import torch
from fisherlab.numeric import Pullback

from .timing import header, row
from .trained import SETS, cnn, test_set

BUDGETS = (0.25, 0.5, 1.0, 1.5, 2.0)
IMAGES = 300


class Counted(torch.nn.Module):
    """Counts the inputs that go forward and backward through a model."""

    def __init__(self, model):
        super().__init__()
        self.model, self.passes = model, 0

    def forward(self, x):
        logits = self.model(x)
        self.passes += len(x)
        if logits.requires_grad:
            logits = Tally.apply(logits, self)
        return logits


class Tally(torch.autograd.Function):
    @staticmethod
    def forward(ctx, logits, counter):
        ctx.counter = counter
        return logits.clone()

    @staticmethod
    def backward(ctx, gradient):
        # Reading a number fails under vmap, so joined passes cannot be counted as one.
        ctx.counter.passes += len(gradient) + 0 * bool(gradient.any())
        return gradient, None


def kl(clean, logits):
    return (clean.exp() * (clean - logits.double().log_softmax(1))).sum(1)


def ascent(model, x, epsilon, steps, rate):
    """Normalised gradient steps of rate × ε from a random point of the ball; the best KL on the way."""
    clean, unit = (
        model(x).double().log_softmax(1),
        lambda v: v / v.flatten(1).norm(dim=1).clamp(min=1e-30).view(-1, 1, 1, 1),
    )
    point, highest = (x + epsilon * unit(torch.randn_like(x))).clamp(0, 1), torch.zeros(len(x)).double()
    for _ in range(steps):
        reached = kl(clean, model(point.requires_grad_()))
        highest = highest.maximum(reached.detach())
        step = point.detach() + rate * epsilon * unit(torch.autograd.grad(reached.sum(), point)[0]) - x
        point = (x + step.renorm(2, 0, epsilon)).clamp(0, 1)
    return highest.maximum(kl(clean, model(point)))


def against_ascent():
    header(
        "data",
        "ε",
        "our passes",
        "our mean KL",
        "ascent's passes",
        "its best mean KL",
        "median ratio",
        "share where ours is as high",
    )
    for name in SETS:
        model, x = Counted(cnn(name)), test_set(name)[0][:100]
        net = Pullback(model)
        net.attack(x[:16], 1.0, bounds=(0, 1))
        for epsilon in (0.5, 1.0, 2.0):
            model.passes = 0
            ours = net.attack(x, epsilon, bounds=(0, 1)).kl.double()
            passes = model.passes / len(x)
            tries = (
                torch.cat([ascent(model.model, part, epsilon, round(passes), rate) for part in x.split(20)])
                for rate in (0.1, 0.3, 1.0)
            )
            theirs = max(tries, key=torch.mean)
            row(name, epsilon, passes, ours.mean().item(), 2 * round(passes) + 2, theirs.mean().item(),
                (ours / theirs).median().item(), (ours >= 0.999 * theirs).double().mean().item())  # fmt: skip


def fooling_rates(name):
    model, (x, labels) = cnn(name), test_set(name)
    right = model(x[:1000]).argmax(1) == labels[:1000]
    x, labels = x[:1000][right][:IMAGES], labels[:1000][right][:IMAGES]
    net, peer = Pullback(model), foolbox.PyTorchModel(model, bounds=(0, 1), device="cpu")

    def by_foolbox(attack):
        parts = (
            attack(peer, a, b, epsilons=BUDGETS)[2]
            for a, b in zip(x.split(20), labels.split(20), strict=True)
        )
        return torch.cat(list(parts), dim=1)

    def fixed(method):
        return torch.stack([net.attack(x, epsilon, method, (0, 1)).changed for epsilon in BUDGETS])

    ways = {method: lambda method=method: fixed(method) for method in ("spectral", "two-step", "kl")} | {
        "smallest_attack": lambda: net.smallest_attack(x, (0, 1)).epsilon <= torch.tensor(BUDGETS)[:, None],
        "Foolbox L2 PGD": lambda: by_foolbox(foolbox.attacks.L2PGD()),
        "Foolbox L2 PGD, step 0.2ε": lambda: by_foolbox(foolbox.attacks.L2PGD(rel_stepsize=0.2)),
        "Foolbox DeepFool": lambda: by_foolbox(foolbox.attacks.L2DeepFoolAttack()),
    }
    for way, work in ways.items():
        start = time.perf_counter()
        rates = work().double().mean(1)
        row(name, way, *(f"{rate:.1%}" for rate in rates), 1e3 * (time.perf_counter() - start) / len(x))


def main():
    torch.manual_seed(0)
    against_ascent()
    print()
    header("data", "attack", *(f"ε = {epsilon}" for epsilon in BUDGETS), "ms an image, all budgets")
    for name in SETS:
        fooling_rates(name)
