"""A view of a run's tables that holds only the time of some of its stacks."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from layerprof.analysis.explain.frames import locate_frame, sum_kernel_seconds, sum_seconds
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.results_index import DetailRowT, ResultsIndex
from layerprof.store.rows import (
    CallRow,
    LineRow,
    LocationRow,
    LoopRow,
    RegionRow,
    ResultRow,
    ThreadRow,
)
from layerprof.store.stacks import Frame, Stack

StackSelector = Callable[[ResultRow], list[Stack]]

# The float columns that are not sums over a call.
INTENSIVE_COLUMNS = ("chain_cycles", "longest_task_time")


class SubsetIndex(ResultsIndex):
    """Each line, loop, call and region is scaled by the fraction of its samples that is selected.

    The threads' CPU times are those of the selected stacks, and they have no OpenMP times.
    """

    def __init__(self, parent: ResultsIndex, select_stacks: StackSelector) -> None:
        super().__init__(parent.data)
        self._parent, self._select_stacks = parent, select_stacks
        self._subsets: dict[tuple[type, int], list[Any]] = {}

    def is_disturbed(self, row: ResultRow) -> bool:
        return self._parent.is_disturbed(row)

    def is_delayed(self, row: ResultRow) -> bool:
        return self._parent.is_delayed(row)

    def has_sampled_time(self, row: ResultRow) -> bool:
        return self._parent.has_sampled_time(row)

    def uses_openmp(self, row: ResultRow) -> bool:
        return self._parent.uses_openmp(row)

    def _load_stacks(self, row: ResultRow) -> list[Stack]:
        return self._select_stacks(row)

    def get_details(self, row_class: type[DetailRowT], row: ResultRow) -> list[DetailRowT]:
        if (key := (row_class, row.point)) not in self._subsets:
            rows: list[Any] = self._parent.get_details(row_class, row)
            if row_class is ThreadRow:
                rows = [self._restrict_thread(row, thread) for thread in rows]
            elif row_class is RegionRow:
                rows = self._scale_rows(row, rows, lambda stack: _locate_region(stack, rows))
            elif row_class in (LineRow, LoopRow, CallRow):
                rows = self._scale_rows(row, rows, _iter_sampled_locations)
            self._subsets[key] = rows
        return self._subsets[key]

    def _scale_rows(
        self,
        point: ResultRow,
        rows: Sequence[LocationRow],
        locate: Callable[[Stack], Iterator[Location]],
    ) -> list[LocationRow]:
        def sum_by_location(index: ResultsIndex) -> defaultdict[Location, float]:
            totals: defaultdict[Location, float] = defaultdict(float)
            for stack in index.get_stacks(point):
                for location in set(locate(stack)):
                    totals[location] += stack.seconds
            return totals

        selected, totals = sum_by_location(self), sum_by_location(self._parent)
        scaled_rows = []
        for row in rows:
            location = Location.from_row(row)
            if location not in totals:
                location = Location(location.file)
            if selected[location]:
                scaled_rows.append(_scale_row(row, selected[location] / totals[location]))
        return scaled_rows

    def _restrict_thread(self, point: ResultRow, thread: ThreadRow) -> ThreadRow:
        stacks = [stack for stack in self.get_stacks(point) if stack.thread == thread.thread]
        kernel_seconds = sum_kernel_seconds(stacks)
        mpi_stacks = (stack for stack in stacks if any(frame.is_mpi for frame in stack.frames))
        restricted = ThreadRow(
            thread=thread.thread,
            rank=thread.rank,
            outside_team=thread.outside_team,
            user_time=sum_seconds(stack for stack in stacks if stack.is_on_cpu) - kernel_seconds,
            kernel_time=kernel_seconds,
            off_cpu_time=sum_seconds(stack for stack in stacks if not stack.is_on_cpu),
            mpi_time=None if thread.mpi_time is None else sum_seconds(mpi_stacks),
            page_faults=thread.page_faults,  # an upper bound
            simulated_accesses=thread.simulated_accesses,  # an upper bound
        )
        for column in ("simulated_true_sharing", "simulated_false_sharing"):
            if total := self._parent.sum_lines(point, column):
                fraction = self.sum_lines(point, column) / total
                restricted.set_value(column, fraction * (thread.get_value(column) or 0))
        return restricted


def _scale_row(row: LocationRow, factor: float) -> LocationRow:
    values = {field.name: getattr(row, field.name) for field in dataclasses.fields(row)}
    scaled: dict[str, Any] = {
        name: value * factor
        for name, value in values.items()
        if isinstance(value, float) and name not in INTENSIVE_COLUMNS
    }
    return dataclasses.replace(row, **scaled)


def _iter_sampled_locations(stack: Stack) -> Iterator[Location]:
    """Yield the locations that may hold the stack's time in lines.csv or in calls.csv."""
    for frame in reversed(stack.frames):
        location = locate_frame(frame)
        yield from (location, Location(location.file))
        if not frame.is_inlined and not frame.is_system:
            return


def _locate_region(stack: Stack, regions: Sequence[RegionRow]) -> Iterator[Location]:
    """Yield the region that most closely precedes the line in the stack's outlined function."""

    def precedes(region: RegionRow, frame: Frame) -> bool:
        if not (region.line and frame.line):
            return region.function == frame.function
        return region.file == frame.file and region.line <= frame.line

    body = next((frame for frame in stack.frames if frame.is_region), None)
    if body and (candidates := [region for region in regions if precedes(region, body)]):
        yield Location.from_row(max(candidates, key=lambda region: region.line or 0))
