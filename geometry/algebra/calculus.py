"""Differentiation that stays within functions that can be evaluated."""

from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import mpmath
import sympy as sp

from ..errors import InputError

KINKED = (sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Piecewise, sp.DiracDelta)
REMAINDERS = (sp.Integral, sp.Sum)


class OrderDerivative(sp.Function):
    """∂ⁿ/∂νⁿ f(ν, z) with arguments (n, ν, z), which SymPy would leave as an inert Derivative."""

    of: Any
    nargs = 3
    is_real = True

    @classmethod
    def eval(cls, n: sp.Expr, order: sp.Expr, z: sp.Expr) -> sp.Expr | None:  # pyright: ignore
        return cls.of(order, z) if n == 0 else None

    def fdiff(self, argindex: int = 1) -> sp.Expr:
        n, order, z = self.args
        if argindex == 2:
            return self.func(n + 1, order, z)
        nu, w = sp.Dummy(), sp.Dummy()
        slope = self.of(nu, w).diff(w)
        for _ in range(int(n)):
            slope = derivative(slope, nu)
        return slope.xreplace({nu: order, w: z})

    def _eval_evalf(self, prec: int) -> sp.Expr | None:
        if not all(argument.is_number for argument in self.args):
            return None
        function = mpmath.gammainc if self.of is sp.uppergamma else getattr(mpmath, self.of.__name__)
        n, order, z = (argument._to_mpmath(prec) for argument in self.args)
        with mpmath.workprec(prec):
            return sp.Float(mpmath.re(mpmath.diff(lambda nu: function(nu, z), order, int(n))), precision=prec)

    def _latex(self, printer: Any) -> str:
        n, order, z = self.args
        nu = sp.Symbol("nu")
        return printer._print(sp.Subs(sp.Derivative(self.of(nu, z), (nu, n)), nu, order))


class d_besseli(OrderDerivative):
    of = sp.besseli


class d_besselk(OrderDerivative):
    of = sp.besselk


class d_zeta(OrderDerivative):
    of = sp.zeta


class d_polylog(OrderDerivative):
    of = sp.polylog


class d_uppergamma(OrderDerivative):
    of = sp.uppergamma


class d_expint(OrderDerivative):
    of = sp.expint


ORDER_DERIVATIVES = {kind.of: kind for kind in OrderDerivative.__subclasses__()}


