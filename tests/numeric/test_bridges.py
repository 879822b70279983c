"""Densities, divergences and curvature of compiled metrics, against torch.distributions and geomstats."""

import numpy as np
import pytest
import scipy.stats
import torch
from fisherlab.geometry import InputError, Metric, families
from fisherlab.numeric import compile_metric, to_geomstats
from geomstats.information_geometry import (
    binomial,
    categorical,
    dirichlet,
    exponential,
    gamma,
    geometric,
    multinomial,
    normal,
    poisson,
)
from geomstats.learning.frechet_mean import FrechetMean
from geomstats.learning.kmeans import RiemannianKMeans
from helpers import POSITIVE, UNIT, at, by_quadrature, compiled, family
from torch import distributions


@pytest.mark.parametrize(
    ("name", "point"),
    [
        *((name, [1.3, 0.6]) for name in ["Normal", "Laplace", "Cauchy", "Gumbel", "LogNormal", "Gamma", "InverseGamma", "Beta", "Weibull", "Kumaraswamy", "FisherSnedecor", "NegativeBinomial"]),
        *((name, [0.3]) for name in ["Bernoulli", "ContinuousBernoulli", "Geometric", "Poisson", "Exponential", "HalfNormal", "HalfCauchy", "Chi2"]),
        ("StudentT", [4, 0.3, 1.2]),
    ],
)  # fmt: skip
def test_torch_distributions(name, point):
    torch.manual_seed(0)
    m = compile_metric(getattr(distributions, name))
    copies = torch.tensor(point, dtype=torch.float64).repeat(40_000, 1).requires_grad_()
    law = getattr(distributions, name)(*copies.T)
    x = law.sample()
    (scores,) = torch.autograd.grad(law.log_prob(x).sum(), copies)
    torch.testing.assert_close(m.log_prob(x[:50], copies[0]), law.log_prob(x)[:50])
    products = scores[:, :, None] * scores[:, None]
    assert ((m.metric_matrix(copies[0]) - products.mean(0)).abs() < 5 * products.std(0) / 200 + 1e-12).all()


def test_torch_constants_and_refusals():
    assert compile_metric(distributions.Binomial, {"total_count": 12}).metric_matrix(0.8) == pytest.approx(75)
    for name in ("Pareto", "Uniform", "Dirichlet", "VonMises"):
        with pytest.raises(InputError):
            compile_metric(getattr(distributions, name))
    assert distributions.Distribution._validate_args


def test_log_prob():
    x = np.array([[0.5], [40.0]])
    assert compiled("gamma").log_prob(x, [[2, 1], [900, 0.01]]) == pytest.approx(
        scipy.stats.gamma.logpdf(x, [2, 900], scale=[1, 0.01])
    )
    assert compiled("categorical(3)").log_prob([1, 3], [0.2, 0.3]) == pytest.approx(np.log([0.2, 0.5]))
    assert compiled("dirichlet(3)").log_prob([0.2, 0.3, 0.5], [1, 2, 3]) == pytest.approx(
        scipy.stats.dirichlet([1, 2, 3]).logpdf([0.2, 0.3, 0.5])
    )
    direction, mean = (
        np.array([[0.6, 0, -0.8], [-1, 0, 0]]),
        [np.cos(1), np.sin(1) * np.cos(2), np.sin(1) * np.sin(2)],
    )
    assert compiled("von_mises_fisher(3)").log_prob(direction, [900, 1, 2]) == pytest.approx(
        scipy.stats.vonmises_fisher(mean, 900).logpdf(direction)
    )
    by_rate = compile_metric(
        family("gamma").fisher().pullback({"theta": "1/x"}, {"k": POSITIVE, "x": POSITIVE})
    )
    assert by_rate.log_prob(0.5, [2, 4]) == pytest.approx(scipy.stats.gamma.logpdf(0.5, 2, scale=0.25))
    assert by_rate.kl([2, 4], [3, 1]) == pytest.approx(compiled("gamma").kl([2, 0.25], [3, 1]))
    with pytest.raises(InputError, match=r"x = 0\.5 is outside"):
        compiled("poisson").log_prob(0.5, [1])
    with pytest.raises(InputError, match="did not come from a family"):
        compile_metric(Metric("[[1]]", {"a": UNIT})).kl([0.1], [0.2])


