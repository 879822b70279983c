"""Geodesics of a decoder's latent metric, by the solver that compiled metrics use."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....geometry import InputError
from ...arrays import Array
from ...geodesics.failures import settled
from ...geodesics.least_energy import Energy, shortest_paths
from ...input_metrics.reading import read_input_metric
from ...input_metrics.spheres import Tangent
from ...network.batches import Keywords, Network, Options, Site
from ...network.models.inputs import as_tensor
from ...network.results import noted
from ..arguments import count, small
from ..connections import Along
from ..fibres import Fibre, each_chunk, identity
from .lengths import at_many
from .lines import targets

_MOST_DIMENSIONS = 64


def geodesic(
    network: Network, x: Any, end: Any, steps: int, tolerance: Any, keywords: Keywords, options: Options
) -> Any:
    steps, tolerance, inputs = (
        count(steps, "steps"),
        small(tolerance, "tolerance"),
        as_tensor(x, "The inputs"),
    )
    if network.input_metric.frame is Tangent:
        raise InputError("Geodesics are found in coordinates; give the decoder a sphere's angles.")
    # The solver takes differences, which need float64; and g̃ does not depend on h.
    network = replace(network, dtype=torch.float64, input_metric=read_input_metric(None))
    shared = not keywords and options.get("mask") is None and network.layer is None

    def solved(site: Site) -> list[Tensor]:
        if (size := site.plan.shape.numel()) > _MOST_DIMENSIONS:
            raise InputError(
                f"A point has {size:,} values, and geodesics take up to {_MOST_DIMENSIONS}; "
                "pass the decoder, or layer= with the name of the latent layer."
            )
        target = targets(site, end, inputs, "end")
        ends = torch.cat([_immersed(site, None), _immersed(site, target)], dim=1).cpu().numpy()
        places, lengths = np.zeros((len(ends), steps + 1, size)), np.full(len(ends), np.nan)
        for rows in [np.arange(len(ends))] if shared else np.arange(len(ends))[:, None]:
            jet = _Jet(site, int(rows[0]))
            with np.errstate(all="ignore"):
                for paths in shortest_paths(jet, ends[rows], tolerance or 1e-6):
                    places[rows[paths.rows]] = paths.at(np.linspace(0, 1, steps + 1))
                    lengths[rows[paths.rows]] = np.sqrt(2 * Energy(jet, *paths[1:]).value)
        places = settled(places, np.isnan(lengths), site.on_failure, _not_found)
        return [torch.from_numpy(places).unflatten(2, site.plan.shape), torch.from_numpy(lengths)]

    path, lengths = each_chunk(network, x, keywords, options, solved, steps)
    return noted(path, length=lengths)


def _not_found(_: int) -> str:
    return "No geodesic was found; the decoder must be smooth and keep its rank, or else raise the tolerance"


def _immersed(site: Site, point: Tensor | None) -> Tensor:
    fibre = Fibre(site, point)
    if (rank := int(fibre.rank.min())) < fibre.frame.dimension:
        raise InputError(
            f"The rank is {rank} in {fibre.frame.dimension} dimensions, so g̃ is singular and has no "
            "geodesics; pass the decoder, or layer= with the name of the latent layer."
        )
    return fibre.point


class _Jet:
    """g̃ and its slopes at NumPy points, with the model as it is for one of a chunk's rows."""

    def __init__(self, site: Site, row: int) -> None:
        self._site, self._row = site, row

    def __call__(self, places: Array) -> tuple[Array, Array]:
        n, plan = places.shape[-1], self._site.plan
        points = torch.from_numpy(places.reshape(-1, 1, n)).to(self._site.chunk.point.device)
        sound = points.isfinite().all(dim=2)[:, 0]
        found = points.new_full((len(points), n, n, n + 1), torch.nan)
        if sound.any():
            rows, held = torch.full((int(sound.sum()),), self._row), 8 * n * plan.positions.numel()
            found[sound] = at_many(self._site, rows, points[sound], self._measure, held)
        values = found.cpu().numpy().reshape(*places.shape, n, n + 1)
        return values[..., 0], values[..., 1:]

    @staticmethod
    def _measure(fibre: Fibre, _: slice) -> Tensor:
        """∂ₖ g̃ = KₖᵀGJ + JᵀGKₖ."""
        units = identity(fibre.frame.dimension, fibre.point)
        lowered = fibre.outputs.lowered(fibre.jacobian.mT)
        halves = [Along(fibre, unit).bending(units) @ lowered.mT for unit in units.split(1, dim=1)]
        return torch.stack([lowered @ fibre.jacobian, *(half + half.mT for half in halves)], dim=3)
