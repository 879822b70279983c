"""Reads the density of a `torch.distributions` class off a trace of its `log_prob`."""

import inspect
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp
import torch
from torch.distributions import Distribution, constraints
from torch.fx.experimental.proxy_tensor import make_fx
from torch.fx.node import map_aggregate

from ..geometry import Family, InputError
from ..geometry.algebra.balls import evaluate
from ..geometry.algebra.calculus import exponential
from ..geometry.algebra.domain import Domain, Point
from ..geometry.algebra.signs import sign_of
from ..geometry.reading.formulas import read_formula
from ..geometry.reading.names import spelling
from ..geometry.reading.ranges import declare, names_in

_GUARD = 1e-6  # a clamp this close to 0 or 1 only guards against rounding


def _number(value: Any) -> Any:
    return read_formula(value, {}) if type(value) in (int, float) else value


def _clamp(z: sp.Expr, low: sp.Expr | None = None, high: sp.Expr | None = None) -> sp.Expr:
    z = z if low is None or 0 < low < _GUARD else sp.Max(z, low)
    return z if high is None or 0 < 1 - high < _GUARD or high > 1e30 else sp.Min(z, high)


def _where(condition: Any, then: sp.Expr, otherwise: sp.Expr) -> sp.Expr:
    return sp.Piecewise((then, condition), (otherwise, True))


def _softplus(z: sp.Expr, *_: Any) -> sp.Expr:
    return sp.log(1 + sp.exp(z))


_SAME = "alias clone detach expand lift_fresh_copy reshape squeeze unsqueeze view"
_NAMED = "exp log sqrt sin cos tan sinh cosh tanh atan asinh erf erfc digamma sign"
_OPERATIONS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(_SAME.split(), lambda z, *_, **__: z),
    **{name: getattr(sp, name) for name in _NAMED.split()},
    **{name: getattr(operator, name) for name in ("neg", "pow", "abs", "lt", "le", "gt", "ge")},
    "mul": lambda a, b: a * b if isinstance(a, sp.Expr) else sp.And(a, b),
    "add": lambda a, b, alpha=1: a + alpha * b,
    "sub": lambda a, b, alpha=1: a - alpha * b,
    "rsub": lambda a, b, alpha=1: b - alpha * a,
    "div": operator.truediv,
    "reciprocal": lambda z: 1 / z,
    "rsqrt": lambda z: 1 / sp.sqrt(z),
    "log1p": lambda z: sp.log(1 + z),
    "expm1": lambda z: sp.exp(z) - 1,
    "lgamma": lambda z: sp.log(sp.gamma(z)),
    "xlogy": lambda a, b: a * sp.log(b),
    "special_xlog1py": lambda a, b: a * sp.log(1 + b),
    "sigmoid": lambda z: 1 / (1 + sp.exp(-z)),
    "softplus": _softplus,
    "log_sigmoid_forward": lambda z: [-_softplus(-z), None],
    "binary_cross_entropy_with_logits": lambda z, x, *_: _softplus(z) - x * z,
    "special_log_ndtr": lambda z: sp.log(sp.erfc(-z / sp.sqrt(2)) / 2),
    "i0": lambda z: sp.besseli(0, z),
    "special_i0e": lambda z: sp.besseli(0, z) * sp.exp(-abs(z)),
    "clamp": _clamp,
    "clamp_min": _clamp,
    "where": _where,
    "masked_fill": lambda z, condition, value: _where(condition, value, z),
    "index_put": lambda z, conditions, value: _where(conditions[0], value, z),
    "maximum": lambda a, b: sp.Max(a, b) if isinstance(a, sp.Expr) else sp.Or(a, b),
    "minimum": sp.Min,
    "_to_copy": lambda z, dtype=None, **_: (
        z if isinstance(z, sp.Expr | list) else _where(z, sp.S.One, sp.S.Zero)
    ),
    "logical_and": sp.And,
    "logical_or": sp.Or,
    "eq": sp.Eq,
    "ne": sp.Ne,
    "bitwise_and": sp.And,
    "bitwise_or": sp.Or,
    "zeros_like": lambda *_, **__: sp.S.Zero,
    "new_ones": lambda *_, **__: sp.S.One,
    "ones_like": lambda *_, **__: sp.S.One,
    "full_like": lambda _, value, **__: value,
    "scalar_tensor": lambda value, **_: value,
    "stack": lambda parts, *_: list(parts),
    "select": lambda parts, _, index: parts[index] if isinstance(parts, list) else parts,
    "sum": lambda parts, *_, **__: sp.Add(*parts) if isinstance(parts, list) else parts,
    "getitem": operator.getitem,
}


def _applied(name: str, *arguments: Any, **keywords: Any) -> Any:
    """A list stands for a short last axis, such as the two components of a beta's Dirichlet."""
    if name not in _OPERATIONS:
        raise InputError(
            f"log_prob uses the operation '{name}', which has no formula here; type the density instead."
        )
    lists = [
        a
        for a in arguments
        if isinstance(a, list) and a and isinstance(a[0], sp.Basic) and name not in _SAME.split()
    ]
    if lists and name not in ("stack", "select", "sum", "getitem", "index_put"):
        return [
            _applied(name, *(a[i] if isinstance(a, list) else a for a in arguments))
            for i in range(len(lists[0]))
        ]
    return _OPERATIONS[name](*arguments, **keywords)


