"""Geodesics of a decoder's latent metric, by the solver that compiled metrics use."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from ....geometry import InputError
from ...arrays import Array
from ...geodesics.least_energy import Energy, shortest_paths
from ...input_metrics.reading import read_input_metric
from ...input_metrics.spheres import Tangent
from ...network.arguments import bounded, small
from ...network.batches import Keywords, Network, Options, Site
from ...network.models.inputs import as_tensor
from ...network.results import noted
from ...vectors import identity
from ..connections import Along
from ..fibres import Fibre, each_chunk
from .chords import by_chords
from .lengths import at_many, path_length
from .lines import Polyline, targets

_MOST_DIMENSIONS = 64
_SURVEYED = 128


def geodesic(
    network: Network, x: Any, end: Any, steps: int, tolerance: Any, keywords: Keywords, options: Options
) -> Any:
    steps, tolerance, inputs = (
        bounded(steps, "steps"),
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
        ends = torch.cat([_immersed(site, None), _immersed(site, target)], dim=1)
        groups = [torch.arange(len(ends))] if shared else torch.arange(len(ends)).split(1)
        found = [_solved(site, rows, ends[rows], steps, tolerance or 1e-6) for rows in groups]
        places, lengths, smooth = (torch.cat(column) for column in zip(*found, strict=True))
        return [places.unflatten(2, site.plan.shape), lengths, smooth]

    path, lengths, smooth = each_chunk(network, x, keywords, options, solved, steps)
    return noted(path, length=lengths, smooth=smooth)


def _solved(site: Site, rows: Tensor, ends: Tensor, steps: int, tolerance: float) -> tuple[Tensor, ...]:
    """Points, lengths and whether the smooth solver found them, for rows that share one metric."""
    jet, pairs = _Jet(site, int(rows[0])), ends.cpu().numpy()
    places, lengths = np.zeros((len(pairs), steps + 1, pairs.shape[2])), np.full(len(pairs), np.nan)
    typical, jumps = map(np.array, zip(*(_survey(jet, pair) for pair in pairs), strict=True))
    tried = np.flatnonzero(~jumps)
    with np.errstate(all="ignore"):
        for paths in shortest_paths(jet, pairs[tried], tolerance) if len(tried) else ():
            places[tried[paths.rows]] = paths.at(np.linspace(0, 1, steps + 1))
            lengths[tried[paths.rows]] = np.sqrt(2 * Energy(jet, *paths[1:]).value)
    smooth = np.isfinite(lengths)
    for i in np.flatnonzero(~smooth):
        points = by_chords(site, int(rows[i]), ends[i], ends.new_tensor(typical[i]), steps)
        places[i] = points[:: (len(points) - 1) // steps].cpu().numpy()
        lengths[i] = float(path_length(Polyline(site.taken(rows[i, None]), points[None]), 1e-4)[0])
    return tuple(map(torch.from_numpy, (places, lengths, smooth)))


def _survey(jet: "_Jet", ends: Array) -> tuple[Array, bool]:
    """The mean of g̃ along the straight line, and whether it changes there by more than its slopes explain."""
    metric, slopes = jet(np.linspace(ends[0], ends[1], _SURVEYED + 1))
    rises = slopes @ (ends[1] - ends[0]) / _SURVEYED
    simpson = (rises[:-2:2] + 4 * rises[1::2] + rises[2::2]) / 3
    missed = abs(metric[2::2] - metric[:-2:2] - simpson).max(axis=(1, 2))
    return metric.mean(axis=0), bool((missed > 2e-3 * abs(metric[1::2]).max(axis=(1, 2))).any())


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