@lru_cache(maxsize=1 << 16)
def derivative(expression: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """∂/∂symbol of a real expression, taken under any integral or summation sign.

    >>> a, z = sp.symbols("a z")
    >>> derivative(z**a * sp.besselk(a, 1), a)
    z**a*log(z)*besselk(a, 1) + z**a*d_besselk(1, a, 1)
    """
    if symbol not in expression.free_symbols:
        return sp.S.Zero
    arguments = expression.args
    match expression:
        case sp.Symbol():
            return sp.S.One
        case sp.Add():
            return sp.Add(*(derivative(term, symbol) for term in arguments))
        case sp.Mul():
            return sp.Add(
                *(
                    sp.Mul(*arguments[:i], slope, *arguments[i + 1 :])
                    for i, factor in enumerate(arguments)
                    if (slope := derivative(factor, symbol)) != 0
                )
            )
        case sp.Pow(base=base, exp=exponent):
            slope = exponent * base ** (exponent - 1) * derivative(base, symbol)
            growth = derivative(exponent, symbol)
            return slope + (expression * sp.log(base) * growth if growth != 0 else 0)
        case sp.log():
            return log_derivative(arguments[0], symbol)
        case sp.Abs():
            return sp.sign(arguments[0]) * derivative(arguments[0], symbol)
        case sp.sign():
            return 2 * sp.DiracDelta(arguments[0]) * derivative(arguments[0], symbol)
        case sp.Piecewise():
            slopes = (
                sp.nan if value.is_Atom and diverges(value) else derivative(value, symbol)
                for value, _ in arguments
            )
            return sp.Piecewise(*((slope, when) for slope, (_, when) in zip(slopes, arguments, strict=True)))
        case sp.Integral() | sp.Sum():
            _require_fixed_kinks(expression, symbol)
            return expression.func(derivative(expression.function, symbol), *expression.limits)
        case sp.lowergamma():
            return derivative(sp.gamma(arguments[0]) - sp.uppergamma(*arguments), symbol)
        case sp.binomial() | sp.beta() | sp.factorial():
            return derivative(as_gammas(expression), symbol)
    total = sp.S.Zero
    for index, argument in enumerate(arguments):
        if (inner := derivative(argument, symbol)) != 0:
            if index == 0 and expression.func in ORDER_DERIVATIVES:
                total += ORDER_DERIVATIVES[expression.func](1, *(*arguments, 1)[:2]) * inner
            elif isinstance(expression, sp.besseli | sp.besselk):
                # SymPy's rule brings in a lower order too, which would become the basis of every result.
                higher = expression.func(arguments[0] + 1, argument) * (
                    1 if expression.func is sp.besseli else -1
                )
                total += (higher + arguments[0] / argument * expression) * inner
            else:
                total += expression.fdiff(index + 1) * inner
    return total


def partials(entries: Iterable[sp.Expr], symbols: Sequence[sp.Symbol]) -> list[sp.Expr]:
    """Each entry's derivative in each symbol, flat, with the symbol's index last."""
    return [derivative(entry, symbol) for entry in entries for symbol in symbols]


def log_derivative(positive: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
    """∂ log(positive)/∂symbol, as a sum over its factors.

    >>> a, z = sp.symbols("a z")
    >>> log_derivative(z**a / sp.gamma(a), a)
    log(z) - polygamma(0, a)
    """
    if symbol not in positive.free_symbols:
        return sp.S.Zero
    match positive:
        case sp.Mul():
            return sp.Add(*(log_derivative(factor, symbol) for factor in positive.args))
        case sp.Pow() | sp.exp():
            base, exponent = positive.as_base_exp()
            return derivative(exponent, symbol) * sp.log(base) + exponent * log_derivative(base, symbol)
        case sp.Abs():
            return log_derivative(positive.args[0], symbol)
        case sp.Piecewise():
            return sp.Piecewise(*((log_derivative(value, symbol), when) for value, when in positive.args))
        case sp.factorial() | sp.binomial() | sp.beta():
            return log_derivative(as_gammas(positive), symbol)
    return derivative(positive, symbol) / positive


def logarithm(positive: sp.Expr) -> sp.Expr:
    """log(positive), taken branch by branch where it is defined by cases."""
    if isinstance(folded := sp.piecewise_fold(positive), sp.Piecewise):
        return sp.Piecewise(*((sp.log(value), when) for value, when in folded.args if value != 0))
    return sp.log(positive)


def exponential(log_density: sp.Expr) -> sp.Expr:
    """exp(log_density), term by term, so that each logarithm turns back into a power."""
    return sp.Mul(*map(sp.exp, sp.Add.make_args(log_density)))


def substitute(expression: sp.Basic, replacements: Mapping[sp.Symbol, sp.Expr]) -> Any:
    """Replace symbols all at once, without letting an integral capture one named like its variable."""
    incoming = sp.Tuple(*replacements.values(), *replacements).free_symbols
    for remainder in expression.atoms(*REMAINDERS):
        if clashes := incoming & set(remainder.variables):
            renamed = remainder.xreplace({v: sp.Dummy(v.name, **v.assumptions0) for v in clashes})
            expression = expression.xreplace({remainder: renamed})
    # SymPy would spend hours writing ψ′(10⁹) out as a fraction.
    held = {}
    for call in expression.atoms(sp.polygamma, sp.gamma, sp.zeta):
        arguments = [argument.xreplace(replacements) for argument in call.args]
        if any(argument.is_Rational and abs(argument) > 100 for argument in arguments):
            held[call] = call.func(*arguments, evaluate=False)
    return expression.xreplace({**held, **replacements})


def diverges(expression: sp.Basic) -> bool:
    """True if the expression is infinite or NaN somewhere; an integral's infinite limits do not count."""
    if isinstance(expression, REMAINDERS):
        return diverges(expression.function)
    return expression in (sp.oo, -sp.oo, sp.nan, sp.zoo) or any(map(diverges, expression.args))


def as_erfc(total: sp.Expr) -> sp.Expr | None:
    """c (1 ± erf z) or c (2 - erfc z) as one erfc, which does not cancel in the tail; None for other sums."""
    for call in total.atoms(sp.erf, sp.erfc) if len(total.args) == 2 else ():
        rest, term = total.as_independent(call, as_Add=True)
        ratio = term / call / rest if rest != 0 else 0
        if isinstance(call, sp.erf) and ratio in (1, -1):
            return rest * sp.erfc(-ratio * call.args[0], evaluate=False)
        if isinstance(call, sp.erfc) and ratio == -sp.S.Half:
            return rest / 2 * sp.erfc(-call.args[0], evaluate=False)
    return None


def as_gammas(call: sp.Expr) -> sp.Expr:
    """A factorial, binomial coefficient or beta function as a ratio of gamma functions."""
    if isinstance(call, sp.factorial):
        return sp.gamma(call.args[0] + 1)
    a, b = call.args
    if isinstance(call, sp.beta):
        return sp.gamma(a) * sp.gamma(b) / sp.gamma(a + b)
    return sp.gamma(a + 1, evaluate=not a.is_number) / (sp.gamma(b + 1) * sp.gamma(a - b + 1))


def kinks(expression: sp.Expr, variable: sp.Symbol) -> list[sp.Expr]:
    """Expressions in `variable` whose zeros are where `expression` may fail to be smooth."""
    found: set[sp.Expr] = set()
    for call in expression.atoms(*KINKED):
        if isinstance(call, sp.Piecewise):
            found |= {test.lhs - test.rhs for _, when in call.args for test in when.atoms(sp.Rel)}
        elif isinstance(call, sp.Max | sp.Min):
            found |= {a - b for i, a in enumerate(call.args) for b in call.args[:i]}
        else:
            found.add(call.args[0])
    return sorted((kink for kink in found if kink.has(variable)), key=sp.default_sort_key)


def _require_fixed_kinks(remainder: sp.Expr, symbol: sp.Symbol) -> None:
    """Differentiating under the sign would drop the terms from ends and jumps that move."""
    for variable, *ends in remainder.limits:
        for edge in (*ends, *kinks(remainder.function, variable)):
            if edge.has(symbol) and sp.factor_terms(edge).as_independent(variable)[1].has(symbol):
                raise InputError(
                    f"An integral cannot be differentiated, because its edge at {edge} = 0 moves with "
                    f"{symbol}; choose parameters whose ranges fix the order of the density's kinks."
                )
        if any(end.has(symbol) for end in ends):
            raise InputError(f"An integral's ends move with {symbol}; change its variable so that they stay.")
