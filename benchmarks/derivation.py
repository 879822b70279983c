"""Deriving closed-form Fisher metrics, against `sympy.integrate` on the Hessian."""

import statistics

import sympy as sp
from fisherlab.geometry import families
from fisherlab.geometry.algebra.balls import evaluate

from .timing import cold, header, row

LIMIT = 20
NAMES = (
    "normal lognormal exponential gamma inverse_gamma beta rayleigh weibull gumbel cauchy logistic laplace "
    "student_t lomax inverse_gaussian kumaraswamy generalized_gamma generalized_normal burr_xii von_mises "
    "continuous_bernoulli poisson geometric binomial(12)"
)


def ours(name):
    """Parsing and both checks by quadrature are inside the timing."""
    return lambda: families.named(name).fisher().matrix


def plain(name):
    family = families.named(name)
    ((x, span),) = family.support.entries
    sp.core.cache.clear_cache()

    def work():
        hessian = sp.hessian(sp.expand_log(sp.log(family.density), force=True), family.coordinates)
        total = sp.summation if span.integer else sp.integrate
        return hessian.applyfunc(
            lambda entry: sp.simplify(total(-entry * family.density, (x, span.low, span.high)))
        )

    return work


def outcome(name, theirs, exact):
    if theirs is None or theirs.has(sp.Integral, sp.Sum):
        return "no answer"
    point = next(families.named(name).domain.samples(1))
    pairs = zip(theirs.subs(point).evalf(20), evaluate(list(exact), point), strict=True)
    return "right" if all(a.is_finite and abs(a - b) < 1e-9 for a, b in pairs) else "wrong"


def main():
    header("family", "fisherlab s", "SymPy s", "SymPy's answer", "× SymPy")
    results = []
    for name in NAMES.split():
        (seconds, exact), (their_seconds, theirs) = cold(ours, name, LIMIT), cold(plain, name, LIMIT)
        assert not exact.has(sp.Integral, sp.Sum)
        results.append((seconds, their_seconds, outcome(name, theirs, exact)))
        row(name, *results[-1], their_seconds / seconds if results[-1][2] == "right" else "")
    times, solved = [r[0] for r in results], [r for r in results if r[2] == "right"]
    print(f"\nfisherlab: median {statistics.median(times):.2f} s, longest {max(times):.2f} s.")
    ratio = statistics.median(theirs / seconds for seconds, theirs, _ in solved)
    print(f"SymPy solves {len(solved)} of {len(results)}; on those, the median ratio is {ratio:.1f}.")
