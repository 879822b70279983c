"""The geometry that a network puts on its inputs, or on one of its layers."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import torch
from torch import Tensor

from ...geometry import InputError
from ..bundles.bundle import Bundle
from ..bundles.composition import composed
from ..bundles.paths import curves, geodesics, leaves, lengths, lines, ranks, transport
from ..bundles.weights.fisher import WeightFisher
from ..input_metrics.reading import read_input_metric
from .arguments import bounded, count, small
from .attacks.divergence import METHODS, Attack
from .attacks.room import Room
from .attacks.smallest import smallest_step
from .batches import SOLVERS, Keywords, Network, Options, Site
from .layer_profile import Profiler
from .local.metric import LocalMetric
from .models.inputs import as_tensor
from .models.layers import Layer
from .models.plan import Plan
from .models.state import Model
from .outputs.heads import head_for
from .products import PulledBackOperator
from .results import Analysis, Profile, Spectrum, noted, reasons

_MOST_MATRIX_SIZE = 8192


class Pullback:
    """Θ = H⁻¹JᵀGJ: the Fisher metric G of a model's output, pulled back along its Jacobian J.

    - `output` says what the model returns: "logits", "probabilities", "log_probabilities",
      "bernoulli_logits", "bernoulli_probabilities", "euclidean", or the coordinates of a Metric or family.
    - `layer` is a name from `named_modules()`, whose output then takes the input's place.
    - `input_metric` is h, with matrix H: a diagonal, a matrix, an operator, a Metric, or "sphere".
    - `class_axis` is the output's axis of classes, where it has several positions.
    - `solver` is "exact" or "iterative", which stops at the relative residual `tolerance`.
    - `dtype` is the precision to run the model in; by default its own, or float32 if that is lower.

    Inputs have a batch axis first, and NumPy in gives NumPy out.

    >>> product = lambda x: x[:, :1] * x[:, 1:]
    >>> round(float(Pullback(product).rotation_rate(torch.tensor([[1.0, 2.0]]))), 6)
    0.268328
    """

    def __init__(
        self,
        model: Model,
        output: Any = "logits",
        layer: str | None = None,
        input_metric: Any = None,
        *,
        class_axis: int | None = None,
        solver: str = "auto",
        tolerance: float | None = None,
        dtype: torch.dtype | None = None,
    ) -> None:
        if not callable(model) or isinstance(model, type):
            raise InputError(f"{model!r:.60} is not a model; give a torch module, or a function of a batch.")
        if solver not in SOLVERS:
            raise InputError(f"The solver {solver!r} is unknown; choose from {', '.join(SOLVERS)}.")
        tolerance = small(tolerance, "The tolerance")
        if dtype not in (None, torch.float32, torch.float64):
            raise InputError(f"The dtype is {dtype!r}; choose torch.float32 or torch.float64.")
        self.model, self.output = model, output
        # Compiled graphs have no second derivatives, so the module within is used.
        plain = getattr(model, "_orig_mod", model)
        where = None if layer is None else Layer(plain, str(layer).removeprefix("_orig_mod."))
        self.network = Network(
            plain,
            head_for(output, class_axis),
            where,
            read_input_metric(input_metric),
            solver,
            tolerance,
            dtype,
        )

    def _each(
        self,
        x: Any,
        keywords: Keywords,
        options: Options,
        measure: Callable[[LocalMetric], Sequence[Tensor]],
        k: int = 2,
    ) -> list[Any]:
        return self.network.each_chunk(x, keywords, options, lambda site: measure(site.metric()), k=k)

    def spectrum(
        self, x: Any, k: int = 3, model_kwargs: Keywords = None, **options: Unpack[Options]
    ) -> Spectrum:
        """The top k eigenpairs of Θ. k is capped at the largest possible rank."""
        k = count(k, "k")

        def measure(metric: LocalMetric) -> tuple[Tensor, ...]:
            values, vectors, residuals = metric.spectrum(k)
            return values, vectors.unflatten(2, metric.at.point.shape[1:]), residuals

        values, vectors, residuals = self._each(x, model_kwargs, options, measure, k)
        spectrum = Spectrum(values, vectors)
        spectrum.residuals = residuals
        return spectrum

    def gap(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Any:
        """The relative eigengap (λ₁ - λ₂)/λ₁."""
        return self._each(x, model_kwargs, options, lambda metric: [metric.gap()])[0]

    def rotation_rate(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Any:
        """‖D_v v‖ for the top unit eigenvector v. Where it is NaN, the result's `.reasons` say why."""
        rates, codes = self._each(x, model_kwargs, options, LocalMetric.rotation_rate)
        return noted(rates, reasons=reasons(codes))

    def boundary_distance(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Any:
        """The first-order distance to the nearest decision boundary; an upper bound where not `.exact`."""
        distances, exact = self._each(x, model_kwargs, options, _nearest_boundary)
        return noted(distances, exact=exact)

    def trace(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Any:
        """The sum of Θ's eigenvalues, with its `.standard_error`, which is 0 with few outputs."""
        traces, errors = self._each(x, model_kwargs, options, lambda metric: metric.trace())
        return noted(traces, standard_error=errors)

    def diagonal(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Any:
        """Θ's diagonal in the inputs' shape, a saliency map, with its `.standard_error`."""
        diagonals, errors = self._each(
            x,
            model_kwargs,
            options,
            lambda metric: [t.view(metric.at.point.shape) for t in metric.diagonal()],
        )
        return noted(diagonals, standard_error=errors)

    def rank(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Any:
        """Θ's numerical rank; a lower bound where not `.exact`."""
        ranks, exact = self._each(x, model_kwargs, options, lambda metric: metric.rank())
        return noted(ranks, exact=exact)

    def metric_matrix(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Any:
        """g̃ = JᵀGJ on the flattened inputs, as (batch, size, size)."""

        def matrix_bytes(costs: Plan, _: int) -> int:
            if (size := costs.shape.numel()) > _MOST_MATRIX_SIZE:
                raise InputError(
                    f"An input has {size:,} values, and a matrix takes {_MOST_MATRIX_SIZE:,}; use operator."
                )
            return 8 * size**2

        return self.network.each_chunk(
            x, model_kwargs, options, lambda site: [site.metric().matrix()], own_bytes=matrix_bytes
        )[0]

    def operator(
        self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]
    ) -> PulledBackOperator:
        """Θ at each input, as a function of vectors that reuses this forward pass."""
        parts: list[tuple[slice, LocalMetric]] = []
        self.network.each_chunk(
            x, model_kwargs, options, lambda site: parts.append((site.rows, site.metric())) or []
        )
        return PulledBackOperator(self.network, parts)

    def analyze(
        self, x: Any, k: int = 3, model_kwargs: Keywords = None, **options: Unpack[Options]
    ) -> Analysis:
        """Every indicator from one set of passes."""
        k = count(k, "k")

        def indicators(site: Site) -> tuple[Tensor, ...]:
            metric = site.metric()
            law, (values, _, residuals) = metric.law, metric.spectrum(k)
            (rate, code), (rank, rank_exact) = metric.rotation_rate_if_possible(), metric.rank()
            if self.network.head.classifies:
                (distance, exact), margin = _nearest_boundary(metric), law.margins().amin(dim=1)
            else:
                distance = margin = torch.full_like(rate, torch.nan)
                exact = torch.zeros_like(rank_exact)
            first = (
                site.chunk.positions.spread(law.prediction()),
                law.entropy(),
                values,
                metric.gap(),
                rate,
                distance,
            )
            return *first, margin, residuals.amax(dim=1), *metric.trace(), rank, rank_exact, exact, code

        return Analysis(*self.network.each_chunk(x, model_kwargs, options, indicators, k=k))

    def profile(
        self,
        x: Any,
        layers: Sequence[str] | None = None,
        model_kwargs: Keywords = None,
        **options: Unpack[Options],
    ) -> Profile:
        """Rank and sensitivity at the input and each later layer, or the named ones, with Euclidean h."""
        profiler = Profiler(self.network.model, layers)
        columns = self.network.each_chunk(
            x, model_kwargs, options, profiler, differentiable=False,
            own_bytes=lambda costs, passes: costs.activation_bytes * passes,
        )  # fmt: skip
        return Profile(list(profiler.sizes), list(profiler.sizes.values()), *columns)

    def attack(
        self,
        x: Any,
        epsilon: Any,
        method: str = "kl",
        bounds: Any = None,
        model_kwargs: Keywords = None,
        *,
        steps: int = 12,
        **options: Unpack[Options],
    ) -> Any:
        """Inputs within h-distance ε of x and within `bounds` = (low, high), whose output is far from x's.

        `method` is "kl", "spectral" or "two-step". The result has the `.kl` reached, the `.predicted_kl`
        ½ε²λ₁, and whether the prediction `.changed`.
        """
        if str(method) not in METHODS:
            raise InputError(f"The method {method!r} is unknown; choose from {', '.join(METHODS)}.")
        budgets, steps = as_tensor(epsilon, "The budgets").detach().double(), bounded(steps, "steps")
        if budgets.shape not in ((), np.shape(x)[:1]) or not (budgets.isfinite() & (budgets >= 0)).all():
            raise InputError("epsilon must be a finite length of at least 0, or one for each input.")

        def attacked(site: Site) -> list[Tensor]:
            metric = site.metric()
            room = Room.around(site, metric.frame, bounds, len(x))
            budget = budgets.expand(len(x))[site.rows, None, None].to(room.centre)
            point = METHODS[method](Attack(site, metric, room, budget, steps))
            with torch.no_grad():
                scores = site.scores(point)
            predicted = budget.flatten() ** 2 * metric.spectrum(1)[0][:, 0] / 2
            return [
                point.view(site.chunk.point.shape),
                metric.law.kl(scores),
                predicted,
                metric.law.changed(scores),
            ]

        points, kl, predicted, changed = self.network.each_chunk(
            x, model_kwargs, options, attacked, differentiable=False
        )
        return noted(points, kl=kl, predicted_kl=predicted, changed=changed)

    def smallest_attack(
        self,
        x: Any,
        bounds: Any = None,
        model_kwargs: Keywords = None,
        *,
        steps: int = 10,
        **options: Unpack[Options],
    ) -> Any:
        """The nearest inputs found with another prediction, and their h-distances as `.epsilon`.

        Each is checked on the model, so its distance is an upper bound. It is infinite where none was found.
        """
        steps = bounded(steps, "steps")

        def attacked(site: Site) -> list[Tensor]:
            metric = site.metric()
            point, distance = smallest_step(
                site, metric, Room.around(site, metric.frame, bounds, len(x)), steps
            )
            return [point.view(site.chunk.point.shape), distance.flatten()]

        points, distances = self.network.each_chunk(x, model_kwargs, options, attacked, differentiable=False)
        return noted(points, epsilon=distances)

    def bundle(self, x: Any, model_kwargs: Keywords = None, **options: Unpack[Options]) -> Bundle:
        """The pullback bundle at each input: its splittings and connections, and the gauge equation."""
        return Bundle(self.network, x, model_kwargs, options)

    def weights(
        self,
        x: Any,
        names: str | Sequence[str] | None = None,
        model_kwargs: Keywords = None,
        **options: Unpack[Options],
    ) -> WeightFisher:
        """The Fisher metric on all weights, or on the named parameters or modules: a mean over x."""
        return WeightFisher(self.network, x, names, model_kwargs, options)

    def after(self, inner: Model, input_metric: Any = None) -> "Pullback":
        """The pullback along x ↦ model(inner(x)): for a decoder and its encoder, that of the whole block."""
        if self.network.layer is not None:
            raise InputError("A map is composed with the model's input; leave layer out.")
        first, whole = Pullback(inner, input_metric=input_metric).network, copy(self)
        whole.model = composed(first.model, self.network.model)
        whole.network = replace(self.network, model=whole.model, input_metric=first.input_metric, _plans={})
        return whole

    def leaf(
        self,
        x: Any,
        toward: Any,
        steps: int = 50,
        model_kwargs: Keywords = None,
        *,
        bounds: Any = None,
        tolerance: float | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """A path (batch, steps + 1, ...) from x to as near `toward` as it gets with the output unchanged.

        `.progress` is the share of the distance that it closes, and `.drift` the largest change in a centred
        logit or parameter. `tolerance` limits the change in each contrast of them; `bounds` is (low, high).
        """
        return leaves.leaf(self.network, x, toward, steps, bounds, tolerance, model_kwargs, options)

    def singular_curve(
        self,
        x: Any,
        length: Any,
        index: int = 0,
        steps: int = 50,
        model_kwargs: Keywords = None,
        **options: Unpack[Options],
    ) -> Any:
        """The integral curve (batch, steps + 1, ...) of an eigenvector of `spectrum`, for a signed h-length.

        Where its eigenvalue meets another or 0, it has `.stopped` at `.length`, and its last point repeats.
        """
        return curves.singular_curve(self.network, x, length, index, steps, model_kwargs, options)

    def chart(
        self, x: Any, k: int = 2, model_kwargs: Keywords = None, **options: Unpack[Options]
    ) -> curves.Chart:
        """Local coordinates about each input, along the integral curves of the k leading eigenvectors."""
        return curves.Chart(self.network, x, k, model_kwargs, options)

    def geodesic(
        self,
        x: Any,
        end: Any,
        steps: int = 50,
        model_kwargs: Keywords = None,
        *,
        tolerance: float | None = None,
        **options: Unpack[Options],
    ) -> Any:
        """A decoder's locally shortest path (batch, steps + 1, ...), evenly spaced, with its `.length`.

        Where it is not `.smooth`, as with ReLU, it is a chain of chords, a little longer than the shortest.
        """
        return geodesics.geodesic(self.network, x, end, steps, tolerance, model_kwargs, options)

    def length(
        self, path: Any, model_kwargs: Keywords = None, *, inputs: Any = None, **options: Unpack[Options]
    ) -> Any:
        """The Fisher length of the lines through the points of each path (batch, points, ...).

        With a layer, a path has that layer's shape, and `inputs` are the model's own for each path.
        """
        return lines.each_path(self.network, path, inputs, model_kwargs, options, lengths.path_length)[0]

    def rank_drop(
        self, path: Any, model_kwargs: Keywords = None, *, inputs: Any = None, **options: Unpack[Options]
    ) -> ranks.RankDrop:
        """Whether the rank drops along each path, and where it first does."""
        return ranks.RankDrop(
            *lines.each_path(self.network, path, inputs, model_kwargs, options, ranks.rank_drop)
        )

    def transport(
        self,
        v: Any,
        path: Any,
        connection: Any = "torsion-free",
        model_kwargs: Keywords = None,
        *,
        inputs: Any = None,
        **options: Unpack[Options],
    ) -> Any:
        """v at each point of the path, carried in parallel by one of `Bundle.connection`'s connections."""
        return transport.transport(self.network, v, path, connection, inputs, model_kwargs, options)

    def classes(self, x: Any, model_kwargs: Keywords = None) -> int:
        """The number of classes that the model gives for inputs like these."""
        if not self.network.head.classifies:
            raise InputError("A regression head has no classes; this is for logits or probabilities.")
        counts = self.network.each_chunk(
            x, model_kwargs, {}, lambda site: [torch.tensor([site.plan.values])], differentiable=False
        )
        return int(counts[0][0])


def _nearest_boundary(metric: LocalMetric) -> tuple[Tensor, Tensor]:
    distances, _, exact = metric.boundaries()
    return distances[:, 0], exact
