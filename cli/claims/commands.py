"""The options of `verify`."""

from pathlib import Path
from typing import Annotated

import typer

from ..options import AsJson, show


def verify(
    files: Annotated[list[Path], typer.Argument(help="TOML files of definitions and claims.")],
    out: Annotated[list[Path] | None, typer.Option(help="A report to write: .md, .html or .json.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check claims about Fisher geometry. The exit status is 1 unless each is proved or confirmed."""
    from . import claims_file, report

    for path in out or []:
        report.require_writable(path)
    result = report.checked([claims_file.read_claims(path) for path in files])
    for path in out or []:
        report.write(result, path)
    show(result, report.as_text, as_json)
    raise typer.Exit(0 if result["passed"] else 1)
