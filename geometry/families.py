"""The catalogue. An entry is a density and its ranges; its geometry is derived like any other family's."""

import inspect
from collections.abc import Callable
from numbers import Integral
from typing import Any

import sympy as sp

from .distributions.family import Family
from .distributions.vmf import VonMisesFisher
from .errors import InputError, require_kind

_R, _POSITIVE, _UNIT, _COUNTS = "(-oo, oo)", "(0, oo)", "(0, 1)", "{0, 1, ...}"

CATALOGUE: dict[str, Callable[..., Any]] = {}


def _entry(name: str, density: str, support: str, **parameters: str) -> Callable[[], Family]:
    def build() -> Family:
        return Family(density, support, parameters)

    build.__name__ = build.__qualname__ = name
    build.__doc__ = f"{density} on {support}, in the coordinates ({', '.join(parameters)})."
    CATALOGUE[name] = build
    return build


def _listed(build: Callable[..., Any]) -> Callable[..., Any]:
    CATALOGUE[build.__name__] = build
    return build


def _size(value: Any, least: int, most: int) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not least <= int(value) <= most:
        raise InputError(f"The size is {value!r}; give a whole number from {least} to {most:,}.")
    return int(value)


def _trials(n: int | str) -> tuple[str, dict[str, str]]:
    """A number of trials as text, with the constant that it needs if it is a name."""
    return (n, {n: "{1, 2, ...}"}) if isinstance(n, str) else (str(_size(n, 1, 10**9)), {})


