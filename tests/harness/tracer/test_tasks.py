"""OpenMP tasks get simulated misses, but no race check."""

from pathlib import Path

import pytest

from layerprof.config.sweep import load_sweep
from layerprof.plan.plan import make_plan
from layerprof.store.notes import Reason
from layerprof.sweep.sources import SimulatedMisses

from .tracing import get_tensor_rows, run_source, select_results, trace_points

pytestmark = pytest.mark.slow
KERNELS = {"kernels": Path(__file__).with_name("tasks.cpp")}
SUPPORTED_VARIANTS = ["flat", "recursive", "looped", "chained"]
ARRAY_BYTES = 8 * 2**16


@pytest.fixture(scope="module")
def results():
    return trace_points(**KERNELS, impl=[*SUPPORTED_VARIANTS, "reduced"], threads=[1, 4])


@pytest.mark.parametrize("impl", SUPPORTED_VARIANTS)
def test_each_task_runs_once_and_the_threads_share_them(results, impl):
    for result in select_results(results, impl):
        note, thread_count = result.notes[0], result.point.threads
        assert (result.status, note.reason) == ("ok", Reason.NOT_FOLLOWED)
        assert note.columns == ("race_check",)
        assert "every order of OpenMP tasks" in note.cause
        bytes_written = [row.bytes_written for row in get_tensor_rows(result, "out")]
        assert sum(bytes_written) == ARRAY_BYTES
        # The thread that creates the first two tasks waits for them, and may run no other task.
        idle_count = int(impl == "recursive" and thread_count > 2)
        assert len(bytes_written) == thread_count - idle_count
        assert min(bytes_written) >= ARRAY_BYTES / thread_count / 4


def test_a_sweep_gets_the_same_misses_each_time():
    plan = make_plan(*load_sweep(**KERNELS, impl="flat", threads=3, counters="simulated"))
    first, second = (
        [row.misses for row in result.threads.values()]
        for _ in range(2)
        for result in run_source(SimulatedMisses, plan, ET=1e-4)
    )
    assert first == second
    assert sum(first) == pytest.approx(2 * ARRAY_BYTES / 64, rel=0.1)


def test_task_reductions_are_unsupported(results):
    result = select_results(results, "reduced")[-1]
    assert (result.status, result.trace_rows) == ("skipped", [])
    assert "task reductions" in result.notes[0].cause
