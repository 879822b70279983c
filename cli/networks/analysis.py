"""What `fisherlab analyze` does: files in, a results folder out."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...geometry import InputError
from ...numeric import Analysis, Pullback
from ...numeric.detection import auroc, auroc_interval
from ..progress import shown
from . import report, results
from .data_input import read_inputs, read_labels
from .model_input import load_model, split_reference

_BLOCK_BYTES = 1 << 20


@dataclass(frozen=True)
class Job:
    model: str
    weights: Path | None
    data: Path
    labels: Path | None
    output: str = "logits"
    k: int = 10

    def sources(self) -> dict[str, Any]:
        """Everything that the results depend on, with files as their SHA-256."""
        file, factory = split_reference(self.model)
        files = {"model": file, "weights": self.weights, "data": self.data, "labels": self.labels}
        hashes = {name: results.fingerprint(path) for name, path in files.items()}
        return {**hashes, "factory": factory, "output": self.output, "k": self.k}


def analyze(
    job: Job, out: Path, derivations: Sequence[dict[str, Any]] = (), credit: str = ""
) -> dict[str, Any]:
    """Write the results folder and return a summary. The report also shows `derivations` and `credit`."""
    inputs = read_inputs(job.data)
    labels = None if job.labels is None else read_labels(job.labels, len(inputs))
    folder = results.ResultsFolder(out, job.sources())
    net = Pullback(load_model(job.model, job.weights), job.output)
    if labels is not None and labels.max() >= (classes := net.classes(_block(inputs, slice(1)))):
        raise InputError(
            f"{job.labels} has class {labels.max()}, but the model has {classes}; number them from 0."
        )

    step = min(max(_BLOCK_BYTES // inputs[0].nbytes, 16), 4096)
    starts = shown(range(0, len(inputs), step), "Analysing")
    blocks = [net.analyze(_block(inputs, slice(start, start + step)), job.k) for start in starts]
    found = Analysis(*map(np.concatenate, zip(*blocks, strict=True)))

    summary: dict[str, Any] = {
        "inputs": len(inputs),
        "undefined_rotation_rates": int(np.isnan(found.rotation_rate).sum()),
        "table": str(out / results.TABLE),
        "report": str(out / results.REPORT),
    }
    columns = {"id": np.arange(len(inputs)), **found._asdict()}
    if labels is not None:
        columns["label"] = labels
        summary |= _scores(found, found.prediction != labels)

    def directions(rows: NDArray) -> NDArray:
        return net.spectrum(_block(inputs, rows), 1).eigenvectors[:, 0]

    title = f"{Path(job.model).name} on {job.data.name}"
    folder.write(
        columns, report.render(title, summary, found, inputs, labels, directions, derivations, credit)
    )
    return summary


def _block(inputs: NDArray, rows: Any) -> NDArray:
    # Results follow the inputs' dtype, and float64 keeps the eigenvalues of very confident predictions.
    return np.array(inputs[rows], np.float64)


def _scores(found: Analysis, wrong: NDArray) -> dict[str, Any]:
    scores = {
        name: {"auroc": auroc(values, wrong), "interval": auroc_interval(values, wrong)}
        for name, values in report.indicators(found).items()
    }
    defined = {name: s for name, s in scores.items() if all(map(math.isfinite, (s["auroc"], *s["interval"])))}
    return {"accuracy": float(1 - wrong.mean()), "errors": int(wrong.sum()), "indicators": defined}


def as_text(summary: dict[str, Any]) -> str:
    lines = [f"Analysed {summary['inputs']:,} inputs."]
    if "accuracy" in summary:
        lines[0] += f" Accuracy {summary['accuracy']:.1%}."
    if summary.get("indicators"):
        lines.append("AUROC for picking out the misclassified inputs (95% interval):")
        for name, score in summary["indicators"].items():
            low, high = score["interval"]
            lines.append(f"  {name:<18} {score['auroc']:.2f} ({low:.2f} to {high:.2f})")
    return "\n".join([*lines, f"Table:  {summary['table']}", f"Report: {summary['report']}"])
