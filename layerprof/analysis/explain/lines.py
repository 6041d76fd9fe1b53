"""Attributes a variant's instructions, misses and false sharing to source lines."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePath

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.ratios import compute_ratio, has_comparable_counts
from layerprof.store.cases import Case, Series, is_fitting
from layerprof.store.columns import LINE_IC_COLUMNS
from layerprof.store.profile import OMITTED_LINE, OPENMP_RUNTIME
from layerprof.store.rows import TimedRow

MAX_LINE_COUNT = 3
MIN_LINE_FRACTION = 0.03
MIN_BASELINE_IC_RATIO = 1.1  # a variant's IC over the baseline's, to be reported

# Sharing is reported if it causes a significant part of the misses, often enough to cost time.
MIN_SHARING_MISS_FRACTION = 0.1
MIN_SHARING_MISSES_PER_SECOND = 1e5
MIN_SHARING_MISS_COUNT = 32

MISSES_COLUMN = "simulated_misses"
LineKey = tuple[str, int | None]  # the file and the line number


@dataclass(frozen=True)
class SourceLine:
    file: str
    line: int | None  # None for a library without line tables
    code: str = ""  # with normalized whitespace; empty if the source is not stored
    directive: str = ""  # "critical" or "atomic", if that OpenMP directive precedes the line


@dataclass(frozen=True)
class LineCount:
    source: SourceLine
    count: float


@dataclass(frozen=True)
class HotLine:
    source: SourceLine
    counts: dict[str, float]  # by column of lines.csv; only those that the line has


@dataclass(frozen=True)
class BaselineExcess:
    """The instructions that a variant executes beyond the baseline's, on one thread."""

    baseline: TimedRow
    added_lines: list[LineCount]
    is_faster: bool  # than the baseline, despite the additional instructions


@dataclass(frozen=True)
class HotLines(FindingData):
    row: TimedRow
    lines: list[HotLine]
    totals: dict[str, float]  # the point's instructions and misses, by column of lines.csv
    has_instruction_counts: bool  # by line
    excess: BaselineExcess | None


@dataclass(frozen=True)
class FalseSharing(FindingData):
    """Simulated false sharing. The numbers are those of the first of `thread_counts`."""

    impl: str
    thread_counts: list[int]
    miss_count: float
    miss_fraction: float  # of all L1 misses
    lines: list[LineCount]


def find_hot_lines(index: ResultsIndex, case: Case, series: Series) -> Iterator[HotLines]:
    """Yield the hot lines at the lowest thread count, where waiting adds no instructions."""
    row = series.points[min(series.points)]
    ic_column = _choose_ic_column(index, row)
    point_totals = {
        ic_column: index.sum_threads(row, "exact_IC") or row.TIC,
        MISSES_COLUMN: row.Tmisses if row.misses_source == "simulated" else 0,
    }
    counts = {column: _count_by_line(index, row, column) for column in point_totals}
    totals = {name: max(point_totals[name] or 0, sum(counts[name].values())) for name in counts}
    keys = dict.fromkeys(key for name in counts for key in _select_top(counts[name], totals[name]))
    lines = [
        HotLine(
            _read_source_line(index, key),
            {name: counts[name][key] for name in counts if key in counts[name]},
        )
        for key in keys
    ]
    excess = _find_baseline_excess(index, case, row)
    if excess or any(line or file == OPENMP_RUNTIME for file, line in keys):
        yield HotLines(row, lines, totals, bool(counts[ic_column]), excess)


def find_false_sharing(index: ResultsIndex, _: Case, series: Series) -> Iterator[FalseSharing]:
    """Yield the variant's false sharing, if it is significant at any thread count."""
    column = "simulated_false_sharing"
    rows = [row for row in series.points.values() if has_significant_sharing(index, row, column)]
    if not rows:
        return
    miss_count = index.sum_threads(rows[0], column)
    yield FalseSharing(
        series.impl,
        [row.omp_threads for row in rows],
        miss_count,
        miss_count / max(miss_count, index.sum_threads(rows[0], "misses")),
        _list_top_lines(index, _count_by_line(index, rows[0], column), miss_count),
    )


def has_significant_sharing(index: ResultsIndex, row: TimedRow, column: str) -> bool:
    """Return whether the sharing misses in `column` of threads.csv can affect the time."""
    count = index.sum_threads(row, column)
    seconds = row.ET_projected_high if row.oversubscribed else row.ET
    if not seconds or count / seconds < MIN_SHARING_MISSES_PER_SECOND:
        return False
    min_count = MIN_SHARING_MISS_FRACTION * index.sum_threads(row, "misses")
    return count >= max(min_count, MIN_SHARING_MISS_COUNT)


