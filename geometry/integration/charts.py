"""Changes of variable onto the standard ranges, found among an integrand's own subexpressions."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import sympy as sp

from ..algebra.calculus import KINKED, derivative, kinks
from ..algebra.domain import CIRCLE, HALF_LINE, REAL_LINE, UNIT_INTERVAL, Domain, Range
from ..algebra.field import tidy
from ..algebra.inversion import limit_at, preimages
from ..algebra.presentation import size
from ..algebra.signs import ZERO, is_positive, sign_of, signs
from .terms import Monomial

# One variable for each range lets every cache recognise an integral that it has seen.
_VARIABLES = {
    REAL_LINE: sp.Dummy("u", real=True),
    HALF_LINE: sp.Dummy("u", positive=True),
    UNIT_INTERVAL: sp.Dummy("u", positive=True),
    CIRCLE: sp.Dummy("u", real=True),
}
_MOST_CUTS = 4

Product = tuple[sp.Expr, ...]


@dataclass(frozen=True)
class Piece:
    """The integrals ∫ weight × product d(variable) over `span`, one for each product of factors."""

    variable: sp.Symbol
    span: Range
    weight: sp.Expr
    products: tuple[Product, ...]

    def substituted(self, replacements: dict[sp.Expr, sp.Expr]) -> "Piece":
        factors = {factor: factor.xreplace(replacements) for factor in self.formulas[1:]}
        products = tuple(tuple(factors[factor] for factor in product) for product in self.products)
        return Piece(self.variable, self.span, self.weight.xreplace(replacements), products)

    def moved(self, span: Range, image: sp.Expr, jacobian: sp.Expr) -> "Piece":
        """The same integrals in the standard variable of `span`, of which `image` is a function."""
        piece = self.substituted({self.variable: image})
        return Piece(_VARIABLES[span], span, piece.weight * jacobian, piece.products)

    @property
    def formulas(self) -> sp.Tuple:
        return sp.Tuple(self.weight, *{factor for product in self.products for factor in product})


def _affine(low: sp.Expr, high: sp.Expr) -> tuple[Range, sp.Expr, sp.Expr]:
    """A standard range, the map from it onto (low, high), and that map's Jacobian."""
    if high is sp.oo and low is -sp.oo:
        return REAL_LINE, _VARIABLES[REAL_LINE], sp.S.One
    if high is sp.oo or low is -sp.oo:
        u = _VARIABLES[HALF_LINE]
        return HALF_LINE, (low + u if high is sp.oo else high - u), sp.S.One
    return UNIT_INTERVAL, low + (high - low) * _VARIABLES[UNIT_INTERVAL], high - low


def standardised(piece: Piece) -> Piece:
    return piece.moved(*_affine(piece.span.low, piece.span.high))


def _cut(piece: Piece, at: sp.Expr) -> list[Piece]:
    return [piece.moved(*_affine(*ends)) for ends in ((piece.span.low, at), (at, piece.span.high))]


def smooth_pieces(piece: Piece, domain: Domain, cuts: int = _MOST_CUTS) -> list[Piece]:
    """Pieces that add up to this one, cut at each kink such as |x - μ| that the ranges let us place."""
    u, span = piece.variable, piece.span
    inner = domain.extended(u, Range(span.low, span.high) if span.periodic else span)
    while (settled := _settled_kinks(piece.formulas, u, inner)) and (
        after := piece.substituted(settled)
    ) != piece:
        piece = after
    for kink in kinks(piece.formulas, u) if cuts else ():
        roots = None if kink.has(*KINKED) else preimages(tidy(kink, inner), u, sp.S.Zero)
        for root in roots or preimages(kink, u, sp.S.Zero) or ():
            gaps = (tidy(root, domain) - span.low, span.high - tidy(root, domain))
            if root.is_real is not False and all(gap.has(sp.oo) or is_positive(gap, domain) for gap in gaps):
                halves = _cut(piece, tidy(root, domain))
                return [part for half in halves for part in smooth_pieces(half, domain, cuts - 1)]
    return [piece] if piece.weight != 0 else []


def _settled_kinks(formulas: sp.Tuple, u: sp.Symbol, domain: Domain) -> dict[sp.Expr, sp.Expr]:
    """The smooth value of each kinked function or test whose argument keeps one sign."""

    def side(argument: sp.Expr) -> int | None:
        if domain.ranges[u].discrete and signs(argument, domain) >= ZERO:
            return None
        return sign_of(argument, domain) or sign_of(tidy(argument, domain), domain)

    settled = {}
    for call in formulas.atoms(sp.Abs, sp.sign, sp.Heaviside, sp.Max, sp.Min, sp.Rel):
        first = call.args[0]
        compares = isinstance(call, sp.Max | sp.Min | sp.Rel)
        if not call.has(u) or (compares and len(call.args) != 2):
            continue
        if sign := side(first - call.args[1] if compares else first):
            if isinstance(call, sp.Max | sp.Min):
                settled[call] = call.args[(sign > 0) != isinstance(call, sp.Max)]
            else:
                at_sign = call.func(sign, 0) if compares else call.func(sign)
                settled[call] = sign * first if isinstance(call, sp.Abs) else at_sign
    return settled


