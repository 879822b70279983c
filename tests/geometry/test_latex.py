import pytest
import sympy as sp
from fisherlab.geometry import Family, InputError
from fisherlab.geometry.reading.formulas import read_formula
from fisherlab.geometry.reading.ranges import declare, names_in
from hypothesis import given
from hypothesis import strategies as st

NAMES = names_in(declare(dict.fromkeys(("x", "k", "n", "sigma", "sigma_q", "mu1", "beta", "lam"), "(0, oo)")))


@pytest.mark.parametrize(
    ("latex", "text"),
    [
        (r"\frac{1}{2\sigma^2}", "1/(2sigma^2)"),
        (r"$\tfrac12 kx$.", "k x/2"),
        (r"\[ e^{-x/k} \,. \]", "exp(-x/k)"),
        (r"\begin{equation} {k \over x+1} \label{eq:a} \end{equation}", "k/(x + 1)"),
        (r"\sqrt{2\pi}\sqrt[3]{x}", "sqrt(2pi) x^(1/3)"),
        (r"\sigma_q^2 + \sigma^2_{q} + \mu_{1} + \mathrm{lam}", "2sigma_q^2 + mu1 + lam"),
        (r"\beta(x+1) - \gamma", "beta*(x + 1) - EulerGamma"),
        (
            r"\psi'(k) + \psi^{(2)}(k) + \psi_1(k)^2 + \Psi(k)",
            "trigamma(k) + polygamma(2, k) + trigamma(k)^2 + psi(k)",
        ),
        (r"\frac{I_{n/2}(k)}{I_0^2(k)}", "besseli(n/2, k)/I0(k)^2"),
        (r"\log\Gamma(k) - k\ln x + \sin^2 x\cos x", "log(gamma(k)) - k log(x) + sin(x)^2 cos(x)"),
        (r"\log_2 x^2 + \exp\left\{-\lvert x-k \rvert\right\}", "log2(x^2) + exp(-|x - k|)"),
        (r"\binom{n}{k} \frac{\mathrm{B}(k, n)}{x!}", "binomial(n, k) B(k, n)/x!"),
        (
            r"\begin{cases} 1, & \text{if } x \le 2 \\[2pt] k & \text{otherwise} \end{cases}",
            "Piecewise((1, x <= 2), (k, True))",
        ),
    ],
)
def test_latex_as_papers_print_it(latex, text):
    assert read_formula(latex, NAMES) == read_formula(text, NAMES)


@pytest.mark.parametrize(
    "latex",
    [
        r"1/2\sigma^2",
        r"\log 2\pi",
        r"\sin x/2",
        r"\log(x)^2",
        r"\sin^{-1} x",
        r"\sigma^12",
        r"2\frac{1}{2}",
        r"\sigma(x)",
        r"2{x+\sigma}",
        r"{k\sigma}^2",
        r"\sigma^{(2)}",
        r"1e-3\sigma",
    ],
)
def test_what_reads_two_ways_is_refused(latex):
    with pytest.raises(InputError, match="two ways"):
        read_formula(latex, NAMES)


@pytest.mark.parametrize(
    ("latex", "message"),
    [
        (r"\frac{1}{x", "not well formed"),
        (r"\left(x", "close its brackets"),
        (r"\hat{\sigma}", r"\\hat is not understood"),
        (r"x = \sigma", "= sign"),
        (r"\sigma'", "prime"),
        (r"\sigma_r", "Undeclared symbol 'sigma_r'"),
        (r"5% \sigma", "comment"),
        ("\frac{1}{x}", "control character"),
        (r"\sqrt" * 500 + "x", "nested|not understood|ends"),
        (r"\pi" + "(" * 2000, "nested"),
    ],
)
def test_other_refusals(latex, message):
    with pytest.raises(InputError, match=message):
        read_formula(latex, NAMES)


FORMULAS = st.recursive(
    st.sampled_from([*map(NAMES.get, ("x", "k", "sigma", "sigma_q")), sp.Rational(2, 3), sp.pi]),
    lambda parts: st.one_of(
        st.builds(lambda a, b: a + b, parts, parts),
        st.builds(lambda a, b: a * b, parts, parts),
        st.builds(lambda a, b: a / (1 + b**2), parts, parts),
        st.builds(
            lambda f, a: f(1 + a**2), st.sampled_from([sp.log, sp.sin, sp.sqrt, sp.exp, sp.gamma]), parts
        ),
    ),
    max_leaves=6,
)


@given(FORMULAS)
def test_what_sympy_prints_reads_back(formula):
    point = {symbol: sp.Float(i + 2, 30) / 17 for i, symbol in enumerate(NAMES.values())}
    values = [
        side.xreplace(point).evalf(25) for side in (formula, read_formula(f"${sp.latex(formula)}$", NAMES))
    ]
    assert abs(values[0] - values[1]) <= 1e-12 * abs(values[0])


def test_a_density_may_be_latex():
    family = Family(r"\lambda e^{-\lambda x}", "(0, oo)", {"λ": "(0, oo)"})
    assert family.fisher().matrix[0] == family.coordinates[0] ** -2
