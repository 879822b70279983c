import numpy as np
import pytest
import torch
from fisherlab.geometry import InputError
from fisherlab.numeric import InWaMaDi, Pullback
from fisherlab.numeric.importance.estimator import NoStructureWarning
from fisherlab.numeric.importance.images.layout import flattened_layout
from sklearn.datasets import load_sample_images
from sklearn.metrics import roc_auc_score

COUNT, SIDE = 120, 20
PHOTOS = np.array(load_sample_images().images)


def backgrounds(kind, rng, count=COUNT, side=SIDE):
    if kind == "noise":
        return rng.random((count, side, side, 3))
    corners = rng.integers([2, 390, 600], size=(count, 3))
    return np.array([PHOTOS[i, top : top + side, left : left + side] for i, top, left in corners]) / 255


def rings(kind, shade=0.9, centre=9.5):
    """Colour images (count, height, width, 3) of a ring that wanders and changes size, and its pixels."""
    rng = np.random.default_rng(0)
    at = np.moveaxis(np.indices((SIDE, SIDE)), 0, 2) - rng.normal(centre, 1, (COUNT, 1, 1, 2))
    masks = abs(np.linalg.norm(at, axis=3) - rng.uniform(3, 5, (COUNT, 1, 1))) < 1.5
    return np.where(
        masks[..., None], rng.normal(shade, 0.03, (COUNT, 1, 1, 3)), backgrounds(kind, rng)
    ), masks


def auroc(masks, scores):
    return np.mean([roc_auc_score(m.ravel(), s.ravel()) for m, s in zip(masks[:15], scores, strict=False)])


def fit(x, **options):
    return InWaMaDi(random_state=0, **options).fit(x)


@pytest.fixture(scope="module")
def grey():
    images, masks = rings("photographs")
    return fit(images.mean(axis=3)), images.mean(axis=3), masks


@pytest.mark.parametrize("kind", ["noise", "photographs"])
@pytest.mark.parametrize(("shade", "centre"), [(0.9, 9.5), (0.1, 9.5), (0.5, 4)])
def test_the_object_is_foreground_whatever_its_shade_and_place(kind, shade, centre):
    images, masks = rings(kind, shade, centre)
    images = images[..., 0]
    found = auroc(masks, fit(images[15:]).importances(images[:15]))
    assert found > max(0.94, auroc(masks, [masks.mean(axis=0)] * 15))


def test_layouts_and_scales_agree(grey):
    found, images, _ = grey
    assert np.allclose(
        fit(255 * images.reshape(COUNT, -1)).feature_importances_, found.feature_importances_, atol=1e-5
    )
    last, masks = rings("photographs")
    first = np.moveaxis(last, 3, 1)
    by_last, by_first = fit(last).importances(last), fit(first).importances(first)
    assert np.allclose(np.moveaxis(by_last, 3, 1), by_first, atol=1e-5)
    assert auroc(masks, by_last[..., 0]) > 0.95
    assert [flattened_layout(x.reshape(COUNT, -1)).shape for x in (last, first)] == [(20, 20, 3), (3, 20, 20)]


def test_wide_tables_are_not_taken_for_images():
    rng = np.random.default_rng(0)
    assert flattened_layout(rng.normal(size=(200, 3)) @ rng.normal(size=(3, 768))) is None
    assert flattened_layout(rng.normal(size=(200, 256)).cumsum(axis=1)) is None


@pytest.mark.parametrize("kind", ["noise", "photographs"])
def test_backgrounds_alone_have_no_foreground(kind):
    images = backgrounds(kind, np.random.default_rng(0), count=400)
    with pytest.warns(NoStructureWarning):
        assert not fit(images).foreground(images[:3]).any()


def test_a_horizon_is_refused():
    images = 0.3 * backgrounds("photographs", np.random.default_rng(0))
    images[:, : SIDE // 2] += 0.6
    with pytest.raises(InputError, match="cannot be told from background"):
        fit(images)


def test_refusals(grey):
    found, images, _ = grey
    for work, message in (
        (lambda: fit(images[:10]), "at least 20"),
        (lambda: fit(images[:, :4]), "not images"),
        (lambda: fit(images[:, :16].reshape(COUNT, -1)), r"flattened images of shape \(16, 20\)"),
        (lambda: fit(images, method="flow"), "mixture"),
        (lambda: found.importances(images.reshape(COUNT, 10, 40)), "same layout"),
        (lambda: found.field(images), "flow"),
    ):
        with pytest.raises(InputError, match=message):
            work()


def test_attacks_keep_to_the_background_or_the_object(grey):
    found, images, masks = grey
    weights = torch.ones(SIDE**2, 1, dtype=torch.float64) / 400
    for metric, low, high in ((found.metric_, 0, 0.02), (found.metric_.inverse(), 0.5, 1)):
        net = Pullback(lambda x: x.flatten(1) @ weights, input_metric=metric)
        energy = (net.attack(images[:4], 0.01) - images[:4]) ** 2
        assert low <= energy[masks[:4]].sum() / energy.sum() <= high
        assert np.isfinite(net.rotation_rate(images[:2])).all()


def test_the_diagonal_is_twice_differentiable(grey):
    found, images, _ = grey
    rows = images[:1].reshape(1, -1)
    points = torch.tensor(rows, requires_grad=True)
    assert np.allclose(
        found.metric_.metric_matrix(rows)[0], np.diag(found.metric_.metric_diagonal(points)[0].detach())
    )
    assert torch.autograd.gradgradcheck(found.metric_.metric_diagonal, points, eps=1e-7, fast_mode=True)
    assert np.allclose(np.linalg.norm(found.directions(rows)), 1)
