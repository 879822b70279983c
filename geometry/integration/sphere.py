"""The one integral over a sphere that does not split into one-dimensional kernels."""

import sympy as sp

from ..algebra.domain import Domain, Embedding
from ..algebra.field import tidy
from .terms import Expander


def exponential_mass(dimension: sp.Expr, kappa: sp.Expr) -> sp.Expr:
    """∫ exp(κ⟨μ, x⟩) dx over the unit sphere in Rⁿ, which is (2π)^(n/2) I_{n/2-1}(κ) / κ^(n/2-1)."""
    half = sp.S(dimension) / 2
    return (2 * sp.pi) ** half * sp.besseli(half - 1, kappa) / kappa ** (half - 1)


def mass_on_sphere(density: sp.Expr, sphere: Embedding, sample: Domain, domain: Domain) -> sp.Expr | None:
    """The total mass of a density C exp(⟨η, x⟩) with respect to area; None for any other."""
    monomial, constant = Expander(sphere.symbols, domain + sample).collapse(density)
    tilts = dict(monomial)
    squares = sp.Add(*(tilts.pop(sp.exp(component), 0) ** 2 for component in sphere.components))
    if tilts or squares == 0:
        return None
    return tidy(constant * exponential_mass(len(sphere.components), tidy(sp.sqrt(squares), domain)), domain)
