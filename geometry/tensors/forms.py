"""Differential forms on a space of parameters, whose coefficients may depend on the sample."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any

import sympy as sp

from ..algebra.calculus import derivative
from ..algebra.field import tidy
from ..errors import InputError, require_kind
from ..reading.formulas import Formula, read_formula
from .connection import Connection
from .space import Space, Vector

Term = tuple[tuple[int, ...], sp.Expr]


class Form:
    """Σ f dθⁱ ∧ dθʲ ∧ ..., on a Family, Metric or Connection.

    `components` maps a coordinate, or a tuple of them, to its coefficient. A lone formula is a function.

    >>> from fisherlab.geometry import families
    >>> alpha = Form({"mu": "x^2"}, families.normal())
    >>> alpha.expectation().d()
    Form({(mu, sigma): -2*sigma})
    """

    def __init__(self, components: Mapping[Any, Formula] | Formula, space: Space) -> None:
        require_kind(space, Space, "the family or Metric that the form lives on")
        self.space = space
        given = components if isinstance(components, Mapping) else {(): components}
        terms = [
            (
                tuple(map(self._index, key if isinstance(key, tuple) else (key,))),
                read_formula(value, space.names),
            )
            for key, value in given.items()
        ]
        degrees = {len(indices) for indices, _ in terms}
        if len(degrees) > 1:
            raise InputError("The components have different degrees; give a form of one degree.")
        self.degree = max(degrees, default=0)
        self._terms = self._gathered(terms)

    def _index(self, name: Any) -> int:
        (symbol,) = self.space.by_coordinate({name: 0}, {})
        if symbol not in self.space.coordinates:
            raise InputError(f"{name} is a constant, so it has no differential; declare it as a parameter.")
        return self.space.coordinates.index(symbol)

    def _gathered(self, terms: Iterable[Term]) -> dict[tuple[int, ...], sp.Expr]:
        totals: dict[tuple[int, ...], sp.Expr] = defaultdict(lambda: sp.S.Zero)
        for indices, coefficient in terms:
            if len(set(indices)) == len(indices):
                swaps = sum(a > b for i, a in enumerate(indices) for b in indices[i:])
                totals[tuple(sorted(indices))] += (-1) ** swaps * coefficient
        tidied = {key: tidy(total, self.space.scope) for key, total in sorted(totals.items())}
        return {key: coefficient for key, coefficient in tidied.items() if coefficient != 0}

    def _like(self, terms: Iterable[Term], degree: int) -> "Form":
        form = Form({}, self.space)
        form.degree, form._terms = degree, self._gathered(terms)
        return form

    def _require_same_space(self, other: Space) -> None:
        if other.coordinates != self.space.coordinates:
            raise InputError(
                f"Coordinates {other.coordinates} and {self.space.coordinates} differ; use one space."
            )

    @property
    def components(self) -> dict[tuple[sp.Symbol, ...], sp.Expr]:
        """The coefficients that are not zero, by increasing tuples of coordinates."""
        return {tuple(self.space.coordinates[i] for i in key): value for key, value in self._terms.items()}

    def __repr__(self) -> str:
        return f"Form({self.components})"

    def latex(self) -> str:
        """LaTeX, without dollar signs."""
        terms = (
            rf"\left({sp.latex(value)}\right)" + r" \wedge ".join(rf"\,d{sp.latex(symbol)}" for symbol in key)
            for key, value in self.components.items()
        )
        return " + ".join(terms) or "0"

    _repr_latex_ = Space._repr_latex_

    def __eq__(self, other: object) -> bool:
        """True if the difference cancels exactly."""
        if not isinstance(other, Form):
            return other == 0 and not self._terms
        return self.degree == other.degree and not (self - other)._terms

    __hash__ = None  # pyright: ignore[reportAssignmentType]

    def __add__(self, other: "Form") -> "Form":
        self._require_same_space(other.space)
        if self.degree != other.degree:
            raise InputError(
                f"Forms of degrees {self.degree} and {other.degree} have no sum; add equal degrees."
            )
        return self._like([*self._terms.items(), *other._terms.items()], self.degree)

    def __mul__(self, factor: Formula) -> "Form":
        return self.wedge(Form(factor, self.space))

    __rmul__ = __mul__

    def __neg__(self) -> "Form":
        return self * -1

    def __sub__(self, other: "Form") -> "Form":
        return self + -other

    def wedge(self, other: "Form") -> "Form":
        """The exterior product, also written `a ^ b`."""
        require_kind(other, Form, "a Form")
        self._require_same_space(other.space)
        terms = ((a + b, f * g) for a, f in self._terms.items() for b, g in other._terms.items())
        return self._like(terms, self.degree + other.degree)

    __xor__ = wedge

    def d(self) -> "Form":
        """The exterior derivative, with the sample held fixed."""
        coordinates = list(enumerate(self.space.coordinates))
        terms = (
            ((i, *key), derivative(f, symbol)) for key, f in self._terms.items() for i, symbol in coordinates
        )
        return self._like(terms, self.degree + 1)

    def interior(self, vector: Vector) -> "Form":
        """ι_X α = α(X, ...)."""
        x = self.space.vector(vector)
        terms = (
            (key[:place] + key[place + 1 :], (-1) ** place * x[i] * f)
            for key, f in self._terms.items()
            for place, i in enumerate(key)
        )
        return self._like(terms, max(self.degree - 1, 0))

    def lie(self, vector: Vector) -> "Form":
        """The Lie derivative, for which L_X dθᵏ = ∂ⱼXᵏ dθʲ."""
        x = self.space.vector(vector)
        return self._derivation(
            x, [[derivative(component, symbol) for symbol in self.space.coordinates] for component in x]
        )

    def covariant(self, connection: Connection, vector: Vector) -> "Form":
        """The covariant derivative, for which ∇_X dθᵏ = -Γᵏᵢⱼ Xⁱ dθʲ."""
        require_kind(connection, Connection, "a Connection, such as family.connection(alpha)")
        self._require_same_space(connection)
        x, gamma, indices = self.space.vector(vector), connection.christoffels(), range(self.space.dimension)
        return self._derivation(
            x, [[-sum(gamma[k, i, j] * x[i] for i in indices) for j in indices] for k in indices]
        )

    def _derivation(self, x: list[sp.Expr], on_differentials: list[list[sp.Expr]]) -> "Form":
        terms = []
        for key, f in self._terms.items():
            terms += [
                (key, c * derivative(f, symbol)) for c, symbol in zip(x, self.space.coordinates, strict=True)
            ]
            for place, k in enumerate(key):
                terms += [
                    ((*key[:place], j, *key[place + 1 :]), f * c) for j, c in enumerate(on_differentials[k])
                ]
        return self._like(terms, self.degree)

    def expectation(self) -> "Form":
        """E[α], coefficient by coefficient."""
        expect = getattr(self.space, "expectation", None)
        if expect is None:
            raise InputError("Only a form on a Family has an expectation; build it on one.")
        return self._like(((key, expect(f)) for key, f in self._terms.items()), self.degree)
