"""Mispredictions are a cause only if they account for the time, and the time has room for them."""

import pytest

from layerprof.analysis.explain.branches import find_misprediction_cost
from layerprof.analysis.explain.causes import CauseKind


@pytest.mark.parametrize(
    ("cycles_per_miss", "expected_fraction"),
    [(4, None), (12, 0.5), (36, 0.25), (200, None)],
    ids=["memorized", "dominant", "half", "rare"],
)
def test_the_cost_follows_the_cycles_per_misprediction(cycles_per_miss, expected_fraction):
    cost = find_misprediction_cost(1000, 4000, 1000 * cycles_per_miss, 0.5, None)
    assert (cost and cost.fraction) == expected_fraction
    if cost:
        assert (cost.kind, cost.evidence.miss_rate) == (CauseKind.BRANCH_MISSES, 0.25)
