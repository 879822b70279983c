"""A map into a statistical model, with the bundle that it pulls back."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import sympy as sp
from sympy import ImmutableMatrix as Matrix

from ..algebra.calculus import substitute
from ..algebra.domain import Domain
from ..errors import InputError
from ..reading.formulas import Formula, read_array
from ..reading.names import spelling
from ..reading.ranges import Declarations, declare
from ..tensors.connection import Connection
from ..tensors.matrices import Algebra, columns_of, slices_of
from ..tensors.metric import Metric
from ..tensors.space import Space, Vector
from .gauge import Gauge
from .locus import rank_locus
from .targets import Regular, read_target


class Generalized(NamedTuple):
    """X + α in TO ⊕ T*O, as two columns."""

    vector: Matrix
    covector: Matrix

    def pairing(self, other: "Generalized") -> sp.Expr:
        """⟨X + α, Y + β⟩ = ½ (α(Y) + β(X))."""
        return (self.covector.T * other.vector + other.covector.T * self.vector)[0] / 2


class Map(Gauge, Space):
    """N, as formulas in the `parameters`, with Jacobian J. `constants` are its weights.

    `target` is a Metric or family G, whose coordinates the formulas give in order or by name; or they are
    "logits", "bernoulli_logits" or "euclidean". `input_metric` is h, a matrix or Metric, if not Euclidean.
    Vectors of the pullback bundle are columns in the target's coordinates, for a softmax the logits less the
    first, with entries that are formulas in the parameters.

    >>> shear = Map(["x", "y + x z"], "euclidean", dict.fromkeys("xyz", "R"))
    >>> shear.kernel(), shear.horizontal().frobenius_defect()
    (Distribution([[0, -x, 1]]), 1/(x**2 + 1))
    """

    def __init__(
        self,
        formulas: Sequence[Formula] | Mapping[Any, Formula],
        target: Any,
        parameters: Declarations | Domain,
        constants: Declarations | Domain | None = None,
        input_metric: Any = None,
    ) -> None:
        Space.__init__(self, parameters, constants)
        #: The target, and a formula for each of its coordinates and constants.
        self.target, self.images = read_target(formulas, target, self)
        if any(self.images[symbol].has(*self.coordinates) for symbol in self.target.constants.symbols):
            raise InputError("A constant of the target moves with the parameters; give it a fixed value.")
        self.formulas = Matrix([self.images[symbol] for symbol in self.target.coordinates])
        if isinstance(input_metric, Metric):
            if [*map(str, input_metric.coordinates)] != [*map(str, self.coordinates)]:
                raise InputError(
                    f"The input metric is in {input_metric.coordinates}; write it in {self.coordinates}."
                )
            input_metric = input_metric.matrix
        self.input_metric = Metric(
            sp.eye(self.dimension) if input_metric is None else input_metric, self.parameters, self.constants
        )
        self._algebra = Algebra(self.domain, [*self.formulas, *self.input_metric.matrix])

    def __repr__(self) -> str:
        return f"Map({list(self.formulas)}, coordinates={self.coordinates})"

    def latex(self) -> str:
        return rf"{sp.latex(sp.Tuple(*self.coordinates))} \mapsto {sp.latex(sp.Tuple(*self.formulas))}"

    def _at_output(self, matrix: Any) -> Matrix:
        return self._algebra.tidied(substitute(Matrix(matrix), self.images))

    def _output_vector(self, w: Any) -> Matrix:
        flat = list(w) if isinstance(w, sp.MatrixBase) else w
        return Matrix(list(read_array(flat, self.names, 1, self.target.dimension)))

    @cached_property
    def _jacobian(self) -> Matrix:
        return self._algebra.jacobian(self.formulas, self.coordinates)

    @cached_property
    def _output_metric(self) -> Matrix:
        return self._at_output(self.target.matrix)

    @cached_property
    def _form(self) -> Matrix:  # type: ignore
        return self._algebra.product(self._jacobian.T, self._output_metric, self._jacobian)

    @cached_property
    def _theta(self) -> Matrix:  # type: ignore
        return self._algebra.product(self._raising, self._form)

    @cached_property
    def _factor(self) -> Matrix:  # type: ignore
        """J has g̃'s kernel and is far shorter, unless G itself is singular somewhere."""
        target, singular = self.target, False
        if target.closed_form and not isinstance(target, Regular):
            singular = bool(target.kernel())
            if not singular and target.origin is None:
                volume = Matrix([target.determinant()])
                singular = rank_locus(Algebra(target.domain), volume, 1, target.coordinates).empty is False
        return self._algebra.product(self._output_metric, self._jacobian) if singular else self._jacobian

    @property
    def _masses(self) -> tuple[sp.Expr, ...]:
        return tuple(substitute(mass, self.images) for mass in self.target.masses)

    def _require_projectable(self) -> None:
        """A pullback always is."""

    def jacobian(self) -> Matrix:
        return self._jacobian

    def output_metric(self) -> Matrix:
        """G at N(x): the metric of the pullback bundle."""
        return self._output_metric

    def metric(self) -> Metric:
        """g̃ = JᵀGJ. For a decoder it is Riemannian, and `compile_metric` gives its geodesics."""
        return self.target.pulled(self._form, self, self.images)

    def adjoint(self) -> Matrix:
        """H⁻¹JᵀG, so that Θ is the adjoint times J."""
        return self._algebra.product(self._raising, self._jacobian.T, self._output_metric)

    def is_submersion(self) -> bool:
        """Whether J is onto at a generic point, as an encoder's is. `rank_locus` has the others."""
        return self.rank() == self.target.dimension

    def is_immersion(self) -> bool:
        """Whether J is one-to-one at a generic point, as a decoder's is."""
        return self.rank() == self.dimension

    @cached_property
    def _image(self) -> Matrix:
        return self._algebra.product(self._jacobian, self._horizontal)

    def image(self) -> list[Matrix]:
        """A basis of im J: the images of `horizontal().basis`, between which J is the isomorphism."""
        return columns_of(self._image)

    def normal(self) -> list[Matrix]:
        """A basis of the normal bundle (im J)⊥."""
        return columns_of(self._algebra.null_space(self._algebra.product(self._image.T, self._output_metric)))

    def image_projector(self) -> Matrix:
        """The G-orthogonal projector on im J. `horizontal().projector()` splits the inputs' side."""
        return self._algebra.projector(self._image, self._output_metric)

    def lift(self) -> Matrix:
        """J⁺, which inverts J from im J to F and vanishes on the normal bundle."""
        algebra = self._algebra
        if self.is_submersion():
            return algebra.product(self._horizontal, algebra.inverse(self._image))
        return algebra.product(self._horizontal, algebra.coefficients(self._image, self._output_metric))

    def push(self, v: Vector) -> Matrix:
        """J v, a section of the pullback bundle."""
        return self._algebra.product(self._jacobian, Matrix(self.vector(v)))

    def section(self, field: Vector) -> Matrix:
        """The pullback of a vector field or covector field that is written in the target's coordinates."""
        return self._at_output(self.target.vector(field))

    def output_connection(self, connection: Connection | None = None) -> sp.ImmutableDenseNDimArray:
        """The target's connection, Levi-Civita's by default, pulled back: Γᵃ_bc Jᵇᵢ as [a, i, c]."""
        slices = self._pulled_symbols(connection)
        return sp.ImmutableDenseNDimArray(
            [[list(one.row(a)) for one in slices] for a in range(len(self.formulas))]
        )

    def _pulled_symbols(self, connection: Connection | None) -> list[Matrix]:
        connection = self.target.levi_civita() if connection is None else connection
        if not isinstance(connection, Connection) or connection.coordinates != self.target.coordinates:
            raise InputError(f"Give a Connection in the target's coordinates, {self.target.coordinates}.")
        moved = [self._at_output(gamma) for gamma in slices_of(connection.christoffels())]
        return [self._along(moved, column) for column in columns_of(self._jacobian)]

    def _along(self, matrices: Sequence[Matrix], vector: Any) -> Matrix:
        terms = (matrix * share for matrix, share in zip(matrices, vector, strict=True))
        return self._algebra.tidied(sum(terms, 0 * matrices[0]))

    def covariant(self, section: Any, z: Vector, connection: Connection | None = None) -> Matrix:
        """∇_Z s = ∂_Z s + Γ(JZ, s), for a section of the pullback bundle."""
        s, direction = self._output_vector(section), Matrix(self.vector(z))
        turning = self._along(self._pulled_symbols(connection), direction)
        return self._algebra.tidied(self._algebra.jacobian(s, self.coordinates) * direction + turning * s)

    def second_fundamental_form(self, z: Vector, v: Vector) -> Matrix:
        """(∇dN)(Z, X) = ∇_Z(JX) - J D_Z X, with the Levi-Civita connections of G and h."""
        x, direction = Matrix(self.vector(v)), Matrix(self.vector(z))
        turning = self._along(slices_of(self.input_metric.christoffels()), direction)
        moved = self._algebra.jacobian(x, self.coordinates) * direction + turning * x
        return self._algebra.tidied(self.covariant(self.push(x), direction) - self._jacobian * moved)

    def after(
        self,
        inner: Any,
        parameters: Declarations | Domain | None = None,
        constants: Declarations | Domain | None = None,
        input_metric: Any = None,
    ) -> "Map":
        """This map after a `Map` whose outputs are our parameters, or after formulas in new `parameters`."""
        if isinstance(inner, Map):
            parameters, constants, input_metric = inner.parameters, inner.constants, inner.input_metric.matrix
            inner = list(inner.formulas)
        if parameters is None:
            raise InputError("Give a Map, or formulas together with their parameters.")
        ours = Domain.union([self.constants, declare(constants)])
        if len({spelling(symbol.name) for symbol in ours.symbols}) < len(ours.entries):
            raise InputError("The two maps give one constant different ranges; rename it in one of them.")
        _, images = read_target(inner, self.input_metric, Space(parameters, ours))
        formulas = {symbol: substitute(image, images) for symbol, image in self.images.items()}
        return Map(formulas, self.target, parameters, ours, input_metric)

    def leaf(self, through: Vector) -> list[sp.Eq]:
        """The equations N(x) = N(point). The leaf is the part of their solutions that is joined to it."""
        point = dict(zip(self.coordinates, self.vector(through), strict=True))
        self.require_inside(point, self.domain)
        return [sp.Eq(f, substitute(f, point), evaluate=False) for f in self.formulas]

    def speed(self, curve: Any, time: Declarations) -> sp.Expr:
        """√g̃(ẋ, ẋ) for a curve with formulas in one `time`, such as {"t": "(0, 1)"}."""
        along = self.after(curve, time)
        if along.dimension != 1:
            raise InputError('A curve has one parameter; declare it as in {"t": "(0, 1)"}.')
        return along._algebra.root(along._form[0])

    def length(self, curve: Any, time: Declarations) -> sp.Expr:
        """The curve's Fisher length as an integral; `evalf()` gives its value."""
        ((symbol, span), *_) = Space(time, self.constants).parameters.entries
        return sp.Integral(self.speed(curve, time), (symbol, span.low, span.high))

    def _weights(self, names: Sequence[Any] | None) -> list[sp.Symbol]:
        known = {spelling(s.name): s for s, span in self.constants.entries if not span.discrete}
        chosen = list(known) if names is None else [spelling(str(name)) for name in names]
        if not chosen or not set(chosen) <= set(known):
            raise InputError(f"Weights are continuous constants; choose among ({', '.join(known)}).")
        return [known[name] for name in dict.fromkeys(chosen)]

    def in_weights(self, names: Sequence[Any] | None = None) -> "Map":
        """The same formulas as a map from these constants, whose `metric()` is their Fisher metric."""
        chosen = self._weights(names)
        fixed = Domain(tuple(entry for entry in self.domain.entries if entry[0] not in chosen))
        varied = Domain(tuple((symbol, self.domain.ranges[symbol]) for symbol in chosen))
        return Map(self.images, self.target, varied, fixed)

    def generalized(
        self, v: Vector | None = None, change: Mapping[Any, Formula] | None = None
    ) -> Generalized:
        """The section J v + G J δW of the pulled-back TO ⊕ T*O, where `change` gives δW by name."""
        covector = zero = Matrix.zeros(self.target.dimension, 1)
        if change:
            slopes = self._algebra.jacobian(self.formulas, self._weights(list(change)))
            steps = Matrix(list(self.by_coordinate(change, self.names).values()))
            covector = self._algebra.product(self._output_metric, slopes, steps)
        return Generalized(zero if v is None else self.push(v), covector)

    def mimic(self, v: Vector, names: Sequence[Any] | None = None) -> dict[sp.Symbol, sp.Expr]:
        """The shortest change of the weights whose effect is nearest in G to that of the input change v."""
        weights = self.in_weights(names)
        return dict(
            zip(weights.coordinates, self._algebra.product(weights.lift(), self.push(v)), strict=True)
        )
