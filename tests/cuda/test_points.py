"""A point on a GPU, from its check to its row."""

import shutil
from pathlib import Path

import pytest

from layerprof import InputError
from layerprof.executors.pool import WorkerPool
from layerprof.store.notes import Reason
from layerprof.sweep.check import check_point
from layerprof.sweep.point_result import PointResult
from layerprof.toolchain.cuda import find_nvcc

from ..point_tables import get_reasons

pytestmark = pytest.mark.slow
TEST_DIRECTORY = Path(__file__).parent
SCALE = {
    "model": None,
    "impl": "gpu",
    "kernels": [TEST_DIRECTORY / "scale.cpp", TEST_DIRECTORY / "scale.cu"],
}
# For each value of `fault`: the point's status, and a detail of its note.
FAULTS = {
    "address": ("crashed", "cudaErrorIllegalAddress"),
    "late": ("crashed", "while it was timed, CUDA reported cudaErrorIllegalAddress"),
    "none": ("ok", "the kernel runs on a GPU"),
    "block": ("crashed", "CUDA reported cudaErrorInvalid"),
    "short": ("wrong", "y[99] is never written"),
    "uncleared": ("wrong", "nan"),
    "input": ("wrong", "modifies the read-only buffer x"),
    "overflow": ("wrong", "writes past the end of calls"),
    "underflow": ("wrong", "writes before the start of calls"),
    "type": ("crashed", "the element type of buffer 'x'"),
    "name": ("crashed", "no buffer 'z'; it has x, y, calls"),
}


def test_a_fault_fails_only_its_point(gpu, measure):
    """The points of one variant share a worker, and CUDA never recovers from an illegal address."""
    all_tables = measure(**SCALE, params={"fault": list(FAULTS)}, counters="time", races=False)
    assert len(all_tables) == len(FAULTS)
    for (row,) in (tables["results"] for tables in all_tables):
        status, detail = FAULTS[row["fault"]]
        assert row["status"] == status, row["note"]
        assert detail in row["note"]


def test_a_row_has_the_numbers_of_the_gpu_and_none_of_the_cpu(gpu, measure):
    (tables,) = measure(**SCALE, threads=[2, 4], bind=["close", "spread"], flags=["", "-O2"])
    (row,) = tables["results"]
    assert (row["isa"], row["omp_threads"], row["device_name"]) == ("cuda", 1, gpu.name)
    assert row["result_check"] == "passed"
    assert row["race_check"] == ("passed" if shutil.which("compute-sanitizer") else "did not apply")
    assert "nvcc was not given -O2" in row["note"]
    assert 0 < row["device_time_low"] <= row["device_time"] <= row["device_time_high"]
    assert row["device_time"] < row["ET"]
    assert 0 < row["transfer_time"] < row["ET"]
    assert row["device_memory"] == 3 * 400 + 2 * 4
    assert row["peak_flops"] > row["flops"] / row["device_time"]
    assert row["peak_bandwidth"] > row["bytes"] / row["device_time"]
    assert not {"IC", "TIC", "misses", "L2_misses", "cycles", "user_time"} & row.keys()
    assert not (tables["threads"] or tables["lines"] or tables["regions"])
    explained_columns = {name for note in tables["notes"] for name in note["columns"].split()}
    assert {"IC", "misses", "cycles"} <= explained_columns
    assert (row["device_source"] == "ncu" and row["device_IC"] > 0) != (
        "device_IC" in explained_columns
    )


def test_work_in_a_non_blocking_stream_is_checked_and_timed(gpu, points):
    (row,) = points(**SCALE | {"impl": "stream"})
    assert row["result_check"] == "passed"
    assert row["device_time"] >= 0.5e-3


def test_creating_the_context_is_not_part_of_the_first_call(stub_gpu, plan, monkeypatch):
    monkeypatch.setenv("STUB_CONTEXT_SECONDS", "0.5")
    scale_plan = plan(**SCALE, counters="time", races=False)
    with WorkerPool(scale_plan) as pool:
        check_point(pool, result := PointResult(scale_plan.points[0]))
    assert 0 < result.first_call_seconds < 0.5


def test_nvcc_flags_multiply_only_the_gpu_points(stub_gpu, plan):
    keys = {"counters": "time", "races": False, "impl": ["baseline", "gpu"]}
    points = plan(**SCALE | keys, flags=["", "-O2"], nvcc_flags=["", "--fmad=false"]).points
    axes = [(point.impl, point.flags, point.get_columns()["nvcc_flags"]) for point in points]
    assert axes == [
        ("baseline", "", ""),
        ("baseline", "-O2", ""),
        ("gpu", "", ""),
        ("gpu", "", "--fmad=false"),
    ]
    assert points[2].builds[0].library != points[3].builds[0].library


def test_a_gpu_that_nvcc_cannot_target_is_skipped(stub_gpu, measure, monkeypatch):
    monkeypatch.setattr(find_nvcc(), "arch_option", None)
    (tables,) = measure(**SCALE, counters="time", races=False)
    assert tables["results"][0]["status"] == "skipped"
    assert get_reasons(tables) == [Reason.UNSUPPORTED_DEVICE]


def test_copies_and_the_first_launch_are_not_the_kernels_time(stub_gpu, measure, monkeypatch):
    monkeypatch.setenv("STUB_DELAY_SECONDS", "1000")
    (tables,) = measure(**SCALE, counters="time", races=False)
    for row in (*tables["results"], *tables["samples"]):
        assert round(row["transfer_time"] / 1000) == 4  # x in, y out, and calls both ways
        assert row["device_time"] < 1000


def test_cold_caches_are_skipped(stub_gpu, measure):
    warm, cold = measure(**SCALE, caches=["warm", "cold"], counters="time", races=False)
    assert (warm["results"][0]["status"], cold["results"][0]["status"]) == ("ok", "skipped")
    assert get_reasons(cold) == [Reason.NOT_ON_DEVICE]


def test_a_workload_that_no_file_defines_is_rejected(stub_gpu, plan):
    with pytest.raises(InputError, match="unknown workload, 'scale'; list the C"):
        plan(kernels=[TEST_DIRECTORY / "scale.cu"])
