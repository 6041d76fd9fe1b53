"""A call runs under its point's conditions, and a misbehaving call affects only its own point."""

import os
from pathlib import Path

import pytest

from layerprof.store.notes import Reason
from layerprof.worker import process

from ...point_tables import get_reasons

pytestmark = pytest.mark.slow
CALLS = {"kernels": Path(__file__).with_name("calls.cpp"), "workload": "calls", "model": None}


def test_every_timed_and_counted_call_starts_from_the_same_data(measure):
    for tables in measure(**CALLS | {"workload": "sorting", "impl": "all"}, counters="simulated"):
        (row,) = tables["results"]
        assert (row["status"], row["race_check"]) == ("ok", "passed"), row["note"]
        assert row["IC"] > 400 * 399 / 2  # the number of swaps
        assert Reason.SET_UP_AGAIN not in get_reasons(tables)


def test_one_time_initialization_is_in_no_sample(measure):
    (tables,) = measure(**CALLS, impl="lazy", counters="time", races=False)
    assert Reason.ONE_OFF_SET_UP in get_reasons(tables)
    first_call_sleep = 0.15  # seconds
    assert min(sample["runtime"] for sample in tables["samples"]) < first_call_sleep


def test_other_thread_pools_get_the_thread_count_and_cpus_of_the_point(check_points, monkeypatch):
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "7")
    records = check_points(**CALLS, impl="reports_pool", threads=[1, 2])
    for threads, record in zip([1, 2], records, strict=True):
        cpu_count = min(threads, len(os.sched_getaffinity(0)))
        assert record.notes[0].text == f"{cpu_count} CPUs {threads} {threads} {threads}"


def test_a_fork_affects_no_other_point(points):
    *others, crashed = points(
        **CALLS, impl=["forks", "leaves_a_child", "baseline", "forks_and_crashes"]
    )
    assert [row["status"] for row in others] == ["ok"] * 3
    assert crashed["status"] == "crashed"
    assert "SIGSEGV" in crashed["note"]


def test_a_worker_is_killed_before_it_exhausts_memory(check_points, monkeypatch):
    monkeypatch.setattr(process, "read_free_memory", lambda: 30 * 2**20)
    killed, baseline = check_points(**CALLS, impl=["exhausts_memory", "baseline"])
    assert (killed.result.status, baseline.result.status) == ("crashed", "ok")
    assert killed.notes[0].reason is Reason.OUT_OF_MEMORY
    assert "75%" in killed.notes[0].text


def test_a_stack_overflow_is_reported_whatever_omp_stacksize_is(check_points, monkeypatch):
    monkeypatch.setenv("OMP_STACKSIZE", "1G")
    records = check_points(**CALLS, impl=["deep_on_0", "deep_on_1"], threads=2, stack_size="8 MiB")
    assert [record.result.status for record in records] == ["crashed"] * 2
    for (note,) in (record.notes for record in records):
        assert note.reason is Reason.STACK_OVERFLOW
        assert "not OMP_STACKSIZE" in note.text


def test_stack_size_applies_to_every_stage(points):
    keys = {"threads": 2, "stack_size": "64 MiB", "counters": "simulated", "races": True}
    for row in points(**CALLS, **keys, impl=["deep_on_0", "deep_on_1"]):
        assert (row["status"], row["race_check"]) == ("ok", "passed"), row["note"]
        assert {"TIC", "Tmisses"} <= row.keys(), row["note"]


@pytest.mark.parametrize(
    # The translator also sees the stack and the code around the call, which are cold too.
    ("fixture", "max_other_lines"),
    [("without_translator", 10), ("with_translator", 20)],
)
def test_a_cold_call_misses_on_every_line_of_its_data(points, request, fixture, max_other_lines):
    request.getfixturevalue(fixture)
    warm, cold = points(**CALLS, caches=["warm", "cold"], counters="simulated")
    line_count = 2 * 2048 * 4 / 64
    assert warm["misses"] < 10
    assert line_count <= cold["misses"] <= line_count + max_other_lines
    assert cold["IC"] == pytest.approx(warm["IC"], rel=0.001)
