"""Leaves, curves, charts, lengths, transport and geodesics, against exact cases."""

import math

import numpy as np
import pytest
import torch
from fisherlab.geometry import AccuracyError, InputError
from fisherlab.numeric import Pullback
from helpers import compiled
from networks import network, noise, perceptron
from torch import nn
from torch.testing import assert_close


def points(*rows):
    return torch.tensor(rows, dtype=torch.float64)


def radius(p):
    return p.norm(dim=1)


@pytest.mark.parametrize("steps", [1, 7, 50])
def test_a_circle_is_walked_to_its_nearest_point(steps):
    x, y = points([2, 0], [0, 1], [1, 0]), points([-3, 1], [0.1, -0.2], [1, 0])
    path = Pullback(radius).leaf(x, toward=y, steps=steps)
    assert path.shape == (3, steps + 1, 2) and torch.equal(path[:, 0], x)
    assert_close(path.norm(dim=2), radius(x)[:, None].expand(-1, steps + 1), atol=2e-7, rtol=0)
    assert_close(path[:, -1], y * (radius(x) / radius(y))[:, None], atol=2e-3, rtol=0)
    assert (path.drift < 1e-7).all() and path.progress[2] == 1


def test_a_linear_leaf_ends_at_the_projection_in_h():
    a, h, (x, y) = noise(2, 5), noise(5, 5, seed=2), noise(2, 1, 5, seed=3)
    h = h @ h.T + torch.eye(5)
    path = Pullback(lambda p: p @ a.T, "euclidean", input_metric=h).leaf(x.numpy(), y[0].numpy())
    raised = h.inverse() @ a.T
    assert isinstance(path, np.ndarray)
    assert np.allclose(path[0, -1], y[0] - raised @ (a @ raised).inverse() @ a @ (y - x)[0], atol=1e-5)


def test_a_class_that_is_ruled_out_does_not_drift():
    model, x = perceptron(3, 3), noise(2, 3)
    path = Pullback(lambda p: model(p) + points(0, 0, -math.inf)).leaf(x, -x)
    assert (path.drift < 1e-7).all() and (path.progress > 0.01).all()


def test_a_leaf_keeps_to_bounds():
    net, x, y = Pullback(lambda p: p.sum(dim=1)), points([0.2, 0.3, 0.5]), points([1, 1, 0])
    assert_close(net.leaf(x, y)[0, -1], points(2, 2, -1) / 3, atol=1e-4, rtol=0)
    path = net.leaf(x, y, bounds=(0, 1))
    assert path.min() >= 0
    assert_close(path[0, -1], points(0.5, 0.5, 0), atol=1e-3, rtol=0)
    with pytest.raises(InputError, match="outside the bounds"):
        net.leaf(x, y, bounds=(0.25, 1))


def test_leaves_cross_kinks_and_stay_on_spheres():
    diamond = Pullback(lambda p: p.abs().sum(dim=1)).leaf(points([0.8, 0.2]), points([-1, 1.4]))
    assert_close(diamond[0, -1], points(-0.3, 0.7), atol=1e-3, rtol=0)
    height = Pullback(lambda p: p[:, 2], input_metric="sphere")
    path = height.leaf(points([0.6, 0, 0.8]), points([0, 1, 0]))[0]
    assert_close(path[-1], points(0, 0.6, 0.8), atol=1e-3, rtol=0)
    assert_close(radius(path), torch.ones(51).double())
    with pytest.raises(InputError, match="different radii"):
        height.leaf(points([0.6, 0, 0.8]), points([0, 2, 0]))


@pytest.mark.parametrize("activation", [nn.Tanh, nn.ReLU])
@pytest.mark.parametrize("layer", [None, "1"])
def test_leaves_of_a_float32_network_keep_its_logits(activation, layer):
    model = network(
        nn.Linear(20, 30), activation(), nn.Linear(30, 30), activation(), nn.Linear(30, 4)
    ).float()
    x, y = noise(2, 6, 20).float() / 2
    path = Pullback(model, layer=layer).leaf(x, y, 10)
    logits = (model[2:] if layer else model)(path).detach()
    logits = logits - logits.mean(dim=2, keepdim=True)
    assert (logits - logits[:, :1]).abs().max() < 3e-4 and path.progress.mean() > 0.4


