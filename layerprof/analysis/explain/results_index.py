"""Looks up the detail rows of a point: its threads, lines, loops, calls, regions and parts."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, TypeVar

from layerprof.analysis.explain.location import Location
from layerprof.analysis.point_names import PointNames
from layerprof.store.cases import is_fitting
from layerprof.store.columns import POINT
from layerprof.store.disturbance import find_delayed_points, find_disturbed_points
from layerprof.store.notes import Note
from layerprof.store.profile import HARNESS_LIBRARIES, OPENMP_RUNTIME
from layerprof.store.rows import (
    CallRow,
    DetailRow,
    LineRow,
    LoopRow,
    NoteRow,
    PartRow,
    RegionRow,
    ResultRow,
    ThreadRow,
    TimedRow,
)
from layerprof.store.run_data import RunData
from layerprof.store.stacks import Stack, attach_region_callers
from layerprof.store.topology import Topology

# Threads outside the OpenMP team are ignored if they use less than this fraction of the CPU time.
MIN_OUTSIDE_TEAM_FRACTION = 0.02
DEFAULT_CACHE_LINE_BYTES = 64
C_LIBRARY = "libc.so.6"
HARDWARE_SOURCES = ("papi", "perf_event")

T = TypeVar("T")
DetailRowT = TypeVar("DetailRowT", bound=DetailRow)


def require_value(value: T | None) -> T:
    """Return a cell that the caller has already established is not empty."""
    assert value is not None
    return value


class ResultsIndex:
    """A run's tables, indexed by point. Each table is converted to rows on first use."""

    def __init__(self, data: RunData) -> None:
        self.data = data
        self._machine: dict[str, Any] = data.run.get("machine", {})
        self._tables: dict[type[DetailRow], dict[int, list[Any]]] = {}
        self._stacks: dict[int, list[Stack]] = {}

    @cached_property
    def names(self) -> PointNames:
        return PointNames(self.data)

    @cached_property
    def topology(self) -> Topology:
        return Topology.from_run(self.data.run)

    @property
    def cache_line_bytes(self) -> int:
        l1_cache = self._machine.get("caches", {}).get("l1", {})
        return int(l1_cache.get("line", DEFAULT_CACHE_LINE_BYTES))

    def is_disturbed(self, row: ResultRow) -> bool:
        """Return whether other processes slowed the point down."""
        return row.point in self._disturbed_points

    def is_delayed(self, row: ResultRow) -> bool:
        """Return whether the point is disturbed because its threads waited for a CPU."""
        return row.point in self._delayed_points

    def get_threads(self, row: ResultRow) -> list[ThreadRow]:
        """Return the point's threads in order, without negligible ones outside the team."""
        threads = sorted(self.get_details(ThreadRow, row), key=lambda thread: thread.thread or 0)
        team = [thread for thread in threads if not thread.outside_team]
        total, in_team = (sum(t.user_time or 0 for t in group) for group in (threads, team))
        return team if in_team > (1 - MIN_OUTSIDE_TEAM_FRACTION) * total else threads

    def get_regions(self, row: ResultRow) -> list[RegionRow]:
        return self.get_details(RegionRow, row)

    def get_lines(self, row: ResultRow) -> list[LineRow]:
        return self.get_details(LineRow, row)

    def get_loops(self, row: ResultRow) -> list[LoopRow]:
        return self.get_details(LoopRow, row)

    def get_calls(self, row: ResultRow) -> list[CallRow]:
        return self.get_details(CallRow, row)

    def get_stacks(self, row: ResultRow) -> list[Stack]:
        """Return the point's call stacks. It has none if its samples cover too little."""
        if row.point not in self._stacks:
            self._stacks[row.point] = self._load_stacks(row)
        return self._stacks[row.point]

    def has_low_coverage(self, row: ResultRow) -> bool:
        """Return whether the point's samples were discarded, because they cover too little."""
        return row.sample_coverage is not None and not self.has_sampled_time(row)

    def has_sampled_time(self, row: ResultRow) -> bool:
        """Return whether the point has samples, even if a subset selects none of them."""
        return bool(self.sum_lines(row, "time"))

    def uses_openmp(self, row: ResultRow) -> bool:
        """Return False for a program without parallel regions, or a kernel with other threads."""
        threads, stacks = self.get_threads(row), self.get_stacks(row)
        if any(thread.regions for thread in threads):
            return True
        if not row.subject.is_whole_program:
            return not any(thread.outside_team for thread in threads)
        if stacks:
            return any(frame.is_region for stack in stacks for frame in stack.frames)
        return not threads or threads[0].regions is None

    def get_source_lines(self, file: str) -> list[str]:
        """Return the stored lines of `file`, with normalized whitespace."""
        text: str = self.data.run.get("sources", {}).get(file, "")
        return [" ".join(line.split()) for line in text.split("\n")]

    def get_parts(self, row: ResultRow) -> list[PartRow]:
        """Return the timed parts of a training step."""
        return [part for part in self.get_details(PartRow, row) if part.ET]

    def get_first_note(self, row: ResultRow) -> Note | None:
        """Return the point's first note, which for a failed point is the reason."""
        return next((note.to_note() for note in self.get_details(NoteRow, row)), None)

    def find_single_thread_point(self, row: ResultRow) -> TimedRow | None:
        """Return the point that differs from `row` only in having one thread."""
        return self._single_thread_points.get(self._get_series_key(row))

    def get_thread_values(self, row: ResultRow, column: str) -> list[float]:
        """Return `column` for each thread, or an empty list if any thread lacks it."""
        values = [thread.get_value(column) for thread in self.get_threads(row)]
        return [] if None in values else values

    def sum_threads(self, row: ResultRow, column: str) -> float:
        """Sum `column` over the threads. A missing column supports no cause, so it gives 0."""
        return sum(self.get_thread_values(row, column))

    def sum_lines(self, row: ResultRow, column: str) -> float:
        """Sum `column` over the point's source lines."""
        return float(sum(line.get_value(column) or 0 for line in self.get_lines(row)))

    def get_workload_lines(self, row: ResultRow) -> list[LineRow]:
        """Return the lines outside the OpenMP runtime and layerprof's harness."""
        return [
            line
            for line in self.get_lines(row)
            if line.file != OPENMP_RUNTIME
            and not (line.library or "").startswith(HARNESS_LIBRARIES)
        ]

    def select_lines_outside_calls(self, row: ResultRow) -> list[LineRow]:
        """Return the sampled lines whose time is not in calls.csv too.

        A call into another library includes time in libc, as `operator new` calls `malloc`.
        """
        called_libraries = {call.library for call in self.get_calls(row)}
        called_libraries |= {C_LIBRARY} if called_libraries else set()
        lines = self.get_workload_lines(row)
        return [line for line in lines if line.time and line.library not in called_libraries]

    def get_sampled_sites(self, row: ResultRow) -> list[LineRow | CallRow]:
        """Return the sampled lines, with call sites replacing the C and C++ libraries' lines."""
        calls = (call for call in self.get_calls(row) if call.time)
        return [*self.select_lines_outside_calls(row), *calls]

    def find_hottest_location(self, row: ResultRow, column: str = "time") -> Location | None:
        """Return the location with the largest value in `column` of lines.csv."""
        sites: Sequence[LineRow | CallRow]
        sites = self.get_sampled_sites(row) if column == "time" else self.get_workload_lines(row)
        if sites := [site for site in sites if site.get_value(column)]:
            return Location.from_row(max(sites, key=lambda site: site.get_value(column)))
        return None

    def compute_thread_seconds(self, row: TimedRow) -> float:
        """Return the thread-seconds of one call: the denominator of sampled time fractions."""
        blocked = sum(call.blocked_time or 0 for call in self.get_calls(row) if call.lock_time)
        return max(row.ET, self.sum_lines(row, "time") + blocked)

    def count_tasks(self, row: ResultRow) -> float:
        """Return the OpenMP tasks per call."""
        return float(sum(region.tasks or 0 for region in self.get_regions(row)))

    def count_page_faults(self, row: ResultRow) -> float:
        """Return the page faults per call. A program stores all of them in its first thread."""
        return float(sum(thread.page_faults or 0 for thread in self.get_threads(row)))

    @cached_property
    def _disturbed_points(self) -> frozenset[int]:
        return find_disturbed_points(self.data)

    @cached_property
    def _delayed_points(self) -> frozenset[int]:
        return find_delayed_points(self.data)

    @cached_property
    def _single_thread_points(self) -> dict[tuple[object, ...], TimedRow]:
        rows = filter(is_fitting, self.data.get_rows(ResultRow))
        return {self._get_series_key(row): row for row in rows if row.omp_threads == 1}

    def _get_series_key(self, row: ResultRow) -> tuple[object, ...]:
        columns = (*POINT, *self.data.params)
        return tuple(row.get_value(name) for name in columns if name != "omp_threads")

    def _load_stacks(self, row: ResultRow) -> list[Stack]:
        return attach_region_callers(self.data.read_stacks(row.point))

    def get_details(self, row_class: type[DetailRowT], row: ResultRow) -> list[DetailRowT]:
        """Return the point's rows in the table of `row_class`."""
        if row_class not in self._tables:
            self._tables[row_class] = self.data.group_rows_by_point(row_class)
        return self._tables[row_class].get(row.point, [])
