import json
import random
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerprof
from layerprof.analysis.compare import UndecidedReason, Verdict
from layerprof.analysis.compare.differences import CountSources, Difference
from layerprof.analysis.compare.uncertainty import compute_ratio_interval
from layerprof.base.errors import InputError
from layerprof.store.rows import ResultRow

from ..synthetic_results import make_counts, make_point, write_run

LAB_TABLE = Path(__file__).parent.parent / "data" / "lab_table.txt"
CALIBRATION = {"clock_MHz": 4000, "core_pace": 5.0, "barrier_latency": 2e-7}


def make_row(time=1.0, impl="nn", threads=2, **cells):
    return (
        make_point(impl, threads, time, ET_low=0.99 * time, ET_high=1.01 * time)
        | CALIBRATION
        | cells
    )


@pytest.fixture
def compare(tmp_path):
    def run(old, new, threshold=0.05, params=(), **new_run):
        directories = (
            write_run(tmp_path / "old", old, params),
            write_run(tmp_path / "new", new, params, **new_run),
        )
        return layerprof.compare(*directories, threshold)

    return run


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (make_row(), make_row(), "same"),
        (make_row(), make_row(1.03), "same"),
        (make_row(), make_row(1.10), "slower"),
        (make_row(), make_row(0.90), "faster"),
        (make_row(), make_row(1.10, ET_low=0.95), "unclear"),
        (make_row(ET_high=1.2), make_row(1.10), "unclear"),
        (make_row(), make_row(1.10, clock_MHz=3650), "unclear"),
        (make_row(), make_row(1.048, clock_MHz=4200), "slower"),
        (make_row(), make_row(1.9, core_pace=4.0), "unclear"),
        (make_row(), make_row(4.0, core_pace=4.0), "slower"),
        (make_row(core_pace=2.5), make_row(0.5), "unclear"),
        (make_row(core_pace=2.5), make_row(1.1), "slower"),
        (make_row(), make_row(1.3, barrier_latency=5e-7), "unclear"),
        (make_row(), make_row(3.0, barrier_latency=4e-7), "unclear"),
        (make_row(barrier_latency=5e-7), make_row(1.3), "unclear"),
        (make_row(threads=8), make_row(1.2, threads=8), "unclear"),
        (make_row(threads=8), make_row(2.0, threads=8), "slower"),
        (make_row(**make_counts(2)), make_row(1.1, ET_low=0.9, **make_counts(2, 1.1)), "slower"),
        (make_row(**make_counts(2)), make_row(1.0, **make_counts(2, 1.1)), "same"),
        (make_row(), make_point("nn", 2, None, status="wrong"), "failed"),
        (make_point("nn", 2, None, status="crashed"), make_row(), "fixed"),
    ],
)
def test_verdicts(compare, old, new, verdict):
    result = compare([old], [new])
    assert [change.verdict for change in result.changes] == [verdict]
    assert result.regressed == (verdict in ("slower", "failed"))
    assert verdict in str(result).splitlines()[1].lower()


def test_the_factors_multiply_to_the_ratio(compare):
    new = make_row(1.5, **make_counts(2, 1.2) | {"cycles": 1.32 * make_counts(2)["cycles"]})
    result = compare([make_row(**make_counts(2))], [new])
    assert result.changes[0].ratios == pytest.approx(
        {"IC": 1.2, "CPI": 1.1, "CT": 1.5 / 1.32, "ET": 1.5}
    )
    assert result.df["IC"].tolist() == pytest.approx([1.2])
    assert CountSources("cycles", "estimated", "estimated") in result.data.differences.count_sources
    assert "estimated cycles" in str(result)


def test_counts_from_different_sources_are_not_compared(compare):
    new = make_row(1.1, ET_low=0.9, **make_counts(2, 2) | {"IC_source": "papi"})
    result = compare([make_row(**make_counts(2))], [new])
    (change,) = result.changes
    assert (change.ratios["IC"], change.ratios["CPI"], change.verdict) == (None, None, "unclear")
    assert CountSources("IC", "valgrind", "papi") in result.data.differences.count_sources
    assert "valgrind → papi" in str(result)


def test_different_hardware_is_reported(compare):
    assert compare([make_row()], [make_row()]).machines_differ is False
    result = compare([make_row()], [make_row()], machine={"cpu": "Another", "usable_cpus": 2})
    assert result.machines_differ
    assert result.data.differences.hardware == [Difference("cpu", "A synthetic CPU", "Another")]
    assert "A synthetic CPU → Another" in str(result)


