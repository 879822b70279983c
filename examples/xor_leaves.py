"""The leaves of a network that has learnt XOR. Writes xor_leaves.png."""

import torch
from fisherlab.numeric import Pullback
from fisherlab.plots.foliations import plane_map
from torch import nn

torch.manual_seed(0)
corners = torch.randint(2, (200, 2))
x, labels = corners + 0.12 * torch.randn(200, 2), corners[:, 0] ^ corners[:, 1]
model = nn.Sequential(nn.Linear(2, 6), nn.Tanh(), nn.Linear(6, 2))
optimiser = torch.optim.Adam(model.parameters(), 0.05, weight_decay=1e-3)
for _ in range(200):
    optimiser.zero_grad()
    nn.functional.cross_entropy(model(x), labels).backward()
    optimiser.step()

net = Pullback(model)
start = torch.tensor([[-0.3, 0.2], [0.2, 1.4]])
walks = net.leaf(start, toward=torch.tensor([[0.6, -0.4], [0.0, 0.3]]))
plane_map(net, [(-0.5, 1.5)] * 2, points=x, labels=labels, paths=walks).savefig("xor_leaves.png", dpi=90)

along, straight = net.length(walks), net.length(walks[:, [0, -1]])
print(
    f"Fisher length along each leaf: {along.numpy().round(4)}; straight between its ends: {straight.numpy().round(4)}."
)
assert (model(x).argmax(dim=1) == labels).all()
assert walks.drift.max() < 2e-4 and along.sum() < straight.sum() / 10
