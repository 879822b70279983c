"""Geodesics in the latent plane of an autoencoder of digits. Writes latent_geodesics.png and latent_strips.png.

The digits are scikit-learn's copy of E. Alpaydin and C. Kaynak's "Optical Recognition of Handwritten Digits".
"""

import torch
from fisherlab.numeric import Pullback
from fisherlab.plots.foliations import plane_map
from fisherlab.plots.strips import image_strips
from sklearn.datasets import load_digits
from torch import nn

torch.manual_seed(0)
pixels, labels = map(torch.tensor, load_digits(n_class=5, return_X_y=True))
pixels = pixels.float() / 16
encoder = nn.Sequential(nn.Linear(64, 32), nn.Tanh(), nn.Linear(32, 2))
decoder = nn.Sequential(nn.Linear(2, 32), nn.Tanh(), nn.Linear(32, 64))
optimiser = torch.optim.Adam([*encoder.parameters(), *decoder.parameters()], 0.02)
for _ in range(400):
    optimiser.zero_grad()
    codes = encoder(pixels)
    loss = nn.functional.binary_cross_entropy_with_logits(decoder(codes), pixels)
    (loss + 2e-3 * codes.square().mean()).backward()
    optimiser.step()

latent, codes = Pullback(decoder, "bernoulli_logits"), encoder(pixels).detach()
centres = torch.stack([codes[labels == digit].mean(dim=0) for digit in range(5)])
starts, ends = centres[[0, 2, 3, 0]], centres[[1, 4, 4, 2]]
paths = latent.geodesic(starts, ends)
straight = latent.length(torch.stack([starts, ends], dim=1))

limits = torch.stack(codes.aminmax(dim=0), dim=1).tolist()
figure = plane_map(latent, limits, "ellipses", points=codes, labels=labels, paths=paths)
figure.savefig("latent_geodesics.png", dpi=110)
image_strips(decoder(paths).sigmoid().unflatten(2, (8, 8))).savefig("latent_strips.png", dpi=70)

block = latent.after(encoder).bundle(pixels[:5])
print(f"Geodesics are {(paths.length / straight).numpy().round(3)} of the straight lines' Fisher lengths.")
assert (paths.length < straight).all() and torch.allclose(latent.length(paths), paths.length, rtol=2e-3)
assert latent.bundle(codes[:5]).is_immersion.all() and (block.rank == 2).all()
