"""One forward pass, kept for any number of products with its Jacobian J."""

from collections.abc import Callable
from functools import cache, cached_property
from typing import Any

import torch
from torch import Tensor

from ....geometry import InputError
from ...vectors import noise
from ..models.chunk import Chunk
from ..models.plan import Plan

# Products of smaller seeds would be denormal in float32, which slows a pass many times over.
_NEGLIGIBLE = 1e-30


class MissingDerivative(InputError):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"This needs second derivatives, which the model lacks ({cause}); "
            "write that layer with ordinary torch operations."
        )


class Linearisation:
    """J = ∂y/∂x, from the flat point x to the coordinates y of the output's law.

    Everything uses reverse mode alone, which more layers support than forward mode. Vectors are float64
    (batch, vectors, size). With `keep_graph`, every result can be differentiated by the point.
    """

    def __init__(self, chunk: Chunk, point: Tensor, plan: Plan, *, keep_graph: bool = False) -> None:
        self._chunk, self._plan, self.keep_graph = chunk, plan, keep_graph
        self.point = point if keep_graph and point.requires_grad else point.detach().clone().requires_grad_()
        self._scores = chunk.scores(self.point) if keep_graph else plan.scores(chunk, self.point)
        self.law = chunk.law(self._scores if keep_graph else self._scores.detach())
        self._checked = False
        self.rounding = torch.finfo(self.point.dtype).eps

    def _seeds(self, w: Tensor) -> Tensor:
        if self._scores.dtype == torch.float32 and not self.keep_graph:
            return self.law.seeds(torch.nn.functional.hardshrink(w.float(), _NEGLIGIBLE))
        return self.law.seeds(w.to(self._scores.dtype))

    def _shaped(self, v: Tensor) -> Tensor:
        return v.to(self.point.dtype).unflatten(2, self.point.shape[1:])

    def pull(self, w: Tensor) -> Tensor:
        """Jᵀ w."""

        def backward(seed: Tensor) -> Tensor:
            (gradient,) = torch.autograd.grad(
                self._scores,
                self.point,
                seed,
                retain_graph=True,
                create_graph=self.keep_graph,
                allow_unused=True,
            )
            if gradient is None:
                raise self._chunk.no_gradient()
            return gradient

        pulled = self._plan.each(backward, self._seeds(w)).flatten(2).double()
        if not pulled.detach().sum().isfinite():
            raise InputError(
                "The model's gradient holds NaN or infinity; look for a root or norm taken at zero."
            )
        return pulled

    @cached_property
    def _transpose(self) -> tuple[Tensor, Tensor]:
        """A random seed and the graph of its backward pass. That is linear in the seed, with transpose J."""
        seed = noise(self._scores.shape[1:], self._scores, 0).expand_as(self._scores).clone().requires_grad_()
        with torch.enable_grad():
            return seed, gradients(self._scores, [self.point], seed, create_graph=True)[0]

    def push(self, v: Tensor) -> Tensor:
        """J v, at the cost of a forward pass with no nonlinearity to evaluate."""
        (seed, pulled), v = self._transpose, self._shaped(v)
        pushed = self._plan.each(
            lambda one: gradients(pulled, [seed], one, create_graph=self.keep_graph)[0], v
        )
        if not self._checked:
            require_adjoint(seed, pushed, pulled, v)
            self._checked = bool(v.any())
        return self.law.coordinates(pushed)

    def derivative(self, v: Tensor) -> tuple[Callable[[Tensor], Tensor], Callable[[Tensor], Tensor]]:
        """u ↦ (D_v J) u and w ↦ (D_v J)ᵀ w, for one v an input and any number of u or w."""
        (seed, pulled), v = self._transpose, self._shaped(v)[:, 0]

        @cache
        def by(leaf: Tensor) -> Tensor:
            return gradients(pulled, [leaf], v, create_graph=True)[0]

        def back(first: Tensor, then: Tensor, seeds: Tensor) -> Tensor:
            output = by(first)
            return self._plan.each(lambda one: gradients(output, [then], one, create_graph=False)[0], seeds)

        return (
            lambda u: self.law.coordinates(back(self.point, seed, self._shaped(u))),
            lambda w: back(seed, self.point, self._seeds(w)).flatten(2).double(),
        )

    def second_derivatives(self, v: Tensor, w: Tensor) -> tuple[Tensor, Tensor]:
        """(D_v J)ᵀ w and (D_v J) v, for one v and w an input."""
        x, scores = self.point, self._scores
        if self.keep_graph:
            # v and w depend on the first x, and must be held fixed here.
            x = x.clone()
            scores = self._chunk.scores(x)
        v, seed = self._shaped(v)[:, 0], self._seeds(w)[:, 0].clone().requires_grad_()
        (pulled,) = gradients(scores, [x], seed, create_graph=True)
        turning, pushed = gradients(pulled, [x, seed], v, create_graph=True)
        require_adjoint(seed, pushed[:, None], pulled, v[:, None])
        (bending,) = gradients(turning, [seed], v, create_graph=self.keep_graph)
        turning = turning if self.keep_graph else turning.detach()
        return turning.flatten(1)[:, None].double(), self.law.coordinates(bending[:, None])


def gradients(output: Any, inputs: list[Tensor], seed: Any, *, create_graph: bool) -> tuple[Tensor, ...]:
    if isinstance(output, Tensor) and not output.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    try:
        return torch.autograd.grad(
            output, inputs, seed, retain_graph=True, create_graph=create_graph, materialize_grads=True
        )
    except RuntimeError as error:
        if isinstance(error, torch.OutOfMemoryError) or torch._C._are_functorch_transforms_active():
            raise
        raise MissingDerivative(str(error).splitlines()[0]) from error


@torch.no_grad()
def require_adjoint(seed: Tensor, pushed: Tensor, pulled: Tensor, v: Tensor) -> None:
    """A backward pass that leaves the graph drops its derivative silently; ⟨w, Jv⟩ ≠ ⟨Jᵀw, v⟩ shows it."""
    seed, pushed, pulled, v = (
        seed.flatten(1)[:, None],
        pushed.flatten(2),
        pulled.flatten(1)[:, None],
        v.flatten(2),
    )
    after, before = seed * pushed, pulled * v
    slack = 1e-4 * (after.abs().sum(dim=2) + before.abs().sum(dim=2))
    if not ((after.sum(dim=2) - before.sum(dim=2)).abs() <= slack + _NEGLIGIBLE).all():
        raise MissingDerivative("a backward pass is not differentiable")
