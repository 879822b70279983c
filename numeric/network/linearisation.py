"""The pulled-back metric Θ = JᵀGJ on one chunk of inputs, held as its thin factor."""

from functools import cached_property

import torch
from torch import Tensor

from ...geometry import InputError
from .categorical import Categorical
from .chunking import Logits, Plan, joined, with_fast_layers

# Below this many rounding errors of gap, the top eigenvector is not determined.
_LEAST_GAP = 64
_FAINT = 1e-7


class Linearisation:
    """One forward pass and classes - 1 backward passes, run as the plan says, for k eigenpairs.

    With `keep_graph`, every result can be differentiated by x.
    """

    def __init__(self, logits: Logits, x: Tensor, plan: Plan, k: int, *, keep_graph: bool) -> None:
        self._logits, self._k, self._keep_graph = logits, k, keep_graph
        self._x = x if keep_graph else x.detach().clone().requires_grad_()
        scores = with_fast_layers(logits, self._x) if plan.fast_layers and not keep_graph else logits(self._x)
        self.order = scores.detach().argsort(dim=1, descending=True, stable=True)
        self._y = self._margins(scores)
        self._values = self._y if keep_graph else self._y.detach()
        self.output = Categorical(self._values)
        self._jacobian = self._rows(scores, plan.passes_together(*self._y.shape))
        if not self._jacobian.detach().sum().isfinite():
            raise InputError(
                "The model's gradient holds NaN or infinity; look for a root or norm taken at zero."
            )

    def _margins(self, scores: Tensor) -> Tensor:
        ranked = scores.gather(1, self.order)
        return ranked[:, 1:] - ranked[:, :1]

    def _rows(self, scores: Tensor, together: int) -> Tensor:
        """∂y/∂x in float64, as (batch, classes - 1, inputs)."""

        def pulled(seed: Tensor) -> Tensor:
            (gradient,) = torch.autograd.grad(
                scores, self._x, seed, retain_graph=True, create_graph=self._keep_graph, allow_unused=True
            )
            if gradient is None:
                raise InputError(
                    "The model's output has no gradient in its input; remove any detach or no_grad."
                )
            return gradient

        identity = torch.eye(scores.shape[1], dtype=scores.dtype, device=scores.device)
        seeds = identity[self.order.T[1:]] - identity[self.order[:, 0]]
        return joined(pulled, seeds, together).flatten(2).double()

    @cached_property
    def _decomposition(self) -> tuple[Tensor, Tensor, Tensor]:
        """The eigenvalues and eigenvectors of M Mᵀ, descending, and M itself, where Θ = scale × MᵀM.

        M's rows fall off in size, which lets its SVD find even the tiny eigenvalues that eigh loses.
        """
        factor = self.output.root() @ self._jacobian
        if factor.shape[1] > factor.shape[2]:
            factor = torch.linalg.qr(factor).R
        values, vectors = torch.linalg.eigh(-factor @ factor.mT)
        values = values.clamp(max=0).abs()
        faint = values[:, : self._k][:, -1] < _FAINT * values[:, 0]
        if faint.any():
            _, singular, right = torch.linalg.svd(factor[faint].mT, full_matrices=False)
            values, vectors = values.index_put((faint,), singular**2), vectors.index_put((faint,), right.mT)
        return values, vectors, factor

    def eigenvalues(self) -> Tensor:
        return self._decomposition[0][:, : self._k] * self.output.scale[:, None]

    def eigenvectors(self) -> Tensor:
        """Unit vectors as (batch, k, *input shape), each with its largest component positive."""
        _, vectors, factor = self._decomposition
        # Orthonormalising also completes the basis where the rank runs out.
        vectors = torch.linalg.qr((vectors[..., : self._k].mT @ factor).mT).Q.mT
        signs = vectors.gather(2, vectors.abs().argmax(dim=2, keepdim=True)).sign()
        return (vectors * signs).unflatten(2, self._x.shape[1:])

    def gap(self) -> Tensor:
        """(λ₁ - λ₂)/λ₁, which is 0 where Θ vanishes."""
        values = self._decomposition[0]
        second = values[:, 1] if values.shape[1] > 1 else 0
        return torch.where(values[:, 0] > 0, 1 - second / values[:, 0], 0)

    def boundary_distance(self) -> Tensor:
        """min over c of (z_top - z_c)/‖∇(z_top - z_c)‖."""
        return torch.where(self._values == 0, 0, -self._values / self._jacobian.norm(dim=2)).amin(dim=1)

    def rotation_rate(self) -> Tensor:
        """‖(λ₁ - Θ)⁺ (D_v Θ) v‖, where (D_v Θ) v = (D_v J)ᵀ G J v + Jᵀ (D_v G) J v + Jᵀ G (D_v J) v."""
        values, vectors, factor = self._decomposition
        v = self.eigenvectors()[:, 0].flatten(1)
        u = _apply(self._jacobian, v)
        turning, bending = self._second_derivatives(v, self.output.times(u), u)
        push = turning + _apply(self._jacobian.mT, self.output.slope_times(u) + self.output.times(bending))
        # Off v, (λ₁ - Θ)⁻¹ = (1 + Mᵀ (λ₁ - M Mᵀ)⁻¹ M)/λ₁, which covers Θ's kernel too.
        others = vectors[..., 1:]
        shares = _apply(others.mT, _apply(factor, push)) / (values[:, :1] - values[:, 1:])
        turn = push - v * (push * v).sum(dim=1, keepdim=True) + _apply(factor.mT, _apply(others, shares))
        rate = turn.norm(dim=1) / values[:, 0]
        return torch.where(self.gap() > _LEAST_GAP * torch.finfo(self._x.dtype).eps, rate, torch.nan)

    def _second_derivatives(self, v: Tensor, w: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
        """(D_v J)ᵀ w and (D_v J) v, by reverse mode alone, which more layers support than forward mode."""
        x, y = self._x, self._y
        if self._keep_graph:
            # v and w depend on the first x, and must be held fixed here.
            x = x.clone()
            y = self._margins(self._logits(x))
        v, w = v.to(x.dtype).reshape(x.shape), w.to(y.dtype).clone().requires_grad_()
        try:
            (pulled,) = _gradients(y, [x], w, create_graph=True)
            turning, pushed = _gradients(pulled, [x, w], v, create_graph=True)
            (bending,) = _gradients(turning, [w], v, create_graph=self._keep_graph)
        except RuntimeError as error:
            raise _no_second_derivative(str(error).splitlines()[0]) from error
        # A backward pass that leaves the graph drops its second derivative silently, but J v shows it.
        slack = torch.finfo(x.dtype).eps ** 0.4 * self._jacobian.flatten(1).norm(dim=1)
        if ((pushed - u).norm(dim=1) > slack).any():
            raise _no_second_derivative("a backward pass is not differentiable")
        return (turning if self._keep_graph else turning.detach()).flatten(1).double(), bending.double()


def _apply(matrices: Tensor, vectors: Tensor) -> Tensor:
    return (matrices @ vectors[..., None])[..., 0]


def _gradients(
    output: Tensor, inputs: list[Tensor], seed: Tensor, *, create_graph: bool
) -> tuple[Tensor, ...]:
    if not output.requires_grad:
        return tuple(map(torch.zeros_like, inputs))
    return torch.autograd.grad(
        output, inputs, seed, retain_graph=True, create_graph=create_graph, materialize_grads=True
    )


def _no_second_derivative(cause: str) -> InputError:
    return InputError(
        f"The rotation rate needs second derivatives, which the model lacks ({cause}); "
        "write that layer with ordinary torch operations."
    )
