import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from fisherlab.geometry import InputError
from fisherlab.numeric import InWaMaDi, Pullback
from fisherlab.numeric.importance.estimator import NoStructureWarning
from fisherlab.numeric.importance.gaussians import fitted, monomials, seeded
from fisherlab.numeric.importance.tables.flow import MOST_STRETCH, Training
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, spatial, stats
from sklearn import datasets
from sklearn.feature_selection import SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import check_estimator


def sphere(dimension=2, extra=3, rows=1000, seed=0):
    """Noisy points of a unit sphere beside Gaussian columns, and their normals."""
    rng = np.random.default_rng(seed)
    normals = rng.normal(size=(rows, dimension))
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    x = np.hstack([normals + 0.05 * rng.normal(size=normals.shape), rng.normal(size=(rows, extra))])
    return x, np.pad(normals, ((0, 0), (0, extra)))


def agreement(directions, normals):
    return abs((directions * normals).sum(axis=1)).mean()


def fit(x, **options):
    return InWaMaDi(random_state=0, **options).fit(x)


X, NORMALS = sphere()


@pytest.fixture(scope="module")
def circle():
    return fit(X)


@pytest.fixture(scope="module", params=["mixture", "flow"])
def either(request):
    """With a constant, a copy and unequal units."""
    x = np.column_stack([X[:, :3] * [1, 30, 0.1], np.ones(len(X)), -2 * X[:, 0]])
    return fit(x, method=request.param, n_steps=30), x


@pytest.mark.parametrize("dimension", [2, 3])
@pytest.mark.parametrize("rotated", [False, True])
def test_normals_of_held_out_points(dimension, rotated):
    x, normals = sphere(dimension, extra=8, rows=2300)
    turn = stats.ortho_group.rvs(x.shape[1], random_state=1) if rotated else np.eye(x.shape[1])
    assert agreement(fit(x[:2000] @ turn).directions(x[2000:] @ turn), normals[2000:] @ turn) > 0.98


def test_a_gaussians_metric_is_its_precision():
    covariance = np.array([[4, 1.6, 0], [1.6, 1, 0], [0, 0, 9]])
    x = np.random.default_rng(0).multivariate_normal(np.ones(3), covariance, 8000)
    matrices = fit(x, ridge=1e-4).metric_.metric_matrix(x[:200])
    assert np.allclose(matrices.mean(axis=0), np.linalg.inv(covariance), rtol=0.06)


def test_mixture_densities_match_scipy():
    y = X[:, :3]
    mixture = fitted(monomials(y), seeded(y, 5, np.random.default_rng(0)), 0.01 * np.eye(3))
    weights = np.exp(mixture.offsets) / np.sqrt(np.linalg.det(mixture.precisions / (2 * np.pi)))
    laws = map(stats.multivariate_normal, mixture.means, np.linalg.inv(mixture.precisions))
    joint = weights * np.column_stack([law.pdf(y) for law in laws])
    assert weights.sum() == pytest.approx(1)
    assert np.allclose(mixture.expectation(monomials(y))[1], np.log(joint.sum(axis=1)), atol=1e-4)
    assert np.allclose(mixture.responsibilities(y), joint / joint.sum(axis=1, keepdims=True))


def test_importances_and_directions_are_those_of_the_metric(circle):
    scale = X.std(axis=0)
    matrices = circle.metric_.metric_matrix(X[:50]) * np.outer(scale, scale)
    shares = matrices.diagonal(0, 1, 2) / np.trace(matrices, axis1=1, axis2=2)[:, None]
    normals = np.linalg.eigh(matrices)[1][..., -1] / scale
    assert np.allclose(circle.importances(X[:50]), shares)
    assert np.allclose(circle.importances(X).mean(axis=0), circle.feature_importances_)
    assert agreement(circle.directions(X[:50]), normals / np.linalg.norm(normals, axis=1)[:, None]) > 1 - 1e-9


@settings(max_examples=5)
@given(st.lists(st.floats(-9, 9), min_size=5, max_size=5), st.floats(-100, 100))
def test_units_do_not_matter(circle, powers, shift):
    units = 10 ** np.array(powers) * [1, -1, 1, 1, -1]
    found = fit((X + shift) * units)
    assert np.allclose(found.feature_importances_, circle.feature_importances_, atol=1e-5)
    normals = found.directions((X + shift) * units) * units
    assert agreement(normals / np.linalg.norm(normals, axis=1)[:, None], NORMALS) > 0.99


