"""Small networks, and dense float64 computations to hold `Pullback` against."""

import torch
from torch import nn
from torch.autograd.functional import hessian, jacobian


def network(*layers, seed=0):
    model = nn.Sequential(*layers).double()
    generator = torch.Generator().manual_seed(seed)
    for weight in model.parameters():
        weight.data = torch.randn(weight.shape, generator=generator).double() / weight[0].numel() ** 0.3
    return model


def perceptron(inputs, classes, seed=0):
    return network(nn.Linear(inputs, 7), nn.Tanh(), nn.Linear(7, classes), seed=seed)


def noise(*shape, seed=1):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed), dtype=torch.float64)


def softmax_kl(p, q):
    return (p.softmax(-1) * (p.log_softmax(-1) - q.log_softmax(-1))).sum()


def kl_hessian(model, x, kl=softmax_kl):
    """g̃ by its definition: the Hessian of KL(N(x) ‖ N(y)) at y = x, for one input."""
    return hessian(lambda y: kl(detached(model(x[None])), model(y.view(1, *x.shape))), x.flatten())


def detached(output):
    return tuple(map(detached, output)) if isinstance(output, tuple) else output.detach()


def eigenpairs(metric, h):
    """Of H⁻¹g̃, descending, with h-unit rows."""
    lower = torch.linalg.cholesky(h)
    values, vectors = torch.linalg.eigh(lower.inverse() @ metric @ lower.inverse().T)
    return values.flip(0), (lower.inverse().T @ vectors).flip(1).T


def rotation_by_differences(metric_at, h_at, x, step=1e-5):
    """‖∂_v v + Γ(v, v)‖ in h, for a flat x."""
    v = eigenpairs(metric_at(x), h_at(x))[1][0]
    ahead, behind = (eigenpairs(metric_at(y), h_at(y))[1][0] for y in (x + step * v, x - step * v))
    slopes, h = jacobian(h_at, x), h_at(x)
    lowered = torch.einsum("kij,i,j", slopes, v, v) - torch.einsum("ijk,i,j", slopes, v, v) / 2
    turn = (ahead * (ahead @ h @ v).sign() - behind * (behind @ h @ v).sign()) / (
        2 * step
    ) + h.inverse() @ lowered
    return (turn @ h @ turn).sqrt()


def assert_matches(net, metric_at, x, h_at=None, **options):
    """Matrix, operator, eigenpairs and rotation rate, against the dense g̃ and h at flat points."""
    h_at = h_at or (lambda y: torch.eye(len(y), dtype=y.dtype))
    (values, vectors), rates = net.spectrum(x, 2, **options), net.rotation_rate(x, **options)
    matrices, probe = net.metric_matrix(x, **options), noise(*x.shape, seed=5)
    products = net.operator(x, **options)(probe)
    for i, point in enumerate(x.flatten(1)):
        metric, h = metric_at(point), h_at(point)
        rows, scale = vectors[i].flatten(1), float(metric.abs().max())
        torch.testing.assert_close(matrices[i], metric, rtol=1e-7, atol=1e-9 * scale)
        torch.testing.assert_close(
            h @ products[i].flatten(), metric @ probe[i].flatten(), rtol=1e-6, atol=1e-7 * scale
        )
        torch.testing.assert_close(
            values[i], eigenpairs(metric, h)[0][: len(rows)], rtol=1e-7, atol=1e-10 * scale
        )
        torch.testing.assert_close(rows @ metric, values[i, :, None] * rows @ h, rtol=1e-6, atol=1e-7 * scale)
        torch.testing.assert_close(rows @ h @ rows.T, torch.eye(len(rows), dtype=h.dtype))
        torch.testing.assert_close(
            rates[i], rotation_by_differences(metric_at, h_at, point), rtol=1e-4, atol=1e-6
        )
