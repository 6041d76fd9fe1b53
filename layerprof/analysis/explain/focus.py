"""Restricts points to the time under one function or parallel region."""

import dataclasses
import itertools
import math
from collections.abc import Callable, Sequence
from pathlib import PurePath
from typing import NamedTuple

from layerprof.analysis.explain import thread_work
from layerprof.analysis.explain.frames import (
    THREAD_WAITS,
    Activity,
    classify_stack,
    find_callback_caller,
    list_user_frames,
    list_user_indices,
    sum_seconds,
)
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.subset import SubsetIndex
from layerprof.analysis.explain.thread_work import get_call_path, get_thread_id, sum_by_thread
from layerprof.analysis.ratios import get_time_interval
from layerprof.store.cases import Case, Series
from layerprof.store.profile import OPENMP_RUNTIME
from layerprof.store.rows import ResultRow, TimedRow
from layerprof.store.stacks import Stack

# The names of the user's functions and regions that a stack is under, outermost first.
Scope = tuple[str, ...]

MIN_SAMPLE_COUNT = 20  # with fewer, the time under a function has a standard error above 20%
STANDARD_ERRORS = 2  # on each side of a sampled time
MIN_JOIN_FRACTION = 0.05  # of the main thread's waits, for a call path to have started workers
# Below this ratio of work to elapsed time, a function that waits for threads only coordinates.
MIN_WORK_RATIO = 0.25
# These describe the entire call, and samples cannot restrict them to a function.
WHOLE_CALL_COLUMNS = (
    *("cycles", "CPI", "CT", "flops", "bytes", "flops_per_s", "bytes_per_s", "ET_flushed"),
    *("efficiency", "vs_baseline", "ET_projected_low", "ET_projected_high"),
)


class ScopedStack(NamedTuple):
    scope: Scope
    stack: Stack


def list_scoped_stacks(index: ResultsIndex, row: ResultRow) -> list[ScopedStack]:
    """Return the point's stacks, with the workers' under the main thread's calls.

    A worker's stack goes where the main thread does the same work, or else where it waits for
    threads.
    """
    stacks = index.get_stacks(row)
    in_user_code = [stack for stack in stacks if list_user_frames(stack)]
    with_source = [stack for stack in in_user_code if list_user_frames(stack)[0].has_user_source]
    if not (candidates := with_source or in_user_code):
        return []
    main_thread = min(map(get_thread_id, candidates))
    main_stacks = [stack for stack in candidates if get_thread_id(stack) == main_thread]
    scopes = {get_call_path(stack): _get_scope(stack) for stack in main_stacks}
    roots = {scope[0] for scope in scopes.values() if scope}
    waits = [stack for stack in main_stacks if classify_stack(stack) in THREAD_WAITS]
    min_seconds = MIN_JOIN_FRACTION * sum_seconds(waits)
    wait_scopes = [_get_scope(stack) for stack in waits if stack.seconds >= min_seconds]
    wait_scope = _find_common_scope(wait_scopes or list(scopes.values()))
    work = [stack for stack in in_user_code if classify_stack(stack) is Activity.WORK]
    is_coordinator = thread_work.is_coordinating(stacks, main_thread, row.omp_threads)
    matches = {} if is_coordinator else thread_work.match_call_paths(work, main_thread)

    def attach_scope(stack: Stack) -> Scope:
        scope = _get_scope(stack)
        if not scope or get_thread_id(stack) == main_thread or scope[0] in roots:
            return scope
        match = matches.get(get_call_path(stack))
        return scopes.get(match[0].path, scope) if match else wait_scope + scope

    return [ScopedStack(attach_scope(stack), stack) for stack in stacks]


def compute_elapsed_seconds(stacks: Sequence[Stack]) -> float:
    """Return the time of the thread that is longest in `stacks`, running or blocked."""
    return max(sum_by_thread(stacks).values(), default=0)


