"""A metric's Christoffel symbols and curvature: derived where that is short, and else solved for."""

from collections.abc import Callable
from functools import partial

import numpy as np
import sympy as sp

from ...geometry import AccuracyError, Metric, TooLargeError
from ...geometry.algebra.calculus import partials
from ...geometry.algebra.presentation import size
from ..arrays import Array, in_float64, namespace
from ..evaluation.formulas import Formulas
from ..evaluation.points import Points

# Past these, solving at each point beats deriving.
_DERIVED_DIMENSION = 3
_DERIVED_SIZE = 150
_WORST_CONDITION = 1e6


class LeviCivita:
    """Each method takes points that have been read."""

    def __init__(self, metric: Metric, points: Points) -> None:
        self._metric, self._points, self._n = metric, points, metric.dimension
        short = metric.dimension <= _DERIVED_DIMENSION and size(sp.Tuple(*metric.matrix)) <= _DERIVED_SIZE
        self._closed = metric.closed_form
        self.derives = short and self._closed
        self._jets: dict[int, Formulas] = {}
        self._derived: dict[str, Formulas] = {}

    def entries(self, method: str) -> list[sp.Expr]:
        """The formulas that this method of the metric derives, flat."""
        result = getattr(self._metric, method)()
        return sp.flatten(result.tolist() if hasattr(result, "tolist") else [result])

    def _exactly(self, method: str, points: Array, rank: int, *, strict: bool) -> Array:
        if method not in self._derived:
            self._derived[method] = Formulas(self.entries(method), self._points)
        return self._derived[method](points, strict=strict).reshape((*points.shape[:-1], *(self._n,) * rank))

    def _either_way(
        self,
        method: str,
        solve: Callable[[Array, bool], Array],
        points: Array,
        rank: int,
        *,
        strict: bool = True,
    ) -> Array:
        if self.derives:
            return self._exactly(method, points, rank, strict=strict)
        try:
            return in_float64(lambda _, p: solve(p, strict), points)
        except AccuracyError as failure:
            if not self._closed:
                raise
            try:
                return self._exactly(method, points, rank, strict=strict)
            except TooLargeError:
                raise failure from None

    def inverse(self, points: Array) -> Array:
        return self._either_way("inverse", self._solved_inverse, points, 2)

    def christoffels(self, points: Array, *, strict: bool = True) -> Array:
        return self._either_way("christoffels", self._solved_christoffels, points, 3, strict=strict)

    def scalar_curvature(self, points: Array) -> Array:
        return self._either_way("scalar_curvature", self._solved_scalar_curvature, points, 0)

    def _jet(self, points: Array, order: int, strict: bool) -> list[Array]:
        """The inverse metric, then the metric's derivatives, each with its own indices last."""
        if order not in self._jets:
            entries = level = list(self._metric.matrix)
            for _ in range(order):
                level = partials(level, self._metric.coordinates)
                entries = entries + level
            self._jets[order] = Formulas(
                entries, self._points, self._metric.masses, partial(nearly_singular, n=self._n)
            )
        values, parts = self._jets[order](points, strict=strict), []
        for rank in range(2, order + 3):
            parts.append(values[..., : self._n**rank].reshape(*points.shape[:-1], *(self._n,) * rank))
            values = values[..., self._n**rank :]
        return [namespace(points).linalg.inv(parts[0]), *parts[1:]]

    def _solved_inverse(self, points: Array, strict: bool) -> Array:
        return self._jet(points, 0, strict)[0]

    def _solved_christoffels(self, points: Array, strict: bool) -> Array:
        inverse, slopes = self._jet(points, 1, strict)
        return namespace(points).einsum("...km,...mij->...kij", inverse, first_kind(slopes))

    def _solved_scalar_curvature(self, points: Array, strict: bool) -> Array:
        """gᵃᶜ gᵇᵈ R_abcd, where R_abcd = ½(∂b∂c g_ad + ∂a∂d g_bc) + Γ_m,bc Γᵐ_ad, less the same in d, c."""
        (inverse, slopes, bends), einsum = self._jet(points, 2, strict), namespace(points).einsum
        lowered = first_kind(slopes)
        half = einsum("...adbc->...abcd", bends + einsum("...bcad->...adbc", bends)) / 2
        half = half + einsum(
            "...mbc,...mad->...abcd", lowered, einsum("...mk,...kad->...mad", inverse, lowered)
        )
        ricci = einsum("...abcd,...ac->...bd", half - half.swapaxes(-1, -2), inverse)
        return (ricci * inverse).sum((-1, -2))


def first_kind(slopes: Array) -> Array:
    """Γ_m,ij from slopes[m, i, j] = ∂ⱼ gₘᵢ."""
    return (slopes + slopes.swapaxes(-1, -2) - slopes.swapaxes(-1, -3)) / 2


def nearly_singular(values: Array, n: int) -> Array:
    """Whether a solve would lose too many digits, for the matrices in the first n² columns."""
    matrices = values[:, : n * n].reshape(-1, n, n)
    diagonal = np.sqrt(abs(np.diagonal(matrices, axis1=-2, axis2=-1)))
    lengths = np.where(diagonal > 0, diagonal, np.sqrt(abs(matrices).max(axis=-1)))
    unit = np.nan_to_num(matrices / lengths[:, :, None] / lengths[:, None, :], nan=0, posinf=0, neginf=0)
    return abs(np.linalg.eigvalsh(unit)).min(axis=-1) < 1 / _WORST_CONDITION
