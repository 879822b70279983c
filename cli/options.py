"""What every command shares: the --json option, and printing a result either way."""

import json
from collections.abc import Callable
from typing import Annotated, Any

import typer

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]


def show(result: dict[str, Any], as_text: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False) if as_json else as_text(result))
