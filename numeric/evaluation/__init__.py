"""Formulas as batched array code that knows when it has lost its digits."""
