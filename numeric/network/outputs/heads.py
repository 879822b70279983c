"""Reads what a model returns as the scores of a distribution at each position."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import torch
from torch import Tensor

from ....geometry import InputError, Metric, VonMisesFisher
from ....geometry.distributions.model import StatisticalModel
from ....geometry.reading.names import spelling
from ...compiled.metric import CompiledMetric, compile_metric
from . import logits
from .categorical import Categorical
from .law import Law
from .parametric import Compiled, Directional

OUTPUTS = (*logits.FORMS, *(f"bernoulli_{form}" for form in logits.FORMS[:2]), "euclidean")


def compiled(metric: Any) -> CompiledMetric | None:
    """A Metric, a family or a `torch.distributions` class as a compiled metric."""
    metric = metric.fisher() if isinstance(metric, StatisticalModel) else metric
    if isinstance(metric, Metric) or (isinstance(metric, type) and hasattr(metric, "arg_constraints")):
        return compile_metric(metric)
    return metric if isinstance(metric, CompiledMetric) else None


class Head:
    """Every number that the model returns is the mean of a normal law of unit variance."""

    law: Callable[[Tensor, Tensor], Law] = Law
    size_for = staticmethod(Law.size_for)
    classifies, elementwise = False, True

    def scores(self, run: Callable[[], Any], rows: int) -> Tensor:
        """(batch, *positions, values)."""
        return _batched(_main(run()), rows)[..., None]

    def require_finite(self, scores: Tensor) -> None:
        extreme = scores.detach().amax(dim=2) if self.classifies else scores.detach()
        if not extreme.isfinite().all():
            raise InputError(
                "The model's output holds NaN or infinity; check its weights and the data's scale."
            )

    def refuse_misread(self, scores: Tensor, point: Tensor) -> None:
        """Raise if the scores that were just read are of another form than was said."""


class Classes(Head):
    law, size_for, classifies = Categorical, staticmethod(Categorical.size_for), True

    def __init__(self, output: str, axis: int | None) -> None:
        self._form, self._axis = output.removeprefix("bernoulli_"), axis
        self.elementwise = self._form != output
        self._squashed = False

    def scores(self, run: Callable[[], Any], rows: int) -> Tensor:
        with logits.watch(self._form) as last:
            returned = run()
        main = _main(returned)
        self._squashed = logits.ends_in_sigmoid(main)
        # Hugging Face's models put a sequence's classes last.
        tokens = main.ndim == 3 and hasattr(returned, "logits")
        arranged = partial(
            self._arranged, rows=rows, axis=-1 if self._axis is None and tokens else self._axis
        )
        return logits.as_logits(arranged(main), self._form, last and last.before(main, arranged))

    def _arranged(self, main: Tensor, rows: int, axis: int | None) -> Tensor:
        main = _batched(main, rows)
        if self.elementwise or main.ndim == 1:
            return main[..., None]
        if axis is not None:
            return _last(main, axis)
        if sum(size > 1 for size in main.shape[1:]) > 1:
            raise InputError(
                f"The model gives shape {tuple(main.shape[1:])} for an input, not one row of class scores; "
                "check the data's shape, or pass class_axis=-1 for tokens and class_axis=1 for pixels."
            )
        return main if main.ndim == 2 else main.reshape(rows, -1)

    def refuse_misread(self, scores: Tensor, point: Tensor) -> None:
        if self._form != "logits":
            return
        if self._squashed or logits.stay_normalised(scores, point):
            several = self.elementwise or (self._squashed and not (scores[..., 0] == 0).all())
            form = "bernoulli_" * several + "probabilities"
            raise InputError(f'The model returns probabilities, not logits; pass output="{form}".')


class Parameters(Head):
    """The coordinates lie along an axis, or come one tensor each, in a tuple or by name."""

    def __init__(self, law: Any, names: list[str], size: int | None, axis: int | None) -> None:
        self.law, self._names, self._size, self._axis = law, names, size, axis
        self.elementwise = size == 1

    def scores(self, run: Callable[[], Any], rows: int) -> Tensor:
        returned = run()
        if isinstance(returned, Mapping) and self._names:
            named = {spelling(str(name)): value for name, value in returned.items()}
            if set(self._names) <= set(named):
                returned = [named[name] for name in self._names]
        parts = list(returned) if isinstance(returned, tuple | list) else []
        if len(parts) == len(self._names) > 0 and all(isinstance(part, Tensor) for part in parts):
            # Otherwise the first item holds them all, and the rest is something else.
            apart = parts[0].shape[-1:] != (self._size,) or all(p.shape == parts[0].shape for p in parts)
            if apart and len(parts) > 1:
                return _batched(_main(_stacked(parts)), rows)
        main = _batched(_main(returned), rows)
        main = _last(main[:, None] if main.ndim == 1 else main, self._axis or -1)
        if self._size == 1 and main.shape[-1] > 1:
            return main[..., None]
        if main.shape[-1] != (self._size or max(main.shape[-1], 2)):
            raise InputError(
                f"The model gives shape {tuple(main.shape[1:])} for an input; its last axis must hold the "
                f"{self._size or 'two or more'} coordinates ({', '.join(self._names) or 'of η = κμ'})."
            )
        return main


def head_for(output: Any, axis: int | None) -> Head:
    if axis is not None and (not isinstance(axis, int) or axis == 0):
        raise InputError(f"class_axis is {axis!r}; give an axis of the output, such as 1 or -1.")
    if isinstance(output, str) and output in OUTPUTS:
        return Head() if output == "euclidean" else Classes(output, axis)
    if isinstance(output, VonMisesFisher):
        return Parameters(Directional, [], int(output.n) if output.n.is_Integer else None, axis)
    if (metric := compiled(output)) is None:
        raise InputError(
            f"The output {output!r:.60} is unknown; give a Metric, a family or one of {', '.join(OUTPUTS)}."
        )
    names = [spelling(symbol.name) for symbol in metric.coordinates]
    return Parameters(partial(Compiled, metric), names, metric.dimension, axis)


def _main(returned: Any) -> Tensor:
    """Its `logits`, or else its first item."""
    if isinstance(returned, Mapping):
        single = len(returned) == 1 or "last_hidden_state" in returned
        returned = returned.get("logits", next(iter(returned.values())) if single else None)
    returned = getattr(returned, "logits", returned)
    if isinstance(returned, tuple | list) and returned:
        # Given labels, Hugging Face's models put the loss first.
        scalar = isinstance(returned[0], Tensor) and returned[0].ndim == 0
        returned = returned[int(scalar and len(returned) > 1)]
    if not isinstance(returned, Tensor) or not returned.is_floating_point():
        raise InputError("The model gives no tensor of floats; return its logits or parameters, undetached.")
    if returned.dtype.itemsize < 4:
        raise InputError(f"The model casts to {returned.dtype}, which has too few digits; remove that cast.")
    return returned


def _batched(main: Tensor, rows: int) -> Tensor:
    # A model that squeezes its output drops the batch axis of a single input.
    main = main[None] if rows == 1 and main.ndim < 2 and main.shape != (1,) else main
    if main.shape[:1] != (rows,) or main.numel() == 0:
        raise InputError(
            f"The model turns {rows} input(s) into shape {tuple(main.shape)}; "
            "check the data's shape, and return one row for each input."
        )
    return main


def _last(main: Tensor, axis: int) -> Tensor:
    if abs(axis) >= main.ndim:
        raise InputError(f"The output has shape {tuple(main.shape)}, with no class_axis {axis}; correct it.")
    return main.movedim(axis, -1)


def _stacked(parts: Any) -> Tensor:
    # A column beside a vector must not broadcast to a square.
    parts = [part[..., 0] if part.shape[1:] == (1,) else part for part in parts]
    if len({part.shape for part in parts if part.ndim}) > 1:
        shapes = ", ".join(str(tuple(part.shape)) for part in parts)
        raise InputError(f"The model's parameters have shapes {shapes}; expand them to one shape.")
    return torch.stack(torch.broadcast_tensors(*parts), dim=-1)
