"""The lab's questions, answered from its published table."""

import json
import re
from pathlib import Path

import pytest

import layerprof
from layerprof.analysis.explain.caveats import CaveatKind
from layerprof.analysis.explain.lines import HotLines
from layerprof.analysis.explain.scaling import Scaling

from .queries import get_caveats, select_findings

TABLE = Path(__file__).parents[2] / "data" / "lab_table.txt"


@pytest.fixture(scope="module")
def table():
    return layerprof.load(TABLE)


def get_finding(table, kind, impl):
    return next(finding for finding in table.explain().of_kind(kind) if finding.impl == impl)


def test_best_and_worst(table):
    data = table.explain().findings[0].data
    assert (data["best"], data["worst"], data["tied_with_best"]) == ("nn:4", "n:8", [])


@pytest.mark.parametrize(
    ("impl", "speedup", "ends_at"),
    [("baseline", 1.0, 1), ("nn", 3.44, 4), ("b", 1.69, 4), ("n", 1.13, 2), ("i", 1.45, 4)],
)
def test_scaling(table, impl, speedup, ends_at):
    data = get_finding(table, "scaling", impl).data
    assert (round(data["speedup"], 2), data["ends_at"]) == (speedup, ends_at)
    assert data["efficiency"] == data["speedup"] / data["threads"]


def test_the_printed_parts_add_up(table):
    text = "\n".join(finding.text for finding in table.explain().findings)
    equations = re.findall(r"lost ([\d.]+) = (.*)", text)
    assert len(equations) == 15
    for total, parts in equations:
        terms = re.findall(r"(− )?(\d+\.\d\d) ", parts)
        assert sum(-float(n) if minus else float(n) for minus, n in terms) == pytest.approx(
            float(total)
        )


def test_baseline_is_serial_despite_its_extrapolated_tic(table):
    assert get_finding(table, "scaling", "baseline").data["bottleneck"] == "serial"
    assert CaveatKind.EXTRAPOLATED_TOTALS in get_caveats(table)


def test_only_loops_with_four_iterations_leave_threads_idle(table):
    plateaus = {
        scaling.series.impl: scaling.ic_plateau_thread_count
        for scaling in select_findings(table, Scaling)
    }
    assert plateaus == {"baseline": None, "nn": None, "b": 4, "n": 4, "i": None}


def test_n_runs_more_instructions_than_baseline(table):
    finding = get_finding(table, "lines", "n")
    assert round(finding.data["baseline_IC_ratio"], 2) == 0.52
    assert not any(lines.has_instruction_counts for lines in select_findings(table, HotLines))


def test_ct_rose_outside_user_mode_and_not_by_throttling(table):
    pairs = table.explain().of_kind("pair")
    (finding,) = (pair for pair in pairs if pair.data["points"] == ["i:4", "nn:4"])
    assert finding.data["dominant"] == "CT"
    assert "44% of the time outside user mode" in finding.text
    text = " ".join(table.explain().in_full().split())
    assert text.count("throttl") == text.count("this is not throttling") == 1


@pytest.mark.slow
def test_a_pair_as_json(cli):
    process = cli("explain", TABLE, "--json", "--pair", "i:4", "nn:4")
    expected = {"IC": 0.99, "CPI": 1.25, "CT": 1.79, "ET": 2.21}
    assert json.loads(process.stdout)["ratios"] == pytest.approx(expected, abs=0.005)


@pytest.mark.parametrize("only", ["baseline,b,i", "impl=1,3,5", ["baseline", "b", "i"]])
def test_only_accepts_lists(table, only):
    assert [row.impl for row in table.explain(only=only).summary] == ["b", "i", "baseline"]


def test_variants_can_be_selected_by_their_lab_number(table):
    assert table.explain(("5:4", "2:4")).ratios == table.explain(("i:4", "nn:4")).ratios


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        (("i:3", "nn:4"), "the choices are 1, 2, 4, 8"),
        (("basline:1", "nn:4"), "did you mean baseline"),
        (("i", "nn:4"), "any of 4 points"),
        (("i:4:tile=2", "nn:4"), "not an axis"),
        ("i:4", "name two points"),
    ],
)
def test_an_invalid_pair_is_rejected(table, pair, message):
    with pytest.raises(layerprof.InputError, match=message):
        table.explain(pair)
