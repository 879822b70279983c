"""Linear algebra on formulas that may be too long to multiply out, as a network's are.

Short entries are cancelled exactly, and long ones are left as they are. Whether an entry is zero is then
told by ball arithmetic at points spread over the domain: a value clear of 0 is a proof that it is not.
"""

from collections.abc import Iterable, Sequence
from functools import cache, cached_property, reduce
from itertools import islice
from typing import Any

import sympy as sp
from flint import arb
from sympy import ImmutableMatrix as Matrix

from ..algebra.balls import ball, precision
from ..algebra.calculus import REMAINDERS, OrderDerivative, derivative
from ..algebra.domain import REAL_LINE, Domain, Point
from ..algebra.field import shortened
from ..algebra.tape import Operation, Tape
from ..errors import InputError
from ..integration.quadrature import with_remainders
from .zeros import beside_kinks

_LONGEST_CANCELLED = 400
_SAMPLES = 12
_BITS = 384


def is_short(entry: sp.Expr, limit: int = _LONGEST_CANCELLED) -> bool:
    return next(islice(sp.preorder_traversal(entry), limit, None), None) is None


def honest_operation(node: sp.Basic) -> Operation | None:
    """Balls that cover the error of a quadrature or a difference too."""
    operation = with_remainders(node)
    if operation is None or not isinstance(node, (*REMAINDERS, OrderDerivative)):
        return operation
    return lambda *values: operation(*values) * arb(1, 1e-9) + arb(0, 1e-14)


