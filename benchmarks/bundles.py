"""The Fisher metric on weights beside curvlinops and NNGeometry; leaves and transport on the demo's CNN."""

import time

import torch
from fisherlab.cli.networks import demonstration
from fisherlab.numeric import Pullback
from torch import nn

from .timing import best, header, row
from .trained import cnn

LEAVES, TIMED_LEAVES, TRANSPORTS = 100, 5, 4


class Residual(nn.Sequential):
    def __init__(self, width):
        halves = [
            (nn.Conv2d(width, width, 3, padding=1, bias=False), nn.BatchNorm2d(width)) for _ in range(2)
        ]
        super().__init__(*halves[0], nn.ReLU(), *halves[1])

    def forward(self, x):
        return (x + super().forward(x)).relu()


def perceptron(width, classes):
    hidden = nn.Linear(784, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh()
    return nn.Sequential(nn.Flatten(), *hidden, nn.Linear(width, classes))


def residual_network():
    stages = nn.Conv2d(1, 32, 3, 2, 1), Residual(32), nn.Conv2d(32, 64, 3, 2, 1), Residual(64)
    return nn.Sequential(*stages, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, 10))


def products(name, model, x, *, with_nngeometry):
    from curvlinops import GGNLinearOperator
    from nngeometry.metrics import FIM
    from nngeometry.object import PMatImplicit, PVector

    net, weights, labels = Pullback(model.eval()), list(model.parameters()), torch.zeros(len(x)).long()
    fisher = net.weights(x)
    v = torch.randn(fisher.size)
    theirs = GGNLinearOperator(
        model, nn.CrossEntropyLoss(), weights, [(x, labels)], check_deterministic=False
    )
    start = time.perf_counter()
    for _ in range(20):
        product = fisher(v)
    first_twenty = (time.perf_counter() - start) / 20
    error = float((product - theirs @ v).norm() / product.norm())
    peer, once, again = best(lambda: theirs @ v, lambda: net.weights(x)(v), lambda: fisher(v))
    other = "not run"
    if with_nngeometry:
        loader = torch.utils.data.DataLoader(torch.utils.data.TensorDataset(x, labels), len(x))
        implicit, vector = FIM(model, loader, PMatImplicit), PVector.from_model(model)
        (other,) = best(lambda: implicit.mv(vector), rounds=1)
    fastest = min(peer, other) if with_nngeometry else peer
    ratios = (fastest / ours for ours in (once, first_twenty, again))
    row(name, len(x), peer, other, once, again, *ratios, error)


def squared_length(model, x, v):
    """g̃(v, v) by forward mode, which the library does not use."""
    logits, change = torch.func.jvp(model, (x,), (v,))
    p = logits.softmax(1)
    return (p * (change - (p * change).sum(dim=1, keepdim=True)) ** 2).sum(dim=1)


def leaves(model, x, y):
    net = Pullback(model)
    header("leaves", "mean progress", "least progress", "largest drift", "seconds, one at a time")
    for name, bounds in (("free", None), ("pixels in [0, 1]", (0, 1))):
        path = net.leaf(x, toward=y, bounds=bounds)
        with torch.no_grad():
            logits = torch.stack([model(points) for points in path])
        logits = logits - logits.mean(dim=2, keepdim=True)
        progress = 1 - (path[:, -1] - y).flatten(1).norm(dim=1) / (x - y).flatten(1).norm(dim=1)
        start = time.perf_counter()
        for i in range(TIMED_LEAVES):
            net.leaf(x[i, None], toward=y[i, None], bounds=bounds)
        seconds = (time.perf_counter() - start) / TIMED_LEAVES
        row(
            name,
            *map(float, (progress.mean(), progress.min(), (logits - logits[:, :1]).abs().max())),
            seconds,
        )


def gauge(model, x, y):
    model, x, y = model.double().requires_grad_(False), x.double(), y.double()
    net, (z, v) = Pullback(model), torch.randn(2, *x.shape).double()
    bundle = net.bundle(x)
    header("connection", "least relative residual", "largest")
    for kind in ("torsion-free", "with-torsion", "flat"):
        row(kind, *map(float, bundle.gauge_residual(z, v, kind).relative.aminmax()))
    x, y, v = x[:TRANSPORTS], y[:TRANSPORTS], v[:TRANSPORTS]
    start = time.perf_counter()
    carried = net.transport(v, torch.stack([x, y], dim=1))[:, -1]
    seconds = (time.perf_counter() - start) / TRANSPORTS
    drift = (squared_length(model, y, carried) / squared_length(model, x, v) - 1).abs().max()
    print(f"\nTransport to a digit of another class keeps g̃(X, X) to {drift:.1e}, in {seconds:.1f} s a path.")


def main():
    images, labels = map(torch.from_numpy, demonstration.mnist())
    model = cnn("MNIST").requires_grad_()
    torch.manual_seed(0)
    columns = ("curvlinops, s", "NNGeometry, s", "one product, s", "each later one, s")
    header("model", "inputs", *columns, "× one product", "× first 20", "× later ones", "relative difference")
    products("the demo's CNN", model, images[:128], with_nngeometry=True)
    products("784-512-512-10", perceptron(512, 10), images[:1000], with_nngeometry=True)
    products("784-512-512-100", perceptron(512, 100), images[:1000], with_nngeometry=False)
    products("784-32-32-10", perceptron(32, 10), images[:32], with_nngeometry=True)
    products("residual CNN", residual_network(), images[:128], with_nngeometry=False)
    others = [500 + i + int((labels[500 + i :] != labels[i]).int().argmax()) for i in range(LEAVES)]
    for part in (leaves, gauge):
        print()
        part(model, images[:LEAVES], images[others])
