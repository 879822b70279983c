"""Rewrites LaTeX in the plain syntax, with every bracket explicit. What prints ambiguously is refused."""

from collections.abc import Collection, Sequence
from itertools import takewhile

from ..errors import InputError
from .latex_items import Block, Item, read_items
from .limits import MAX_NESTING
from .names import FUNCTIONS, GREEK, spelling

_CLOSERS = {"(": ")", "[": "]", r"\{": r"\}", "|": "|", r"\lvert": r"\rvert"}
_SIGNS = ("+", "-", "*", "/", ",", "<", ">", "<=", ">=", "==", "...")
_OPERATORS = (
    "exp log ln sin cos tan cot sec csc sinh cosh tanh coth sech csch arcsin arccos arctan "
    "max min det erf erfc"
)
_ALIASES = {"sgn": "sign", "Psi": "psi", "tr": "trace", "Tr": "trace", "arcosh": "acosh", "arsinh": "asinh"}
_ALIASES |= {"artanh": "atanh", "argch": "acosh"}
_CALLS = (*FUNCTIONS, "E", "Var", "Cov", "diag", "det", "trace")
_BESSELS = {"I": "besseli", "K": "besselk", "J": "besselj"}
_MATRICES = ("pmatrix", "bmatrix", "matrix", "smallmatrix", "array")


def from_latex(text: str, declared: Collection[str]) -> str:
    r"""The same formula as plain text.

    >>> from_latex(r"\frac{\psi'(k)}{2\sigma^2} - \log k", ["k", "sigma"])
    '((polygamma(1, k))/(2*sigma^(2))) - log(k)'
    """
    return _Reader(read_items(text), declared, 0).whole()


def _two_ways(what: str, fix: str) -> InputError:
    return InputError(f"In LaTeX, {what} reads two ways; {fix}.")


def _parted(items: Sequence[Item], separator: str) -> list[list[Item]]:
    parts: list[list[Item]] = [[]]
    for item in items:
        if item == separator:
            parts.append([])
        else:
            parts[-1].append(item)
    return parts


def _word(item: Item | None) -> str:
    """The name that an item spells, if it is letters, a Greek letter or an operator."""
    if not isinstance(item, str):
        return ""
    if item[1:] in (*GREEK.values(), *_OPERATORS.split()) and item[0] == "\\":
        return item[1:]
    return item if item[0].isalpha() else ""


