"""Cross-checks a network's pulled-back metric against JᵀGJ from a dense autograd Jacobian."""

from contextlib import nullcontext
from typing import Any

import numpy as np
import sympy as sp
import torch
from torch import Tensor
from torch.autograd.functional import jacobian

from ...geometry import InputError, VonMisesFisher
from ...geometry.algebra.domain import Point
from ...numeric import Pullback, vmf
from ...numeric.network.models.inputs import as_batch
from ...numeric.network.models.state import analysing, weights_of
from ...numeric.network.outputs.heads import compiled
from ..oracle.formulas import quantity_of
from ..verdict import Verdict
from .routes import held_together, route_of

_INPUTS, _EIGENPAIRS = 4, 3
_MOST_OUTPUTS, _MOST_MATRIX_SIZE = 2048, 1024
_INPUT = sp.Symbol("input")


def _output_metric(output: Any, scores: Tensor) -> Any:
    """G at one position, from its definition or its formula."""
    if isinstance(output, VonMisesFisher):
        hessian = torch.autograd.functional.hessian(
            lambda eta: -vmf.log_normalizer(len(eta), eta.norm()), scores
        )
        return np.asarray(hessian)
    if not isinstance(output, str):
        metric: Any = compiled(output)
        if metric.source.constants.symbols:
            return metric.metric_matrix(scores.numpy())
        point = dict(zip(metric.coordinates, map(sp.Rational, scores.tolist()), strict=True))
        return route_of(quantity_of(metric.source.matrix, metric.source.domain))(point)
    if output == "euclidean":
        return np.eye(len(scores))
    probabilities = scores.softmax(0).numpy()
    slopes = np.eye(len(scores)) - probabilities
    return slopes.T @ (probabilities[:, None] * slopes)


def _factor(pullback: Pullback, row: Tensor) -> Any:
    """M with MᵀM = JᵀGJ, at one input."""
    network = pullback.network
    with analysing(network.model, network.dtype):
        like = next(weights_of(network.model), row)
        row = row.to(like.device, (network.dtype or like.dtype) if row.is_floating_point() else None)
        start = network.layer.output(lambda: network.model(row), 1) if network.layer else row

        def scores(point: Tensor) -> Tensor:
            with network.layer.giving(point) if network.layer else nullcontext():
                found = network.head.scores(lambda: network.model(row if network.layer else point), 1)
            return found.reshape(-1, found.shape[-1])

        values = scores(start.detach()).detach().double().cpu()
        if values.numel() > _MOST_OUTPUTS:
            raise InputError(f"The model has over {_MOST_OUTPUTS:,} outputs; cross-check a smaller one.")
        slopes = np.asarray(jacobian(scores, start.detach()).double().cpu().flatten(2))  # pyright: ignore
    sizes, axes = np.linalg.eigh([_output_metric(pullback.output, position) for position in values])
    return np.einsum("pc,pvc,pvi->pci", np.sqrt(sizes.clip(0)), axes, slopes).reshape(-1, slopes.shape[-1])


def check_network(pullback: Pullback, x: Any) -> Verdict:
    """The metric between its own eigenvectors, which must be diag(λ), and on a small input all of it."""
    batch = as_batch(x, tokens=pullback.network.layer is not None).detach()[:_INPUTS]
    factors = [_factor(pullback, row[None]) for row in batch]
    points: list[Point] = [{_INPUT: sp.Integer(i)} for i in range(len(batch))]
    spectra = {
        "torch": pullback.spectrum(batch, _EIGENPAIRS),
        "NumPy": pullback.spectrum(batch.cpu().numpy(), _EIGENPAIRS),
    }
    values, vectors = (np.asarray(part, float) for part in spectra["NumPy"])
    vectors, small = vectors.reshape(*values.shape, -1), factors[0].shape[1] <= _MOST_MATRIX_SIZE
    matrices = np.asarray(pullback.metric_matrix(batch.cpu().numpy()), float) if small else None
    labels = [f"eigenvector {k + 1}" for k in range(values.shape[1])]
    tolerance = (
        1e-3
        if torch.float32 in (spectra["torch"][0].dtype, next(weights_of(pullback.model), batch).dtype)
        else 1e-7
    )

    def by_row(function: Any) -> Any:
        return lambda point: function(int(point[_INPUT]))

    def scale(_: Point, matrix: Any) -> Any:
        return max(abs(matrix).max(), 1e-30)

    routes = {"a dense autograd Jacobian": by_row(lambda i: (image := vectors[i] @ factors[i].T) @ image.T)}
    routes |= {name: by_row(lambda i, s=s: np.diag(s[0][i].tolist())) for name, s in spectra.items()}
    if np.allclose(np.linalg.norm(vectors, axis=-1), 1, atol=1e-5):
        # Under the Euclidean metric, the eigenvalues must also be the largest ones.
        routes["its singular values"] = by_row(
            lambda i: np.diag(np.linalg.svdvals(factors[i])[: len(labels)] ** 2)
        )
    verdict = held_together(routes, points, [labels] * 2, scale, tolerance)
    if not verdict or matrices is None:
        return verdict
    routes = {
        "a dense autograd Jacobian": by_row(lambda i: factors[i].T @ factors[i]),
        "metric_matrix": by_row(matrices.__getitem__),
    }
    whole = held_together(routes, points, [list(map(str, range(matrices.shape[1])))] * 2, scale, tolerance)
    return verdict if whole else whole
