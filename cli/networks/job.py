"""The options of an audit. Each field is a command-line option."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

import typer

from ..data import options


@dataclass(frozen=True, kw_only=True)
class Job:
    model: Annotated[str, typer.Option(help="FILE.py:FACTORY, package.module:FACTORY or hf:NAME.")]
    data: Annotated[
        Path, typer.Option(help="A .npy, .npz, .csv, .parquet or .txt file, or a folder of images.")
    ]
    out: Annotated[Path, typer.Option(help="The folder for the results and the report.")]
    weights: Annotated[Path | None, typer.Option(help="A state dict or .safetensors file.")] = None
    labels: Annotated[Path | None, typer.Option(help="The true classes, if the data do not hold them.")] = (
        None
    )
    output: Annotated[
        str,
        typer.Option(
            help="What the model returns: logits, probabilities, log_probabilities, bernoulli_logits, "
            "bernoulli_probabilities, euclidean, vmf, a catalogue family such as gamma, or a family file."
        ),
    ] = "logits"
    k: Annotated[int, typer.Option(min=1, help="How many eigenvalues to keep.")] = 10
    layer: Annotated[str | None, typer.Option(help="Analyse this module's output, not the input.")] = None
    input_metric: Annotated[
        str,
        typer.Option(
            help="euclidean, sphere, smoothness, smoothness:PIXELS, covariance, learnt, "
            "a .npy diagonal or matrix, a catalogue family or a family file."
        ),
    ] = "euclidean"
    class_axis: Annotated[int | None, typer.Option(help="The output's axis of classes: 1 for pixels.")] = None
    last_token: Annotated[bool, typer.Option("--last-token", help="Count only a text's last position.")] = (
        False
    )
    bounds: Annotated[
        tuple[float, float] | None, typer.Option(help="LOW HIGH, for attacks; 0 1 for a folder of images.")
    ] = None
    device: Annotated[
        str, typer.Option(help="cpu or cuda; under torchrun, each worker takes its own GPU.")
    ] = "cpu"
    precision: Annotated[str | None, typer.Option(help="float32 or float64; by default the model's.")] = None
    solver: Annotated[str, typer.Option(help="auto, exact or iterative.")] = "auto"
    tolerance: Annotated[float | None, typer.Option(help="The iterative solver's relative residual.")] = None
    label_column: options.LabelColumn = None
    id_column: options.IdColumn = None
    ignore: options.Ignore = None
    header: options.Header = None
    decimal: options.Decimal = None
    key: options.Key = None
    size: options.Size = None
    divide_by: options.DivideBy = None


@dataclass(frozen=True, kw_only=True)
class AttackJob(Job):
    epsilon: Annotated[
        list[float] | None, typer.Option(help="Also attack with this fixed budget; may be repeated.")
    ] = None
    method: Annotated[str, typer.Option(help="For fixed budgets: kl, spectral or two-step.")] = "kl"
    keep_inputs: Annotated[
        bool, typer.Option("--keep-inputs", help="Store the perturbed inputs in the table too.")
    ] = False
