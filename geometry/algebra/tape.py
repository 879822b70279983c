"""Expressions as a straight-line program, with every shared subexpression computed once."""

from collections.abc import Callable, Sequence
from typing import Any

import sympy as sp

from ..errors import InputError
from .calculus import as_erfc

Operation = Callable[..., Any]
Backend = Callable[[sp.Basic], Operation | None]


def operands(node: sp.Basic) -> tuple[sp.Basic, ...]:
    """What a node's operation receives. Integrals get their free symbols, and integer powers their base."""
    if isinstance(node, sp.Integral | sp.Sum):
        return tuple(sorted(node.free_symbols, key=sp.default_sort_key))
    if isinstance(node, sp.Piecewise):
        return tuple(part for branch in node.args for part in branch.args)
    if isinstance(node, sp.Pow) and node.exp.is_Integer:
        return (node.base,)
    return node.args


class Tape:
    """Evaluates `outputs` at values of `inputs`, with the operations that `backend` gives for each node.

    The inputs in `varying` come last, so that the steps before them can be run once and reused.

    >>> import operator
    >>> a, b = sp.symbols("a b")
    >>> table = {sp.Add: operator.add, sp.Mul: operator.mul}
    >>> Tape([a * (a + b)], [a, b], lambda node: table[node.func])(2, 3)
    [10]
    """

    def __init__(
        self,
        outputs: Sequence[sp.Basic],
        inputs: Sequence[sp.Basic],
        backend: Backend,
        varying: Sequence[sp.Basic] = (),
    ) -> None:
        self._slots: dict[sp.Basic, int] = {symbol: i for i, symbol in enumerate((*inputs, *varying))}
        self._varying = slice(len(inputs), len(self._slots))
        self._moving = {self._slots[symbol] for symbol in varying}
        self._steps: tuple[list[tuple[int, Operation, list[int]]], ...] = ([], [])
        self._outputs = [self._record(output, backend) for output in outputs]

    def _record(self, node: sp.Basic, backend: Backend) -> int:
        if node not in self._slots and node.is_Add and (whole := as_erfc(node)) is not None:
            return self._record(whole, backend)
        if node not in self._slots:
            sources = [self._record(operand, backend) for operand in operands(node)]
            operation = backend(node)
            if operation is None:
                name = node if node.is_Atom else node.func.__name__
                raise InputError(f"{name} cannot be evaluated; write the formula with other functions.")
            slot = self._slots[node] = len(self._slots)
            moves = not self._moving.isdisjoint(sources)
            if moves:
                self._moving.add(slot)
            self._steps[moves].append((slot, operation, sources))
        return self._slots[node]

    def bind(self, *values: Any) -> Callable[..., list[Any]]:
        """A function of the varying inputs alone."""
        fixed = [*values, *[None] * (len(self._slots) - len(values))]
        for slot, operation, sources in self._steps[0]:
            fixed[slot] = operation(*[fixed[source] for source in sources])

        def run(*varying: Any) -> list[Any]:
            memory = fixed.copy()
            memory[self._varying] = varying
            for slot, operation, sources in self._steps[1]:
                memory[slot] = operation(*[memory[source] for source in sources])
            return [memory[slot] for slot in self._outputs]

        return run

    def __call__(self, *values: Any) -> list[Any]:
        return self.bind(*values)()