def test_singular_curves_follow_their_field():
    # The polar angle's direction goes round a circle, through every change of its largest component.
    net = Pullback(lambda p: p / radius(p)[:, None], "euclidean")
    curve = net.singular_curve(points([2, 0], [2, 0]), [4 * math.pi, -math.pi], steps=8)
    angles = points(2 * math.pi, -math.pi / 2)[:, None] * torch.arange(9) / 8
    assert_close(curve, 2 * torch.stack([angles.cos(), angles.sin()], dim=2), atol=1e-5, rtol=0)
    assert not curve.stopped.any()


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_singular_curves_stop_where_eigenvalues_meet(dtype):
    net = Pullback(lambda p: torch.stack([p[:, 0] ** 2 / 2, p[:, 1]], dim=1), "euclidean")
    curve = net.singular_curve(points([3, 0], [1, 0]).to(dtype), -5)
    assert curve.stopped.all()
    assert np.allclose(curve.length, [-2, 0], atol=1e-2) and np.allclose(curve[:, -1], [1, 0], atol=1e-2)
    through_zero = net.singular_curve(points([0.5, 0]).to(dtype), -1, index=1)
    assert through_zero.stopped.all() and abs(through_zero.length + 0.5) < 1e-2
    with pytest.raises(InputError, match="at most 2"):
        net.singular_curve(points([3, 0]), 1, index=2)


def test_a_chart_of_polar_coordinates():
    net = Pullback(lambda p: torch.cat([5 * radius(p)[:, None], p / radius(p)[:, None]], dim=1), "euclidean")
    chart, t = net.chart(points([2, 0])), points([1, 2.5])
    wanted = 3 * points([math.cos(2.5 / 3), math.sin(2.5 / 3)])
    assert_close(chart.directions[0], torch.eye(2).double())
    assert_close(chart.point(t), wanted, atol=1e-5, rtol=0)
    assert_close(chart.coordinates(wanted), t, atol=1e-5, rtol=0)
    with pytest.raises(AccuracyError, match="eigenvalues cross"):
        chart.point([[-1.9, 0]])


def test_fisher_lengths():
    # A Bernoulli goes from 0 to 1 in π, however sharp the boundary.
    for gain in (3, 500):
        path = points([[-10, 0], [0.3, 5], [20, 1]])
        assert_close(
            Pullback(lambda p, gain=gain: gain * p[:, 0]).length(path), points(math.pi), atol=1e-5, rtol=0
        )
    there_and_back = Pullback(lambda p: p**2, "euclidean").length(np.array([[[-1.0], [2.0]]]))
    assert np.allclose(there_and_back, 5)
    equator = points([[1, 0, 0], [0, 1, 0], [-0.6, 0.8, 0]])
    assert_close(
        Pullback(lambda p: p, "euclidean", input_metric="sphere").length(equator), points(math.acos(-0.6))
    )
    assert Pullback(lambda p: 3 * p[:, 0] + p[:, 1]).length(torch.tensor([[[0, 0], [0.1, -0.3]]])) < 1e-6


def test_a_layers_path_takes_the_inputs():
    model, x = perceptron(3, 4), noise(2, 3)
    path, net = noise(2, 3, 7), Pullback(model, layer="0")
    assert_close(net.length(path, inputs=x), Pullback(model[1:]).length(path))
    with pytest.raises(InputError, match="inputs="):
        net.length(path)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("power", [2, 3])
def test_rank_drops_are_found_between_samples(power, dtype):
    net = Pullback(lambda p: torch.stack([p[:, 0], p[:, 1] ** power], dim=1), "euclidean")
    path = points([[0, -1], [1, 2.1]], [[0, 0.01], [1, 2]], [[0, -0.01], [0, 1.27]], [[0, 1], [0, -0.003]])
    found = net.rank_drop(path.to(dtype))
    assert found.rank.tolist() == [2] * 4 and found.drops.tolist() == [True, False, True, True]
    assert np.allclose(found.time, [1 / 3.1, np.nan, 1 / 128, 1 / 1.003], atol=1e-3, equal_nan=True)
    with pytest.raises(InputError, match=r"rank drops below 2 at time 0\.32"):
        net.transport(path[:, 0], path)


def test_a_near_miss_is_no_rank_drop():
    product = Pullback(lambda p: p[:, 0] * p[:, 1])
    found = product.rank_drop(points([[-1, 1e-4], [2, 1e-4]], [[-1, -1], [2, 2]]))
    assert found.drops.tolist() == [False, True] and found.point[1].norm() < 1e-6


def test_transport_is_levi_civitas_for_a_decoder():
    normal = compiled("normal")
    start, velocity, v = points([0, 1], [1, 0.5], [0.3, -0.7])
    path = normal.geodesic(start, initial_tangent_vec=velocity)(torch.linspace(0, 1, 25).double())
    found = Pullback(lambda p: p, normal).transport(v[None], path[None])[0, -1]
    assert_close(found, normal.parallel_transport(v, start, velocity), atol=1e-3, rtol=0)


def test_transport_round_an_octant_turns_a_quarter():
    path = points([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 0, 0]])
    net = Pullback(lambda p: p[:, 0], input_metric="sphere")
    assert_close(
        net.transport(points([0, 1, 0]), path, "levi-civita")[:, -1], points([0, 0, 1]), atol=1e-6, rtol=0
    )


