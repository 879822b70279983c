"""Neurons whose inputs are points of a manifold."""

import math
from collections.abc import Callable
from numbers import Integral
from typing import Any

import torch
from torch import Tensor, nn

from ..geometry import InputError
from .compiled.metric import CompiledMetric
from .network.arguments import bounded, finite
from .network.outputs.heads import compiled

# Beyond this, an unconstrained value would round to an end of its range.
_FARTHEST = 30.0
# θ/sin θ = Σ aₖ (1 - cos θ)ᵏ, which the closed form cannot give near θ = 0, or its derivatives at all.
_SERIES = [math.prod(j / (2 * j + 1) for j in range(1, k + 1)) for k in range(12)]
_NEAR = 0.1


class ManifoldNeurons(nn.Module):
    """σ(α(log_q x)) for each of `units` neurons, with a base point q and a covector α at q to train.

    `manifold` is a metric, compiled or not, or a family; points are then its coordinates. Or it is "sphere",
    and points are directions in R^`dimension`. `points` gives the first base points, as (units, coordinates).
    The parameters are unconstrained, so any optimiser keeps q on the manifold.

    >>> layer = ManifoldNeurons("sphere", 1, nn.Identity(), dimension=3, points=[[0.0, 0, 1]])
    >>> east = layer.covectors().detach()
    >>> round(float(layer(east).detach() / east.norm()), 5)  # a quarter turn from the pole
    1.5708
    """

    def __init__(
        self,
        manifold: Any,
        units: int,
        activation: Callable[[Tensor], Tensor] = torch.tanh,
        *,
        dimension: int | None = None,
        points: Any = None,
    ) -> None:
        super().__init__()
        spherical = isinstance(manifold, str) and manifold == "sphere"
        self.metric, self.activation = None if spherical else compiled(manifold), activation
        if not spherical and self.metric is None:
            raise InputError(
                f'The manifold {manifold!r:.60} is unknown; give a Metric, a family or "sphere".'
            )
        if self.metric is not None and dimension not in (None, self.metric.dimension):
            raise InputError(f"The metric has {self.metric.dimension} coordinate(s); leave dimension out.")
        size = dimension if self.metric is None else self.metric.dimension
        if not isinstance(size, Integral) or size < 1 + spherical:
            raise InputError("A sphere needs the number of its points' components, as in dimension=3.")
        shape = (bounded(units, "units"), int(size))
        self.free_points = nn.Parameter(self._first_points(shape, points).to(torch.get_default_dtype()))
        self.free_covectors = nn.Parameter(torch.randn(shape) / shape[1] ** 0.5)

    def _first_points(self, shape: tuple[int, int], points: Any) -> Tensor:
        if points is None:
            return _directions(torch.randn(shape)) if self.metric is None else torch.randn(shape) / 2
        points = finite(points, "The base points")
        if points.shape != shape:
            raise InputError(f"The base points have shape {tuple(points.shape)}; give shape {shape}.")
        return _directions(points) if self.metric is None else self.metric.to_unconstrained(points)

    def extra_repr(self) -> str:
        return f"{self.metric or 'sphere'}, units={len(self.free_points)}"

    def base_points(self) -> Tensor:
        """Each q. A metric's are in float64, which keeps them clear of the ends of its ranges."""
        if self.metric is None:
            return _directions(self.free_points)
        free, spans = self.free_points.double(), self.metric.source.parameters.ranges.values()
        open_ended = [span.periodic or (span.low.is_infinite and span.high.is_infinite) for span in spans]
        reach = free.new_tensor([torch.inf if unbounded else _FARTHEST for unbounded in open_ended])
        return self.metric.from_unconstrained(free.clamp(-reach, reach))

    def covectors(self) -> Tensor:
        """Each α. Its parameters are its components in an orthonormal frame, or a vector made tangent."""
        return self._covectors(self.base_points())

    def _covectors(self, q: Tensor) -> Tensor:
        free = self.free_covectors.to(q)
        if self.metric is None:
            return free - q * (q * free).sum(dim=1, keepdim=True)
        return (torch.linalg.cholesky(self.metric.metric_matrix(q)) @ free[..., None])[..., 0]

    def forward(self, x: Tensor) -> Tensor:
        """(..., coordinates) ↦ (..., units)."""
        if not isinstance(x, Tensor) or not x.is_floating_point():
            raise InputError("The points are not a tensor of floats; give one.")
        q = self.base_points()
        if x.shape[-1:] != q.shape[1:]:
            raise InputError(f"The points have shape {tuple(x.shape)}; give them as (..., {q.shape[1]}).")
        if self.metric is not None:
            logarithms = _logarithm(self.metric, x[..., None, :].double(), q)
            return self.activation((logarithms * self._covectors(q)).sum(dim=-1).to(x.dtype))
        x = _directions(x)
        return self.activation(_stretch(x @ q.T) * (x @ self._covectors(q).T))


