"""Identities between differential forms whose coefficients may depend on the sample.

The algebra is written out here apart from `geometry.Form`, with derivatives and means left unevaluated.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations
from typing import Any, Unpack

import numpy as np
import sympy as sp

from ...geometry import Connection, Family, Form, InputError
from ...geometry.errors import require_kind
from ...geometry.reading.formulas import Formula
from ...geometry.tensors.space import Space
from ..judging.judge import judge
from ..judging.notation import OPERATIONS, Operations, Scope
from ..judging.question import Options, Question, Side, require_known
from ..oracle.formulas import Mean, Slope, as_formulas
from ..verdict import Verdict
from .models import Affine


@dataclass(frozen=True)
class _Form:
    """`at(*indices)` is the form's value on those coordinate vectors, in any order."""

    degree: int
    at: Callable[..., sp.Expr]
    __array_ufunc__ = None

    def __add__(self, other: Any) -> "_Form":
        other = _form(other)
        if self.degree != other.degree:
            raise InputError(
                f"Forms of degrees {self.degree} and {other.degree} have no sum; add equal degrees."
            )
        return _Form(self.degree, lambda *i: self.at(*i) + other.at(*i))

    def __mul__(self, other: Any) -> "_Form":
        if self.degree and _form(other).degree:
            raise InputError("Two forms are multiplied; write wedge(a, b).")
        return _wedge(self, other)

    __radd__, __rmul__ = __add__, __mul__


def _form(value: Any) -> _Form:
    if isinstance(value, _Form):
        return value
    if value.size != 1:
        raise InputError("A vector stands where a form should; check the order of the arguments.")
    return _Form(0, value.item)


def _wedge(left: Any, right: Any) -> _Form:
    a, b = _form(left), _form(right)

    def at(*index: int) -> sp.Expr:
        total = sp.S.Zero
        for chosen in combinations(range(len(index)), a.degree):
            rest = (i for place, i in enumerate(index) if place not in chosen)
            sign = (-1) ** (sum(chosen) - sum(range(a.degree)))
            total += sign * a.at(*(index[place] for place in chosen)) * b.at(*rest)
        return total

    return _Form(a.degree + b.degree, at)


def _operations(space: Space, affine: Callable[[], Affine]) -> Operations:
    coordinates, size = space.coordinates, range(space.dimension)

    def slope(formula: sp.Expr, i: int) -> sp.Expr:
        if formula.is_Atom:
            return sp.S(int(formula == coordinates[i]))
        return Slope(formula, coordinates[i])

    def vector(value: Any) -> Any:
        if not isinstance(value, np.ndarray) or value.size != space.dimension:
            raise InputError(
                f"A vector needs {space.dimension} components in square brackets, and comes first."
            )
        return value.reshape(-1)

    def d(value: Any) -> _Form:
        a = _form(value)
        return _Form(
            a.degree + 1,
            lambda *i: sp.Add(*((-1) ** n * slope(a.at(*i[:n], *i[n + 1 :]), i[n]) for n in range(len(i)))),
        )

    def interior(field: Any, value: Any) -> _Form:
        x, a = vector(field), _form(value)
        if not a.degree:
            return _Form(0, lambda: sp.S.Zero)
        return _Form(a.degree - 1, lambda *i: sp.Add(*(x[k] * a.at(k, *i) for k in size)))

    def derivation(x: Any, a: _Form, turn: Callable[[int, int], sp.Expr]) -> _Form:
        def at(*i: int) -> sp.Expr:
            turned = (turn(k, j) * a.at(*i[:n], k, *i[n + 1 :]) for n, j in enumerate(i) for k in size)
            return sp.Add(*(x[k] * slope(a.at(*i), k) for k in size), *turned)

        return _Form(a.degree, at)

    def lie(field: Any, value: Any) -> _Form:
        x = vector(field)
        return derivation(x, _form(value), lambda k, j: slope(x[k], j))

    def covariant(field: Any, value: Any) -> _Form:
        x, gamma = vector(field), affine().derived().christoffels()
        return derivation(x, _form(value), lambda k, j: -sp.Add(*(gamma[k, i, j] * x[i] for i in size)))

    def mean(value: Any) -> _Form:
        a = _form(value)
        return _Form(a.degree, lambda *i: Mean(body) if (body := a.at(*i)) != 0 else body)

    def plain(function: Callable[..., _Form], count: int) -> tuple[Callable[..., Any], range]:
        """A form of degree 0 is an ordinary formula again."""
        return (lambda *parts: a.at() if not (a := function(*parts)).degree else a), range(count, count + 1)

    unary = {"d": d, "E": mean}
    binary = {"wedge": _wedge, "interior": interior, "lie": lie, "covariant": covariant}
    return {
        **OPERATIONS,
        **{k: plain(f, 1) for k, f in unary.items()},
        **{k: plain(f, 2) for k, f in binary.items()},
    }


