"""Claims about the von Mises-Fisher law in any dimension, from integrals over the angle to μ.

With t = ⟨μ, x⟩, x = tμ + √(1 - t²) ξ, where ξ is uniform on the unit sphere orthogonal to μ.
"""

import math
from collections.abc import Callable, Sequence
from itertools import product
from typing import Any, Unpack

import sympy as sp

from ...geometry import InputError, VonMisesFisher
from ...geometry.algebra.domain import Domain, Range
from ...geometry.errors import require_kind
from ...geometry.reading.ranges import declare
from ..judging.judge import judge
from ..judging.question import Options, Question, Side
from ..oracle.formulas import quantity_of
from ..verdict import Verdict

_ANGLE = sp.Dummy("theta", positive=True)
_GAP = 2 * sp.sin(_ANGLE / 2) ** 2  # 1 - t, which does not cancel
_MOST_INDICES = 8


def _mass(vmf: VonMisesFisher, formula: sp.Expr, kappa: sp.Expr) -> sp.Expr:
    return sp.Integral(formula * sp.exp(-kappa * _GAP) * sp.sin(_ANGLE) ** (vmf.n - 2), (_ANGLE, 0, sp.pi))


def _mean(vmf: VonMisesFisher, formula: sp.Expr) -> sp.Expr:
    return _mass(vmf, formula, vmf.kappa) / _mass(vmf, sp.S.One, vmf.kappa)


def mean_over_angle(vmf: VonMisesFisher, function: Callable[[sp.Expr], sp.Expr]) -> sp.Expr:
    """E[function(θ)], where θ is the angle between x and μ."""
    return _mean(vmf, function(_ANGLE))


def fisher_question(vmf: VonMisesFisher) -> Question:
    """The metric along κ, and along a unit vector tangent to the sphere at μ."""
    radial = _mean(vmf, _GAP**2) - _mean(vmf, _GAP) ** 2
    across = vmf.kappa**2 * _mean(vmf, sp.sin(_ANGLE) ** 2) / (vmf.n - 1)
    truth = Side(
        quantity_of(sp.diag(radial, across), vmf.domain),
        lambda: sp.diag(vmf.concentration_information(), vmf.direction_information()),
    )
    return Question(truth, vmf.domain, (("kappa", "mu"),) * 2, coordinates=(vmf.kappa,))


def kl_question(vmf: VonMisesFisher) -> Question:
    domain = vmf.domain + declare({"kappa_q": "(0, oo)", "cosine": "(-1, 1)"}, vmf.domain)
    other, cosine = domain.symbols[-2:]
    masses = sp.log(_mass(vmf, sp.S.One, other) / _mass(vmf, sp.S.One, vmf.kappa)) + other - vmf.kappa
    definition = masses + (vmf.kappa - other * cosine) * _mean(vmf, sp.cos(_ANGLE))
    return Question(Side(quantity_of(definition, domain), vmf.kl), domain)


def _pairings(indices: Sequence[int], mu: dict[int, sp.Expr]) -> sp.Expr:
    """The sum, over ways to pair the indices, of the products of δᵢⱼ - μᵢμⱼ."""
    if not indices:
        return sp.S.One
    i, *rest = indices
    terms = (
        (int(i == j) - mu[i] * mu[j]) * _pairings(rest[:k] + rest[k + 1 :], mu) for k, j in enumerate(rest)
    )
    return sp.Add(*terms)


def check_moment(
    family: VonMisesFisher,
    indices: Sequence[int],
    claim: Any,
    along_first_axis: bool = False,
    **options: Unpack[Options],
) -> Verdict:
    """Is the claim E[xᵢ xⱼ ...], with indices from 1? It may use mu1, mu2, ... unless μ is the first axis.

    >>> claim = "mu1 besseli(n/2, kappa)/besseli(n/2 - 1, kappa)"
    >>> check_moment(VonMisesFisher("n"), [1], claim).status
    'proved'
    """
    require_kind(family, VonMisesFisher)
    if not isinstance(indices, list | tuple) or not 0 < len(indices) <= _MOST_INDICES:
        raise InputError(f"The indices are {indices!r}; give a list of 1 to {_MOST_INDICES}, such as [1, 1].")
    derived, used = family.moment(*indices, along_first_axis=along_first_axis), sorted(set(indices))
    mu: dict[int, sp.Expr] = {i: sp.S(int(i == 1)) for i in used}
    least = sp.Integer(max(2, used[-1], len(used) + (not along_first_axis)))
    dimension = Domain(
        tuple((n, Range(least, sp.oo, (True, False), integer=True)) for n in family.constants.symbols)
    )
    domain = dimension + Domain(family.domain.entries[-1:])
    room = sp.S.One
    for i in used if not along_first_axis else ():
        mu[i] = symbol = sp.Symbol(f"mu{i}", real=True)
        if i == used[-1] and len(used) == family.n:
            raise InputError(
                f"Those are all {family.n} components, which are tied; name the dimension instead."
            )
        domain, room = domain.extended(symbol, Range(-sp.sqrt(room), sp.sqrt(room))), room - symbol**2
    coefficients = dict.fromkeys(range(0, len(indices) + 1, 2), sp.S.Zero)
    for across in product((False, True), repeat=len(indices)):
        if (count := sum(across)) in coefficients:
            along = sp.Mul(*(mu[i] for i, chosen in zip(indices, across, strict=True) if not chosen))
            paired = _pairings([i for i, chosen in zip(indices, across, strict=True) if chosen], mu)
            coefficients[count] += along * paired / math.prod(family.n - 1 + 2 * k for k in range(count // 2))
    definition = sp.Add(
        *(
            c * _mean(family, sp.cos(_ANGLE) ** (len(indices) - m) * sp.sin(_ANGLE) ** m)
            for m, c in coefficients.items()
        )
    )
    formula = derived.xreplace({family.mu[i - 1, 0]: value for i, value in mu.items()})
    return judge(Question(Side(quantity_of(definition, domain), lambda: formula), domain), claim, options)
