"""What the maps and strips draw. The examples draw the rest."""

import numpy as np
import pytest
import torch
from fisherlab.geometry import InputError
from fisherlab.numeric import Pullback
from fisherlab.plots.foliations import plane_map
from fisherlab.plots.strips import image_strips
from matplotlib.contour import ContourSet

BOX = [(-1, 1), (-1, 1)]


def test_the_leaves_of_the_radius_are_circles():
    (axes,) = plane_map(Pullback(lambda p: p.norm(dim=1) - 0.5), BOX, "leaves").axes
    boundary, leaves = (c for c in axes.collections if isinstance(c, ContourSet))
    assert np.allclose(np.linalg.norm(boundary.get_paths()[0].vertices, axis=1), 0.5, atol=1e-3)
    assert all(np.ptp(np.linalg.norm(leaf.vertices, axis=1)) < 2e-3 for leaf in leaves.get_paths())


def test_at_rank_two_ellipses_are_long_and_curves_run_where_they_should():
    curves, ellipses = plane_map(
        Pullback(lambda p: p * torch.tensor([3, 1]), "euclidean"), BOX, ["leaves", "ellipses"]
    ).axes
    assert all(
        np.ptp(line[:, 0]) < 1e-6 < np.ptp(line[:, 1]) for line in curves.collections[0].get_segments()
    )
    width, height = np.ptp(ellipses.collections[0].get_paths()[0].vertices, axis=0)
    assert width / height == pytest.approx(3, rel=1e-2)


def test_strips_are_spaced_by_length():
    path = torch.tensor([0, 0.1, 0.2, 0.5, 1, 1, 1, 1])[None, :, None, None, None].expand(1, 8, 1, 6, 6)
    figure = image_strips(path, path[:, -1], count=3)
    assert [axes.images[0].get_array().mean() for axes in figure.axes] == [0, 0.5, 1, 1]
    with pytest.raises(InputError, match="image shape"):
        image_strips(np.zeros((1, 5, 2)))
    with pytest.raises(InputError, match="limits has shape"):
        plane_map(Pullback(torch.nn.Linear(3, 2)), [*BOX, (0, 1)])
