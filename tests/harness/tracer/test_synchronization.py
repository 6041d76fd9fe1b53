"""Non-OpenMP synchronization, dynamic scheduling, and kernels that choose their team size."""

from pathlib import Path

import pytest

from layerprof.store.notes import Reason
from layerprof.sweep.sources import races

from .tracing import (
    assert_race_check,
    check_races,
    get_reasons,
    get_tensor_rows,
    select_results,
    trace_points,
)

pytestmark = pytest.mark.slow
KERNELS = {"kernels": Path(__file__).with_name("synchronization.cpp")}
L1 = {"l1": {"size": "32 KiB"}}
WITH_MISSES = KERNELS | {"counters": "simulated", "cache": L1}


def test_correct_waits_pass():
    impls = [
        *("shared_mutex", "timed_mutex", "spin_lock", "posix_semaphore", "semaphore", "latch"),
        *("atomic_wait", "polling", "condition", "barrier", "posix_barrier", "once"),
        *("timed_semaphore", "word_wait"),
    ]
    assert_race_check(check_races(**KERNELS, impl=impls, threads=[2, 5]), "passed")


def test_a_wait_orders_no_more_than_it_guarantees():
    impls = [
        *("racy_readers", "racy_sleep", "racy_between_barriers", "racy_around_once"),
        "racy_relaxed_wait",
    ]
    assert_race_check(check_races(**KERNELS, impl=impls, threads=[2, 3]), "failed")


def test_an_uninstrumented_spin_ends_the_check_and_a_long_sleep_does_not():
    spin, sleep = check_races(**KERNELS, impl=["hidden_spin", "long_sleep"], threads=2)
    assert (spin.row.race_check, sleep.row.race_check) == ("did not apply", "passed")
    assert "blocks or spins" in spin.notes[0].cause


def test_chunks_of_work_are_concurrent_whichever_thread_requests_them_first():
    impls = [
        *("racy_sections", "racy_singles", "racy_single_and_master", "racy_far_chunks"),
        "racy_guided",
    ]
    results = check_races(**KERNELS, impl=impls, threads=[1, 2, 3, 4])
    assert_race_check([result for result in results if result.point.threads > 1], "failed")
    assert_race_check([result for result in results if result.point.threads == 1], "passed")


def test_alternative_schedules_cause_no_false_positive():
    impls = ["private_to_the_thread", "sections_that_wait"]
    assert_race_check(check_races(**KERNELS, impl=impls, threads=[2, 3]), "passed")


def test_a_kernel_is_traced_with_the_team_that_it_opens():
    results = check_races(**WITH_MISSES, impl=["team_of_two", "racy_team_of_three"], threads=[1, 4])
    for result in select_results(results, "team_of_two"):
        assert (result.row.race_check, list(result.threads)) == ("passed", [0, 1])
    assert_race_check(select_results(results, "racy_team_of_three"), "failed")
    for result in trace_points(**KERNELS, impl="team_of_two", threads=[1, 4]):
        assert [row.thread for row in get_tensor_rows(result, "cells")] == [0, 1]


def test_the_check_traces_a_later_call_like_those_that_are_timed():
    assert_race_check(check_races(**KERNELS, impl="racy_after_the_first_call", threads=2), "failed")


def test_pinned_adjacent_threads_share_a_core():
    keys = WITH_MISSES | {"cache": L1 | {"cores": 2, "threads_per_core": 2}}
    results = check_races(**keys, impl="neighbours", threads=4, bind=["close", "spread", "none"])
    has_false_sharing = [result.threads[0].simulated_false_sharing > 1000 for result in results]
    assert has_false_sharing == [False, False, True]


def test_a_call_too_long_for_the_cache_model_keeps_its_race_check(monkeypatch):
    monkeypatch.setattr(races, "MAX_SPANS_WITH_CACHE_MODEL", 100)
    (result,) = check_races(**WITH_MISSES, impl="neighbours", threads=2)
    assert (result.row.race_check, result.threads) == ("passed", {})


def test_a_user_kernel_does_not_pass_on_a_truncated_trace_or_a_smaller_size(monkeypatch):
    monkeypatch.setattr(races, "SPANS_PER_SECOND", 2**11)
    model = {"input": [2048], "layers": [{"type": "fc", "outputs": 2048}]}
    kernels = Path(__file__).with_name("fc_kernels.cpp")
    (result,) = check_races(kernels=kernels, model=model, impl="right_when_large", threads=2)
    assert (result.row.race_check, get_reasons(result)) == ("did not apply", [Reason.TOO_LONG])
