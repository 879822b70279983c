"""Parallel transport along a path of inputs."""

from typing import Any

import torch
from torch import Tensor

from ....geometry import InputError
from ....geometry.bundles.gauge import SOLUTIONS
from ...geodesics.failures import settled
from ...network.arguments import finite, read_vectors
from ...network.batches import Keywords, Network, Options
from ...vectors import dot
from ..connections import Along, read_connection
from ..fibres import Fibre
from .lines import Polyline, each_path
from .ranks import rank_drop
from .stepper import march


def transport(
    network: Network, v: Any, path: Any, connection: Any, inputs: Any, keywords: Keywords, options: Options
) -> Any:
    connection, shape = read_connection(connection), finite(path, "The path's points").shape

    def carried(line: Polyline) -> list[Tensor]:
        vectors, many = read_vectors(v, (shape[0], *shape[2:]), "The vectors")
        found = _Transport(line, connection).run(vectors[line.site.rows].to(line.vertices))
        found = found.unflatten(3, shape[2:])
        return [found if many else found[:, :, 0]]

    return each_path(network, path, inputs, keywords, options, carried)[0]


class _Transport:
    """Ẋ = -Γ(ẋ, X), with errors held small in both h and g̃, whose sizes differ by many orders."""

    def __init__(self, line: Polyline, connection: Any) -> None:
        self._line, self._connection, self._solves = line, connection, connection in SOLUTIONS
        self._fibre = Fibre(line.site, line.vertices[:, :1])
        self._point, self._rounding = line.vertices[:, :1], self._fibre.at.rounding
        self._tolerance = max(1e-7, 100 * self._rounding)

    def _rate(self, segment: int, time: Tensor, vectors: Tensor) -> Tensor:
        point, velocity = self._line.at(segment + time.flatten(), segment=segment)
        if not torch.equal(point, self._point):
            self._point, self._fibre = point, Fibre(self._line.site, point)
        fibre = self._fibre
        along = Along(fibre, fibre.components(velocity))
        change = along.difference(self._connection).times(fibre.components(vectors))
        return -along.input_symbols(vectors) - fibre.frame.vector(change)

    def _fisher_length(self, vectors: Tensor) -> Tensor:
        pushed = self._fibre.push(self._fibre.components(vectors))
        return dot(pushed, self._fibre.outputs.lowered(pushed)).clamp(min=0).sqrt()

    def _longest(self, vectors: Tensor) -> Tensor:
        """The most that the Fisher length of vectors of this size could be."""
        fibre = self._fibre
        return fibre.frame.norm(vectors) * (fibre.singular[0][:, 0] * fibre.law.scale.sqrt())[:, None, None]

    def _excess(self, error: Tensor, vectors: Tensor) -> Tensor:
        shares = self._fibre.frame.norm(error) / (self._fibre.frame.norm(vectors) + 1e-300)
        if self._solves:
            size = self._fisher_length(vectors) + 1e-4 * self._longest(vectors)
            shares = shares.maximum(self._fisher_length(error) / (size + 1e-300))
        return shares.amax(dim=1, keepdim=True) / self._tolerance

    def _refuse_rank_drop(self) -> Tensor:
        rank, drops, time, _ = rank_drop(self._line)
        if drops.any() and self._line.site.on_failure == "raise":
            row = int(drops.int().argmax())
            raise InputError(
                f"On path {self._line.site.rows.start + row}, the rank drops below {int(rank[row])} at time "
                f"{float(time[row]):.6g}, where the gauge equation has no solution; go round that point."
            )
        return drops[:, None, None]

    def run(self, vectors: Tensor) -> Tensor:
        """The vectors at each vertex, as (batch, points, vectors, size)."""
        failed = self._refuse_rank_drop() if self._solves else torch.zeros_like(vectors[:, :1, :1]).bool()
        found = [vectors := self._fibre.frame.vector(self._fibre.components(vectors))]
        length, slack = (self._fisher_length(vectors), 0) if self._solves else (0, 0)
        for segment in range(self._line.segments):
            first = self._rate(segment, torch.zeros_like(vectors[:, :1, :1]), vectors)
            vectors, _, time, _ = march(
                lambda time, state, _, segment=segment: self._rate(segment, time, state),
                vectors, first.where(~failed, torch.nan), self._excess, 1e-9,
            )  # fmt: skip
            failed = failed | (time < 1)
            if self._solves:
                # A kink changes g̃ at a stroke, which no step can see.
                slack = (1e-2 * self._tolerance * self._longest(vectors)).maximum(torch.as_tensor(slack))
                drift = (self._fisher_length(vectors) - length).abs()
                failed |= (drift > 40 * (self._tolerance * length + slack)).any(dim=1, keepdim=True)
            found.append(vectors)
        return settled(
            torch.stack(found, dim=1),
            failed.flatten().cpu().numpy(),
            self._line.site.on_failure,
            lambda _: (
                "The transport lost its accuracy; it needs a smooth model, with no ReLU or max-pooling, "
                "and may need dtype=torch.float64"
            ),
        )
