"""Seeded false and true claims, made by mutating and rewriting formulas that are known to be right."""

import random
from functools import cache, partial
from typing import NamedTuple

import sympy as sp
from fisherlab import verification as v
from fisherlab.geometry import VonMisesFisher, families
from fisherlab.geometry.algebra.domain import Domain
from fisherlab.geometry.reading.formulas import read_formula
from fisherlab.geometry.reading.ranges import declare, names_in

family = cache(families.named)
R, POSITIVE = "R", "(0, oo)"
A = "(besseli(n/2, kappa)/besseli(n/2 - 1, kappa))"
RATIO = "(besseli(1, kappa)/besseli(0, kappa))"

# Formulas as textbooks give them. None is copied from the engine.
FISHER = {
    "normal": {"mu mu": "1/sigma^2", "sigma sigma": "2/sigma^2"},
    "lognormal": {"sigma sigma": "2/sigma^2"},
    "exponential": {"r r": "1/r^2"},
    "gamma": {"k k": "polygamma(1, k)", "k theta": "1/theta", "theta theta": "k/theta^2"},
    "inverse_gamma": {"a a": "polygamma(1, a)", "a b": "-1/b", "b b": "a/b^2"},
    "chi_squared": {"k k": "polygamma(1, k/2)/4"},
    "nakagami": {"m m": "polygamma(1, m) - 1/m", "w w": "m/w^2"},
    "beta": {"a a": "polygamma(1, a) - polygamma(1, a + b)", "a b": "-polygamma(1, a + b)"},
    "weibull": {"k k": "((1 - EulerGamma)^2 + pi^2/6)/k^2", "k s": "(EulerGamma - 1)/s", "s s": "k^2/s^2"},
    "gumbel": {"mu b": "(EulerGamma - 1)/b^2"},
    "cauchy": {"s s": "1/(2s^2)"},
    "logistic": {"mu mu": "1/(3s^2)", "s s": "(3 + pi^2)/(9s^2)"},
    "laplace": {"mu mu": "1/b^2"},
    "lomax": {"a s": "-1/(s (a + 1))", "s s": "a/(s^2 (a + 2))"},
    "inverse_gaussian": {"mu mu": "lam/mu^3", "lam lam": "1/(2lam^2)"},
    "student_t": {
        "mu mu": "(nu + 1)/((nu + 3) s^2)",
        "s nu": "-2/(s (nu + 1) (nu + 3))",
        "nu nu": "(polygamma(1, nu/2) - polygamma(1, (nu + 1)/2))/4 - (nu + 5)/(2nu*(nu + 1) (nu + 3))",
    },
    "von_mises": {"mu mu": f"kappa {RATIO}", "kappa kappa": f"1 - {RATIO}/kappa - {RATIO}^2"},
    "wrapped_cauchy": {"mu mu": "2rho^2/(1 - rho^2)^2"},
    "continuous_bernoulli": {"t t": "1/t^2 - 1/(4sinh(t/2)^2)"},
    "binomial": {"p p": "n/(p*(1 - p))"},
    "geometric": {"p p": "1/(p^2 (1 - p))"},
    "negative_binomial": {"r p": "-1/p", "p p": "r/(p^2 (1 - p))"},
    "categorical(3)": {"p1 p1": "1/p1 + 1/(1 - p1 - p2)"},
    "dirichlet(3)": {"a2 a2": "polygamma(1, a2) - polygamma(1, a1 + a2 + a3)"},
}
MEANS = [
    ("gamma", "log(x)", "polygamma(0, k) + log(theta)"),
    ("gamma", "x^2", "k (k + 1) theta^2"),
    ("normal", "x^3", "mu^3 + 3mu sigma^2"),
    ("beta", "log(1 - x)", "polygamma(0, b) - polygamma(0, a + b)"),
    ("lognormal", "x", "exp(mu + sigma^2/2)"),
    ("weibull", "x", "s gamma(1 + 1/k)"),
    ("poisson", "x^3", "r^3 + 3r^2 + r"),
    ("von_mises", "cos(x)", f"cos(mu) {RATIO}"),
]
DIVERGENCES = {
    "normal": "log(sigma_q/sigma) + (sigma^2 + (mu - mu_q)^2)/(2sigma_q^2) - 1/2",
    "poisson": "r log(r/r_q) + r_q - r",
    "laplace": "log(b_q/b) + |mu - mu_q|/b_q + b exp(-|mu - mu_q|/b)/b_q - 1",
    "gamma": "(k - k_q) polygamma(0, k) - loggamma(k) + loggamma(k_q) + k_q log(theta_q/theta) + k (theta/theta_q - 1)",
}
DISTANCES = {
    "poisson": "2|sqrt(r) - sqrt(r_q)|",
    "normal": "sqrt(2) acosh(1 + ((mu - mu_q)^2/2 + (sigma - sigma_q)^2)/(2sigma sigma_q))",
}
CURVATURES = {
    "normal": "-1",
    "cauchy": "-4",
    "gamma": "(polygamma(1, k) + k polygamma(2, k))/(2(1 - k polygamma(1, k))^2)",
}
SYMBOLS = {
    "mu mu sigma": "-(1 + a)/sigma",
    "sigma mu mu": "(1 - a)/(2sigma)",
    "sigma sigma sigma": "-(1 + 2a)/sigma",
}


