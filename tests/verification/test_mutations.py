"""A sample of the mutation study that benchmarks/verification.py runs whole."""

import runpy
from pathlib import Path

import pytest

STUDY = Path(__file__).parents[2] / "benchmarks/verification_claims.py"


@pytest.mark.parametrize(("false", "true"), [(12, 3), pytest.param(24, 8, marks=pytest.mark.slow)])
def test_no_false_claim_passes_and_no_true_one_is_refuted(false, true):
    for claim in runpy.run_path(str(STUDY))["claims"](false, true, seed=false):
        verdict = claim.verdict()
        assert verdict.status in (("proved", "confirmed") if claim.true else ("refuted",)), (claim, verdict)
