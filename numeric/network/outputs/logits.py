"""Turns a classifier's output into logits, whatever form it comes in."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ....geometry import InputError

FORMS = ("logits", "probabilities", "log_probabilities")
_RESHAPING = ("View", "Squeeze", "Unsqueeze", "UnsafeView", "Reshape", "Permute", "Transpose", "Clone")


class LastSquashing(TorchFunctionMode):
    """Remembers what went into the last softmax or sigmoid: underflow loses it from the probabilities."""

    _last: tuple[str, Tensor, Tensor] | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if args and name in ("softmax", "sigmoid"):
            self._last = name, args[0], result
        elif (
            self._last
            and args
            and args[0] is self._last[2]
            and name in ("view", "reshape", "flatten", "squeeze")
        ):
            self._last = self._last[0], self._last[1].reshape(result.shape), result
        return result

    def before(self, probabilities: Tensor, arranged: Callable[[Tensor], Tensor]) -> Tensor | None:
        """The logits that these probabilities were made from, if they were seen."""
        if self._last is None or self._last[2] is not probabilities:
            return None
        scores = arranged(self._last[1])
        return scores if (self._last[0] == "sigmoid") == (scores.shape[-1] == 1) else None


def watch(form: str) -> AbstractContextManager[LastSquashing | None]:
    return LastSquashing() if form == "probabilities" else nullcontext()


def as_logits(scores: Tensor, form: str, unsquashed: Tensor | None) -> Tensor:
    """Two or more logits on the last axis. A single score is a Bernoulli's, whose other logit is zero."""
    if form == "probabilities":
        _require_probabilities(scores)
        if unsquashed is None:
            both = _both_classes(scores.double(), lambda p: 1 - p)
            return both.clamp(min=torch.finfo(scores.dtype).tiny).log()
        scores = unsquashed
    elif form == "log_probabilities":
        _require_probabilities(scores.exp())
        return _both_classes(scores, lambda logs: (-logs.expm1()).log())
    return _both_classes(scores, torch.zeros_like)


def _both_classes(scores: Tensor, other: Callable[[Tensor], Tensor]) -> Tensor:
    return torch.cat([other(scores), scores], dim=-1) if scores.shape[-1] == 1 else scores


def _are_probabilities(scores: Tensor) -> bool:
    total = _both_classes(scores, lambda p: 1 - p).sum(dim=-1)
    return bool(((total - 1).abs() < 1e-4).all() and ((scores >= 0) & (scores <= 1 + 1e-6)).all())


def _require_probabilities(scores: Tensor) -> None:
    if not _are_probabilities(scores):
        raise InputError(
            "The model's outputs do not make probabilities that sum to 1; "
            'pass output="logits", or "bernoulli_probabilities" for independent ones.'
        )


def ends_in_sigmoid(output: Tensor) -> bool:
    step = output.grad_fn
    while step is not None and step.name().startswith(_RESHAPING):
        step = step.next_functions[0][0]
    return step is not None and step.name().startswith("Sigmoid")


def stay_normalised(scores: Tensor, point: Tensor) -> bool:
    """Whether these are probabilities. Logits may sum to 1 by chance, but their sum moves with the input."""
    if not _are_probabilities(scores):
        return False
    whole, part = (
        torch.autograd.grad(total, point, retain_graph=True, materialize_grads=True)[0].norm()
        for total in (scores.sum(), scores.amax(dim=-1).sum())
    )
    return bool(whole <= 1e-3 * part + 1e-5)
