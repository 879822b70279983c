"""Each argument of each public function is spoilt in turn. The call must work, or raise a deliberate error."""

import warnings

import numpy as np
import pytest
import torch
from fisherlab.geometry import FisherlabError
from public_calls import array_calls, formula_calls, plot_calls

pytestmark = pytest.mark.slow


def spoilt(good):
    yield from (None, "nonsense(", object(), [], float("nan"), -3)
    if isinstance(good, np.ndarray | torch.Tensor):
        a, first = np.array(good, float), np.arange(np.prod(good.shape)).reshape(good.shape) == 0
        arrays = [
            a[:0],
            np.where(first, np.nan, a),
            np.where(first, np.inf, a),
            a * 1j,
            a * 1e300,
            a[..., None, None],
        ]
        arrays += [np.concatenate([a, a[..., :1]], -1), np.concatenate([a, a[:1]])]
        yield from map(torch.from_numpy if isinstance(good, torch.Tensor) else np.array, arrays)
    elif isinstance(good, int | float):
        yield from (10**9, 1.5, float("inf"), 0)
    elif isinstance(good, str):
        yield from ("", "x+" * 6000 + "x", "undeclared")
    elif isinstance(good, dict):
        yield from ({}, {1: None}, dict.fromkeys(good))
    elif isinstance(good, list | tuple):
        yield from (list(good) * 2, [None] * len(good))


@pytest.mark.parametrize(
    "calls",
    [formula_calls, lambda: array_calls(3), lambda: plot_calls(6)],
    ids=["formulas", "arrays", "plots"],
)
def test_bad_arguments_get_deliberate_errors(calls):
    accidents = []
    for name, (function, *arguments) in calls().items():
        function(*arguments)
        # An estimator raises scikit-learn's own errors, as its checks demand.
        deliberate = (ValueError, TypeError) if name.startswith("InWaMaDi") else FisherlabError
        for i, good in enumerate(arguments):
            for bad in spoilt(good):
                try:
                    with warnings.catch_warnings(action="ignore"):
                        function(*arguments[:i], bad, *arguments[i + 1 :])
                except deliberate:
                    pass
                except Exception as error:
                    accidents.append(f"{name}, argument {i} = {bad!r:.40}: {error!r:.80}")
    assert not accidents, "\n".join(accidents)
