"""Declarations: names with ranges such as `(0, oo)`, `{0, ..., n}` or `circle`."""

import re
from collections.abc import Mapping
from itertools import pairwise
from operator import mul
from typing import Any

import sympy as sp

from ..algebra.domain import CIRCLE, REAL_LINE, Domain, Embedding, Range
from ..algebra.signs import NEGATIVE, POSITIVE, ZERO, signs
from ..errors import InputError
from .formulas import Names, read_formula
from .names import spelling
from .parser import Parser
from .tokens import KEYWORDS

Declarations = Mapping[Any, Any]

MAX_COMPONENTS = 64
_SHAPE = re.compile(r"(sphere|simplex)\s*\(\s*(\d{1,9})\s*\)")
_EXAMPLES = '"(0, oo)", "{0, 1, ...}", "{0, ..., 12}", "circle", "sphere(3)" or "simplex(3)"'


def names_in(domain: Domain) -> dict[str, sp.Expr]:
    """What a formula on this domain may name."""
    components = {
        spelling(f"{embedding.name}{index}{embedding.suffix}"): component
        for embedding in domain.embeddings
        if embedding.name
        for index, component in enumerate(embedding.components, 1)
    }
    return components | {spelling(symbol.name): symbol for symbol in domain.symbols}


def declare(declarations: Declarations | Domain | None, known: Domain | None = None) -> Domain:
    """Symbols for the declared names. A range may use the names before it, and those in `known`.

    >>> [str(span) for span in declare({"p": "(0, 1)", "q": "(0, 1-p)"}).ranges.values()]
    ['(0, 1)', '(0, 1 - p)']
    """
    if isinstance(declarations, Domain):
        return declarations
    if not isinstance(declarations, Mapping | None):
        raise InputError('Declare names in a dict from name to range, such as {"k": "(0, oo)"}.')
    scope, declared = known or Domain(), Domain()
    for key, text in (declarations or {}).items():
        name, names = str(key).strip(), names_in(scope + declared)
        if not name.isidentifier() or name in (*KEYWORDS, "oo", "inf"):
            raise InputError(f"{name!r} cannot be a name; use letters, then digits or underscores.")
        if spelling(name) in names:
            raise InputError(f"The name '{name}' is declared twice; rename one of them.")
        if shape := _SHAPE.fullmatch(str(text).strip()):
            declared += _embedded(name, shape[1] == "sphere", int(shape[2]), scope + declared)
            continue
        try:
            span = read_range(text, names)
        except InputError as error:
            raise InputError(f"In the range of {name}: {error}") from None
        if signs(span.high - span.low, scope + declared) <= (NEGATIVE if span.discrete else NEGATIVE | ZERO):
            raise InputError(f"The range {span} of {name} is empty; put its lower end first.")
        declared = declared.extended(sp.Symbol(name, **assumptions(span, scope + declared)), span)
    return declared


def sphere_components(angles: tuple[sp.Symbol, ...]) -> tuple[sp.Expr, ...]:
    """The unit vector (cos θ₁, sin θ₁ cos θ₂, ..., sin θ₁ ⋯ sin φ)."""
    sines = [sp.Mul(*map(sp.sin, angles[:i])) for i in range(len(angles) + 1)]
    return (*map(mul, sines, map(sp.cos, angles)), sines[-1])


def _embedded(name: str, spherical: bool, size: int, known: Domain) -> Domain:
    """The unit sphere in Rⁿ in its angles, or the simplex of n probabilities in the first n - 1."""
    if not 2 <= size <= MAX_COMPONENTS:
        raise InputError(f"{name} has {size} components; give from 2 to {MAX_COMPONENTS}.")
    if clash := {spelling(f"{name}{i + 1}") for i in range(size)} & names_in(known).keys():
        raise InputError(f"The name '{min(clash)}' is also a component of {name}; rename one of them.")
    if spherical:
        domain = declare(
            {f"{name}_theta{i + 1}": "(0, pi)" for i in range(size - 2)} | {f"{name}_phi": CIRCLE}, known
        )
        components = sphere_components(domain.symbols)
    else:
        shares = [sp.Symbol(f"{name}{i + 1}", positive=True) for i in range(size - 1)]
        domain = Domain(tuple((p, Range(sp.S.Zero, 1 - sp.Add(*shares[:i]))) for i, p in enumerate(shares)))
        components = (*shares, 1 - sp.Add(*shares))
    return Domain(domain.entries, (Embedding(name, domain.symbols, components, spherical),))


def assumptions(span: Range, domain: Domain) -> dict[str, bool]:
    """What SymPy may assume of a symbol in this range."""
    facts = {"integer": True} if span.integer else {"real": True}
    for end, closed, side, fact in zip(
        (span.low, span.high), span.closed, (POSITIVE, NEGATIVE), ("positive", "negative"), strict=True
    ):
        found = signs(end, domain)
        if found <= side | ZERO:
            opposite = "nonnegative" if fact == "positive" else "nonpositive"
            facts[opposite if closed and 0 in found else fact] = True
    return facts


def read_range(text: Any, names: Names) -> Range:
    """One range, from text, a pair of ends or a SymPy Interval."""
    if isinstance(text, Range):
        return text
    if isinstance(text, sp.Interval):
        ends = read_formula(text.start, names), read_formula(text.end, names)
        return _interval(*ends, not text.left_open, not text.right_open)
    if isinstance(text, tuple | list) and len(text) == 2:
        return Range(read_formula(text[0], names), read_formula(text[1], names))
    word = text.strip() if isinstance(text, str) else ""
    if word == "circle":
        return CIRCLE
    if word in ("R", "ℝ"):
        return REAL_LINE
    if not word.startswith(("(", "[", "{")):
        raise InputError(f"{text!r} is not a range; write one like {_EXAMPLES}.")
    parser = Parser(word, names)
    opener = parser.expect("(", "[", "{")
    items = parser.items(lambda: None if parser.accept("...") else parser.expression())
    closer = parser.expect("}") if opener == "{" else parser.expect(")", "]")
    parser.finish()
    given = [read_formula(item, names) for item in items if item is not None]
    if opener == "{" and given:
        return _set(items, given)
    if len(items) != 2 or len(given) != 2:
        raise InputError(f"{text!r} needs exactly two ends; write a range like {_EXAMPLES}.")
    return _interval(given[0], given[1], opener == "[", closer == "]")


def _interval(low: sp.Expr, high: sp.Expr, with_low: bool, with_high: bool) -> Range:
    return Range(low, high, (with_low and not low.is_infinite, with_high and not high.is_infinite))


def _set(items: list[sp.Expr | None], given: list[sp.Expr]) -> Range:
    consecutive = all(b - a == 1 for a, b in pairwise(items) if a is not None and b is not None)
    if consecutive and all(item.is_integer or item.is_infinite for item in given):
        low, high = (-sp.oo if items[0] is None else given[0]), (sp.oo if items[-1] is None else given[-1])
        return Range(low, high, (not low.is_infinite, not high.is_infinite), integer=True)
    if len(given) == len(items) and all(item.is_number and item.is_finite for item in given):
        points = tuple(sorted(set(given), key=float))
        return Range(points[0], points[-1], (True, True), points=points)
    raise InputError(
        "A set is a list of numbers or a run of consecutive integers; "
        'declare a symbol at its end as an integer, as in "{1, 2, ...}".'
    )