@pytest.mark.parametrize(
    ("machine", "new", "verdict", "exit_status"),
    [
        ({"cpu": "Another"}, make_row(**make_counts(2)), "unclear", 3),
        ({"cpu": "Another"}, make_row(3), "unclear", 3),
        ({"cpu": "Another"}, make_row(0.3), "unclear", 3),
        ({"cpu": "Another"}, make_row(0.5, **make_counts(2, 1.5)), "slower", 1),
        ({"cpu": "Another"}, make_row(2, **make_counts(2, 0.5)), "faster", 0),
        ({"cpu": "Another"}, make_row(2, **make_counts(2, 2), isa="avx2"), "unclear", 3),
        ({"cpu": "Another"}, make_row(status="wrong"), "failed", 1),
        ({"usable_cpus": 1}, make_row(3), "unclear", 3),
        ({"usable_cpus": 8}, make_row(3), "slower", 1),
    ],
)
def test_only_exact_counts_decide_between_processors(compare, machine, new, verdict, exit_status):
    result = compare([make_row(**make_counts(2))], [new], machine=machine)
    assert (result.changes[0].verdict, result.exit_status) == (verdict, exit_status)
    assert verdict in str(result)


def test_points_are_matched_by_their_settings_and_not_their_order(compare):
    old = [make_row(8, tile=8), make_row(16, tile=16), make_row(impl="gone")]
    new = [make_row(16, tile=16), make_row(32, tile=32), make_row(8, tile=8)]
    result = compare(old, new, params=["tile"])
    assert {change.point: change.ratio for change in result.changes} == {
        "nn:2:tile=16": 1,
        "nn:2:tile=8": 1,
    }
    assert (result.only_old, result.only_new) == (["gone:2"], ["nn:2:tile=32"])
    assert not result.regressed


def test_a_setting_that_is_not_swept_may_differ(compare):
    result = compare([make_row(flags="-O3")], [make_row(2, flags="-O1")])
    assert result.regressed
    assert result.data.differences.settings == [Difference("flags", "-O3", "-O1")]
    assert "flags -O3 → -O1" in str(result)


def test_a_new_point_that_fails_is_a_regression(compare):
    assert compare(
        [make_row()], [make_row(), make_point("added", 1, None, status="crashed")]
    ).regressed


@pytest.mark.parametrize("other", [{"layer": 15}, {"flops": 2e6}, {"dtype": "f32"}])
def test_points_with_different_work_are_not_compared(compare, other):
    with pytest.raises(InputError, match="no point in common"):
        compare([make_row(flops=1e6)], [make_row(flops=1e6) | other])


def test_an_unfinished_run_cannot_pass(compare):
    with pytest.raises(InputError, match="did not finish"):
        compare([make_row()], [make_row()], finished=False)


@pytest.mark.parametrize("threshold", [0.2, "0.2", "20%", "20"])
def test_ways_to_write_a_threshold(compare, threshold):
    assert not compare([make_row()], [make_row(1.15)], threshold).regressed
    assert compare([make_row()], [make_row(1.25)], threshold).regressed


@pytest.mark.parametrize("threshold", ["-1", "nan", "inf", "much", ""])
def test_a_bad_threshold_is_rejected(compare, threshold):
    with pytest.raises(InputError, match="threshold"):
        compare([make_row()], [make_row()], threshold)


def test_standalone_tables_can_be_compared():
    result = layerprof.compare(LAB_TABLE, layerprof.load(LAB_TABLE))
    assert [change.ratio for change in result.changes] == [1] * 20
    assert result.machines_differ is None


def test_a_single_directory_is_compared_with_its_previous_run(tmp_path):
    write_run(tmp_path, [make_row(3)])
    with pytest.raises(InputError, match="no earlier run"):
        layerprof.compare(tmp_path)
    write_run(tmp_path / "history" / "20250101000000", [make_row(1)])
    write_run(tmp_path / "history" / "20250102000000", [make_row(2)])
    assert layerprof.compare(tmp_path).changes[0].ratio == 1.5


def test_a_long_table_shows_its_regressions(compare):
    old = [make_row(layer=k) for k in range(200)]
    text = str(compare(old, [*old[:-1], make_row(2, layer=199)]))
    assert text.splitlines()[1].startswith("nn:2:layer=199")
    assert len(text.splitlines()) < 80


@pytest.mark.slow
def test_exit_status_and_json(cli, tmp_path):
    write_run(tmp_path / "old", [make_row()])
    write_run(tmp_path / "new", [make_row(1.5)])
    slower = cli("compare", "old", "new", "--json")
    assert slower.returncode == 1
    assert json.loads(slower.stdout)["changes"][0]["ratio"] == 1.5
    assert cli("compare", "new", "old").returncode == 0
    assert cli("compare", "old", "missing").returncode == 2


