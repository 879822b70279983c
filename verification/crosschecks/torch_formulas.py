"""The tape backend for tensors, through which autograd differentiates a log-density."""

import math
from functools import cached_property, reduce
from typing import Any

import numpy as np
import sympy as sp
import torch

from ...geometry.algebra.calculus import REMAINDERS, partials
from ...geometry.algebra.tape import Operation, operands
from ...numeric.evaluation import scaling
from ...numeric.evaluation.autograd import differentiable
from ...numeric.evaluation.operations import ARITHMETIC, ELEMENTARY, gap
from ...numeric.evaluation.program import Program, stacked


def _piecewise(*parts: torch.Tensor) -> torch.Tensor:
    result = torch.tensor(math.nan, dtype=torch.float64)
    for value, holds in reversed(list(zip(parts[::2], parts[1::2], strict=True))):
        result = torch.where(holds, value, result)
    return result


def _gap(a: torch.Tensor, b: torch.Tensor) -> torch.Tensor:
    return a + b - (a + b).detach() + gap(a, b).detach()


_OPERATIONS: dict[Any, Operation] = {
    **ARITHMETIC,
    **{getattr(sp, name): getattr(torch, name) for name in (*ELEMENTARY, "erf", "erfinv")},
    sp.Piecewise: _piecewise,
    sp.Heaviside: lambda z, _: (1 + torch.sign(z)) / 2,
    sp.Max: lambda *values: reduce(torch.maximum, values),
    sp.Min: lambda *values: reduce(torch.minimum, values),
    sp.loggamma: torch.lgamma,
    scaling.Expm1: torch.expm1,
    scaling.Log1p: torch.log1p,
    scaling.LogErfc: lambda z: torch.special.log_ndtr(-math.sqrt(2) * z) + math.log(2),
    scaling.LogAbsGamma: torch.lgamma,
    scaling.GammaSign: lambda z: torch.where((z < 0) & (z.floor() % 2 == 1), -1.0, 1.0).to(z),
    scaling.Largest: lambda *values: reduce(torch.maximum, values).detach(),
    scaling.Gap: _gap,
    scaling.LogNear: lambda anchor, offset: torch.where(anchor == 1, offset.log1p(), (anchor + offset).log()),
}


class _Borrowed:
    """Functions that torch lacks, evaluated by NumPy. Far out in a tail they may well be NaN."""

    def __init__(self, expressions: list[sp.Expr], symbols: list[sp.Symbol]) -> None:
        self._expressions, self._symbols = expressions, symbols
        self._program = Program([scaling.Scaler().plain(expression) for expression in expressions], symbols)

    @cached_property
    def jacobian(self) -> "_Borrowed":
        return _Borrowed(partials(self._expressions, self._symbols), self._symbols)

    def __call__(self, points: Any) -> Any:
        return np.moveaxis(stacked(self._program(*np.moveaxis(points, -1, 0)), points.shape[:-1]), 0, -1)


def _borrowed(node: sp.Basic) -> Operation:
    parts = operands(node)
    varying = [i for i, part in enumerate(parts) if part.free_symbols]
    if isinstance(node, REMAINDERS):
        function = _Borrowed([node], list(parts))
    else:
        arguments = [sp.Dummy(real=True) if i in varying else part for i, part in enumerate(parts)]
        call = getattr(node, "meaning", node.func)(*arguments)
        function = _Borrowed([call], [arguments[i] for i in varying])

    def operation(*values: torch.Tensor) -> torch.Tensor:
        return differentiable(
            function, torch.stack(torch.broadcast_tensors(*(values[i] for i in varying)), -1)
        )[..., 0]

    return operation


def torch_operation(node: sp.Basic) -> Operation | None:
    """Every value is a float64 tensor."""
    if not node.free_symbols:
        (value,) = Program([node], [])()
        constant = torch.as_tensor(value)
        return lambda *_: constant
    if isinstance(node, sp.Pow) and node.exp.is_Integer:
        return lambda base: base ** int(node.exp)
    return _OPERATIONS.get(node.func) or _borrowed(node)
