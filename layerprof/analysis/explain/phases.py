"""The speedup and the cause of each hot top-level function or parallel region."""

import dataclasses
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from layerprof.analysis.explain.diagnosis import DiagnosedCause, diagnose_series
from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.focus import (
    Focus,
    Scope,
    ScopedStack,
    compute_elapsed_seconds,
    list_scoped_stacks,
)
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.analysis.explain.thread_counts import select_limiting_point, select_reliable_points
from layerprof.base.sequences import group_by
from layerprof.store.cases import Case, Series
from layerprof.store.rows import TimedRow

MIN_PHASE_FRACTION = 0.1  # of a point's time, at either thread count
MAX_PHASE_COUNT = 4


@dataclass(frozen=True)
class Phase:
    name: str  # a function, or the FILE:LINE of a parallel region
    excludes_callees: bool  # it is only the function's own code
    seconds: float  # from samples
    speedup: float | None  # over its time at one thread
    cause: DiagnosedCause | None


@dataclass(frozen=True)
class Phases(FindingData):
    series: Series
    row: TimedRow
    phases: list[Phase]  # by descending time at `row`


def analyze_phases(index: ResultsIndex, case: Case, series: Series) -> Iterator[Phases]:
    """Yield the phases at the thread count that limits the speedup, if there are at least two."""
    fitting = series.fitting.points
    if not fitting or series.best.layer_type:
        return  # a layer's function is one phase, and a training step has timed parts
    points = select_reliable_points(index, fitting) or fitting
    row = select_limiting_point(index, points)
    rows = {point.omp_threads: point for point in (points[min(points)], row)}
    scoped = {point.point: list_scoped_stacks(index, point) for point in rows.values()}
    parent, scopes = _find_hot_scopes([(point, scoped[point.point]) for point in rows.values()])
    phases = []
    for scope in scopes:
        is_selected = partial(_is_in_phase, scope, len(parent) + 1)
        focus = Focus(index, is_selected, lambda point: scoped.get(point.point, []))
        focused = focus.restrict_series(Series(series.impl, series.setting, rows))
        if point := focused.points.get(row.omp_threads):
            focused_case = dataclasses.replace(case, rows=[*focused.points.values()])
            cause = next(iter(diagnose_series(focus.index, focused_case, focused)), None)
            speedup = point.speedup if row.omp_threads > 1 else None
            phases.append(Phase(scope[-1], scope == parent, point.ET, speedup, cause))
    if len(phases) > 1:
        phases.sort(key=lambda phase: -phase.seconds)
        yield Phases(series, row, phases[:MAX_PHASE_COUNT])


def _find_hot_scopes(
    points: Sequence[tuple[TimedRow, list[ScopedStack]]],
) -> tuple[Scope, list[Scope]]:
    """Descend from the outermost function to the first that has several hot parts.

    Returns its scope, and those of the parts. Its own code has the same scope as it has.
    """
    parent: Scope = ()
    while True:
        hot_scopes: dict[Scope, None] = {}
        for row, stacks in points:
            below = (item for item in stacks if item.scope and item.scope[: len(parent)] == parent)
            groups = group_by(below, lambda item: item.scope[: len(parent) + 1])  # noqa: B023
            for scope, group in groups.items():
                seconds = compute_elapsed_seconds([item.stack for item in group])
                if seconds >= MIN_PHASE_FRACTION * row.ET:
                    hot_scopes[scope] = None
        if len(hot_scopes) != 1 or parent in hot_scopes:
            return parent, list(hot_scopes)
        (parent,) = hot_scopes
        if ":" in parent[-1].replace("::", ""):
            return parent, []  # the functions in a parallel region run at the same time


def _is_in_phase(scope: Scope, depth: int, scoped: ScopedStack) -> bool:
    return scoped.scope[:depth] == scope
