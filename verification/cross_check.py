"""Holds the derived and compiled metric against one computed from the definition."""

import numpy as np
import torch

from ..geometry import AccuracyError, Family, InputError, Metric
from ..numeric import compile_metric
from .autograd_fisher import AutogradFisher
from .verdict import Counterexample, Verdict

_POINTS = 6
_TOLERANCE = 1e-7
_MOST_VARIABLES = 2


def cross_check(family: Family, metric: Metric | None = None) -> Verdict:
    """Compare the compiled metric, on NumPy arrays and on tensors, with autograd scores under quadrature.

    `metric` is the family's Fisher metric unless another, in the same coordinates, is to be judged.

    >>> from fisherlab.geometry import families
    >>> cross_check(families.gamma()).status
    'confirmed'
    """
    if not isinstance(family, Family):
        raise InputError(f"A {type(family).__name__} has no density to check against; pass a Family.")
    metric = metric or family.fisher()
    if list(map(str, metric.domain.symbols)) != list(map(str, family.domain.symbols)):
        raise InputError(f"The metric is in {metric.domain.symbols}; declare it in {family.domain.symbols}.")
    nesting = max(len(law.sample.entries) for law in family.independent_laws)
    if nesting > _MOST_VARIABLES:
        return Verdict(
            "undecided", f"quadrature covers {_MOST_VARIABLES} dependent variables, and there are {nesting}"
        )

    symbols, fixed = family.domain.symbols, len(family.constants.symbols)
    samples = family.domain.samples(_POINTS if nesting == 1 else _POINTS // 2)
    inputs = np.array([[float(value) for value in point.values()] for point in samples])
    masses, matrices = zip(*(AutogradFisher(law)(inputs) for law in family.independent_laws), strict=True)
    resolved = (abs(np.array(masses) - 1) < _TOLERANCE).all(axis=0)
    compiled, errors = {}, []
    for row, actual in zip(inputs[resolved], np.sum(matrices, axis=0)[resolved], strict=True):
        constants = tuple(row[:fixed])
        if constants not in compiled:
            compiled[constants] = compile_metric(metric, dict(zip(symbols, constants, strict=False)))
        try:
            claims = [
                np.asarray(compiled[constants].metric_matrix(p))
                for p in (row[fixed:], torch.tensor(row[fixed:]))
            ]
        except AccuracyError:
            continue
        lengths = np.sqrt(np.diagonal(actual))
        relative = abs(np.array(claims) - actual) / np.maximum(np.outer(lengths, lengths), 1e-20)
        for claimed, error in zip(claims, relative, strict=True):
            if (error > _TOLERANCE).any():
                i, j = np.unravel_index(np.nanargmax(error), error.shape)
                entry = (str(family.coordinates[i]), str(family.coordinates[j]))
                point = dict(zip(map(str, symbols), row.tolist(), strict=True))
                found = Counterexample(point, entry, float(claimed[i, j]), float(actual[i, j]))
                return Verdict("refuted", str(found), found, float(error[i, j]))
        if np.isfinite(actual).all():
            errors.append(float(relative.max()))
    if 2 * len(errors) < len(inputs):
        return Verdict("undecided", f"quadrature converged at only {len(errors)} of {len(inputs)} points")
    reason = f"agrees with torch autograd and quadrature to {max(errors):.0e} at {len(errors)} points"
    return Verdict("confirmed", reason, error=max(errors))
