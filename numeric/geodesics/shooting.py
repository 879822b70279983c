"""Geodesics from a point and a velocity, with vectors carried along: an adaptive step for each row."""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.integrate import DOP853

from ..arrays import Array, applied, detached, is_tensor, like, namespace
from ..evaluation.points import Points
from .failures import OnFailure, leaves_domain, settled

_TOLERANCE = 1e-10
_SHORTEST_STEP = 1e-11
_MOST_STEPS = 2_000
_ROUNDING = 1e-15

Symbols = Callable[..., Array]


def _step(
    state: Array, size: Array, symbols: Symbols, at_start: Array
) -> tuple[list[Array], list[Array], Array]:
    """A Runge-Kutta step of (rows, [point, velocity, *carried], n): its stages, their rates, its end."""
    xp = namespace(state)
    stages, rates = [], []
    for weights in DOP853.A:
        stage = state + size * sum(w * rate for w, rate in zip(weights.tolist(), rates, strict=False) if w)
        along = applied((symbols(stage[:, 0]) if stages else at_start).swapaxes(-1, -2), stage[:, None, 1])
        stages.append(stage)
        rates.append(xp.concatenate([stage[:, 1:2], -applied(along[:, None], stage[:, 1:])], axis=1))
    return (
        stages,
        rates,
        state + size * sum(w * rate for w, rate in zip(DOP853.B.tolist(), rates, strict=True) if w),
    )


class Shooter:
    """Solves θ̈ᵏ = -Γᵏᵢⱼ θ̇ⁱ θ̇ʲ and Ẋᵏ = -Γᵏᵢⱼ θ̇ⁱ Xʲ. `symbols(points, strict=False)` is NaN where it fails."""

    def __init__(self, symbols: Symbols, points: Points) -> None:
        self._symbols, self._points = symbols, points

    def __call__(self, point: Array, velocity: Array, carried: list[Array], on_failure: OnFailure) -> Array:
        """The state at t = 1, as (..., [point, velocity, *carried], n)."""
        xp = namespace(point)
        shaped = xp.stack([point, velocity, *carried], -2)
        state = shaped.reshape(-1, *shaped.shape[-2:])
        with np.errstate(all="ignore"):
            end, times, sizes = self._adapt(detached(state).copy())
        if is_tensor(state) and state.requires_grad:
            # Autograd gets the accepted steps alone, again.
            state = state.nan_to_num()
            for size in sizes * (times == 1):
                state = _step(
                    state, like(size[:, None, None], state), self._symbols, self._symbols(state[:, 0])
                )[2]
        else:
            state = like(end, state)
        failed = (times < 1).reshape(point.shape[:-1])
        return settled(state.reshape(shaped.shape), failed, on_failure, lambda row: leaves_domain(times[row]))

    def _adapt(self, state: Array) -> tuple[Array, Array, Array]:
        """The last state, the time that each row reached, and the step sizes as (steps, rows)."""
        times, sizes, history = np.zeros(len(state)), np.full(len(state), 0.25), []
        active, lenient = np.arange(len(state)), partial(self._symbols, strict=False)
        while len(active) and len(history) < _MOST_STEPS:
            start, size = state[active], np.minimum(sizes[active], 1 - times[active])
            at_start = lenient(start[:, 0])
            stages, rates, end = _step(start, size[:, None, None], lenient, at_start)
            error = self._error(np.array(stages), np.array(rates), size[:, None, None], at_start)
            # A step must not pass over a point where the path only touches an edge.
            room = self._points.room(np.array([*stages, end])[:, :, 0])
            error = np.where((room >= room[0] / 4).all(axis=(0, 2)) & ~np.isnan(error), error, np.inf)
            accepted = active[error <= 1]
            history.append(np.bincount(accepted, size[error <= 1], len(state)))
            state[accepted] = end[error <= 1]
            times[accepted] = np.where(
                sizes[accepted] >= 1 - times[accepted], 1, times[accepted] + sizes[accepted]
            )
            sizes[active] = size * np.clip(0.85 * error ** (-1 / 8), 0.3, 4)
            # No shorter step helps where the path's own start has no acceleration.
            sizes[active] *= np.isfinite(rates[0]).all(axis=(1, 2))
            active = active[(times[active] < 1) & (sizes[active] > _SHORTEST_STEP * times[active] + 1e-200)]
        return state, times, np.array(history)

    def _error(self, stages: Array, rates: Array, size: Array, at_start: Array) -> Array:
        """Each row's error as a share of what is allowed, which follows each component's own size."""
        fifth, third = (size * np.tensordot(weights[:-1], rates, 1) for weights in (DOP853.E5, DOP853.E3))
        error = fifth**2 / np.sqrt(fifth**2 + 0.01 * third**2 + 1e-300)
        sizes = abs(stages).max(axis=0)
        # Rounding in the terms of an acceleration is all that a component which should be zero holds.
        along = applied(abs(at_start).swapaxes(-1, -2), sizes[:, None, 1])
        noise = 1e3 * _ROUNDING * size * applied(along[:, None], sizes[:, 1:])
        vectors = _TOLERANCE * sizes[:, 1:] + noise
        point = size * vectors[:, :1] + _ROUNDING * sizes[:, :1]
        return (error / (np.concatenate([point, vectors], axis=1) + 1e-300)).max(axis=(1, 2))
