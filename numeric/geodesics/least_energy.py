"""Shortest paths in unconstrained coordinates, by Newton's method on their energy, a batch at a time.

A path is the straight line plus integrated Legendre polynomials. Its energy ½∫ w |u̇|² has geodesics as
minima for any weight w. With w = 1/|u̇| of the straight line, they are run through at a speed that suits
the coordinates, so few polynomials are needed even where the metric changes by orders of magnitude.
"""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from ..arrays import Array

# (..., n) ↦ the metric (..., n, n) and its slopes (..., n, n, n), with the derivative's index last.
Jet = Callable[[Array], tuple[Array, Array]]

_SIZES = (6, 12, 24, 48, 96, 192, 384)
_MOST_UNKNOWNS = 1_200
_MOST_ITERATIONS = 120
_CHUNK_ENTRIES = 1 << 19
_LEAST_DAMPING = 1e-3


class Basis(NamedTuple):
    """Functions of time as (Gauss nodes, functions): 1 - t, t, then those that vanish at both ends."""

    times: Array
    weights: Array
    values: Array
    rates: Array
    #: Products of two of them as (functions², 3 × nodes): values by values, values by rates, rates by rates.
    products: Array | None


def functions_at(times: Array, size: int) -> tuple[Array, Array]:
    """The functions and their rates."""
    polynomials, k = legendre.legvander(2 * times - 1, size + 1), np.arange(1, size + 1)
    bubbles = (polynomials[..., 2:] - polynomials[..., :-2]) / (2 * np.sqrt(2 * k + 1))
    one = np.ones((*times.shape, 1))
    values = np.concatenate([1 - times[..., None], times[..., None], bubbles], axis=-1)
    return values, np.concatenate([-one, one, polynomials[..., 1:-1] * np.sqrt(2 * k + 1)], axis=-1)


