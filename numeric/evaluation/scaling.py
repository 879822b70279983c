"""Rewrites a formula as mantissa × exp(exponent), so that no step overflows where the result does not."""

from collections.abc import Callable

import sympy as sp

from ...geometry.algebra.calculus import REMAINDERS, as_erfc, as_gammas

Scaled = tuple[sp.Expr, sp.Expr]
_ZERO, _ONE = sp.S.Zero, sp.S.One
_HIGHEST_PLAIN_POWER = 16


class Stable(sp.Function):
    """A combination that floating point computes better as one function. `meaning` spells it out."""

    meaning: Callable[..., sp.Expr]


class Expm1(Stable):
    @classmethod
    def eval(cls, z: sp.Expr) -> sp.Expr | None:
        return z if z == 0 else None

    meaning = staticmethod(lambda z: sp.exp(z) - 1)


class Log1p(Stable):
    meaning = staticmethod(lambda z: sp.log(1 + z))


class LogErfc(Stable):
    meaning = staticmethod(lambda z: sp.log(sp.erfc(z)))


class LogAbsGamma(Stable):
    meaning = staticmethod(lambda z: sp.log(sp.Abs(sp.gamma(z))))


class GammaSign(Stable):
    meaning = staticmethod(lambda z: sp.sign(sp.gamma(z)))


class ScaledBesselI(Stable):
    meaning = staticmethod(lambda order, z: sp.besseli(order, z) * sp.exp(-sp.Abs(z)))


class LogScaledBesselI(Stable):
    meaning = staticmethod(lambda order, z: sp.log(sp.besseli(order, z)) - z)


class ScaledBesselK(Stable):
    meaning = staticmethod(lambda order, z: sp.besselk(order, z) * sp.exp(z))


class Largest(Stable):
    meaning = staticmethod(sp.Max)


class Gap(Stable):
    """a + b, taken as exactly zero when it is only rounding: the distance from a cut to itself."""

    meaning = staticmethod(sp.Add)


class LogNear(Stable):
    """log(anchor + offset), which keeps a tiny offset from an anchor of 1."""

    meaning = staticmethod(lambda anchor, offset: sp.log(anchor + offset))


ANCHOR, OFFSET = sp.Dummy("anchor", real=True), sp.Dummy("offset", real=True)