@pytest.mark.parametrize("kind", ["torsion-free", "with-torsion"])
def test_transport_keeps_the_pulled_back_metric(kind):
    net, path, v = Pullback(perceptron(5, 3)), noise(2, 3, 5) / 4, noise(2, 3, 5, seed=2)
    carried = net.transport(v, path, kind)
    first, last = (carried[:, i] @ net.metric_matrix(path[:, i]) @ carried[:, i].mT for i in (0, -1))
    assert_close(last, first, rtol=1e-5, atol=1e-6)
    assert_close(net.transport(v, path, "flat")[:, -1], v)


def test_transport_across_a_kink_is_refused():
    net, path = Pullback(lambda p: p + p.relu(), "euclidean"), points([[-1], [1.3]], [[1], [2]])
    with pytest.raises(AccuracyError, match="smooth model"):
        net.transport(path[:, 0], path)
    assert net.transport(path[:, 0], path, on_failure="nan")[:, -1, 0].isnan().tolist() == [True, False]


def test_latent_geodesics_have_the_normal_familys_distance():
    def decoder(p):
        return torch.stack([p[:, 0] + p[:, 1], p[:, 1].exp()], dim=1)

    net, ends = Pullback(decoder, compiled("normal")), points([0, 0], [1 - math.log(2), math.log(2)])
    path = net.geodesic(ends[:1], ends[1:], 4, tolerance=1e-12)
    assert_close(path.length, points(1.1893809314064))
    wanted = compiled("normal").geodesic(*decoder(ends))(torch.linspace(0, 1, 5).double())
    assert_close(decoder(path[0]), wanted, atol=1e-6, rtol=0)


def test_a_geodesic_bends_at_a_kink():
    # Unfolded, the decoder's image is a plane, in which the way is straight.
    net, ends = Pullback(lambda p: p + p.relu() * torch.tensor([2, 0]), "euclidean"), points([-1, 0], [1, 3])
    path = net.geodesic(ends[:1], ends[1:], 4)
    assert not path.smooth and 5 <= path.length < 5.005
    assert_close(path[0, 1], points(0, 0.75), atol=1e-2, rtol=0)


def test_geodesics_at_an_autoencoders_latent_layer():
    model, (x, y) = (
        nn.Sequential(perceptron(6, 2), perceptron(2, 6, seed=1)).float(),
        noise(2, 2, 6).float() / 6,
    )
    path = Pullback(model, "bernoulli_logits", layer="0").geodesic(x, y)
    decoder = Pullback(model[1], "bernoulli_logits")
    assert_close(path.length, decoder.length(path), rtol=2e-3, atol=0)
    assert (path.length < decoder.length(path[:, [0, -1]])).all()
    with pytest.raises(InputError, match="singular"):
        Pullback(model, "bernoulli_logits").geodesic(x, y)


@pytest.mark.slow
def test_the_demos_network():
    from fisherlab.cli.networks import demonstration, digits

    images, labels = map(torch.from_numpy, demonstration.mnist())
    model = digits.train(images[1000:], labels[1000:], 3)
    x, y = images[:8], torch.stack([images[8:][labels[8:] != label][i] for i, label in enumerate(labels[:8])])
    path = Pullback(model).leaf(x, toward=y)
    logits = model(path.flatten(0, 1)).detach().unflatten(0, (8, 51))
    logits = logits - logits.mean(dim=2, keepdim=True)
    assert (logits - logits[:, :1]).abs().max() < 1e-3
    assert ((path[:, -1] - y).flatten(1).norm(dim=1) / (x - y).flatten(1).norm(dim=1)).mean() < 0.4

    model, x, y = model.double().requires_grad_(False), x[:1].double(), y[:1].double()
    net, (z, v) = Pullback(model), noise(2, *x.shape)

    def squared_length(point, vector):
        logits, change = torch.func.jvp(model, (point,), (vector,))
        p = logits.softmax(1)
        return (p * (change - (p * change).sum()) ** 2).sum()

    bundle = net.bundle(x)
    for kind, low, high in (("torsion-free", 0, 1e-8), ("with-torsion", 0, 1e-8), ("flat", 0.5, 1.01)):
        assert low <= bundle.gauge_residual(z, v, kind).relative < high
        # Along Z, with X moving in parallel, by forward mode alone.
        moving, fixed = (torch.func.jvp(squared_length, (x, v), (z, rate))[1] for rate in (-bundle.connection(z, v, kind), 0 * v))  # fmt: skip
        assert low <= abs(moving / fixed) < high
    carried = net.transport(v, torch.stack([x, y], dim=1))[:, -1]
    assert abs(squared_length(y, carried) / squared_length(x, v) - 1) < 1e-5
