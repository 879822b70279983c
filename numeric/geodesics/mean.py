"""The Fréchet mean."""

from typing import Any

from ...geometry import AccuracyError
from ..arrays import Array, applied, detached

_TOLERANCE = 1e-8
_MOST_ITERATIONS = 200


def frechet_mean(metric: Any, points: Array, weights: Array) -> Array:
    """The minimiser of Σ wᵢ dist(m, pᵢ)², by gradient descent with Barzilai-Borwein steps."""
    mean, before, rate = points[detached(weights).argmax()], None, 1.0
    for _ in range(_MOST_ITERATIONS):
        logs, matrix = metric.log(points, mean), metric.metric_matrix(mean)
        descent = (weights[:, None] * logs).sum(0)

        def inner(a: Array, b: Array, matrix: Array = matrix) -> Array:
            return detached((a * applied(matrix, b)).sum(-1))

        if inner(descent, descent) <= _TOLERANCE**2 * inner(logs, logs).max():
            return mean
        if before is not None:
            # Under negative curvature a full step overshoots; how much is read off the last one.
            previous = metric.parallel_transport(before[1], before[0], direction=rate * before[1])
            curvature = inner(previous, previous - descent) / (rate * inner(previous, previous))
            rate = float(1 / min(max(curvature, 0.5), 1e3))
        before, mean = (mean, descent), metric.exp(rate * descent, mean)
    raise AccuracyError("The Fréchet mean did not converge; the points may be too spread out to have one.")
