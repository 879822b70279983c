"""The options of `derive` and `generate`."""

from pathlib import Path
from typing import Annotated

import typer

from ..options import AsJson, show

Repeated = list[str] | None
File = Annotated[Path | None, typer.Argument(help="A TOML file that defines the family.")]
Density = Annotated[str | None, typer.Option(help="A density in x, such as 'r exp(-r x)'.")]
Support = Annotated[Repeated, typer.Option(help="The range of x, or 'y=(0, 1)' for each variable.")]
Parameter = Annotated[Repeated, typer.Option(help="'k=(0, oo)', once for each coordinate, in order.")]
Constant = Annotated[Repeated, typer.Option(help="'n={1, 2, ...}', for a symbol that is no coordinate.")]
Name = Annotated[str | None, typer.Option(help="A catalogue entry, such as gamma or 'categorical(10)'.")]
Normalize = Annotated[bool, typer.Option("--normalize", help="Divide the density by its integral.")]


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
    from . import derivation, family_input

    chosen = family_input.read_family(
        file, family, density, support or [], parameter or [], constant or [], normalize
    )
    point = family_input.numbers(at or [])
    result = derivation.derive(chosen, christoffels=christoffels, curvature=curvature, at=point, latex=latex)
    show(result, derivation.as_text, as_json)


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
    from . import family_input, generation

    chosen = family_input.read_family(
        file, family, density, support or [], parameter or [], constant or [], normalize
    )
    result = generation.generate(chosen, target, family_input.numbers(at or []), out)
    if result["status"] != "confirmed":
        typer.echo(f"error: no module was written, because its cross-check is {result['verdict']}.", err=True)
        raise typer.Exit(1)
    show(result, generation.as_text, as_json)
