"""Takes a model through a batch, one chunk at a time, by the solver that suits its size."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, TypedDict

import torch
from torch import Tensor

from ...geometry import InputError
from ..geodesics.failures import OnFailure, require_choice
from ..input_metrics.frames import Frame, InputMetric
from .local.exact import Exact
from .local.iterative import PROBES, Iterative, basis_limit
from .local.linearisation import Linearisation, MissingDerivative
from .local.metric import LocalMetric
from .models.chunk import Chunk
from .models.inputs import as_batch, as_tensor, placed, rows_of
from .models.layers import Layer
from .models.plan import MEMORY_BYTES, Plan, plan
from .models.state import Model, analysing, weights_of
from .outputs.heads import Head
from .outputs.positions import mask_for

Keywords = Mapping[str, Any] | None
SOLVERS = ("auto", "exact", "iterative")

# The iterative solver takes some tens of passes, so the exact factor is no dearer up to this many outputs,
_FEW_OUTPUTS = 128
# and it is still quick for a small model, whose passes are joined.
_SMALL_WORK_BYTES = 32 << 20
_MOST_EXACT_BYTES = 4 * MEMORY_BYTES


class Options(TypedDict, total=False):
    """`mask` is true at the output's positions that count. A solver that fails raises, or gives "nan"."""

    mask: Any
    on_failure: OnFailure


@dataclass
class Site:
    """One chunk, with all that is needed to find the metric at it or near it."""

    network: "Network"
    chunk: Chunk
    plan: Plan
    #: The chunk's place in the batch, and its inputs as they were given.
    rows: slice
    given: Tensor
    exact: bool
    keep_graph: bool
    on_failure: OnFailure
    #: The chunk of any rows of the whole batch.
    chunk_of: Callable[[Any], Chunk]

    def taken(self, rows: Tensor) -> "Site":
        """Some of this chunk's rows, which may repeat: for trying several points of one input at once."""
        rows = rows.cpu()
        return replace(self, chunk=self.chunk_of(self.rows.start + rows), given=self.given[rows])

    def metric(self, point: Tensor | None = None, frame: Frame | None = None) -> LocalMetric:
        point = self.chunk.point if point is None else point
        at = Linearisation(self.chunk, point, self.plan, keep_graph=self.keep_graph)
        frame = frame or self.network.input_metric.at(point if self.keep_graph else point.detach())
        if self.exact:
            return Exact(at, frame)
        tolerance = self.network.tolerance or (1e-4 if point.dtype == torch.float32 else 1e-9)
        return Iterative(at, frame, tolerance, self.on_failure)

    def scores(self, point: Tensor) -> Tensor:
        """At flat points (batch, 1, size) of any dtype."""
        return self.plan.scores(self.chunk, self.shaped(point))

    def shaped(self, point: Tensor) -> Tensor:
        return point.reshape(self.chunk.point.shape).to(self.chunk.point.dtype)


