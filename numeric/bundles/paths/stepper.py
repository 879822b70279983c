"""Dormand and Prince's Runge-Kutta pair on tensors, with an adaptive step for each row."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from scipy.integrate import RK45
from torch import Tensor

_MOST_STEPS = 2_000

#: (times, states, the rates at the step's start) ↦ rates, which are NaN where there are none.
Rate = Callable[[Tensor, Tensor, Tensor], Tensor]


class Marched(NamedTuple):
    """The last state and its rate, the time reached, and the first vector at each of the `marks`."""

    state: Tensor
    rate: Tensor
    time: Tensor
    path: Tensor


def march(
    rate: Rate,
    state: Tensor,
    first: Tensor,
    excess: Callable[[Tensor, Tensor], Tensor],
    shortest: float,
    marks: int = 0,
) -> Marched:
    """From time 0 to 1, or until a row's steps must be shorter than `shortest`.

    States are (batch, vectors, size) and times (batch, 1, 1). `excess(error, state)` is the error as a share
    of what is allowed, asked just after the rate at that state. The marks are evenly spaced in time.
    """
    time, size = torch.zeros_like(state[:, :1, :1]), torch.ones_like(state[:, :1, :1])
    path, wanted = state[:, :1].repeat(1, marks, 1), torch.linspace(0, 1, marks, dtype=state.dtype).to(state)
    for _ in range(_MOST_STEPS):
        going = (time < 1) & (size >= shortest) & first.isfinite().all(dim=(1, 2), keepdim=True)
        if not going.any():
            break
        step, rates = size.minimum(1 - time).where(going, 0), first.nan_to_num()[None]
        sound, end = going, state
        for share, weights in zip([*RK45.C[1:], 1], [*RK45.A[1:], RK45.B], strict=True):
            end = state + step * sound * torch.tensordot(state.new_tensor(weights[: len(rates)]), rates, 1)
            found = rate(time + share * step, end, rates[0])
            sound = sound & found.isfinite().all(dim=(1, 2), keepdim=True)
            rates = torch.cat([rates, found.where(sound, 0)[None]])
        error = excess(step * torch.tensordot(state.new_tensor(RK45.E), rates, 1), end).where(
            sound, torch.inf
        )
        good = going & (error <= 1)
        if marks:
            powers = ((wanted[:, None] - time) / step).clamp(0, 1) ** torch.arange(1, 5).to(state)
            between = state[:, :1] + step * (powers @ state.new_tensor(RK45.P).T) @ rates[:, :, 0].transpose(
                0, 1
            )
            path = between.where(good & (wanted[:, None] > time), path)
        time = (time + step).where(size < 1 - time, 1).where(good, time)
        state, first = end.where(good, state), rates[-1].where(good, first)
        size = (step * (0.9 * error.nan_to_num(torch.inf) ** -0.2).clamp(0.25, 4)).where(going, size)
    return Marched(state, first, time, path)
