import numpy as np
import pytest
from fisherlab.numeric.detection import auroc
from hypothesis import given
from hypothesis import strategies as st

values = st.lists(st.integers(0, 5), min_size=1, max_size=12)


@given(values, values)
def test_auroc_counts_pairs(positive, negative):
    wins = np.sign(np.subtract.outer(positive, negative)).mean() / 2 + 0.5
    marks = [True] * len(positive) + [False] * (len(negative) + 1)
    assert auroc([*positive, *negative, np.nan], marks) == pytest.approx(wins)
