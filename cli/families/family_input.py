"""A family from the command line's options, or from a TOML file."""

import math
from pathlib import Path
from typing import Any

from ...geometry import Family, InputError, families
from ...geometry.reading.formulas import read_formula
from .tables import read_toml, require_keys

FORMAT = 1
_KEYS = {
    "density": str,
    "log_density": str,
    "support": str | dict,
    "parameters": dict,
    "constants": dict,
    "normalize": bool,
}


def assignments(texts: list[str], option: str, example: str) -> dict[str, str]:
    """Repeated options of the form name=value."""
    found: dict[str, str] = {}
    for text in texts:
        name, sign, value = (part.strip() for part in text.partition("="))
        if not sign or name in found:
            cause = "repeats a name" if sign else "has no '='"
            raise InputError(f"{option} '{text}' {cause}; write {option} '{example}', once for each name.")
        found[name] = value
    return found


def numbers(texts: list[str]) -> dict[str, float]:
    """The values of repeated --at options."""
    values = {
        name: read_formula(text, {}).evalf(20) for name, text in assignments(texts, "--at", "k=2.5").items()
    }
    for name, value in values.items():
        if not (value.is_Number and value.is_real and math.isfinite(value)):
            raise InputError(f"--at gives {name} the value {value}; give a finite real number.")
    return {name: float(value) for name, value in values.items()}


def read_family(
    file: Path | None,
    name: str | None,
    density: str | None,
    support: list[str],
    parameters: list[str],
    constants: list[str],
    normalize: bool,
) -> Family:
    """The family from whichever one source was given."""
    if sum(source is not None for source in (file, name, density)) != 1:
        raise InputError(
            "Give one of --density (with --support and --parameter), --family NAME, or a TOML file."
        )
    if density is None and (support or parameters or constants or normalize):
        raise InputError("--support, --parameter, --constant and --normalize go with --density; remove them.")
    if file is not None:
        return family_in(file)
    if name is not None:
        return families.named(name)
    return Family(
        density,
        assignments([text if "=" in text else f"x={text}" for text in support], "--support", "x=(0, oo)"),
        assignments(parameters, "--parameter", "k=(0, oo)"),
        assignments(constants, "--constant", "n={1, 2, ...}"),
        normalize=normalize,
    )


def family_in(file: Path) -> Family:
    return family_from(read_toml(file, FORMAT)[0], str(file))


def family_from(table: dict[str, Any], place: str) -> Family:
    """The family that a TOML table defines. `place` names the table in an error."""
    require_keys(table, _KEYS, place)
    for section in ("parameters", "constants", "support"):
        if isinstance(table.get(section), dict) and (stray := table[section].keys() & {*_KEYS, "format"}):
            raise InputError(
                f"In {place}, '{min(stray)}' stands under [{section}]; move it above that heading."
            )
    try:
        return Family(**table)
    except InputError as error:
        raise InputError(f"In {place}: {error}") from None
