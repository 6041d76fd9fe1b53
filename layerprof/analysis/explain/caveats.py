"""Conditions that limit what the results can show."""

import statistics
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from layerprof.analysis.device import is_on_gpu
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.loops import iter_hot_loops
from layerprof.analysis.explain.ranking import has_unchecked_races, is_unchecked, rank_points
from layerprof.analysis.explain.results_index import HARDWARE_SOURCES, ResultsIndex
from layerprof.analysis.ratios import get_time_interval
from layerprof.store.cases import Case, get_projected_range, is_fitting
from layerprof.store.rows import TimedRow

MAX_EXAMINED_POINTS = 16
MAX_OFF_CPU_FRACTION = 0.1  # of a single thread's time
MAX_INTERVAL_WIDTH = 0.2  # relative to the median


class CaveatKind(Enum):
    DISTURBED_RUN = auto()
    DISTURBED_POINTS = auto()
    UNFINISHED_RUN = auto()
    UNCHECKED_RESULTS = auto()
    UNCHECKED_RACES = auto()
    LEARNABLE_BRANCHES = auto()
    ESTIMATED_CYCLES = auto()
    SIMULATED_MISSES = auto()
    MISSING_IC = auto()
    SPINNING_COUNTED = auto()
    MISSING_INTERVALS = auto()
    WIDE_INTERVALS = auto()
    OFF_CPU_TIME = auto()
    SEVERAL_NODES = auto()
    OVERSUBSCRIBED = auto()
    OVERSUBSCRIBED_AND_PROJECTED = auto()
    MISSING_THREAD_COUNTS = auto()
    MISSING_THREAD_TIMES = auto()
    EXTRAPOLATED_TOTALS = auto()


@dataclass(frozen=True)
class Caveat:
    """A caveat. Each kind sets only the fields that its text uses."""

    kind: CaveatKind
    rows: Sequence[TimedRow] = ()  # the affected points
    examined_count: int = 0  # the points that `rows` was selected from
    fraction: float = 0


@dataclass(frozen=True)
class Limits(FindingData):
    caveats: list[Caveat]


@dataclass(frozen=True)
class NoTimedPoints(FindingData):
    point_count: int


def find_warnings(index: ResultsIndex, cases: Sequence[Case]) -> Iterator[Caveat]:
    """Yield the caveats that a reader must see before any time."""
    rows = [row for case in cases for row in case.fitting.timed]
    if disturbed := list(filter(index.is_disturbed, rows)):
        yield Caveat(CaveatKind.DISTURBED_RUN, disturbed, len(rows))
    yield from _check_finished(index)
    if unchecked := [row for row in rows if is_unchecked(row) and row.subject.declares_buffers]:
        yield Caveat(CaveatKind.UNCHECKED_RESULTS, unchecked)
    # The race check never applies to the other subjects, so only their rankings mention it.
    recommended = (ranking.recommended for case in cases for ranking in rank_points(case))
    checkable = (row for row in recommended if row.subject.declares_buffers)
    if unchecked := list(filter(has_unchecked_races, checkable)):
        yield Caveat(CaveatKind.UNCHECKED_RACES, unchecked)
    compared = (row for case in cases if len(case.variants) > 1 for row in case.fitting.timed)
    yield from _check_branches(index, compared)


def find_limits(
    index: ResultsIndex, rows: Sequence[TimedRow], *, include_scaling: bool
) -> Iterator[Limits]:
    """Yield the caveats of `rows` as one finding, if there are any."""
    cpu_rows = [row for row in rows if not is_on_gpu(row)]
    fitting_rows = list(filter(is_fitting, rows))
    caveats = [
        *_check_counts(cpu_rows),
        *_check_finished(index),
        *_check_times(index, fitting_rows),
        *_check_branches(index, fitting_rows),
        *_check_oversubscription(rows),
    ]
    if include_scaling and cpu_rows:
        caveats += _check_scaling(index, cpu_rows)
    if caveats:
        yield Limits(caveats)


