"""Ranks the points of a case, and the settings of a variant."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.ratios import is_tied
from layerprof.store.cases import Case, Series, find_fastest, group_by_columns
from layerprof.store.rows import ResultRow, TimedRow


@dataclass(frozen=True)
class Ranking(FindingData):
    """The fastest and the slowest of a case's points that fit the CPUs."""

    best: TimedRow
    worst: TimedRow
    best_ties: list[TimedRow]  # fastest first
    worst_ties: list[TimedRow]  # slowest first
    recommended: TimedRow  # of the best and its ties, the one with the fewest threads
    ranked_count: int
    oversubscribed_count: int  # of timed points, which are not ranked
    vs_baseline: float | None  # the best's, if it is meaningful


@dataclass(frozen=True)
class SettingRanking(FindingData):
    """A variant's settings, at the thread count where it is fastest."""

    columns: list[str]  # the swept settings
    best: TimedRow
    worst: TimedRow
    ties: list[TimedRow]  # with the best
    setting_count: int
    sensitivities: dict[str, float]  # by column: its worst value's best time over the best time
    boundary_columns: list[str]  # whose best value is at an end of the swept range


def is_unchecked(row: ResultRow) -> bool:
    """Return whether the point declared no result that could be checked."""
    return row.result_check == "nothing to check"


def has_unchecked_races(row: ResultRow) -> bool:
    """Return whether the point runs several threads, and did not pass the race check."""
    return max(row.omp_threads, row.team_size or 1) > 1 and row.race_check != "passed"


def rank_points(case: Case) -> Iterator[Ranking]:
    """Yield the case's ranking, if any of its points fits the CPUs."""
    ranked = sorted(case.fitting.timed, key=lambda row: row.ET)
    if not ranked:
        return
    best, worst = ranked[0], ranked[-1]
    best_ties = [row for row in ranked[1:] if is_tied(row, best)]
    baselines = [row for row in case.timed if row.impl == "baseline"]
    has_valid_baseline = baselines and not any(
        row.oversubscribed and row.omp_threads <= best.omp_threads for row in baselines
    )
    yield Ranking(
        best,
        worst,
        best_ties,
        worst_ties=[row for row in ranked[-2::-1] if is_tied(row, worst)],
        recommended=min([best, *best_ties], key=lambda row: row.omp_threads),
        ranked_count=len(ranked),
        oversubscribed_count=len(case.timed) - len(ranked),
        vs_baseline=best.vs_baseline if has_valid_baseline and best.impl != "baseline" else None,
    )


def rank_settings(_: ResultsIndex, case: Case, series: Series) -> Iterator[SettingRanking]:
    """Yield the ranking of the variant's settings, if it has several."""
    columns = case.get_swept_settings(series.impl)
    timed = [row for row in case.fitting.timed if row.impl == series.impl]
    best = find_fastest(timed)
    ranked = sorted((r for r in timed if r.omp_threads == best.omp_threads), key=lambda r: r.ET)
    if not columns or len(ranked) < 2:
        return
    ties = [row for row in ranked[1:] if is_tied(row, best)]
    yield SettingRanking(
        columns,
        best,
        ranked[-1],
        ties,
        setting_count=len(ranked),
        sensitivities={name: _compute_sensitivity(ranked, name) for name in columns},
        boundary_columns=[name for name in columns if _is_at_boundary(name, [best, *ties], ranked)],
    )


def _compute_sensitivity(rows: Sequence[TimedRow], column: str) -> float:
    times = [find_fastest(group).ET for group in group_by_columns(rows, [column])]
    return max(times) / min(times)


def _is_at_boundary(column: str, winners: Sequence[TimedRow], rows: Sequence[TimedRow]) -> bool:
    values, best_values = ({row.get_value(column) for row in group} for group in (rows, winners))
    if len(values) < 3 or not all(isinstance(value, int | float) for value in values):
        return False
    return best_values == {max(values)} or (best_values == {min(values)} and min(values) > 1)
