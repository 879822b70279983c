"""Coordinates that range over all real numbers, in which no path can leave the domain."""

from functools import cached_property

import sympy as sp

from ...geometry import Metric
from ...geometry.algebra.domain import REAL_LINE, Domain
from ..evaluation.formulas import Formulas
from ..evaluation.points import Points


class Chart:
    """Logarithms of the distances to each range's ends."""

    def __init__(self, metric: Metric, points: Points) -> None:
        free = [sp.Symbol(f"free_{symbol.name}", real=True) for symbol in metric.coordinates]
        images: dict[sp.Symbol, sp.Expr] = {}
        inverses = []
        for u, (symbol, span) in zip(free, metric.parameters.entries, strict=True):
            low, high = (end.xreplace(images) for end in (span.low, span.high))
            above, below = sp.log(symbol - span.low), sp.log(span.high - symbol)
            if span.periodic or (low.is_infinite and high.is_infinite):
                images[symbol], inverse = u, symbol
            elif high.is_infinite:
                images[symbol], inverse = low + sp.exp(u), above
            elif low.is_infinite:
                images[symbol], inverse = high - sp.exp(u), below
            else:
                images[symbol], inverse = low + (high - low) / (1 + sp.exp(-u)), above - below
            inverses.append(inverse)
        self._original, self._images = metric, images
        self._domain = Domain(tuple((u, REAL_LINE) for u in free))
        self.points = points.with_coordinates(self._domain)
        self.to_free = Formulas(inverses, points)
        self.from_free = Formulas(list(images.values()), self.points)

    @cached_property
    def metric(self) -> Metric:
        return self._original.pullback(self._images, self._domain)
