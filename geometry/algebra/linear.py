"""Linear algebra over a field of fractions."""

from .fractions import Fraction

Rows = list[list[Fraction]]


def row_reduce(rows: Rows, width: int) -> tuple[Rows, list[int]]:
    """The reduced echelon form and its pivot columns. Columns from `width` on are only carried along."""
    rows, pivots = list(rows), []
    for column in range(width):
        top = len(pivots)
        candidates = [r for r in range(top, len(rows)) if rows[r][column]]
        if not candidates:
            continue
        best = min(candidates, key=lambda r: len(rows[r][column]))
        rows[top], rows[best] = rows[best], rows[top]
        scale = rows[top][column] ** -1
        pivot = rows[top] = [entry * scale for entry in rows[top]]
        for r, row in enumerate(rows):
            if r != top and (share := row[column]):
                rows[r] = [entry - share * other for entry, other in zip(row, pivot, strict=True)]
        pivots.append(column)
    return rows, pivots


def with_identity(rows: Rows) -> Rows:
    """[rows | I], whose reduction records the row operations."""
    number = rows[0][0].generators.number
    return [[*row, *(number(int(i == j)) for j in range(len(rows)))] for i, row in enumerate(rows)]


def null_space(rows: Rows) -> Rows:
    """A basis of the vectors that the square matrix sends to zero."""
    reduced, pivots = row_reduce(rows, len(rows))
    number = rows[0][0].generators.number
    return [
        [-reduced[pivots.index(i)][free] if i in pivots else number(int(i == free)) for i in range(len(rows))]
        for free in range(len(rows))
        if free not in pivots
    ]


def determinant(rows: Rows) -> Fraction:
    """By elimination of the first column, again and again."""
    top = next((r for r, row in enumerate(rows) if row[0]), None)
    if top is None or len(rows) == 1:
        return rows[0][0]
    pivot = rows[top]
    rest = [
        [a - row[0] / pivot[0] * b for a, b in zip(row[1:], pivot[1:], strict=True)]
        for row in rows
        if row is not pivot
    ]
    return pivot[0] * determinant(rest) * (-1) ** top
