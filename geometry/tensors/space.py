"""What families, metrics and connections share: coordinates, constants, and formulas in them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any

import sympy as sp

from ..algebra.balls import ball, ball_operation, sharp_values
from ..algebra.domain import Domain, describe
from ..algebra.tape import Tape
from ..errors import InputError
from ..reading.formulas import Formula, Names, read_array, read_formula
from ..reading.names import spelling
from ..reading.ranges import Declarations, declare, names_in

Vector = str | Sequence[Formula] | Mapping[Any, Formula] | sp.MatrixBase


class Space:
    """Coordinates with their ranges, and constants: symbols that are not coordinates."""

    def __init__(
        self, parameters: Declarations | Domain, constants: Declarations | Domain | None = None
    ) -> None:
        self.constants = declare(constants)
        self.parameters = declare(parameters, self.constants)
        self.domain = self.constants + self.parameters
        self.coordinates: tuple[sp.Symbol, ...] = self.parameters.symbols
        #: Integrals that equal 1, by which quadrature can tell that it has found all of a density.
        self.masses: tuple[sp.Expr, ...] = ()
        if not self.coordinates:
            raise InputError('There are no parameters; declare at least one, as in {"k": "(0, oo)"}.')
        for symbol, span in self.parameters.entries:
            if span.discrete:
                raise InputError(
                    f"The parameter {symbol} is discrete, so it is no coordinate; make it a constant."
                )

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if not name.startswith("_cached")}

    @property
    def dimension(self) -> int:
        return len(self.coordinates)

    @property
    def scope(self) -> Domain:
        """Every symbol that a formula on this space may hold."""
        return self.domain

    @cached_property
    def names(self) -> Names:
        return names_in(self.scope)

    @property
    def _second_suffix(self) -> str:
        suffix = "_q"
        while any(spelling(f"{symbol.name}{suffix}") in self.names for symbol in self.coordinates):
            suffix += "q"
        return suffix

    @property
    def second_point(self) -> dict[sp.Symbol, sp.Symbol]:
        """The symbols for the coordinates of q, in a divergence or a distance."""
        return {c: sp.Symbol(f"{c.name}{self._second_suffix}", **c.assumptions0) for c in self.coordinates}

    @property
    def two_points(self) -> Domain:
        """The constants, the coordinates, and those of the second point."""
        second = self.parameters.renamed(self.second_point)
        embeddings = tuple(replace(e, suffix=self._second_suffix) for e in second.embeddings)
        return self.domain + Domain(second.entries, embeddings)

    def latex(self) -> str:
        """LaTeX, without dollar signs."""
        raise NotImplementedError

    def _repr_latex_(self) -> str:
        return f"$\\displaystyle {self.latex()}$"

    def by_coordinate(self, formulas: Mapping[Any, Formula], names: Names) -> dict[sp.Symbol, sp.Expr]:
        """A mapping from names of coordinates or constants to formulas, read."""
        if not isinstance(formulas, Mapping):
            raise InputError(f'Give a dict from name to formula, such as {{"{self.coordinates[0]}": "..."}}.')
        symbols = {spelling(symbol.name): symbol for symbol in self.domain.symbols}
        for key in formulas:
            if spelling(str(key)) not in symbols:
                raise InputError(f"'{key}' is not a coordinate; use {', '.join(map(str, self.coordinates))}.")
        return {symbols[spelling(str(key))]: read_formula(value, names) for key, value in formulas.items()}

    def vector(self, components: Vector) -> list[sp.Expr]:
        """A vector field or covector, from components in order, or by name with zeros left out."""
        if isinstance(components, Mapping):
            given = self.by_coordinate(components, self.names)
            return [given.get(symbol, sp.S.Zero) for symbol in self.coordinates]
        flat = list(components) if isinstance(components, sp.MatrixBase) else components
        return list(read_array(flat, self.names, 1, self.dimension))

    def completed(self, images: Mapping[sp.Symbol, sp.Expr], source: "Space") -> dict[sp.Symbol, sp.Expr]:
        """A checked map from `source`, in which each of our symbols that has no formula is its namesake."""
        images = dict(images)
        for symbol in (symbol for symbol in self.domain.symbols if symbol not in images):
            if spelling(symbol.name) not in source.names:
                raise InputError(
                    f"The map gives no formula for {symbol}; add one, or declare {symbol} again."
                )
            images[symbol] = source.names[spelling(symbol.name)]
        self.require_inside(images, source.domain)
        return images

    def require_inside(self, images: Mapping[sp.Symbol, sp.Expr], source: Domain) -> None:
        """Refuse a map from `source` that leaves the ranges at some sampled point."""
        for symbol, image in images.items():
            span = self.domain.ranges[symbol]
            if span.periodic or (source.ranges.get(image) == span and not span.free_symbols):
                continue
            sides = ((span.low, 1), (span.high, -1))
            gaps = [
                sp.oo if end.is_infinite else side * (image - end.xreplace(images)) for end, side in sides
            ]
            tape = Tape([image, *gaps], source.symbols, ball_operation)
            bounded = span.low.is_finite or span.high.is_finite
            for count, point in enumerate(
                (*source.samples(8), *source.samples(24 * bool(bounded), wide=True))
            ):
                value, *room = sharp_values(tape, list(map(ball, point.values())))
                # A gap that underflows to zero is no fault, unless it is exactly zero.
                ends = zip(room, gaps, span.closed, strict=True)
                outside = any(space < 0 or (gap == 0 and not closed) for space, gap, closed in ends)
                # Far out, NaN may only mean that the digits ran out.
                if outside or (count < 8 and any(map(math.isnan, (value, *room)))):
                    place = describe(point, image.free_symbols)
                    raise InputError(
                        f"{symbol} = {value:.6g}{f' at {place}' * bool(place)} is outside its range {span}; "
                        "correct the formula or narrow the ranges."
                    )
