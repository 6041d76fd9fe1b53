"""The coverage of ET's interval under the real stopping rule, on synthetic rounds of median 1."""

import math
import random
import statistics

import pytest

from layerprof.store.rows import SampleRow
from layerprof.sweep import sampling

TRIAL_COUNT = 200
SPREADS = (0.005, 0.02, 0.05, 0.15)
DISTURBED_FRACTION = 0.15  # of all rounds
# The seconds that a round takes, and the default policy for such a point.
CALL_PROFILES = {
    "quick": (0.025, sampling.Policy(0.02, sampling.MIN_ROUNDS_FOR_RANK_INTERVAL, 0.4, 0.8)),
    "slow": (1.5, sampling.Policy(0.02, sampling.MIN_ROUNDS_FOR_INTERVAL, 0.4, 0.8)),
    "oversubscribed": (
        0.025,
        sampling.Policy(0.02, sampling.MIN_ROUNDS_FOR_INTERVAL, 0.4, 0.4),
    ),
}


def make_bimodal_sampler(slow_fraction):
    """Return a sampler with two narrow modes. The slower has probability `slow_fraction`."""

    def draw_time(rng, spread):
        fast_median = statistics.NormalDist().inv_cdf(0.5 / (1 - slow_fraction))
        return 1 + spread * (2 * (rng.random() < slow_fraction) + 0.1 * (rng.gauss() - fast_median))

    return draw_time


DISTRIBUTIONS = {
    "normal": lambda rng, spread: max(0.1, rng.gauss(1, spread)),
    "log-normal": lambda rng, spread: rng.lognormvariate(0, spread),
    "two modes": make_bimodal_sampler(0.3),
    "even modes": make_bimodal_sampler(0.45),
    "heavy tail": lambda rng, spread: 1 + spread * (rng.paretovariate(1.5) - 2 ** (1 / 1.5)),
}


def simulate_trials(shape, spread, calls, trial_count=TRIAL_COUNT):
    """Return the fraction of intervals that cover the median, and the mean number of rounds."""
    rng, (seconds, policy) = random.Random(f"{shape} {spread} {calls}"), CALL_PROFILES[calls]
    covered_count = round_count = 0
    for _ in range(trial_count):
        rounds = []
        while not sampling.has_enough_rounds(rounds, seconds * len(rounds), policy):
            pace = rng.uniform(0.5, 0.9) if rng.random() < DISTURBED_FRACTION else 1
            time = DISTRIBUTIONS[shape](rng, spread) / pace
            rounds.append(SampleRow(ET=time, core_pace=pace, at=4 * seconds * len(rounds)))
        low, _, high = sampling.estimate_time(rounds)
        covered_count, round_count = covered_count + (low <= 1 <= high), round_count + len(rounds)
    return covered_count / trial_count, round_count / trial_count


@pytest.mark.slow
@pytest.mark.parametrize("shape", DISTRIBUTIONS)
@pytest.mark.parametrize("calls", CALL_PROFILES)
def test_the_interval_covers_the_median_when_sampling_stops(calls, shape):
    by_spread = {spread: simulate_trials(shape, spread, calls) for spread in SPREADS}
    coverages = [coverage for coverage, _ in by_spread.values()]
    assert statistics.mean(coverages) >= 0.95
    assert min(coverages) >= 0.95 - 2 * math.sqrt(0.95 * 0.05 / TRIAL_COUNT)
    assert by_spread[SPREADS[0]][1] < 11  # steady times need few rounds
