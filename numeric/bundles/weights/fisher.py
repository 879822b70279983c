"""The Fisher metric on a network's weights, as an operator."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from numbers import Real
from typing import Any, NamedTuple

import torch
from scipy.sparse.linalg import LinearOperator, lsmr
from torch import Tensor

from ....geometry import AccuracyError, InputError
from ...network.arguments import Kind, count, read_vectors, small
from ...network.batches import Keywords, Network, Options, Site
from ...network.local.iterative import PROBES, basis_limit
from ...network.local.krylov import Subspace
from ...network.local.linearisation import require_adjoint
from ...network.models.inputs import as_tensor
from ...network.models.precision import full_precision
from ...network.models.state import module_of
from ...network.results import Spectrum
from ...vectors import identity, noise
from ..fibres import Fibre
from .choice import Weights, joined
from .factors import Factors
from .passes import Pass

_MOST_STEPS = 500
_CHUNK_BYTES = 16 << 20
# Beside a seed of 1, smaller ones add nothing, and their products would be slow denormal numbers.
_NEGLIGIBLE = 1e-20


class Generalized(NamedTuple):
    """X + α in TO ⊕ T*O at each input, with both parts as (batch, outputs)."""

    vector: Any
    covector: Any

    def pairing(self, other: "Generalized") -> Any:
        """⟨X + α, Y + β⟩ = ½ (α(Y) + β(X))."""
        return (self.covector * other.vector + other.covector * self.vector).sum(-1) / 2


class Shares(NamedTuple):
    """F's `trace`, each layer's share of it, and each share's standard error, which is 0 where exact."""

    trace: float
    shares: dict[str, float]
    standard_errors: dict[str, float]


class Mimicry(NamedTuple):
    """A flat `change` of the weights, and the share of the outputs' squared Fisher length that it leaves."""

    change: Any
    unexplained: float


