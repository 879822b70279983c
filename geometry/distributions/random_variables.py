"""Reads a density, a support and parameters off a `sympy.stats` variable."""

from typing import Any

import sympy as sp

from ..errors import InputError
from ..reading.ranges import Declarations


def describe_random_variable(
    variable: Any, parameters: Declarations | None, constants: Declarations | None
) -> tuple[sp.Expr, dict[str, Any], Declarations]:
    """The first three arguments of `Family`."""
    from sympy.stats.rv import RandomSymbol, SinglePSpace

    if not isinstance(variable, RandomSymbol) or not isinstance(variable.pspace, SinglePSpace):
        raise InputError(
            "Give one univariate sympy.stats variable, such as Gamma('X', k, theta), or type its density."
        )
    distribution = variable.pspace.distribution
    symbols = list(
        dict.fromkeys(s for s in sp.preorder_traversal(sp.Tuple(*distribution.args)) if s.is_Symbol)
    )
    name = next(name for name in ("x", variable.name, "sample") if name not in map(str, symbols))
    x = sp.Symbol(name, real=True)
    if variable.pspace.is_Finite and not getattr(distribution, "is_symbolic", False):
        density = sp.Piecewise(
            *((mass, sp.Eq(x, value)) for value, mass in distribution.dict.items()), (0, True)
        )
        support = "{" + ", ".join(map(str, sorted(distribution.dict))) + "}"
    elif variable.pspace.is_Finite:
        density, support = distribution.pmf(x), f"{{{distribution.low}, ..., {distribution.high}}}"
        density = density.args[0].expr if isinstance(density, sp.Piecewise) else density
    else:
        density, span = distribution.pdf(x), distribution.set
        support = f"{{{span.inf}, ..., {span.sup}}}" if variable.pspace.is_Discrete else (span.inf, span.sup)
    if parameters is None:
        fixed = set(map(str, constants or ()))
        parameters = {s.name: "(0, oo)" if s.is_positive else "R" for s in symbols if s.name not in fixed}
    return density, {name: support}, parameters
