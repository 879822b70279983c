"""Solving and taking limits along a chain of functions in which the variable occurs once."""

import sympy as sp

from .calculus import kinks
from .domain import Domain
from .field import tidy
from .signs import sign_of

_INVERSES = {sp.exp: sp.log, sp.log: sp.exp, sp.asinh: sp.sinh, sp.sinh: sp.asinh}


def _inner(chain: sp.Expr, variable: sp.Symbol) -> sp.Expr:
    return next(argument for argument in chain.args if argument.has(variable))


def preimages(chain: sp.Expr, variable: sp.Symbol, value: sp.Expr) -> list[sp.Expr] | None:
    """Every candidate solution of chain = value, the principal one first; None if that is not known.

    >>> x = sp.Symbol("x")
    >>> preimages((x - 1) ** 2, x, sp.S(4))
    [3, -1]
    """
    if chain == variable:
        return [value]
    if chain.count(variable) != 1:
        slope = chain.diff(variable) if chain.is_polynomial(variable) else variable
        linear = slope != 0 and not slope.has(variable)
        return [(value - chain.xreplace({variable: 0})) / slope] if linear else None
    inner = _inner(chain, variable)
    if chain.is_Add or chain.is_Mul:
        rest = chain.func(*(argument for argument in chain.args if argument is not inner))
        values = [value - rest if chain.is_Add else value / rest]
    elif isinstance(chain, sp.Pow) and inner is chain.base:
        values = [sign * value ** (1 / chain.exp) for sign in ((1, -1) if chain.exp.is_even else (1,))]
    elif isinstance(chain, sp.Pow):
        values = [sp.log(value) / sp.log(chain.base)]
    elif isinstance(chain, sp.Abs):
        values = [value, -value]
    elif chain.func in _INVERSES:
        values = [_INVERSES[chain.func](value)]
    else:
        return None
    branches = [preimages(inner, variable, branch) for branch in dict.fromkeys(values)]
    if None in branches:
        return None
    return [
        root
        for found in branches
        for root in found or ()
        if not root.has(sp.I, sp.zoo, sp.nan, sp.oo, -sp.oo)
    ]


def limit_at(chain: sp.Expr, variable: sp.Symbol, end: sp.Expr, domain: Domain) -> sp.Expr:
    """The chain's limit as the variable tends to `end`, where every base is positive. NaN if unknown."""
    if chain == variable:
        return end
    inner = _inner(chain, variable)
    limit = limit_at(inner, variable, end, domain)
    if isinstance(chain, sp.Pow) and inner is not chain.base:
        return limit_at(sp.exp(inner * sp.log(chain.base), evaluate=False), variable, end, domain)
    if isinstance(chain, sp.Pow) and limit in (0, sp.oo):
        sign = sign_of(chain.exp, domain)
        return limit if sign == 1 else sp.nan if sign is None else sp.oo if limit == 0 else sp.S.Zero
    if isinstance(chain, sp.log) and limit == 0:
        return -sp.oo
    if limit in (sp.oo, -sp.oo) and (chain.is_Add or chain.is_Mul):
        return limit if chain.is_Add else limit * (sign_of(chain / inner, domain) or sp.nan)
    value = chain.func(*(limit if argument is inner else argument for argument in chain.args))
    return value if value.has(sp.oo, -sp.oo, sp.nan, sp.zoo) else tidy(value, domain)


def landmarks(expression: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """Places where quadrature should cut: kinks, and zeros of inner terms such as x - μ."""
    edges = [*kinks(expression, variable), *(s for s in expression.atoms(sp.Add) if s.has(variable))]
    roots = {root for edge in edges for root in preimages(edge, variable, sp.S.Zero) or ()}
    free = expression.free_symbols
    return sorted((root for root in roots if root.free_symbols <= free), key=sp.default_sort_key)