@cache
def basis(size: int) -> Basis:
    nodes, weights = legendre.leggauss(size + size // 3 + 4)
    values, rates = functions_at((nodes + 1) / 2, size)
    pairs = ((values, values), (values, rates), (rates, rates))
    products = (
        np.vstack([np.einsum("qa,qb->qab", *pair).reshape(len(nodes), -1) for pair in pairs])
        if size <= 48
        else None
    )
    return Basis((nodes + 1) / 2, weights / 2, values, rates, products)


class Energy:
    """The energy of paths with `coefficients` (rows, functions, n), scaled to be ½ length² at its minimum."""

    def __init__(self, jet: Jet, coefficients: Array, weights: Array) -> None:
        self._jet, self._basis, self._weights = jet, basis(coefficients.shape[1] - 2), weights
        self._places = self._basis.values @ coefficients
        # The ends are subtracted first, so that a short path keeps its digits.
        self._velocities = (
            coefficients[:, 1:2] - coefficients[:, :1] + self._basis.rates[:, 2:] @ coefficients[:, 2:]
        )
        self._metric, slopes = jet(self._places)
        self._momenta = np.einsum("rqij,rqj->rqi", self._metric, self._velocities)
        self._turning, self._forces = self._contracted(slopes)
        self._coefficients = coefficients
        self._squared_speeds = np.einsum("rqi,rqi->rq", self._momenta, self._velocities)
        self.value = (weights * self._squared_speeds).sum(axis=1) / 2

    def _contracted(self, slopes: Array) -> tuple[Array, Array]:
        turning = np.einsum("...ijk,...j->...ki", slopes, self._velocities)
        return turning, np.einsum("...ki,...i->...k", turning, self._velocities) / 2

    def truncation_error(self) -> Array:
        """The larger of two relative errors in the energy that more functions could remove."""
        # On a geodesic, the speed is exactly inverse to the weight.
        constant = self._squared_speeds * (self._weights / self._basis.weights) ** 2
        tail = self._basis.rates[:, -2:] @ self._coefficients[:, -2:]
        in_tail = np.einsum("rq,rqij,rqi,rqj->r", self._weights, self._metric, tail, tail)
        total = 2 * self.value + 1e-300
        return np.maximum((np.ptp(constant, axis=1) / total / 8) ** 2, in_tail / total)

    def gradient(self) -> Array:
        weights = self._weights[..., None]
        return self._basis.values.T @ (weights * self._forces) + self._basis.rates.T @ (
            weights * self._momenta
        )

    def hessian(self, damping: Array, *, precise: bool = False) -> Array:
        """As (rows, functions × n, functions × n). `damping` adds that much of the part that is positive."""
        rows, _, n = self._places.shape
        # Second derivatives of the metric are differences, over a small part of the path's own extent.
        steps = (1e-4 if precise else 1e-6) * np.clip(np.ptp(self._places, axis=1, keepdims=True), 1e-2, None)
        shifts = np.eye(n)[:, None, None] * steps
        ahead = self._contracted(self._jet(self._places + shifts)[1])[1]
        behind = self._contracted(self._jet(self._places - shifts)[1])[1] if precise else self._forces
        bending = np.moveaxis(ahead - behind, 0, -1) / ((1 + precise) * steps[..., None, :])
        # Each block is halved, since the transpose is added at the end.
        blocks = (bending / 2, self._turning, self._metric * (1 + damping[:, None, None, None]) / 2)
        blocks = [
            (block * self._weights[..., None, None]).reshape(rows, -1, n * n).swapaxes(1, 2)
            for block in blocks
        ]
        values, rates, products = self._basis[2:]
        if products is not None:
            half = np.concatenate(blocks, axis=2).reshape(rows * n * n, -1) @ products
        else:
            pairs = zip((values, values, rates), blocks, (values, rates, rates), strict=True)
            half = sum(left.T @ (block[..., None] * right) for left, block, right in pairs)
        count = values.shape[1]
        half = (
            np.reshape(half, (rows, n, n, count, count)).transpose(0, 3, 1, 4, 2).reshape(rows, count * n, -1)
        )
        return half + half.swapaxes(1, 2)


class Paths(NamedTuple):
    """Solutions with the same number of functions. `weights` holds w times the quadrature's weights."""

    rows: Array
    coefficients: Array
    weights: Array

    def at(self, shares: Array) -> Array:
        """The points at these shares (times,) of each path's length, as (rows, times, n)."""
        nodes = basis(self.coefficients.shape[1] - 2)
        speeds = legendre.legfit(2 * nodes.times - 1, (nodes.weights / self.weights).T, len(nodes.times) - 1)
        travelled = legendre.legint(speeds, lbnd=-1, scl=0.5)[..., None]
        times = np.full((len(self.rows), len(shares)), 0.5)
        for halving in range(2, 54):
            times -= np.sign(legendre.legval(2 * times - 1, travelled, tensor=False) - shares) / 2**halving
        times = np.where((shares == 0) | (shares == 1), shares, times)
        return functions_at(times, nodes.values.shape[1] - 2)[0] @ self.coefficients


def _weights(jet: Jet, ends: Array, size: int) -> Array:
    nodes = basis(size)
    change = ends[:, 1] - ends[:, 0]
    direction = change / abs(change).max(axis=1, keepdims=True)
    direction[~change.any(axis=1)] = 1
    speeds = np.sqrt(np.einsum("rqij,ri,rj->rq", jet(nodes.values[:, :2] @ ends)[0], direction, direction))
    return nodes.weights / speeds * (speeds @ nodes.weights)[:, None]


def solve_each(matrices: Array, right: Array) -> Array:
    """A linear solve in which a singular matrix spoils only its own row."""
    try:
        return np.linalg.solve(matrices, right)
    except np.linalg.LinAlgError:
        if len(matrices) == 1:
            return np.full_like(right, np.nan)
        return np.concatenate(
            [
                solve_each(*half)
                for half in zip(np.array_split(matrices, 2), np.array_split(right, 2), strict=True)
            ]
        )


def _are_positive(matrices: Array) -> Array:
    try:
        np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        return np.linalg.eigvalsh(matrices)[:, 0] > 0
    return np.ones(len(matrices), bool)


def _minimise(jet: Jet, coefficients: Array, weights: Array, tolerance: float) -> Array:
    """Improve the coefficients in place. Returns each row's `truncation_error`, or infinity if unsettled."""
    rows, _, n = coefficients.shape
    active, damping = np.arange(rows), np.zeros(rows)
    errors, energy = np.full(rows, np.inf), Energy(jet, coefficients, weights)
    for _ in range(_MOST_ITERATIONS):
        gradient = energy.gradient().reshape(len(active), -1)[:, 2 * n :]
        hessian = energy.hessian(damping[active])[:, 2 * n :, 2 * n :]
        step = -solve_each(hessian, gradient[..., None])[..., 0]
        gain = -(step * gradient).sum(axis=1)
        trial = coefficients[active]
        trial[:, 2:] += step.reshape(len(active), -1, n)
        after = Energy(jet, trial, weights[active])
        # Newton's next step would be the square of this one, so a small one is the last.
        last = (abs(gain) <= tolerance * energy.value) & (damping[active] == 0) & np.isfinite(after.value)
        better = last | ((gain > 0) & (after.value < energy.value - gain / 100))
        coefficients[active[better]] = trial[better]
        # A symmetric start can sit on a geodesic that is not even locally shortest.
        for row in np.flatnonzero(last)[~_are_positive(hessian[last])]:
            coefficients[active[row], 2:] += 0.1 * np.linalg.eigh(hessian[row])[1][:, 0].reshape(-1, n)
            last[row] = better[row] = False
        eased = np.where(damping[active] > 8 * _LEAST_DAMPING, damping[active] / 8, 0)
        damping[active] = np.where(better, eased, np.maximum(4 * damping[active], 0.25))
        if last.any():
            errors[active[last]] = after.truncation_error()[last]
        going = ~last & (damping[active] < 1e12) & np.isfinite(energy.value)
        if not going.any():
            break
        active = active[going]
        energy = after if better.all() and going.all() else Energy(jet, coefficients[active], weights[active])
    return errors


def shortest_paths(jet: Jet, ends: Array, tolerance: float) -> list[Paths]:
    """Paths between `ends` (rows, 2, n), whose squared lengths have about this relative error.

    A row that did not converge is in none of them.
    """
    found, rows, coefficients, earlier = [], np.arange(len(ends)), ends, np.inf
    for size in (size for size in _SIZES if size * ends.shape[2] <= _MOST_UNKNOWNS):
        coefficients = np.pad(coefficients, ((0, 0), (0, size + 2 - coefficients.shape[1]), (0, 0)))
        weights = _weights(jet, ends[rows], size)
        chunk = max(_CHUNK_ENTRIES // coefficients[0].size ** 2, 1)
        # The first size only finds the way; stopping early there saves the most iterations.
        stop = np.sqrt(tolerance) if size > _SIZES[0] else 1e-3
        outcomes = [
            _minimise(jet, coefficients[i : i + chunk], weights[i : i + chunk], stop)
            for i in range(0, len(rows), chunk)
        ]
        errors = np.concatenate(outcomes)
        good = (errors <= tolerance) & (size > _SIZES[0])
        found += [Paths(rows[good], coefficients[good], weights[good])] * bool(good.any())
        # A path that runs into an edge only gets worse with more functions.
        hopeful = ~good & np.isfinite(weights).all(axis=1) & ((errors <= earlier) | (size <= _SIZES[3]))
        rows, coefficients, earlier = rows[hopeful], coefficients[hopeful], errors[hopeful]
        if not len(rows):
            break
    return found
