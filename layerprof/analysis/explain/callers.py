"""Moves time in libraries, headers and callbacks to the user's line that accounts for it."""

import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass

from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.frames import (
    find_callback_caller,
    find_main_location,
    list_callees,
    list_user_frames,
    locate_frame,
    locate_stack,
    sum_seconds,
)
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.subset import SubsetIndex
from layerprof.base.sequences import group_by
from layerprof.store.rows import TimedRow
from layerprof.store.stacks import Frame, Stack


@dataclass(frozen=True)
class CallbackTime(Evidence):
    """The inclusive time of a library function that calls user code, as `qsort` does."""

    callee: str | None
    callback: str
    time_fraction: float


def separate_callbacks(index: ResultsIndex, row: TimedRow) -> tuple[ResultsIndex, list[Cost]]:
    """Return a view without the library calls that have callbacks, and the costs of those calls."""
    running = [stack for stack in index.get_stacks(row) if stack.is_on_cpu]
    with_callback = [stack for stack in running if find_callback_caller(stack) is not None]
    callbacks = group_by(with_callback, locate_stack)
    if not callbacks:
        return index, []
    calls = group_by(running, locate_stack)
    costs = []
    for location, stacks in callbacks.items():
        fraction = sum_seconds(calls[location]) / index.compute_thread_seconds(row)
        hottest = max(stacks, key=lambda stack: stack.seconds)
        below = hottest.frames[(find_callback_caller(hottest) or 0) + 1 :]
        callback = next(frame for frame in below if not frame.is_system)
        evidence = CallbackTime(
            location.callee if location else None, callback.label, min(1, fraction)
        )
        costs.append(Cost(CauseKind.LIBRARY_CALL, fraction, evidence, location))
    remainder = SubsetIndex(
        index,
        lambda point: [s for s in index.get_stacks(point) if locate_stack(s) not in callbacks],
    )
    return remainder, costs


def attach_context(index: ResultsIndex, row: TimedRow, cost: Cost) -> Cost:
    """Set `uses_openmp`, and move a location in a library or header to the calling line."""
    location = cost.location
    caller = location and find_main_location(_iter_calling_stacks(index, row, location))
    uses_openmp = index.uses_openmp(row)
    return dataclasses.replace(cost, location=caller or location, uses_openmp=uses_openmp)


def _iter_calling_stacks(index: ResultsIndex, row: TimedRow, location: Location) -> Iterator[Stack]:
    def is_at_location(frame: Frame) -> bool:
        if not location.file:
            return frame.library == location.library
        other = locate_frame(frame)
        if location.line:
            return (other.file, other.line) == (location.file, location.line)
        return (other.file, other.function) == (location.file, location.function or None)

    for stack in index.get_stacks(row):
        if any(map(is_at_location, list_callees(stack.frames))) and list_user_frames(stack):
            yield stack