class Scaler:
    """With a `variable`, it becomes ANCHOR + OFFSET, and each x - μ keeps the offset's every digit.

    >>> z = sp.Symbol("z", positive=True)
    >>> Scaler().plain(sp.besseli(1, z) / sp.besseli(0, z))
    ScaledBesselI(1, z)/ScaledBesselI(0, z)
    """

    def __init__(self, variable: sp.Symbol | None = None) -> None:
        self._variable = variable
        self._memo: dict[sp.Basic, Scaled] = {}

    def plain(self, expression: sp.Basic) -> sp.Expr:
        """The formula as one expression again."""
        mantissa, exponent = self.scaled(expression)
        return mantissa if exponent == 0 else mantissa * sp.exp(exponent, evaluate=False)

    def logarithm(self, positive: sp.Expr) -> sp.Expr:
        if positive == self._variable:
            return LogNear(ANCHOR, OFFSET)
        if positive.is_Mul and all(factor.is_positive for factor in positive.args):
            return sp.Add(*map(self.logarithm, positive.args))
        constant, rest = positive.as_coeff_Add()
        if constant == 1 and rest.is_nonnegative and self.scaled(rest)[1] == 0:
            return Log1p(self.plain(rest))
        mantissa, exponent = self.scaled(positive)
        return sp.log(mantissa) + exponent

    def scaled(self, expression: sp.Basic) -> Scaled:
        if expression not in self._memo:
            self._memo[expression] = self._scaled(expression)
        return self._memo[expression]

    def _scaled(self, expression: sp.Basic) -> Scaled:
        if expression == self._variable:
            return ANCHOR + OFFSET, _ZERO
        if isinstance(expression, REMAINDERS) and self._variable in expression.free_symbols:
            return expression.xreplace({self._variable: ANCHOR + OFFSET}), _ZERO
        if expression.is_Atom or isinstance(expression, REMAINDERS):
            return expression, _ZERO
        arguments = expression.args
        match expression:
            case sp.Add():
                return self._sum(expression)
            case sp.Mul():
                mantissas, exponents = zip(*map(self.scaled, arguments), strict=True)
                return sp.Mul(*mantissas), sp.Add(*exponents)
            case sp.Pow(base=base, exp=power):
                small = power.is_Rational and abs(power) <= _HIGHEST_PLAIN_POWER
                if small or (
                    power.is_integer and not base.is_positive and self._variable not in power.free_symbols
                ):
                    mantissa, exponent = self.scaled(base)
                    return sp.Pow(mantissa, self.plain(power)), exponent * self.plain(power)
                if base.is_negative:
                    return sp.Pow(self.plain(base), self.plain(power)), _ZERO
                return _ONE, self.plain(power) * self.logarithm(base)
            case sp.exp():
                return _ONE, self.plain(arguments[0])
            case sp.log():
                return self.logarithm(arguments[0]), _ZERO
            case sp.factorial() | sp.binomial() | sp.beta():
                return self.scaled(as_gammas(expression))
            case sp.sinh() | sp.cosh() | sp.sech() | sp.csch():
                z = self.plain(arguments[0])
                odd = isinstance(expression, sp.sinh | sp.csch)
                top = z if arguments[0].is_positive else Largest(z, -z)
                mantissa = (
                    Expm1(z - top) - Expm1(-z - top) if odd else 2 + Expm1(z - top) + Expm1(-z - top)
                ) / 2
                return (mantissa, top) if isinstance(expression, sp.sinh | sp.cosh) else (1 / mantissa, -top)
            case sp.Piecewise():
                return sp.Piecewise(
                    *((self.plain(v), self.plain(when)) for v, when in arguments), evaluate=False
                ), _ZERO
        inner = [self.plain(argument) for argument in arguments]
        match expression:
            case sp.gamma():
                return (_ONE if arguments[0].is_positive else GammaSign(*inner)), LogAbsGamma(*inner)
            case sp.erfc():
                return _ONE, LogErfc(*inner)
            case sp.besseli() if arguments[0] not in (0, 1) and arguments[1].is_positive:
                return _ONE, inner[1] + LogScaledBesselI(*inner)
            case sp.besseli():
                return ScaledBesselI(*inner), inner[1] if arguments[1].is_positive else abs(inner[1])
            case sp.besselk():
                return ScaledBesselK(*inner), -inner[1]
        return expression.func(*inner, evaluate=False), _ZERO

    def _sum(self, total: sp.Expr) -> Scaled:
        x = self._variable
        if x is not None and total.has(x):
            rest, moving = total.as_independent(x, as_Add=True)
            slope, core = moving.as_independent(x, as_Add=False)
            if core == x:
                return Gap(self.plain(rest), self.plain(slope) * ANCHOR) + self.plain(slope) * OFFSET, _ZERO
        if (whole := as_erfc(total)) is not None:
            return self.scaled(whole)
        terms = self._normal_mass(total) or list(map(self.scaled, total.args))
        exponents = list(dict.fromkeys(exponent for _, exponent in terms))
        if len(exponents) == 1:
            return sp.Add(*(mantissa for mantissa, _ in terms)), exponents[0]
        top = Largest(*exponents)
        if len(terms) == 2 and terms[0][0] == -terms[1][0]:
            return terms[0][0] * (Expm1(terms[0][1] - top) - Expm1(terms[1][1] - top)), top
        return sp.Add(
            *(mantissa * sp.exp(exponent - top, evaluate=False) for mantissa, exponent in terms)
        ), top

    def _normal_mass(self, total: sp.Expr) -> list[Scaled] | None:
        """The terms of c (erfc u - erfc v), or of erf, mirrored into the tail where both are small."""
        if len(total.args) != 2 or not total.has(sp.erf, sp.erfc):
            return None
        parts = [term.as_independent(sp.erf, sp.erfc, as_Add=False) for term in total.args]
        factors, calls = zip(*parts, strict=True)
        if sum(factors) != 0 or {call.func for call in calls} not in ({sp.erf}, {sp.erfc}):
            return None
        u, v = (self.plain(call.args[0]) for call in calls)
        side = sp.Piecewise((1, sp.Ge(u + v, 0, evaluate=False)), (-1, True), evaluate=False)
        mantissa, exponent = self.scaled(factors[calls[0].func is sp.erf])
        return [(sign * side * mantissa, exponent + LogErfc(side * z)) for sign, z in ((1, u), (-1, v))]
