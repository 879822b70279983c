"""How Θ's eigenvalues and eigenspaces change from point to point."""

from collections.abc import Callable

import torch
from torch import Tensor

from ..network.local.metric import LEAST_GAP
from ..vectors import noise, ratio
from .connections import Along
from .fibres import Fibre

# Brackets in the kernel vanish together or not at all, so a few random vectors stand for a wide basis.
_KERNEL_VECTORS = 4


def _apart(fibre: Fibre) -> Tensor:
    """Whether each eigenvalue in F stands clear of the next one."""
    roots = fibre.singular[0]
    return -roots.diff(append=torch.zeros_like(roots[:, :1])) > LEAST_GAP * fibre.at.rounding * roots[:, :1]


def eigenvalue_gradients(fibre: Fibre, k: int) -> Tensor:
    """Z(λ) = 2 G(Je, K(Z, e)), and K is symmetric. NaN where an eigenvalue is repeated, unless it is 0."""
    units = fibre.singular[1][:, :k]
    rows = [
        2 * Along(fibre, unit).bending_transposed(fibre.outputs.lowered(fibre.push(unit)))
        for unit in units.split(1, dim=1)
    ]
    apart = _apart(fibre)
    simple = apart & torch.nn.functional.pad(apart[:, :-1], (1, 0), value=True)
    null = fibre.svd[1][:, :k, None] == 0
    return torch.cat(rows, dim=1).where(simple[:, :k, None], torch.nan).where(~null, 0)


def frobenius_defect(fibre: Fibre, which: str | int) -> Tensor:
    """√Σ ‖[eᵢ, eⱼ]⊥‖² over the pairs of an orthonormal frame of the kernel, of F or of `which` directions."""
    if which == "kernel":
        draws = noise((min(_KERNEL_VECTORS, fibre.frame.dimension), fibre.frame.dimension), fibre.point, 4)
        _, sizes, units = torch.linalg.svd(draws - fibre.projected(draws), full_matrices=False)
        units = units * (sizes > 1e-6)[..., None]
        return _brackets(fibre, units, lambda along: -fibre.lift(along.bending(units)))
    horizontal = _brackets(fibre, fibre.horizontal, lambda along: _out_of_f(fibre, along, fibre.horizontal))
    if isinstance(which, str) or which >= fibre.rank.max():
        return horizontal
    roots, vectors = fibre.singular
    units, others = vectors[:, :which], vectors[:, which:]
    resolvent = ratio(1, roots[:, :which, None] ** 2 - roots[:, None, which:] ** 2)

    def leaving(along: Along) -> Tensor:
        within = (fibre.projected(along.theta_slope(units)) @ others.mT * resolvent) @ others
        return within + _out_of_f(fibre, along, units)

    leading = _brackets(fibre, units, leaving).where(_apart(fibre)[:, which - 1], torch.nan)
    return leading.where(which < fibre.rank, horizontal)


def _out_of_f(fibre: Fibre, along: Along, units: Tensor) -> Tensor:
    """The part of D_Z e in the kernel, for a field e in F."""
    turned = along.bending_transposed(fibre.lift_transposed(units))
    return turned - fibre.projected(turned)


def _brackets(fibre: Fibre, units: Tensor, leaving: Callable[[Along], Tensor]) -> Tensor:
    """`leaving` gives the part of each unit's derivative that is outside their span."""
    turns = torch.stack([leaving(Along(fibre, unit)) for unit in units.split(1, dim=1)], dim=1)
    return (turns - turns.transpose(1, 2)).flatten(1).norm(dim=1) / 2**0.5
