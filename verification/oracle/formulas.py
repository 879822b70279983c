"""Formulas as quantities. They may hold expectations, derivatives, integrals and sums, left as written."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from typing import Any

import numpy as np
import sympy as sp
from flint import arb

from ...geometry import Family
from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.domain import REAL_LINE, Domain
from ...geometry.algebra.tape import Tape, operands
from .arithmetic import from_ball
from .balls import ball_backend, strict_backend
from .differentiation import differentiated, score
from .means import integral_ball, law_of, means
from .quadrature import Quadrature, limits_of
from .quantity import Balls, Method, Place, Quantity, combined, moved, slopes

Formulas = Any  # a NumPy array of SymPy expressions


class Mean(sp.Function):
    """E[f] under the family in question, not worked out."""

    def _sympystr(self, printer: Any) -> str:
        return f"E[{printer._print(self.args[0])}]"


class Slope(sp.Function):
    """∂f/∂symbol, not worked out."""

    @classmethod
    def of(cls, formula: sp.Expr, symbols: Iterable[sp.Symbol]) -> sp.Expr:
        for symbol in symbols:
            formula = cls(formula, symbol)
        return formula

    def _sympystr(self, printer: Any) -> str:
        return f"diff({', '.join(map(printer._print, self.args))})"


def as_formulas(array: Any) -> Formulas:
    """An expression, Matrix, Array or nested list as an array of expressions."""
    return np.array(array.tolist() if hasattr(array, "tolist") else array, dtype=object)


def each(function: Any, array: Formulas) -> Formulas:
    """The function's value for each entry, found once for entries that repeat."""
    return np.array(list(map(cache(function), array.flat)), dtype=object).reshape(array.shape)


def outermost(formula: sp.Basic, kinds: tuple[type, ...]) -> Iterator[sp.Expr]:
    if isinstance(formula, kinds):
        yield formula
    elif formula.has(*kinds):
        for part in formula.args:
            yield from outermost(part, kinds)


def quantity_of(array: Any, domain: Domain, family: Family | None = None) -> Quantity:
    """The formulas' values. `family` is the law that any `Mean` is under."""
    array = as_formulas(array)
    entries = [sp.S(entry) for entry in array.flat]
    leaves = dict.fromkeys(outermost(sp.Tuple(*entries), (Mean, Slope, *REMAINDERS)))
    groups = defaultdict(list)
    for leaf in leaves:
        groups[leaf.func, _shared(leaf, family)].append(leaf)
    parts = [_leaves(kind, shared, nodes, domain, family) for (kind, shared), nodes in groups.items()]
    symbols = sorted(sp.Tuple(*entries).free_symbols & set(domain.symbols), key=sp.default_sort_key)
    inputs = [*symbols, *(node for nodes in groups.values() for node in nodes)]
    quick = Tape(entries, inputs, ball_backend)
    strict = cache(lambda: Tape(entries, inputs, strict_backend))

    def values(*given: Balls) -> Balls:
        arguments = [value for group in given for value in group]
        found = quick(*arguments)
        if any(value.is_nan() for value in found):
            found = strict()(*arguments)
        return np.array(found, dtype=object).reshape(array.shape)

    return combined(values, Quantity(lambda place: [place[symbol] for symbol in symbols]), *parts)


def _shared(leaf: sp.Expr, family: Family | None) -> Any:
    """What leaves must have in common to be computed together."""
    if isinstance(leaf, Mean):
        assert family is not None
        return law_of(family, leaf)
    return leaf.args[1] if isinstance(leaf, Slope) else leaf


def _leaves(
    kind: Any, shared: Any, nodes: Sequence[sp.Expr], domain: Domain, family: Family | None
) -> Quantity:
    if kind is Slope:
        inner = quantity_of([node.args[0] for node in nodes], domain, family)
        return combined(lambda rows: rows[0], slopes(inner, [shared]))
    # A mean inside an integrand is a number there.
    bodies = sp.Tuple(*(_integrand(node.args[0], family) for node in nodes))
    constants = {node: sp.Dummy(real=True) for node in outermost(bodies, (Mean,))}
    wider = domain + Domain(tuple((dummy, REAL_LINE) for dummy in constants.values()))
    bodies = tuple(bodies.xreplace(constants))
    outer = means(shared, bodies, wider) if kind is Mean else _remainder(shared.func(*bodies, *shared.limits))
    return (
        moved(outer, list(constants.values()), quantity_of(list(constants), domain, family))
        if constants
        else outer
    )


def _integrand(formula: sp.Expr, family: Family | None) -> sp.Expr:
    """The formula with its derivatives worked out."""

    def slope(inner: sp.Expr, symbol: sp.Symbol) -> sp.Expr:
        held = {node: sp.Dummy(real=True) for node in outermost(inner, (Mean,))}
        plain = inner.xreplace(held)
        total = score(plain.args[0], symbol) if isinstance(plain, sp.log) else differentiated(plain, symbol)
        for node, dummy in held.items():
            assert family is not None
            body = node.args[0]
            change = Mean(slope(body, symbol) + body * score(law_of(family, body).density, symbol))
            total += differentiated(plain, dummy) * change * (symbol not in family.variables)
        return total.xreplace({dummy: node for node, dummy in held.items()})

    return formula.replace(Slope, slope)


def _remainder(node: sp.Expr) -> Quantity:
    symbols = operands(node)
    rule = Quadrature([node.function], limits_of(node), symbols)

    def values(place: Place) -> list[arb]:
        return [integral_ball(estimate) for estimate in rule.at([from_ball(place[s]) for s in symbols])]

    inner = (part for part in node.function.atoms(*REMAINDERS) if part.free_symbols & set(node.variables))
    nested = len(node.limits) > 1 or any(True for _ in inner)
    return Quantity(values, Method.QUADRATURE | (Method.NESTED if nested else Method.BALLS)).remembered(
        symbols
    )
