"""The race check finds data races and stray writes, and passes correct code."""

import re
from pathlib import Path

import pytest

import layerprof
from layerprof.config.sweep import load_sweep
from layerprof.plan.plan import make_plan
from layerprof.store.notes import Reason
from layerprof.sweep.sources import RaceCheck

from .tracing import (
    assert_race_check,
    check_races,
    find_marker,
    get_reasons,
    run_source,
    select_results,
    trace_points,
)

pytestmark = pytest.mark.slow
TEST_DIRECTORY = Path(__file__).parent
PATTERNS_FILE, FC_FILE = TEST_DIRECTORY / "patterns.cpp", TEST_DIRECTORY / "fc_kernels.cpp"
PAGES_FILE = TEST_DIRECTORY.parents[1] / "sweep" / "sources" / "pages.cpp"
PATTERNS = {"kernels": PATTERNS_FILE, "workload": "patterns", "threads": [2, 5]}
FC = {"kernels": FC_FILE, "model": {"input": [64], "layers": [{"type": "fc", "outputs": 32}]}}
WIDE_MODEL = {"input": [256], "layers": [{"type": "fc", "outputs": 2048}]}
MODEL_WITH_EVERY_LAYER_TYPE = {
    "input": [12, 12, 3],
    "layers": [
        {"type": "conv", "filters": 9, "size": 3, "pad": 1},
        {"type": "pool", "size": 3, "stride": 2, "pad": 1},
        {"type": "relu"},
        {"type": "dropout"},
        {"type": "fc", "outputs": 21},
        {"type": "softmax"},
    ],
}
CORRECT_VARIANTS = [
    *("serial", "critical", "named_critical", "atomic", "reduction", "array_reduction", "dynamic"),
    *("barrier", "single", "sections", "lock", "nest_lock", "mutex", "take_turns"),
    *("recycled_memory", "packed", "padded"),
]
RACY_TENSORS = {
    "unguarded": "total",
    "two_locks": "total",
    "no_barrier": "parts",
    "read_beside_atomic": "total",
    "no_reduction": "a shared variable",
}
UNSUPPORTED_CONSTRUCTS = {
    "tasks": "tasks",
    "ordered": "ordered",
    "std_thread": "threads",
    "flushes": "flushes",
}
STRAY_WRITES = {
    "overrun": "past the end of grads_out",
    "overrun_far": "past the end of grads_out",
    "underrun": "before the start of act_grad",
    "input_write": "grads_in, which it should only read",
}


@pytest.fixture(scope="module")
def pattern_results():
    return check_races(**PATTERNS, impl=[*CORRECT_VARIANTS, *RACY_TENSORS, *UNSUPPORTED_CONSTRUCTS])


def assert_all_pass(results):
    assert not [(str(r.point.problem), str(r.point), r.notes) for r in results if r.notes]
    assert_race_check(results, "passed")


def test_correct_synchronization_passes(pattern_results):
    assert_all_pass(select_results(pattern_results, *CORRECT_VARIANTS))


def test_reusing_an_address_that_another_thread_unmapped_is_not_a_race():
    assert_all_pass(check_races(kernels=PAGES_FILE, threads=[2, 3, 4]))


@pytest.mark.parametrize("function", ["activate", "calc_grads", "fix_weights", "train_model"])
def test_every_builtin_variant_passes(function):
    model = MODEL_WITH_EVERY_LAYER_TYPE
    assert_all_pass(check_races(model=model, function=function, batch=5, threads=3))


def test_tuned_variants_pass_at_sizes_where_their_threads_divide_the_work():
    keys = {"model": "lenet", "function": "train_model", "impl": "tuned", "batch": 7}
    assert_all_pass(check_races(**keys, dtype="f32", threads=3))
    assert_all_pass(check_races("lab", threads=[2, 8]))


@pytest.mark.parametrize(("impl", "tensor"), RACY_TENSORS.items())
def test_a_race_names_its_tensor_threads_and_line(pattern_results, impl, tensor):
    for result in select_results(pattern_results, impl):
        note = result.notes[0]
        assert (result.status, result.row.race_check) == ("wrong", "failed")
        assert note.reason is Reason.RACE
        assert f"on {tensor}" in note.text
        assert len(set(re.findall(r"thread (\d+)", note.text))) == 2
        assert find_marker(PATTERNS_FILE, impl) in note.text


def test_an_unsynchronized_sum_is_reported_identically_in_every_run():
    keys = {"impl": ["racy_n", "racy_nn"], "threads": [1, 2, 8], "counters": "time"}
    plan = make_plan(*load_sweep(FC | keys))
    runs = [run_source(RaceCheck, plan) for _ in range(3)]
    first, second, third = ([result.notes for result in results] for results in runs)
    assert first == second == third
    for result in runs[0]:
        assert result.status == ("ok" if result.point.threads == 1 else "wrong")
        for note in result.notes:
            assert note.reason is Reason.RACE
            assert "on grads_out" in note.text
            assert find_marker(FC_FILE, "sum") in note.text


def test_a_sweep_gives_a_racy_point_no_time(tmp_path):
    keys = {"impl": "racy_nn", "threads": [1, 2], "counters": "time", "budget": 0.01}
    df = layerprof.run(FC | keys, out=tmp_path, progress=False, graphs=False).df
    assert list(df["status"]) == ["ok", "wrong"]
    assert list(df["ET"].isna()) == [False, True]
    assert "race on grads_out" in df["note"][1]


def test_a_user_kernel_is_checked_at_its_real_size():
    impls = ["racy_large_tiles", "racy_when_large", "right_when_large"]
    results = check_races(FC | {"model": WIDE_MODEL}, impl=impls, threads=2)
    assert {r.point.impl: (r.status, r.row.race_check) for r in results} == {
        "racy_large_tiles": ("wrong", "failed"),
        "racy_when_large": ("wrong", "failed"),
        "right_when_large": ("ok", "passed"),
    }


def test_a_stray_write_names_its_tensor_and_line():
    results = check_races(**FC, impl=list(STRAY_WRITES), threads=2)
    for impl, expected_action in STRAY_WRITES.items():
        (result,) = select_results(results, impl)
        assert (result.status, get_reasons(result)) == ("wrong", [Reason.STRAY_WRITE])
        assert expected_action in result.notes[0].text
        assert find_marker(FC_FILE, impl) in result.notes[0].text


def test_a_crash_is_traced_to_its_line():
    (result,) = trace_points(**FC, impl="null_pointer", threads=1)
    assert (result.status, result.trace_rows) == ("crashed", [])
    assert find_marker(FC_FILE, "null_pointer") in result.notes[0].text


@pytest.mark.parametrize(("impl", "construct"), UNSUPPORTED_CONSTRUCTS.items())
def test_an_unsupported_construct_neither_passes_nor_fails(pattern_results, impl, construct):
    for result in select_results(pattern_results, impl):
        assert (result.status, result.row.race_check) == ("ok", "did not apply")
        assert get_reasons(result) == [Reason.NOT_FOLLOWED]
        assert construct in result.notes[0].cause


def test_a_trace_of_an_unsupported_construct_notes_the_incomplete_race_check():
    results = trace_points(**PATTERNS, impl=list(UNSUPPORTED_CONSTRUCTS))
    for result in select_results(results, *UNSUPPORTED_CONSTRUCTS):
        assert result.status in ("ok", "skipped")
        assert result.notes[0].columns == ("race_check",)
