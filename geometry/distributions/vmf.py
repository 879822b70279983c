"""The von Mises-Fisher family in any dimension, which may stay a symbol."""

from collections import Counter
from itertools import product
from numbers import Integral

import sympy as sp

from ..algebra.calculus import derivative
from ..algebra.domain import HALF_LINE, Domain, Range
from ..algebra.field import tidy
from ..errors import InputError
from ..integration.sphere import exponential_mass
from ..reading.formulas import Formula, read_formula
from ..reading.ranges import declare, names_in


class VonMisesFisher:
    """p(x) = C exp(κ⟨μ, x⟩) on the unit sphere in Rⁿ. `n` is a number or a name; `mu` is a unit column.

    >>> VonMisesFisher("n").moment(2, 2, along_first_axis=True)
    besseli(n/2, kappa)/(kappa*besseli(n/2 - 1, kappa))
    """

    def __init__(self, n: int | str | sp.Symbol = "n") -> None:
        named = isinstance(n, str | sp.Symbol)
        if not named and (not isinstance(n, Integral) or int(n) < 2):
            raise InputError(f"The dimension is {n!r}; give a whole number of at least 2, or a name.")
        self.constants = declare({str(n): "{2, 3, ...}"} if named else {})
        self.n: sp.Expr = self.constants.symbols[0] if named else sp.Integer(n)
        self.domain = self.constants + declare({"kappa": HALF_LINE}, self.constants)
        self.kappa = self.domain.symbols[-1]
        self.mu = sp.MatrixSymbol("mu", self.n, 1)

    def __repr__(self) -> str:
        return f"VonMisesFisher({self.n})"

    def _ratio(self, steps: int) -> sp.Expr:
        """I_{ν+steps}(κ) / I_ν(κ), with ν = n/2 - 1."""
        return sp.besseli(self.n / 2 - 1 + steps, self.kappa) / sp.besseli(self.n / 2 - 1, self.kappa)

    def normalizer(self) -> sp.Expr:
        """C = κ^(n/2-1) / ((2π)^(n/2) I_{n/2-1}(κ))."""
        return 1 / exponential_mass(self.n, self.kappa)

    def mean_resultant(self) -> sp.Expr:
        """A = I_{n/2}(κ) / I_{n/2-1}(κ), for which E[x] = A μ."""
        return self._ratio(1)

    def moment(self, *indices: int, along_first_axis: bool = False) -> sp.Expr:
        """E[xᵢ xⱼ ...], with indices from 1. `along_first_axis` takes μ = (1, 0, ..., 0).

        It is a derivative of the normaliser in η = κμ, and κ⁻¹∂_κ turns I_ν/κ^ν into I_{ν+1}/κ^(ν+1).
        """
        if not all(isinstance(i, int) and i >= 1 and (i > self.n) is not sp.true for i in indices):
            raise InputError(f"The indices are {indices}; give whole numbers from 1 to {self.n}.")
        counts = Counter(indices)
        total = sp.S.Zero
        for pairs in product(*(range(count // 2 + 1) for count in counts.values())):
            term = self._ratio(len(indices) - sum(pairs)) / self.kappa ** sum(pairs)
            for (i, count), paired in zip(counts.items(), pairs, strict=True):
                component = sp.S(int(i == 1)) if along_first_axis else self.mu[i - 1, 0]
                ways = sp.binomial(count, 2 * paired) * sp.factorial2(2 * paired - 1)
                term *= ways * component ** (count - 2 * paired)
            total += term
        return total

    def concentration_information(self) -> sp.Expr:
        """g_κκ = A′ = 1 - A² - (n-1) A/κ."""
        return tidy(derivative(self.mean_resultant(), self.kappa), self.domain)

    def direction_information(self) -> sp.Expr:
        """κA, the factor of the round metric on μ. There is no cross term."""
        return self.kappa * self.mean_resultant()

    def _across(self) -> sp.MatrixExpr:
        return sp.Identity(self.n) - self.mu * self.mu.T

    def fisher(self) -> sp.BlockDiagMatrix:
        """The metric in (κ, μ), acting on vectors tangent to the sphere: A′ ⊕ κA (I - μμᵀ)."""
        radial = sp.ImmutableMatrix([[self.concentration_information()]])
        return sp.BlockDiagMatrix(radial, self.direction_information() * self._across())

    def natural_fisher(self) -> sp.MatrixExpr:
        """The metric in η = κμ, which is Cov[x] = A′ μμᵀ + (A/κ)(I - μμᵀ)."""
        along = self.concentration_information() * self.mu * self.mu.T
        return along + self.mean_resultant() / self.kappa * self._across()

    def kl(self) -> sp.Expr:
        """KL(p ‖ q) in kappa, kappa_q and cosine = ⟨μ_p, μ_q⟩: log(C_p/C_q) + A (κ - κ_q cosine)."""
        other, cosine = sp.Symbol("kappa_q", positive=True), sp.Symbol("cosine", real=True)
        order = self.n / 2 - 1
        logs = order * sp.log(self.kappa / other) + sp.log(
            sp.besseli(order, other) / sp.besseli(order, self.kappa)
        )
        return logs + self.mean_resultant() * (self.kappa - other * cosine)

    def small_sphere(self, height: Formula = "a") -> sp.Expr:
        """(1 - a²) κA: the factor of the round metric of the sphere in Rⁿ⁻¹, where ⟨μ, ν⟩ = a."""
        named = str(height).isidentifier()
        extra = declare({height: Range(-sp.S.One, sp.S.One)}, self.domain) if named else Domain()
        a = read_formula(height, names_in(self.domain + extra))
        if (abs(a) > 1) is sp.true:
            raise InputError(f"The height is {a}; give one from -1 to 1.")
        return (1 - a**2) * self.direction_information()
