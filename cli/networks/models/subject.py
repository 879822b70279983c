"""A model and a data set, made to fit each other."""

import os
from collections import defaultdict
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from ....geometry import InputError
from ....numeric import Pullback
from ...data.dataset import UNLABELLED, listed
from ...data.images import Images
from ...data.reading import read_data
from ..job import Job
from . import metrics
from .factories import load_model
from .hub import Pretrained

_READING = ("label_column", "id_column", "ignore", "header", "decimal", "key", "size", "divide_by")
_PRECISIONS = {None: None, "float32": torch.float32, "float64": torch.float64}
_COVARIANCE_ROWS, _COVARIANCE_VALUES = 10_000, 1 << 25
_HEADS = {"regression": "euclidean", "multi_label_classification": "bernoulli_logits"}


class Group(NamedTuple):
    """Rows of one shape, as the model takes them."""

    rows: NDArray
    x: NDArray
    last_token: bool

    @property
    def options(self) -> dict[str, Any]:
        last = np.arange(self.x.shape[1]) == self.x.shape[1] - 1
        return {"mask": np.tile(last, (len(self.x), 1))} if self.last_token else {}

    def part(self, which: slice) -> "Group":
        return self._replace(rows=self.rows[which], x=self.x[which])


def spread(total: int, count: int) -> NDArray:
    """A seeded sample of the rows, in order."""
    return np.sort(np.random.default_rng(0).choice(total, min(count, total), replace=False))


class Subject:
    def __init__(self, job: Job) -> None:
        self.job = job
        if job.precision not in _PRECISIONS:
            raise InputError(f"--precision is {job.precision!r}; choose float32 or float64.")
        if job.bounds is not None and not job.bounds[0] < job.bounds[1]:
            raise InputError("--bounds must be LOW HIGH, with the lower first.")
        device = _device(job.device)
        self.data = read_data(job.data, job.labels, **{name: getattr(job, name) for name in _READING})
        self.hub = self._pretrained() if job.model.startswith("hf:") else None
        if self.hub is None and self.data.kind == "text":
            raise InputError("Text needs a tokenizer; give the model as hf:NAME or hf:FOLDER.")
        if job.last_token and self.data.kind != "text":
            raise InputError("--last-token is for text; leave it out.")
        self.model = (self.hub.model if self.hub else load_model(job.model, job.weights)).to(device)
        self.layer = job.layer or (self.hub and self.hub.embedding)
        self.net = Pullback(
            self.model,
            metrics.output_family(job.output),
            self.layer,
            metrics.input_metric(job.input_metric, self._sample),
            class_axis=job.class_axis or (self.hub.class_axis if self.hub else None),
            solver=job.solver,
            tolerance=job.tolerance,
            dtype=_PRECISIONS[job.precision],
        )
        pixels = self.data.kind == "images" and self.layer is None and job.input_metric != "sphere"
        self.bounds = job.bounds or ((0.0, 1.0) if pixels else None)
        self.classifies = self.net.network.head.classifies
        self.class_names = self.hub.class_names if self.hub else None

    def _pretrained(self) -> Pretrained:
        if self.job.weights or self.job.size:
            raise InputError(
                "An hf: model brings its weights and its image size; leave out --weights and --size."
            )
        hub = Pretrained(self.job.model.removeprefix("hf:"), self.data.kind, self.job.output == "logits")
        if self.job.output == "logits" and hub.problem_type in _HEADS:
            raise InputError(
                f"{self.job.model} does {hub.problem_type}; pass --output {_HEADS[hub.problem_type]}."
            )
        return hub

    def _sample(self) -> NDArray:
        groups = self.groups(spread(len(self.data), 8))[0]
        if self.layer is not None or len(groups) != 1:
            raise InputError("That metric needs readable inputs of one shape and no --layer; choose another.")
        count = min(_COVARIANCE_ROWS, _COVARIANCE_VALUES // groups[0].x[0].size)
        return self.groups(spread(len(self.data), count))[0][0].x

    def groups(self, rows: NDArray) -> tuple[list[Group], dict[int, str]]:
        """The rows by shape, so that no text is padded, and why any could not be read."""
        if self.hub is None:
            rows, x, problems = self.data.read(rows)
            return [Group(rows, x, False)] if len(rows) else [], problems
        if isinstance(self.data, Images):
            (rows, values, problems), prepared = self.data.pictures(rows), self.hub.pixels
        else:
            (rows, values, problems), prepared = self.data.read(rows), self.hub.tokens
        by_shape = defaultdict(list)
        for row, value in zip(rows.tolist(), values, strict=True):
            try:
                x = prepared(value)
                by_shape[x.shape].append((row, x))
            except ValueError as error:
                problems[row] = str(error)
        columns = (zip(*pairs, strict=True) for pairs in by_shape.values())
        return [Group(np.array(rows), np.stack(x), self.job.last_token) for rows, x in columns], problems

    def labels(self, example: Group, one_class_each: bool) -> NDArray | None:
        """The labels in the model's numbering, where it predicts one class for an input."""
        if not one_class_each:
            if self.job.labels is not None:
                raise InputError(
                    "Labels are for a model that gives one class for each input; leave out --labels."
                )
            return None
        labels, names, source = self.data.labels, self.data.classes, self.data.label_source
        if labels is None or (labels == UNLABELLED).all():
            return None
        count = self.net.classes(example.x)
        if names is None:
            if labels.max() >= count:
                raise InputError(
                    f"{source} has class {labels.max()}, but the model has {count}; number them from 0."
                )
            return labels
        if self.class_names is None:
            if len(names) != count:
                raise InputError(
                    f"{source} names {len(names)} classes ({listed(names)}), but the model has {count}, "
                    "so their order does not say which is which; use the classes' numbers as their names."
                )
            self.class_names = names
            return labels
        return np.array([*(_number(name, self.class_names, source) for name in names), UNLABELLED])[labels]


def _number(name: str, classes: list[str], source: Any) -> int:
    """A class such as "tench, Tinca tinca" answers to its whole name or to either part."""

    def plain(text: str) -> str:
        return text.replace("_", " ").strip().casefold()

    matches = [i for i, known in enumerate(classes) if plain(known) == plain(name)]
    matches = matches or [i for i, known in enumerate(classes) if plain(name) in map(plain, known.split(","))]
    if len(matches) != 1:
        raise InputError(
            f"{source} has the class {name!r}, which is not exactly one of the model's ({listed(classes)}); "
            "use its name or number."
        )
    return matches[0]


def _device(name: str) -> torch.device:
    try:
        device = torch.device(name)
        if device.type != "cpu" and device.index is None:
            device = torch.device(device.type, int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, dtype=torch.float64, device=device).item()
    except (RuntimeError, AssertionError, TypeError, ImportError) as error:
        raise InputError(
            f"--device {name} cannot be used ({str(error).splitlines()[0][:120]}); try cpu."
        ) from None
    return device
