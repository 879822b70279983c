"""The forms in which an input metric may be given."""

from functools import partial
from typing import Any

import scipy.sparse
import scipy.sparse.linalg
import torch
from torch import Tensor

from ...geometry import InputError
from ..network.models.inputs import as_tensor
from ..network.outputs.heads import compiled
from .frames import Dense, Diagonal, Frame, InputMetric
from .images import smoothness
from .operators import operator_frame
from .spheres import sphere
from .varying import Varying

_NAMED = {"sphere": sphere, "smoothness": smoothness}


def read_input_metric(given: Any) -> InputMetric:
    if given is None:
        return InputMetric(_euclidean)
    if isinstance(given, str):
        if given not in _NAMED:
            raise InputError(
                f"The input metric {given!r} is unknown; the named ones are {' and '.join(_NAMED)}."
            )
        return _NAMED[given]()
    if isinstance(given, InputMetric):
        return given
    given = compiled(given) or given
    if hasattr(given, "metric_diagonal") or hasattr(given, "metric_matrix"):
        return InputMetric(
            partial(Varying, given), constant=False, dense=not hasattr(given, "metric_diagonal")
        )
    if isinstance(given, scipy.sparse.linalg.LinearOperator) or scipy.sparse.issparse(given):
        return InputMetric(partial(operator_frame, partial(_scipy_product, given)))
    if callable(given):
        return InputMetric(partial(operator_frame, given))
    return InputMetric(
        partial(_from_entries, as_tensor(given, "The input metric's entries").detach().clone())
    )


def _euclidean(points: Tensor) -> Frame:
    return Frame(points[0].numel())


def _scipy_product(matrix: Any, vectors: Tensor) -> Tensor:
    size = vectors[0].numel()
    if matrix.shape != (size, size):
        raise InputError(
            f"The input metric has shape {matrix.shape}; give an operator of shape {size, size}."
        )
    columns = vectors.detach().flatten(1).T.cpu().numpy()
    return torch.as_tensor(matrix @ columns).T.reshape(vectors.shape)


def _from_entries(entries: Tensor, points: Tensor) -> Frame:
    shape, size = points.shape[1:], points[0].numel()
    entries = entries.to(points.device, torch.float64)
    if entries.shape == (size, size):
        return Dense(entries)
    try:
        return Diagonal(entries if entries.shape == (size,) else entries.expand(shape).flatten())
    except RuntimeError:
        raise InputError(
            f"The input metric has shape {tuple(entries.shape)}; give a diagonal of shape {tuple(shape)} "
            f"or a matrix of shape {size, size}."
        ) from None