class Source(NamedTuple):
    name: str
    check: object
    text: str
    domain: Domain


class Claim(NamedTuple):
    true: bool
    change: str
    source: Source
    claim: object

    def verdict(self):
        return self.source.check(self.claim)


def sources():
    for name, entries in FISHER.items():
        for entry, text in entries.items():
            check = partial(v.check_fisher, family(name), entry=entry.split())
            yield Source(f"{name} [{entry}]", check, text, family(name).domain)
    for name, formula, text in MEANS:
        yield Source(
            f"{name} E[{formula}]",
            partial(v.check_expectation, family(name), formula),
            text,
            family(name).domain,
        )
    for check, table in ((v.check_kl, DIVERGENCES), (v.check_distance, DISTANCES)):
        for name, text in table.items():
            yield Source(
                f"{name} {check.__name__}", partial(check, family(name)), text, family(name).two_points
            )
    for name, text in CURVATURES.items():
        yield Source(f"{name} curvature", partial(v.check_curvature, family(name)), text, family(name).domain)
    normal, vmf = family("normal"), VonMisesFisher("n")
    for entry, text in SYMBOLS.items():
        check = partial(v.check_christoffels, normal, alpha="a", entry=entry.split())
        yield Source(f"normal Γ[{entry}]", check, text, declare({"a": R}) + normal.domain)
    check = partial(v.check_kl_series, normal, {"sigma": "sigma + t"}, 3, entry="t^3")
    yield Source("normal KL series", check, "-5/(3sigma^3)", normal.domain)
    logarithmic = {"mu": R, "u": R, "nu": POSITIVE}
    check = partial(v.check_pullback, family("student_t"), {"s": "exp(u)"}, logarithmic, entry="u, u")
    yield Source("student_t in log scale", check, "2nu/(nu + 3)", declare(logarithmic))
    for index, text in ((1, f"1 - (n - 1) {A}/kappa"), (2, f"{A}/kappa")):
        check = partial(v.check_moment, vmf, [index, index], along_first_axis=True)
        yield Source(f"vMF E[x{index}^2]", check, text, vmf.domain)
    yield Source(
        "vMF metric", partial(v.check_fisher, vmf, entry=(0, 0)), f"1 - {A}^2 - (n - 1) {A}/kappa", vmf.domain
    )
    pair = {"a": R, "b": R}
    yield Source(
        "an identity",
        partial(v.check_equal, "sin(a + b)", parameters=pair),
        "sin(a) cos(b) + cos(a) sin(b)",
        declare(pair),
    )


def _one(rng, formula, kinds, change):
    """The formula with one part of those kinds changed, or None if it has none."""
    parts = sorted(formula.atoms(*kinds), key=sp.default_sort_key)
    return formula.xreplace({(part := rng.choice(parts)): change(part)}) if parts else None


def _term(rng, total, factor):
    return total + (factor - 1) * rng.choice(total.args)


def _only_where(rng, formula, domain):
    symbol, span = rng.choice([entry for entry in domain.entries if not entry[1].discrete])
    regions = [symbol > 50] * (span.high is sp.oo) + [symbol < 0] * bool(span.low.is_negative)
    regions += [symbol < sp.Rational(1, 1000)] * (span.low == 0)
    return sp.Piecewise((formula * sp.Rational(1001, 1000), rng.choice(regions)), (formula, True))


