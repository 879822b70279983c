"""The families that geomstats also has, in its coordinates."""

import importlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from ...geometry import Family, families


class Peer(NamedTuple):
    """A geomstats metric. `chart` gives its point for ours, and `has` lists the methods to trust."""

    metric: Any
    chart: Callable[[Any], Any]
    has: tuple[str, ...]


def _with_last(p: Any) -> Any:
    return np.append(p, 1 - p.sum())


def _covariance(p: Any) -> Any:
    size = int((2 * len(p)) ** 0.5)
    matrix = np.zeros((size, size))
    matrix[np.tril_indices(size)] = matrix.T[np.tril_indices(size)] = p
    return matrix


def _candidates(family: Family, constants: list[float]) -> Iterator[tuple[Any, ...]]:
    """The catalogue entries that have such coordinates, each with geomstats' class and arguments."""
    names, size = " ".join(map(str, family.coordinates)), family.dimension
    most = family.support.entries[0][1].high
    trials, count = (int(most), int(most)) if most.is_Integer else (str(most), int((*constants, 1)[0]))
    closed, same = ("metric_matrix", "dist"), np.asarray
    match names.split():
        case ["mu", "sigma"]:
            yield "normal", (), "normal.UnivariateNormal", (), same, closed
        case ["r"]:
            yield "poisson", (), "poisson.Poisson", (), same, closed
            yield "exponential", (), "exponential.Exponential", (), same, closed
        case ["p"]:
            yield "geometric", (), "geometric.Geometric", (), same, closed
            yield "bernoulli", (), "binomial.Binomial", (1,), same, closed
            if most.is_Atom and most.is_integer:
                yield "binomial", (trials,), "binomial.Binomial", (count,), same, closed
        case ["k", "theta"]:
            yield "gamma", (), "gamma.Gamma", (), np.cumprod, ("metric_matrix",)
        case ["a", "b"]:
            yield "beta", (), "beta.Beta", (), same, ("metric_matrix", "christoffels")
        case ["a1", _, *_] if len(family.variables) == size - 1:
            yield (
                "dirichlet",
                (size,),
                "dirichlet.Dirichlet",
                (size,),
                same,
                ("metric_matrix", "christoffels"),
            )
        case ["p1", *_] if most.is_Atom and most.is_integer and size < 12:
            yield "categorical", (size + 1,), "categorical.Categorical", (size,), _with_last, ("dist",)
            yield (
                "multinomial",
                (size + 1, trials),
                "multinomial.Multinomial",
                (size, count),
                _with_last,
                ("dist",),
            )
        case ["mu_1", "sigma_1", _, _, *_]:
            chart = lambda p: np.concatenate([p[::2], p[1::2] ** 2])  # noqa: E731
            yield "diagonal_normal", (size // 2,), "normal.DiagonalNormal", (size // 2,), chart, ("dist",)
        case ["s11", _, _, *_] if (rows := len(family.variables)) <= 3:
            yield (
                "multivariate_normal",
                (rows, True),
                "normal.CenteredNormal",
                (rows,),
                _covariance,
                ("dist",),
            )


def peer_of(family: Family, constants: list[float]) -> Peer | None:
    """None if geomstats lacks the family, is not installed, or is set to another backend."""
    for entry, arguments, path, sizes, chart, has in _candidates(family, constants):
        listed = families.CATALOGUE[entry](*arguments)
        if (listed.density, listed.scope) != (family.density, family.scope):
            continue
        module, _, name = path.partition(".")
        try:
            spaces = importlib.import_module(f"geomstats.information_geometry.{module}")
        except ImportError:
            return None
        if importlib.import_module("geomstats.backend").__name__.endswith("numpy"):
            return Peer(getattr(spaces, f"{name}Distributions")(*sizes).metric, chart, has)
    return None
