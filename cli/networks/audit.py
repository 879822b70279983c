"""What `fisherlab analyze` and `fisherlab attack` do: files in, a results folder out."""

import errno
import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...geometry import InputError
from ..progress import shown
from . import identity, results
from .job import Job
from .models.subject import Subject
from .rows import Rows

# A shard's rows times the model's weights: about a second's work for a small CNN.
_SHARD_WORK = 4e8
_SHARD_BYTES = 32 << 20


def _shard_rows(subject: Subject, rows: Rows) -> int:
    """It depends on the job alone, so that any number of workers gives the same rows."""
    weights = max(sum(weight.numel() for weight in subject.model.parameters()), 1)
    # A line of text is cheap for its model's size, and needs others of its length to share a batch.
    work = _SHARD_WORK * (16 if subject.data.kind == "text" else 1) / weights
    most = min(work, _SHARD_BYTES / rows.example.x.nbytes, max(len(subject.data) / 8, 4), 4096)
    return 2 ** int(np.log2(max(most, 1)))


def audit(job: Job, derivations: Sequence[dict[str, Any]] = (), credit: str = "") -> dict[str, Any] | None:
    """Write the results folder. The first worker returns a summary, and under torchrun the others None.

    The report also shows `derivations` and `credit`.
    """
    subject = Subject(job)
    folder = results.ResultsFolder(job, identity.sources(subject))
    rows = Rows(subject)
    try:
        folder.claim(len(subject.data), _shard_rows(subject, rows), ["transformers"] if subject.hub else [])
        first = int(os.environ.get("RANK", 0)) == 0
        _fill(folder, rows, first)
        if not first:
            return None
        folder.merge()
        # Only this worker draws, so only it pays for importing matplotlib.
        from .reporting import page, summary

        findings = summary.Findings(subject, folder.indicators())
        found = summary.summarise(findings)
        found |= {"table": str(job.out / results.TABLE), "report": str(job.out / results.REPORT)}
        folder.finish(page.render(findings, found, len(folder.shards[0]), derivations, credit))
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"There is no room left in {job.out}; free some and run the same command to go on."
        ) from error
    return found


def _fill(folder: results.ResultsFolder, rows: Rows, first: bool) -> None:
    """Each worker takes any shard that is free. The first then waits for the rest, or redoes a lost one."""

    def compute(shard: range) -> Any:
        return rows.table(np.array(shard))

    if folder.merged:
        return
    for shard in shown(folder.shards, "Analysing") if first else folder.shards:
        folder.fill(shard, compute, wait=False)
    for shard in folder.shards if first else ():
        folder.fill(shard, compute, wait=True)