def _adopted(form: Form) -> _Form:
    positions = {
        tuple(map(form.space.coordinates.index, key)): value for key, value in form.components.items()
    }
    return _Form(form.degree, lambda *i: positions.get(i, sp.S.Zero))


def check_forms(
    model: Any, lhs: Any, rhs: Any, connection: Connection | Formula = 0, **options: Unpack[Options]
) -> Verdict:
    """Are two forms equal? Each is a Form, or text with d, wedge, interior, lie, covariant and E.

    `covariant` uses the `connection`, which is a Connection or an α.

    >>> from fisherlab.geometry import families
    >>> alpha = {"a": "x^2 sigma d(mu)"}
    >>> check_forms(families.normal(), "d(E[a])", "E[d(a)] + E[wedge(d(l), a)]", definitions=alpha).status
    'proved'
    """
    require_kind(model, Space)
    require_known(options)
    for given in (
        lhs.space if isinstance(lhs, Form) else model,
        rhs.space if isinstance(rhs, Form) else model,
        connection,
    ):
        if isinstance(given, Space) and given.coordinates != model.coordinates:
            raise InputError(
                f"Coordinates {given.coordinates} and {model.coordinates} differ; use one space."
            )
    family = model if isinstance(model, Family) else None
    operations = _operations(
        model, lambda: Affine(connection) if isinstance(connection, Connection) else Affine(model, connection)
    )
    scope = Scope(model.domain, family, options.get("definitions"), operations)
    left, right = (
        _adopted(side) if isinstance(side, Form) else _form(scope.parsed(side)) for side in (lhs, rhs)
    )
    degree = max(left.degree, right.degree)
    if left.degree != right.degree and (
        min(left.degree, right.degree) or min(left, right, key=lambda a: a.degree).at() != 0
    ):
        raise InputError(
            f"The sides have degrees {left.degree} and {right.degree}; compare forms of one degree."
        )
    indices = list(combinations(range(model.dimension), degree))
    if not indices:
        raise InputError(
            f"Every form of degree {degree} in {model.dimension} coordinate(s) is zero; use more coordinates."
        )
    arrays = [
        as_formulas([a.at(*i) if a.degree == degree else sp.S.Zero for i in indices]) for a in (left, right)
    ]
    # An identity may hold for each sample, and not only in the mean.
    outside = sp.Tuple(*np.concatenate(arrays)).replace(Mean, lambda _: sp.Dummy())
    domain = model.scope if family and outside.has(*family.variables) else model.domain
    labels = tuple("∧".join(f"d{model.coordinates[k]}" for k in index) for index in indices)
    shape = (len(labels),) if degree else ()
    sides = [
        Side.written(Scope(domain, family).checked(array).reshape(shape), domain, family) for array in arrays
    ]
    return judge(Question(sides[0], domain, (labels,) * bool(degree), family), sides[1], options)
