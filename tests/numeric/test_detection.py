import numpy as np
import pytest
from fisherlab.numeric.detection import auroc, finding, predicting
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

values = st.lists(st.integers(0, 5), min_size=1, max_size=12)


@given(values, values)
def test_auroc_counts_pairs(positive, negative):
    wins = np.sign(np.subtract.outer(positive, negative)).mean() / 2 + 0.5
    marks = [True] * len(positive) + [False] * (len(negative) + 1)
    assert auroc([*positive, *negative, np.nan], marks) == pytest.approx(wins)


def test_scores_and_paired_intervals_against_scipy():
    generator = np.random.default_rng(0)
    target = generator.normal(size=400)
    indicators = {
        name: (target + size * generator.normal(size=400)).round(1)
        for name, size in (("sharp", 0.5), ("entropy", 2))
    }
    found = predicting(indicators, target)["sharp"]
    assert found["spearman"] == pytest.approx(stats.spearmanr(indicators["sharp"], target).statistic)

    def lead(a, b, c):
        return stats.spearmanr(a, c).statistic - stats.spearmanr(b, c).statistic

    interval = stats.bootstrap(
        (*indicators.values(), target), lead, paired=True, n_resamples=500, method="percentile", rng=generator
    ).confidence_interval
    assert found["lead"]["entropy"][1:] == pytest.approx(interval, abs=0.02)
    assert finding(indicators, target > 1)["sharp"]["auroc"] == pytest.approx(
        auroc(indicators["sharp"], target > 1)
    )
    assert finding(indicators, target > 99) == {}