class _Reader:
    def __init__(self, items: Sequence[Item], declared: Collection[str], depth: int) -> None:
        self._items, self._declared, self._depth = list(items), declared, depth

    def _read(self, items: Sequence[Item]) -> str:
        return _Reader(items, self._declared, self._depth + 1).whole()

    @property
    def _next(self) -> Item | None:
        return self._items[0] if self._items else None

    def _accept(self, item: str) -> bool:
        return self._next == item and bool(self._items.pop(0))

    def whole(self) -> str:
        for macro, form in ((r"\over", "(({})/({}))"), (r"\choose", "binomial({}, {})")):
            if len(parts := _parted(self._items, macro)) == 2:
                return form.format(*map(self._read, parts))
        return self._until(None)

    def _until(self, closer: str | None) -> str:
        text, previous = "", "+"
        if (
            isinstance(only := self._next, Block)
            and not only.name
            and closer
            and self._items[1:2] == [closer]
        ):
            del self._items[:2]
            return self._read(only.items)
        while self._next != closer:
            item = self._next
            if item in _SIGNS:
                self._items.pop(0)
                text += {",": ", ", "*": "*", "/": "/"}.get(str(item), f" {item} ")
                previous = "/" if previous == "/" and item in ("+", "-") else str(item)
                continue
            if previous == "divisor":
                raise _two_ways("a product after /", r"write \frac{a}{b c} or \frac{a}{b} c")
            factor = self._factor()
            if previous not in _SIGNS and factor.replace(".", "").isdigit() and previous[-1] != ")":
                raise InputError(rf"An operator is missing before {factor}; write \cdot, ^ or _ there.")
            if previous.isdigit() and item == r"\frac" and factor.strip("()").replace(")/(", "").isdigit():
                raise _two_ways("a number before a fraction of numbers", r"put + or \cdot between them")
            text += "*" * (previous not in _SIGNS) + factor
            previous = "divisor" if previous == "/" else factor
        del self._items[:1]
        return text.strip()

    def _argument(self) -> list[Item]:
        """What TeX gives a macro or a script: a group, or else one token."""
        if not self._items:
            raise InputError("The LaTeX ends where an argument should be; complete it.")
        item = self._items.pop(0)
        return item.items if isinstance(item, Block) and not item.name else [item]

    def _scripts(self) -> dict[str, list[Item]]:
        scripts: dict[str, list[Item]] = {}
        while (mark := self._next) in ("_", "^", "'"):
            self._items.pop(0)
            bare = not isinstance(self._next, Block)
            script: list[Item] = ["'"] if mark == "'" else self._argument()
            if script and all(item == "'" for item in script):
                scripts["'"] = [*scripts.get("'", ()), *script]
                continue
            if mark in scripts or (bare and str(script[0]).isdigit() and str(self._next).isdigit()):
                raise _two_ways(
                    f"what follows {mark}", f"put the whole script in braces, as in x{mark}{{12}}"
                )
            scripts[str(mark)] = script
        return scripts

    def _factor(self) -> str:
        self._depth += 1
        if self._depth > 3 * MAX_NESTING:
            raise InputError(f"The formula is nested more than {MAX_NESTING} deep; flatten it.")
        text, scripts = self._named() if _word(self._next) else (self._primary(), self._scripts())
        self._depth -= 1
        if "_" in scripts or "'" in scripts:
            raise InputError(
                f"A {'prime' if '_' not in scripts else 'subscript'} on {text} has no meaning; remove it."
            )
        if exponent := scripts.get("^"):
            if exponent[0] == "(" and exponent[-1] == ")" and len(exponent) == 3:
                raise _two_ways("a superscript in brackets", "drop them for a power")
            text = f"transpose({text})" if exponent == [r"\top"] else f"{text}^({self._read(exponent)})"
        if self._accept("!"):
            return f"factorial({text})" if not exponent else f"{text}!"
        return text

    def _primary(self) -> str:
        if not self._items:
            raise InputError("The LaTeX ends too soon; close its brackets.")
        item = self._items.pop(0)
        if isinstance(item, Block):
            return self._environment(item) if item.name else self._group(item.items)
        if item.isdigit() or item == ".":
            while str(self._next).isdigit() or self._next == ".":
                item += str(self._items.pop(0))
            if self._next == "e" and "".join(map(str, self._items[1:3])).lstrip("+-")[:1].isdigit():
                raise _two_ways(f"{item}e", r"write \cdot 10^{n}, or \cdot e")
            return item
        if item in _CLOSERS:
            return f"{'Abs' * ('|' in item or 'vert' in item)}({self._until(_CLOSERS[item])})"
        match item:
            case r"\infty":
                return "oo"
            case r"\frac":
                return self._fraction(self._argument(), self._argument())
            case r"\binom":
                return f"binomial({self._read(self._argument())}, {self._read(self._argument())})"
            case r"\sqrt":
                index = self._until("]") if self._accept("[") else "2"
                return f"(({self._read(self._argument())})^(1/({index})))"
            case r"\partial" if set(scripts := self._scripts()) == {"_"}:
                return f"diff({self._operand(item)}, {self._read(scripts['_'])})"
            case r"\int" | r"\sum":
                return self._remainder(item)
            case "=":
                raise InputError("The formula has an = sign; give only the side that is claimed.")
        raise InputError(
            f"{item} is not understood here; rewrite the formula without it, or balance its brackets."
        )

    def _group(self, items: list[Item]) -> str:
        """Braces do not print, so they must not change the meaning."""
        reader = _Reader(items, self._declared, self._depth)
        if items and r"\over" not in items and r"\choose" not in items:
            if items[0] not in _SIGNS:
                reader._factor()
            if reader._items and (self._next in ("^", "!") or any(sign in reader._items for sign in "+-/")):
                raise _two_ways("a group in bare braces", "use round brackets")
        return f"({self._read(items)})"

    def _fraction(self, top: list[Item], bottom: list[Item]) -> str:
        if top[:1] == bottom[:1] and top[:1] in ([r"\partial"], ["d"]) and len(bottom) > 1:
            if top[1:2] == ["^"]:
                raise InputError(
                    r"A higher derivative is not understood; repeat \frac{\partial}{\partial x}."
                )
            if top[0] == "d" and "d" in self._declared:
                raise _two_ways("d over d", r"write \partial for a derivative")
            inner = self._read(top[1:]) if top[1:] else self._operand("a derivative")
            return f"diff({inner}, {self._read(bottom[1:])})"
        return f"(({self._read(top)})/({self._read(bottom)}))"

    def _operand(self, operator: str) -> str:
        """The one factor that an operator without brackets applies to."""
        text = self._factor()
        ends = self._next is None or (self._next in (*_SIGNS, *_CLOSERS.values()) and self._next != "/")
        if not ends and _word(self._next) not in _OPERATORS.split():
            raise _two_ways(f"{operator} before a product or quotient", "put its argument in brackets")
        return text

    def _name(self) -> str:
        """A run of letters is one name if it is declared or a function; else each letter is one."""
        run = "".join(
            map(str, takewhile(lambda i: isinstance(i, str) and len(i) == 1 and i.isalpha(), self._items))
        )
        called = run in _CALLS and not all(letter in self._declared for letter in run)
        if len(run) > 1 and (called or spelling(run) in self._declared):
            del self._items[: len(run)]
            return run
        return _word(self._items.pop(0))

    def _named(self) -> tuple[str, dict[str, list[Item]]]:
        name, scripts = spelling(self._name()), self._scripts()
        if "_" in scripts:
            label = "".join(_word(item) or str(item) for item in scripts["_"] if item != ",")
            known = [key for key in self._declared if key.replace("_", "") == name + label]
            if len(known) == 1 or (name not in (*_BESSELS, "psi", "log") and label.isalnum()):
                name = known[0] if len(known) == 1 else f"{name}_{label}"
                del scripts["_"]
        function = _ALIASES.get(name, name)
        if ("_" in scripts and name in _BESSELS) or (
            function in _CALLS and name not in (*self._declared, "gamma", "beta")
        ):
            return self._call(function, scripts)
        if "^" not in scripts and self._next == "(" and self._items[2:3] in ([")"], [","]):
            raise _two_ways(
                f"{name}(...)", rf"write {name} \cdot for a product, or {name} alone for its value"
            )
        return "EulerGamma" if name == "gamma" and name not in self._declared else name, scripts

    def _call(self, function: str, scripts: dict[str, list[Item]]) -> tuple[str, dict[str, list[Item]]]:
        """A function with its argument. A power may stand before the argument, or after its brackets."""
        form, power = function + "({})", scripts.get("^", [])
        if function in _BESSELS:
            form = f"{_BESSELS[function]}({self._read(scripts.pop('_'))}, {{}})"
        elif function == "log" and "_" in scripts:
            form = f"log({{}}, {self._read(scripts.pop('_'))})"
        elif function == "psi":
            orders = [str(len(scripts.pop("'")))] if "'" in scripts else []
            orders += [self._read(scripts.pop("_"))] if "_" in scripts else []
            orders += [self._read(scripts.pop("^")[1:-1])] if power[:1] == ["("] else []
            form = f"polygamma({' + '.join(orders) or 0}, {{}})"
        if "^" in scripts and not all(str(item).isdigit() for item in power):
            raise _two_ways(
                f"that power of {function}", "put it after brackets round the whole, or name the inverse"
            )
        is_operator = function in _OPERATORS.split()
        if isinstance(self._next, Block) and not self._next.name:
            reader = _Reader(self._next.items, self._declared, self._depth)
            if reader._next in _CLOSERS and (inner := reader._primary()) and not reader._items:
                self._items.pop(0)
                return form.format(inner.removeprefix("(")[: -1 if inner[0] == "(" else None]), self._after(
                    scripts
                )
        if self._next in ("(", "[", r"\{"):
            argument = self._until(_CLOSERS[str(self._items.pop(0))])
            if is_operator and self._next == "^":
                raise _two_ways(f"{function}(...)^n", rf"write ({function}(...))^n, or put the power inside")
            return form.format(argument), self._after(scripts)
        if not is_operator:
            raise InputError(
                f"{function} is not declared; declare it, or give the function its argument in brackets."
            )
        return form.format(self._operand(function)), scripts

    def _after(self, before: dict[str, list[Item]]) -> dict[str, list[Item]]:
        after = self._scripts()
        if before.keys() & after.keys():
            raise _two_ways("a function with two powers", "keep one")
        return before | after

    def _remainder(self, macro: str) -> str:
        scripts = self._scripts()
        lower = _parted(scripts.get("_", []), "=")
        if set(scripts) != {"_", "^"} or len(lower) != 1 + (macro == r"\sum"):
            raise InputError(rf"{macro} needs both limits, as in \int_0^1 f \, dx or \sum_{{k=0}}^n f.")
        depth, open_integrals, end = 0, 0, len(self._items)
        for i, item in enumerate(self._items):
            depth += (item in ("(", "[", r"\{", r"\lvert")) - (item in (")", "]", r"\}", r"\rvert"))
            open_integrals += (item == r"\int") - (item == "d" and not depth)
            if depth < 0 or (
                open_integrals < 0 if macro == r"\int" else not depth and i and item in ("+", "-")
            ):
                end = i
                break
        body, self._items = self._read(self._items[:end]), self._items[end:]
        if macro == r"\sum":
            variable = self._read(lower[0])
        elif self._accept("d") and _word(self._next):
            variable = _word(self._items.pop(0))
        else:
            raise InputError(r"An integral has no differential; end it with \, dx.")
        ends = f"{self._read(lower[-1])}, {self._read(scripts['^'])}"
        return f"{'Sum' if macro[1] == 's' else 'Integral'}({body or 1}, ({variable}, {ends}))"

    def _environment(self, block: Block) -> str:
        lines = _parted(block.items[1:] if block.name == "array" else block.items, r"\\")
        # A line break may carry a spacing, as in \\[2pt].
        lines = [
            line[line.index("]") + 1 :] if line[:1] == ["["] and _is_spacing(line) else line for line in lines
        ]
        rows = [_parted(line, "&") for line in lines if line]
        if block.name in _MATRICES:
            return "[" + ", ".join("[" + ", ".join(map(self._read, row)) + "]" for row in rows) + "]"
        if block.name in ("cases", "dcases") and all(len(row) == 2 for row in rows):
            return f"Piecewise({', '.join(self._case(*row) for row in rows)})"
        raise InputError(f"The environment {block.name} is not understood; use pmatrix, bmatrix or cases.")

    def _case(self, value: list[Item], condition: list[Item]) -> str:
        words = ["==" if item == "=" else item for item in condition if item not in ("if", "for", ",", ".")]
        test = "True" if words in (["otherwise"], ["else"]) else self._read(words)
        return f"({self._read(value[:-1] if value[-1:] == [','] else value)}, {test})"


def _is_spacing(line: list[Item]) -> bool:
    length = "".join(map(str, takewhile(lambda item: item != "]", line[1:])))
    return (
        "]" in line
        and length[-2:] in ("pt", "em", "ex", "mm", "cm")
        and length[:-2].replace(".", "").isdigit()
    )