class Focus:
    """The part of a run that is in the stacks that `is_selected` accepts."""

    def __init__(
        self,
        index: ResultsIndex,
        is_selected: Callable[[ScopedStack], bool],
        get_scoped_stacks: Callable[[ResultRow], list[ScopedStack]],
    ) -> None:
        def select_stacks(row: ResultRow) -> list[Stack]:
            return [scoped.stack for scoped in get_scoped_stacks(row) if is_selected(scoped)]

        self.index = SubsetIndex(index, select_stacks)

    def restrict_case(self, case: Case) -> Case:
        """Return `case` with only the points that have enough samples, at their sampled ET."""
        rows: list[ResultRow] = []
        for series in case.fitting.all_series:
            rows += self.restrict_series(series).points.values()
        return dataclasses.replace(case, rows=rows)

    def restrict_series(self, series: Series) -> Series:
        """Return `series` with only the points that have enough samples, at their sampled ET."""
        rows = filter(None, map(self._restrict_point, series.fitting.points.values()))
        points = {row.omp_threads: row for row in rows}
        for row in points.values():
            row.speedup = points[1].ET / row.ET if 1 in points else None
        return dataclasses.replace(series, points=points)

    def _restrict_point(self, row: TimedRow) -> TimedRow | None:
        stacks = self.index.get_stacks(row)
        sample_count = sum(stack.sample_count for stack in stacks)
        seconds = min(row.ET, compute_elapsed_seconds(stacks))
        if sample_count < MIN_SAMPLE_COUNT or not seconds or _only_coordinates(stacks, seconds):
            return None
        fraction = seconds / row.ET
        error_factor = math.exp(STANDARD_ERRORS * math.sqrt((1 - fraction) / sample_count))
        low, high = get_time_interval(row)
        instruction_count = sum(line.instruction_count for line in self.index.get_lines(row))
        restricted = dataclasses.replace(
            row,
            ET=seconds,
            ET_low=low * fraction / error_factor,
            ET_high=high * fraction * error_factor,
            TIC=instruction_count or None,
        )
        restricted.update(dict.fromkeys(WHOLE_CALL_COLUMNS))
        return restricted


def is_under_function(name: str, scoped: ScopedStack) -> bool:
    """Return whether the stack is under the function or region `name`. A namespace is optional."""
    names = (*scoped.scope, *(frame.function for frame in scoped.stack.frames))
    return any(other == name or other.endswith(f"::{name}") for other in names)


def _only_coordinates(stacks: Sequence[Stack], elapsed_seconds: float) -> bool:
    """Return whether `stacks` mostly wait for threads whose work they do not include."""
    activities = list(map(classify_stack, stacks))
    pairs = list(zip(stacks, activities, strict=True))
    waiting = sum_seconds(stack for stack, activity in pairs if activity in THREAD_WAITS)
    other = sum_seconds(stack for stack, activity in pairs if activity not in THREAD_WAITS)
    return bool(waiting) and other < MIN_WORK_RATIO * elapsed_seconds


def _find_common_scope(scopes: Sequence[Scope]) -> Scope:
    levels = itertools.takewhile(lambda names: len(set(names)) == 1, zip(*scopes, strict=False))
    return tuple(names[0] for names in levels)


def _get_scope(stack: Stack) -> Scope:
    """A parallel region is named by the FILE:LINE that starts it. A callback adds no name."""
    names = []
    is_in_region = False
    last_index = find_callback_caller(stack)
    for index in list_user_indices(stack.frames):
        if last_index is not None and index > last_index:
            break
        frame, callees = stack.frames[index], stack.frames[index + 1 : index + 2]
        if frame.is_region and is_in_region:
            continue
        is_in_region |= frame.is_region
        names.append(frame.label)
        starts_region = callees and (callees[0].library == OPENMP_RUNTIME or callees[0].is_region)
        if starts_region and not is_in_region and frame.line:
            names.append(f"{PurePath(frame.file).name}:{frame.line}")
            is_in_region = True
    return tuple(dict.fromkeys(names))
