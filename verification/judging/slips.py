"""Names the likely mistake, if one explains a refuted claim at several points."""

import math
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from itertools import combinations
from typing import Any

import numpy as np
import sympy as sp

from ...geometry import FisherlabError
from ...geometry.algebra.balls import precision
from ...geometry.algebra.domain import HALF_LINE, Domain
from ..oracle.formulas import quantity_of
from ..oracle.quantity import Balls, Method, Quantity, combined, inverse, moved
from ..verdict import Counterexample
from .comparison import Index, effort_for, place_of
from .question import Question
from .sampling import ordinary

_POINTS = 3
_CLOSE = 1e-5  # loose enough for float32 code
_MOST_SWAPPED = 6

Guess = tuple[str, Callable[[], Quantity]]

# What a positive symbol s really is, if the claim took it for something else.
_MISREADINGS: dict[str, Callable[[sp.Symbol], sp.Expr]] = {
    "rate for scale: it holds if {0} stands for 1/{0}": lambda s: 1 / s,
    "variance for deviation: it holds if {0} stands for {0}²": sp.sqrt,
    "deviation for variance: it holds if {0} stands for √{0}": lambda s: s**2,
}


def _transformed(truth: Quantity, question: Question, place: int, factor: sp.Expr) -> Quantity:
    """The tensor in a basis where one coordinate vector is longer by `factor`."""

    def scaled(array: Balls, slope: Balls) -> Balls:
        array = array.copy()
        for axis, power in enumerate(question.variance):
            array[(slice(None),) * axis + (place,)] *= slope.item() ** power
        return array

    return combined(scaled, truth, quantity_of(factor, question.domain))


def _guesses(question: Question, truth: Quantity) -> Iterator[Guess]:
    domain, coordinates = question.domain, question.coordinates
    yield from question.rivals.items()
    if len(question.axes) == 2 and question.axes[0] == question.axes[1]:
        yield "it is the inverse matrix", lambda: combined(inverse, truth)
    if Method.QUADRATURE in truth.method and Method.DIFFERENCES in truth.method:
        return
    symbols = [symbol for symbol, span in domain.entries if not span.discrete][:_MOST_SWAPPED]
    for a, b in combinations(symbols, 2):
        exchanged = moved(truth, [a, b], quantity_of([b, a], domain))
        if question.variance and a in coordinates and b in coordinates:
            order = [coordinates.index({a: b, b: a}.get(symbol, symbol)) for symbol in coordinates]
            reordered = np.ix_(*[order] * len(question.variance))
            yield f"{a} and {b} are in the other order", lambda r=reordered: combined(lambda v: v[r], truth)
            yield f"{a} and {b} are swapped", lambda r=reordered, e=exchanged: combined(lambda v: v[r], e)
        yield f"{a} and {b} are swapped", lambda e=exchanged: e
    for symbol in (symbol for symbol in symbols if domain.ranges[symbol] == HALF_LINE):
        for words, misread in _MISREADINGS.items():
            elsewhere = moved(truth, [symbol], quantity_of([misread(symbol)], domain))
            yield words.format(symbol), lambda e=elsewhere: e
            if question.variance and symbol in coordinates:
                slope, place = misread(symbol).diff(symbol), coordinates.index(symbol)
                yield words.format(symbol), partial(_transformed, elsewhere, question, place, slope)
        if question.variance and symbol in coordinates:
            changed = partial(_transformed, truth, question, coordinates.index(symbol))
            yield f"it is for the coordinate log {symbol}", partial(changed, symbol)
            yield (
                f"variance for deviation: it is for the coordinate {symbol}²",
                partial(changed, 1 / (2 * symbol)),
            )
            yield f"rate for scale: it is for the coordinate 1/{symbol}", partial(changed, -(symbol**2))
    yield "it is the reciprocal", lambda: combined(lambda array: 1 / array, truth)


def _factor(ratio: float) -> str | None:
    if abs(ratio + 1) < _CLOSE:
        return "the sign is wrong"
    for unit, name in ((1, ""), (math.pi, "π"), (1 / math.pi, "/π"), (math.sqrt(2), "√2")):
        simple = Fraction(ratio / unit).limit_denominator(64)
        if simple and abs(simple * unit / ratio - 1) < 1e-6:
            shown = (
                f"{simple}" if not name else name if simple == 1 and name[0] != "/" else f"({simple}){name}"
            )
            return f"a constant factor: the claim is {shown} times the truth"
    return f"a constant factor: the claim is {ratio:.6g} times the truth"


def constant_factor(claimed: Any, actual: Any) -> str | None:
    """The words for the one ratio of two arrays of floats, if they have one."""
    largest = np.unravel_index(np.argmax(abs(actual)), actual.shape)
    ratio = claimed[largest] / actual[largest] if actual[largest] else 0
    return (
        _factor(ratio)
        if ratio and abs(ratio - 1) > _CLOSE and _match(claimed, ratio * actual).all()
        else None
    )


def _match(left: Any, right: Any) -> Any:
    return abs(left - right) <= _CLOSE * abs(left) + 1e-12 * abs(left).max()


def likely_slip(
    question: Question,
    domain: Domain,
    claimed: Quantity,
    truth: Quantity,
    index: Index,
    found: Counterexample,
) -> str | None:
    """`truth` is the whole array, of which the claim is the entry at `index`, or all."""
    if math.isnan(found.claimed):
        return None
    if not math.isfinite(found.actual) and not found.digits:
        return "the quantity is not finite everywhere; narrow the ranges with where" if found.point else None
    points = list({tuple(point.values()): point for point, _ in ordinary(domain, _POINTS)}.values())
    if Method.NESTED in truth.method | claimed.method:
        return None

    def values(quantity: Quantity, at: Index, count: int = _POINTS) -> Any:
        with precision(effort_for(quantity.method).bits[0]):
            return np.array([quantity(place_of(point))[at] for point in points[:count]]).astype(float)

    with np.errstate(all="ignore"):
        theirs, ours = values(claimed, ()), values(truth, index)
        wrong = ~_match(theirs, ours).all(axis=0)
        # At a single point, any two numbers have a constant ratio.
        if not wrong.any() or not np.isfinite([theirs, ours]).all() or len(points) == 1:
            return None
        whole = constant_factor(theirs, ours)
        for words, guess in _guesses(question, truth) if not whole else question.rivals.items():
            try:
                rival = guess()
                if all(_match(theirs[:n], values(rival, index, n)).all() for n in (1, _POINTS)):
                    return words
            except FisherlabError:
                continue
        if whole or not wrong.ndim:
            return whole
        part = constant_factor(theirs[:, wrong], ours[:, wrong])
    return part and f"{part}, in {wrong.sum()} of the {wrong.size} entries"