def _traced(function: Callable[..., torch.Tensor], symbols: Sequence[sp.Symbol]) -> sp.Expr:
    try:
        module = make_fx(function)(*(torch.full((1,), 0.5, dtype=torch.float64) for _ in symbols))
    except (RuntimeError, ValueError, IndexError) as error:
        cause = str(error).splitlines()[0]
        raise InputError(
            f"log_prob cannot be traced on scalars ({cause:.120}); type the density instead."
        ) from error
    values: dict[Any, Any] = dict(zip(module.graph.nodes, symbols, strict=False))
    for node in list(module.graph.nodes)[len(symbols) :]:
        arguments, keywords = map_aggregate(
            (node.args, node.kwargs), lambda a: values[a] if isinstance(a, torch.fx.Node) else _number(a)
        )
        if node.op == "get_attr":
            values[node] = _number(getattr(module, node.target).item())
        elif node.op == "call_function":
            values[node] = _applied(
                node.target.__name__.partition(".")[0].rstrip("_"), *arguments, **keywords
            )
        else:
            return arguments[0]
    raise AssertionError("a trace ends with its output")


def _one_branch(formula: sp.Expr, x: sp.Symbol, point: Point) -> sp.Expr:
    """Decide each case on the parameters as at `point`: most are there for rounding's sake."""

    def decided(node: sp.Basic) -> sp.Basic:
        values = evaluate(node.args, point)
        if isinstance(node, sp.Abs):
            return node.args[0] * (1 if values[0] >= 0 else -1)
        return (
            node.func(*values)
            if isinstance(node, sp.Rel)
            else node.args[values.index(float(node.func(*values)))]
        )

    return formula.replace(
        lambda node: isinstance(node, sp.Abs | sp.Max | sp.Min | sp.Rel) and not node.has(x), decided
    )


def _agrees(
    formula: sp.Expr, log_prob: Callable[..., torch.Tensor], symbols: Sequence[sp.Symbol], scope: Domain
) -> bool:
    for point in (*scope.samples(8), *scope.samples(24, wide=True)):
        actual = float(log_prob(*torch.tensor([float(point[s]) for s in symbols], dtype=torch.float64)))
        if abs(actual) < 20 and not math.isclose(evaluate([formula], point)[0], actual, abs_tol=1e-6):
            return False
    return True


def _range(constraint: Any, name: str, counts: Sequence[str]) -> str:
    low, high = (
        getattr(constraint, f"{side}_bound", default) for side, default in (("lower", "-oo"), ("upper", "oo"))
    )
    if constraint is constraints.boolean:
        return "{0, 1}"
    if constraint.is_discrete and isinstance(high, torch.Tensor) and len(counts) == 1:
        high = counts[0]
    known = (
        constraint is constraints.real
        or hasattr(constraint, "lower_bound")
        or hasattr(constraint, "upper_bound")
    )
    if not known or isinstance(low, torch.Tensor) or isinstance(high, torch.Tensor):
        raise InputError(f"The range of {name} is not a fixed interval of scalars; type the density instead.")
    return f"{{{low}, ..., {high}}}" if constraint.is_discrete else f"({low}, {high})"


def family_of(distribution: Any) -> Family:
    """The family of a class with a scalar sample. Its coordinates are the constructor's arguments.

    `logits` gives way to `probs`, and whole-number arguments such as `total_count` become constants.

    >>> family_of(torch.distributions.Gamma).fisher().matrix[1, 1]
    concentration/rate**2
    """
    validating = Distribution._validate_args
    # Validation looks at values, which a trace does not have.
    Distribution.set_default_validate_args(False)
    try:
        return _family_of(distribution)
    finally:
        Distribution.set_default_validate_args(validating)


def _family_of(distribution: Any) -> Family:
    limits = distribution.arg_constraints
    if not isinstance(limits, dict):
        raise InputError(f"{distribution.__name__}'s ranges depend on each other; type the density instead.")
    names = [
        n
        for n in inspect.signature(distribution).parameters
        if n in limits and (n != "logits" or "probs" not in limits)
    ]
    counts = [
        name for name in names if not constraints.is_dependent(limits[name]) and limits[name].is_discrete
    ]
    ranges = {name: _range(limits[name], name, ()) for name in names}
    constants = {name: ranges.pop(name).replace("{0,", "{1,") for name in counts}

    def build(*values: torch.Tensor) -> Any:
        return distribution(**dict(zip(names, values, strict=True)))

    support = _range(build(*torch.full((len(names),), 0.5)).support, "the sample", counts)
    if issubclass(distribution, torch.distributions.VonMises):
        raise InputError("VonMises' log_prob is only a polynomial approximation; use families.von_mises().")
    fixed = declare(constants)
    scope = fixed + declare({**ranges, "x": support}, fixed)
    symbols = [names_in(scope)[spelling(name)] for name in ("x", *names)]

    def log_prob(x: torch.Tensor, *values: torch.Tensor) -> torch.Tensor:
        return build(*values).log_prob(x)

    traced = _traced(log_prob, symbols)
    # Tests that x is in the support always pass.
    sides = {test: sign_of(test.lhs - test.rhs, scope) for test in traced.atoms(sp.Lt, sp.Le, sp.Gt, sp.Ge)}
    traced = traced.xreplace(
        {test: test.func(side, 0) for test, side in sides.items() if side and "{" not in support}
    )
    for formula in (_one_branch(traced, symbols[0], next(scope.samples(1))), traced):
        density = exponential(read_formula(formula, names_in(scope)))
        if _agrees(sp.log(density, evaluate=False), log_prob, symbols, scope):
            return Family(density, support, ranges, constants)
    raise InputError(
        f"The trace of {distribution.__name__}.log_prob does not reproduce it; type the density instead."
    )
