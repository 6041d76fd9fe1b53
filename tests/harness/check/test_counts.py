"""Counts cover the whole call: every thread, and the code that was timed."""

import os
from pathlib import Path

import pytest

import layerprof
from layerprof.store.notes import Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources import translator, valgrind
from layerprof.sweep.sources.stored_replies import StoredReply

from ...point_tables import find_note, get_reasons
from ...toolchain.kernel_sources import find_line_number

pytestmark = pytest.mark.slow
CALLS_FILE = Path(__file__).with_name("calls.cpp")
CALLS = {"kernels": CALLS_FILE, "workload": "calls", "model": None, "races": False}


def get_counts_by_line(tables, column):
    return {(row["file"], row.get("line")): row.get(column, 0) for row in tables["lines"]}


@pytest.mark.parametrize("source", ["valgrind", "translated"])
def test_threads_that_a_kernel_starts_are_counted(measure, request, source):
    request.getfixturevalue("without_translator" if source == "valgrind" else "with_translator")
    params = {"steps": 1000}  # so that creating a thread is a small part of the call
    impls = ["baseline", "team_of_two", "std_thread"]
    _, team_tables, std_thread_tables = all_tables = measure(
        **CALLS, impl=impls, params=params, counters="simulated"
    )
    serial, team, std_thread = (tables["results"][0] for tables in all_tables)
    for row in team, std_thread:
        assert (row["IC_source"], row["totals"]) == (source, "summed")
        assert row["TIC"] == pytest.approx(serial["TIC"], rel=0.05)
        assert row["IC"] == pytest.approx(serial["IC"] / 2, rel=0.05)
    assert [row["team_size"] for row in (serial, team, std_thread)] == [1, 2, 1]
    assert team["oversubscribed"]
    assert Reason.OWN_TEAM in get_reasons(team_tables)
    assert [row["outside_team"] for row in std_thread_tables["threads"]] == [False, True]
    if source == "translated":
        assert std_thread["Tmisses"] > 0
    else:
        assert "Tmisses" not in std_thread
        assert find_note(std_thread_tables, "misses")[0] is Reason.NOT_FOLLOWED


@pytest.mark.usefixtures("with_translator")
@pytest.mark.parametrize(
    "keys",
    [
        CALLS | {"impl": ["team", "assembly"], "threads": 2},
        {"impl": ["baseline", "nn", "tuned"], "threads": 2, "isa": "sse4", "races": False},
    ],
    ids=["user", "builtin"],
)
def test_the_translator_agrees_with_valgrind(measure, monkeypatch, keys):
    translated = measure(**keys, counters="simulated")
    monkeypatch.setattr(translator, "is_available", lambda: False)
    for actual, expected in zip(translated, measure(**keys, counters="simulated"), strict=True):
        (expected_row,), (actual_row,) = expected["results"], actual["results"]
        assert (expected_row["IC_source"], actual_row["IC_source"]) == ("valgrind", "translated")
        # libc selects other code under Valgrind, but no hot line has a call.
        actual_counts = get_counts_by_line(actual, "translated_IC")
        expected_counts = get_counts_by_line(expected, "valgrind_IC")
        hot_lines = [line for line, n in actual_counts.items() if n > actual_row["TIC"] / 30]
        expected_sum = sum(expected_counts[line] for line in hot_lines)
        assert expected_sum > 0.8 * expected_row["TIC"]
        assert sum(map(actual_counts.get, hot_lines)) == pytest.approx(expected_sum, rel=0.01)


def test_samples_in_a_kernels_plt_do_not_discard_valgrinds_count(plan):
    (point,) = plan(**CALLS, impl="baseline", counters="time").points
    result = PointResult(point, sampled_times={(str(point.builds[0].library), 0x1030): 1.0})
    assert valgrind._check_executed_code(None, result, []) is None


@pytest.mark.parametrize("fixture", ["without_translator", "with_translator"])
def test_a_reused_process_gives_the_same_count(measure, request, fixture, monkeypatch):
    """The sigmoid calls libm, and the points outnumber the workers."""
    request.getfixturevalue(fixture)
    monkeypatch.setattr(StoredReply, "load", lambda _: None)
    threads = list(range(1, len(os.sched_getaffinity(0)) + 2))[:5]
    all_tables = measure(function="activate", threads=threads, counters="simulated", races=False)
    assert len({tables["results"][0]["IC"] for tables in all_tables}) == 1
    assert "libgomp" not in {row["file"] for tables in all_tables for row in tables["lines"]}


@pytest.mark.usefixtures("with_translator")
def test_counts_are_correct_across_an_exception(points):
    once, ten_times = points(**CALLS, impl=["baseline", "catches"], counters="simulated")
    assert ten_times["IC"] == pytest.approx(10 * once["IC"], rel=0.01)


@pytest.mark.usefixtures("with_translator")
def test_hardware_counts_keep_lines_sharing_and_exact_instructions(fake_counters, tmp_path):
    fake_counters()
    keys = {"threads": [1, 2], "wait_policy": "active", "budget": 0.01, "out": tmp_path}
    results = layerprof.run(
        graphs=False,
        kernels=CALLS_FILE,
        workload="calls",
        impl=["imbalanced", "interleaved"],
        **keys,
    )
    df, threads, lines = results.df, results.threads.sort_values(["point", "thread"]), results.lines
    assert {*df["IC_source"], *df["misses_source"]} == {"papi"}
    assert set(df["race_check"]) == {"passed"}

    hottest = lines.loc[lines.groupby("point")["translated_IC"].idxmax()]
    assert set(hottest["line"]) == {find_line_number(CALLS_FILE, "the hot line")}
    assert "run" not in set(lines["function"].dropna())  # the point's `function` is not a line's
    sharing = threads.groupby(["impl", "omp_threads"])["simulated_false_sharing"].sum()
    assert sharing["interleaved", 2] > 100 > sharing["imbalanced", 2]

    # The second thread spins for most of the call, and hardware counts include that.
    serial, first, second = threads.loc[threads["impl"] == "imbalanced", "exact_IC"]
    assert (first, second) == pytest.approx((serial * 7 / 8, serial / 8), rel=0.05)
    findings = results.explain().of_kind("scaling")
    (scaling,) = (finding for finding in findings if finding.data["impl"] == "imbalanced")
    assert abs(scaling.data["lost"][-1]["parts"]["extra_instructions"]) < 0.05


@pytest.mark.usefixtures("with_translator")
def test_hardware_counts_threads_outside_the_team(fake_counters, measure):
    fake_counters()
    (tables,) = measure(**CALLS, impl="std_thread")
    main_thread, other_threads = tables["threads"]
    assert other_threads["outside_team"]
    assert min(main_thread["IC"], other_threads["IC"]) > 0
    assert tables["results"][0]["TIC"] == main_thread["IC"] + other_threads["IC"]
