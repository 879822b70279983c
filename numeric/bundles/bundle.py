"""The pullback bundle at a batch of inputs, as users see it."""

from collections.abc import Callable
from numbers import Real
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.functional import jvp

from ...geometry import InputError
from ...geometry.bundles.gauge import SOLUTIONS
from ..network.arguments import Kind, count, read_vectors
from ..network.batches import Keywords, Network, Options, Site
from ..network.models.plan import MEMORY_BYTES
from ..network.models.precision import full_precision
from ..network.outputs.parametric import Compiled
from ..network.results import noted
from ..vectors import identity, ratio
from .connections import Along, read_connection
from .fibres import Fibre, each_chunk
from .integrability import eigenvalue_gradients, frobenius_defect


class Residual(NamedTuple):
    """`vector` is ∇*_Z(ΘX) - Θ∇_Z X, and `covector` is (∇_Z g̃)(X, ·), the same lowered with h.

    `relative` is the vector's length over the summed lengths of its three terms, between 0 and 1.
    """

    vector: Any
    covector: Any
    relative: Any


class Bundle:
    """TI = ker J ⊕ F and the pullback bundle im J ⊕ (im J)⊥, with their connections, at each input.

    Vectors have the inputs' shape, and output vectors the shape of `output`: the model's parameters, or a
    classifier's logits less its first. The last argument may hold several for each input, on a second axis.
    It keeps every input's forward pass, so its memory grows with the batch. Results have no gradients.

    >>> from fisherlab.numeric import Pullback
    >>> sheared = lambda p: torch.stack([p[:, 0], p[:, 1] + p[:, 0] * p[:, 2]], dim=1)
    >>> bundle = Pullback(sheared, "euclidean").bundle(torch.zeros(1, 3))
    >>> bundle.rank, bundle.kernel().abs(), bundle.frobenius_defect("horizontal")
    (tensor([2]), tensor([[[0., 0., 1.]]]), tensor([1.]))
    """

    def __init__(self, network: Network, x: Any, keywords: Keywords, options: Options) -> None:
        self._fibres: list[Fibre] = []

        def keep(site: Site) -> list[Tensor]:
            self._fibres.append(fibre := Fibre(site))
            with torch.no_grad():
                output = fibre.outputs.shown(site.scores(fibre.point).double()[:, None])[:, 0]
            self._outputs.append(output)
            return [output, fibre.rank, fibre.rank_is_steady(), fibre.rank == fibre.live]

        self._outputs: list[Tensor] = []
        #: The point N(x), the rank, whether that is the same nearby, and whether J is onto.
        self.output, self.rank, self.rank_is_steady, self.is_submersion = each_chunk(
            network, x, keywords, options, keep
        )
        first = self._fibres[0]
        self.is_immersion = self.rank == first.frame.dimension
        self._kind = Kind(x, first.at.point.dtype)
        self._inputs = (len(self.rank), *first.site.plan.shape)

    def _each(self, work: Callable[..., Tensor], *vectors: Tensor) -> Tensor:
        with full_precision():
            parts = [
                work(fibre, *(v[fibre.site.rows].to(fibre.point, copy=True) for v in vectors))
                for fibre in self._fibres
            ]
        return torch.cat(parts).detach()

    def _tangent(self, v: Any, *, several: bool = True) -> tuple[Tensor, bool]:
        vectors, many = read_vectors(v, self._inputs, "The vectors", several=several)
        return self._each(Fibre.components, vectors), many

    def _fibre_vector(self, w: Any) -> tuple[Tensor, bool]:
        return read_vectors(w, self.output.shape, "The output vectors")

    def _shown(self, rows: Tensor, many: bool = True) -> Any:
        return self._kind(rows if many else rows[:, 0])

    def _as_inputs(self, rows: Tensor, many: bool = True) -> Any:
        return self._shown(rows.unflatten(2, self._inputs[1:]), many)

    def _as_vectors(self, components: Tensor, many: bool = True) -> Any:
        return self._as_inputs(self._each(lambda f, a: f.frame.vector(a), components), many)

    def push(self, v: Any) -> Any:
        """J v. On F, this is the isomorphism onto im J."""
        a, many = self._tangent(v)
        return self._shown(self._each(lambda f, a: f.outputs.outward(f.push(a)), a), many)

    def lift(self, w: Any) -> Any:
        """That isomorphism's inverse: the vector in F whose image is w's part in im J."""
        w, many = self._fibre_vector(w)
        return self._as_vectors(self._each(lambda f, w: f.lift(f.outputs.inward(w)), w), many)

    def adjoint(self, w: Any) -> Any:
        """H⁻¹JᵀG w."""
        w, many = self._fibre_vector(w)
        pulled = self._each(lambda f, w: f.pull(f.outputs.lowered(f.outputs.inward(w))), w)
        return self._as_vectors(pulled, many)

    def theta(self, v: Any) -> Any:
        """Θ v."""
        a, many = self._tangent(v)
        return self._as_vectors(self._each(lambda f, a: f.theta(a) * f.law.scale[:, None, None], a), many)

    def metric(self, u: Any, v: Any) -> Any:
        """g̃(u, v)."""
        (a, _), (b, many) = self._tangent(u, several=False), self._tangent(v)
        terms = self._each(lambda f, a, b: (f.outputs.lowered(f.push(a)) * f.push(b)).sum(dim=2), a, b)
        return self._shown(terms, many)

    def lowered(self, w: Any) -> Any:
        """The covector G w of an output vector."""
        w, many = self._fibre_vector(w)

        def work(fibre: Fibre, w: Tensor) -> Tensor:
            return fibre.outputs.covector_outward(fibre.outputs.lowered(fibre.outputs.inward(w)))

        return self._shown(self._each(work, w), many)

    def split(self, v: Any) -> tuple[Any, Any]:
        """v's parts in ker J and in F, which are orthogonal in h."""
        a, many = self._tangent(v)
        horizontal = self._each(Fibre.projected, a)
        return self._as_vectors(a - horizontal, many), self._as_vectors(horizontal, many)

    def split_output(self, w: Any) -> tuple[Any, Any]:
        """w's parts in im J and in the normal bundle, which are orthogonal in G."""
        w, many = self._fibre_vector(w)
        image = self._each(lambda f, w: f.outputs.outward(f.push(f.lift(f.outputs.inward(w)))), w)
        return self._shown(image, many), self._shown(w.to(image) - image, many)

    def _common(self, counts: Callable[[Fibre], Tensor]) -> int:
        found = self._each(counts).unique().tolist()
        if len(found) > 1:
            raise InputError(
                f"The bases would have {' or '.join(map(str, found))} vectors, as the ranks differ within "
                "the batch; take the inputs of each rank apart, or use split and split_output."
            )
        return found[0]

    def horizontal(self) -> Any:
        """An h-orthonormal basis of F, as (batch, rank, ...)."""
        rank = self._common(lambda f: f.rank)
        return self._as_vectors(self._each(lambda f: f.horizontal[:, :rank]))

    def kernel(self) -> Any:
        """An h-orthonormal basis of ker J, as (batch, inputs - rank, ...). `split` needs none."""
        rank = self._common(lambda f: f.rank)
        return self._as_vectors(self._each(lambda f: self._complement(f.horizontal[:, :rank])))

    def image(self) -> Any:
        """A G-orthonormal basis of im J, as (batch, rank, outputs)."""
        rank = self._common(lambda f: f.rank)
        return self._kind(self._each(lambda f: f.outputs.outward(f.from_orthonormal(f.image[:, :rank]))))

    def normal(self) -> Any:
        """A G-orthonormal basis of the normal bundle (im J)⊥, as (batch, outputs - rank, outputs)."""
        rank, live = self._common(lambda f: f.rank), self._common(lambda f: f.live)

        def work(fibre: Fibre) -> Tensor:
            dead = fibre.outputs.weights[:, 0].argsort(dim=1)[:, : fibre.law.size - live]
            units = torch.nn.functional.one_hot(dead, fibre.law.size).double()
            rows = self._complement(torch.cat([fibre.image[:, :rank], units], dim=1))
            return fibre.outputs.outward(fibre.from_orthonormal(rows))

        return self._kind(self._each(work))

    def _complement(self, rows: Tensor) -> Tensor:
        if (needed := 8 * self._inputs[0] * rows.shape[2] ** 2) > 2 * MEMORY_BYTES:
            raise InputError(
                f"The bases would take {needed / 1e9:.3g} GB; use split or split_output, or fewer inputs."
            )
        if not rows.shape[1]:
            return identity(rows.shape[2], rows)
        return torch.linalg.qr(rows.mT, mode="complete").Q.mT[:, rows.shape[1] :]

    def section(self, field: Callable[[Tensor], Tensor]) -> Any:
        """The pullback of a vector field on the output, a function of float64 points (batch, outputs)."""
        return self._kind(_checked(field)(torch.cat(self._outputs)))

    def output_connection(self, z: Any, w: Any, connection: Any = 0) -> Any:
        """Γ(JZ, w): the output's connection pulled back, so that ∇_Z s = ∂_Z s + Γ(JZ, s) for a section s.

        `connection` is α, where the output is in natural parameters, or any connection on the output.
        """
        (a, _), (w, many) = self._tangent(z, several=False), self._fibre_vector(w)
        if not isinstance(connection, Real):
            if isinstance(connection, str):
                raise InputError("The output's connection is a number α, a Connection or a function.")
            symbols, points = read_connection(connection), torch.cat(self._outputs)
            u = self._each(lambda f, a: f.outputs.outward(f.push(a)), a)[:, 0]
            return self._shown(torch.stack([symbols(points, u, one) for one in w.to(u).unbind(1)], 1), many)
        if connection != 0 and isinstance(self._fibres[0].law, Compiled):
            raise InputError("The output is not in natural parameters; pass family.connection(alpha) itself.")

        def work(fibre: Fibre, a: Tensor, w: Tensor) -> Tensor:
            return fibre.outputs.outward(fibre.law.christoffels(fibre.push(a), fibre.outputs.inward(w)))

        return self._shown((1 - float(connection)) * self._each(work, a, w), many)

    def covariant(self, field: Callable[[Tensor], Tensor], z: Any, connection: Any = 0) -> Any:
        """∇_Z of the pullback of a vector field on the output, which is written in torch operations."""
        pushed = self._each(lambda f, a: f.outputs.outward(f.push(a)), self._tangent(z, several=False)[0])
        with full_precision():
            value, slope = jvp(_checked(field), torch.cat(self._outputs), pushed[:, 0].clone())
        return self._kind(slope) + self.output_connection(z, value, connection)  # type: ignore

    def second_fundamental_form(self, z: Any, v: Any) -> Any:
        """(∇dN)(Z, X), an output vector. For a decoder, its normal part is how the image curves."""
        return self._shown(*self._along(z, v, lambda f, along, a: f.outputs.outward(along.bending(a))))

    def _along(self, z: Any, v: Any, work: Callable[[Fibre, Along, Tensor], Tensor]) -> tuple[Tensor, bool]:
        (z, _), (a, many) = self._tangent(z, several=False), self._tangent(v)
        return self._each(lambda f, z, a: work(f, Along(f, z), a), z, a), many

    def _connection(self, given: Any) -> Any:
        connection = read_connection(given)
        if connection in SOLUTIONS:
            self._require_steady("the gauge equation has no solution")
        return connection

    def _require_steady(self, consequence: str) -> None:
        if not self.rank_is_steady.all():
            row = self.rank_is_steady.tolist().index(False)
            raise InputError(
                f"The rank is {int(self.rank[row])} at input {row} and higher nearby, so {consequence} "
                "there; keep the inputs for which rank_is_steady."
            )

    def connection(self, z: Any, v: Any, connection: Any = "torsion-free", *, dual: bool = False) -> Any:
        """Γ(Z, X), so that ∇_Z X = ∂_Z X + Γ(Z, X); with `dual`, that of the connection dual to it in h.

        "torsion-free" and "with-torsion" solve the gauge equation. The others are h's "levi-civita", the
        coordinates' "flat", a `Connection`, or a function (points, Z, X) ↦ Γ(Z, X).
        """
        connection = self._connection(connection)

        def work(fibre: Fibre, along: Along, a: Tensor) -> Tensor:
            times, back = along.difference(connection)
            change = -back(a) if dual else times(a)
            return along.input_symbols(fibre.frame.vector(a)) + fibre.frame.vector(change)

        return self._as_inputs(*self._along(z, v, work))

    def gauge_residual(self, z: Any, v: Any, connection: Any = "torsion-free") -> Residual:
        """How far a connection is from ∇*_Z Θ = Θ∇_Z, and so from ∇_Z g̃ = 0, on the vector X."""
        connection = self._connection(connection)

        def work(fibre: Fibre, along: Along, a: Tensor) -> Tensor:
            terms = along.gauge_terms(connection, a)
            relative = ratio(terms.sum(dim=0).norm(dim=2), terms.norm(dim=3).sum(dim=0))
            vector = fibre.frame.vector(terms.sum(dim=0)) * fibre.law.scale[:, None, None]
            return torch.cat([vector, fibre.frame.lowered(vector), relative[..., None]], dim=2)

        columns, many = self._along(z, v, work)
        vector, covector = (self._as_inputs(half, many) for half in columns[..., :-1].chunk(2, dim=2))
        return Residual(vector, covector, self._shown(columns[..., -1], many))

    def eigenvalue_gradients(self, k: int = 3) -> Any:
        """The h-gradients of Θ's top k eigenvalues, as (batch, k, ...); NaN for a repeated one.

        `.constant` says for each eigenvalue whether its gradient is within rounding of 0 at every input.
        """
        k = min(count(k, "k"), *(fibre.horizontal.shape[1] for fibre in self._fibres))
        gradients = self._each(lambda f: eigenvalue_gradients(f, k))
        values = self._each(lambda f: f.singular[0][:, :k] ** 2 * f.law.scale[:, None])
        constant = (gradients.norm(dim=2) <= values * self._slight()[:, None]).all(dim=0)
        return noted(self._as_vectors(gradients), constant=self._kind(constant))

    def _slight(self) -> Tensor:
        """A rate of change, per unit of h-length, that rounding could explain."""
        return self._each(lambda f: 1e3 * f.at.rounding / f.frame.norm(f.point).flatten().clamp(min=1))

    def frobenius_defect(self, distribution: str | int = "horizontal") -> Any:
        """√Σ ‖[eᵢ, eⱼ]⊥‖² over an h-orthonormal frame of "kernel", "horizontal" or k leading directions.

        It is NaN where the k-th eigenvalue ties with the next. `.integrable` says whether it is within
        rounding of 0 at every input.
        """
        if distribution not in ("kernel", "horizontal"):
            count(distribution, 'The distribution, if not "kernel" or "horizontal",')
        self._require_steady("its kernel is no distribution")
        defects = self._each(lambda f: frobenius_defect(f, distribution))
        return noted(self._kind(defects), integrable=bool((defects <= self._slight()).all()))


def _checked(field: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def values(points: Tensor) -> Tensor:
        found = field(points.clone())
        if not isinstance(found, Tensor) or found.shape != points.shape:
            raise InputError(
                f"The field must turn output points into a tensor of shape {tuple(points.shape)}."
            )
        if (
            points.requires_grad
            and not found.requires_grad
            and not torch.equal(field(points.detach() * 1.001), found)
        ):
            raise InputError("The field has no gradient; write it in torch operations, undetached.")
        return found.to(points)

    return values
