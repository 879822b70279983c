import numpy as np
import pytest
import torch
from fisherlab.geometry import InputError
from fisherlab.numeric import Pullback
from hypothesis import given, settings
from hypothesis import strategies as st
from networks import network, noise, perceptron, softmax_kl
from scipy.optimize import minimize
from torch import nn

METHODS = ("spectral", "two-step", "kl")


def pixels(*shape, seed=1):
    """Many of them sit on a bound, as an image's background does."""
    return (0.3 + 0.6 * noise(*shape, seed=seed)).clamp(0, 1)


@settings(max_examples=15)
@given(st.sampled_from(METHODS), st.floats(1e-3, 0.8), st.integers(0, 100))
def test_attacks_stay_inside_and_spend_the_budget_in_float32(method, epsilon, seed):
    model, x = perceptron(30, 4, seed).float(), pixels(5, 30, seed=seed).float()
    attacked = Pullback(model).attack(x, epsilon, method, (0, 1))
    lengths = (attacked.double() - x).norm(dim=1)
    assert attacked.dtype == x.dtype and attacked.min() >= 0 and attacked.max() <= 1
    assert lengths.max() <= epsilon * (1 + 1e-12)
    assert lengths.min() >= epsilon * (0.5 if method == "two-step" else 0.999)


@pytest.mark.parametrize("method", METHODS)
def test_the_reported_kl_meets_the_predicted_one_for_small_budgets(method):
    model, x = perceptron(6, 4), noise(4, 6)
    attacked = Pullback(model).attack(x, torch.tensor([1e-6, 1e-5, 1e-4, 1e-3]), method)
    torch.testing.assert_close(attacked.kl, attacked.predicted_kl, rtol=1e-2, atol=0)
    assert attacked.kl[3].item() == pytest.approx(softmax_kl(model(x[3]), model(attacked[3])).item())


def test_a_kink_shows_in_the_gap_between_them():
    attacked = Pullback(lambda x: 0.1 * x + 5 * (x - 0.5).relu()).attack(np.zeros((1, 1)), 1.0, "spectral")
    assert attacked[0, 0] == 1 and attacked.kl[0] > 100 * attacked.predicted_kl[0]


def test_the_kl_attack_reaches_the_maximum_on_a_circle():
    model, x = perceptron(2, 4), noise(8, 2)
    angles = torch.linspace(0, 2 * torch.pi, 2000).double()
    ring = x[:, None] + 0.4 * torch.stack([angles.cos(), angles.sin()], 1)
    clean = model(x).detach().log_softmax(1)[:, None]
    highest = (clean.exp() * (clean - model(ring).detach().log_softmax(2))).sum(2).amax(1)
    torch.testing.assert_close(Pullback(model).attack(x, 0.4).kl, highest, rtol=1e-3, atol=0)


@pytest.mark.parametrize("coupled", [False, True])
def test_a_linear_model_in_a_box_against_a_general_optimiser(coupled):
    weight, x = noise(12, seed=3), pixels(1, 12)
    h = noise(12, 12) @ noise(12, 12).T / 12 + 0.2 * torch.eye(12) if coupled else (1 + noise(12) ** 2).diag()
    offset = x[0] @ weight + 1
    net = Pullback(lambda z: z @ weight - offset, input_metric=h if coupled else h.diagonal())
    box, w, matrix = list(zip(-x[0].numpy(), 1 - x[0].numpy(), strict=True)), weight.numpy(), h.numpy()
    crossing = {"type": "ineq", "fun": lambda d: w @ d - 1}
    nearest = (
        minimize(lambda d: d @ matrix @ d, np.zeros(12), bounds=box, constraints=crossing, tol=1e-12).fun
        ** 0.5
    )
    assert net.smallest_attack(x, (0, 1)).epsilon.item() == pytest.approx(nearest, rel=5e-3)
    ball = {"type": "ineq", "fun": lambda d: 0.09 - d @ matrix @ d}
    ends = [
        minimize(lambda d, s=s: s * w @ d, np.zeros(12), bounds=box, constraints=ball, tol=1e-12).x
        for s in (1, -1)
    ]
    highest = max(softmax_kl(torch.tensor([0, -1.0]).double(), torch.tensor([0, w @ d - 1])) for d in ends)
    assert net.attack(x, 0.3, bounds=(0, 1)).kl.item() == pytest.approx(float(highest), rel=2e-3)


@pytest.mark.parametrize("solver", ["exact", "iterative"])
def test_the_smallest_attack_against_a_grid(solver):
    model, x = perceptron(2, 4, seed=2), noise(8, 2) / 2
    found = Pullback(model, solver=solver).smallest_attack(x)
    assert (model(found).argmax(1) != model(x).argmax(1)).all()
    torch.testing.assert_close((found - x).norm(dim=1), found.epsilon)
    grid = torch.cartesian_prod(*[torch.linspace(-3, 3, 500).double()] * 2)
    other = model(grid).argmax(1) != model(x).argmax(1)[:, None]
    torch.testing.assert_close(
        found.epsilon, torch.cdist(x, grid).where(other, torch.inf).amin(1), rtol=0.03, atol=0.012
    )


def test_no_attack_is_claimed_where_there_is_none():
    found = Pullback(lambda z: z.sum(1) + 5).smallest_attack(pixels(2, 3), (0, 1))
    assert found.epsilon.isinf().all() and torch.equal(found, pixels(2, 3))


def test_a_saturated_float32_softmax_is_still_attacked():
    model, x = network(nn.Linear(5, 3)).float(), noise(3, 5).float()
    model[0].bias.data = torch.tensor([300.0, 0, 0])
    attacked = Pullback(model).attack(x.double(), 1.0)
    assert (attacked.kl > attacked.predicted_kl).all() and (attacked.predicted_kl > 0).all()
    assert Pullback(model).smallest_attack(x).epsilon.isfinite().all()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0.1, "kl", (0, 1)), "Input 0 lies outside the bounds"),
        ((0.1, "kl", 1), r"must be \(low, high\)"),
        ((0.1, "kl", (np.zeros(7), 9)), "broadcasts to"),
        ((-0.1,), "at least 0"),
        (([0.1, 0.2, 0.3],), "one for each input"),
        ((0.1, "pgd"), "choose from"),
    ],
)
def test_bad_attacks(arguments, message):
    with pytest.raises(InputError, match=message):
        Pullback(perceptron(3, 4)).attack(noise(2, 3) - 3, *arguments)