@pytest.mark.parametrize(
    ("new", "status", "undecided"),
    [
        ([make_row(), make_row(1.01, "b")], 0, {}),
        ([make_row(), make_row(1, "b"), make_row(1, "added")], 0, {}),
        ([make_row()], 3, {"b:2": UndecidedReason.MISSING}),
        ([make_row(), make_row(1, "b", layer=3)], 3, {"b:2": UndecidedReason.MISSING}),
        (
            [make_row(), make_point("b", 2, None, status="skipped")],
            3,
            {"b:2": UndecidedReason.SKIPPED},
        ),
        (
            [make_point("b", 2, None, status="skipped")],
            3,
            {"nn:2": UndecidedReason.MISSING, "b:2": UndecidedReason.SKIPPED},
        ),
        (
            [make_row(), make_row(2, "b", core_pace=4.7)],
            3,
            {"b:2": UndecidedReason.ABOVE_THRESHOLD},
        ),
        (
            [make_row(), make_row(2, "b", barrier_latency=1.2e-7)],
            3,
            {"b:2": UndecidedReason.ABOVE_THRESHOLD},
        ),
        ([make_row(), make_row(1, "b", ET_high=3)], 3, {"b:2": UndecidedReason.WIDE_INTERVAL}),
        ([make_row(), make_row(1, "b", core_pace=6)], 3, {"b:2": UndecidedReason.WIDE_INTERVAL}),
        ([make_row(2)], 1, {"b:2": UndecidedReason.MISSING}),
    ],
)
def test_a_comparison_passes_only_if_no_point_is_undecided(compare, new, status, undecided):
    result = compare([make_row(), make_row(1, "b")], new)
    assert result.exit_status == status
    assert result.data.undecided == undecided
    assert result.undecided.keys() == undecided.keys()
    assert all(f"{name}: {text}" in result.conclusion for name, text in result.undecided.items())
    assert result.conclusion.startswith("Regression at") == (status == 1)
    assert ("No regression found" in str(result)) == (status == 0)
    assert result.inconclusive == result.to_dict()["inconclusive"] == (status == 3)
    assert len(result.df) == len(result.changes)


@pytest.mark.parametrize("new", [make_row(1.01, ET_high=1.2), make_row(0.8, ET_high=1.1)])
def test_an_unclear_point_passes_if_it_cannot_hide_a_regression(compare, new):
    result = compare([make_row()], [new])
    assert (result.changes[0].verdict, result.exit_status) == (Verdict.UNCLEAR, 0)
    assert "1 unclear" in result.conclusion


def test_json_and_df_have_the_documented_keys(compare):
    failed = make_point("b", 2, None, status="crashed", note="SIGSEGV | no IC: none")
    result = compare([make_row(), make_row(impl="gone")], [make_row(2, core_pace=4.7), failed])
    record = json.loads(json.dumps(result.to_dict()))
    assert set(record) == {
        *("regressed", "inconclusive", "exit_status", "conclusion", "changes", "threshold"),
        *("machines_differ", "only_old", "only_new", "notes", "undecided", "paired"),
    }
    columns = ["point", "verdict", "old_ET", "new_ET", "ratio", "low", "high", "note", "doubt"]
    assert list(result.df.columns) == [*columns, "IC", "CPI", "CT"]
    unclear, failure = record["changes"]
    assert set(unclear) == {*columns, "ratios"}
    assert unclear["doubt"] == record["undecided"]["nn:2"]
    assert (failure["verdict"], failure["note"]) == ("failed", "crashed: SIGSEGV")
    assert record["conclusion"].splitlines()[0].endswith("1 failed, 1 unclear, 1 missing.")


def test_a_run_passes_against_itself_however_noisy(compare):
    run = [make_row(threads=8, ET_high=5), make_point("b", 2, None, status="skipped")]
    assert compare(run, run).exit_status == 0
    assert layerprof.compare(LAB_TABLE, LAB_TABLE).exit_status == 0


@pytest.mark.slow
def test_the_command_exits_with_3_if_inconclusive(cli, tmp_path):
    write_run(tmp_path / "old", [make_row(), make_row(impl="gone")])
    write_run(tmp_path / "new", [make_row()])
    process = cli("compare", "old", "new", "--json")
    assert process.returncode == 3
    assert list(json.loads(process.stdout)["undecided"]) == ["gone:2"]


ROWS = st.builds(
    make_row,
    st.floats(1e-9, 100),
    clock_MHz=st.floats(1000, 5000),
    core_pace=st.floats(0.1, 8),
    barrier_latency=st.floats(1e-8, 1e-4),
).map(ResultRow.from_dict)


@given(ROWS, ROWS, st.integers(1, 1000))
def test_swapping_the_runs_inverts_the_interval(old, new, point_count):
    low, high = compute_ratio_interval(old, new, point_count)
    assert low < new.ET / old.ET < high
    assert compute_ratio_interval(new, old, point_count) == pytest.approx((1 / high, 1 / low))


def test_many_noisy_points_have_the_false_alarm_rate_of_one():
    rng = random.Random(1)

    def make_noisy_row():
        time = rng.lognormvariate(0, 0.05)
        return ResultRow(ET=time, ET_low=time / 1.103, ET_high=time * 1.103, **CALIBRATION)

    alarm_count = sum(
        any(
            compute_ratio_interval(make_noisy_row(), make_noisy_row(), 24)[0] > 1 for _ in range(24)
        )
        for _ in range(300)
    )
    assert alarm_count <= 0.04 * 300
