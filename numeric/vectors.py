"""Small operations on tensors of vectors, as (batch, vectors, size)."""

import torch
from torch import Tensor

_PLAIN_LOOP_PRODUCTS = 400


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(dim=2, keepdim=True)


def product(a: Tensor, b: Tensor) -> Tensor:
    """a @ b. For tiny matrices on a CPU, torch takes a plain loop that is five times slower than NumPy."""
    tiny = a.shape[1] * a.shape[2] * b.shape[2] < _PLAIN_LOOP_PRODUCTS
    if tiny and a.is_cpu and not (a.requires_grad or b.requires_grad):
        return torch.from_numpy(a.numpy() @ b.numpy())
    return a @ b


def ratio(a: Tensor | float, b: Tensor) -> Tensor:
    """a/b, or 0 where the size b is 0."""
    return (a / b).where(b > 0, 0)


def unit_rows(rows: Tensor) -> Tensor:
    return torch.nn.functional.normalize(rows, dim=-1, eps=torch.finfo(rows.dtype).tiny)


def identity(size: int, like: Tensor) -> Tensor:
    """The float64 unit vectors, for each row of `like`."""
    return torch.eye(size, dtype=torch.float64, device=like.device).expand(len(like), -1, -1)


def noise(shape: tuple[int, ...], like: Tensor, seed: int) -> Tensor:
    """Normal draws that are the same in every chunk and on every device."""
    generator = torch.Generator().manual_seed(seed)
    return torch.randn(shape, generator=generator, dtype=torch.float32, device="cpu").to(like)
