"""Shortest paths where g̃ jumps, as a ReLU decoder's does, and a solver that needs its slopes cannot go.

The divergence between neighbouring points is continuous even there, so their sum is minimised instead.
"""

import math

import torch
from torch import Tensor

from ...network.batches import Site

_LEAST_CHORDS = 64
_MOST_ITERATIONS = 400


def by_chords(site: Site, row: int, ends: Tensor, metric: Tensor, steps: int) -> Tensor:
    """(points, n) between `ends` (2, n), a multiple of `steps` chords apart. `metric` is a typical g̃."""
    chords = steps * math.ceil(_LEAST_CHORDS / steps)
    site, times = (
        site.taken(torch.full((chords + 1,), row)),
        torch.linspace(0, 1, chords + 1).to(ends)[:, None],
    )
    line, change = ends[0] + times * (ends[1] - ends[0]), ends[1] - ends[0]
    # In these waves and units, the energy of a constant metric would have the identity for its Hessian.
    orders = torch.arange(1, chords).to(ends)
    waves = (math.pi * times * orders).sin() * math.sqrt(2) / (math.pi * orders)
    waves[-1] = 0
    size = (change @ metric @ change).sqrt()
    units, bends = size * torch.linalg.cholesky(metric).inverse(), ends.new_zeros(chords - 1, len(change))
    optimiser = torch.optim.LBFGS(
        [bends.requires_grad_()],
        max_iter=_MOST_ITERATIONS,
        tolerance_change=1e-8,
        line_search_fn="strong_wolfe",
    )

    def energy() -> Tensor:
        scores = site.scores((line + waves @ bends @ units)[:, None])
        law = site.chunk.law(scores)
        total = (
            (law.kl(scores.roll(-1, 0))[:-1] + law.kl(scores.roll(1, 0))[1:]).sum() * chords / (2 * size**2)
        )
        (bends.grad,) = torch.autograd.grad(total, bends)
        return total.detach()

    optimiser.step(energy)
    return (line + waves @ bends @ units).detach()
