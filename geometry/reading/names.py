"""The names that a formula may use."""

import re
import unicodedata
from collections.abc import Callable

import sympy as sp

GREEK = dict(
    zip(
        "αβγδεζηθικλμνξοπρστυφχψωΓΔΘΛΞΠΣΦΨΩ",
        re.findall(
            r"\w+",
            "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi omicron pi rho sigma "
            "tau upsilon phi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Phi Psi Omega",
        ),
        strict=True,
    )
)
_SPELL_OUT = str.maketrans(GREEK)


def spelling(name: str) -> str:
    """The key under which names match.

    >>> spelling("σ₁"), spelling("sigma_1")
    ('sigma1', 'sigma1')
    """
    return re.sub(r"_(?=\d)", "", unicodedata.normalize("NFKC", name).translate(_SPELL_OUT))


CONSTANTS: dict[str, sp.Expr] = {
    "pi": sp.pi,
    "e": sp.E,
    "E": sp.E,
    "oo": sp.oo,
    "inf": sp.oo,
    "EulerGamma": sp.EulerGamma,
}

_ONE_ARGUMENT = (
    "exp sqrt sin cos tan cot sec csc asin acos atan sinh cosh tanh coth sech csch asinh acosh atanh "
    "Abs sign Heaviside gamma loggamma digamma trigamma factorial erf erfc erfi erfinv Ei"
)
_TWO_ARGUMENTS = "beta binomial polygamma besseli besselk besselj uppergamma lowergamma expint polylog"

# name -> (the function, the numbers of arguments that it takes)
FUNCTIONS: dict[str, tuple[Callable[..., sp.Expr], tuple[int, ...]]] = {
    **{name: (getattr(sp, name), (1,)) for name in _ONE_ARGUMENT.split()},
    **{name: (getattr(sp, name), (2,)) for name in _TWO_ARGUMENTS.split()},
    **{
        f"arc{name}": (getattr(sp, f"a{name}"), (1,))
        for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")
    },
    "log": (sp.log, (1, 2)),
    "zeta": (sp.zeta, (1, 2)),
    "ln": (sp.log, (1,)),
    "log10": (lambda z: sp.log(z, 10), (1,)),
    "log2": (lambda z: sp.log(z, 2), (1,)),
    "log1p": (lambda z: sp.log(1 + z), (1,)),
    "expm1": (lambda z: sp.exp(z) - 1, (1,)),
    "abs": (sp.Abs, (1,)),
    "Gamma": (sp.gamma, (1,)),
    "lgamma": (sp.loggamma, (1,)),
    "psi": (sp.digamma, (1,)),
    "Phi": (lambda z: sp.erfc(-z / sp.sqrt(2)) / 2, (1,)),
    "I0": (lambda z: sp.besseli(0, z), (1,)),
    "I1": (lambda z: sp.besseli(1, z), (1,)),
    "B": (sp.beta, (2,)),
    "Beta": (sp.beta, (2,)),
    "Max": (sp.Max, (2,)),
    "max": (sp.Max, (2,)),
    "Min": (sp.Min, (2,)),
    "min": (sp.Min, (2,)),
}