@pytest.mark.parametrize("name", ["Normal", "Laplace", "Beta", "Gumbel", "Cauchy"])
def test_kl(name):
    p, q = torch.tensor([[[1.3, 0.6], [2, 3]], [[0.4, 1.1], [2, 3.5]]], dtype=torch.float64)
    kind = getattr(distributions, name)
    expected = distributions.kl_divergence(kind(*p.T), kind(*q.T))
    torch.testing.assert_close(compiled(name.lower()).kl(p, q), expected, rtol=1e-8, atol=0)
    assert compiled(name.lower()).kl(p, p).tolist() == pytest.approx([0, 0], abs=1e-15)


def test_curvature_and_natural_gradient():
    for k in (1, 1e6):
        assert compiled("gamma").scalar_curvature([k, 2]) == pytest.approx(
            at(family("gamma").fisher().scalar_curvature(), k=k), rel=1e-9
        )
    assert compiled("multivariate_normal(2)").scalar_curvature([0, 1, 2, 0.5, 3]) == pytest.approx(-4.5)
    assert by_quadrature(family("beta")).scalar_curvature([[2, 3]]) == pytest.approx(
        [2 * -0.47571048445061], rel=1e-7
    )
    for name, point in (("student_t", [0, 2, 5]), ("skew_normal", [0, 2, 5])):
        step = compiled(name).natural_gradient(np.eye(3), point)
        assert step @ compiled(name).metric_matrix(point) == pytest.approx(np.eye(3), abs=1e-10)
    assert compiled("von_mises_fisher(5)").metric_matrix([[1e-9, 1, 1, 1, 1], [1e10, 1, 1, 1, 1]])[
        :, 0, 0
    ] == pytest.approx([1 / 5, 2e-20], rel=1e-8, abs=0)


def test_metrics_against_every_geomstats_family():
    one, two = np.array([[0.3], [0.8]]), np.array([[0.5, 2], [3, 1.5]])
    by_mean = family("gamma").fisher().pullback({"theta": "m/k"}, {"k": POSITIVE, "m": POSITIVE})
    for ours, space, points in [
        (compiled("poisson"), poisson.PoissonDistributions(), one),
        (compiled("exponential"), exponential.ExponentialDistributions(), one),
        (compiled("geometric"), geometric.GeometricDistributions(), one),
        (compiled("binomial(12)"), binomial.BinomialDistributions(12), one),
        (compiled("dirichlet(2)"), dirichlet.DirichletDistributions(2), two),
        (compile_metric(by_mean), gamma.GammaDistributions(), two),
    ]:
        assert ours.metric_matrix(points) == pytest.approx(
            space.metric.metric_matrix(points), rel=1e-9, abs=1e-14
        )
    p, q = np.array([0.2, 0.3, 0.5]), np.array([0.5, 0.1, 0.4])
    assert compiled("categorical(3)").dist(p[:2], q[:2]) == pytest.approx(
        categorical.CategoricalDistributions(2).metric.dist(p, q)
    )
    assert compiled("multinomial(3, 7)").dist(p[:2], q[:2]) == pytest.approx(
        multinomial.MultinomialDistributions(2, 7).metric.dist(p, q)
    )
    # geomstats lists the means and then the variances.
    diagonal = normal.DiagonalNormalDistributions(2).metric.dist(
        np.array([0.0, 1, 1, 4]), np.array([1.0, -1, 9, 1])
    )
    assert compiled("diagonal_normal(2)").dist([0, 1, 1, 2], [1, 3, -1, 1]) == pytest.approx(diagonal)
    a, b = np.array([[2, 0.5], [0.5, 1]]), np.array([[1, -0.3], [-0.3, 3]])
    centered = compile_metric(families.multivariate_normal(2, centered=True).fisher())
    assert centered.dist(a[np.tril_indices(2)], b[np.tril_indices(2)]) == pytest.approx(
        normal.CenteredNormalDistributions(2).metric.dist(a, b)
    )


def test_geomstats_algorithms_run_on_a_derived_family():
    space, generator = to_geomstats(family("weibull").fisher()), np.random.default_rng(0)
    points = np.repeat([[1, 1], [6, 4]], 6, axis=0) * generator.uniform(0.85, 1.15, (12, 2))
    assert space.belongs(space.random_point(5)).all()
    assert space.belongs(space.projection(np.array([-1.0, 2])))
    estimator = FrechetMean(space).set(epsilon=1e-12)
    assert estimator.fit(points[:6]).estimate_ == pytest.approx(
        compiled("weibull").frechet_mean(points[:6]), rel=1e-5
    )
    labels = RiemannianKMeans(space, n_clusters=2, init=points[:2].copy()).fit(points).labels_
    assert list(labels == labels[0]) == [True] * 6 + [False] * 6
