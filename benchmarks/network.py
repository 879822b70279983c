"""`Pullback` on the demo's CNN and on other shapes of network, against the ways to write it by hand."""

import torch
from fisherlab.cli.networks import demonstration, digits
from fisherlab.numeric import Pullback
from torch import nn
from torch.func import jacrev, vmap

from .timing import best, header, row

BATCHES = (1, 4, 8, 16, 32, 64)


def dense(model, x):
    """The Jacobian of the probabilities, then eigh of the input-by-input metric."""
    for image in x:
        p = model(image[None])[0].softmax(0).detach()
        jacobian = torch.autograd.functional.jacobian(lambda z: model(z[None])[0].softmax(0), image).flatten(
            1
        )
        torch.linalg.eigh(jacobian.T @ (jacobian / p[:, None]))


@torch.no_grad()
def vmapped(model, x):
    def logits_twice(z):
        return (logits := model(z[None])[0]), logits

    jacobian, logits = vmap(jacrev(logits_twice, has_aux=True))(x)
    p, jacobian = logits.softmax(1)[..., None], jacobian.flatten(2)
    factor = p.sqrt() * (jacobian - (p * jacobian).sum(1, keepdim=True))
    vectors, values, _ = torch.linalg.svd(factor.mT, full_matrices=False)
    return values**2, vectors.mT


def looped(model, x):
    """One forward pass, classes - 1 backward passes, and eigh of the small Gram matrix."""
    x = x.clone().requires_grad_()
    logits = model(x)
    margins = (logits[:, 1:] - logits[:, :1]).unbind(1)
    rows = torch.stack([torch.autograd.grad(y.sum(), x, retain_graph=True)[0].flatten(1) for y in margins], 1)
    p, rows = logits.detach().softmax(1)[..., None], nn.functional.pad(rows, (0, 0, 1, 0))
    factor = p.sqrt() * (rows - (p * rows).sum(1, keepdim=True))
    values, vectors = torch.linalg.eigh(factor @ factor.mT)
    return values, vectors.mT @ factor


@torch.no_grad()
def forward(model, x):
    return model(x)


def differences(model, x):
    """The rotation rate by central differences of the top eigenvector."""

    def top(z):
        return nn.functional.normalize(looped(model, z)[1][:, -1])

    step = 1e-3 * top(x).reshape(x.shape)
    ahead, behind = top(x + step), top(x - step)
    return (ahead - behind * (ahead * behind).sum(1, keepdim=True).sign()).norm(dim=1) / 2e-3


def per_input(way, model, x, batches=BATCHES):
    """Milliseconds an input at the method's best batch size."""
    runs = (lambda size=size: [way(model, part) for part in x.split(size)] for size in batches)
    return 1e3 * min(best(*runs, rounds=3)) / len(x)


def main():
    torch.set_num_threads(1)
    torch.manual_seed(0)
    images = torch.from_numpy(demonstration.mnist()[0][:1024])
    model = digits.build().eval()
    net = Pullback(model)
    torch.testing.assert_close(
        net.spectrum(images[:4]).eigenvalues, vmapped(model, images[:4])[0][:, :3], rtol=1e-3, atol=0
    )

    slow = per_input(dense, model, images[:8], (1,))
    by_vmap, by_loop, once = (per_input(way, model, images[:64]) for way in (vmapped, looped, forward))
    print(
        f"ms an image: dense {slow:.1f}, vmap {by_vmap:.2f}, loop {by_loop:.2f}, ten forward passes {10 * once:.2f}\n"
    )
    header("batch", "ms an image", "× dense", "× vmap", "× loop", "× vmap at that batch")
    for size in (1, 2, 4, 8, 64, 1024):
        ours = 1e3 * best(lambda size=size: net.spectrum(images[:size]), rounds=3)[0] / size
        row(
            size,
            ours,
            slow / ours,
            by_vmap / ours,
            by_loop / ours,
            per_input(vmapped, model, images[: min(size, 256)], (size,)) / ours,
        )
    exact = 1e3 * best(lambda: net.rotation_rate(images[:128]), rounds=3)[0] / 128
    print()
    header("rotation rate", "ms an image", "× central differences")
    row("the demo's CNN", exact, per_input(differences, model, images[:64]) / exact)
    print()

    header("network", "batch", "ms an input", "× vmap", "× loop")
    wide = nn.Sequential(
        nn.Linear(784, 1024), nn.GELU(), nn.Linear(1024, 1024), nn.GELU(), nn.Linear(1024, 100)
    )
    small = nn.Sequential(nn.Linear(20, 64), nn.Tanh(), nn.Linear(64, 5))
    for name, other, x in (
        ("784-1024-1024-100", wide, torch.randn(64, 784)),
        ("20-64-5", small, torch.randn(8192, 20)),
    ):
        for size in (1, len(x)):
            net = Pullback(other)
            ours = 1e3 * best(lambda net=net, part=x[:size]: net.spectrum(part), rounds=3)[0] / size
            sizes = {min(size, n) for n in ((8, 64) if size <= 64 else (1024, 8192))}
            row(
                name,
                size,
                ours,
                *(per_input(way, other, x[:size], sizes) / ours for way in (vmapped, looped)),
            )
