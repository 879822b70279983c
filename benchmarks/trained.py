"""The data sets and models that the network benchmarks share."""

import gzip
import os
from pathlib import Path

import numpy as np
import torch
from fisherlab.cli.networks import demonstration, digits

FASHION = Path(os.environ.get("FASHION_MNIST_DIR", "/usr/share/datasets/fashion-mnist"))
CACHE = Path(__file__).parent / ".cache"
SETS = ("MNIST", "Fashion-MNIST")


def idx(folder, part):
    images, labels = (
        np.frombuffer(
            gzip.decompress((folder / f"{part}-{name}-ubyte.gz").read_bytes()), np.uint8, offset=offset
        )
        for name, offset in (("images-idx3", 16), ("labels-idx1", 8))
    )
    return torch.tensor(images).view(-1, 1, 28, 28) / 255, torch.tensor(labels).long()


def test_set(name):
    """MNIST's test set is read from MNIST_DIR; without it, the 1,000 digits that the demo holds out."""
    if name == "Fashion-MNIST":
        return idx(FASHION, "t10k")
    if "MNIST_DIR" in os.environ:
        return idx(Path(os.environ["MNIST_DIR"]), "t10k")
    return tuple(torch.from_numpy(array[:1000]) for array in demonstration.mnist())


def cnn(name, seed=0):
    """The demo's network, trained as there on 4,000 images."""
    path, model = CACHE / f"{name}-{seed}.pt", digits.build().eval()
    if not path.exists():
        if name == "MNIST":
            images, labels = (torch.from_numpy(array[1000:]) for array in demonstration.mnist())
        else:
            images, labels = (array[:4000] for array in idx(FASHION, "train"))
        CACHE.mkdir(exist_ok=True)
        torch.save(digits.train(images, labels, 10, seed=seed).state_dict(), path)
    model.load_state_dict(torch.load(path))
    return model.requires_grad_(False)
