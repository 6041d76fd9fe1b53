"""Full traces of access patterns whose misses are known in closed form."""

import dataclasses
import functools
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.api.trace import plan_trace
from layerprof.config.cache import Cache
from layerprof.config.trace import TraceOptions
from layerprof.render.trace.summary import get_finding_kind
from layerprof.store.columns import MISS_CAUSES
from layerprof.store.notes import Reason
from layerprof.sweep.sources import MemoryTrace
from layerprof.worker.catalog import get_builtin_catalog

from .tracing import (
    check_races,
    find_marker,
    get_reasons,
    get_tensor_rows,
    run_source,
    trace_points,
)

pytestmark = pytest.mark.slow
PATTERNS_FILE = Path(__file__).with_name("patterns.cpp")
PATTERNS = {"kernels": PATTERNS_FILE, "workload": "patterns"}
L1 = {"l1": {"size": "32 KiB", "ways": 8}}
ELEMENTS_PER_KIB = 128
SIZES_IN_KIB = [8, 128, 256]


def get_miss_causes(row):
    return {cause: row.get_value(cause) for cause in MISS_CAUSES if row.get_value(cause)}


@functools.cache
def plan_three_passes():
    params = {"n": [ELEMENTS_PER_KIB * size for size in SIZES_IN_KIB]}
    options = TraceOptions(pictured_points=0)
    return plan_trace(None, options, **PATTERNS, impl="three_passes", threads=1, params=params)


def trace_three_passes(size_in_kib, cache):
    """Trace three passes over an array. Only the cache changes, so all calls share one plan."""
    plan = plan_three_passes()
    points = [plan.points[SIZES_IN_KIB.index(size_in_kib)]]
    cache = Cache.model_validate(cache).with_machine_defaults(plan.machine)
    (result,) = run_source(MemoryTrace, dataclasses.replace(plan, points=points, cache=cache))
    return result


@pytest.fixture(scope="module")
def sharing_results():
    results = trace_points(**PATTERNS, impl=["packed", "padded", "atomic"], threads=2, cache=L1)
    return {result.point.impl: result for result in results}


@settings(max_examples=8)
@given(
    line=st.sampled_from([16, 32, 64, 128, 256]),
    ways=st.sampled_from([2, 4, 8, 16]),
    policy=st.sampled_from(["lru", "plru"]),
    size_in_kib=st.sampled_from(SIZES_IN_KIB),
)
def test_three_passes_miss_once_if_the_data_fits_and_otherwise_three_times(
    line, ways, policy, size_in_kib
):
    cache = {"l1": {"size": "32 KiB", "ways": ways, "line": line, "policy": policy}}
    (row,) = get_tensor_rows(trace_three_passes(size_in_kib, cache), "in")
    # The array is aligned to 64 bytes, so it may straddle one more of the longer lines.
    line_count = 1024 * size_in_kib // line + (line > 64 and row.cold % 2)
    assert row.cold == line_count
    assert row.misses == (line_count if size_in_kib < 32 else 3 * line_count)
    assert (row.bytes_touched, row.reads_per_element) == (1024 * size_in_kib, 3)
    assert row.working_set == line_count * line


def test_outer_caches_and_the_miss_curve_show_where_the_data_fits():
    result = trace_three_passes(256, L1 | {"l2": {"size": "64 KiB"}, "l3": {"size": "1 MiB"}})
    (row,) = get_tensor_rows(result, "in")
    assert get_miss_causes(row) == {"cold": 4096, "capacity": 2 * 4096}
    assert (row.l2_misses, row.l3_misses) == (3 * 4096, 4096)
    curve = {row.lines: row.misses for row in result.curves}
    assert [curve[2048], curve[5120]] == pytest.approx([3 * 4096, 4096], abs=20)


def test_columns_of_a_matrix_conflict_once_its_rows_outnumber_the_ways():
    params = {"n": [4 * 512, 16 * 512]}
    results = trace_points(**PATTERNS, impl="by_columns", threads=1, params=params, cache=L1)
    few_rows, many_rows = (get_miss_causes(*get_tensor_rows(result, "in")) for result in results)
    assert few_rows == {"cold": 4 * 64}
    assert many_rows == {"cold": 16 * 64, "conflict": 7 * 16 * 64}


def test_false_sharing_is_a_finding_that_padding_removes(sharing_results):
    packed, padded = sharing_results["packed"], sharing_results["padded"]
    (note,) = packed.notes
    assert (packed.status, note.reason, padded.notes) == ("ok", Reason.FALSE_SHARING, [])
    assert get_finding_kind(note.reason, packed.status) == "false sharing"
    for detail in ("in parts", "threads 0 and 1", find_marker(PATTERNS_FILE, "packed")):
        assert detail in note.text
    packed_rows = get_tensor_rows(packed, "parts")
    assert [row.false_sharing for row in packed_rows] == pytest.approx([2000] * 2, rel=0.05)
    assert [row.shared_lines for row in packed_rows] == [1, 1]
    assert list(map(get_miss_causes, get_tensor_rows(padded, "parts"))) == [{"cold": 1}] * 2


def test_a_sweep_reports_false_sharing_too():
    (result,) = check_races(**PATTERNS, impl="packed", threads=2, cache=L1, counters="simulated")
    assert (result.status, get_reasons(result)) == ("ok", [Reason.FALSE_SHARING])
    assert "in parts" in result.notes[0].text


def test_threads_of_one_core_have_no_false_sharing():
    cache = L1 | {"cores": 1, "threads_per_core": 2}
    (result,) = trace_points(**PATTERNS, impl="packed", threads=2, cache=cache)
    assert result.notes == []
    assert sum(row.misses for row in get_tensor_rows(result, "parts")) == 1


def test_an_atomic_counter_has_true_sharing(sharing_results):
    result = sharing_results["atomic"]
    assert result.notes == []
    first, second = get_tensor_rows(result, "total")
    assert first.false_sharing == second.false_sharing == 0
    assert min(first.true_sharing, second.true_sharing) >= 2000  # of 2048 updates each


def test_only_a_dynamic_schedule_gets_a_note_that_real_runs_differ():
    params = {"schedule": ["static,1", "guided"]}
    static, guided = trace_points(**PATTERNS, impl="reduction", threads=3, params=params)
    assert (static.notes, get_reasons(guided)) == ([], [Reason.DYNAMIC_SCHEDULE])
    assert sum(row.bytes_touched for row in get_tensor_rows(guided, "in")) == 8 * 4096


def test_every_load_of_the_tuned_kernel_is_traced_with_every_instruction_set():
    model = {"input": [203], "layers": [{"type": "fc", "outputs": 37}]}
    results = trace_points(model=model, impl="tuned", isa="all", threads=1, batch=3)
    assert len(results) == len(get_builtin_catalog().isas)
    for result in results:
        assert get_tensor_rows(result, "weights")[0].bytes_touched == 8 * 203 * 37
        assert get_tensor_rows(result, "grads_out")[0].bytes_touched == 8 * 203 * 3


def test_a_trace_stops_before_it_exhausts_memory(monkeypatch):
    monkeypatch.setattr("layerprof.sweep.sources.trace.read_available_memory", lambda: 2**20)
    result = trace_three_passes(128, L1)
    assert "more memory than is free" in result.notes[0].text


def test_one_variant_can_be_traced_without_the_parameters_of_the_others():
    config = PATTERNS | {"threads": 1, "params": {"schedule": ["static", "guided"]}}
    (result,) = trace_points(config, impl="serial")
    assert (str(result.point), result.status) == ("serial on 1 thread", "ok")
