"""The pulled-back metric at every layer, from one set of backward passes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from ...geometry import InputError
from ..vectors import identity, noise, unit_rows
from .batches import Site
from .local.iterative import mean_and_error, probe_groups, probe_signs
from .local.metric import numerical_rank
from .models.layers import Layer, batch_axis, modules_of, watching
from .models.plan import MEMORY_BYTES

# A prime, so that the folds do not line up with an image's rows or channels.
_SKETCH = 1021


class Profiler:
    """Measures chunks. Afterwards `sizes` has each layer's name and size, in the columns' order."""

    def __init__(self, model: Any, names: Sequence[str] | None) -> None:
        modules, self._named = modules_of(model), names is not None
        if names is None:
            # A Sequential's output is its last layer's, and a shared module is listed under its first name.
            firsts = {m: name for name, m in reversed(modules.items()) if not isinstance(m, nn.Sequential)}
            names = list(firsts.values())
        names = names if isinstance(names, list | tuple) else [str(names)]
        self._modules = {(stem := Layer(model, name).name): modules[stem] for name in names}
        self.sizes: dict[str, int] = {}

    def _tapped(self, site: Site, point: Tensor) -> tuple[Tensor, dict[str, tuple[Tensor, int]]]:
        """The scores, and each layer's output with its batch axis."""
        seen: list[tuple[str, int, Tensor, int]] = []

        def tap(name: str, output: Any, call: int) -> Tensor | None:
            axis = batch_axis(output, len(point))
            if axis is None or not output.requires_grad:
                return None
            seen.append((name, call, output.clone(), axis))
            return seen[-1][2]

        with ExitStack() as hooks:
            for name, module in self._modules.items():
                hooks.enter_context(watching(module, partial(tap, name)))
            scores = site.chunk.scores(point)
        calls, layer = Counter(name for name, call, *_ in seen if call > 1), site.chunk.layer
        first = "input" if layer is None else layer.name
        for name in self._modules.keys() - {first, *(name for name, *_ in seen)} if self._named else ():
            raise InputError(f"Layer {name!r} gives no floats that depend on {first!r}; leave it out.")
        named = {f"{name}#{call}" if calls[name] else name: (t, axis) for name, call, t, axis in seen}
        return scores, {first: (point, 0), **named}

    def __call__(self, site: Site) -> list[Tensor]:
        point = site.chunk.point.detach().clone().requires_grad_()
        scores, taps = self._tapped(site, point)
        law = site.chunk.law(scores.detach())
        self.sizes = {name: tensor.numel() // len(point) for name, (tensor, _) in taps.items()}
        if site.exact:
            covectors = identity(law.size, law.scale)
            root = law.root_transposed(covectors)
        else:
            signs = (probe_signs(law.size, law.scale, start) for start in probe_groups())
            covectors, root = torch.cat([law.root_transposed(w).to(scores.dtype) for w in signs], dim=1), None
        seeds, rounding = law.seeds(covectors.to(scores.dtype)), torch.finfo(point.dtype).eps

        def measured(rows: Tensor, activations: Tensor) -> list[Tensor]:
            # The triangle has the rows' inner products, at a fraction of their size.
            rows = torch.linalg.qr(rows.double().mT, mode="r").R.mT
            if root is None:
                trace, error = mean_and_error(rows.square().sum(dim=2))
                top = torch.full_like(trace, torch.nan)
            else:
                singular = torch.linalg.svdvals(root @ rows)
                top, trace, error = (
                    singular[:, 0] ** 2,
                    singular.square().sum(dim=1),
                    torch.zeros_like(law.scale),
                )
            rank = numerical_rank(rows if root is None else unit_rows(root) @ rows, rounding)
            exact = (rank == min(law.size, activations.shape[1])) | site.exact
            sensitivity = trace * activations.double().square().mean(dim=1)
            return [*(value * law.scale for value in (top, trace, error, sensitivity)), rank, exact]

        def backward(group: list[tuple[Tensor, int]], seed: Tensor) -> Tensor:
            tensors, axes = zip(*group, strict=True)
            gradients = torch.autograd.grad(scores, tensors, seed, retain_graph=True, materialize_grads=True)
            rows = map(_flat, gradients, axes)
            return torch.cat(list(rows if site.exact else map(_sketched, rows)), dim=1)

        found, every = [], list(taps.values())
        for group in _groups(every, MEMORY_BYTES // seeds.shape[1]) if site.exact else [every]:
            activations = [_flat(tensor.detach(), axis) for tensor, axis in group]
            widths = [a.shape[1] if site.exact else min(a.shape[1], _SKETCH) for a in activations]
            found += map(
                measured, site.plan.each(partial(backward, group), seeds).split(widths, dim=2), activations
            )
        return [torch.stack(column, dim=1) for column in zip(*found, strict=True)]


def _sketched(rows: Tensor) -> Tensor:
    """Short rows of the same lengths and no higher a rank, which is all that probes are asked for."""
    if rows.shape[1] <= _SKETCH:
        return rows
    folded = nn.functional.pad(rows, (0, -rows.shape[1] % _SKETCH)).unflatten(1, (-1, _SKETCH))
    return unit_rows(noise(folded.shape[1:2], rows, 3) @ folded) * rows.norm(dim=1, keepdim=True)


def _flat(tensor: Tensor, axis: int) -> Tensor:
    return tensor.movedim(axis, 0).reshape(tensor.shape[axis], -1)


def _groups(taps: list[tuple[Tensor, int]], most_bytes: int) -> Iterator[list[tuple[Tensor, int]]]:
    """Runs of layers whose gradients fit in memory together."""
    group, load = [], 0
    for tap in taps:
        if group and load + tap[0].nbytes > most_bytes:
            yield group
            group, load = [], 0
        group.append(tap)
        load += tap[0].nbytes
    yield group
