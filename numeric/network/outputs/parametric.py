"""Regression heads: outputs that are the parameters of a family, or the coordinates of any metric."""

from functools import cached_property
from typing import Any

import torch
from torch import Tensor
from torch.autograd.functional import jvp

from ....geometry import InputError
from ... import vmf
from ...compiled.metric import CompiledMetric
from .law import Law

# On a matrix of unit diagonal, an eigenvalue or squared pivot below this is rounding error.
_NULL = 1e-13


class _Varying(Law):
    """A metric that depends on the parameters, given as `_times_at(points, u)`."""

    def _times_at(self, points: Tensor, u: Tensor) -> Tensor:
        raise NotImplementedError

    def times(self, u: Tensor) -> Tensor:
        return self._weighted(self._times_at(self._scores, self._split(u)))

    def slope_times(self, u: Tensor) -> Tensor:
        u = self._split(u)
        _, slope = jvp(lambda points: self._times_at(points, u), self._scores, u[:, 0], u.requires_grad)
        return self._weighted(slope)  # type: ignore


class Compiled(_Varying):
    """Any compiled metric. One that came from no family has half the squared distance for its KL."""

    def __init__(self, metric: CompiledMetric, scores: Tensor, weights: Tensor) -> None:
        super().__init__(scores, weights)
        self._metric = metric
        try:
            self._matrices = metric.metric_matrix(self._scores)
        except InputError as error:
            raise InputError(
                f"The model's output is not a point ({', '.join(map(str, metric.coordinates))}): {error} "
                "A last layer such as the compiled metric's from_unconstrained keeps it in range."
            ) from None
        if not self._matrices.isfinite().all():
            raise InputError(
                "The metric is infinite at the model's output; keep the output where it is finite."
            )

    def _times_at(self, points: Tensor, u: Tensor) -> Tensor:
        matrices = self._matrices if points is self._scores else self._metric.metric_matrix(points)
        return _each(matrices, u)

    @cached_property
    def _root(self) -> Tensor:
        """Lᵀ at each position. Scaling to a unit diagonal keeps coordinates of very different sizes."""
        diagonal = self._matrices.diagonal(dim1=2, dim2=3).abs()
        lengths = diagonal.where(diagonal > 0, 1).sqrt()[..., None]
        unit = self._matrices / lengths / lengths.mT
        lower, failed = torch.linalg.cholesky_ex(unit)
        if not failed.any() and lower.diagonal(dim1=2, dim2=3).square().min() > _NULL:
            return lengths * lower
        values, vectors = torch.linalg.eigh(unit)
        if values.min() < -1e4 * _NULL:
            raise InputError("The metric is not positive at the model's output; give a Riemannian one.")
        return lengths * vectors * values.where(values > _NULL, 0).sqrt()[:, :, None]

    def root_transposed(self, w: Tensor) -> Tensor:
        return self._weighted(_each(self._root, self._split(w)))

    @cached_property
    def _symbols(self) -> Tensor:
        return self._metric.christoffels(self._scores)

    def christoffels(self, u: Tensor, v: Tensor) -> Tensor:
        along = torch.einsum("bpkij,bpi->bpkj", self._symbols, self._split(u)[:, 0])
        return _each(along, self._split(v)).flatten(2)

    def _kl_each(self, scores: Tensor) -> Tensor:
        if self._metric.source.origin is None:
            return self._metric.squared_dist(self._scores, scores) / 2
        return self._metric.kl(self._scores, scores)


def _each(matrices: Tensor, vectors: Tensor) -> Tensor:
    return torch.einsum("bpij,bmpj->bmpi", matrices, vectors)


class Directional(_Varying):
    """Von Mises-Fisher in η = κμ, in any dimension: G = A′ μμᵀ + (A/κ)(I - μμᵀ)."""

    def _times_at(self, points: Tensor, u: Tensor, power: float = 1) -> Tensor:
        kappa, mu = _polar(points[:, None])
        n = points.shape[-1]
        along, across = vmf.concentration_information(n, kappa), vmf.mean_resultant(n, kappa) / kappa
        radial = mu * (mu * u).sum(dim=3, keepdim=True)
        return along**power * radial + across**power * (u - radial)

    def root_transposed(self, w: Tensor) -> Tensor:
        return self._weighted(self._times_at(self._scores, self._split(w), 0.5))

    def christoffels(self, u: Tensor, v: Tensor) -> Tensor:
        """½ G⁻¹ (D_u G) v, as in any exponential family's natural parameters."""
        u, v = self._split(u), self._split(v)
        slope: Any = jvp(lambda points: self._times_at(points, v), self._scores, u[:, 0], v.requires_grad)[1]
        return self._times_at(self._scores, slope, -1).flatten(2) / 2

    def _kl_each(self, scores: Tensor) -> Tensor:
        (kappa, mu), (other, nu) = _polar(self._scores), _polar(scores)
        return vmf.kl(scores.shape[-1], kappa[..., 0], other[..., 0], (mu * nu).sum(dim=2))


def _polar(points: Tensor) -> tuple[Tensor, Tensor]:
    kappa = (points.square().sum(dim=-1, keepdim=True) + 1e-200).sqrt()
    return kappa, points / kappa
