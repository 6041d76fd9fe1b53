import pytest

import layerprof
from layerprof.analysis.explain.caveats import CaveatKind
from layerprof.analysis.explain.pipeline import analyze_run

from ...synthetic_results import make_point, write_run


@pytest.mark.parametrize(
    ("team_seconds", "race_check", "is_reported"),
    [(0.5, "passed", False), (0.5, "did not apply", True), (0.5, None, True), (2.0, None, False)],
)
def test_a_recommended_team_without_a_race_check_is_reported(
    tmp_path, team_seconds, race_check, is_reported
):
    rows = [make_point("a", 1, 1.0), make_point("a", 2, team_seconds, race_check=race_check)]
    results = layerprof.load(write_run(tmp_path, rows))
    kinds = [warning.kind for warning in analyze_run(results).warnings]
    assert (CaveatKind.UNCHECKED_RACES in kinds) == is_reported
    (ranking,) = results.explain().of_kind("ranking")
    assert ("data races" in ranking.remedy) == is_reported
