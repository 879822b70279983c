"""Textbook families outside the catalogue, judged by differences of scipy.stats' own log-densities."""

import numpy as np
import pytest
import scipy.integrate
from fisherlab.geometry import Family
from helpers import COUNTS, POSITIVE, REAL, UNIT, at
from scipy import stats

# A parameter's letter gives its range and the value at which it is tried.
PARAMETERS = {
    "m": (REAL, 0.3),
    "s": (POSITIVE, 1.3),
    "a": (POSITIVE, 2.6),
    "b": (POSITIVE, 1.7),
    "p": (UNIT, 0.4),
}
PARAMETERS |= {"c": ("(2, oo)", 3.5), "r": ("(-1, 1)", -0.3), "d": (REAL, -0.6)}
Z = "((x-m)/s)"

# name: (density, perhaps not normalised; support; parameters; the same law in SciPy)
FAMILIES = {
    "alpha": ("exp(-(a - 1/x)^2/2)/x^2", POSITIVE, "a", stats.alpha),
    "argus": ("x sqrt(1-x^2) exp(-b^2 (1-x^2)/2)", UNIT, "b", stats.argus),
    "boltzmann": ("exp(-b x)", "{0, ..., 9}", "b", lambda b: stats.boltzmann(b, 10)),
    "bradford": ("a/((1 + a x) ln(1 + a))", UNIT, "a", stats.bradford),
    "burr": ("a b (x/s)^(-a-1) (1 + (x/s)^(-a))^(-b-1)/s", POSITIVE, "abs", lambda a, b, s: stats.burr(a, b, scale=s)),
    "chi": ("x^(a-1) exp(-x^2/(2s^2))/(2^(a/2-1) gamma(a/2) s^a)", POSITIVE, "as", lambda a, s: stats.chi(a, scale=s)),
    "dgamma": (f"|{Z}|^(c-1) exp(-|{Z}|)/(2s gamma(c))", REAL, "cms", stats.dgamma),
    "dlaplace": ("tanh(b/2) exp(-b|x|)", "{..., -1, 0, 1, ...}", "b", stats.dlaplace),
    "dweibull": (f"c |{Z}|^(c-1) exp(-|{Z}|^c)/(2s)", REAL, "cms", stats.dweibull),
    "f": ("sqrt((a x)^a b^b/(a x + b)^(a+b))/(x B(a/2, b/2))", POSITIVE, "ab", stats.f),
    "fatiguelife": ("(x+1) exp(-(x-1)^2/(2x b^2))/(2b sqrt(2pi x^3))", POSITIVE, "b", stats.fatiguelife),
    "genlogistic": (f"a exp(-{Z})/(s (1 + exp(-{Z}))^(a+1))", REAL, "ams", stats.genlogistic),
    "geninvgauss": ("x^(d-1) exp(-b (x + 1/x)/2)/(2besselk(d, b))", POSITIVE, "db", stats.geninvgauss),
    "genpareto": ("(1 + p x/s)^(-1-1/p)/s", POSITIVE, "ps", lambda p, s: stats.genpareto(p, scale=s)),
    "gibrat": ("exp(-ln(x/s)^2/2)/(x sqrt(2pi))", POSITIVE, "s", lambda s: stats.gibrat(scale=s)),
    "gompertz": ("b exp(x) exp(-b (exp(x) - 1))", POSITIVE, "b", stats.gompertz),
    "gumbel_l": (f"exp({Z} - exp({Z}))/s", REAL, "ms", stats.gumbel_l),
    "halfcauchy": ("2/(pi s (1 + (x/s)^2))", POSITIVE, "s", lambda s: stats.halfcauchy(scale=s)),
    "halfgennorm": ("b exp(-(x/s)^b)/(s gamma(1/b))", POSITIVE, "bs", lambda b, s: stats.halfgennorm(b, scale=s)),
    "halflogistic": ("2exp(-x/s)/(s (1 + exp(-x/s))^2)", POSITIVE, "s", lambda s: stats.halflogistic(scale=s)),
    "hypsecant": (f"sech({Z})/(pi s)", REAL, "ms", stats.hypsecant),
    "jf_skew_t": ("(1 + x/sqrt(a+b+x^2))^(a+1/2) (1 - x/sqrt(a+b+x^2))^(b+1/2)/(2^(a+b-1) B(a, b) sqrt(a+b))", REAL, "ab", stats.jf_skew_t),
    "johnsonsb": ("b exp(-(d + b ln(x/(1-x)))^2/2)/(x (1-x) sqrt(2pi))", UNIT, "db", stats.johnsonsb),
    "johnsonsu": ("b exp(-(d + b asinh(x))^2/2)/sqrt(2pi (1 + x^2))", REAL, "db", stats.johnsonsu),
    "kappa3": ("a (a + x^a)^(-(a+1)/a)", POSITIVE, "a", stats.kappa3),
    "laplace_asymmetric": (f"Piecewise((exp({Z}/b), x < m), (exp(-b {Z}), True))/(s (b + 1/b))", REAL, "bms", stats.laplace_asymmetric),
    "levy": ("sqrt(s/(2pi x^3)) exp(-s/(2x))", POSITIVE, "s", lambda s: stats.levy(scale=s)),
    "loggamma": (f"exp(a {Z} - exp({Z}))/(s gamma(a))", REAL, "ams", stats.loggamma),
    "loglaplace": ("(a/(2s)) Piecewise(((x/s)^(a-1), x < s), ((x/s)^(-a-1), True))", POSITIVE, "as", lambda a, s: stats.loglaplace(a, scale=s)),
    "logser": ("-p^x/(x ln(1-p))", "{1, 2, ...}", "p", stats.logser),
    "maxwell": ("sqrt(2/pi) x^2 exp(-x^2/(2s^2))/s^3", POSITIVE, "s", lambda s: stats.maxwell(scale=s)),
    "mielke": ("a x^(a-1)/(1 + x^b)^(1 + a/b)", POSITIVE, "ab", stats.mielke),
    "moyal": (f"exp(-({Z} + exp(-{Z}))/2)/(s sqrt(2pi))", REAL, "ms", stats.moyal),
    "norminvgauss": ("besselk(1, sqrt(1+x^2)) exp(sqrt(1-r^2) + r x)/(pi sqrt(1+x^2))", REAL, "r", lambda r: stats.norminvgauss(1, r)),
    "pareto": ("b/x^(b+1)", "(1, oo)", "b", stats.pareto),
    "planck": ("(1 - exp(-b)) exp(-b x)", COUNTS, "b", stats.planck),
    "powerlaw": ("a x^(a-1)", UNIT, "a", stats.powerlaw),
    "powernorm": ("a exp(-x^2/2) Phi(-x)^(a-1)/sqrt(2pi)", REAL, "a", stats.powernorm),
    "rdist": ("(1 - x^2)^(a/2-1)/B(1/2, a/2)", "(-1, 1)", "a", stats.rdist),
    "recipinvgauss": ("exp(-(1 - b x)^2/(2b^2 x))/sqrt(2pi x)", POSITIVE, "b", stats.recipinvgauss),
    "skewcauchy": (f"1/(pi s ({Z}^2/(r sign(x-m) + 1)^2 + 1))", REAL, "rms", stats.skewcauchy),
    "triang": ("Piecewise((2x/p, x < p), (2(1-x)/(1-p), True))", UNIT, "p", stats.triang),
    "truncexpon": ("exp(-x/s)/(s (1 - exp(-2/s)))", "(0, 2)", "s", lambda s: stats.truncexpon(2 / s, scale=s)),
    "truncnorm": (f"exp(-{Z}^2/2)", "(-1, 2)", "ms", lambda m, s: stats.truncnorm((-1 - m) / s, (2 - m) / s, m, s)),
    "truncpareto": ("b x^(-b-1)/(1 - 5^(-b))", "(1, 5)", "b", lambda b: stats.truncpareto(b, 5)),
    "weibull_max": ("(a/s) (-x/s)^(a-1) exp(-(-x/s)^a)", "(-oo, 0)", "as", lambda a, s: stats.weibull_max(a, scale=s)),
    "zipf": ("x^(-c)/zeta(c)", "{1, 2, ...}", "c", stats.zipf),
}  # fmt: skip
UNNORMALISED = {"alpha", "argus", "boltzmann", "truncnorm"}


