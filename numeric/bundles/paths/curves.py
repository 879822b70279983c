"""Integral curves of Θ's leading unit eigenvectors, and the local coordinates that they give."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from ....geometry import AccuracyError, InputError
from ...network.arguments import bounded, count, finite
from ...network.batches import Keywords, Network, Options, Site
from ...network.local.metric import LEAST_GAP
from ...network.models.inputs import as_tensor
from ...network.results import noted
from ...vectors import dot
from ..fibres import flat
from ..outputs import Outputs
from .lines import displacement, on_sphere, targets
from .stepper import Marched, march

# A direction that turns by more than 45° within a step has jumped to another eigenvalue's.
_LEAST_COSINE = 0.7
_NEWTON_STEPS = 40


class _Directions:
    """Some of the unit eigenvectors as fields near a chunk's points, each with its sign kept continuous.

    A row of a state is a vector followed by its image under J. The image flips where an eigenvalue
    passes through 0, which the vector alone does not show.
    """

    def __init__(self, site: Site, wanted: list[int]) -> None:
        self._site, self._wanted, self.start = site, wanted, flat(site.chunk.point)
        self._size = self.start.shape[2]
        self._first = site.network.input_metric.at(site.chunk.point.detach())
        self.rounding = torch.finfo(site.chunk.point.dtype).eps
        self.tolerance = max(1e-7, 200 * self.rounding, site.network.tolerance or 0)

    def at(self, point: Tensor) -> Tensor:
        """With the largest component positive, and NaN in a row where one of the eigenvalues is repeated."""
        inside = torch.ones_like(point[..., :1], dtype=torch.bool)
        if not on_sphere(self._site):
            step = point - self.start
            inside = (self._first.moved(self.start, step) == self.start + step).all(dim=2, keepdim=True)
        metric = self._site.metric(self._site.shaped(point.where(inside, self.start)))
        if max(self._wanted) >= metric.largest_rank:
            raise InputError(f"Θ has at most {metric.largest_rank} singular direction(s); ask for fewer.")
        values, vectors, _ = metric.spectrum(max(self._wanted) + 2)
        self.frame, vectors = metric.frame, vectors[:, self._wanted].detach()
        # The eigenvalues are taken again without the scale, which may underflow.
        roots = metric.eigenpairs(values.shape[1]).values.sqrt()
        gaps = -roots.diff(prepend=2 * roots[:, :1], append=torch.zeros_like(roots[:, :1]))
        least = gaps[:, :-1].minimum(gaps[:, 1:])[:, self._wanted, None]
        images = Outputs(self._site.chunk, metric.law, self._site.plan.values).outward(metric.push(vectors))
        simple = inside & (least > LEAST_GAP * self.rounding * roots[:, :1, None])
        return torch.cat([vectors, images], dim=2).where(simple, torch.nan)

    def follow(self, point: Tensor, fields: Tensor, which: int, length: Tensor, marks: int = 0) -> Marched:
        """Along the `which`-th of the `fields` for a signed length. The others are carried along."""
        size, shape = self._size, fields.shape

        def packed(fields: Tensor) -> Tensor:
            velocity = torch.nn.functional.pad(length * fields[:, which, None, :size], (0, shape[2] - size))
            return torch.cat([velocity, fields], dim=1)

        def rate(_: Tensor, state: Tensor, before: Tensor) -> Tensor:
            found, before = self.at(state[:, :1, :size]), before[:, 1:]
            cosines = dot(self.frame.lowered(found[..., :size]), before[..., :size])
            cosines = cosines / self.frame.norm(before[..., :size])
            found = found * cosines.sign()
            smooth = (cosines.abs() > _LEAST_COSINE) & (dot(found[..., size:], before[..., size:]) > 0)
            return packed(found.where(smooth, torch.nan))

        def excess(error: Tensor, _: Tensor) -> Tensor:
            return self.frame.norm(error[:, :1, :size]) / (self.tolerance * length.abs() + 1e-300)

        first = packed(fields)
        state = torch.nn.functional.pad(point, (0, shape[2] - size, 0, shape[1]))
        state, rates, time, path = march(rate, state, first, excess, 10 * self.tolerance, marks)
        return Marched(state[:, :1, :size], rates[:, 1:], time, path[..., :size])


def singular_curve(
    network: Network, x: Any, length: Any, index: int, steps: int, keywords: Keywords, options: Options
) -> Any:
    index, steps, lengths = count(index, "index", 0), bounded(steps, "steps"), finite(length, "The lengths")
    total = as_tensor(x, "The inputs").shape[:1]
    if lengths.shape not in ((), total):
        raise InputError("length must be one number, or one for each input.")

    def followed(site: Site) -> list[Tensor]:
        field = _Directions(site, [index])
        own = lengths.expand(total)[site.rows, None, None].to(field.start)
        end = field.follow(field.start, field.at(field.start), 0, own, steps + 1)
        return [end.path.unflatten(2, site.plan.shape), (own * end.time).flatten(), end.time.flatten() < 1]

    path, reached, stopped = network.each_chunk(
        x, keywords, options, followed, k=index + 2, differentiable=False,
        own_bytes=lambda costs, _: 16 * steps * costs.shape.numel(),
    )  # fmt: skip
    return noted(path, length=reached, stopped=stopped)


class Chart:
    """Coordinates t about each input: go t₁ along the first singular direction, then t₂ along the second, ...

    The order matters. With fewer directions than dimensions, the points lie on a sheet that is tangent to
    all of them only if their Frobenius defect is 0.

    >>> from fisherlab.numeric import Pullback
    >>> chart = Pullback(lambda x: x * torch.tensor([1, 2]), "euclidean").chart(torch.zeros(1, 2), k=2)
    >>> chart.point([[0.5, -1]])
    tensor([[-1.0000,  0.5000]])
    """

    def __init__(self, network: Network, x: Any, k: int, keywords: Keywords, options: Options) -> None:
        self._network, self._x, self._keywords, self._options = network, x, keywords, options
        self.dimension, self._inputs = count(k, "k"), as_tensor(x, "The inputs")
        #: The h-unit directions at the inputs, as (batch, k, ...); NaN where an eigenvalue is repeated.
        self.directions = self._each(
            lambda site, field: field.at(field.start)[..., : field.start.shape[2]].unflatten(
                2, site.plan.shape
            )
        )

    def _each(self, measure: Callable[[Site, _Directions], Tensor]) -> Any:
        return self._network.each_chunk(
            self._x, self._keywords, self._options,
            lambda site: [measure(site, _Directions(site, list(range(self.dimension))))],
            k=self.dimension + 1, differentiable=False,
        )[0]  # fmt: skip

    def _reach(self, field: _Directions, coordinates: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The point, the directions there, and whether it was reached."""
        point, fields = field.start, field.at(field.start)
        reached = torch.ones_like(point[..., :1], dtype=torch.bool)
        for which, length in enumerate(coordinates.split(1, dim=2)):
            if length.any():
                point, fields, time, _ = field.follow(point, fields, which, length * reached)
                reached = reached & (time == 1)
        return point, fields[..., : point.shape[2]], reached

    def _settled(self, site: Site, result: Tensor, good: Tensor, cause: str) -> Tensor:
        if site.on_failure == "raise" and not good.all():
            raise AccuracyError(
                f"At input {site.rows.start + int(good.flatten().int().argmin())}, {cause}; "
                'stay nearer to it, or pass on_failure="nan" to keep the other inputs.'
            )
        return result.where(good, torch.nan)[:, 0]

    def point(self, coordinates: Any) -> Any:
        """The point with these coordinates (batch, k)."""
        coordinates, shape = finite(coordinates, "The coordinates"), (len(self._inputs), self.dimension)
        if coordinates.shape != shape:
            raise InputError(f"The coordinates have shape {tuple(coordinates.shape)}; give shape {shape}.")

        def reached(site: Site, field: _Directions) -> Tensor:
            point, _, good = self._reach(field, coordinates[site.rows, None].to(field.start))
            return self._settled(site, point, good, "eigenvalues cross on the way").unflatten(
                1, site.plan.shape
            )

        return self._each(reached)

    def coordinates(self, points: Any) -> Any:
        """The inverse of `point`. From a point off the sheet, the way to it is normal to the directions."""

        def solved(site: Site, field: _Directions) -> Tensor:
            target = targets(site, points, self._inputs, "points")
            guess = field.start.new_zeros(len(target), 1, self.dimension)
            inverse, step, before = torch.diag_embed(torch.ones_like(guess[:, 0])), guess, guess
            whole = None
            for _ in range(_NEWTON_STEPS):
                point, fields, good = self._reach(field, guess)
                change = displacement(site, point, target)
                whole = field.frame.norm(change) if whole is None else whole
                missing = (field.frame.lowered(change) @ fields.mT).where(good, torch.nan)
                allowed = 10 * field.tolerance * whole + 8 * field.rounding * field.frame.norm(target)
                done = missing.norm(dim=2, keepdim=True) <= allowed
                active = ~done & missing.isfinite().all(dim=2, keepdim=True)
                if not active.any():
                    break
                # Broyden's update learns how the later curves spread as the earlier coordinates change.
                gained = (before - missing) @ inverse
                update = inverse @ step.mT @ (step - gained) / dot(step, gained)
                inverse = inverse + update.nan_to_num(0, 0, 0)
                step, before = (missing @ inverse).where(active, 0), missing
                guess = guess + step
            return self._settled(site, guess, done, "no coordinates were found for the point")  # type: ignore

        return self._each(solved)
