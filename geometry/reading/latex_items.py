"""LaTeX source as a list of items, parsed by pylatexenc and rid of all that only affects the layout."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..errors import InputError
from .limits import MAX_NESTING


class Block(NamedTuple):
    """An environment, or a group in braces, whose name is empty."""

    name: str
    items: list["Item"]


#: A character, a macro with its backslash, a word set in one font, or a block.
Item = str | Block

_LAYOUT = (
    r"\, \; \: \! \quad \qquad \displaystyle \textstyle \nonumber \notag \limits \nolimits \rm ~ "
    r"\big \Big \bigg \Bigg \bigl \Bigl \biggl \Biggl \bigr \Bigr \biggr \Biggr \left \right \mleft \mright"
)
_FONTS = r"\mathrm \operatorname \text \textrm \mbox \mathit \mathbb \mathbf \boldsymbol \bm \mathsf \mathcal"
_WRAPPERS = (
    "equation",
    "equation*",
    "displaymath",
    "math",
    "align",
    "align*",
    "aligned",
    "gather",
    "gather*",
)
_SAME = {
    **dict.fromkeys((r"\dfrac", r"\tfrac", r"\cfrac", r"\nicefrac"), r"\frac"),
    **dict.fromkeys((r"\dbinom", r"\tbinom"), r"\binom"),
    **dict.fromkeys((r"\cdot", r"\times", r"\ast"), "*"),
    **dict.fromkeys((r"\le", r"\leq", r"\leqslant"), "<="),
    **dict.fromkeys((r"\ge", r"\geq", r"\geqslant"), ">="),
    **{rf"\var{name}": rf"\{name}" for name in ("epsilon", "theta", "phi", "rho", "kappa", "sigma")},
    **{r"\vert": "|", r"\lt": "<", r"\gt": ">", r"\prime": "'", r"\ell": "l", r"\intercal": r"\top"},
    **{r"\lbrack": "[", r"\rbrack": "]", r"\lbrace": r"\{", r"\rbrace": r"\}", r"\cr": r"\\"},
    **dict.fromkeys((r"\dots", r"\ldots"), "..."),
}
_ESCAPED = re.compile(r"[\a\b\f\v]|\t(?=heta|au|imes|ext|frac|an)|\r(?=ho|ight)|\n(?=u\b)")


def is_latex(text: str) -> bool:
    """True if the text has a macro, a dollar sign or a subscript in braces."""
    if lost := _ESCAPED.search(text):
        macro = (
            repr(lost[0])[1:-1]
            .replace("x07", "a")
            .replace("x08", "b")
            .replace("x0c", "f")
            .replace("x0b", "v")
        )
        raise InputError(
            f"The formula holds the control character {macro}, where a LaTeX backslash was read as an "
            "escape; write it in 'single quotes' in TOML, or as r'...' in Python."
        )
    return "\\" in text or "$" in text or "_{" in text


def read_items(text: str) -> list[Item]:
    from pylatexenc.latexwalker import LatexWalker, LatexWalkerError
    from pylatexenc.macrospec import LatexContextDb

    if re.search(r"(?<!\\)%[^\n]*\S[^\n]*\Z", text):
        raise InputError("A % would hide the rest of the formula as a LaTeX comment; remove it.")
    try:
        nodes, *_ = LatexWalker(text, LatexContextDb(), tolerant_parsing=False).get_latex_nodes()
    except (LatexWalkerError, RecursionError) as error:
        cause = getattr(error, "msg", "it is nested too deep")
        raise InputError(
            f"The LaTeX is not well formed ({cause}); balance its braces and environments."
        ) from None
    items = _tidied(list(_flat(nodes, 0)))
    # A displayed formula ends with its sentence's punctuation.
    return items[:-1] if items[-1:] in ([","], ["."], [";"]) else items


def _flat(nodes: list[Any], depth: int) -> Iterator[Item]:
    if depth > MAX_NESTING:
        raise InputError(f"The formula is nested more than {MAX_NESTING} deep; flatten it.")
    for node in nodes:
        name = getattr(node, "environmentname", "")
        if hasattr(node, "chars"):
            yield from node.chars
        elif hasattr(node, "macroname"):
            yield "\\" + node.macroname if node.macroname.strip() else " "
        elif hasattr(node, "displaytype") or name in _WRAPPERS:
            yield from (item for item in _flat(node.nodelist, depth + 1) if item != "&")
        elif hasattr(node, "nodelist"):
            yield Block(name, list(_flat(node.nodelist, depth + 1)))


def _tidied(items: list[Item]) -> list[Item]:
    rest = [item for item in reversed(items) if isinstance(item, Block) or item.strip()]
    kept: list[Item] = []
    while rest:
        item = rest.pop()
        if isinstance(item, Block):
            kept.append(Block(item.name, _tidied(item.items)))
        elif item in (r"\left", r"\right") and rest[-1:] in (["|"], [r"\vert"]):
            rest[-1] = r"\lvert" if item == r"\left" else r"\rvert"
        elif item in (r"\label", r"\tag", r"\hspace", r"\phantom"):
            del rest[-1:]
        elif item in _FONTS.split() and rest and isinstance(rest[-1], Block):
            inner = _tidied(rest.pop().items)  # pyright: ignore[reportAttributeAccessIssue]
            word = all(isinstance(part, str) and part.isalnum() for part in inner)
            kept += ["".join(map(str, inner))] if word and inner else inner
        elif item not in (*_LAYOUT.split(), *_FONTS.split()):
            kept.append(_SAME.get(item, item))
    return kept
