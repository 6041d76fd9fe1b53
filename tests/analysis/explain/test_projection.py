"""Points with more threads than CPUs."""

import pytest

import layerprof
from layerprof.analysis.explain.projection import UnprojectedPoints

from ...synthetic_results import make_counts, make_point, make_projected_sweep, write_run
from .queries import select_findings

LOW, HIGH = 0.97 / 4, 1.04 / 4


def load_run(directory, rows, **run):
    return layerprof.load(write_run(directory, rows, **run))


def test_the_recommended_point_fits_and_projections_are_ranked_separately(tmp_path):
    rows = make_projected_sweep(slow=0.2, quick=0.01, far=0.0)
    rows[-1]["critical_IC"] *= 3
    ranking, projection, *_ = load_run(tmp_path, rows).explain().findings
    assert (ranking.data["best"], ranking.data["worst"]) == ("slow:2", "far:1")
    assert ranking.remedy.startswith("Use slow at 2 threads.")
    assert projection.title == "Projected for 4 threads with a core each: a tie of quick, slow"
    assert [entry["point"] for entry in projection.data["points"]] == ["quick:4", "slow:4", "far:4"]
    assert projection.data["points"][1]["high"] == pytest.approx(HIGH + 0.2)


def test_no_finding_depends_on_an_oversubscribed_time(tmp_path):
    def explain_with_time(time):
        rows = [
            row | {"tile": tile}
            for tile in (1, 2)
            for row in make_projected_sweep(baseline=0.1 * tile, a=None)
        ]
        for row in (row for row in rows if row["oversubscribed"]):
            seconds = time * row["tile"]
            row |= {"ET": seconds, "ET_low": seconds / 2, "ET_high": seconds * 2}
            row["cycles"] = seconds * 1e9
        return load_run(tmp_path / "run", rows, params=["tile"]).explain().to_dict()

    assert explain_with_time(1e-6) == explain_with_time(1e3)


def test_a_pair_is_a_ratio_of_ranges(tmp_path):
    results = load_run(tmp_path, make_projected_sweep(a=0.2, b=0.01))
    explanation = results.explain(("a:4", "b:4"))
    assert explanation.ratios == {
        **{"IC": 1, "CPI": None, "CT": None, "ET": None},
        "ET_projected_low": pytest.approx(LOW / (HIGH + 0.01)),
        "ET_projected_high": pytest.approx((HIGH + 0.2) / LOW),
    }
    assert explanation.findings[0].title == (
        "a:4 is projected to take 0.898× to 1.9× as long as b:4: a tie"
    )
    with_measured = results.explain(("a:1", "b:4"))
    assert with_measured.ratios["ET_projected_high"] == pytest.approx(1.04 / LOW)
    assert not with_measured.findings[0].data["tie"]


def test_drift_widens_the_ranges_but_not_their_ratio(tmp_path):
    rows = make_projected_sweep(a=0.0, b=0.0)
    rows[-1]["critical_IC"] *= 1.2
    for row in rows:
        row |= {"ET_round_min": 0.5 * row["ET"], "ET_round_max": 2 * row["ET"]}
    results = load_run(tmp_path, rows)
    (ranking,) = results.explain().of_kind("projection")
    assert ranking.data["points"][0]["high"] == pytest.approx(2 * HIGH)
    assert not ranking.data["tied_with_best"]
    assert "drift, of 0.50× to 2.00×" in ranking.text
    ratios = results.explain(("b:4", "a:4")).ratios
    assert ratios["ET_projected_low"] == pytest.approx(1.2 * LOW / HIGH)


NOTE = {
    **{"point": 1, "impl": "a", "omp_threads": 4, "reason": "not_projected"},
    **{"columns": "ET_projected_low ET_projected_high", "text": "no projection: it sleeps"},
}


@pytest.mark.parametrize(
    ("single_thread_cells", "run", "reason"),
    [
        (make_counts(1), {"tables": {"notes": [NOTE]}}, "because it sleeps."),
        ({}, {"config": {"counters": "time"}}, 'counters = "time"'),
        ({}, {}, "no 1-thread point with a TIC"),
        (make_counts(1), {}, "no critical path"),
    ],
)
def test_the_reason_for_a_missing_projection_is_reported(
    tmp_path, single_thread_cells, run, reason
):
    results = load_run(
        tmp_path, [make_point("a", 1, 1.0, **single_thread_cells), make_point("a", 4, 0.1)], **run
    )
    assert results.explain().of_kind("ranking")[0].data["best"] == "a:1"
    assert reason in results.explain().of_kind("unprojected")[0].text
    pair = results.explain(("a:4", "a:1"))
    assert reason in pair.findings[0].text
    assert set(pair.ratios.values()) == {None}


def test_with_only_oversubscribed_points_nothing_is_ranked(tmp_path):
    results = load_run(tmp_path, [make_point("a", 4, 1.0), make_point("b", 8, 2.0)])
    assert [finding.kind for finding in results.explain().findings] == ["unprojected", "limits"]
    assert select_findings(results, UnprojectedPoints)[0].is_entire_case


def test_a_case_with_only_oversubscribed_points_has_no_best(tmp_path):
    rows = [make_point("a", 4, 9.0, layer=1), make_point("a", 1, 1.0, layer=2)]
    (overview,) = load_run(tmp_path, rows).explain().of_kind("overview")
    assert [case["ET"] for case in overview.data["jobs"]] == [1, None]
