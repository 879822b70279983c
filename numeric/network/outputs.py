"""Reads a classifier's output as logits, whatever form it comes in."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from ...geometry import InputError

OUTPUTS = ("logits", "probabilities", "log_probabilities")


class _LastSquashing(TorchFunctionMode):
    """Remembers what went into the last softmax or sigmoid: underflow loses it from the probabilities."""

    before: Tensor | None = None
    after: Tensor | None = None

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = getattr(func, "__name__", "")
        if args and name in ("softmax", "sigmoid") and (name == "sigmoid") == (result.shape[-1:] == (1,)):
            self.before, self.after = args[0], result
        return result


def logits(run: Callable[[], Tensor], output: str) -> Tensor:
    """Two or more logits a row. A single output is a Bernoulli's, whose other logit is zero."""
    if output == "probabilities":
        with _LastSquashing() as last:
            scores = run()
        _require_probabilities(scores)
        if scores is last.after and last.before is not None:
            scores = last.before
        else:
            scores = (
                _both_classes(scores.double(), 1 - scores.double())
                .clamp(min=torch.finfo(scores.dtype).tiny)
                .log()
            )
    else:
        scores = run()
        if output == "log_probabilities":
            _require_probabilities(scores.exp())
            scores = _both_classes(scores, (-scores.expm1()).log()) if scores.shape[1] == 1 else scores
    if not scores.max(dim=1).values.isfinite().all():
        raise InputError("The model's output holds NaN or infinity; check its weights and the data's scale.")
    return _both_classes(scores, torch.zeros_like(scores))


def _both_classes(scores: Tensor, other: Tensor) -> Tensor:
    return torch.cat([other, scores], dim=1) if scores.shape[1] == 1 else scores


def _are_probabilities(scores: Tensor) -> bool:
    total = _both_classes(scores, 1 - scores).sum(dim=1)
    return bool(((scores >= 0) & (scores <= 1 + 1e-6)).all() and ((total - 1).abs() < 1e-4).all())


def _require_probabilities(scores: Tensor) -> None:
    if not _are_probabilities(scores):
        raise InputError(
            'The model\'s outputs do not make probabilities that sum to 1; pass output="logits".'
        )


def refuse_probabilities(scores: Tensor, x: Tensor) -> None:
    """Probabilities read as logits would give a plausible and wrong answer."""
    if not _are_probabilities(scores):
        return
    if scores.shape[1] == 1:
        step = scores.grad_fn
        while step is not None and step.name().startswith(("View", "Squeeze", "Unsqueeze", "UnsafeView")):
            step = step.next_functions[0][0]
        squashed = step is not None and step.name().startswith("Sigmoid")
    else:
        # Logits may sum to 1 by chance, but then their sum moves with the input.
        whole, part = (
            torch.autograd.grad(total, x, retain_graph=True, materialize_grads=True)[0].norm()
            for total in (scores.sum(), scores.max(dim=1).values.sum())
        )
        squashed = bool(whole <= 1e-3 * part + 1e-5)
    if squashed:
        raise InputError('The model returns probabilities, not logits; pass output="probabilities".')
