"""A family of distributions, from its density."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import reduce
from typing import Any

import sympy as sp

from ..algebra.calculus import derivative, exponential, kinks, logarithm
from ..algebra.domain import Domain
from ..algebra.field import shortened
from ..errors import InputError
from ..integration.engine import Law
from ..reading.formulas import Formula, read_formula
from ..reading.names import spelling
from ..reading.ranges import Declarations, declare, names_in
from ..tensors.forms import Form
from .log_partition import LogPartition
from .model import Index, StatisticalModel
from .random_variables import describe_random_variable
from .validity import finite_mass, require_nonnegative, require_regular, require_unit_mass


class Family(StatisticalModel):
    """Distributions with the given density or probability mass function, checked to integrate to 1.

    `support` is the range of x, or a dict of ranges for variables with other names. The order of
    `parameters` is that of the coordinates. With `normalize`, the density is divided by its integral.

    >>> family = Family("λ e^(-λx)", support="(0, oo)", parameters={"lambda": "(0, oo)"})
    >>> family.fisher().matrix, family.expectation("x^2")
    (Matrix([[lambda**(-2)]]), 2/lambda**2)
    """

    def __init__(
        self,
        density: Formula | None = None,
        support: Any = None,
        parameters: Declarations | Domain | None = None,
        constants: Declarations | Domain | None = None,
        *,
        log_density: Formula | None = None,
        normalize: bool = False,
    ) -> None:
        super().__init__(parameters or {}, constants)
        if (density is None) == (log_density is None):
            raise InputError("Give either a density or a log_density.")
        if support is None or support == {}:
            raise InputError('The support is missing; give the range of x, such as support="(0, oo)".')
        self.support = declare(
            support if isinstance(support, Mapping | Domain) else {"x": support}, self.domain
        )
        if density is None:
            formula = exponential(read_formula(log_density, self.names))
        else:
            formula = read_formula(density, self.names)
        law = Law(formula, self.support, self.domain, self.coordinates)
        require_nonnegative(law)
        if normalize:
            law = replace(law, density=formula / finite_mass(law))
        else:
            require_unit_mass(law)
        self._law = law
        self.independent_laws: tuple[Law, ...] = (law,)

    @staticmethod
    def from_log_partition(
        log_partition: Formula, parameters: Declarations, constants: Declarations | None = None
    ) -> LogPartition:
        """The exponential family whose log-partition function in the natural `parameters` is given."""
        return LogPartition(log_partition, parameters, constants)

    @classmethod
    def from_random_variable(
        cls, variable: Any, parameters: Declarations | None = None, constants: Declarations | None = None
    ) -> "Family":
        """The family of a `sympy.stats` variable. By default, its symbols' assumptions give the ranges."""
        return cls(*describe_random_variable(variable, parameters, constants), constants)

    @classmethod
    def product(cls, *families: "Family", shared: Sequence[str] = ()) -> "Family":
        """Independent draws, one from each family, whose metrics add.

        A name that several of them use gets the family's number, as in x_1 and x_2, unless it is `shared`.
        """
        if not families or not all(isinstance(family, Family) for family in families):
            raise InputError("Give one or more Family objects.")
        uses = [symbol.name for family in families for symbol in family.scope.symbols]
        if unknown := set(shared) - {symbol.name for family in families for symbol in family.domain.symbols}:
            raise InputError(f"'{min(unknown)}' is not a parameter or constant, so it cannot be shared.")
        clashes = {name for name in uses if uses.count(name) > 1} - set(shared)
        renamings = [
            {
                s: sp.Symbol(f"{s.name}_{n}", **s.assumptions0)
                for s in family.scope.symbols
                if s.name in clashes
            }
            for n, family in enumerate(families, 1)
        ]
        pairs = list(zip(families, renamings, strict=True))

        def joined(part: str) -> Domain:
            domains = [getattr(family, part).renamed(renaming) for family, renaming in pairs]
            whole = Domain.union(domains)
            # Two spheres called x would both have an x1, so neither's components get names.
            names = [embedding.name for embedding in whole.embeddings]
            kept = (replace(e, name="") if names.count(e.name) > 1 else e for e in whole.embeddings)
            return Domain(whole.entries, tuple(kept))

        joint = cls.__new__(cls)
        StatisticalModel.__init__(joint, joined("parameters"), joined("constants"))
        joint.support = joined("support")
        if len({spelling(symbol.name) for symbol in joint.scope.symbols}) < len(joint.scope.entries):
            raise InputError(
                "A shared or renumbered name stands for two things; give it one range, or rename it."
            )
        joint.independent_laws = tuple(
            Law(law.density.xreplace(renaming), law.sample.renamed(renaming), joint.domain, joint.coordinates)
            for family, renaming in pairs
            for law in family.independent_laws
        )
        density = sp.Mul(*(law.density for law in joint.independent_laws))
        joint._law = Law(density, joint.support, joint.domain, joint.coordinates)
        return joint

    def __repr__(self) -> str:
        return f"Family({self.density}, variables={self.variables}, coordinates={self.coordinates})"

    def latex(self) -> str:
        arguments = r" \mid ".join(
            ", ".join(map(sp.latex, group)) for group in (self.variables, self.coordinates)
        )
        return f"p({arguments}) = {sp.latex(self.density)}"

    @property
    def scope(self) -> Domain:
        return self.domain + self.support

    @property
    def density(self) -> sp.Expr:
        return self._law.density

    @property
    def variables(self) -> tuple[sp.Symbol, ...]:
        return self.support.symbols

    def score(self) -> Form:
        """The 1-form dl = Σ ∂ᵢ log p dθⁱ."""
        return Form(dict(zip(self.coordinates, self._law.scores, strict=True)), self)

    def expectation(self, formula: Formula, constants: Declarations | Domain | None = None) -> sp.Expr:
        """E[formula], in closed form if one is found. It is ±oo or NaN where it diverges.

        The formula may use further `constants`, such as the t of E[exp(t x)].
        """
        extra = declare(constants, self.scope)
        integrand = read_formula(formula, names_in(self.scope + extra))
        return self._mean(integrand, self.domain + extra)

    def _mean(self, integrand: sp.Expr, domain: Domain) -> sp.Expr:
        used = integrand.free_symbols & set(self.variables)
        law = next((law for law in self.independent_laws if used <= set(law.sample.symbols)), self._law)
        return (law if domain == law.domain else replace(law, domain=domain)).expectations([(integrand,)])[0]

    def _added(self, per_law: list[list[sp.Expr]]) -> list[sp.Expr]:
        if len(per_law) == 1:
            return per_law[0]
        return [shortened(sp.Add(*column), self.domain) for column in zip(*per_law, strict=True)]

    def _smooth(self, law: Law) -> bool:
        return not any(kinks(law.density, symbol) for symbol in self.coordinates)

    def _partial(self, law: Law, index: Index) -> sp.Expr:
        return reduce(derivative, (self.coordinates[i] for i in index[1:]), law.scores[index[0]])

    def _score_moments(self, indices: Sequence[Index]) -> list[sp.Expr]:
        def moments(law: Law) -> list[sp.Expr]:
            require_regular(law)
            products = [tuple(law.scores[i] for i in index) for index in indices]
            # -E[∂ᵢ∂ⱼl] is sometimes the easier integral, but it misses what a kink adds.
            hessian = len(indices[0]) == 2 and self._smooth(law)
            return law.expectations(
                products, (lambda n: (-self._partial(law, indices[n]),)) if hessian else None
            )

        return self._added([moments(law) for law in self.independent_laws])

    def _derivative_means(self, indices: Sequence[Index]) -> list[sp.Expr]:
        if not all(map(self._smooth, self.independent_laws)):
            raise InputError(
                "The density has a kink that moves, so KL is not smooth past order 2; ask for order=2."
            )
        laws = self.independent_laws
        return self._added(
            [law.expectations([(self._partial(law, index),) for index in indices]) for law in laws]
        )

    def _divergence(self, other: Mapping[sp.Symbol, sp.Expr], domain: Domain) -> sp.Expr:
        for law in self.independent_laws:
            require_regular(law)
        logs = [logarithm(law.density) for law in self.independent_laws]
        return sp.Add(*(self._mean(log - log.xreplace(other), domain) for log in logs))

    def total_masses(self) -> Iterable[sp.Expr]:
        return (law.remainder(()) for law in self.independent_laws)
