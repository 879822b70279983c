"""Expectations under a density: the closed form where one is found and confirmed, and else the integral."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import sympy as sp

from ..algebra.calculus import REMAINDERS, diverges, kinks, log_derivative
from ..algebra.domain import HALF_LINE, REAL_LINE, Domain, Range
from ..algebra.field import tidy
from ..algebra.fractions import TooLargeError
from ..algebra.inversion import preimages
from .charts import Piece, Product, smooth_pieces
from .convergence import conditional
from .exponential import ExponentialFamily
from .guard import confirmed
from .integrals import integrate
from .series import add_up
from .sphere import mass_on_sphere

Formulas = list[sp.Expr | None]


def _integrals(piece: Piece, domain: Domain) -> Formulas:
    try:
        values = (add_up if piece.span.discrete else integrate)(piece, domain)
        formulas = [value and conditional(value, domain) for value in values]
    except (TooLargeError, ZeroDivisionError):
        # A kernel's formula divides by zero at isolated numbers, where only its limit holds.
        return [None] * len(piece.products)
    return formulas if None not in formulas or piece.span.discrete else _by_cases(piece, domain, formulas)


def _by_cases(piece: Piece, domain: Domain, formulas: Formulas) -> Formulas:
    """Where two kinks may come in either order, as in E|x| for Laplace's law, solve both orders."""
    x = piece.variable
    roots = [root for kink in kinks(piece.formulas, x) for root in preimages(kink, x, sp.S.Zero) or ()]
    gap = tidy(roots[0] - roots[1], domain) if len(set(roots)) == len(roots) == 2 else sp.S.Zero
    bound = set().union(piece.span.free_symbols, *(span.free_symbols for span in domain.ranges.values()))
    free = [s for s in domain.symbols if domain.ranges[s] == REAL_LINE and s not in bound]
    movable = next((s for s in free if gap.is_polynomial(s) and gap.diff(s).is_Rational and gap.has(s)), None)
    if movable is None:
        return formulas
    distance = sp.Dummy(positive=True)
    ordered = Domain(tuple(entry for entry in domain.entries if entry[0] != movable)).extended(
        distance, HALF_LINE
    )
    sides = []
    for sign in (1, -1):
        place = sp.expand(movable + (sign * distance - gap) / gap.diff(movable))
        sides.append(_integrals(piece.substituted({movable: place}), ordered))

    def joined(above: sp.Expr | None, below: sp.Expr | None) -> sp.Expr | None:
        if above is None or below is None or diverges(above + below):
            return None
        if tidy(above - below, ordered) == 0:
            return above.xreplace({distance: sp.Abs(gap)})
        return sp.Piecewise(
            (above.xreplace({distance: gap}), gap >= 0), (below.xreplace({distance: -gap}), True)
        )

    return [
        joined(*both) if formula is None else formula for formula, *both in zip(formulas, *sides, strict=True)
    ]


