"""The commands and their options. Each imports its work only when run, so that --help is instant."""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

app = typer.Typer(
    help="Exact Fisher geometry of densities and trained networks.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)

AsJson = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Repeated = list[str] | None
File = Annotated[Path | None, typer.Argument(help="A TOML file that defines the family.")]
Density = Annotated[str | None, typer.Option(help="A density in x, such as 'r exp(-r x)'.")]
Support = Annotated[Repeated, typer.Option(help="The range of x, or 'y=(0, 1)' for each variable.")]
Parameter = Annotated[Repeated, typer.Option(help="'k=(0, oo)', once for each coordinate, in order.")]
Constant = Annotated[Repeated, typer.Option(help="'n={1, 2, ...}', for a symbol that is no coordinate.")]
Name = Annotated[str | None, typer.Option(help="A catalogue entry, such as gamma or 'categorical(10)'.")]
Normalize = Annotated[bool, typer.Option("--normalize", help="Divide the density by its integral.")]


def _show(result: dict[str, Any], as_text: Callable[[dict[str, Any]], str], as_json: bool) -> None:
    typer.echo(json.dumps(result, indent=2, allow_nan=False) if as_json else as_text(result))


@app.command()
def derive(
    file: File = None,
    density: Density = None,
    support: Support = None,
    parameter: Parameter = None,
    constant: Constant = None,
    family: Name = None,
    normalize: Normalize = False,
    christoffels: Annotated[
        bool, typer.Option("--christoffels", help="Derive the Christoffel symbols too.")
    ] = False,
    curvature: Annotated[bool, typer.Option("--curvature", help="Derive the scalar curvature too.")] = False,
    at: Annotated[Repeated, typer.Option(help="'k=2.5', for each symbol: evaluate the metric there.")] = None,
    latex: Annotated[bool, typer.Option("--latex", help="Write formulas in LaTeX.")] = False,
    as_json: AsJson = False,
) -> None:
    """Derive the Fisher metric of a density."""
    from .families import derivation, family_input

    chosen = family_input.read_family(
        file, family, density, support or [], parameter or [], constant or [], normalize
    )
    point = family_input.numbers(at or [])
    result = derivation.derive(chosen, christoffels=christoffels, curvature=curvature, at=point, latex=latex)
    _show(result, derivation.as_text, as_json)


@app.command()
def generate(
    file: File = None,
    density: Density = None,
    support: Support = None,
    parameter: Parameter = None,
    constant: Constant = None,
    family: Name = None,
    normalize: Normalize = False,
    target: Annotated[str, typer.Option(help="torch or numpy.")] = "torch",
    at: Annotated[Repeated, typer.Option(help="'n=12', the value of each constant.")] = None,
    out: Annotated[Path | None, typer.Option(help="The file to write; standard output by default.")] = None,
    as_json: AsJson = False,
) -> None:
    """Write a cross-checked module for a family's metric that runs without fisherlab."""
    from .families import family_input, generation

    chosen = family_input.read_family(
        file, family, density, support or [], parameter or [], constant or [], normalize
    )
    result = generation.generate(chosen, target, family_input.numbers(at or []), out)
    if result["status"] != "confirmed":
        typer.echo(f"error: no module was written, because its cross-check is {result['verdict']}.", err=True)
        raise typer.Exit(1)
    _show(result, generation.as_text, as_json)


@app.command()
def analyze(
    model: Annotated[
        str, typer.Option(help="FILE.py:FACTORY, a class or function that makes the torch model.")
    ],
    data: Annotated[Path, typer.Option(help="A .npy array of floats, one input a row.")],
    out: Annotated[Path, typer.Option(help="The folder for the results and the report.")],
    weights: Annotated[Path | None, typer.Option(help="A state dict or .safetensors file.")] = None,
    labels: Annotated[Path | None, typer.Option(help="A .npy array of true classes.")] = None,
    output: Annotated[str, typer.Option(help="logits, probabilities or log_probabilities.")] = "logits",
    k: Annotated[int, typer.Option(min=1, help="How many eigenvalues to keep.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Analyse a classifier on a data set, and write a table and an HTML report."""
    from .networks import analysis

    _show(
        analysis.analyze(analysis.Job(model, weights, data, labels, output, k), out),
        analysis.as_text,
        as_json,
    )


@app.command()
def demo(
    out: Annotated[Path, typer.Option(help="The folder for the model, results and report.")] = Path(
        "fisherlab-demo"
    ),
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the training digits.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Derive and check two metrics, then train a network on MNIST digits and analyse it."""
    from .networks import demonstration

    result = demonstration.run(out, epochs, say=(lambda text: None) if as_json else typer.echo)
    _show(result, demonstration.as_text, as_json)
    if not all(entry["confirmed"] for entry in result["derivations"]):
        raise typer.Exit(1)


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
        typer.echo(f"error: {' '.join(cause.split())}", err=True)
        sys.exit(2)
