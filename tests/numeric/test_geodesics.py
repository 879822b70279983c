import numpy as np
import pytest
import torch
from fisherlab.geometry import AccuracyError, Connection, InputError, Metric
from fisherlab.numeric import compile_connection, compile_metric
from helpers import REAL, by_quadrature, compiled, family
from hypothesis import given
from hypothesis import strategies as st
from reference import DISTANCES

ANGLES = {"t": "(0, pi)", "phi": "circle"}
SPHERE = compile_metric(Metric("[[4, 0], [0, 4sin(t)^2]]", ANGLES))


def normal_distance(a, b):
    a, b = np.asarray(a, float).T, np.asarray(b, float).T
    return 8**0.5 * np.arcsinh(np.sqrt(((a[0] - b[0]) ** 2 / 2 + (a[1] - b[1]) ** 2) / (4 * a[1] * b[1])))


def inner(metric, u, v, point):
    return np.einsum("...i,...ij,...j", u, metric.metric_matrix(point), v)


@pytest.mark.parametrize("name", DISTANCES)
def test_reference_distances(name):
    table = np.array(DISTANCES[name])
    assert compiled(name).dist(table[:, :2], table[:, 2:4]) == pytest.approx(table[:, 4], rel=1e-8)


@pytest.mark.parametrize(
    ("name", "expected"),
    [("laplace", 0.96242365011921), ("cauchy", 0.6805362893736), ("logistic", 0.91637183767183)],
)
def test_location_scale_distances(name, expected):
    assert compiled(name).dist([0, 1], [1, 2]) == pytest.approx(expected, rel=1e-9)


@given(st.floats(-100, 100), st.floats(-3, 3), st.floats(-3, 3))
def test_normal_distances(mean, first, second):
    a, b = [1.5, 10**first], [mean, 10**second]
    assert compiled("normal").dist(a, b) == pytest.approx(normal_distance(a, b), rel=1e-8, abs=0)


def test_a_metric_of_integrals():
    numeric = by_quadrature(family("normal"))
    assert numeric.dist([0, 1], [1, 2]) == pytest.approx(1.1893809314064, rel=1e-8)
    assert numeric.exp(numeric.log([1, 2], [0, 1]), [0, 1]) == pytest.approx([1, 2], rel=1e-7)


@pytest.mark.parametrize(
    ("name", "a", "b"),
    [
        ("gamma", [0.7, 3], [5, 0.4]),
        ("kumaraswamy", [2, 0.5], [1, 5]),
        ("student_t", [0, 1, 2], [3, 2, 9]),
        ("von_mises", [3, 2], [-2.5, 4]),
        ("geometric", [0.01], [0.99]),
        ("categorical(4)", [0.1, 0.2, 0.3], [0.6, 0.1, 0.25]),
        ("multivariate_normal(2)", [0, 0, 1, 0, 1], [1, 2, 2, 0.5, 3]),
    ],
)
def test_the_operations_agree(name, a, b):
    m = compiled(name)
    v, length = m.log(b, a), m.dist(a, b)
    assert inner(m, v, v, a) == pytest.approx(length**2, rel=1e-8)
    assert m.exp(v, a) == pytest.approx(b, rel=1e-6)
    assert m.parallel_transport(v, a, end_point=b) == pytest.approx(-m.log(a, b), rel=1e-6, abs=1e-7)
    w = np.arange(1.0, len(a) + 1)
    moved = m.parallel_transport(w, a, end_point=b)
    assert inner(m, moved, moved, b) == pytest.approx(inner(m, w, w, a), rel=1e-6)
    times = np.linspace(0, 1, 5)
    path = m.geodesic(a, b)(times)
    assert m.dist(a, path) == pytest.approx(times * length, abs=1e-6)
    assert m.geodesic(a, initial_tangent_vec=v)(times) == pytest.approx(path, rel=1e-6, abs=1e-7)


def test_closed_forms_agree_with_the_solver():
    disguised = compile_metric(Metric("[[4, 0], [0, 4sin(t)^2]]", {"t": "(0, 3.14)", "phi": "circle"}))
    a, b, w = [[1, 3], [0.4, -1]], [[2, -2.5], [1.5, 0]], [0.3, -1]
    assert SPHERE._sphere
    assert not disguised._sphere
    for work in (
        lambda m: m.dist(a, b),
        lambda m: m.log(b, a),
        lambda m: m.exp(w, a),
        lambda m: m.parallel_transport(w, a, end_point=b),
    ):
        assert work(SPHERE) == pytest.approx(work(disguised), rel=1e-6)
    assert SPHERE.dist([0.1, 0], [0.1, np.pi]) == pytest.approx(0.4)
    p, q = np.array([0.2, 0.3, 0.5]), np.array([0.5, 0.1, 0.4])
    assert compiled("categorical(3)").dist(p[:2], q[:2]) == pytest.approx(2 * np.arccos(np.sqrt(p * q).sum()))


def test_the_shorter_way_round_may_be_the_longer_angle():
    lopsided = compile_metric(Metric("[[(1.05 + cos(a))^2]]", {"a": "circle"}))
    assert lopsided.dist([-1.2], [1.2]) == pytest.approx(1.05 * (2 * np.pi - 2.4) - 2 * np.sin(1.2))


def test_a_saddle_of_the_length_is_left():
    # Straight over the bump is a geodesic by symmetry, but round it is shorter.
    bump = compile_metric(
        Metric("[[1 + 9exp(-x^2 - y^2), 0], [0, 1 + 9exp(-x^2 - y^2)]]", {"x": REAL, "y": REAL})
    )
    assert bump.dist([-3, 0], [3, 0]) == pytest.approx(bump.dist([-3, 1e-9], [3, 0.0]), rel=1e-8)
    assert abs(bump.geodesic([-3, 0], [3, 0])(0.5)[1]) > 1