def scipy_fisher(law, point):
    base, steps = law(*point), 1e-6 * np.eye(len(point))
    pairs = [(law(*(point + step)), law(*(point - step))) for step in steps]
    discrete = hasattr(base.dist, "pmf")

    def terms(x):
        log = (lambda d: d.logpmf(x)) if discrete else (lambda d: d.logpdf(x))
        with np.errstate(all="ignore"):
            scores = np.array([log(ahead) - log(behind) for ahead, behind in pairs]) / 2e-6
            return np.nan_to_num(scores[:, None] * scores * np.exp(log(base)), posinf=0, neginf=0)

    if discrete:
        return terms(np.arange(-100, 20_000)).sum(axis=-1)
    low, high = base.support()
    cuts = [low, *(cut for cut in (0.3, 0.4, 1.3) if low < cut < high), high]
    entry = lambda x, i, j: terms(x.ravel())[i.ravel()[0], j.ravel()[0]].reshape(x.shape)  # noqa: E731
    indices = range(len(point))
    return np.array(
        [
            [
                scipy.integrate.tanhsinh(entry, cuts[:-1], cuts[1:], args=(i, j), maxlevel=6).integral.sum()
                for i in indices
            ]
            for j in indices
        ]
    )


@pytest.mark.parametrize("name", FAMILIES)
def test_closed_form(name):
    density, support, letters, law = FAMILIES[name]
    ranges = {letter: PARAMETERS[letter][0] for letter in letters}
    point = {letter: PARAMETERS[letter][1] for letter in letters}
    g = Family(density, support, ranges, normalize=name in UNNORMALISED).fisher()
    assert g.closed_form
    expected = scipy_fisher(law, np.array(list(point.values())))
    assert at(g.matrix, **point) == pytest.approx(expected, rel=2e-5, abs=2e-5)
