"""The Fisher metric from its definition: scores by torch autograd, integrated by quadrature.

Nothing here is derived symbolically, so it can judge what is.
"""

from collections.abc import Sequence
from itertools import combinations_with_replacement, permutations

import numpy as np
import sympy as sp
import torch

from ...geometry.algebra.tape import Tape
from ...geometry.integration.engine import Law
from ...numeric.arrays import Array
from ...numeric.evaluation.program import Span, stacked
from ...numeric.evaluation.scaling import ANCHOR, OFFSET, Scaler
from .torch_formulas import torch_operation


class AutogradFisher:
    """Integrates p and p (∂ᵢl + ∂ⱼl)² over the last variable, then over each one before it.

    Unlike p ∂ᵢl ∂ⱼl these are positive, so no inner integral cancels to mere noise. With `order` 3, it
    integrates p ∂ᵢl ∂ⱼl ∂ₖl as it stands, which suits one variable.
    """

    def __init__(self, law: Law, order: int = 2) -> None:
        self._law = law
        self._indices = np.array(list(combinations_with_replacement(range(len(law.coordinates)), order))).T
        self._count = 1 + len(self._indices[0])
        inputs = [*law.domain.symbols, *law.sample.symbols]
        log_density = Scaler(inputs[-1]).logarithm(law.weight)
        self._tape = Tape([log_density], [*inputs[:-1], ANCHOR, OFFSET], torch_operation)
        self._spans = [
            Span(
                [law.weight] if symbol == inputs[-1] else [],
                sp.Tuple(symbol, span.low, span.high),
                inputs[: inputs.index(symbol)],
                discrete=span.integer,
            )
            for symbol, span in law.sample.entries
        ]

    def __call__(self, inputs: Array) -> tuple[Array, Array]:
        """The mass and the tensor at each row of constants and coordinates; NaN where unresolved."""
        with np.errstate(all="ignore"):
            mass, *entries = self.total(list(inputs.T), 0)
        tensor = np.empty((len(inputs), *[len(self._law.coordinates)] * len(self._indices)))
        for index in permutations(self._indices):
            tensor[:, *index] = np.transpose(entries)
        if tensor.ndim > 3:
            return mass, tensor
        squares = np.diagonal(tensor, axis1=1, axis2=2) / 4
        return mass, (tensor - squares[:, :, None] - squares[:, None, :]) / 2

    def total(self, columns: Sequence[Array], depth: int) -> Array:
        """The integrals over the variables from the depth-th on."""
        integrands, size = _Integrands(self, columns, depth), len(columns[0])
        if points := self._law.sample.entries[depth][1].points:
            return integrands.values(
                np.arange(size), np.array([[float(p) for p in points]]), np.zeros((1, 1))
            ).sum(-1)
        return self._spans[depth].total(integrands, self._count, columns, size)

    def is_innermost(self, depth: int) -> bool:
        return depth == len(self._spans) - 1

    def log_density(self, inputs: Array) -> Array:
        with torch.no_grad():
            return self._tape(*torch.from_numpy(inputs))[0].numpy()

    def terms(self, inputs: Array) -> Array:
        """Each node has its own copy of the coordinates, so one backward pass gives every node's score."""
        with torch.inference_mode(False), torch.enable_grad():
            tensors = list(torch.from_numpy(inputs))
            first = len(self._law.domain.symbols) - len(self._law.coordinates)
            leaves = [tensor.requires_grad_() for tensor in tensors[first : len(self._law.domain.symbols)]]
            log_density = self._tape(*tensors)[0] + 0 * sum(leaves)
            scores = torch.stack(torch.autograd.grad(log_density.sum(), leaves)).numpy()
        density = np.exp(log_density.detach().numpy())
        factors = scores[self._indices]
        moments = factors.sum(axis=0) ** 2 if len(factors) == 2 else factors.prod(axis=0)
        products = np.concatenate([density[None], density * moments])
        return np.where(density == 0, 0, products)


class _Integrands:
    def __init__(self, fisher: AutogradFisher, columns: Sequence[Array], depth: int) -> None:
        self._fisher, self._columns, self._depth = fisher, columns, depth

    def _inputs(self, points: Array, *nodes: Array) -> Array:
        parts = [*(column[points, None] for column in self._columns), *nodes]
        return stacked(parts, np.broadcast_shapes(*(part.shape for part in parts)))

    def values(self, points: Array, anchor: Array, offset: Array) -> Array:
        if self._fisher.is_innermost(self._depth):
            return self._fisher.terms(self._inputs(points, anchor, offset))
        inputs = self._inputs(points, anchor + offset)
        totals = self._fisher.total(list(inputs.reshape(len(inputs), -1)), self._depth + 1)
        return totals.reshape(len(totals), *inputs.shape[1:])

    def log_density(self, points: Array, anchor: Array, offset: Array) -> Array:
        inputs = self._inputs(points, anchor, offset)
        return (
            self._fisher.log_density(inputs)
            if self._fisher.is_innermost(self._depth)
            else np.zeros(inputs.shape[1:])
        )

    def noise(self, points: Array, anchor: Array, offset: Array) -> float:
        return 0.0