class Algebra:
    """Matrices of formulas on one domain. They are all made from `sources`, whose kinks are sampled too."""

    def __init__(self, domain: Domain, sources: Iterable[sp.Expr] = ()) -> None:
        self.domain, self._sources = domain, list(sources)

    def cancelled(self, entry: sp.Expr) -> sp.Expr:
        if not is_short(entry):
            return entry
        # As a quotient of exponentials of sums, a neuron would be multiplied out to no purpose.
        neurons = {call: sp.Dummy(real=True) for call in entry.atoms(sp.tanh) if not call.args[0].is_Symbol}
        if neurons:
            plain = shortened(entry.xreplace(neurons), self._with(neurons.values()))
            return plain.xreplace({dummy: call for call, dummy in neurons.items()})
        return shortened(entry, self.domain)

    def _with(self, symbols: Iterable[sp.Symbol]) -> Domain:
        return self.domain + Domain(tuple((symbol, REAL_LINE) for symbol in symbols))

    def root(self, entry: sp.Expr) -> sp.Expr:
        return self.cancelled(sp.sqrt(entry)) if is_short(entry) else sp.Pow(entry, sp.S.Half, evaluate=False)

    def tidied(self, matrix: Any) -> Matrix:
        return Matrix(matrix).applyfunc(self.cancelled)

    def product(self, *factors: Matrix) -> Matrix:
        return reduce(lambda left, right: self.tidied(left * right), factors)

    def slope(self, matrix: Matrix, symbol: sp.Symbol) -> Matrix:
        return self.tidied(matrix.applyfunc(lambda entry: derivative(entry, symbol)))

    def jacobian(self, column: Matrix, symbols: Sequence[sp.Symbol]) -> Matrix:
        return Matrix.hstack(*(self.slope(column, symbol) for symbol in symbols))

    @cached_property
    def samples(self) -> list[Point]:
        return [
            *self.domain.samples(_SAMPLES),
            *self.domain.samples(_SAMPLES, wide=True),
            *beside_kinks(self.domain, self._sources),
        ]

    def witness(self, entries: Iterable[sp.Expr]) -> Point | None:
        """A point at which some entry is certainly not zero, or None if all vanish at every sample."""
        entries = [entry for entry in entries if entry != 0]
        tape, defined = Tape(entries, self.domain.symbols, honest_operation), False
        with precision(_BITS):
            for point in self.samples if entries else ():
                values = tape(*map(ball, point.values()))
                if any(value.is_finite() and not value.contains(0) for value in values):
                    return point
                defined |= all(value.is_finite() for value in values)
        if entries and not defined:
            raise InputError("A formula is undefined all over the ranges; correct it or narrow them.")
        return None

    def vanish(self, entries: Iterable[sp.Expr]) -> bool:
        return self.witness(entries) is None

    def reduced(self, matrix: Matrix, width: int | None = None) -> tuple[Matrix, list[int]]:
        """The reduced echelon form and its pivot columns. Those from `width` on are only carried along."""
        rows, pivots = matrix.tolist(), []
        for column in range(matrix.cols if width is None else width):
            top = len(pivots)
            # Pivots on the diagonal of a positive matrix never vanish, and a number never does.
            order = sorted(range(top, len(rows)), key=lambda r: (not rows[r][column].is_number, r))
            best = next((r for r in order if not self.vanish([rows[r][column]])), None)
            if best is None:
                for row in rows[top:]:
                    row[column] = sp.S.Zero
                continue
            rows[top], rows[best] = rows[best], rows[top]
            scale = rows[top][column]
            pivot = rows[top] = [self.cancelled(entry / scale) for entry in rows[top]]
            pivot[column] = sp.S.One
            for r, row in enumerate(rows):
                if r != top and (share := row[column]) != 0:
                    rows[r] = [self.cancelled(a - share * b) for a, b in zip(row, pivot, strict=True)]
                    rows[r][column] = sp.S.Zero
            pivots.append(column)
        return Matrix(rows), pivots

    def independent(self, matrix: Matrix) -> Matrix:
        """Columns that span the same space at a generic point."""
        return matrix[:, self.reduced(matrix)[1]] if matrix.cols else matrix

    def determinant(self, matrix: Matrix) -> sp.Expr:
        """By cofactors, which divide by nothing."""

        @cache
        def minor(columns: tuple[int, ...]) -> sp.Expr:
            if not columns:
                return sp.S.One
            row = matrix.row(matrix.rows - len(columns))
            terms = (
                (-1) ** i * row[column] * minor(columns[:i] + columns[i + 1 :])
                for i, column in enumerate(columns)
                if row[column] != 0
            )
            return self.cancelled(sp.Add(*terms))

        return minor(tuple(range(matrix.cols)))

    def inverse(self, matrix: Matrix) -> Matrix:
        size = matrix.rows
        if not size:
            return matrix
        reduced, pivots = self.reduced(matrix.row_join(sp.eye(size)), size)
        if len(pivots) < size:
            raise InputError(
                "A metric is singular on the vectors that it must measure; "
                "use one that is positive definite, with identifiable parameters."
            )
        return reduced[:, size:]

    def null_space(self, matrix: Matrix) -> Matrix:
        """Columns that span the kernel, without denominators where they are short enough to clear."""
        reduced, pivots = self.reduced(matrix) if matrix.rows else (matrix, [])
        basis = sp.zeros(matrix.cols, 0)
        for free in (column for column in range(matrix.cols) if column not in pivots):
            vector = Matrix(
                [
                    -reduced[pivots.index(i), free] if i in pivots else int(i == free)
                    for i in range(matrix.cols)
                ]
            )
            for i in pivots:
                if is_short(vector[i]) and (below := sp.fraction(vector[i])[1]).free_symbols:
                    vector = self.tidied(vector * below)
            basis = basis.row_join(vector)
        return Matrix(basis)

    def coefficients(self, basis: Matrix, metric: Matrix) -> Matrix:
        """(BᵀgB)⁻¹Bᵀg, which takes a vector to the coefficients of its orthogonal projection on B."""
        lowered = self.product(basis.T, metric)
        return self.product(self.inverse(self.product(lowered, basis)), lowered)

    def projector(self, basis: Matrix, metric: Matrix) -> Matrix:
        if basis.cols in (0, basis.rows):
            return Matrix(sp.eye(basis.rows) * int(basis.cols > 0))
        return self.product(basis, self.coefficients(basis, metric))


def columns_of(matrix: Matrix) -> list[Matrix]:
    return [matrix[:, i] for i in range(matrix.cols)]


def stacked(slices: Sequence[Matrix]) -> sp.ImmutableDenseNDimArray:
    """[k, i, j] from one matrix [k, j] for each i."""
    n = len(slices)
    return sp.ImmutableDenseNDimArray(
        [one[k, j] for k in range(n) for one in slices for j in range(n)], (n,) * 3
    )


def slices_of(symbols: Any) -> list[Matrix]:
    """The inverse of `stacked`."""
    n = symbols.shape[0]
    return [Matrix(n, n, lambda k, j, i=i: symbols[k, i, j]) for i in range(n)]