def _check_finished(index: ResultsIndex) -> Iterator[Caveat]:
    if not index.data.run.get("finished", True):
        yield Caveat(CaveatKind.UNFINISHED_RUN)


def _check_branches(index: ResultsIndex, rows: Iterable[TimedRow]) -> Iterator[Caveat]:
    """Each run of a program is a new process, so only repeated calls can train the predictor."""
    if affected := [
        row
        for row in rows
        if not row.subject.is_whole_program
        and any(loop.has_learnable_branches for loop in iter_hot_loops(index, row))
    ]:
        yield Caveat(CaveatKind.LEARNABLE_BRANCHES, affected)


def _check_counts(rows: Sequence[TimedRow]) -> Iterator[Caveat]:
    if any(row.cycles_source == "estimated" for row in filter(is_fitting, rows)):
        yield Caveat(CaveatKind.ESTIMATED_CYCLES)
    if any(row.misses_source == "simulated" for row in rows):
        yield Caveat(CaveatKind.SIMULATED_MISSES)
    if uncounted := [row for row in rows if not row.IC]:
        yield Caveat(CaveatKind.MISSING_IC, uncounted)
    has_hardware_counts = any(row.IC_source in HARDWARE_SOURCES for row in rows)
    if has_hardware_counts and any(row.omp_threads > 1 for row in rows):
        yield Caveat(CaveatKind.SPINNING_COUNTED)


def _check_times(index: ResultsIndex, rows: Sequence[TimedRow]) -> Iterator[Caveat]:
    if any(not row.ET_low for row in rows):
        yield Caveat(CaveatKind.MISSING_INTERVALS)
    if imprecise := list(filter(_has_wide_interval, rows)):
        yield Caveat(CaveatKind.WIDE_INTERVALS, imprecise, len(rows))
    single_thread_rows = [row for row in rows if row.omp_threads == 1][:MAX_EXAMINED_POINTS]
    fractions = [index.sum_threads(row, "off_cpu_time") / row.ET for row in single_thread_rows]
    if fractions and (median := statistics.median(fractions)) > MAX_OFF_CPU_FRACTION:
        yield Caveat(CaveatKind.OFF_CPU_TIME, fraction=median)
    if disturbed := list(filter(index.is_disturbed, rows)):
        yield Caveat(CaveatKind.DISTURBED_POINTS, disturbed)
    if len({row.node for row in rows} - {None}) > 1:
        yield Caveat(CaveatKind.SEVERAL_NODES)


def _has_wide_interval(row: TimedRow) -> bool:
    low, high = get_time_interval(row)
    return high - low > MAX_INTERVAL_WIDTH * row.ET


def _check_oversubscription(rows: Sequence[TimedRow]) -> Iterator[Caveat]:
    oversubscribed = [row for row in rows if row.oversubscribed]
    if any(map(get_projected_range, oversubscribed)):
        yield Caveat(CaveatKind.OVERSUBSCRIBED_AND_PROJECTED, oversubscribed)
    elif oversubscribed:
        yield Caveat(CaveatKind.OVERSUBSCRIBED, oversubscribed)


def _check_scaling(index: ResultsIndex, rows: Sequence[TimedRow]) -> Iterator[Caveat]:
    thread_counts = {row.omp_threads for row in rows}
    if len({row.ranks for row in rows}) > 1 and len(thread_counts) == 1:
        return  # the sweep scales over ranks instead
    if 1 not in thread_counts or len(thread_counts) == 1:
        yield Caveat(CaveatKind.MISSING_THREAD_COUNTS)
    elif not index.data.threads["work_time"].notna().any():
        yield Caveat(CaveatKind.MISSING_THREAD_TIMES)
    if any(row.totals == "extrapolated" for row in rows):
        yield Caveat(CaveatKind.EXTRAPOLATED_TOTALS)
