"""Expectations in many variables with no quadrature, from the one fact that each density has mass 1.

Every ratio p(θ′, x)/p(θ, x) has mean 1. If f(x) is a combination Σ cᵢ of such ratios, then E[f] = Σ cᵢ.
With the θ′ on a tiny lattice about θ, that holds for each polynomial in an exponential family's
statistics. With steps of 1, it holds for a Dirichlet law's moments.
The cᵢ are fitted at some x, and the fit is tested at others.
"""

import math
import random
from collections.abc import Sequence
from itertools import combinations_with_replacement, product

import sympy as sp
from flint import arb, arb_mat, ctx

from ...geometry.algebra.balls import precision
from ...geometry.algebra.tape import Tape
from ...geometry.integration.engine import Law
from .balls import ball_backend

_MOST_RATIOS = 230
_HIGHEST_DEGREE = 4
_TESTS = 4


class Identities:
    """E[formula] for each formula, in `symbols` and the law's variables."""

    def __init__(self, law: Law, formulas: Sequence[sp.Expr], symbols: Sequence[sp.Basic]) -> None:
        self._law, self._symbols = law, list(symbols)
        self._moving = [self._symbols.index(c) for c in law.coordinates if law.density.has(c)]
        self._density = Tape([law.density], symbols, ball_backend, law.sample.symbols)
        self._formulas = Tape(formulas, symbols, ball_backend, law.sample.symbols)
        self._ends = [
            Tape([span.low, span.high], [*symbols, *law.sample.symbols[:i]], ball_backend)
            for i, (_, span) in enumerate(law.sample.entries)
        ]
        spans = [*law.sample.ranges.values(), *law.domain.ranges.values()]
        free = [not span.free_symbols & set(law.coordinates) for span in spans]
        unbounded = all(free) and all(law.domain.ranges[c].high is sp.oo for c in law.coordinates)
        #: Each lattice to try: its degree, and whether its step is 1 rather than tiny.
        self._lattices = [
            (degree, whole)
            for degree, whole in product(range(1, _HIGHEST_DEGREE + 1), (False, True)[: 1 + unbounded])
            if math.comb(len(self._moving) + degree, degree) <= _MOST_RATIOS
            and all(free[: len(law.sample.entries)])
        ]

    def at(self, values: Sequence[arb]) -> list[arb] | None:
        """None where the formulas are no such combination."""
        sought = ctx.prec // 2 + 8
        for i, (degree, whole) in enumerate(self._lattices):
            # The ratios part only at order `degree` in the step, or later where the statistics are tied.
            with precision((2 * degree + 4) * (sought + 64)):
                means = self._fitted([value.mid() for value in values], degree, whole, sought)
            if means is not None:
                self._lattices.insert(0, self._lattices.pop(i))
                return means
        return None

    def _sample(self, values: Sequence[arb], generator: random.Random) -> tuple[float, ...]:
        point: list[float] = []
        for ends, span in zip(self._ends, self._law.sample.ranges.values(), strict=True):
            low, high = map(float, ends(*values, *map(arb, point)))
            reach = generator.uniform(0.1, 30 if span.integer else 3)
            if math.isfinite(low + high):
                x = low + (high - low + span.integer) * generator.uniform(0.02, 0.98)
            else:
                x = (
                    low + reach
                    if math.isfinite(low)
                    else high - reach
                    if math.isfinite(high)
                    else reach - 1.5
                )
            point.append(
                float(generator.choice(span.points)) if span.points else x // 1 if span.integer else x
            )
        return tuple(point)

    def _fitted(self, values: list[arb], degree: int, whole: bool, sought: int) -> list[arb] | None:
        lattice = list(combinations_with_replacement([None, *self._moving], degree))
        count, generator = len(lattice), random.Random(0)
        distinct = dict.fromkeys(self._sample(values, generator) for _ in range(3 * count + 4 * _TESTS))
        points = [[*map(arb, point)] for point in distinct][: count + _TESTS]
        if len(points) < count + _TESTS:
            return None
        step = arb((1, -sought - 64))
        steps = [1 if whole else step * (abs(value) or 1) for value in values]
        densities = [
            self._density.bind(*(v + shift.count(i) * steps[i] for i, v in enumerate(values)))
            for shift in lattice
        ]
        heights = [[density(*x)[0] for density in densities] for x in points]
        ratios = [[(height / row[0]).mid() for height in row] for row in heights]
        formulas = self._formulas.bind(*values)
        targets = [formulas(*x) for x in points]
        weights = arb_mat(ratios[:count]).solve(arb_mat(targets[:count]), nonstop=True, algorithm="approx")
        misses = (arb_mat(ratios[count:]) * weights - arb_mat(targets[count:])).transpose().tolist()
        means = []
        for i, mean in enumerate((arb_mat([[1] * count]) * weights).entries()):
            error = sum(map(abs, misses[i]), arb(0)) + step * sum(abs(row[i]) for row in targets)
            if not error <= sum(abs(row[i]) for row in targets) * arb((1, -sought - 16)):
                return None
            means.append(mean.mid() + error * arb(0, 2**24))
        return means
