"""Everything that an audit's results depend on, so that two jobs are never mixed."""

import hashlib
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from .job import AttackJob, Job
from .models.factories import split_reference
from .models.metrics import file_in
from .models.subject import Subject

# Files count by their contents, and a job may be finished on another device.
_NOT_SETTINGS = ("model", "data", "out", "weights", "labels", "device")


def _fingerprint(path: Path | None) -> str | None:
    if path is None:
        return None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _folder_fingerprint(names: Sequence[str], files: Sequence[Path]) -> str:
    digest = hashlib.sha256()
    for name, file in zip(names, files, strict=True):
        # A file that cannot be opened is a failed row, not a failed run.
        digest.update(f"{name!r} {_fingerprint(file) if file.is_file() else None}\n".encode(errors="replace"))
    return digest.hexdigest()


def _state_fingerprint(model: torch.nn.Module) -> str:
    """It covers weights that a factory loads by itself."""
    digest = hashlib.sha256()
    for name, module in model.named_modules():
        digest.update(f"{name} {type(module).__name__} {module.extra_repr()}\n".encode())
    for name, tensor in model.state_dict().items():
        if isinstance(tensor, torch.Tensor):
            digest.update(name.encode())
            digest.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy().data)
    return digest.hexdigest()


def sources(subject: Subject) -> dict[str, Any]:
    """The SHA-256 of each file, and of the model as it was built."""
    job, data = subject.job, subject.data
    module, factory = (None, job.model) if subject.hub else split_reference(job.model)
    files = {
        "model": module if isinstance(module, Path) else None,
        "weights": job.weights,
        "labels": job.labels,
    }
    files |= {name: path for name in ("output", "input_metric") if (path := file_in(getattr(job, name)))}
    return {
        **{name: _fingerprint(path) for name, path in files.items()},
        "factory": factory if isinstance(module, Path) else job.model,
        "state": _state_fingerprint(subject.model),
        "data": _folder_fingerprint(data.ids.tolist(), data.files)
        if job.data.is_dir()
        else _fingerprint(job.data),
    }


def settings(job: Job) -> dict[str, Any]:
    chosen = {name: value for name, value in asdict(job).items() if name not in _NOT_SETTINGS}
    # As text, since JSON has no infinity.
    bounds = None if job.bounds is None else " ".join(map(repr, job.bounds))
    return {"command": "attack" if isinstance(job, AttackJob) else "analyze", **chosen, "bounds": bounds}