MUTATIONS = {
    "sign": lambda rng, f, _: _one(rng, f, [sp.Add], lambda total: _term(rng, total, -1)) or -f,
    "factor": lambda rng, f, _: f * rng.choice([2, sp.S.Half, 4, sp.Rational(3, 2)]),
    "one part in 1e12": lambda rng, f, _: f * (1 + sp.Rational(rng.choice([-1, 1]), 10**12)),
    "index": lambda rng, f, domain: _one(rng, f, [sp.Symbol], lambda _: rng.choice(domain.symbols)),
    "exponent": lambda rng, f, _: _one(rng, f, [sp.Pow], lambda p: p.base ** (p.exp + rng.choice([-1, 1]))),
    "dropped term": lambda rng, f, _: _one(rng, f, [sp.Add], lambda total: _term(rng, total, 0)),
    "order": lambda rng, f, _: _one(
        rng, f, [sp.polygamma, sp.besseli], lambda c: c.func(c.args[0] + 1, c.args[1])
    ),
    "one region": _only_where,
}


def _recurrence(call):
    order, z = call.args
    if isinstance(call, sp.besseli):
        return sp.besseli(order + 2, z) + 2 * (order + 1) / z * sp.besseli(order + 1, z)
    return sp.polygamma(order, z + 1) - (-1) ** order * sp.factorial(order) / z ** (order + 1)


def _cancelling(rng, formula, domain):
    s = rng.choice(domain.symbols)
    return rng.choice(
        [
            formula * (sp.cosh(s) ** 2 - sp.sinh(s) ** 2),
            formula + 10**40 * (sp.sin(s) ** 2 + sp.cos(s) ** 2 - 1),
            formula * (sp.sqrt(s**2 + 1) - s) * (sp.sqrt(s**2 + 1) + s),
            formula + sp.atan(1 + s**2) + sp.atan(1 / (1 + s**2)) - sp.pi / 2,
        ]
    )


REWRITES = {
    "multiplied out": lambda rng, f, _: sp.expand(f),
    "over one denominator": lambda rng, f, _: sp.together(sp.expand(f)),
    "recurrence": lambda rng, f, _: _one(rng, f, [sp.polygamma, sp.besseli], _recurrence),
    "cancels badly": _cancelling,
}


def _differ(left, right, domain):
    """By SymPy's own evalf, which the verifier does not use: some mutations change nothing."""
    for point in domain.samples(3):
        floats = {symbol: sp.Float(value, 60) for symbol, value in point.items()}
        a, b = (side.xreplace(floats).evalf(40) for side in (left, right))
        if abs(a - b) > 1e-25 * abs(b):
            return True
    return False


def _presented(rng, formula, source, change):
    """The formula as text, SymPy, LaTeX or NumPy code."""
    form = rng.choice(["text", "text", "SymPy", "LaTeX", "NumPy"])
    # Bessel functions overflow in floats, and a distance that is code is good only to the solver's accuracy.
    codable = not formula.has(sp.besseli, sp.gamma, sp.exp, sp.sinh) and "distance" not in source.name
    if form == "NumPy" and codable and change != "cancels badly":
        symbols = source.domain.symbols
        return sp.lambdify(symbols, formula, ["scipy", "numpy"]), form
    if form == "LaTeX":
        return sp.latex(formula), form
    return (formula, form) if form == "SymPy" else (str(formula), "text")


def claims(false, true, seed=0):
    """That many distinct false claims, and then that many true ones."""
    rng, listed, seen, found = random.Random(seed), list(sources()), set(), []
    for truth, changes, count in ((False, MUTATIONS, false), (True, REWRITES, false + true)):
        while len(found) < count:
            source, change = rng.choice(listed), rng.choice(list(changes))
            formula = read_formula(source.text, names_in(source.domain))
            changed = changes[change](rng, formula, source.domain)
            if (
                changed is None
                or changed == formula
                or changed.has(sp.zoo, sp.nan, sp.I)
                or (source.name, changed) in seen
            ):
                continue
            if truth or change == "one region" or _differ(changed, formula, source.domain):
                seen.add((source.name, changed))
                claim, form = _presented(rng, changed, source, change)
                found.append(Claim(truth, f"{change}, {form}", source, claim))
    return found
