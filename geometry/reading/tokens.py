"""Splits a formula into numbers, names and signs."""

import difflib
import re
import unicodedata
from collections.abc import Collection, Iterator
from itertools import islice
from typing import Literal, NamedTuple

from ..errors import InputError
from .latex import from_latex
from .latex_items import is_latex
from .names import CONSTANTS, FUNCTIONS, spelling

MAX_LENGTH = 10_000
_LONGEST_RUN = 16
KEYWORDS = ("Piecewise", "True", "Eq")

_SIGNS = str.maketrans({"−": "-", "–": "-", "·": "*", "⋅": "*", "×": "*", "∗": "*", "÷": "/", "⁄": "/"})
_SPELLED = str.maketrans({"∞": " oo ", "≤": "<=", "≥": ">=", "…": "...", "½": "(1/2)", "¼": "(1/4)"})
_TOKEN = re.compile(
    r"(?P<sign>\.\.\.|\*\*|[<>=]=|[-+*/^!|√,()\[\]{}<>])"
    r"|(?P<number>(?:[0-9]+(?:\.(?!\.)[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?)"
    r"|(?P<name>[^\W\d]\w*)"
    r"|(?P<other>\S)"
)


class Token(NamedTuple):
    kind: Literal["number", "name", "sign", "end"]
    text: str
    start: int
    end: int


def normalise(text: str, declared: Collection[str]) -> str:
    """Replace typographic signs, superscripts and LaTeX by their keyboard forms."""
    if len(text) > MAX_LENGTH:
        raise InputError(f"The formula has {len(text):,} characters; shorten it to {MAX_LENGTH:,}.")
    text = re.sub("[⁻⁰¹²³⁴-⁹]+", lambda run: f"^({unicodedata.normalize('NFKC', run[0])})", text)
    text = text.translate(_SIGNS)
    return (from_latex(text, declared) if is_latex(text) else text).translate(_SPELLED)


def tokenize(text: str, declared: Collection[str], keywords: Collection[str] = ()) -> list[Token]:
    """The tokens of normalised text. Names that touch, as in `λx`, are parted."""
    tokens = []
    for match in _TOKEN.finditer(text):
        start, end = match.span()
        if match.lastgroup == "other":
            raise InputError(f"The character {match[0]!r} has no meaning in a formula; remove it.")
        if match.lastgroup == "name":
            whole = match[0] in keywords
            for part in (match[0],) if whole else _part_names(match[0], declared, text[end:].lstrip()):
                tokens.append(Token("name", part, start, start + len(part)))
                start += len(part)
        else:
            kind = "number" if match.lastgroup == "number" else "sign"
            tokens.append(Token(kind, "^" if match[0] == "**" else match[0], start, end))
    return [*tokens, Token("end", "", len(text), len(text))]


def _part_names(run: str, declared: Collection[str], following: str) -> tuple[str, ...]:
    known = {*declared, *CONSTANTS, *FUNCTIONS, *KEYWORDS}
    if spelling(run) in known:
        return (run,)
    anywhere = {*declared, "pi"}
    last = anywhere | set(FUNCTIONS if following.startswith("(") else ())
    last |= {"e"} if following.startswith(("^", "**")) else set()

    def readings(rest: str, used: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
        if spelling(rest) in last and rest not in used:
            yield (*used, rest)
        for cut in range(1, len(rest)):
            if spelling(rest[:cut]) in anywhere and rest[:cut] not in used:
                yield from readings(rest[cut:], (*used, rest[:cut]))

    found = list(islice(readings(run, ()), 2)) if len(run) <= _LONGEST_RUN else []
    if len(found) == 1:
        return found[0]
    if found:
        raise InputError(f"'{run}' reads as {' or '.join('*'.join(f) for f in found)}; write the * signs.")
    raise undeclared(run, declared, called=following.startswith("("))


def undeclared(name: str, declared: Collection[str], *, called: bool = False) -> InputError:
    """The error for a name that stands for nothing."""
    near = difflib.get_close_matches(spelling(name), [*declared, *(FUNCTIONS if called else ())], n=1)
    return InputError(
        f"Undeclared {'function or symbol' if called else 'symbol'} '{name}': declare it as a parameter or "
        f"constant, or correct it{f' (did you mean {near[0]}?)' if near else ''}. "
        f"Declared: {', '.join(declared) or 'nothing'}."
    )
