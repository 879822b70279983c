"""The network of section 4 of "Pullback Bundles and the Geometry of Learning", and how it is trained."""

from collections.abc import Callable, Iterable

import torch
from torch import Tensor, nn

_BATCH = 32


def build() -> nn.Sequential:
    """Two sigmoid convolutions, average pooling and two linear layers: smooth everywhere."""
    return nn.Sequential(
        *(nn.Conv2d(1, 32, 3), nn.Sigmoid(), nn.Conv2d(32, 64, 3), nn.Sigmoid(), nn.AvgPool2d(2)),
        *(nn.Flatten(), nn.Linear(9216, 128), nn.Sigmoid(), nn.Linear(128, 10)),
    )


class _Centred(nn.Module):
    """A sigmoid less its mean of ½, which would otherwise swamp the next layer's gradients."""

    def forward(self, x: Tensor) -> Tensor:
        return x.sigmoid() - 0.5


def train(
    images: Tensor,
    labels: Tensor,
    epochs: int,
    progress: Callable[[range], Iterable[int]] = iter,
    seed: int = 0,
) -> nn.Sequential:
    """Train with centred sigmoids, then fold the centring into the biases, which changes no output."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        model = build()
        weighted = [layer for layer in model if isinstance(layer, nn.Conv2d | nn.Linear)]
        for layer in weighted:
            # A gain of 4 makes up for the sigmoid's slope of ¼.
            nn.init.normal_(layer.weight, std=4 / layer.weight[0].numel() ** 0.5)
        centred = nn.Sequential(*(_Centred() if isinstance(layer, nn.Sigmoid) else layer for layer in model))
        optimiser = torch.optim.Adam(model.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, 3e-3, epochs * -(-len(images) // _BATCH))
        for _ in progress(range(epochs)):
            for rows in torch.randperm(len(images)).split(_BATCH):
                optimiser.zero_grad()
                nn.functional.cross_entropy(centred(_jittered(images[rows])), labels[rows]).backward()
                optimiser.step()
                schedule.step()
    with torch.no_grad():
        for layer in weighted[1:]:
            layer.get_parameter("bias").sub_(layer.weight.flatten(1).sum(dim=1) / 2)
    return model.eval()


def _jittered(images: Tensor) -> Tensor:
    """Shifts of a pixel stretch 4,000 digits further."""
    return images.roll(torch.randint(-1, 2, (2,)).tolist(), dims=(2, 3))