def test_constants_copies_and_repeats_change_nothing(circle):
    x = np.column_stack([X, np.full(len(X), 0.1), (32 + 18 * X[:, 2]).round(2), -X[:, 0]])
    found = fit(np.vstack([x, x, x[:1].repeat(2000, axis=0)]))
    assert (found.constants_, found.duplicates_, found.blocks_) == ([5], [[0, 7], [2, 6]], [[0, 1, 7]])
    shared = circle.feature_importances_[[0, 1, 2, 3, 4, 0, 2, 0]] * [0.5, 1, 0.5, 1, 1, 0, 0.5, 0.5]
    assert np.allclose(found.feature_importances_, shared, atol=1e-4)


def test_one_wild_row_changes_little(circle):
    found = fit(np.vstack([X, np.full(5, -99_999)]))
    assert np.allclose(found.feature_importances_, circle.feature_importances_, atol=0.05)


def test_two_structures_and_one_that_no_pair_shows():
    x = np.hstack([X[:, :2], np.random.default_rng(1).normal(size=(len(X), 70))])
    x[:, 4] = abs(x[:, 4]) * np.sign(x[:, 2] * x[:, 3])
    found = fit(x)
    assert found.blocks_ == [[0, 1], [2, 3, 4]]
    assert set(np.argsort(found.feature_importances_)[-5:]) == set(range(5))
    assert np.allclose(np.linalg.norm(found.directions(x[:9], block=1)[:, 2:5], axis=1), 1)


@pytest.mark.parametrize("name", ["wine", "breast_cancer", pytest.param("digits", marks=pytest.mark.slow)])
def test_real_columns_outrank_their_shuffles(name):
    x = getattr(datasets, f"load_{name}")().data
    x = x[:, x.std(axis=0) > 0]
    found = fit(np.hstack([x, np.random.default_rng(0).permuted(x, axis=0)]))
    assert roc_auc_score(np.repeat([1, 0], x.shape[1]), found.feature_importances_) > 0.98


@pytest.mark.parametrize(
    "draw",
    [
        lambda rng: rng.normal(size=(500, 6)),
        lambda rng: rng.standard_cauchy((500, 6)),
        lambda rng: rng.random((500, 40)) < 0.02,
        lambda rng: rng.integers(3, size=(500, 3)),
        lambda rng: rng.choice([-1, 1], (500, 4)) + 0.05 * rng.normal(size=(500, 4)),
        lambda rng: rng.random((100, 5)).repeat(20, axis=0),
        lambda rng: rng.random((30, 256)),
        lambda rng: rng.random((50, 1)),
        lambda rng: np.ones((50, 3)),
    ],
)
@pytest.mark.parametrize("method", ["mixture", "flow"])
def test_independent_columns_have_no_structure(draw, method):
    x = draw(np.random.default_rng(0))[:, : 200 if method == "flow" else None]
    with pytest.warns(NoStructureWarning, match="no structure"):
        found = fit(x, method=method)
    assert not found.structure_found_
    assert np.allclose(found.feature_importances_, 1 / x.shape[1])


@pytest.mark.parametrize(
    ("column", "message"),
    [
        (np.where(np.arange(len(X)) == 7, np.nan, 1), "'odd' has missing values.*row 7"),
        (pd.array([1, None] * 500, "Int64"), "'odd' has missing values.*row 1"),
        ("Pau", "'odd' holds text"),
        (pd.Categorical(["u", "v"] * 500), "'odd' holds text"),
        (pd.Timestamp("2020-01-01"), "'odd' holds text or dates"),
    ],
)
def test_bad_columns_are_named(column, message):
    with pytest.raises(InputError, match=message):
        fit(pd.DataFrame(X, columns=list("abcde")).assign(odd=column))


@pytest.mark.parametrize(
    "options",
    [{"method": "pca"}, {"ridge": 0}, {"n_steps": 0}, {"likelihood_weight": -1}, {"image_shape": (9, 9)}],
)
def test_bad_settings_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        fit(X, **options)


def test_too_wide_a_table_is_refused():
    with pytest.raises(InputError, match="2,001 columns"):
        fit(np.random.default_rng(0).random((9, 2001)))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("method", ["mixture", pytest.param("flow", marks=pytest.mark.slow)])
def test_scikit_learns_checks(method):
    results = check_estimator(InWaMaDi(method, n_steps=5))
    assert sum(result["status"] == "passed" for result in results) > 35


def test_selection_in_a_pipeline_keeps_names():
    frame, y = pd.DataFrame(X, columns=list("abcde")), X[:, 0] > 0
    pipeline = make_pipeline(SelectFromModel(InWaMaDi(random_state=0)), LogisticRegression()).fit(frame, y)
    assert pipeline[0].get_feature_names_out().tolist() == ["a", "b"]
    assert pipeline[0].estimator_.feature_names_in_.tolist() == list("abcde")
    assert pipeline.score(frame, y) > 0.95


