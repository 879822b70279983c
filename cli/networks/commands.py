"""The commands `analyze`, `attack` and `demo`."""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from ..options import AsJson, show
from .job import AttackJob, Job


def _audit_command(kind: type[Job], name: str, description: str) -> Callable[..., None]:
    """A command whose options are the job's fields."""

    def command(as_json: bool, **options: Any) -> None:
        from .audit import audit
        from .reporting.summary import as_text

        if (summary := audit(kind(**options))) is not None:
            show(summary, as_text, as_json)

    as_json = inspect.Parameter("as_json", inspect.Parameter.KEYWORD_ONLY, default=False, annotation=AsJson)
    vars(command)["__signature__"] = inspect.Signature(
        [*inspect.signature(kind).parameters.values(), as_json]
    )
    command.__name__, command.__doc__, command.__annotations__ = name, description, {}
    return command


analyze = _audit_command(
    Job, "analyze", "Find where a model is fragile on a data set; write a table and a report."
)
attack = _audit_command(
    AttackJob, "attack", "Analyse, and find each input's smallest change of prediction too."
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
