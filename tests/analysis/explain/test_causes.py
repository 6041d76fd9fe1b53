"""The rules, on stored sweeps of the model-labelled benchmarks/explain/development.cpp."""

import dataclasses
import json
import re
from pathlib import Path

import pytest

import layerprof
from layerprof.analysis.explain.caveats import CaveatKind
from layerprof.analysis.explain.pipeline import analyze_run

from .queries import get_caveats

STORED_DIRECTORY = Path(__file__).with_name("stored")
SOURCE = Path(__file__).parents[3] / "benchmarks" / "explain" / "development.cpp"
EXPECTED_CAUSES = dict(re.findall(r"^KERNEL\((\w+), (\w+),", SOURCE.read_text(), re.MULTILINE))


@pytest.fixture(scope="module")
def one_thread():
    return layerprof.load(STORED_DIRECTORY / "one_thread")


@pytest.fixture(scope="module")
def team():
    return layerprof.load(STORED_DIRECTORY / "team")


@pytest.fixture(scope="module")
def causes(one_thread, team):
    return get_main_causes(one_thread) | get_main_causes(team)


def get_main_causes(results):
    return {row.case.removeprefix("kernel = "): row.cause for row in results.explain().summary}


def get_cause_names(causes):
    return {kernel: cause.name if cause else "none" for kernel, cause in causes.items()}


def get_main_evidence(results, kernel):
    ((_, cause),) = analyze_run(results, f"kernel={kernel}").summary.variants
    return cause.cost.evidence


def test_the_expected_cause_ranks_first(causes):
    assert get_cause_names(causes) == EXPECTED_CAUSES


def test_every_cause_has_a_location_evidence_and_a_remedy(causes):
    for cause in filter(None, causes.values()):
        assert re.match(r"(development.cpp|planted.hpp):\d+", cause.place)
        assert cause.evidence and cause.remedy
        assert cause.gain is None or cause.gain >= 1


def test_imbalance_is_located_in_the_uneven_region(causes, team):
    point = team.df.query("kernel == 'second_loop_uneven' and omp_threads == 2")["point"].item()
    second_line = team.regions.loc[team.regions["point"] == point, "line"].max()
    assert causes["second_loop_uneven"].place == f"development.cpp:{second_line}"


def test_the_gain_from_balancing_is_the_lost_speedup(causes):
    # The second half of a triangle has three quarters of its area.
    assert causes["triangle"].gain == pytest.approx(1.5, rel=0.05)


def test_imbalance_identifies_a_large_task(team):
    task = get_main_evidence(team, "one_large_task")
    assert task.task_count == 8
    assert 0.8 <= task.work_fraction < 0.9


@pytest.mark.parametrize(
    ("callee", "takes_lock", "uses_global_state"), [("rand", True, False), ("drand48", False, True)]
)
def test_library_calls_identify_the_shared_resource(team, callee, takes_lock, uses_global_state):
    calls = get_main_evidence(team, f"libc_{callee}")
    assert (calls.callees[0], calls.library) == (callee, "libc.so.6")
    assert (calls.takes_lock, calls.uses_global_state) == (takes_lock, uses_global_state)


def test_a_chain_identifies_an_in_order_reduction(one_thread):
    chain = get_main_evidence(one_thread, "dot_product")
    assert chain.operations == "4 addss"
    assert chain.is_scalar_sum and chain.has_vector_operations


def test_without_samples_the_work_is_unexplained(one_thread):
    empty_tables = {name: getattr(one_thread, name)[:0] for name in ("loops", "calls", "lines")}
    actual = get_cause_names(get_main_causes(dataclasses.replace(one_thread, **empty_tables)))
    needs_no_samples = {"bandwidth", "page_faults", "denormals"}
    assert actual == {
        kernel: cause if (cause := EXPECTED_CAUSES[kernel]) in needs_no_samples else "unexplained"
        for kernel in actual
    }


def test_a_disturbed_run_has_only_the_causes_that_counts_show(team):
    tables = {name: getattr(team, name).assign(cpu_wait=0.4) for name in ("df", "samples")}
    disturbed = dataclasses.replace(team, **tables)
    causes = get_main_causes(disturbed)
    for kernel, cause in causes.items():
        assert cause.name in ("withheld", EXPECTED_CAUSES[kernel])
        assert cause.gain is None
    assert (causes["triangle"].name, causes["libc_rand"].name) == ("imbalance", "withheld")
    explanation = disturbed.explain()
    assert str(explanation).startswith("DISTURBED")
    assert {finding.data["cause"] for finding in explanation.of_kind("scaling")} == {None}


def test_a_pair_reports_the_cause_that_only_the_slower_point_has(one_thread):
    pair = ("baseline:1:kernel=dot_product", "baseline:1:kernel=sse2_polynomial")
    finding = one_thread.explain(pair).findings[0]
    assert finding.data["cause"] == "dependency_chain"
    assert "omp simd" in finding.remedy


@pytest.mark.parametrize(("kernel", "expected"), [("early_exit", True), ("dot_product", False)])
def test_learnable_branches_are_a_caveat(one_thread, kernel, expected):
    caveats = get_caveats(one_thread, only=f"kernel={kernel}")
    assert (CaveatKind.LEARNABLE_BRANCHES in caveats) == expected


@pytest.mark.slow
def test_json_has_the_findings_of_every_case(cli, team):
    output = json.loads(cli("explain", STORED_DIRECTORY / "team", "--json").stdout)
    cases = {finding["case"] for finding in output["findings"] if finding["kind"] == "scaling"}
    assert cases == {row["case"] for row in output["summary"]}
    assert len(cases) == team.df["kernel"].nunique()