def test_a_seed_repeats_and_a_fit_pickles(either):
    found, x = either
    state = torch.get_rng_state()
    with torch.no_grad():
        again = pickle.loads(pickle.dumps(InWaMaDi(**found.get_params()).fit(x)))
    assert np.array_equal(again.directions(x[:20]), found.directions(x[:20]))
    assert torch.equal(torch.get_rng_state(), state)


def test_the_metric_is_positive_definite_and_twice_differentiable(either):
    found, x = either
    metric, points = found.metric_, torch.tensor(x[:2], requires_grad=True)
    far = np.vstack([x[:20], 5 * x[:5]])
    assert (np.linalg.eigvalsh(metric.metric_matrix(far)) > 0).all()
    assert np.allclose(metric.metric_matrix(far) @ metric.inverse().metric_matrix(far), np.eye(5), atol=1e-7)
    assert np.allclose(metric.metric_matrix(points).detach(), metric.metric_matrix(x[:2]))
    assert metric.metric_matrix(x[0].astype(np.float32)).dtype == np.float32
    assert torch.autograd.gradcheck(metric.metric_matrix, points, fast_mode=True)
    assert torch.autograd.gradgradcheck(metric.inverse().metric_matrix, points, fast_mode=True)


def test_a_network_takes_the_metric(either):
    found, x = either
    weights = torch.tensor([[1.0], [0.1], [2], [0], [1]], dtype=torch.float64)
    net = Pullback(lambda rows: rows @ weights, "euclidean", input_metric=found.metric_)
    inverses = np.linalg.inv(found.metric_.metric_matrix(x[:4]))
    assert np.allclose(
        net.spectrum(x[:4], 1).eigenvalues, (weights.numpy().T @ inverses @ weights.numpy())[:, 0]
    )
    assert np.isfinite(net.rotation_rate(x[:4])).all()


def test_attacks_go_along_or_across_the_data():
    found, diagonal = fit(X[:, :2]), np.array([[1, 1], [-1, 1]]) / np.sqrt(2)
    for metric, low, high in ((found.metric_, 0, 0.4), (found.metric_.inverse(), 0.9, 1)):
        step = Pullback(lambda rows: rows[:, :1], input_metric=metric).attack(diagonal, 0.01) - diagonal
        assert low <= agreement(step / np.linalg.norm(step, axis=1)[:, None], diagonal) <= high


@pytest.fixture
def training():
    """With weights far past their bounds."""
    generator = torch.Generator().manual_seed(0)
    made = Training(3, 3, 0, generator)
    with torch.no_grad():
        for weights in (*made.bijection.parameters(), *made.critic.parameters(), *made.field.parameters()):
            weights += 5 * torch.randn(weights.shape, generator=generator)
    return made


def test_the_flows_parts_keep_their_constraints(training):
    x = torch.tensor(X[:40, :3], requires_grad=True)
    jacobians = torch.func.vmap(torch.func.jacrev(lambda row: training.bijection(row[None])[0]))(x)
    assert torch.allclose(training.bijection.mapped(x, training.bijection.layers())[1], jacobians.logdet())
    assert torch.allclose(training.field(x).norm(dim=1), x.new_ones(40))
    assert torch.autograd.grad(training.critic(x).sum(), x)[0].norm(dim=1).max() <= 1 + 1e-12
    assert torch.allclose(Training(3, 3, 0, torch.Generator()).bijection(x), x)


@torch.no_grad()
def test_the_step_makes_the_natural_transport_optimal(training):
    x = torch.tensor(X[[*range(60), 0], :3])
    images, training.kappa = training.bijection(x), -30  # a first guess so long that it must be halved
    step, moved, _ = training.natural_step(x, images, training.bijection.layers())
    assert 0 < step < np.exp(10) * torch.pdist(images[:60]).min() / (4 * MOST_STRETCH)
    assert optimize.linear_sum_assignment(spatial.distance.cdist(images[:60], moved[:60]))[1].tolist() == [
        *range(60)
    ]


@torch.no_grad()
def test_kappa_is_the_running_mean_log_determinant(training):
    x = torch.tensor(X[:200, :3])
    for batch in x.split(50):
        training.objective(batch)
    expected = training.bijection.mapped(x, training.bijection.layers())[1].mean()
    assert training.kappa == pytest.approx(float(expected), abs=0.02)


@pytest.mark.slow
@pytest.mark.parametrize("dimension", [2, 3])
def test_the_flow_finds_normals(dimension):
    x, normals = sphere(dimension, extra=2, rows=2300)
    found = fit(x[:2000], method="flow")
    assert agreement(found.directions(x[2000:]), normals[2000:]) > 0.95
    assert agreement(found.field(x[2000:]), normals[2000:]) > 0.8
    assert found.feature_importances_[:dimension].min() > 3 * found.feature_importances_[dimension:].max()