normal = _entry("normal", "exp(-(x-mu)^2/(2sigma^2))/(sigma sqrt(2pi))", _R, mu=_R, sigma=_POSITIVE)
lognormal = _entry(
    "lognormal", "exp(-(ln(x)-mu)^2/(2sigma^2))/(x sigma sqrt(2pi))", _POSITIVE, mu=_R, sigma=_POSITIVE
)
half_normal = _entry("half_normal", "sqrt(2/pi) exp(-x^2/(2sigma^2))/sigma", _POSITIVE, sigma=_POSITIVE)
exponential = _entry("exponential", "r exp(-r x)", _POSITIVE, r=_POSITIVE)
gamma = _entry("gamma", "x^(k-1) exp(-x/theta)/(gamma(k) theta^k)", _POSITIVE, k=_POSITIVE, theta=_POSITIVE)
inverse_gamma = _entry(
    "inverse_gamma", "b^a x^(-a-1) exp(-b/x)/gamma(a)", _POSITIVE, a=_POSITIVE, b=_POSITIVE
)
chi_squared = _entry("chi_squared", "x^(k/2-1) exp(-x/2)/(2^(k/2) gamma(k/2))", _POSITIVE, k=_POSITIVE)
nakagami = _entry("nakagami", "2(m/w)^m x^(2m-1) exp(-m x^2/w)/gamma(m)", _POSITIVE, m=_POSITIVE, w=_POSITIVE)
rayleigh = _entry("rayleigh", "x exp(-x^2/(2s^2))/s^2", _POSITIVE, s=_POSITIVE)
weibull = _entry("weibull", "(k/s) (x/s)^(k-1) exp(-(x/s)^k)", _POSITIVE, k=_POSITIVE, s=_POSITIVE)
frechet = _entry("frechet", "(a/s) (x/s)^(-1-a) exp(-(x/s)^(-a))", _POSITIVE, a=_POSITIVE, s=_POSITIVE)
generalized_gamma = _entry(
    "generalized_gamma",
    "p x^(d-1) exp(-(x/s)^p)/(s^d gamma(d/p))",
    _POSITIVE,
    s=_POSITIVE,
    d=_POSITIVE,
    p=_POSITIVE,
)
inverse_gaussian = _entry(
    "inverse_gaussian",
    "sqrt(lam/(2pi x^3)) exp(-lam (x-mu)^2/(2mu^2 x))",
    _POSITIVE,
    mu=_POSITIVE,
    lam=_POSITIVE,
)
lomax = _entry("lomax", "(a/s) (1+x/s)^(-a-1)", _POSITIVE, a=_POSITIVE, s=_POSITIVE)
burr_xii = _entry("burr_xii", "c k x^(c-1) (1+x^c)^(-k-1)", _POSITIVE, c=_POSITIVE, k=_POSITIVE)
beta_prime = _entry("beta_prime", "x^(a-1) (1+x)^(-a-b)/B(a, b)", _POSITIVE, a=_POSITIVE, b=_POSITIVE)
rice = _entry("rice", "x exp(-(x^2+v^2)/(2s^2)) besseli(0, x v/s^2)/s^2", _POSITIVE, v=_POSITIVE, s=_POSITIVE)
beta = _entry("beta", "x^(a-1) (1-x)^(b-1)/B(a, b)", _UNIT, a=_POSITIVE, b=_POSITIVE)
kumaraswamy = _entry("kumaraswamy", "a b x^(a-1) (1-x^a)^(b-1)", _UNIT, a=_POSITIVE, b=_POSITIVE)
continuous_bernoulli = _entry("continuous_bernoulli", "t exp(t x)/(exp(t)-1)", _UNIT, t=_R)
gumbel = _entry("gumbel", "exp(-(x-mu)/b - exp(-(x-mu)/b))/b", _R, mu=_R, b=_POSITIVE)
cauchy = _entry("cauchy", "1/(pi s (1+((x-mu)/s)^2))", _R, mu=_R, s=_POSITIVE)
logistic = _entry("logistic", "exp(-(x-mu)/s)/(s (1+exp(-(x-mu)/s))^2)", _R, mu=_R, s=_POSITIVE)
laplace = _entry("laplace", "exp(-|x-mu|/b)/(2b)", _R, mu=_R, b=_POSITIVE)
student_t = _entry(
    "student_t",
    "(1+((x-mu)/s)^2/nu)^(-(nu+1)/2)/(s sqrt(nu) B(nu/2, 1/2))",
    _R,
    mu=_R,
    s=_POSITIVE,
    nu=_POSITIVE,
)
generalized_normal = _entry(
    "generalized_normal", "b exp(-(|x-mu|/s)^b)/(2s gamma(1/b))", _R, mu=_R, s=_POSITIVE, b=_POSITIVE
)
skew_normal = _entry(
    "skew_normal", "2exp(-((x-mu)/s)^2/2) Phi(a (x-mu)/s)/(s sqrt(2pi))", _R, mu=_R, s=_POSITIVE, a=_R
)
normal_mixture = _entry(
    "normal_mixture", "(w exp(-(x-m)^2/2) + (1-w) exp(-(x+m)^2/2))/sqrt(2pi)", _R, w=_UNIT, m=_POSITIVE
)
von_mises = _entry(
    "von_mises", "exp(kappa cos(x-mu))/(2pi besseli(0, kappa))", "circle", mu="circle", kappa=_POSITIVE
)
wrapped_cauchy = _entry(
    "wrapped_cauchy", "(1-rho^2)/(2pi (1+rho^2-2rho cos(x-mu)))", "circle", mu="circle", rho=_UNIT
)
bernoulli = _entry("bernoulli", "p^x (1-p)^(1-x)", "{0, 1}", p=_UNIT)
poisson = _entry("poisson", "r^x exp(-r)/x!", _COUNTS, r=_POSITIVE)
geometric = _entry("geometric", "p (1-p)^(x-1)", "{1, 2, ...}", p=_UNIT)
negative_binomial = _entry(
    "negative_binomial", "gamma(x+r) p^r (1-p)^x/(gamma(r) x!)", _COUNTS, r=_POSITIVE, p=_UNIT
)


@_listed
def binomial(n: int | str = "n") -> Family:
    """Successes in n trials, in the coordinate p. A name for n makes it a constant."""
    trials, constants = _trials(n)
    return Family(
        f"binomial({trials}, x) p^x (1-p)^({trials}-x)", f"{{0, ..., {trials}}}", {"p": _UNIT}, constants
    )


@_listed
def categorical(size: int) -> Family:
    """One of the classes 1 to `size`, in the first size - 1 probabilities p1, p2, ..."""
    cases = "".join(f"(p{i}, x == {i}), " for i in range(1, _size(size, 2, 64)))
    return Family(f"Piecewise({cases}(p{size}, True))", f"{{1, ..., {size}}}", {"p": f"simplex({size})"})


@_listed
def multinomial(size: int, n: int | str = "n") -> Family:
    """The counts x1, x2, ... of the first size - 1 classes in n trials, in their probabilities p1, p2, ..."""
    trials, constants = _trials(n)
    left = [" - ".join([trials, *(f"x{j}" for j in range(1, i))]) for i in range(1, _size(size, 2, 12) + 1)]
    density = " ".join(f"binomial({left[i - 1]}, x{i}) p{i}^x{i}" for i in range(1, size))
    support = {f"x{i}": f"{{0, ..., {left[i - 1]}}}" for i in range(1, size)}
    return Family(f"{density} p{size}^({left[-1]})", support, {"p": f"simplex({size})"}, constants)


