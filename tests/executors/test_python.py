"""Python calls and the peer `numpy`. Tests that need PyTorch are in tests/peer."""

import mmap
import os
import sys
import time

import numpy as np
import pytest

from layerprof.executors import peer
from layerprof.sweep.timing import PointTimer

pytestmark = pytest.mark.slow

CALLABLE_KEYS = {"model": None, "impl": None, "counters": "time"}


def get_result_rows(points):
    return [tables["results"][0] for tables in points]


def test_a_closure_gets_its_arguments_and_threads_and_set_up_is_not_timed(measure):
    seconds, received = 0.002, []

    def setup(n):
        time.sleep(10 * seconds)
        return {"data": [0] * n, "unused": None}

    def sleep_briefly(data, threads):
        received.append(data)
        assert (len(data), os.environ["OPENBLAS_NUM_THREADS"]) == (3, str(threads))
        time.sleep(seconds)

    (rows,) = measure(
        **CALLABLE_KEYS, callables={"sleep": sleep_briefly}, setup=setup, params={"n": 3}, threads=2
    )
    (row,) = rows["results"]
    assert (row["status"], row["n"], row["result_check"]) == ("ok", 3, "nothing to check")
    assert row["subject"] == "python"
    assert seconds < row["ET_low"] <= row["ET"] < 10 * seconds
    assert rows["threads"][0]["off_cpu_time"] > row["ET"] / 2
    assert received == []


def test_a_failure_costs_only_its_point(measure):
    def divide():
        return 1 / 0

    failing = {"raises": divide, "exits": lambda: sys.exit(3), "aborts": os.abort}
    rows = get_result_rows(measure(**CALLABLE_KEYS, callables=failing | {"fine": lambda: None}))
    assert [row["status"] for row in rows] == ["crashed"] * 3 + ["ok"]
    line = divide.__code__.co_firstlineno + 1
    assert (
        rows[0]["note"]
        == f"the call raised ZeroDivisionError: division by zero in divide, line {line}"
    )
    assert "SystemExit: 3" in rows[1]["note"]
    assert "SIGABRT" in rows[2]["note"]


def test_each_call_starts_from_the_same_data(measure):
    items = [2, 1]

    def sort(array):
        assert (items, list(array)) == ([2, 1], [4, 3])
        items.sort(), array.sort()

    def setup():
        return {"array": np.array([4, 3])}

    (row,) = get_result_rows(measure(**CALLABLE_KEYS, callables={"sort": sort}, setup=setup))
    assert (row["status"], row["reps"] > 6) == ("ok", True)


def test_numpy_passes_the_check_and_a_missing_peer_is_skipped(measure, monkeypatch):
    monkeypatch.setattr(peer, "find_spec", lambda name: name == "numpy")
    monkeypatch.setattr(PointTimer, "is_finished", lambda timer: len(timer.result.samples) > 1)
    conv = {"type": "conv", "filters": 4, "size": 3, "stride": 2, "pad": 1}
    model = {"input": [8, 5, 3], "layers": [conv, {"type": "fc", "outputs": 7}]}
    functions = ["activate", "calc_grads", "fix_weights"]
    rows = measure(model=model, impl=["numpy", "torch"], function=functions, counters="time")
    rows = get_result_rows(rows)
    for installed, missing in zip(rows[::2], rows[1::2], strict=True):
        assert (installed["status"], installed["result_check"]) == ("ok", "passed")
        assert installed["peer_backend"].startswith("numpy ")
        assert missing["status"] == "skipped"
        assert "pip install torch" in missing["note"]


def test_a_peer_is_held_to_the_tolerance(measure):
    (row,) = get_result_rows(measure(impl="numpy", function="activate", tolerance={"relative": 0}))
    assert (row["status"], row["result_check"]) == ("wrong", "failed")


def test_a_call_gets_hardware_counts(measure, fake_counters):
    """The fake counters count a miss for each page fault."""
    fake_counters("perf_event")

    def touch():
        with mmap.mmap(-1, 200 * mmap.PAGESIZE) as memory:
            memory[:: mmap.PAGESIZE] = bytes(200)

    (row,) = get_result_rows(
        measure(**CALLABLE_KEYS | {"counters": "hardware"}, callables={"touch": touch})
    )
    assert (row["misses_source"], row["misses"]) == ("perf_event", pytest.approx(200, rel=0.05))


@pytest.mark.usefixtures("without_translator")
def test_one_note_explains_the_counts_that_python_lacks(measure):
    (tables,) = measure(**CALLABLE_KEYS | {"counters": "simulated"}, callables={"f": lambda: None})
    columns = [note["columns"] for note in tables["notes"] if note["reason"] == "in_python"]
    assert columns == ["IC misses"]