def list_added_lines(index: ResultsIndex, before: TimedRow, after: TimedRow) -> list[LineCount]:
    """Return the lines with most of the instructions that `after` executes beyond `before`."""
    total = (after.TIC or 0) - (before.TIC or 0)
    return _list_top_lines(index, _count_added(index, before, after), total) if total > 0 else []


def locate_added_instructions(
    index: ResultsIndex, before: TimedRow, after: TimedRow
) -> Location | None:
    """Return the source line whose instruction count grows most from `before` to `after`."""
    added = {key: count for key, count in _count_added(index, before, after).items() if key[1]}
    if not added:
        return None
    file, line = max(added, key=added.__getitem__)
    return Location(PurePath(file).name, line)


def _find_baseline_excess(index: ResultsIndex, case: Case, row: TimedRow) -> BaselineExcess | None:
    baselines = (series.points.get(1) for series in case.best_series if series.impl == "baseline")
    baseline = next(baselines, None)
    if row.omp_threads != 1 or not baseline or not has_comparable_counts(baseline, row, "IC"):
        return None
    if compute_ratio(row, baseline, "IC") < MIN_BASELINE_IC_RATIO:
        return None
    is_faster = is_fitting(row) and is_fitting(baseline) and row.ET < baseline.ET
    return BaselineExcess(baseline, list_added_lines(index, baseline, row), is_faster)


def _choose_ic_column(index: ResultsIndex, row: TimedRow) -> str:
    columns = (column for column in LINE_IC_COLUMNS if index.sum_lines(row, column))
    return next(columns, LINE_IC_COLUMNS[0])


def _count_by_line(index: ResultsIndex, row: TimedRow, column: str) -> dict[LineKey, float]:
    """A library without line tables has a row for each function, which are summed."""
    counts: dict[LineKey, float] = {}
    for line in index.get_lines(row):
        if count := line.get_value(column):
            counts[line.file, line.line] = counts.get((line.file, line.line), 0) + count
    return counts


def _select_top(counts: dict[LineKey, float], total: float) -> list[LineKey]:
    ranked = sorted(counts, key=lambda key: -counts[key])
    return [key for key in ranked[:MAX_LINE_COUNT] if counts[key] >= MIN_LINE_FRACTION * total]


def _list_top_lines(
    index: ResultsIndex, counts: dict[LineKey, float], total: float
) -> list[LineCount]:
    keys = _select_top(counts, total)
    return [LineCount(_read_source_line(index, key), counts[key]) for key in keys]


def _read_source_line(index: ResultsIndex, key: LineKey) -> SourceLine:
    file, number = key
    lines = index.get_source_lines(file)
    if not number or not 0 < number <= len(lines) or lines[number - 1] == OMITTED_LINE:
        return SourceLine(file, number)
    previous, code = ["", *lines][number - 1 : number + 1]
    directives = (d for d in ("critical", "atomic") if previous.startswith(f"#pragma omp {d}"))
    return SourceLine(file, number, code, next(directives, ""))


def _count_added(index: ResultsIndex, before: TimedRow, after: TimedRow) -> dict[LineKey, float]:
    """Return each line's instructions in `after` minus those of the same line in `before`."""
    old, new = (_count_by_line(index, r, _choose_ic_column(index, r)) for r in (before, after))
    if not old or not new:
        return {}
    hottest = max(old, key=old.__getitem__)
    if hottest not in new:
        if not (matching_line := _find_matching_line(index, hottest, old[hottest], new)):
            return {}
        old[matching_line] = old.pop(hottest)
    return {key: count - old.get(key, 0) for key, count in new.items()}


def _find_matching_line(
    index: ResultsIndex, key: LineKey, count: float, candidates: dict[LineKey, float]
) -> LineKey | None:
    """Return the line of another variant that does the same work as `key`.

    That is a line with the same code or, failing that, one with about the same instruction count.
    """
    sources = {candidate: _read_source_line(index, candidate) for candidate in candidates}
    code = _read_source_line(index, key).code
    identical = [candidate for candidate in candidates if code and sources[candidate].code == code]

    def compute_distance(candidate: LineKey) -> float:
        # A line under a lock is more likely to merge results than to compute them.
        return abs(candidates[candidate] / count - 1) + 0.25 * bool(sources[candidate].directive)

    nearest = min(identical or candidates, key=compute_distance)
    return nearest if identical or 0.8 < candidates[nearest] / count < 1.25 else None