@dataclass(frozen=True)
class Law:
    """A density of the variables in `sample`. `domain` holds the `coordinates` and the constants."""

    density: sp.Expr
    sample: Domain
    domain: Domain
    coordinates: tuple[sp.Symbol, ...]

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_exponential"}

    @cached_property
    def weight(self) -> sp.Expr:
        """The density with respect to the variables themselves, which on a sphere are angles."""
        return sp.Mul(self.density, *(embedding.area for embedding in self.sample.embeddings))

    @cached_property
    def scores(self) -> tuple[sp.Expr, ...]:
        return tuple(log_derivative(self.density, symbol) for symbol in self.coordinates)

    @cached_property
    def _exponential(self) -> ExponentialFamily | None:
        if self.density.has(*REMAINDERS):
            # Its moments would be differences of integrals, which cancel where the centred integral does not.
            return None
        try:
            return ExponentialFamily.recognise(self.scores, self.coordinates, self.sample, self.domain)
        except TooLargeError:
            return None

    def piece(self, products: Sequence[Product]) -> Piece:
        """The integrals over the last variable."""
        return Piece(*self.sample.entries[-1], self.weight, tuple(products))

    @cached_property
    def mass(self) -> sp.Expr:
        """The integral of the density, which need not be 1."""
        for sphere in self.sample.embeddings:
            if sphere.spherical and sphere.symbols == self.sample.symbols:
                return mass_on_sphere(self.density, sphere, self.sample, self.domain) or self.remainder(())
        (mass,) = self._iterated([()], normalised=False)
        return self.remainder(()) if mass is None else mass

    def expectations(
        self, products: Sequence[Product], rewrite: Callable[[int], Product] | None = None
    ) -> list[sp.Expr]:
        """E[Π factors] for each product. `rewrite(i)` is another product with the i-th one's expectation."""
        found: Formulas = [None] * len(products)

        def attempt(
            route: Callable[[list[Product]], Formulas], form: Callable[[int], Product], *, checked: bool
        ) -> None:
            if pending := [i for i, formula in enumerate(found) if formula is None]:
                formulas = route([form(i) for i in pending])
                if not checked and len(self.sample.entries) == 1:
                    formulas = confirmed(formulas, self.piece([products[i] for i in pending]), self.domain)
                for i, formula in zip(pending, formulas, strict=True):
                    found[i] = formula

        attempt(self._from_statistics, products.__getitem__, checked=False)
        attempt(self._iterated, products.__getitem__, checked=True)
        if rewrite is not None:
            attempt(self._unconditional, rewrite, checked=False)
        return [
            self.remainder(p) if formula is None else formula
            for p, formula in zip(products, found, strict=True)
        ]

    def _from_statistics(self, products: list[Product]) -> Formulas:
        def one(product: Product) -> sp.Expr | None:
            if not sp.Tuple(*product).has(*self.sample.symbols):
                return tidy(sp.Mul(*product), self.domain)
            try:
                return self._exponential and self._exponential.expectation(product)
            except TooLargeError:
                return None

        return list(map(one, products))

    def _unconditional(self, products: list[Product]) -> Formulas:
        """Two forms of one expectation may converge on different ranges, so conditions do not carry over."""
        return [None if f is None or diverges(f) else f for f in self._iterated(products)]

    def _iterated(self, products: list[Product], *, normalised: bool = True) -> Formulas:
        """Integrate out the last variable, and go on with the marginal density and conditional means."""
        outer = Domain(self.sample.entries[:-1])
        domain = self.domain + outer
        piece = self.piece([(), *products])
        mass, *formulas = confirmed(_integrals(piece, domain), piece, domain)
        if not outer.entries:
            # A mass of 1 in disguise, such as a typed 0.3989422804 for 1/√(2π), would stay in every result.
            if not normalised or mass is None or mass == 1 or diverges(mass):
                return formulas
            return [None if f is None else tidy(sp.piecewise_fold(f / mass), domain) for f in formulas]
        if mass is None or diverges(mass):
            return [None] * len(products)
        means = {
            i: (tidy(f / mass, domain),) for i, f in enumerate(formulas) if f is not None and not diverges(f)
        }
        marginal = replace(self, density=mass, sample=outer)
        solved = dict(
            zip(means, marginal._iterated(list(means.values()), normalised=normalised), strict=True)
        )
        return [solved.get(i) for i in range(len(products))]

    def remainder(self, product: Product) -> sp.Expr:
        """E[Π factors] as it stands, cut so that no kink moves with the coordinates."""
        piece = self.piece([product])
        pieces = (
            [piece]
            if piece.span.discrete
            else smooth_pieces(piece, self.domain + Domain(self.sample.entries[:-1]))
        )
        total = sp.Add(*(_written(sp.Mul(p.weight, *p.products[0]), p.variable, p.span) for p in pieces))
        for variable, span in reversed(self.sample.entries[:-1]):
            total = _written(total, variable, span)
        return total


def _written(integrand: sp.Expr, variable: sp.Symbol, span: Range) -> sp.Expr:
    if span.points:
        return sp.Add(*(integrand.xreplace({variable: point}) for point in span.points))
    if span.integer and (first := _first_term(integrand, variable, span.low)) is not None:
        return first + _written(integrand, variable, replace(span, low=span.low + 1))
    kind = sp.Sum if span.integer else sp.Integral
    return kind(integrand, (variable, span.low, span.high)) if integrand != 0 else integrand


def _first_term(summand: sp.Expr, x: sp.Symbol, low: sp.Expr) -> sp.Expr | None:
    """A term that holds 0ᵇ, as in a discrete Weibull law; else None. Its slope in b would be 0 log 0."""
    powers = [
        power
        for power in summand.atoms(sp.Pow)
        if power.exp.is_positive and power.exp.free_symbols and power.base.xreplace({x: low}) == 0
    ]
    if not powers or low.is_infinite:
        return None
    term = summand.xreplace(dict.fromkeys(powers, sp.S.Zero)).xreplace({x: low})
    return None if term.has(sp.nan, sp.zoo) else term
