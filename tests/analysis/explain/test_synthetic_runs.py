"""Findings on synthetic results, for conditions that a real machine does not produce on demand."""

import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerprof
from layerprof.analysis.explain.caveats import CaveatKind
from layerprof.analysis.explain.pairs import PairComparison
from layerprof.analysis.explain.pipeline import analyze_run

from ...synthetic_results import PEAKS, make_counts, make_point, make_thread_rows, write_run
from .queries import get_caveats, select_findings

WAIT_COLUMNS = ("serial_time", "barrier_time", "lock_time", "fork_join_time")
MACHINE = {"usable_cpus": 2, "cores": 2}
PAPI = {f"{name}_source": "papi" for name in ("IC", "misses", "cycles")}


def load_run(directory, rows, **fractions):
    """`fractions` are each thread's times over ET. By default, threads never wait."""
    fractions = dict.fromkeys(WAIT_COLUMNS, 0) | {"work_time": 1, "user_time": 1} | fractions
    threads = [
        thread
        | {name: fraction * rows[thread["point"]]["ET"] for name, fraction in fractions.items()}
        | {"regions": 1}
        for thread in make_thread_rows(rows)
    ]
    return layerprof.load(write_run(directory, rows, tables={"threads": threads}, machine=MACHINE))


def get_scaling(results):
    (finding,) = results.explain().of_kind("scaling")
    return finding


def test_overlapping_intervals_are_a_tie(tmp_path):
    rows = [make_point("a", 1, 1.0), make_point("b", 1, 1.05), make_point("c", 1, 2.0)]
    results = load_run(tmp_path, rows)
    ranking = results.explain().findings[0].data
    assert (ranking["tied_with_best"], ranking["tied_with_worst"]) == (["b:1"], [])
    assert results.explain(("b:1", "a:1")).findings[0].data["tie"]


@pytest.mark.parametrize(
    ("team_cells", "cause"),
    [
        ({}, "unexplained"),
        (PEAKS | {"bytes": 2.5e10, "Tmisses": 4e8}, "bandwidth"),
        ({"core_pace": 2.5}, "shared_cores"),
        ({"clock_MHz": 2200}, "clock"),
        ({"IC": None, "TIC": None}, "unexplained"),
        ({"ET_low": 0.45}, None),
    ],
)
def test_slower_work_gets_a_cause_only_with_evidence(tmp_path, team_cells, cause):
    pace = {"core_pace": 5, "clock_MHz": 4000}
    rows = [
        make_point("a", 1, 1.0, **make_counts(1) | pace),
        make_point("a", 2, 0.9, **make_counts(2) | pace | team_cells),
    ]
    assert get_scaling(load_run(tmp_path, rows)).data["cause"] == cause


def test_the_warning_and_the_limits_report_the_same_disturbed_points(tmp_path):
    paces = {"a": 5, "b": 3, "c": 4.5}
    rows = [make_point(impl, 1, 1.0, core_pace=pace) for impl, pace in paces.items()]
    results = load_run(tmp_path, rows)
    (warning,) = analyze_run(results).warnings
    assert warning.kind is CaveatKind.DISTURBED_RUN
    assert [row.impl for row in warning.rows] == ["b"]
    assert get_caveats(results)[CaveatKind.DISTURBED_POINTS].rows == warning.rows


def test_oversubscribed_times_are_excluded_from_the_diagnosis(tmp_path):
    rows = [make_point("a", 1, 1.0), make_point("a", 2, 0.5), make_point("a", 8, 0.6)]
    finding = get_scaling(load_run(tmp_path, rows))
    assert finding.data["bottleneck"] is None
    assert [loss["threads"] for loss in finding.data["lost"]] == [2]
    assert "the most threads that fit the CPUs" in finding.text


def test_serial_code_loses_all_but_one_thread(tmp_path):
    rows = [make_point("a", threads, 1.0, oversubscribed=False) for threads in (1, 2, 8)]
    results = load_run(tmp_path, rows, work_time=0, serial_time=1)
    assert get_scaling(results).data["lost"][-1]["parts"]["serial"] == pytest.approx(7)