def _logarithm(metric: CompiledMetric, x: Tensor, q: Tensor) -> Tensor:
    wanted = torch.is_grad_enabled() and (x.requires_grad or q.requires_grad)
    return _Logarithm.apply(metric, *torch.broadcast_tensors(x, q)) if wanted else metric.log(x, q)  # type: ignore


class _Logarithm(torch.autograd.Function):
    """log_q x. The solver has its first derivatives, and those up to the third come from exp_q v = x."""

    @staticmethod
    def forward(ctx: Any, metric: CompiledMetric, x: Tensor, q: Tensor) -> Tensor:
        ctx.save_for_backward(x, q)
        with torch.enable_grad():
            ctx.metric, ctx.ends = metric, [end.detach().requires_grad_() for end in (x, q)]
            ctx.solved = metric.log(ctx.ends[0], ctx.ends[1])
        return ctx.solved.detach()

    @staticmethod
    def backward(ctx: Any, *seeds: Tensor) -> tuple[Any, ...]:
        if not torch.is_grad_enabled():
            return None, *torch.autograd.grad(ctx.solved, ctx.ends, seeds, retain_graph=True)
        x, q = (
            end.view_as(end) if end.requires_grad else end.detach().requires_grad_()
            for end in ctx.saved_tensors
        )
        v = ctx.solved.detach().requires_grad_()
        reached = ctx.metric.exp(v, q.detach()).unbind(-1)
        rows = [torch.autograd.grad(part.sum(), v, retain_graph=True)[0] for part in reached]
        inverse, v = torch.stack(rows, dim=-2).inverse(), v.detach()
        # Each of Newton's steps leaves the value as it is, and makes one more order of derivatives right.
        for _ in range(3):
            miss = ctx.metric.exp(v, q) - x
            v = v - (inverse @ (miss - miss.detach())[..., None])[..., 0]
        return None, *torch.autograd.grad(v, (x, q), seeds, create_graph=True)


def _directions(vectors: Tensor) -> Tensor:
    lengths = vectors.norm(dim=-1, keepdim=True)
    if not torch._C._are_functorch_transforms_active() and (lengths == 0).any():
        raise InputError("A point is zero, so it has no direction on the sphere; remove it.")
    return vectors / lengths


def _stretch(cosine: Tensor) -> Tensor:
    """θ/sin θ, for log_q x = (θ/sin θ)(x - q cos θ). Opposite q, with no logarithm, it stays finite."""
    near, series = cosine > 1 - _NEAR, torch.zeros_like(cosine)
    gap = (1 - cosine).clamp(max=_NEAR)
    for coefficient in reversed(_SERIES):
        series = series * gap + coefficient
    far = cosine.where(~near, 0).clamp(min=torch.finfo(cosine.dtype).eps - 1)
    return series.where(near, far.acos() / ((1 - far) * (1 + far)).sqrt())
