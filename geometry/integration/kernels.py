"""The standard integrals. Powers and logarithms come from differentiating each kernel's normaliser.

A kernel takes the factors of one monomial in u and returns its integral, or None if it is of another kind.
"""

from collections.abc import Callable
from functools import cache

import sympy as sp
from sympy.simplify.fu import TR8

from ..algebra.calculus import derivative
from ..algebra.domain import CIRCLE, HALF_LINE, REAL_LINE, UNIT_INTERVAL, Domain, Range
from ..algebra.field import tidy
from ..algebra.fractions import TooLargeError
from ..algebra.signs import is_positive, sign_of
from .convergence import Tail, Value

Factors = dict[sp.Expr, sp.Expr]
Kernel = Callable[[Factors, sp.Symbol, Domain], Value | None]

_HIGHEST_DERIVATIVE = 24
_A, _B, _C = sp.symbols("a b c", cls=sp.Dummy, positive=True)
_T = sp.Dummy("t", real=True)


def exponents(factors: Factors, *bases: sp.Expr) -> list[sp.Expr] | None:
    """The exponent of each base, or None if the monomial has any other base."""
    return [factors.get(base, sp.S.Zero) for base in bases] if factors.keys() <= set(bases) else None


def are_counts(*numbers: sp.Expr) -> bool:
    return all(number.is_Integer and number >= 0 for number in numbers)


@cache
def differentiated(normaliser: sp.Expr, symbol: sp.Symbol, times: sp.Expr) -> sp.Expr:
    if times > _HIGHEST_DERIVATIVE:
        raise TooLargeError
    if times == 0:
        return normaliser
    return sp.expand_mul(derivative(differentiated(normaliser, symbol, times - 1), symbol))


