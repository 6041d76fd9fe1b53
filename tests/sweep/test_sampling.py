"""The interval of ET, and the policy that decides when a point has had enough rounds."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerprof.executors.check_result import CheckResult, Verdict
from layerprof.executors.traits import CallTraits
from layerprof.sweep import sampling
from layerprof.sweep.sampling import compute_median_interval, compute_t_quantile
from layerprof.worker.process import WorkerTimeout

from ..fake_executor import FAKE_CONFIG, WORKER_START_SECONDS, FakeExecutor


@given(st.lists(st.floats(1e-9, 1e3), min_size=2, max_size=40))
def test_the_interval_contains_the_median(values):
    low, median, high = compute_median_interval(values, 0.025)
    assert 0 <= low <= median <= high


@pytest.mark.parametrize("round_count", [3, 6, 9, 20])
def test_the_interval_has_95_percent_coverage(round_count):
    rng = random.Random(round_count)
    intervals = [
        compute_median_interval([rng.lognormvariate(0, 0.2) for _ in range(round_count)], 0.025)
        for _ in range(1000)
    ]
    assert 0.92 <= sum(low <= 1 <= high for low, _, high in intervals) / len(intervals) <= 0.99


@pytest.mark.parametrize(
    ("tail", "expected"),
    [(0.025, [12.706, 4.303, 3.182, 2.776]), (0.01, [31.821, 6.965, 4.541, 3.747])],
)
def test_t_quantiles_match_the_standard_table(tail, expected):
    assert [round(compute_t_quantile(degrees, tail), 3) for degrees in (1, 2, 3, 4)] == expected


@pytest.fixture
def measure_fake(fake_machine, measure):
    return lambda **keys: measure(**FAKE_CONFIG | {"model": None, "budget": None} | keys)


def test_a_steady_point_stops_once_its_rounds_span_enough_time(measure_fake, fake_machine):
    (tables,) = measure_fake(budget=5)
    (row,), samples = tables["results"], tables["samples"]
    assert [row["ET_low"], row["ET"], row["ET_high"]] == pytest.approx([1e-3] * 3)
    assert len(samples) == sampling.MIN_ROUNDS_FOR_RANK_INTERVAL

    (tables,) = measure_fake(budget=0.5)
    times = [sample["at"] for sample in tables["samples"]]
    assert times[-2] - times[0] < sampling.MIN_SPAN_SECONDS <= times[-1] - times[0]


def test_a_noisy_point_stops_at_its_budget(measure_fake, fake_machine):
    rng = random.Random(0)
    fake_machine.time_call = lambda executor: 1e-3 * rng.lognormvariate(0, 0.3)
    (tables,) = measure_fake(budget=2)
    max_round_seconds = WORKER_START_SECONDS + 2 / sampling.ROUNDS_PER_BUDGET
    assert 2 <= fake_machine.clock_seconds < 2 + max_round_seconds
    assert tables["results"][0]["ET_low"] < 1e-3 < tables["results"][0]["ET_high"]


@pytest.mark.parametrize(("sigma", "expected_seconds"), [(0.05, 0.4), (1, 0.8)])
def test_only_a_wide_interval_gets_the_extended_budget(
    measure_fake, fake_machine, sigma, expected_seconds
):
    rng = random.Random(0)
    fake_machine.time_call = lambda executor: 1e-4 * rng.lognormvariate(0, sigma)
    measure_fake(impl=list("abcd"), precision=1e-6)
    assert fake_machine.clock_seconds / 4 == pytest.approx(expected_seconds, rel=0.1)


def test_rounds_that_could_only_widen_the_interval_are_not_started(measure_fake, fake_machine):
    rng = random.Random(0)
    fake_machine.time_call = lambda executor: 0.03 * rng.uniform(0.95, 1.05)
    points = measure_fake(impl=list("abcd"), precision=1e-6)  # the budget allows eight rounds
    assert {len(tables["samples"]) for tables in points} == {sampling.MIN_ROUNDS_FOR_RANK_INTERVAL}


@pytest.mark.parametrize(
    ("call_seconds", "faulted_bytes", "expected_warm_ups"),
    [(0.1, 2**16, [False] * 6), (0.1, 2**22, [False] * 12), (0.01, 0, [False] + [True] * 6)],
)
def test_a_first_call_is_a_sample_only_if_it_is_long_and_touches_little_new_memory(
    measure_fake, fake_machine, monkeypatch, call_seconds, faulted_bytes, expected_warm_ups
):
    traits = CallTraits(1, False, False, expected_seconds=0.1)
    check = CheckResult(Verdict.PASSED, None, traits, needs_warm_up=True, may_omit_warm_up=True)
    monkeypatch.setattr(FakeExecutor, "_run_check", lambda _: check)
    fake_machine.time_call = lambda executor: call_seconds
    fake_machine.get_faulted_bytes = lambda executor: faulted_bytes
    (tables,) = measure_fake(budget=0.1)
    assert [request.warm_up for request in fake_machine.requests] == expected_warm_ups
    assert len(tables["samples"]) == 6


def test_an_oversubscribed_point_gets_one_round_and_no_interval(measure_fake):
    (tables,) = measure_fake(threads=1000)
    (row,) = tables["results"]
    assert (row["oversubscribed"], row["ET"], row["ET_low"]) == (True, pytest.approx(1e-3), None)
    assert len(tables["samples"]) == 1
    assert "oversubscribed_rounds" in {note["reason"] for note in tables["notes"]}


def test_disturbed_rounds_are_marked_and_left_out_of_et(measure_fake, fake_machine):
    def is_slowed(executor):
        return fake_machine.count_rounds(executor) % 3 != 0

    fake_machine.time_call = lambda executor: 3e-3 if is_slowed(executor) else 1e-3
    fake_machine.get_core_pace = lambda executor: 2 if is_slowed(executor) else 4
    (tables,) = measure_fake(budget=5)
    assert tables["results"][0]["ET"] == pytest.approx(1e-3)
    assert [s["disturbed"] for s in tables["samples"]] == [False, True, True] * 5 + [False]


def test_rounds_visit_the_points_in_alternating_order(measure_fake, fake_machine):
    measure_fake(impl=list("abc"))
    assert "".join(executor.point.impl for executor in fake_machine.rounds).startswith("abccbaabc")


def test_a_failure_during_the_timing_costs_only_that_point(measure_fake, fake_machine):
    def time_call(executor):
        if executor.point.impl == "b" and fake_machine.count_rounds(executor) == 2:
            raise WorkerTimeout("the process did not finish")
        return 1e-3

    fake_machine.time_call = time_call
    passed, failed = measure_fake(impl=["a", "b"])
    assert passed["results"][0]["status"] == "ok"
    assert (failed["results"][0]["status"], failed["results"][0]["ET"]) == ("timeout", None)
    assert not failed["samples"]
