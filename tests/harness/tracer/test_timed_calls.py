"""The tracer's results describe the timed calls, or are withheld."""

from pathlib import Path

import pytest

from layerprof.config.sweep import load_sweep
from layerprof.plan.plan import make_plan
from layerprof.store.notes import Reason
from layerprof.sweep.sources import SimulatedMisses

from .tracing import check_races, find_marker, run_source, select_results

pytestmark = pytest.mark.slow
KERNELS_FILE = Path(__file__).with_name("timed_calls.cpp")


def test_a_second_call_is_traced_wherever_the_first_left_state():
    results = check_races(kernels=KERNELS_FILE, workload="later", threads=2)
    assert [result.row.race_check for result in results] == ["failed"] * 4


def test_loops_that_the_compiler_reordered_get_no_misses():
    keys = {"kernels": KERNELS_FILE, "workload": "walk", "threads": 1, "counters": "simulated"}
    results = run_source(SimulatedMisses, make_plan(*load_sweep(**keys)), ET=0.001)
    (by_rows,), (by_columns,) = (select_results(results, i) for i in ("by_rows", "by_columns"))
    assert by_rows.threads[0].misses == pytest.approx(2 * 512 * 512 / 8, rel=0.01)
    assert by_columns.threads[0].misses is None
    (note,) = by_columns.notes
    assert note.reason is Reason.REORDERED_LOOPS
    assert find_marker(KERNELS_FILE, "by_columns") in note.text
