"""Connections on the inputs, along one direction Z, as their difference A from h's Levi-Civita connection D.

In h's orthonormal frame the dual connection is D - Aᵀ, and the gauge equation is DΘ = ΘA + AᵀΘ. With K the
second fundamental form (∇dN)(Z, ·), DΘ = KᵀGJ + JᵀGK.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple

import torch
from torch import Tensor

from ...geometry import Connection, InputError
from ...geometry.bundles.gauge import SOLUTIONS
from ..compiled.connection import CompiledConnection, compile_connection
from .fibres import Fibre

Linear = Callable[[Tensor], Tensor]
#: The two solutions of the gauge equation, and then the connections that need no construction.
NAMED = (*SOLUTIONS, "levi-civita", "flat")


class Difference(NamedTuple):
    times: Linear
    transposed: Linear


def transposed(linear: Linear, covectors: Tensor) -> Tensor:
    """The transpose of a linear map from a space to itself, by autograd."""
    with torch.enable_grad():
        zero = torch.zeros_like(covectors, requires_grad=True)
        image = linear(zero)
        if not image.requires_grad:
            return zero.detach()
        return torch.autograd.grad(image, zero, covectors, retain_graph=True, materialize_grads=True)[0]


def _one_by_one(function: Linear, vectors: Tensor) -> Tensor:
    return torch.cat([function(one) for one in vectors.split(1, dim=1)], dim=1)


def read_connection(given: Any) -> Any:
    """A name, or a function (points, Z, X) ↦ Γ(Z, X)."""
    given = compile_connection(given) if isinstance(given, Connection) else given
    if isinstance(given, CompiledConnection):
        return lambda points, z, v: torch.einsum(
            "bkij,bi,bj->bk", given.christoffels(points.flatten(1)), z.flatten(1), v.flatten(1)
        ).view_as(v)
    if callable(given) or (isinstance(given, str) and given in NAMED):
        return given
    raise InputError(
        f"The connection {given!r:.60} is unknown; give a Connection, a function (points, Z, X) ↦ Γ(Z, X), "
        f"or one of {', '.join(NAMED)}."
    )


class Along:
    """Derivatives along z, which is one vector an input, in the frame's components."""

    def __init__(self, fibre: Fibre, z: Tensor) -> None:
        self._fibre, self._frame, self._z = fibre, fibre.frame, z
        self._direction = fibre.frame.vector(z)
        self._slope, self._slope_transposed = fibre.at.derivative(self._direction)
        self._curved = not fibre.site.network.input_metric.constant

    @cached_property
    def _graphed_frame(self) -> Any:
        """Only at points that want gradients does a frame keep its symbols differentiable."""
        with torch.enable_grad():
            return self._fibre.site.network.input_metric.at(self._fibre.at.point)

    def input_symbols(self, vectors: Tensor) -> Tensor:
        """Γ(Z, X) of h, on plain vectors, by polarising Γ(v, v)."""

        def length(v: Tensor) -> Tensor:
            return (size := self._frame.norm(v.detach())).where(size > 0, 1)

        def one(v: Tensor) -> Tensor:
            a, b = self._direction / length(self._direction), v / length(v)
            ahead, behind = (self._graphed_frame.christoffels(side)[0] for side in (a + b, a - b))
            return (ahead - behind) / 4 * length(self._direction) * length(v)

        if not self._curved:
            return torch.zeros_like(vectors)
        with torch.enable_grad():
            symbols = _one_by_one(one, vectors)
        return symbols if vectors.requires_grad else symbols.detach()

    def output_symbols(self, u: Tensor) -> Tensor:
        """Γ(JZ, u) of G."""
        return self._fibre.law.christoffels(self._fibre.push(self._z), u)

    def bending(self, a: Tensor) -> Tensor:
        """K a = (∂_Z J) X + Γ_G(JZ, JX) - J Γ_h(Z, X)."""
        vectors = self._frame.vector(a)
        total = self._slope(vectors) + self.output_symbols(self._fibre.push(a))
        return total - self._fibre.at.push(self.input_symbols(vectors)) if self._curved else total

    def bending_transposed(self, w: Tensor) -> Tensor:
        total = self._slope_transposed(w)
        if self._curved:
            total = total - transposed(self.input_symbols, self._fibre.at.pull(w))
        return self._frame.components(total) + self._fibre.pull(transposed(self.output_symbols, w))

    def _halves(self, a: Tensor) -> tuple[Tensor, Tensor]:
        """KᵀGJa/scale and Ka."""
        return self.bending_transposed(self._fibre.law.times(self._fibre.push(a))), self.bending(a)

    def theta_slope(self, a: Tensor) -> Tensor:
        """(D_Z Θ) a/scale."""
        turned, bent = self._halves(a)
        return turned + self._fibre.pull(self._fibre.law.times(bent))

    def difference(self, connection: Any) -> Difference:
        """For what `read_connection` gives."""
        fibre = self._fibre
        if connection == "torsion-free":
            # Θ⁺H⁻¹Γ̃ + (I - P)Γ(h) comes to Γ(h) + J⁺K, in which G's tiny weights never divide.
            return Difference(
                lambda a: fibre.lift(self.bending(a)),
                lambda c: self.bending_transposed(fibre.lift_transposed(c)),
            )
        if connection == "with-torsion":
            return Difference(self._with_torsion, self._with_torsion_transposed)
        if connection == "levi-civita":
            return Difference(torch.zeros_like, torch.zeros_like)

        def times(a: Tensor) -> Tensor:
            vectors = self._frame.vector(a)
            given = 0 if connection == "flat" else _one_by_one(lambda v: self._given(connection, v), vectors)
            return fibre.components(given - self.input_symbols(vectors))

        return Difference(lambda a: times(a).detach(), lambda c: transposed(times, c))

    def _with_torsion(self, a: Tensor) -> Tensor:
        """Θ⁺ (DΘ) (I - P/2) a."""
        turned, bent = self._halves(a - self._fibre.projected(a) / 2)
        return self._fibre.theta_inverse(turned) + self._fibre.lift(bent)

    def _with_torsion_transposed(self, c: Tensor) -> Tensor:
        fibre = self._fibre
        bent = fibre.pull(fibre.law.times(self.bending(fibre.theta_inverse(c))))
        total = self.bending_transposed(fibre.lift_transposed(c)) + bent
        return total - fibre.projected(total) / 2

    def _given(self, function: Callable[..., Any], v: Tensor) -> Tensor:
        shape = self._fibre.at.point.shape
        symbols = function(*(t.reshape(shape) for t in (self._fibre.point, self._direction, v)))
        if not isinstance(symbols, Tensor) or symbols.shape != shape or not symbols.isfinite().all():
            raise InputError(
                f"The connection must return Γ(Z, X) as a finite tensor of shape {tuple(shape)}."
            )
        if v.requires_grad and not symbols.requires_grad and self._acts(function):
            raise InputError("The connection has no gradient in X; write it in torch operations, undetached.")
        return symbols.to(v).reshape(v.shape)

    def _acts(self, function: Callable[..., Any]) -> bool:
        return bool(self._given(function, self._direction.cos() + self._fibre.point.sin()).any())

    def gauge_terms(self, connection: Any, a: Tensor) -> Tensor:
        """(DΘ)a, -ΘAa and -AᵀΘa, each over the scale, stacked. They add up to (∇*Θ - Θ∇)a."""
        times, back = self.difference(connection)
        theta = self._fibre.theta
        return torch.stack([self.theta_slope(a), -theta(times(a)), -back(theta(a))])
