"""Ranks and compares oversubscribed points by their projected time with one core per thread."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.ratios import (
    Interval,
    compute_ratio,
    get_time_interval,
    has_comparable_counts,
)
from layerprof.base.sequences import select_evenly
from layerprof.store.cases import Case, get_projected_range
from layerprof.store.rows import TimedRow

MAX_RANKED_THREAD_COUNTS = 4


@dataclass(frozen=True)
class RankedRange:
    """A point's time range: projected if it is oversubscribed, and measured otherwise."""

    row: TimedRow
    low: float
    high: float
    speedup: Interval | None  # of a projected point, over its measured time on one thread


@dataclass(frozen=True)
class ProjectedRanking(FindingData):
    """The points at one thread count."""

    ranked: list[RankedRange]  # fastest first
    ties: list[TimedRow]  # with the fastest
    ties_with_previous: list[TimedRow]
    unranked: list[TimedRow]  # oversubscribed, without a projection


@dataclass(frozen=True)
class UnprojectedPoints(FindingData):
    rows: list[TimedRow]
    is_entire_case: bool


@dataclass(frozen=True)
class ProjectedPair(FindingData):
    """Two points, of which at least one is oversubscribed."""

    first: TimedRow
    second: TimedRow
    time_ratio: Interval | None  # None if `unprojected` is not empty
    ic_ratio: float | None
    unprojected: list[TimedRow]

    @property
    def is_tie(self) -> bool:
        return bool(self.time_ratio and self.time_ratio[0] <= 1 <= self.time_ratio[1])


def rank_projections(_: ResultsIndex, case: Case) -> Iterator[FindingData]:
    """Yield a ranking for each projected thread count, then the points without a projection."""
    thread_counts = sorted({row.omp_threads for row in case.timed if get_projected_range(row)})
    for count in select_evenly(thread_counts, MAX_RANKED_THREAD_COUNTS):
        yield _rank_ranges(case, [row for row in case.timed if row.omp_threads == count])
    if unprojected := [row for row in case.timed if not _get_time_range(row)]:
        yield UnprojectedPoints(unprojected, len(unprojected) == len(case.timed))


def compare_projected_pair(first: TimedRow, second: TimedRow) -> ProjectedPair:
    """Compare two points by their time ranges and instruction counts."""
    first_range, second_range = _get_comparable_range(first), _get_comparable_range(second)
    has_ic = has_comparable_counts(first, second, "IC")
    return ProjectedPair(
        first,
        second,
        _compute_ratio_range(first_range, second_range) if first_range and second_range else None,
        compute_ratio(first, second, "IC") if has_ic else None,
        [row for row in (first, second) if not _get_time_range(row)],
    )


def _get_time_range(row: TimedRow) -> Interval | None:
    return get_projected_range(row) if row.oversubscribed else get_time_interval(row)


def _get_comparable_range(row: TimedRow) -> Interval | None:
    """Return the time range without the allowance for drift, which affects all points alike."""
    time_range = _get_time_range(row)
    return time_range and (
        time_range[0] / (row.drift_low or 1),
        time_range[1] / (row.drift_high or 1),
    )


def _is_tie(faster: TimedRow, slower: TimedRow) -> bool:
    return compare_projected_pair(slower, faster).is_tie


def _compute_ratio_range(numerator: Interval, denominator: Interval) -> Interval:
    return numerator[0] / denominator[1], numerator[1] / denominator[0]


def _rank_ranges(case: Case, rows: Sequence[TimedRow]) -> ProjectedRanking:
    single_thread_points = {
        row.point: series.points.get(1)
        for series in case.all_series
        for row in series.points.values()
    }
    ranked = []
    for row in rows:
        if time_range := _get_time_range(row):
            single, speedup = single_thread_points.get(row.point), None
            if row.oversubscribed and single and not single.oversubscribed:
                speedup = _compute_ratio_range(
                    (single.ET, single.ET), _get_comparable_range(row) or time_range
                )
            ranked.append(RankedRange(row, *time_range, speedup))
    # Sort by the geometric mean, because the width of a range is multiplicative.
    ranked.sort(key=lambda entry: entry.low * entry.high)
    ties = [entry.row for entry in ranked[1:] if _is_tie(ranked[0].row, entry.row)]
    ties_with_previous = [b.row for a, b in itertools.pairwise(ranked) if _is_tie(a.row, b.row)]
    return ProjectedRanking(
        ranked, ties, ties_with_previous, [row for row in rows if not _get_time_range(row)]
    )
