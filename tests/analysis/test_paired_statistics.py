"""The stopping rule for paired rounds, applied to simulated times."""

import math
import random
from collections import Counter

import numpy as np
import pytest

from layerprof.analysis.compare import paired

TRIAL_COUNT = 100
MAX_ROUNDS = 300
NOISES = {
    "quiet": lambda rng: rng.lognormvariate(0, 0.005),
    "noisy": lambda rng: rng.lognormvariate(0, 0.04),
    "busy": lambda rng: rng.lognormvariate(0, 0.015) * (1 + (rng.random() < 0.3) * rng.random()),
    "bimodal": lambda rng: rng.lognormvariate(0, 0.01) * rng.choice([1, 1.5]),
}


def count_verdicts(noise, ratio, order_bias=1.0):
    """Count the verdicts of TRIAL_COUNT comparisons whose true ratio is `ratio`.

    The machine's speed varies between rounds, and the side that runs second in a round is slower
    by the factor `order_bias`.
    """
    rng, verdicts = random.Random(f"{noise} {ratio}"), Counter()
    options = {"threshold": paired.DEFAULT_THRESHOLD, "pair_count": 1, "budget": MAX_ROUNDS}
    for _ in range(TRIAL_COUNT):
        old, new = [], []
        while not paired.has_enough_rounds(old, new, len(old), **options):
            drift, order = rng.uniform(1, 2), order_bias ** (-1) ** len(old)
            old.append(drift * NOISES[noise](rng))
            new.append(drift * NOISES[noise](rng) * ratio * order)
        verdicts[paired.estimate_ratio(old, new, 1).classify(paired.DEFAULT_THRESHOLD)] += 1
    return verdicts


@pytest.mark.slow
@pytest.mark.parametrize("noise", NOISES)
def test_a_change_of_5_percent_is_distinguished_from_none(noise):
    assert count_verdicts(noise, 1)["same"] >= 0.95 * TRIAL_COUNT
    assert count_verdicts(noise, 1.05)["slower"] >= 0.95 * TRIAL_COUNT
    assert count_verdicts(noise, 1 / 1.05)["faster"] >= 0.95 * TRIAL_COUNT


def test_the_order_within_a_round_does_not_cause_a_regression():
    assert count_verdicts("quiet", 1, order_bias=1.1)["slower"] == 0


@pytest.mark.parametrize("pair_count", [1, 24])
def test_the_interval_holds_after_every_round_at_once(pair_count):
    """`coverage[k]` is the exact probability of k ratios below the median and no miss so far."""
    coverage = np.ones(1)
    for rounds in range(1, 400):
        coverage = np.convolve(coverage, [0.5, 0.5])
        if ratio := paired.estimate_ratio([1] * rounds, range(1, rounds + 1), pair_count):
            coverage[: int(ratio.low)] = coverage[int(ratio.high) :] = 0
    assert 0.01 < pair_count * (1 - coverage.sum()) <= 0.05


def test_sampling_continues_past_the_budget_until_there_is_an_interval():
    def is_enough(rounds):
        new = [2 ** (-1) ** k for k in range(rounds)]
        return paired.has_enough_rounds(
            [1] * rounds, new, math.inf, threshold=0.02, pair_count=1, budget=1
        )

    assert [rounds for rounds in range(10) if is_enough(rounds)] == [8, 9]


@pytest.mark.parametrize(
    ("rounds", "elapsed_seconds", "expected"), [(20, 2, False), (20, 5, True), (100, 2, True)]
)
def test_slow_calls_get_the_extended_budget(rounds, elapsed_seconds, expected):
    options = {"threshold": 0.02, "pair_count": 1, "budget": 1, "extended_budget": 5}
    assert (
        paired.has_enough_rounds([1] * rounds, [0.5, 2] * (rounds // 2), elapsed_seconds, **options)
        == expected
    )
