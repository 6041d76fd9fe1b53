"""The search and its rules, on synthetic times."""

import itertools
import math
import random

from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.analysis import tuning
from layerprof.analysis.tuning import START, Search

CHOICES = {
    "threads": [1, 2, 4],
    "params.tile": [4, 8, 16, 32],
    "compiler": ["", "clang++"],
    "-a": [False, True],
    "-b": [False, True],
}
OPTIONAL_FLAGS = frozenset({("-a", True), ("-b", True)})
CHANGES = [(name, value) for name, values in CHOICES.items() for value in values[1:]]


def run_search(get_time):
    search = Search(CHOICES, [OPTIONAL_FLAGS, OPTIONAL_FLAGS | {("compiler", "clang++")}])
    for _ in range(8):
        if candidates := search.list_candidates():
            search.advance({c: time for c in candidates if (time := get_time(c))})
    assert not search.list_candidates()
    return search


@settings(max_examples=200)
@given(st.lists(st.sampled_from([0.3, 0.6, 0.8, 1, 1.3, 3]), min_size=8, max_size=8))
def test_it_finds_the_best_of_independent_changes_and_keeps_none_without_effect(factors):
    factor = dict(zip(CHANGES, factors, strict=True))
    search = run_search(lambda changes: math.prod(factor[change] for change in changes))
    best = [min(1, *(factor[name, v] for v in values[1:])) for name, values in CHOICES.items()]
    assert sorted(factor[change] for change in search.best) == sorted(f for f in best if f < 1)
    assert len(search.tried) < len(list(itertools.product(*CHOICES.values()))) / 2


def test_it_finds_flags_that_gain_only_together():
    assert (
        run_search(lambda changes: 0.5 if changes >= OPTIONAL_FLAGS else 1).best == OPTIONAL_FLAGS
    )


def test_it_finds_threads_that_gain_only_with_another_schedule():
    search = Search({"threads": [1, 4], "params.schedule": ["static", "dynamic"]})
    search.advance({c: 0.3 if len(c) == 2 else 1 for c in search.list_candidates()})
    assert search.best == {("threads", 4), ("params.schedule", "dynamic")}


def test_a_flag_that_breaks_the_result_does_not_hide_another():
    def get_time(changes):
        return None if ("-a", True) in changes else 0.5 if ("-b", True) in changes else 1

    assert run_search(get_time).best == {("-b", True)}


def test_losers_leave_after_two_rounds_but_not_for_one_slow_round():
    rounds = {"best": [1, 1], "close": [1.1, 1.1], "disturbed": [1, 5], "slow": [2, 2]}
    assert tuning.select_for_next_search_round(
        {key: times[:1] for key, times in rounds.items()}, 0
    ) == list(rounds)
    assert tuning.select_for_next_search_round(rounds, 0) == ["best", "close", "disturbed"]


def test_a_candidate_that_left_early_is_not_helped_by_a_later_slowdown():
    times = tuning.estimate_times({"leader": [1, 1, 3, 3, 3], "left": [2, 2]})
    assert times["left"] == 2 * times["leader"]


def count_confirmations(ratio):
    """Return how many of 200 trials with 5% noise keep a change with this ratio of times."""
    noise, winner, confirmed_count = random.Random(1), frozenset({("-a", True)}), 0
    for _ in range(200):
        rounds, remaining = {winner: [], START: []}, [winner]
        while remaining:
            rounds[winner].append(ratio * noise.lognormvariate(0, 0.05))
            rounds[START].append(noise.lognormvariate(0, 0.05))
            remaining = tuning.select_for_next_confirmation_round(
                rounds, 0.1 * len(rounds[winner]), winner, 1
            )
        confirmed_count += tuning.confirm_winner(winner, rounds, 1) == winner
    return confirmed_count


def test_noise_is_not_confirmed_and_a_gain_is():
    assert count_confirmations(1) <= 5
    assert count_confirmations(0.85) >= 195


def test_of_two_changes_that_are_redundant_only_one_is_dropped():
    rounds = {OPTIONAL_FLAGS: [1] * 12, START: [2] * 12}
    rounds |= {frozenset({change}): [1] * 12 for change in OPTIONAL_FLAGS}
    assert len(tuning.confirm_winner(OPTIONAL_FLAGS, rounds, 3)) == 1