@dataclass
class Network:
    model: Model
    head: Head
    layer: Layer | None
    input_metric: InputMetric
    solver: str
    tolerance: float | None
    dtype: torch.dtype | None
    _plans: dict[Any, Plan] = field(default_factory=dict)

    def each_chunk(
        self,
        x: Any,
        keywords: Keywords,
        options: Options,
        measure: Callable[[Site], Sequence[Tensor]],
        *,
        k: int = 2,
        differentiable: bool = True,
        own_bytes: Callable[[Plan, int], int] | None = None,
    ) -> list[Any]:
        """Each of `measure`'s results over the whole batch, as the same kind of array as x."""
        if not isinstance(keywords, Mapping | None) or not all(
            isinstance(name, str) for name in keywords or ()
        ):
            raise InputError("model_kwargs is not a dict by name; give the model's keyword arguments as one.")
        batch = as_batch(x, tokens=self.layer is not None)
        keep_graph = differentiable and batch.requires_grad and torch.is_grad_enabled()
        batch = batch if keep_graph else batch.detach()

        def columns(solver: str) -> list[Tensor]:
            parts = []
            with self._sites(batch, keywords or {}, options, solver, k, keep_graph, own_bytes) as sites:
                for site in sites:
                    dtype = torch.promote_types(batch.dtype, torch.float32)
                    dtype = dtype if batch.is_floating_point() else site.chunk.point.dtype
                    parts.append(
                        [p.to(batch.device, dtype if p.is_floating_point() else None) for p in measure(site)]
                    )
            return parts[0] if len(parts) == 1 else [torch.cat(column) for column in zip(*parts, strict=True)]

        try:
            results = columns(self.solver)
        except MissingDerivative:
            if self.solver != "auto":
                raise
            # The exact factor needs only first derivatives.
            results = columns("exact if it fits")
        return results if isinstance(x, Tensor) else [result.numpy() for result in results]

    @contextmanager
    def _sites(
        self,
        batch: Tensor,
        keywords: Mapping[str, Any],
        options: Options,
        solver: str,
        k: int,
        keep_graph: bool,
        own_bytes: Callable[[Plan, int], int] | None,
    ) -> Iterator[Iterator[Site]]:
        mask, on_failure = _read(options, len(batch))
        with analysing(self.model, self.dtype, frozen=not keep_graph):
            like = next(weights_of(self.model), batch if batch.is_floating_point() else torch.empty(0))
            like = like.new_empty(0, dtype=self.dtype or torch.promote_types(like.dtype, torch.float32))

            def chunk(rows: Any) -> Chunk:
                part = None if mask is None else mask[rows].to(like.device)
                arguments = rows_of(keywords, rows, len(batch), like)
                return Chunk(self.model, placed(batch[rows], like), arguments, self.head, self.layer, part)

            shapes = tuple((name, t.shape[1:]) for name, t in keywords.items() if isinstance(t, Tensor))
            key = (batch.shape[1:], len(batch) > 1, like.dtype, like.device, shapes)
            if key not in self._plans:
                self._plans[key] = plan(chunk([0, -1][: len(batch)]), chunk([0]))
            costs = self._plans[key]
            kept = mask_for(costs.positions, mask, keywords, self.head.elementwise)
            positions = costs.positions.numel() if kept is None else int(kept.sum(dim=1).max())
            outputs, size = positions * self.head.size_for(costs.values), costs.shape.numel()
            exact = _is_exact(solver, costs, outputs, k, keep_graph)
            held = (size + outputs) * outputs if exact else size * (basis_limit(k) + PROBES) + 4 * k * outputs
            held = 8 * (held + size**2 * self.input_metric.dense)
            step = costs.rows(held + (own_bytes(costs, outputs if exact else PROBES) if own_bytes else 0))
            parts = (slice(start, start + step) for start in range(0, len(batch), step))
            yield (
                Site(self, chunk(r), costs, r, batch[r], exact, keep_graph, on_failure, chunk) for r in parts
            )


def _read(options: Options, rows: int) -> tuple[Tensor | None, OnFailure]:
    for name in options.keys() - Options.__annotations__.keys():
        raise InputError(f"There is no option {name!r}; give the model's own arguments in model_kwargs.")
    require_choice(on_failure := options.get("on_failure", "raise"))
    if options.get("mask") is None:
        return None, on_failure
    mask = as_tensor(options.get("mask"), "The mask's entries")
    if mask.shape[:1] != (rows,) or mask.ndim < 2:
        raise InputError(
            f"The mask has shape {tuple(mask.shape)}; give ({rows}, positions), a row for each input."
        )
    return mask, on_failure


def _is_exact(solver: str, costs: Plan, outputs: int, k: int, keep_graph: bool) -> bool:
    factor_bytes = 8 * (costs.shape.numel() + 2 * outputs) * outputs
    fits = factor_bytes <= _MOST_EXACT_BYTES
    if solver == "exact" or keep_graph:
        if not fits:
            advice = "detach the inputs" if keep_graph else 'use solver="auto"'
            raise InputError(
                f"The exact factor of {outputs:,} outputs would take {factor_bytes / 1e9:.3g} GB an input; "
                f"{advice}, or mask some positions."
            )
        return True
    if solver == "auto":
        small = outputs * costs.activation_bytes + factor_bytes <= _SMALL_WORK_BYTES
        return fits and (outputs <= max(_FEW_OUTPUTS, 8 * k) or small)
    return fits and solver != "iterative"
