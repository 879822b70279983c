"""The list of commands. Each imports its work only when run, so that --help is instant."""

import sys

import typer

from .claims.commands import verify
from .families.commands import derive, generate
from .importance.commands import importance
from .networks.commands import analyze, attack, demo

_LONGEST_WORD = 200

app = typer.Typer(
    help="Exact Fisher geometry of densities and trained networks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

for command in (derive, generate, verify, analyze, attack, importance, demo):
    app.command()(command)


def main() -> None:
    """Run a command. Bad input ends it with one line and exit status 2."""
    try:
        app(prog_name="fisherlab")
    except Exception as error:
        from ..geometry import FisherlabError

        if not isinstance(error, FisherlabError | OSError):
            raise
        cause = (
            f"{error.filename}: {error.strerror}; check the path."
            if isinstance(error, OSError) and error.filename
            else str(error)
        )
        words = (
            word if len(word) <= _LONGEST_WORD else f"{word[:80]}…{word[-20:]}" for word in cause.split()
        )
        typer.echo(f"error: {' '.join(words)}", err=True)
        sys.exit(2)
