"""compute-sanitizer and Nsight Compute. The files in reports/ were recorded on an H100."""

import shutil
from pathlib import Path

import pytest

from layerprof.store.columns import DEVICE_COUNTS
from layerprof.store.notes import Reason
from layerprof.store.rows import ResultRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.device_counts import parse_log, record_counts
from layerprof.sweep.sources.device_races import evaluate_report

from ..point_tables import find_note, get_reasons
from .test_points import SCALE

REPORTS = Path(__file__).with_name("reports")
NCU_LOG = (REPORTS / "ncu.csv").read_text().splitlines()
FAULTS = SCALE | {"kernels": [REPORTS.with_name(name) for name in ("scale.cpp", "faults.cu")]}
TIMEOUT_NOTE = Reason.PASS_FAILED.make_note(detail="it timed out")


def require_tool(name):
    if not shutil.which(name):
        pytest.skip(f"{name} is not on the PATH")


@pytest.mark.parametrize(
    ("name", "detail"),
    [
        ("out_of_bounds", "at faults.cu:5: Invalid __global__ read of size 4 bytes"),
        ("warp_race", "between a write at faults.cu:8 and a read at faults.cu:9"),
    ],
)
def test_a_reported_fault_fails_even_an_incomplete_check(name, detail):
    check = evaluate_report(REPORTS / f"{name}.xml", TIMEOUT_NOTE)
    assert check.status == "failed"
    assert detail in check.faults[0].text


@pytest.mark.parametrize(
    ("report", "failure", "status"),
    [
        ("<Output/>", None, "passed"),
        ("<Output/>", TIMEOUT_NOTE, "did not apply"),
        ("<Output><record>", None, "did not apply"),
        (
            "<Output><record><what><text>Unsupported</text></what></record></Output>",
            None,
            "did not apply",
        ),
        (
            "<Output><record><what><source><where/></source></what></record></Output>",
            None,
            "passed",
        ),
    ],
    ids=["clean", "timeout", "truncated", "tool_error", "race_in_a_library"],
)
def test_only_a_complete_report_passes(report, failure, status, tmp_path):
    (tmp_path / "report.xml").write_text(report)
    assert evaluate_report(tmp_path / "report.xml", failure).status == status


def test_launches_are_summed_and_ratios_are_weighted():
    """The log has a launch with 32-way bank conflicts, one without, and one with a stride of 9."""
    result = PointResult(None)
    record_counts(result, parse_log(NCU_LOG))
    row, warp_count = result.row, 2**22 // 32
    assert row.device_IC == 3 * 27 * warp_count
    assert row.device_bank_conflicts == 2 * 31 * warp_count
    assert row.device_coalescing == pytest.approx(3 / (1 + 1 + 8))
    assert row.device_occupancy == pytest.approx(0.588, abs=0.001)
    assert row.device_kernel_time == pytest.approx(123.2e-6)
    assert None not in map(row.get_value, DEVICE_COUNTS)


@pytest.mark.parametrize(("flops", "peak_flops"), [(1, 10), (100, None)])
def test_tensor_cores_remove_the_compute_roof_if_it_is_the_lower_one(flops, peak_flops):
    result = PointResult(None, row=ResultRow(flops=flops, bytes=1, peak_flops=10, peak_bandwidth=1))
    record_counts(result, [parse_log(NCU_LOG)[0]._replace(tensor_cycles=1)])
    assert result.row.peak_flops == peak_flops


@pytest.mark.parametrize(
    ("lines", "failure", "reason"),
    [
        (
            ["==ERROR== ERR_NVGPUCTRPERM - no access"],
            TIMEOUT_NOTE,
            Reason.DEVICE_COUNTERS_FORBIDDEN,
        ),
        ([*NCU_LOG, "==ERROR== LaunchFailed"], None, Reason.PASS_FAILED),
        (NCU_LOG, TIMEOUT_NOTE, Reason.PASS_FAILED),
        ([line.replace('"3,538,944"', '"n/a"') for line in NCU_LOG], None, Reason.PASS_FAILED),
        ([], None, Reason.PASS_FAILED),
    ],
    ids=["forbidden", "error", "timeout", "missing_metric", "no_launch"],
)
def test_an_incomplete_log_gives_no_counts(lines, failure, reason):
    assert parse_log(lines, failure).reason is reason


@pytest.mark.slow
def test_missing_tools_leave_empty_cells_with_the_reason(stub_gpu, measure, monkeypatch):
    find_program, tools = shutil.which, ("ncu", "compute-sanitizer")
    monkeypatch.setattr(shutil, "which", lambda name: None if name in tools else find_program(name))
    (tables,) = measure(**SCALE)
    (row,) = tables["results"]
    assert (row["status"], row["race_check"]) == ("ok", "did not apply")
    assert not any(row[name] is not None for name in (*DEVICE_COUNTS, "device_source"))
    for column in ("race_check", *DEVICE_COUNTS):
        assert find_note(tables, column)[0] is Reason.NO_CUDA_TOOL


@pytest.mark.slow
def test_a_report_that_is_written_at_exit_fails_the_point(stub_gpu, measure, monkeypatch):
    monkeypatch.setenv("STUB_REPORT", str(REPORTS / "out_of_bounds.xml"))
    for tables in measure(**SCALE, params={"fault": ["none", "address"]}):
        (row,) = tables["results"]
        assert (row["status"], row["race_check"]) == ("wrong", "failed")
        assert get_reasons(tables)[0] is Reason.DEVICE_FAULT


@pytest.mark.slow
def test_the_sanitizer_finds_faults_that_leave_the_result_correct(real_gpu, points):
    require_tool("compute-sanitizer")
    rows = points(**FAULTS, races=True, params={"fault": ["none", "read", "race"]})
    assert [row["race_check"] for row in rows] == ["passed", "failed", "failed"]
    assert "at faults.cu:15: Invalid __global__ read" in rows[1]["note"]
    assert "a race on shared memory" in rows[2]["note"]


@pytest.mark.slow
def test_ncu_counts_exactly_one_call(real_gpu, measure):
    require_tool("ncu")
    all_tables = measure(**FAULTS, races=False, params={"fault": ["none", "banks"]})
    if Reason.DEVICE_COUNTERS_FORBIDDEN in get_reasons(all_tables[0]):
        pytest.skip("this user may not read the GPU's counters")
    # Each of 4 warps has one store and one load, which take 32 wavefronts instead of 1.
    conflicts = [tables["results"][0]["device_bank_conflicts"] for tables in all_tables]
    assert conflicts == [0, 4 * 2 * 31]
