"""What `Pullback` returns."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from .local.metric import REASONS


class _Eigenpairs(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class Spectrum(_Eigenpairs):
    """A pair: eigenvalues (batch, k), descending, and h-unit eigenvectors (batch, k, *input shape).

    `residuals` holds each ‖Θv - λv‖, which bounds the eigenvalue's error. The exact factor reports 0.
    """

    residuals: Any = None


class Analysis(NamedTuple):
    """One row for each input. `gap` is (λ₁ - λ₂)/λ₁, and `entropy` is in nats.

    `trace_error` is a standard error. A rank that is not exact is a lower bound, and a boundary distance
    an upper one. `margin` is the least lead of the top logit.
    """

    prediction: Any
    entropy: Any
    eigenvalues: Any
    gap: Any
    rotation_rate: Any
    boundary_distance: Any
    margin: Any
    residual: Any
    trace: Any
    trace_error: Any
    rank: Any
    rank_exact: Any
    boundary_exact: Any
    reason_code: Any

    @property
    def reasons(self) -> list[str]:
        """Why each rotation rate is NaN, or "" where it is not."""
        return reasons(self.reason_code)


def reasons(codes: Any) -> list[str]:
    return [REASONS[code] for code in codes.tolist()]


class Profile(NamedTuple):
    """The layers' names and sizes in the order that they run, then arrays (batch, layers).

    `sensitivity` is trace × the activations' mean square, which no rescaling of a layer changes: noise of
    a small share s of their size costs a KL of about ½ s² sensitivity. With many outputs, `top_eigenvalue`
    is NaN, the trace has a standard error, and a rank that is not exact is a lower bound.
    """

    layers: list[str]
    sizes: list[int]
    top_eigenvalue: Any
    trace: Any
    trace_error: Any
    sensitivity: Any
    rank: Any
    rank_exact: Any


class _NotedArray(np.ndarray):
    """An array with attributes. What is computed from it is a plain array again."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:  # type: ignore
        return np.asarray(array)[()] if return_scalar else np.asarray(array)

    def __getitem__(self, index: Any) -> Any:
        return np.asarray(self)[index]

    def __repr__(self) -> str:
        return repr(np.asarray(self))


def noted(values: Any, **notes: Any) -> Any:
    """The array or tensor, with the notes as its attributes."""
    values = values if isinstance(values, Tensor) else values.view(_NotedArray)
    vars(values).update(notes)
    return values
