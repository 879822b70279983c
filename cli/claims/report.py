"""Judges the claims, and writes the verdicts as a table, Markdown, HTML or JSON."""

import json
import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from textwrap import shorten
from typing import Any

from ...geometry import InputError
from ...geometry.reading.latex_items import is_latex
from ..progress import shown
from ..reports import render
from ..writing import require_replaceable, write_text
from .claims_file import Claim, ClaimsFile

FORMAT = 1
WRITER = "fisherlab verify"

_STATUSES = ("proved", "confirmed", "refuted", "undecided")
_DETAILS = {"slip": "likely slip", "formula": "right formula", "read_as": "read as"}


def _row(claim: Claim) -> dict[str, Any]:
    verdict = claim.check()
    found = verdict.counterexample and {
        key: str(value) if isinstance(value, float) and not math.isfinite(value) else value
        for key, value in asdict(verdict.counterexample).items()
    }
    row = {key: getattr(claim, key) for key in ("name", "kind", "line", "note", "written", "uses")}
    return (
        row
        | {key: getattr(verdict, key) for key in ("status", "reason", *_DETAILS)}
        | {"counterexample": found}
    )


def checked(files: Sequence[ClaimsFile]) -> dict[str, Any]:
    results = [
        {
            "path": file.path.as_posix(),
            "title": file.title,
            "notes": file.notes,
            "claims": list(map(_row, shown(file.claims, file.path.name))),
        }
        for file in files
    ]
    counts = Counter(row["status"] for result in results for row in result["claims"])
    return {
        "written_by": WRITER,
        "format": FORMAT,
        "passed": not counts["refuted"] + counts["undecided"],
        "counts": {status: counts[status] for status in _STATUSES},
        "files": results,
    }


def _tally(rows: Sequence[dict[str, Any]]) -> str:
    counts = Counter(row["status"] for row in rows)
    return ", ".join(f"{counts[status]} {status}" for status in _STATUSES if counts[status])


def as_text(result: dict[str, Any]) -> str:
    lines = []
    for file in result["files"]:
        lines += [f"{file['title']} ({file['path']})", f"{'line':>5}  {'verdict':9}  claim"]
        for row in file["claims"]:
            lines.append(f"{row['line'] or '':>5}  {row['status']:9}  {row['name']}")
            holds = row["status"] in _STATUSES[:2]
            details = [row["reason"]] * (not holds)
            details += [f"{label}: {shorten(row[key], 400)}" for key, label in _DETAILS.items() if row[key]]
            lines += [f"{'':20}{detail}" for detail in details]
        lines += [_tally(file["claims"]), ""]
    return "\n".join(lines).rstrip()


def _details(row: dict[str, Any]) -> list[tuple[str, str, bool]]:
    """A page's lines on one claim: a label, a text, and whether that is a formula."""
    reason = f"{row['reason'][:1].upper()}{row['reason'][1:]}."
    lines = [
        ("", row["note"], False),
        ("Claim: ", row["written"], True),
        ("With: ", "; ".join(row["uses"]), True),
        ("Read as: ", row["read_as"] if is_latex(row["written"]) else "", True),
        ("", reason * (row["status"] != "proved"), False),
        ("Likely slip: ", row["slip"] and f"{row['slip']}.", False),
        ("Right formula: ", row["formula"], True),
    ]
    return [line for line in lines if line[1]]


def _prose(text: str) -> str:
    """Text that stays text in Markdown, on one line."""
    return re.sub(r"([\\`*\[\]<>|&$~]|(?<!\w)_|_(?!\w)|^#)", r"\\\1", " ".join(text.split()))


def _code(formula: str) -> str:
    return "`" + " ".join(formula.split()).replace("`", "'").replace("|", r"\|") + "`"


def require_writable(path: Path) -> None:
    """Refuse, before any work, a name that has no format or a file that is someone else's."""
    if path.suffix.lower() not in (".md", ".html", ".json"):
        raise InputError(f"--out {path} names no format; end it in .md, .html or .json.")
    require_replaceable(path, WRITER, "a report of this command", after=48)


def write(result: dict[str, Any], path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix == ".json":
        text = json.dumps(result, indent=2, allow_nan=False) + "\n"
    else:
        helpers = {"prose": _prose, "code": _code, "tally": _tally, "details": _details}
        title = "; ".join(file["title"] for file in result["files"])
        text = render(f"claims/report{suffix}.jinja", title=title, **result, **helpers)
    write_text(path, text)
