"""A recursive-descent parser from tokens to SymPy. No text reaches Python's evaluator."""

from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import TypeVar

import sympy as sp

from ..errors import InputError
from .limits import MAX_NESTING, apply_function, number, power
from .names import CONSTANTS, FUNCTIONS, spelling
from .tokens import Token, normalise, tokenize

_CLOSERS = {"(": ")", "[": "]", "{": "}"}
_RELATIONS = {"<": sp.Lt, "<=": sp.Le, ">": sp.Gt, ">=": sp.Ge, "==": sp.Eq}
_Item = TypeVar("_Item")

Nested = sp.Expr | list["Nested"]


class Parser:
    """Reads one text. `names` maps each declared name's spelling to what it stands for."""

    #: Further names, to which a subclass gives a meaning.
    keywords: Collection[str] = ()

    def __init__(self, text: str, names: Mapping[str, sp.Expr]) -> None:
        self._text = normalise(text, names)
        self._names = names
        self._tokens = tokenize(self._text, names, self.keywords)
        self._position = 0
        self._depth = 0
        self._inside_bars = False

    @property
    def _next(self) -> Token:
        return self._tokens[self._position]

    def _take(self) -> Token:
        token = self._next
        self._position += 1
        return token

    def accept(self, *signs: str) -> str | None:
        """Consume the next token if it is one of `signs`."""
        return self._take().text if self._next.text in signs else None

    def expect(self, *signs: str) -> str:
        """Consume one of `signs`."""
        found = self.accept(*signs)
        if found is None:
            raise self._error("Expected " + " or ".join(f"'{sign}'" for sign in signs))
        return found

    def finish(self) -> None:
        """Refuse whatever text is left."""
        if self._next.kind != "end":
            raise self._error(f"Unexpected '{self._next.text}'", "remove it or complete the formula")

    def _error(self, cause: str, fix: str = "correct the formula there") -> InputError:
        read = " ".join(self._text[: self._next.end].split())
        place = f"at the end of '{'…' * (len(read) > 40)}{read[-40:]}'" if read else "in an empty formula"
        return InputError(f"{cause} {place}; {fix}.")

    @contextmanager
    def _nested(self, *, bars: bool = False) -> Iterator[None]:
        if self._depth >= MAX_NESTING:
            raise InputError(f"The formula is nested more than {MAX_NESTING} deep; flatten it.")
        outer, self._inside_bars = self._inside_bars, bars
        self._depth += 1
        yield
        self._depth -= 1
        self._inside_bars = outer

    def items(self, item: Callable[[], _Item]) -> list[_Item]:
        """Items parted by commas."""
        with self._nested():
            found = [item()]
            while self.accept(",") and self._next.text not in _CLOSERS.values():
                found.append(item())
        return found

    def array(self, rank: int) -> Nested:
        """Lists in square brackets, `rank` deep."""
        if rank == 0:
            return self.expression()
        self.expect("[")
        rows = self.items(lambda: self.array(rank - 1))
        self.expect("]")
        return rows

    def expression(self) -> sp.Expr:
        """A sum of products."""
        terms = [self._product()]
        while self._next.text in ("+", "-"):
            terms.append(self._product())
        return sp.Add(*terms)

    def _sign(self) -> int:
        sign = 1
        while found := self.accept("+", "-"):
            sign *= -1 if found == "-" else 1
        return sign

    def _starts_factor(self) -> bool:
        token = self._next
        if token.kind == "sign":
            return token.text in "([{√" or (token.text == "|" and not self._inside_bars)
        return token.kind != "end"

    def _divisor_is_closed(self, start: int) -> bool:
        """Nobody means what follows to be below the line in `1/(2b) x` or in `1/sqrt(2pi) exp(...)`."""
        last, following = self._tokens[self._position - 1], self._next
        parted = last.text == ")" and following.kind == "name" and following.start > last.end
        return parted and (self._tokens[start].text == "(" or following.text in ("exp", "e"))

    def _product(self) -> sp.Expr:
        factors = [self._sign(), self._power()]
        operator, start = None, 0
        while True:
            if self._starts_factor():
                if operator == "/" and not self._divisor_is_closed(start):
                    raise self._error("A division reads two ways", "add brackets, as in a/(b*c) or (a/b)*c")
                before, _, after = self._tokens[self._position - 1 : self._position + 2]
                # "x 2" may be a lost power, but "x 2^k" is a product.
                if self._next.kind == "number" and (before.kind == "number" or after.text != "^"):
                    raise self._error("An operator is missing", "write * or ^ before the number")
                factors.append(self._power())
                operator = None
            elif operator := self.accept("*", "/"):
                start = self._position
                factor = self._sign() * self._power()
                factors.append(factor if operator == "*" else 1 / factor)
            else:
                return sp.Mul(*factors)

    def _power(self) -> sp.Expr:
        base = self._atom()
        if self.accept("!"):
            base = apply_function(sp.factorial, [base])
        if not self.accept("^"):
            return base
        signed = self._next.text in ("+", "-")
        with self._nested(bars=self._inside_bars):
            exponent = self._sign() * self._power()
        last = self._tokens[self._position - 1]
        touches = self._next.kind == "name" and self._next.start == last.end
        if last.kind != "sign" and self._starts_factor() and (signed or touches):
            raise self._error("An exponent reads two ways", "add brackets, as in e^(-a*x) or e^(-a)*x")
        return power(base, exponent)

    def _atom(self) -> sp.Expr:
        if self._next.kind == "number":
            return number(self._take().text)
        if self._next.kind == "name":
            return self._named()
        if self.accept("√"):
            bracketed = self._next.text in _CLOSERS
            with self._nested(bars=self._inside_bars):
                radicand = self._atom()
            if not bracketed and self._starts_factor():
                raise self._error("A root reads two ways", "add brackets, as in √(2π)")
            return sp.sqrt(radicand)
        opener = self.accept("|", *_CLOSERS)
        if opener is None:
            raise self._error("Expected a number, a name or a bracket")
        with self._nested(bars=opener == "|"):
            inner = self.expression()
        self.expect(_CLOSERS.get(opener, "|"))
        return sp.Abs(inner) if opener == "|" else inner

    def _named(self) -> sp.Expr:
        token = self._take()
        name = spelling(token.text)
        # A lower-case γ or β is always the user's symbol; the functions are Γ and B.
        if name in FUNCTIONS and self._next.text == "(" and token.text not in "γβ":
            call = self._call(name, spaced=self._next.start > token.end)
            if call is not None:
                return call
        if name in self._names:
            return self._names[name]
        if name in CONSTANTS:
            return CONSTANTS[name]
        if name == "Piecewise":
            self.expect("(")
            branches = self.items(self._branch)
            self.expect(")")
            return sp.Piecewise(*branches)
        raise InputError(
            f"Undeclared symbol '{token.text}': declare it as a parameter or constant, or, for the function "
            f"of that name, write {name}(...)."
        )

    def _call(self, name: str, *, spaced: bool) -> sp.Expr | None:
        """The function's value, or None where the bracket multiplies a symbol of the same name."""
        function, counts = FUNCTIONS[name]
        start = self._position
        self.expect("(")
        arguments = self.items(self.expression)
        self.expect(")")
        if name in self._names and len(arguments) == 1:
            if 1 not in counts:
                self._position = start
                return None
            if spaced:
                raise self._error(f"'{name} (' reads two ways", f"write {name}*(...) or {name}(...)")
        if len(arguments) not in counts:
            raise self._error(f"{name} takes {counts[0]} argument(s), not {len(arguments)},")
        return apply_function(function, arguments)

    def _branch(self) -> tuple[sp.Expr, sp.Basic]:
        self.expect("(")
        value = self.expression()
        self.expect(",")
        condition: sp.Basic = sp.true
        if self.accept("Eq"):
            self.expect("(")
            left = self.expression()
            self.expect(",")
            condition = sp.Eq(left, self.expression())
            self.expect(")")
        elif not self.accept("True"):
            left = self.expression()
            condition = _RELATIONS[self.expect(*_RELATIONS)](left, self.expression())
        self.expect(")")
        return value, condition