@_listed
def dirichlet(size: int) -> Family:
    """Π xᵢ^(aᵢ-1) Γ(Σa)/ΠΓ(aᵢ) on the simplex, in a1, a2, ..."""
    shapes = [f"a{i + 1}" for i in range(_size(size, 2, 24))]
    density = " * ".join(f"x{i}^({a}-1)/gamma({a})" for i, a in enumerate(shapes, 1))
    return Family(
        f"gamma({'+'.join(shapes)}) {density}", {"x": f"simplex({size})"}, dict.fromkeys(shapes, _POSITIVE)
    )


@_listed
def diagonal_normal(size: int) -> Family:
    """Independent normal laws, in mu_1, sigma_1, mu_2, sigma_2, ..."""
    return Family.product(*[normal()] * _size(size, 2, 32))


@_listed
def multivariate_normal(size: int, centered: bool = False) -> Family:
    """In the means mu1, mu2, ... (unless `centered`), then the covariances s11, s21, s22, s31, ..."""
    if centered not in (True, False):
        raise InputError(f"centered is {centered!r}; give True or False.")
    indices = range(1, _size(size, 1, 3) + 1)
    covariance = sp.Matrix(size, size, lambda i, j: sp.Symbol(f"s{max(i, j) + 1}{min(i, j) + 1}"))
    parameters: dict[str, Any] = {} if centered else {f"mu{i}": _R for i in indices}
    for i in range(size):
        parameters |= {str(covariance[i, j]): _R for j in range(i)}
        # A variance exceeds the part of it that the earlier variables explain.
        explained = (
            (covariance[i, :i] * covariance[:i, :i].adjugate() * covariance[:i, i])[0]
            / covariance[:i, :i].det()
            if i
            else 0
        )
        parameters[str(covariance[i, i])] = (explained, sp.oo)
    offset = sp.Matrix([sp.Symbol(f"x{i}") - (0 if centered else sp.Symbol(f"mu{i}")) for i in indices])
    square = (offset.T * covariance.adjugate() * offset)[0] / covariance.det()
    density = sp.exp(-square / 2) / sp.sqrt((2 * sp.pi) ** size * covariance.det())
    return Family(density, {f"x{i}": _R for i in indices}, parameters)


@_listed
def von_mises_fisher(n: int | str = "n") -> Family | VonMisesFisher:
    """On the unit sphere in Rⁿ, in kappa and mu's angles. A name for n gives a `VonMisesFisher`."""
    if isinstance(n, str | sp.Symbol):
        return VonMisesFisher(n)
    if isinstance(n, Integral) and int(n) > 8:
        raise InputError(f"Angles are given up to n = 8; use VonMisesFisher({n}), which needs none.")
    alignment = " + ".join(f"mu{i}*x{i}" for i in range(1, _size(n, 2, 8) + 1))
    density = f"kappa^({n}/2-1) exp(kappa ({alignment}))/((2pi)^({n}/2) besseli({n}/2-1, kappa))"
    return Family(density, {"x": f"sphere({n})"}, {"kappa": _POSITIVE, "mu": f"sphere({n})"})


def _literal(text: str) -> Any:
    return (
        int(text)
        if text.isdecimal() and len(text) < 12
        else {"true": True, "false": False}.get(text.lower(), text)
    )


def named(call: str) -> Family:
    """The entry that text such as `gamma` or `categorical(10)` names."""
    require_kind(call, str, "a name, such as 'gamma'")
    name, _, rest = call.strip().removesuffix(")").partition("(")
    build = CATALOGUE.get(name.strip().lower().replace("-", "_"))
    if build is None:
        raise InputError(f"There is no family '{name}'; choose from {', '.join(sorted(CATALOGUE))}.")
    parts = [[side.strip() for side in part.rpartition("=")] for part in rest.split(",") if part.strip()]
    try:
        arguments = inspect.signature(build).bind(
            *(_literal(value) for key, _, value in parts if not key),
            **{key: _literal(value) for key, _, value in parts if key},
        )
    except TypeError:
        raise InputError(
            f"Write {name}({', '.join(inspect.signature(build).parameters)}), with numbers."
        ) from None
    family = build(*arguments.args, **arguments.kwargs)
    if not isinstance(family, Family):
        raise InputError(f"Give the dimension as a number, as in {name}(3).")
    return family