def around_circle(piece: Piece, domain: Domain) -> Iterator[Piece]:
    """The integrals over one period, centred on each angle a*x + b in the weight.

    They are equal only if the integrand is periodic, as it is whenever a kernel on the circle accepts it.
    """
    length = piece.span.high - piece.span.low
    angles = {wave.args[0] for wave in piece.weight.atoms(sp.sin, sp.cos) if wave.has(piece.variable)}
    for angle in sorted(angles, key=sp.default_sort_key) if length.is_finite else ():
        slope = derivative(angle, piece.variable)
        for multiple in (1, 2):
            if (
                not slope.has(piece.variable)
                and tidy(multiple * slope * length / (2 * sp.pi), domain).is_Integer
            ):
                for image in preimages(multiple * angle, piece.variable, _VARIABLES[CIRCLE]) or ():
                    yield piece.moved(CIRCLE, image, length / (2 * sp.pi))
                break


def substitutions(piece: Piece, monomials: Iterable[Monomial], domain: Domain) -> Iterator[list[Piece]]:
    """Ways to rewrite the piece as a sum of others, likeliest first, suggested by the monomials' bases."""
    u, v = piece.variable, _VARIABLES[UNIT_INTERVAL]
    half_turn, stretch = sp.acos(1 - 2 * v), 1 / sp.sqrt(v * (1 - v))
    if piece.span == CIRCLE:
        yield [piece.moved(UNIT_INTERVAL, side * half_turn, stretch) for side in (1, -1)]
        return
    if piece.span == UNIT_INTERVAL and piece.weight.has(sp.sin(sp.pi * u), sp.cos(sp.pi * u)):
        yield [piece.moved(UNIT_INTERVAL, half_turn / sp.pi, stretch / sp.pi)]
    monomials = sorted(
        monomials, key=lambda m: sp.default_sort_key(sp.Tuple(*sorted(m, key=sp.default_sort_key)))
    )
    bases = sorted(
        {base for m in monomials for base, _ in m}, key=lambda b: (-size(b), sp.default_sort_key(b))
    )
    for root in (
        sorted(sp.Tuple(*bases).atoms(sp.Pow), key=sp.default_sort_key) if piece.span == REAL_LINE else ()
    ):
        # u = sinh(v)/√c takes the root out of √(1 + c u²).
        c = root.base.coeff(u, 2)
        if root.exp.is_Rational and root.exp.q == 2 and root.base == 1 + c * u**2 and is_positive(c, domain):
            yield [piece.moved(REAL_LINE, sp.sinh(u) / sp.sqrt(c), sp.cosh(u) / sp.sqrt(c))]
            break
    for centre in dict.fromkeys(_centres(monomials, bases, u, domain)) if piece.span == REAL_LINE else ():
        yield _cut(piece, centre)
    chains = [1 / base for base in bases if base.is_Add]
    chains += [part for base in bases for part in sp.preorder_traversal(base) if isinstance(part, sp.Expr)]
    chains += [1 / chain for chain in chains if isinstance(chain, sp.exp)]
    for chain in dict.fromkeys(chains):
        curved = chain.count(u) == 1 and derivative(chain, u).has(u)
        if curved and (changed := _along_chain(piece, chain, domain)):
            yield [changed]
    if piece.span == UNIT_INTERVAL:
        odds = _VARIABLES[HALF_LINE]
        yield [piece.moved(HALF_LINE, odds / (1 + odds), 1 / (1 + odds) ** 2)]


def _centres(
    monomials: list[Monomial], bases: list[sp.Expr], u: sp.Symbol, domain: Domain
) -> Iterator[sp.Expr]:
    """The point about which each polynomial could be even."""
    exponents = [sp.Add(*(c * b.args[0] for b, c in m if isinstance(b, sp.exp))) for m in monomials]
    for polynomial in (*(base for base in bases if base.is_Add), *exponents):
        if polynomial.is_polynomial(u) and (degree := sp.degree(polynomial, u)) > 1:
            first, second = (polynomial.coeff(u, degree - i) for i in (0, 1))
            yield tidy(-second / (degree * first), domain)


def _along_chain(piece: Piece, chain: sp.Expr, domain: Domain) -> Piece | None:
    """The piece in the variable v = chain(u), if that is monotone."""
    u = piece.variable
    inner = domain.extended(u, piece.span)
    positive = all(is_positive(p.base, inner) for p in chain.atoms(sp.Pow) if p.has(u))
    direction = sign_of(derivative(chain, u), inner) if positive else None
    if direction is None or preimages(chain, u, u) is None:
        return None
    low, high = (limit_at(chain, u, end, domain) for end in (piece.span.low, piece.span.high)[::direction])
    if any(
        (end.has(sp.nan, sp.zoo, sp.oo, -sp.oo) and not end.is_Atom) or end is sp.nan for end in (low, high)
    ):
        return None
    span, value, stretch = _affine(low, high)
    v = sp.Dummy(real=True)
    images = preimages(chain, u, v)
    if not images:
        return None
    jacobian = direction * stretch * derivative(images[0], v)
    return piece.moved(span, images[0].xreplace({v: value}), jacobian.xreplace({v: value}))