def _gamma(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫₀^∞ u^(a-1) exp(-b u) logⁿu du = ∂ₐⁿ Γ(a) b^(-a)."""
    match exponents(factors, u, sp.exp(u), sp.log(u)):
        case [power, rate, n] if rate != 0 and are_counts(n):
            formula = differentiated(sp.gamma(_A) * _B**-_A, _A, n).xreplace({_A: power + 1, _B: -rate})
            return Value(formula, (Tail(0, power + 1, n, (-1) ** n), Tail(1, -rate, power + n / 1000)))


def _inverse_gaussian(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫₀^∞ u^(a-1) exp(-b u - c/u) logⁿu du = ∂ₐⁿ 2 (c/b)^(a/2) K_a(2√(bc))."""
    match exponents(factors, u, sp.exp(u), sp.exp(1 / u), sp.log(u)):
        case [power, far, near, n] if are_counts(n):
            b, c = tidy(-far, domain), tidy(-near, domain)
            if is_positive(b, domain) and is_positive(c, domain):
                normaliser = 2 * _C ** (_T / 2) * _B ** (-_T / 2) * sp.besselk(_T, 2 * sp.sqrt(_B * _C))
                return Value(differentiated(normaliser, _T, n).xreplace({_T: power + 1, _B: b, _C: c}))


def _gaussian_on(span: Range) -> Kernel:
    """∫ uⁿ exp(-a u² + t u) du = ∂ₜⁿ √(π/4a) exp(t²/4a) [erf(√a u - t/2√a)] between the ends."""
    shift = _T / (2 * sp.sqrt(_A))
    width = {
        REAL_LINE: 2,
        HALF_LINE: 1 + sp.erf(shift),
        UNIT_INTERVAL: sp.erf(sp.sqrt(_A) - shift) + sp.erf(shift),
    }
    normaliser = sp.sqrt(sp.pi / _A) / 2 * sp.exp(shift**2) * width[span]

    def kernel(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
        match exponents(factors, u, sp.exp(u**2), sp.exp(u)):
            case [n, square, tilt] if square != 0 and are_counts(n):
                a = tidy(-square, domain)
                # On a half line, a = 0 may converge too, and a margin cannot say that.
                if is_positive(a, domain) or span == REAL_LINE:
                    formula = differentiated(normaliser, _T, n).xreplace({_A: a, _T: tilt})
                    return Value(formula, (Tail(0, a, n, (-1) ** n), Tail(1, a, n)))

    return kernel


def _beta_at_pole(a: sp.Expr, k: sp.Expr, m: sp.Expr) -> sp.Expr:
    """The limit of ∂ₐᵐ B(a, b) as b → -k, which is finite for m > k."""
    falling = sp.Mul(*(_A - j for j in range(1, k + 1)))
    return differentiated(-((-1) ** k) * falling * sp.polygamma(0, _A) / sp.factorial(k), _A, m).xreplace(
        {_A: a}
    )


def _beta(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫₀¹ u^(a-1) (1-u)^(b-1) logᵐu logⁿ(1-u) du = ∂ₐᵐ ∂_bⁿ B(a, b)."""
    match exponents(factors, u, 1 - u, sp.log(u), sp.log(1 - u)):
        case [left, right, m, n] if are_counts(m, n):
            a, b, sign = left + 1, right + 1, (-1) ** (m + n)
            if b == 1 and n == 0:
                formula = sign * sp.factorial(m) / a ** (m + 1)
            elif are_counts(-b) and n == 0:
                formula = _beta_at_pole(a, -b, m)
            elif are_counts(-a) and m == 0:
                formula = _beta_at_pole(b, -a, n)
            else:
                normaliser = sp.gamma(_A) * sp.gamma(_B) / sp.gamma(_A + _B)
                formula = differentiated(differentiated(normaliser, _A, m), _B, n).xreplace({_A: a, _B: b})
            # Each logarithm vanishes at the far end, which lets the integral converge further.
            return Value(formula, (Tail(0, a + n, m, sign), Tail(1, b + m, n, sign)))


def _truncated_gamma(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫₀¹ uⁿ exp(t u) du = ∂ₜⁿ (exp(t) - 1)/t, and γ(a, b) b^(-a) for other powers."""
    match exponents(factors, u, sp.exp(u)):
        case [n, rate] if rate != 0 and are_counts(n):
            return Value(differentiated((sp.exp(_T) - 1) / _T, _T, n).xreplace({_T: rate}))
        case [power, rate] if is_positive(-rate, domain):
            return Value(sp.lowergamma(power + 1, -rate) * (-rate) ** (-power - 1), (Tail(0, power + 1),))


def _affine_base(factors: Factors, of: sp.Expr) -> tuple[sp.Expr, sp.Expr, sp.Expr] | None:
    """(base, p, q) for the one base, or logarithm's argument, that equals p + q*of."""
    sums = {b for base in factors if (b := base.args[0] if isinstance(base, sp.log) else base).is_Add}
    if len(sums) != 1:
        return None
    (base,) = sums
    offset, moving = base.as_independent(*of.free_symbols, as_Add=True)
    slope, rest = moving.as_independent(*of.free_symbols, as_Add=False)
    return (base, offset, slope) if rest == of and offset != 0 else None


def _linear_power(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫₀¹ uⁿ wᵏ logᵐw du for w = p + q u > 0, as powers of w."""
    if (found := _affine_base(factors, u)) is None:
        return None
    w, p, q = found
    match exponents(factors, u, w, sp.log(w)):
        case [n, k, m] if (
            are_counts(n, m) and is_positive(p, domain) and is_positive(tidy(p + q, domain), domain)
        ):

            def primitive(order: sp.Expr, at: sp.Expr) -> sp.Expr:
                if order == 0:
                    return sp.log(at) ** (m + 1) / (m + 1)
                return differentiated(_B**_T / _T, _T, m).xreplace({_B: at, _T: order})

            parts = (
                sp.binomial(n, j) * (-p) ** (n - j) * (primitive(k + j + 1, p + q) - primitive(k + j + 1, p))
                for j in range(n + 1)
            )
            return Value(sp.Add(*parts) / q ** (n + 1))


def _alternating(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫₀¹ u^(a-1) (1+u)^(-k) logⁿu du, from ½(ψ((a+1)/2) - ψ(a/2)) at k = 1 and parts above it."""
    match exponents(factors, u, 1 + u, sp.log(u)):
        case [power, order, n] if are_counts(n, -order - 1) and -order <= _HIGHEST_DERIVATIVE:
            moment = (sp.polygamma(0, (_A + 1) / 2) - sp.polygamma(0, _A / 2)) / 2
            for k in range(1, -order):
                moment = (sp.S.Half**k + (k - _A) * moment) / k
            formula = differentiated(moment, _A, n).xreplace({_A: power + 1})
            return Value(formula, (Tail(0, power + 1, n, (-1) ** n),))


def _even_in_sine(cosines: sp.Expr, sines: sp.Expr, moment: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """∫ cosᵐu sinⁿu f(cos u) du round the circle, from the moments of cos u alone."""
    half = sines // 2
    terms = ((-1) ** j * sp.binomial(half, j) * moment(cosines + 2 * j) for j in range(half + 1))
    return sp.S.Zero if sines.is_odd else sp.Add(*terms)


def _von_mises(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫ cosᵐu sinⁿu exp(a cos u + b sin u) du = ∂ₐᵐ ∂_bⁿ 2π I₀(√(a² + b²))."""
    match exponents(factors, sp.cos(u), sp.sin(u), sp.exp(sp.cos(u)), sp.exp(sp.sin(u))):
        case [m, n, a, b] if are_counts(m, n) and b == 0:
            normaliser = 2 * sp.pi * sp.besseli(0, _T)
            return Value(_even_in_sine(m, n, lambda j: differentiated(normaliser, _T, j).xreplace({_T: a})))
        case [m, n, a, b] if are_counts(m, n):
            normaliser = 2 * sp.pi * sp.besseli(0, sp.sqrt(_A**2 + _B**2))
            return Value(differentiated(differentiated(normaliser, _A, m), _B, n).xreplace({_A: a, _B: b}))


def _rational_on_circle(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
    """∫ cosᵐu sinⁿu wᵏ du for w = p + q cos u > 0, from ∫ du/w = 2π/√(p² - q²)."""
    if (found := _affine_base(factors, sp.cos(u))) is None:
        return None
    w, p, q = found
    match exponents(factors, sp.cos(u), sp.sin(u), w):
        case [m, n, k] if (
            are_counts(m, n) and k.is_Integer and sign_of(tidy(p**2 - q**2, domain), domain) == 1
        ):

            def power_of_w(order: sp.Expr) -> sp.Expr:
                if order >= 0:
                    even = range(0, order + 1, 2)
                    return sum(
                        sp.binomial(order, j) * sp.binomial(j, j // 2) * (q / 2) ** j * p ** (order - j)
                        for j in even
                    )
                pole = differentiated(1 / sp.sqrt(_A**2 - _T**2), _A, -order - 1).xreplace({_A: p, _T: q})
                return (-1) ** (-order - 1) * pole / sp.factorial(-order - 1)

            def moment(j: sp.Expr) -> sp.Expr:
                return (
                    sum(sp.binomial(j, i) * (-p) ** (j - i) * power_of_w(k + i) for i in range(j + 1)) / q**j
                )

            return Value(2 * sp.pi * _even_in_sine(m, n, moment)) if is_positive(p, domain) else None


def _oscillating(kernel: Kernel) -> Kernel:
    """The kernel times sines and cosines of multiples of u, as the real part at a complex rate."""

    def extended(factors: Factors, u: sp.Symbol, domain: Domain) -> Value | None:
        waves = {b: factors.pop(b) for b in list(factors) if isinstance(b, sp.sin | sp.cos)}
        if not waves or not are_counts(*waves.values()) or any((b.args[0] / u).has(u) for b in waves):
            return None
        plain = kernel(dict(factors), u, domain)
        # Oscillation can make a divergent integral converge, so only a safe one is taken.
        if (
            plain is None
            or sp.log(u) in factors
            or not all(is_positive(t.margin, domain) for t in plain.tails)
        ):
            return None
        rate, frequency = factors.get(sp.exp(u), sp.S.Zero), sp.Dummy(real=True)
        shifted = kernel({**factors, sp.exp(u): rate + sp.I * frequency}, u, domain)
        if shifted is None:
            return None
        real, imaginary = shifted.formula.as_real_imag()
        total = sp.S.Zero
        for term in sp.Add.make_args(sp.expand(TR8(sp.Mul(*(b**n for b, n in waves.items()))))):
            coefficient, wave = term.as_independent(u, as_Add=False)
            if wave != 1 and not isinstance(wave, sp.sin | sp.cos):
                return None
            part = imaginary if isinstance(wave, sp.sin) else real
            total += coefficient * part.xreplace({frequency: derivative(wave.args[0], u) if wave != 1 else 0})
        return Value(total) if not total.has(sp.re, sp.im, sp.arg, sp.atan2) else None

    return extended


KERNELS: dict[Range, tuple[Kernel, ...]] = {
    REAL_LINE: (_gaussian_on(REAL_LINE), _oscillating(_gaussian_on(REAL_LINE))),
    HALF_LINE: (_gamma, _inverse_gaussian, _gaussian_on(HALF_LINE), _oscillating(_gamma)),
    UNIT_INTERVAL: (_beta, _truncated_gamma, _gaussian_on(UNIT_INTERVAL), _linear_power, _alternating),
    CIRCLE: (_von_mises, _rational_on_circle),
}
