"""Derivatives of integrands, by SymPy's own rules and not the engine's."""

from functools import lru_cache

import sympy as sp

from ...geometry.algebra.calculus import ORDER_DERIVATIVES, OrderDerivative


class _Modulus(sp.Function):
    """|z| for real z, where SymPy would bring in re(z) and im(z)."""

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return _Sign(self.args[0])


class _Sign(sp.Function):
    def fdiff(self, argindex: int = 1) -> sp.Expr:
        return sp.S.Zero


@lru_cache(maxsize=1 << 12)
def differentiated(formula: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """∂formula/∂symbol wherever the formula is smooth."""
    if not formula.has(symbol):
        return sp.S.Zero
    formula = formula.replace(sp.Abs, _Modulus).replace(sp.sign, _Sign)
    formula = formula.replace(sp.lowergamma, lambda a, z: sp.gamma(a) - sp.uppergamma(a, z))
    # SymPy has no rule for a derivative in a function's order.
    ordered = {
        call: ORDER_DERIVATIVES[call.func](0, *(*call.args, sp.S.One)[:2], evaluate=False)
        for call in formula.atoms(*ORDER_DERIVATIVES)
        if call.args[0].has(symbol)
    }
    slope = formula.xreplace(ordered).diff(symbol)
    slope = slope.xreplace({call: call.func(*call.args) for call in slope.atoms(OrderDerivative)})
    return (
        slope.replace(_Modulus, sp.Abs).replace(_Sign, sp.sign).replace(sp.DiracDelta, lambda *_: sp.S.Zero)
    )


def score(density: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """∂p/p, factor by factor."""
    return sp.Add(*(differentiated(factor, symbol) / factor for factor in sp.Mul.make_args(density)))
