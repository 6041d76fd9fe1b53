"""The decisions on warm-up and on reused work, from given call times."""

import itertools
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof.executors.repetition import CallPair, confirm_difference, find_warm_up


@given(set_up_count=st.integers(0, 9), steady_seconds=st.floats(1e-4, 0.03))
def test_warm_up_covers_equally_slow_set_up_calls(set_up_count, steady_seconds):
    times = itertools.chain([0.1] * set_up_count, itertools.repeat(steady_seconds))
    warm_up = find_warm_up([next(times), next(times)], lambda: [next(times)])
    assert warm_up == (set_up_count, steady_seconds)


def test_a_long_steady_call_is_repeated_once():
    times = [2.0]
    assert find_warm_up([2.0, 2.0], lambda: [times.pop()]) == (0, 2.0)


def test_a_difference_survives_a_delayed_call():
    pairs = [CallPair(1e-3, 5e-3 if trial == 3 else 1e-6) for trial in range(9)]
    assert confirm_difference(pairs.__getitem__, 4) == (1e-3, 1e-6)


@pytest.mark.parametrize("delay_probability", [0.1, 0.5, 0.9])
def test_scheduling_delays_are_not_a_difference(delay_probability):
    generator = random.Random(0)

    def time_pair(trial):
        return CallPair(*(5e-3 if generator.random() < delay_probability else 1e-5 for _ in "ab"))

    assert not any(confirm_difference(time_pair, 4) for _ in range(500))