class WeightFisher:
    """F, the mean over the inputs of JᵀGJ with J = ∂output/∂weights. `fisher(v)` is Fv.

    A change of the weights is a flat vector in the order of `shapes`, or a dict by name. It keeps a copy of
    the weights and every input's forward pass, so its memory grows with the batch.

    >>> from fisherlab.numeric import Pullback
    >>> fisher = Pullback(torch.nn.Linear(2, 1), "euclidean").weights(torch.tensor([[1.0, 2.0]]))
    >>> fisher({"bias": torch.ones(1)})
    {'weight': tensor([[1., 2.]]), 'bias': tensor([1.])}
    """

    _weights: Weights
    _shape: torch.Size

    def __init__(
        self,
        network: Network,
        x: Any,
        names: str | Sequence[str] | None,
        keywords: Keywords,
        options: Options,
    ) -> None:
        if (module := module_of(network.model)) is None:
            raise InputError("A plain function has no named weights; pass the torch module itself.")
        self._passes: list[Pass] = []

        def keep(site: Site) -> list[Tensor]:
            if not self._passes:
                # Every chunk makes a gradient of all the weights, so these chunks are larger than usual.
                self._weights, self._shape = Weights(module, names), site.plan.shape
                step = max(_CHUNK_BYTES, 4 * site.plan.weight_bytes) // site.plan.activation_bytes or 1
                self._passes = [Pass(site, slice(i, i + step), self._weights) for i in range(0, len(x), step)]
            return []

        network.each_chunk(x, keywords, options, keep, differentiable=False)
        self._network, self._keywords, self._options = network, keywords, options
        self._x = as_tensor(x, "The inputs").detach().clone()
        self._count, self._products = sum(len(one.scores) for one in self._passes), 0
        self._kind, self._rounding = (
            Kind(x, self._weights.like.dtype),
            torch.finfo(self._weights.like.dtype).eps,
        )
        self.size, self._checked = self._weights.size, False
        self.shapes = {name: tuple(tensor.shape) for name, tensor in self._weights.by_name.items()}

    @cached_property
    def _factors(self) -> Factors | None:
        return Factors.of(self._passes, self._weights)

    def _shortcut(self) -> Factors | None:
        """The factors cost about one product for each output, so they wait until that many were asked for."""
        return self._factors if self._products > self._passes[0].law.size else None

    @full_precision()
    def _push(self, flat: Tensor) -> list[Tensor]:
        """J δW for each chunk."""
        self._products += 1
        # Unit vectors keep a float32 pass clear of underflow.
        size = max(abs(float(end)) for end in flat.aminmax()) or 1.0
        if not size < torch.inf:
            raise InputError("The change of the weights holds NaN or infinity; give finite values.")
        change = self._weights.split(flat / size)
        if factors := self._shortcut():
            return list((factors.push(change) * size).split([len(one.scores) for one in self._passes]))
        return [one.push(change) * size for one in self._passes]

    @full_precision()
    def _pull(self, covectors: Sequence[Tensor]) -> Tensor:
        """Σ Jᵀw, flat."""
        size = max(float(w.abs().max()) for w in covectors) or 1.0
        seeds = [torch.nn.functional.hardshrink(w / size, _NEGLIGIBLE) for w in covectors]
        if factors := self._shortcut():
            return joined(factors.pull(torch.cat(seeds))).mul_(size)
        total = self._weights.like.new_zeros(self.size)
        for one, w in zip(self._passes, seeds, strict=True):
            for whole, part in zip(self._weights.split(total), one.pull(w), strict=True):
                whole.add_(part, alpha=size)
        return total

    def _times(self, flat: Tensor) -> Tensor:
        pushed = self._push(flat)
        lowered = [one.outputs.lowered(u) / self._count for one, u in zip(self._passes, pushed, strict=True)]
        product = self._pull(lowered)
        if not self._checked:
            parts = (
                joined(lowered)[None],
                joined(pushed)[None, None],
                product[None],
                flat.to(product)[None, None],
            )
            require_adjoint(*parts)
            self._checked = bool(product.any())
        return product

    def _checked_push(self, flat: Tensor) -> list[Tensor]:
        """For a push with no pull to hold it against."""
        if not self._checked:
            self._times(noise((self.size,), self._weights.like, 8))
            self._checked = True
        return self._push(flat)

    def __call__(self, change: Any) -> Any:
        flat = self._weights.read(change)
        product = self._times(flat)
        if isinstance(change, Mapping):
            return self.named(self._kind(product))
        return Kind(change, product.dtype)(product)

    def named(self, change: Any) -> dict[str, Any]:
        """A flat change of the weights, such as an eigenvector, as a dict by name."""
        flat = self._weights.read(change)
        parts = map(Kind(change, flat.dtype), self._weights.split(flat))
        return dict(zip(self.shapes, parts, strict=True))

    def _lengths(self, one: Pass) -> Tensor:
        return one.outputs.weights * (one.law.scale / self._count).sqrt()[:, None, None]

    def _whitened(self, vectors: Sequence[Tensor]) -> Tensor:
        """All inputs' output vectors as one, whose squared length is the mean of theirs in G."""
        pairs = zip(self._passes, vectors, strict=True)
        return joined([one.outputs.contrasts(u) * self._lengths(one) for one, u in pairs])

    def _root(self, flat: Tensor) -> Tensor:
        """A δW, where F = AᵀA."""
        return self._whitened(self._checked_push(flat))

    def _root_transposed(self, whitened: Tensor) -> Tensor:
        parts = whitened.split([one.outputs.weights.numel() for one in self._passes])
        return self._pull(
            [
                one.outputs.contrasts_transposed(part.view_as(one.outputs.weights) * self._lengths(one))
                for one, part in zip(self._passes, parts, strict=True)
            ]
        )

    def spectrum(self, k: int = 3, tolerance: float | None = None) -> Spectrum:
        """The top k eigenvalues, and unit eigenvectors as (k, size). k is capped at the largest rank."""
        outputs = sum(one.outputs.weights.numel() for one in self._passes)
        k, few = min(count(k, "k"), outputs, self.size), outputs < self.size
        tolerance = small(tolerance, "tolerance") or max(1e-9, 800 * self._rounding)

        def times(rows: Tensor) -> Tensor:
            # AAᵀ has the same eigenvalues as F, and usually far shorter vectors.
            each = (self._root(self._root_transposed(v)) if few else self._times(v) for v in rows[0])
            return torch.stack(list(each))[None].double()

        space = Subspace(times, noise((1, k, min(outputs, self.size)), self._passes[0].law.scale, 6))
        for _ in range(_MOST_STEPS):
            values, vectors, images = space.ritz(k)
            residuals = images - values[..., None] * vectors
            allowed = (tolerance * values).maximum(8 * self._rounding * values[:, :1])
            if space.complete or (space.outside(residuals).norm(dim=2) <= allowed).all():
                break
            space.advance(basis_limit(k))
        else:
            raise AccuracyError(
                f"The eigenpairs did not converge in {_MOST_STEPS} steps; raise the tolerance."
            )
        vectors = vectors[0]
        if few:
            # Orthonormalising also completes the basis where the rank runs out.
            vectors = torch.linalg.qr(torch.stack([self._root_transposed(v) for v in vectors]).T.double()).Q.T
        vectors = vectors * vectors.gather(1, vectors.abs().argmax(dim=1, keepdim=True)).sign()
        spectrum = Spectrum(self._kind(values[0]), self._kind(vectors))
        spectrum.residuals = self._kind(residuals[0].norm(dim=1))
        return spectrum

    def shares_of(self, change: Any) -> dict[str, float]:
        """Each layer's share of the squared length of a change, such as an eigenvector."""
        parts = [part.double().square().sum() for part in self._weights.split(self._weights.read(change))]
        return {name: float(part / sum(parts)) for name, part in self._weights.by_layer(parts).items()}

    @full_precision()
    def shares(self) -> Shares:
        """F's trace by layer: exact where the layers' factors are kept or outputs are few, else by probes."""
        traces = torch.stack([self._traces(one) for one in self._passes]).sum(dim=0) / self._count
        layers = self._weights.by_layer(traces.unbind(1))
        total = traces.sum(dim=1)
        shares = {name: own.mean() / total.mean() for name, own in layers.items()}
        errors = {name: (layers[name] - share * total).std() / total.mean() for name, share in shares.items()}
        return Shares(
            float(total.mean()),
            {name: float(share) for name, share in shares.items()},
            {name: float(error) / PROBES**0.5 for name, error in errors.items()},
        )

    def _traces(self, one: Pass) -> Tensor:
        """(probes, weight tensors): estimates of Σ tr(JᵀGJ) over a chunk."""
        if self._factors:
            return self._factors.traces(one).expand(PROBES, -1)
        shape, scale = one.outputs.weights.shape, one.law.scale
        exact = shape.numel() <= 4 * PROBES
        draws = (
            identity(shape.numel(), scale)[0]
            if exact
            else noise((PROBES, shape.numel()), scale, one.rows.start).sign()
        )
        covectors = (
            one.law.root_transposed(w.view(shape)) * (scale / scale.max()).sqrt()[:, None, None]
            for w in draws
        )
        found = torch.stack(
            [torch.stack([p.double().square().sum() for p in one.pull(w)]) for w in covectors]
        )
        return (found.sum(dim=0).expand(PROBES, -1) if exact else found).nan_to_num() * scale.max()

    def _moved(self, v: Any) -> Tensor:
        """J v at each input or its layer, in the users' output coordinates."""
        vectors, _ = read_vectors(v, (self._count, *self._shape), "The vectors", several=False)

        def pushed(site: Site) -> list[Tensor]:
            self._weights.put_back()
            fibre = Fibre(site)
            own = fibre.frame.vector(fibre.components(vectors[site.rows].to(fibre.point)))
            return [fibre.outputs.outward(fibre.at.push(own))]

        return self._network.each_chunk(self._x, self._keywords, self._options, pushed, differentiable=False)[
            0
        ]

    def generalized(self, v: Any = None, change: Any = None) -> Generalized:
        """The section J v + G J δW of the pulled-back TO ⊕ T*O. Either part may be left out.

        v moves the inputs, or the layer that was pulled back to, and `change` moves the weights.
        """
        covector = torch.zeros(self._count, self._passes[0].outputs.size, dtype=torch.float64)
        if change is not None:
            pairs = zip(self._passes, self._checked_push(self._weights.read(change)), strict=True)
            covector = torch.cat(
                [one.outputs.covector_outward(one.outputs.lowered(u))[:, 0] for one, u in pairs]
            )
        vector = torch.zeros_like(covector) if v is None else self._moved(v)[:, 0]
        return Generalized(self._kind(vector), self._kind(covector))

    def mimic(self, v: Any, damping: float = 0, tolerance: float | None = None) -> Mimicry:
        """The shortest δW that minimises the mean of ‖J δW - J v‖² in G, plus damping × ‖δW‖²."""
        if not isinstance(damping, Real) or not 0 <= float(damping) < torch.inf:
            raise InputError(f"damping is {damping!r}; give a finite number, at least 0.")
        tolerance, moved = small(tolerance, "tolerance") or max(1e-10, 800 * self._rounding), self._moved(v)
        target = self._whitened(
            [one.outputs.inward(moved[one.rows].to(one.law.scale)) for one in self._passes]
        )

        def on_arrays(product: Any) -> Any:
            return lambda a: product(torch.from_numpy(a).flatten().to(target)).double().cpu().numpy()

        root = LinearOperator(
            (len(target), self.size), on_arrays(self._root), on_arrays(self._root_transposed), dtype=float
        )
        found = lsmr(
            root, target.cpu().numpy(), float(damping) ** 0.5, tolerance / 10, tolerance, 0, 4 * _MOST_STEPS
        )
        if found[1] == 7:
            raise AccuracyError("The fit did not converge; raise the tolerance, or add some damping.")
        change = torch.from_numpy(found[0]).to(target)
        unexplained = (self._root(change) - target).square().sum() / target.square().sum()
        return Mimicry(self._kind(change), float(unexplained.nan_to_num()))
