"""TOML files, with errors that name the line or the key."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...geometry import InputError

_WANTED = {int: "a number", bool: "true or false", dict: "a table", list: "a list"}


def read_toml(path: Path, version: int) -> tuple[dict[str, Any], str]:
    """The file's table, less its format number, and its text."""
    try:
        table = tomllib.loads(text := path.read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        escaped = "\\" in str(error) or "hex value" in str(error)
        fix = "put LaTeX in 'single quotes'" if escaped else "use plain spaces and straight quotes there"
        raise InputError(f"{path} is not valid TOML: {error}; {fix}.") from None
    require_keys({"format": (given := table.pop("format", version))}, {"format": int}, str(path))
    if given != version:
        raise InputError(f"{path} is in a format other than {version}; upgrade fisherlab to read it.")
    return table, text


def require_keys(table: Mapping[str, Any], kinds: Mapping[str, Any], place: str) -> None:
    """Refuse a key that is not among `kinds`, or whose value is not of that type."""
    for key, value in table.items():
        if key not in kinds:
            (nearest,) = difflib.get_close_matches(key.lower(), kinds, n=1, cutoff=0)
            raise InputError(f"{place} has the unknown key '{key}'; did you mean '{nearest}'?")
        if not isinstance(value, kinds[key]):
            raise InputError(
                f"In {place}, '{key}' is {value!r}; make it {_WANTED.get(kinds[key], 'text in quotes')}."
            )
