"""The rows of the results table. An input that fails gets its reason, and the others go on."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from numpy.typing import NDArray

from ...geometry import FisherlabError, InputError
from ..data.dataset import UNLABELLED
from .job import AttackJob
from .models.subject import Group, Subject, spread

OK = "ok"
_TRIED_FIRST = 16
_ROW_ERRORS = (FisherlabError, torch.linalg.LinAlgError)  # type: ignore


class Rows:
    """Made only if some input can be analysed: a fault that they all share is the options', and is raised."""

    def __init__(self, subject: Subject) -> None:
        self._subject = subject
        example, measured = self._first_success()
        self._nothing = measured.slice(0, 0)
        self.example = example
        self.labels = subject.labels(example, measured.schema.field("prediction").type == pa.int64())

    def _first_success(self) -> tuple[Group, pa.Table]:
        reasons = []
        for row in spread(len(self._subject.data), _TRIED_FIRST):
            groups, problems = self._subject.groups(np.array([row]))
            try:
                if groups:
                    return groups[0], self._measured(groups[0])
            except _ROW_ERRORS as error:
                reasons.insert(0, _reason(error))
            reasons += problems.values()
        raise InputError(reasons[0])

    def _measured(self, group: Group) -> pa.Table:
        subject, job, options = self._subject, self._subject.job, group.options
        # Results follow the inputs' dtype, and float64 keeps the eigenvalues of very confident predictions.
        x = group.x.astype(np.float64) if group.x.dtype.kind == "f" else group.x
        found = subject.net.analyze(x, job.k, **options)
        columns: dict[str, Any] = found._asdict()
        del columns["reason_code"]
        columns["note"] = np.array(found.reasons)
        if isinstance(job, AttackJob):
            columns |= self._attacks(job, group)
        return pa.table({name: _column(values) for name, values in columns.items()})

    def _attacks(self, job: AttackJob, group: Group) -> dict[str, NDArray]:
        net, bounds, columns = self._subject.net, self._subject.bounds, {}
        if self._subject.classifies:
            nearest = net.smallest_attack(group.x, bounds, **group.options)
            columns |= {"smallest_epsilon": nearest.epsilon} | (
                {"smallest_input": nearest} if job.keep_inputs else {}
            )
        elif not job.epsilon:
            raise InputError("A regression head has no prediction to change; give a budget with --epsilon.")
        attacks = [
            net.attack(group.x, budget, job.method, bounds, **group.options) for budget in job.epsilon or ()
        ]
        for name in ("kl", "predicted_kl", "changed") if attacks else ():
            columns[f"attack_{name}"] = np.stack([getattr(attack, name) for attack in attacks], axis=1)
        return columns | ({"attack_inputs": np.stack(attacks, axis=1)} if attacks and job.keep_inputs else {})

    def _surviving(self, group: Group, problems: dict[int, str]) -> Iterator[tuple[NDArray, pa.Table]]:
        try:
            yield group.rows, self._measured(group)
        except _ROW_ERRORS as error:
            if len(group.rows) == 1:
                problems[int(group.rows[0])] = _reason(error)
                return
            half = len(group.rows) // 2
            for which in (slice(half), slice(half, None)):
                yield from self._surviving(group.part(which), problems)

    def table(self, rows: NDArray) -> pa.Table:
        groups, problems = self._subject.groups(rows)
        parts = [part for group in groups for part in self._surviving(group, problems)]
        places = {row: i for i, row in enumerate(row for done, _ in parts for row in done.tolist())}
        table = pa.concat_tables([self._nothing, *(measured for _, measured in parts)])
        table = table.take(pa.array([places.get(row) for row in rows.tolist()], pa.int64()))
        table = table.add_column(0, "id", _printable(self._subject.data.ids[rows].tolist()))
        if self.labels is not None:
            table = table.append_column(
                "label", pa.array(self.labels[rows], mask=self.labels[rows] == UNLABELLED)
            )
        return table.append_column("status", _printable([problems.get(row, OK) for row in rows.tolist()]))


def _reason(error: Exception) -> str:
    # The library numbers inputs within the part that it was given.
    return re.sub(r"^Input \d+", "The input", str(error))


def _printable(values: list[Any]) -> pa.Array:
    """A file's name need not be valid Unicode."""
    return pa.array([v.encode(errors="replace").decode() if isinstance(v, str) else v for v in values])


def _column(values: NDArray) -> pa.Array:
    """What has several values for an input becomes a flat list."""
    values = np.asarray(values)
    if values.ndim == 1:
        return pa.array(values)
    return pa.ListArray.from_arrays(np.arange(len(values) + 1) * values[0].size, values.ravel())