def test_leaving_the_domain():
    with pytest.raises(AccuracyError, match=r"t = 0\.666667"):
        compiled("poisson").exp([-3], [1])
    with pytest.raises(AccuracyError, match=r"t = 0\.785398"):
        compiled("bernoulli").exp([1], [0.5])
    kept = compiled("poisson").exp([[-3], [-1]], [1], on_failure="nan")
    assert kept.ravel() == pytest.approx([np.nan, 0.25], nan_ok=True)


def test_a_pair_without_a_geodesic_is_no_number():
    # In this cone's flat chart, the straight line between the first pair passes through the apex.
    cone = compile_metric(Metric("[[1, 0], [0, r^2]]", {"r": "(0, oo)", "a": REAL}))
    ends = [[1, 4], [1, 1]]
    with pytest.raises(AccuracyError, match=r"No geodesic.*a = 4.*row 0"):
        cone.dist([1, 0], ends)
    start = torch.tensor([1.0, 0], dtype=torch.float64, requires_grad=True)
    lengths = cone.dist(start, ends, on_failure="nan")
    assert lengths.tolist() == pytest.approx([np.nan, 2 * np.sin(0.5)], nan_ok=True)
    assert torch.autograd.grad(lengths[1], start)[0].tolist() == pytest.approx([np.sin(0.5), -np.cos(0.5)])
    assert np.isnan(cone.log(ends[0], [1, 0], on_failure="nan")).all()


@pytest.mark.parametrize("name", ["beta", "categorical(3)"])
def test_gradients(name):
    m = compiled(name)
    a, b = (torch.tensor(p, dtype=torch.float64, requires_grad=True) for p in ([[0.2, 0.5]], [0.4, 0.3]))
    for function in (m.dist, m.log, lambda a, b: m.exp((b - a) / 4, a)):
        assert torch.autograd.gradcheck(function, (a, b), eps=1e-5, atol=1e-7, rtol=1e-5)
    assert torch.autograd.grad(m.squared_dist(b, b.detach()), b)[0].tolist() == [0, 0]
    assert torch.autograd.grad(m.dist(b, b.detach()), b)[0].tolist() == [0, 0]


def test_the_geodesic_loss_trains_a_network():
    torch.manual_seed(0)
    m, layer, x = compiled("gamma"), torch.nn.Linear(1, 2), torch.linspace(-1, 1, 16)[:, None]
    target = torch.cat([(1 + x).exp(), (-x / 2).exp()], dim=1)
    optimiser = torch.optim.LBFGS(layer.parameters(), line_search_fn="strong_wolfe")

    def loss():
        optimiser.zero_grad()
        value = m.squared_dist(target, m.from_unconstrained(layer(x))).mean() / 2
        value.backward()
        return value

    optimiser.step(loss)
    assert layer.weight.ravel().tolist() == pytest.approx([1, -0.5], abs=1e-2)


def test_pairwise_distances_and_the_mean():
    points = np.random.default_rng(0).uniform([-8, 0.2], [8, 2], (7, 2))
    m = compiled("normal")
    assert m.dist_pairwise(points) == pytest.approx(
        np.array([normal_distance(p, points) for p in points]), rel=1e-8
    )
    mean = m.frechet_mean(points)
    cost = lambda p: (normal_distance(p, points) ** 2).sum()  # noqa: E731
    assert [(cost(mean + h) - cost(mean - h)) / 2e-5 for h in 1e-5 * np.eye(2)] == pytest.approx(
        [0, 0], abs=1e-5
    )
    assert SPHERE.frechet_mean([[np.pi / 2, 3], [np.pi / 2, -2.9]], [1, 1]) == pytest.approx(
        [np.pi / 2, 0.05 - np.pi]
    )
    assert m.geodesic(points[:3], points[3:6])(np.linspace(0, 1, 4)).shape == (3, 4, 2)
    assert m.dist(np.ones((0, 2)), [0, 1]).shape == (0,)


def test_alpha_connections():
    gamma, point, velocity = family("gamma"), np.array([2.0, 1.5]), np.array([0.5, -0.3])
    k, theta = compile_connection(gamma.connection(1)).exp(velocity, point)
    assert [k, 1 / theta] == pytest.approx([2.5, 1 / 1.5 + 0.3 / 1.5**2], rel=1e-9)
    # With torsion, the order of the lower indices matters.
    twisted = compile_connection(Connection("[[[0, 0], [0, 0]], [[0, 1], [0, 0]]]", {"x": REAL, "y": REAL}))
    assert twisted.parallel_transport([0, 1], [0, 0], [1, 0]) == pytest.approx([0, np.exp(-1)])
    counts = compile_connection(family("negative_binomial").connection(-1))
    r, p = counts.exp([0.1, 0.02], [2, 0.5])
    assert r * (1 - p) / p == pytest.approx(2 + 0.1 - 2 * 0.02 / 0.25, rel=1e-8)


def test_bad_input():
    m = compiled("gamma")
    for call, message in [
        (lambda: m.dist([1, 1], [1, -1]), "outside its range"),
        (lambda: m.exp([np.nan, 0], [1, 1]), "finite components"),
        (lambda: m.log(np.ones((2, 2)), np.ones((3, 2))), "do not match"),
        (lambda: m.dist([1, 1], [2, 1], on_failure="skip"), "on_failure"),
        (lambda: m.geodesic([1, 1]), "either"),
        (lambda: m.frechet_mean([[1, 1]], [0]), "weights"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
