"""Manifold neurons beside a plain layer of the same width, on spherical data. Writes manifold_neurons.png."""

import torch
from fisherlab.numeric import ManifoldNeurons, Pullback
from fisherlab.plots.foliations import sphere_map
from torch import nn

torch.manual_seed(0)
# Twelve von Mises-Fisher-like clusters, in three classes.
centres = nn.functional.normalize(torch.randn(12, 3), dim=1)
cluster = torch.randint(12, (2400,))
x, labels = nn.functional.normalize(centres[cluster] + 0.12 * torch.randn(2400, 3), dim=1), cluster % 3
train, test = slice(400), slice(400, None)


def trained(layer):
    model = nn.Sequential(layer, nn.Linear(6, 3))
    optimiser = torch.optim.Adam(model.parameters(), 0.05)
    for _ in range(300):
        optimiser.zero_grad()
        nn.functional.cross_entropy(model(x[train]), labels[train]).backward()
        optimiser.step()
    return model, float((model(x[test]).argmax(dim=1) == labels[test]).float().mean())


neurons = ManifoldNeurons("sphere", 6, dimension=3)
results = {
    "manifold neurons": trained(neurons),
    "plain layer": trained(nn.Sequential(nn.Linear(3, 6), nn.Tanh())),
}
nets = {
    f"{name}: {accuracy:.1%} right": Pullback(model, input_metric="sphere")
    for name, (model, accuracy) in results.items()
}
sphere_map(nets, points=x[train], labels=labels[train]).savefig("manifold_neurons.png", dpi=90)

print("; ".join(nets))
assert results["manifold neurons"][1] > 0.85
assert torch.allclose(neurons.base_points().norm(dim=1), torch.ones(6))
