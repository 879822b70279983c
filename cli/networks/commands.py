"""The options of `analyze` and `demo`."""

from pathlib import Path
from typing import Annotated

import typer

from ..options import AsJson, show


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
    from . import analysis

    show(
        analysis.analyze(analysis.Job(model, weights, data, labels, output, k), out),
        analysis.as_text,
        as_json,
    )


def demo(
    out: Annotated[Path, typer.Option(help="The folder for the model, results and report.")] = Path(
        "fisherlab-demo"
    ),
    epochs: Annotated[int, typer.Option(min=1, help="Passes over the training digits.")] = 10,
    as_json: AsJson = False,
) -> None:
    """Derive and check two metrics, then train a network on MNIST digits and analyse it."""
    from . import demonstration

    result = demonstration.run(out, epochs, say=(lambda text: None) if as_json else typer.echo)
    show(result, demonstration.as_text, as_json)
    if not all(entry["confirmed"] for entry in result["derivations"]):
        raise typer.Exit(1)