def test_a_lower_clock_is_detected_from_reference_cycles(tmp_path):
    counts = make_counts(1) | PAPI
    rows = [
        make_point("hot", 1, 1.5, **counts, PAPI_REF_CYC=1.5 * counts["cycles"]),
        make_point("cool", 1, 1.0, **counts, PAPI_REF_CYC=counts["cycles"]),
    ]
    results, pair = load_run(tmp_path, rows), ("hot:1", "cool:1")
    (comparison,) = select_findings(results, PairComparison, pair)
    assert comparison.gap.is_due_to_clock
    assert comparison.gap.cycle_length_ratio == pytest.approx(1.5)
    finding = results.explain(pair).findings[0]
    assert "hot:1 was 0.67" in finding.text
    assert "`performance` governor" in finding.remedy


def test_counts_from_different_sources_give_no_split(tmp_path):
    counts = make_counts(1)
    rows = [make_point("a", 1, 2.0, **counts), make_point("b", 1, 1.0, **counts | PAPI)]
    ratios = load_run(tmp_path, rows).explain(("a:1", "b:1")).ratios
    assert ratios == {"IC": None, "CPI": None, "CT": None, "ET": 2}


def test_a_failed_point_is_reported_first_and_is_not_ranked(tmp_path):
    rows = [make_point("a", 1, 2.0), make_point("<b>", 1, None, status="wrong", note="it raced")]
    explanation = load_run(tmp_path, rows).explain()
    assert "<b>:1: it raced" in explanation.findings[0].text
    assert explanation.of_kind("ranking")[0].data["best"] == "a:1"
    assert "<b>:1" not in explanation._repr_html_()


def test_a_build_is_scored_against_the_roof_of_its_instruction_set(tmp_path):
    rates = PEAKS | {"bytes": 1e6, "isa_peak_flops": PEAKS["peak_flops"] / 4}
    results = layerprof.load(write_run(tmp_path, [make_point("a", 1, 5e-3, **rates)]))
    (finding,) = results.explain().of_kind("roofline")
    assert finding.data["bound"] == "compute"
    assert "80% of the compute roof of sse2 and 20% of the widest" in finding.text


@st.composite
def generate_points(draw):
    keys = st.tuples(st.sampled_from(["baseline", "a"]), st.sampled_from([1, 2, 3, 8]))
    extras = st.sampled_from([{}, PEAKS, PAPI, {"core_pace": 3}, {"core_pace": 5}, {"IC": None}])
    rows = []
    for impl, threads in draw(st.lists(keys, min_size=1, max_size=8, unique=True)):
        counts = make_counts(threads, draw(st.floats(0.5, 3))) if draw(st.booleans()) else {}
        rows.append(make_point(impl, threads, draw(st.floats(1e-7, 10)), **counts | draw(extras)))
    return rows


@pytest.mark.slow
@settings(max_examples=60)
@given(generate_points(), st.booleans())
def test_losses_add_up_and_ratios_multiply(rows, has_thread_rows):
    tables = {"threads": [thread | {"regions": 1} for thread in make_thread_rows(rows)]}
    with tempfile.TemporaryDirectory() as directory:
        write_run(Path(directory), rows, tables=tables if has_thread_rows else None)
        explanation = layerprof.load(directory).explain()
    for scaling in explanation.of_kind("scaling"):
        for loss in scaling.data["lost"]:
            assert sum(loss["parts"].values()) == pytest.approx(loss["total"], abs=1e-5)
    for ratios in (pair.data["ratios"] for pair in explanation.of_kind("pair")):
        assert ratios["IC"] * ratios["CPI"] * ratios["CT"] == pytest.approx(ratios["ET"])
    assert json.loads(json.dumps(explanation.to_dict(), allow_nan=False))["findings"]
