"""What a kind of claim hands to the judge."""

import difflib
import numbers
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from typing import Any, TypedDict

import numpy as np
import sympy as sp

from ...geometry import AccuracyError, Family, InputError, TooLargeError
from ...geometry.algebra.calculus import REMAINDERS
from ...geometry.algebra.domain import Domain, Range, describe
from ...geometry.reading.formulas import read_formula
from ...geometry.reading.names import spelling
from ...geometry.reading.ranges import names_in, read_range
from ..oracle.formulas import Formulas, Mean, Slope, as_formulas, each, quantity_of
from ..oracle.quantity import Quantity, combined
from .comparison import Index, Outcome, compare, effort_for
from .proof import worked_out
from .sampling import contains, extremes, ordinary, scattered


class Options(TypedDict, total=False):
    """What every check takes."""

    #: The one entry that is claimed, by coordinates' names or by indices from 0.
    entry: str | int | Sequence[str | int]
    #: A narrower range, or one value, for some symbols.
    where: Mapping[Any, Any]
    #: Abbreviations that the claim may use.
    definitions: Mapping[Any, Any]
    #: The relative error to allow, for a claim with rounded numbers.
    tolerance: float


def require_known(options: Options) -> None:
    for key in options.keys() - Options.__annotations__.keys():
        (nearest,) = difflib.get_close_matches(key, Options.__annotations__, n=1, cutoff=0)
        raise InputError(f"There is no option '{key}'; did you mean '{nearest}'?")
    for key in ("where", "definitions"):
        if not isinstance(options.get(key, {}), Mapping):
            raise InputError(f"'{key}' must be a table from names to formulas.")
    tolerance = options.get("tolerance", 0)
    if not isinstance(tolerance, numbers.Real) or not 0 <= float(tolerance) < 1:
        raise InputError(f"The tolerance is {tolerance!r}; give a relative error from 0 to below 1.")


@dataclass(frozen=True)
class Side:
    """A quantity by its `definition`, and as the engine's `derivation` gives it, if that may be tried."""

    definition: Quantity
    derivation: Callable[[], Any] | None = None
    #: True where the definition is the formula itself, so there is nothing to audit.
    literal: bool = False

    @staticmethod
    def written(array: Any, domain: Domain, family: Family | None = None) -> "Side":
        """Formulas that may hold `Mean` and `Slope`."""
        array = as_formulas(array)
        return Side(
            quantity_of(array, domain, family),
            lambda: each(lambda entry: worked_out(sp.S(entry), domain, family), array),
            not sp.Tuple(*array.flat).has(Mean, Slope),
        )

    @cached_property
    def formulas(self) -> Formulas | None:
        """The engine's result, which may still hold integrals."""
        try:
            return each(sp.S, as_formulas(self.derivation())) if self.derivation else None
        except (TooLargeError, AccuracyError):
            return None

    def closed_form(self, domain: Domain) -> Quantity | None:
        if self.formulas is None or sp.Tuple(*self.formulas.flat).has(*REMAINDERS):
            return None
        return self.definition if self.literal else quantity_of(self.formulas, domain)

    def at(self, index: Index) -> "Side":
        def derivation() -> Any:
            assert self.formulas is not None
            return self.formulas[index]

        entry = combined(lambda array: array[index], self.definition)
        return Side(entry, None if self.formulas is None else derivation, self.literal and not index)

    def audit(self, domain: Domain) -> list[Outcome]:
        """The closed form against the definition, at points with both signs and some way out."""
        closed, count = self.closed_form(domain), effort_for(self.definition.method).audited
        if closed is None or self.literal:
            return []
        samples = chain(islice(ordinary(domain, 4), count), scattered(domain, max(count - 4, 0), 3))
        points = {tuple(point.values()): point for point, _ in samples}
        return [compare(closed, self.definition, point) for point in points.values()]

    def trusted(self, domain: Domain) -> Quantity:
        """The quick closed form if the definition bears it out, and otherwise the definition."""
        closed = self.closed_form(domain)
        if closed is None or (not self.literal and not borne_out(self.audit(domain))):
            return self.definition
        return closed


def borne_out(outcomes: Sequence[Outcome]) -> bool:
    statuses = [outcome.status for outcome in outcomes]
    return "differ" not in statuses and 2 * statuses.count("unresolved") <= len(statuses)


@dataclass(frozen=True)
class Question:
    """What is the array `truth`, over `domain`?"""

    truth: Side
    domain: Domain
    #: The labels along each axis.
    axes: tuple[tuple[str, ...], ...] = ()
    #: The family that a claim's E[...] is under.
    family: Family | None = None
    #: For a tensor, its coordinates, and for each axis 1 if its index is lower and -1 if upper.
    coordinates: tuple[sp.Symbol, ...] = ()
    variance: tuple[int, ...] = ()
    #: Other quantities that the claim may be by mistake, by the words that name the mistake.
    rivals: Mapping[str, Callable[[], Quantity]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(len, self.axes))

    def index(self, entry: Any) -> Index:
        """The position that an `entry` option names."""
        keys = (
            entry.strip("()[] ").split(",")
            if isinstance(entry, str)
            else np.atleast_1d(np.array(entry, object))
        )
        if len(keys) != len(self.axes):
            raise InputError(
                f"The entry {entry!r} has {len(keys)} index(es); this quantity has {len(self.axes)}."
            )
        index = []
        for key, labels in zip(keys, self.axes, strict=True):
            places = {str(i): i for i in range(len(labels))} | {spelling(n): i for i, n in enumerate(labels)}
            if (name := spelling(str(key).strip())) not in places:
                raise InputError(
                    f"'{name}' is not an index here; use {', '.join(labels)}, or a number from 0."
                )
            index.append(places[name])
        return tuple(index)


def narrowed(domain: Domain, where: Mapping[Any, Any]) -> Domain:
    """The domain with some symbols held to a value, or to a part of their range."""
    given, entries = {spelling(str(name)): text for name, text in where.items()}, []
    if unknown := given.keys() - {spelling(symbol.name) for symbol in domain.symbols}:
        raise InputError(
            f"In where, '{min(unknown)}' is not declared; use {', '.join(map(str, domain.symbols))}."
        )
    for symbol, span in domain.entries:
        if (text := given.get(spelling(symbol.name))) is not None:
            names = names_in(Domain(tuple(entries)))
            if isinstance(text, tuple | list | sp.Interval) or re.match(r"\s*(\{|[(\[].*,|R\s*$)", str(text)):
                span = replace(inner := read_range(text, names), integer=inner.integer or span.integer)
                if span.integer and not inner.discrete:
                    raise InputError(
                        f"{symbol} is a whole number; give a set such as {{2, ..., 9}} in where."
                    )
            elif (value := read_formula(text, names)).is_number and value.is_finite:
                span = Range.only(value)
            else:
                raise InputError(f"In where, {symbol} is {value}; give a finite number or a range.")
        entries.append((symbol, span))
    result = Domain(tuple(entries), domain.embeddings)
    for point, _ in chain(ordinary(result, 8), extremes(result, (9,))) if given else ():
        if not contains(domain, point) or not contains(result, point):
            raise InputError(f"With this where, {describe(point)} is outside the declared ranges; narrow it.")
    return result
