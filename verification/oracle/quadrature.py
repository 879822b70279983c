"""Integrals and sums of formulas in mpmath, cut where a formula has a kink or a centre."""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache
from itertools import combinations, pairwise

import sympy as sp
from flint import arb, ctx
from mpmath import mp

from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.domain import Range
from ...geometry.algebra.tape import Operation, Tape, operands
from ...geometry.integration.peaks import hidden_peaks
from .arithmetic import NAN, ZERO, Real, real_operation, to_ball
from .summation import exactly, summed
from .trapezoid import Cut, Estimate, Integrands, Row, Stretch, integrated, sought_bits

Variables = Sequence[tuple[sp.Symbol, Range]]

_MOST_BITS = 4096
_MOST_NODES = 200_000
_FEW_TERMS = 64


class _TooMuchWorkError(Exception):
    """Nested quadrature has passed its count of nodes."""


def switches(formulas: sp.Basic) -> list[sp.Expr]:
    """Expressions at whose zeros the formulas may fail to be smooth."""
    found = {test.lhs - test.rhs for test in formulas.atoms(sp.Rel)}
    found |= {call.args[0] for call in formulas.atoms(sp.Abs, sp.sign, sp.Heaviside)}
    found |= {a - b for call in formulas.atoms(sp.Max, sp.Min) for a, b in combinations(call.args, 2)}
    return sorted(found, key=sp.default_sort_key)


def _linear_root(formula: sp.Expr, variable: sp.Symbol) -> sp.Expr | None:
    slope = formula.diff(variable) if formula.is_polynomial(variable) else variable
    return None if slope == 0 or slope.has(variable) else -formula.xreplace({variable: 0}) / slope


def limits_of(node: sp.Basic) -> Variables:
    """An integral's or sum's variables, outermost first."""
    integer = isinstance(node, sp.Sum)
    return [(variable, Range(low, high, integer=integer)) for variable, low, high in reversed(node.limits)]


def _backend(node: sp.Basic) -> Operation | None:
    return _inner(node) if isinstance(node, REMAINDERS) else real_operation(node)


@lru_cache(maxsize=64)
def _inner(node: sp.Basic) -> Operation:
    rule = Quadrature([node.function], limits_of(node), operands(node))

    @lru_cache(maxsize=16)
    def at(_: int, *values: Real) -> Real:
        (estimate,) = rule.at(values)
        return estimate.value if estimate.is_sharp else NAN

    return lambda *values: at(ctx.prec, *values)


def as_ball(estimate: Estimate) -> arb:
    """The estimate, with room for the tails that were left out."""
    return to_ball(estimate.value, estimate.error + mp.ldexp(estimate.size, -sought_bits()))


