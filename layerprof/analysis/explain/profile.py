"""The functions, lines and parallel regions that hold a variant's time."""

from collections.abc import Iterator
from dataclasses import dataclass

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.store.cases import Case, Series
from layerprof.store.profile import (
    OPENMP_RUNTIME,
    compute_time_fractions,
    format_function,
    format_line,
)
from layerprof.store.rows import TimedRow

MAX_ENTRY_COUNT = 4
MIN_ENTRY_FRACTION = 0.03
# A kernel gets a profile if more than this fraction of its time is in code without line tables,
# which the counts by line do not cover.
MIN_LIBRARY_FRACTION = 0.2

Fractions = dict[str, float]  # by function or line name, in descending order


@dataclass(frozen=True)
class TimeProfile(FindingData):
    """The largest fractions of a point's sampled time."""

    series: Series
    row: TimedRow
    functions: Fractions
    lines: Fractions


def analyze_profile(index: ResultsIndex, _: Case, series: Series) -> Iterator[TimeProfile]:
    """Yield the profile at the lowest thread count, where waiting adds no time."""
    points = series.fitting.points
    row = points[min(points)]
    lines = [line for line in index.get_lines(row) if line.time]
    total_seconds = sum(line.time or 0 for line in lines)
    library_seconds = sum(
        line.time or 0 for line in lines if not line.line and line.file != OPENMP_RUNTIME
    )
    is_library_heavy = library_seconds > MIN_LIBRARY_FRACTION * total_seconds
    if lines and (row.subject.is_whole_program or is_library_heavy):
        by_function = _select_largest(compute_time_fractions(lines, format_function))
        by_line = _select_largest(compute_time_fractions(lines, format_line))
        yield TimeProfile(series, row, by_function, by_line)


def split_by_region(index: ResultsIndex, row: TimedRow, column: str) -> Fractions:
    """Return the regions' fractions of the wait in `column`; empty if there is only one region."""
    regions = sorted(index.get_regions(row), key=lambda region: -region.get_value(column))
    total = sum(region.get_value(column) for region in regions)
    if len(regions) < 2 or not total:
        return {}
    return _select_largest({format_line(r): r.get_value(column) / total for r in regions})


def _select_largest(fractions: Fractions) -> Fractions:
    first, *others = list(fractions.items())[:MAX_ENTRY_COUNT]
    return dict([first, *(item for item in others if item[1] >= MIN_ENTRY_FRACTION)])
