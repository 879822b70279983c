"""The library's own definitions as text, so that a generated module runs the very same code."""

import ast
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

# In the order in which their definitions depend on each other.
_FILES = (
    "arrays special/gamma special/bessel evaluation/operations ../geometry/integration/peaks "
    "../geometry/integration/quadrature evaluation/stretches evaluation/quadrature evaluation/points "
    "compiled/likelihood compiled/symbols evaluation/autograd generation/runtime"
)
_FROM_GEOMETRY = (
    "EULER_MACLAURIN SUMMED_HEAD difference_weights _OUTER SCAN VALLEY WINDOW FAINT MOST_PEAKS narrowest_seen"
)
_ERRORS = {"InputError": "ValueError", "AccuracyError": "ArithmeticError"}
_IMPORTS = {
    "math": "import math",
    "sys": "import sys",
    "Callable": "from collections.abc import Callable",
    "Sequence": "from collections.abc import Sequence",
    "Fraction": "from fractions import Fraction",
    **{name: f"from functools import {name}" for name in ("cache", "cached_property", "reduce")},
    **{name: f"from typing import {name}" for name in ("Any", "NamedTuple", "Protocol")},
    "np": "import numpy as np",
    "scipy": "import scipy.special",
    "torch": "import torch",
    "forward_ad": "from torch.autograd import forward_ad",
}


class Definition(NamedTuple):
    text: str
    uses: frozenset[str]


def _globals_in(source: str) -> frozenset[str]:
    """The names that the source reads without binding them itself."""
    found: set[str] = set()
    for statement in ast.parse(source).body:
        nodes = list(ast.walk(statement))
        bound = {n.arg for n in nodes if isinstance(n, ast.arg)}
        bound |= {n.id for n in nodes if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store)}
        found |= {n.id for n in nodes if isinstance(n, ast.Name)} - bound
    return frozenset(found)


@cache
def definitions() -> dict[str, Definition]:
    """Every top-level name of those files."""
    found = {}
    for name in _FILES.split():
        lines = (Path(__file__).parent.parent / f"{name}.py").read_text(encoding="utf-8").splitlines()
        for node in ast.parse("\n".join(lines)).body:
            target = node.targets[0] if isinstance(node, ast.Assign) else node
            defined = getattr(target, "name", None) or getattr(target, "id", None)
            if defined and ("geometry" not in name or defined in _FROM_GEOMETRY.split()):
                first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
                text = "\n".join(lines[first - 1 : node.end_lineno])
                for ours, builtin in _ERRORS.items():
                    text = text.replace(ours, builtin)
                assert defined not in found, f"two of these files define {defined}"
                found[defined] = Definition(text, _globals_in(text))
    return found


def preamble(body: str) -> str:
    """The imports and definitions that `body` needs."""
    library, needed, pending = definitions(), set(), set(_globals_in(body))
    while pending:
        needed.add(name := pending.pop())
        pending |= library[name].uses - needed if name in library else set()
    groups: list[dict[str, list[str]]] = [{}, {}]
    for name, line in _IMPORTS.items():
        if name in needed:
            start, _, imported = line.rpartition(" ") if line.startswith("from") else (line, "", "")
            groups[line.split()[1].partition(".")[0] not in sys.stdlib_module_names].setdefault(
                start, []
            ).append(imported)
    blocks = [
        "\n".join(f"{start} {', '.join(names)}".strip() for start, names in group.items()) for group in groups
    ]
    texts = [definition.text for name, definition in library.items() if name in needed]
    return "\n\n".join(blocks) + "\n\n" + "\n\n\n".join(texts)


def reserved() -> set[str]:
    """Names that a formula's symbols must not hide."""
    return {*definitions(), *_IMPORTS, "mpmath", "abs", "anchor", "offset"}