class Quadrature:
    """Integrates formulas in `symbols` over `variables` on shared nodes, at FLINT's working precision.

    If `weighted`, the first formula is a density that multiplies the others, and the nodes follow it.

    >>> from fisherlab.geometry.algebra.balls import precision
    >>> x = sp.Symbol("x")
    >>> rule = Quadrature([sp.sqrt(1 - x) * sp.log(1 - x)], [(x, Range(sp.S(0), sp.S(1)))], [])
    >>> with precision(128):
    ...     (estimate,) = rule.at([])
    >>> mp.nstr(estimate.value, 20)
    '-0.44444444444444444444'
    """

    def __init__(
        self,
        formulas: Sequence[sp.Expr],
        variables: Variables,
        symbols: Sequence[sp.Basic],
        *,
        weighted: bool = False,
    ) -> None:
        (x, self._span), *inner = variables
        self._weighted, self._count = weighted, len(formulas)
        whole, known = sp.Tuple(*formulas), {*symbols, x}
        kinks = [kink for kink in switches(whole) if kink.has(x) and kink.free_symbols <= known]
        sums = [part for part in whole.atoms(sp.Add) if part.has(x) and part.free_symbols <= known]
        roots = {part: _linear_root(part, x) for part in (*kinks, *sums)}
        cuts = self._span.points or sorted(
            {r for r in roots.values() if r is not None}, key=sp.default_sort_key
        )
        self._cuts = Tape([self._span.low, self._span.high, *cuts], symbols, _backend)
        self._curved = Tape([kink for kink in kinks if roots[kink] is None], symbols, _backend, [x])
        self._inner = Quadrature(formulas, inner, [*symbols, x], weighted=weighted) if inner else None
        # A sum such as 1 - x is worked out from the node's offset, and so keeps its digits at its own zero.
        gaps = {root: sp.Dummy(real=True) for root in cuts if not self._span.discrete}
        shifted = whole.xreplace(
            {
                part: part.diff(x) * gaps[roots[part]]
                for part in sums
                if roots[part] in gaps and not whole.has(*REMAINDERS)
            }
        )
        self._gaps = len(gaps)
        self._cancels = bool(inner) or _may_cancel(shifted, x)
        self._formulas = Tape(() if inner else shifted, symbols, _backend, [x, *gaps.values()])

    def at(self, values: Sequence[Real]) -> list[Estimate]:
        try:
            return self._estimates(values, iter(range(_MOST_NODES)))
        except _TooMuchWorkError:
            return [Estimate(NAN, mp.inf, ZERO)] * self._count

    def _estimates(self, values: Sequence[Real], budget: Iterator[int]) -> list[Estimate]:
        @cache
        def bound(bits: int) -> tuple[list[Real], Callable[..., Row]]:
            with mp.workprec(bits):
                return self._cuts(*values), self._formulas.bind(*values)

        def row(cut: Cut, offset: Real) -> Row:
            if next(budget, None) is None:
                raise _TooMuchWorkError
            if (bits := _bits_for(cut.place, offset, cancels=self._cancels)) > _MOST_BITS:
                return [NAN] * self._count
            places, formulas = bound(bits)
            with mp.workprec(bits):
                anchor = cut.place if cut.slot is None else places[cut.slot]
                x = anchor + offset
                if self._inner:
                    return [
                        e.value if e.is_sharp else NAN for e in self._inner._estimates([*values, x], budget)
                    ]
                first, *others = formulas(x, *(anchor - root + offset for root in places[2 : 2 + self._gaps]))
            return [first, *((first * f if first else ZERO for f in others) if self._weighted else others)]

        with mp.workprec(ctx.prec):
            guide = (lambda row: row[0]) if self._weighted else (lambda row: mp.fsum(row, absolute=True))
            low, high, *cuts = (Cut(place, slot) for slot, place in enumerate(bound(ctx.prec)[0]))
            return self._total(Integrands(row, guide), low, high, cuts, self._curved.bind(*values))

    def _total(
        self, integrands: Integrands, low: Cut, high: Cut, cuts: list[Cut], curved: Callable[[Real], Row]
    ) -> list[Estimate]:
        if self._span.points:
            return exactly([integrands.row(cut, ZERO) for cut in cuts])
        if mp.isnan(low.place) or mp.isnan(high.place):
            return [Estimate(NAN, mp.inf, ZERO)] * self._count
        if low.place >= high.place and not self._span.integer:
            if low.place == high.place:
                return exactly([[ZERO] * self._count])
            return [e._replace(value=-e.value) for e in self._total(integrands, high, low, cuts, curved)]
        if mp.isinf(low.place) and mp.isinf(high.place) and not any(mp.isfinite(cut.place) for cut in cuts):
            cuts = [Cut(ZERO)]
        if curved(ZERO):
            zeros = [_zeros(Stretch(integrands, *ends), curved) for ends in _ranges(low, high, cuts)]
            cuts = cuts + [Cut(zero) for found in zeros for zero in found]
        if not self._inner and (high.place - low.place > _FEW_TERMS or not self._span.integer):
            places = [float(cut.place) for ends in _ranges(low, high, cuts) for cut in ends]
            # A sum's terms need not exist between the integers.
            node = mp.nint if self._span.integer else mp.mpf
            height = cache(lambda x: float(mp.ln(abs(integrands.guide(integrands.row(Cut(x), ZERO))))))
            peaks = hidden_peaks(lambda x: height(node(x)), places)
            if peaks is None:
                return [Estimate(NAN, mp.inf, ZERO)] * self._count
            cuts = cuts + [Cut(mp.mpf(peak)) for peak in peaks]
        if self._span.integer:
            return summed(integrands, low.place, high.place, [cut.place for cut in cuts])
        return integrated(integrands, _ranges(low, high, cuts))


def _may_cancel(formulas: sp.Tuple, x: sp.Symbol) -> bool:
    """False if nothing that could be singular at a cut depends on the digits of x itself."""
    bases = [power.base for power in formulas.atoms(sp.Pow) if not (power.exp.is_Integer and power.exp > 0)]
    inside = sp.Tuple(*bases, *(call.args[0] for call in formulas.atoms(sp.log)))
    parts = (*inside.atoms(sp.Add, sp.Function), *formulas.atoms(sp.Rel, *REMAINDERS))
    tame = (sp.exp, sp.log, sp.Abs, sp.sign)
    poles = (call for call in formulas.atoms(sp.Function) if not isinstance(call, tame))
    return any(part.has(x) for part in (*parts, *poles) if not isinstance(part, sp.exp))


def _bits_for(place: Real, offset: Real, *, cancels: bool) -> int:
    """Enough bits to tell place + offset from place, and for 1 - exp(-x) near 0 or x + 1 - x far out."""
    if not offset:
        return ctx.prec
    lost = (max(mp.mag(place), 0) if place else 0) - mp.mag(offset)
    extra = lost if lost > 0 and place and cancels else min(abs(lost), 3 * ctx.prec)
    return ctx.prec if extra < ctx.prec // 8 else ctx.prec << (1 + extra // ctx.prec).bit_length()


def _ranges(low: Cut, high: Cut, cuts: Sequence[Cut]) -> list[tuple[Cut, Cut]]:
    """The ranges between cuts. Two formulas for one place make one cut."""
    kept = [low]
    for cut in sorted((cut for cut in cuts if low.place < cut.place < high.place), key=lambda cut: cut.place):
        if min(cut.place - kept[-1].place, high.place - cut.place) > mp.ldexp(abs(cut.place), 16 - ctx.prec):
            kept.append(cut)
    return list(pairwise([*kept, high]))


def _zeros(stretch: Stretch, curved: Callable[[Real], Row]) -> list[Real]:
    """The places in a range where one of some functions changes sign."""
    places = [
        cut.place + offset for cut, offset, _ in (stretch.node(mp.sinh(k / 16)) for k in range(-64, 65))
    ]
    zeros = []
    for (left, before), (right, after) in pairwise((x, curved(x)) for x in places):
        for i in (i for i in range(len(before)) if before[i] * after[i] <= 0 and before[i]):
            low, high = left, right
            for _ in range(ctx.prec):
                middle = (low + high) / 2
                low, high = (middle, high) if curved(middle)[i] * before[i] > 0 else (low, middle)
            zeros.append(high)
    return zeros
