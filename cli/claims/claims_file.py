"""Reads a claims file. Its keys are the arguments of the check that each claim names."""

import difflib
import inspect
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from ...geometry import Connection, Family, FisherlabError, InputError, Metric, VonMisesFisher, families
from ...verification import KINDS, Verdict
from ..families.family_input import family_from
from ..families.tables import read_toml, require_keys

FORMAT = 1

_SECTIONS = dict.fromkeys(("families", "metrics", "connections", "definitions"), dict)
_FILE_KEYS = {"title": str, "notes": str, "claims": list, **_SECTIONS}
_CLAIM_KEYS = {"name": str, "kind": str, "note": str, "entry": str | int | list, "tolerance": int | float}
_TABLES = dict.fromkeys(("where", "definitions", "parameters", "constants", "mapping", "other"), dict)
_TYPES = {**_TABLES, "plane": list, "indices": list, "order": int}
# These hold formulas, in which a family's name means nothing.
_FORMULAS = ("claim", "lhs", "rhs", "formula", "curve", "alpha", "time", "of", "entry", "theta")


class Claim(NamedTuple):
    name: str
    kind: str
    note: str
    line: int | None
    #: The claim as the file gives it.
    written: str
    #: The definitions that it names.
    uses: list[str]
    check: Callable[[], Verdict]


class ClaimsFile(NamedTuple):
    path: Path
    title: str
    notes: str
    claims: list[Claim]


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except FisherlabError as error:
        raise InputError(f"In {place}: {error}") from None


def _built(section: str, table: Any, place: str) -> Any:
    if not isinstance(table, dict):
        raise InputError(f"{place} is {table!r}; make it a table.")
    if section == "families" and "log_partition" not in table:
        return family_from(table, place)
    key, build = {
        "families": ("log_partition", Family.from_log_partition),
        "metrics": ("matrix", Metric),
        "connections": ("christoffels", Connection),
    }[section]
    require_keys(table, {key: str | list, "parameters": dict, "constants": dict}, place)
    if key not in table:
        raise InputError(f"{place} lacks the key '{key}'; add it.")
    with _within(place):
        return build(table[key], table.get("parameters", {}), table.get("constants"))


@cache
def _listed(name: str) -> Any:
    if found := re.fullmatch(r"\s*VonMisesFisher\(\s*(\w{1,9})\s*\)\s*", name):
        return VonMisesFisher(int(found[1]) if found[1].isdecimal() else found[1])
    return families.named(name)


def _subject(name: Any, defined: Mapping[str, Any]) -> Any:
    if not isinstance(name, str):
        raise InputError(f"{name!r} is not a name; define it in its own table, such as [families.mine].")
    if name in defined:
        return defined[name]
    near = difflib.get_close_matches(name, defined, n=1)
    if near and name.partition("(")[0].strip() not in families.CATALOGUE:
        raise InputError(f"'{name}' is not defined; did you mean '{near[0]}'?")
    return _listed(name)


def _used(text: str, definitions: Mapping[str, Any]) -> list[str]:
    words, found = re.findall(r"[^\W\d]\w*", text), {}
    for word in words:
        if word in definitions and word not in found:
            found[word] = f"{word} = {definitions[word]}"
            words += re.findall(r"[^\W\d]\w*", str(definitions[word]))
    return list(found.values())


def _claim(table: Any, number: int, line: int | None, file: Mapping[str, Any], path: Path) -> Claim:
    place = f"{path}, claim {number}" + f" at line {line}" * (line is not None)
    if not isinstance(table, dict) or not isinstance(table.get("kind"), str) or table["kind"] not in KINDS:
        raise InputError(f"{place} needs the key 'kind', set to one of {', '.join(KINDS)}.")
    function = KINDS[table["kind"]]
    parameters = [p for p in inspect.signature(function).parameters.values() if p.kind is not p.VAR_KEYWORD]
    kinds = {
        p.name: type(p.default) if isinstance(p.default, bool | str) else _TYPES.get(p.name, object)
        for p in parameters
    }
    aliases = [
        key for key in ("family", "metric") if key in table and "model" in kinds and "model" not in table
    ]
    arguments = {"model" if key in aliases[:1] else key: value for key, value in table.items()}
    require_keys(arguments, {**_CLAIM_KEYS, "where": dict, "definitions": dict, **kinds}, place)
    for missing in (p.name for p in parameters if p.default is p.empty and p.name not in arguments):
        raise InputError(f"{place} lacks the key '{missing.replace('model', 'family')}'; add it.")
    name, kind, note = (
        arguments.pop("name", f"claim {number}"),
        arguments.pop("kind"),
        arguments.pop("note", ""),
    )
    for key, value in arguments.items():
        with _within(f"{place}, key '{aliases[0] if aliases and key == 'model' else key}'"):
            if key in ("family", "model", "h") or (
                key not in _FORMULAS and isinstance(value, str) and value in file["defined"]
            ):
                arguments[key] = _subject(value, file["defined"])
    arguments["definitions"] = file.get("definitions", {}) | arguments.get("definitions", {})

    sides = [f"E[{table['formula']}]"] if "formula" in table else []
    written = " = ".join([*sides, *(str(table[key]) for key in ("lhs", "rhs", "claim") if key in table)])

    def check() -> Verdict:
        with _within(place):
            return function(**arguments)

    return Claim(name, kind, note, line, written, _used(written, arguments["definitions"]), check)


def read_claims(path: Path) -> ClaimsFile:
    """The file, with every definition built and every key checked, but no claim judged yet."""
    table, text = read_toml(path, FORMAT)
    require_keys(table, _FILE_KEYS, str(path))
    if not table.get("claims"):
        raise InputError(f"{path} has no claims; start each one with a line [[claims]].")
    defined: dict[str, Any] = {}
    for section in ("families", "metrics", "connections"):
        for name, definition in table.get(section, {}).items():
            if name in defined:
                raise InputError(f"{path} defines '{name}' twice; rename one of them.")
            defined[name] = _built(section, definition, f"{path}, [{section}.{name}]")
    lines: list[Any] = [
        n for n, line in enumerate(text.split("\n"), 1) if re.match(r"\s*\[\[\s*claims\s*]]", line)
    ]
    if len(lines) != len(table["claims"]):
        lines = [None] * len(table["claims"])
    numbered = enumerate(zip(table["claims"], lines, strict=True), 1)
    claims = [
        _claim(claim, number, line, {**table, "defined": defined}, path) for number, (claim, line) in numbered
    ]
    return ClaimsFile(path, table.get("title", path.stem), table.get("notes", ""), claims)
