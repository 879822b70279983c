"""A network from the 2-sphere to one logit, whose leaves are curves on the sphere. Writes sphere_inputs.png."""

import torch
from fisherlab.numeric import Pullback
from fisherlab.plots.foliations import sphere_map
from torch import nn

torch.manual_seed(0)
x = nn.functional.normalize(torch.randn(400, 3), dim=1)
# The two halves of a tennis ball.
labels = x[:, 2] > 0.9 * (x[:, 0] ** 2 - x[:, 1] ** 2)
model = nn.Sequential(nn.Linear(3, 12), nn.Tanh(), nn.Linear(12, 1))
optimiser = torch.optim.Adam(model.parameters(), 0.05, weight_decay=1e-3)
for _ in range(200):
    optimiser.zero_grad()
    nn.functional.binary_cross_entropy_with_logits(model(x)[:, 0], labels.float()).backward()
    optimiser.step()

net = Pullback(model, input_metric="sphere")
start, toward = nn.functional.normalize(torch.tensor([[[0.2, -1, -0.4]], [[0.3, 1, 0.2]]]), dim=2)
walk = net.leaf(start, toward)
sphere_map(net, points=x, labels=labels, paths=walk).savefig("sphere_inputs.png", dpi=110)

bundle = net.bundle(x)
print(
    f"The walk closes {walk.progress.item():.0%} of the distance, and the logit moves by {2 * walk.drift.item():.0e}."
)
assert bundle.is_submersion.all() and bundle.kernel().shape == (400, 1, 3)
assert torch.allclose(walk.norm(dim=2), torch.ones(1), atol=1e-5) and walk.progress > 0.3
assert (model(walk) - model(start)).abs().max() < 2e-4
