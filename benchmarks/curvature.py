"""Scalar curvature from a given matrix, against EinsteinPy and against plain SymPy."""

from itertools import product

import sympy as sp
from fisherlab.geometry import Metric, families

from .timing import cold, header, row

LIMIT = 60
NAMES = ("gamma", "beta", "multivariate_normal(2)", "dirichlet(3)", "student_t")


def _metric(name):
    metric = families.named(name).fisher()
    sp.core.cache.clear_cache()
    return metric


def ours(name):
    g = _metric(name)
    return lambda: Metric(g.matrix, g.parameters).scalar_curvature()


def einsteinpy(name):
    from einsteinpy.symbolic import MetricTensor, RicciScalar

    g = _metric(name)
    return lambda: RicciScalar.from_metric(MetricTensor(g.matrix.tolist(), g.coordinates)).simplify()


def plain(name):
    metric = _metric(name)
    g, x, indices = metric.matrix, metric.coordinates, range(metric.dimension)

    def work():
        inverse = g.inv()
        gamma = {
            (k, i, j): sum(
                inverse[k, m] * (g[m, i].diff(x[j]) + g[m, j].diff(x[i]) - g[i, j].diff(x[m]))
                for m in indices
            )
            / 2
            for k, i, j in product(indices, repeat=3)
        }

        def half(a, b, c, i):
            return gamma[c, b, i].diff(x[a]) + sum(gamma[c, a, m] * gamma[m, b, i] for m in indices)

        return sp.cancel(
            sum(
                inverse[i, j] * (half(k, j, k, i) - half(j, k, k, i))
                for i, j, k in product(indices, repeat=3)
            )
        )

    return work


def main():
    header(
        "family",
        "fisherlab s (length)",
        "EinsteinPy s (length)",
        "SymPy s (length)",
        "× EinsteinPy",
        "× SymPy",
    )
    for name in NAMES:
        runs = [cold(way, name, LIMIT) for way in (ours, einsteinpy, plain)]
        cells = (f"{seconds:.3g} ({'no answer' if r is None else len(str(r))})" for seconds, r in runs)
        row(name, *cells, *(seconds / runs[0][0] for seconds, _ in runs[1:]))
