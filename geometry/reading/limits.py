"""Builds numbers, powers and function values, refusing those too large to work with."""

import math
from collections.abc import Callable, Sequence
from decimal import Decimal

import sympy as sp

from ..errors import InputError

MAX_NESTING = 30
MAX_DIGITS = 1_000
MAX_ARGUMENT = 10_000

# SymPy multiplies these out, or sums a series, as soon as their arguments are numbers.
_EAGER = (
    *(sp.factorial, sp.gamma, sp.loggamma, sp.digamma, sp.trigamma, sp.polygamma, sp.binomial, sp.beta),
    *(sp.zeta, sp.polylog, sp.uppergamma, sp.lowergamma, sp.expint),
)
_EXPONENTIAL = (sp.exp, sp.sinh, sp.cosh, sp.erfi, sp.Ei)
_MAX_ORDER = 100


def _too_large(what: str) -> InputError:
    return InputError(f"{what} is past the limit of {MAX_DIGITS:,} digits; rescale the formula.")


def number(text: str) -> sp.Expr:
    """A decimal as an exact rational.

    >>> number("1.5e-2")
    3/200
    """
    digits, _, exponent = text.lower().partition("e")
    if len(exponent) > 5 or len(digits) + abs(int(exponent or 0)) > MAX_DIGITS:
        raise _too_large(f"The number {text[:20]}")
    return sp.Rational(*Decimal(text).as_integer_ratio())


def power(base: sp.Expr, exponent: sp.Expr) -> sp.Expr:
    """base**exponent, unless that would take more than MAX_DIGITS digits to write out."""
    whole = exponent.as_coeff_Add()[0] if not exponent.is_number else exponent
    if whole.is_number and whole.is_finite:
        rationals = [max(abs(r.p), r.q) for r in base.atoms(sp.Rational)]
        digits = math.log10(max(rationals, default=1)) if base.is_number or base.is_Mul else 0
        if abs(whole.evalf(5)) * max(digits, 0.3 * base.is_number) > MAX_DIGITS:
            raise _too_large("A power")
        if exponent.is_number and abs(whole.evalf(5)) > MAX_ARGUMENT:
            raise InputError(f"An exponent is past the limit of {MAX_ARGUMENT:,}; declare it as a constant.")
    return base**exponent


def apply_function(function: Callable[..., sp.Expr], arguments: Sequence[sp.Expr]) -> sp.Expr:
    """function(*arguments), unless SymPy would compute without end."""
    sizes = [abs(a.evalf(5)) if a.is_number and a.is_finite else 0 for a in arguments]
    if function is sp.binomial and not arguments[1].is_number:
        return function(*arguments)
    ordered = function in _EAGER and function not in (sp.factorial, sp.gamma, sp.binomial, sp.beta)
    limit = _MAX_ORDER if ordered else MAX_ARGUMENT
    if function in _EAGER + _EXPONENTIAL and max(sizes) > limit:
        raise InputError(
            f"A number in {function.__name__}(...) is past the limit of {limit:,}; declare it as a constant."
        )
    return function(*arguments)
