"""Cache misses by thread and by line, from the tracer's cache model."""

import functools

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.store.notes import Note
from layerprof.sweep.point_result import CriticalPath, PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources import translator
from layerprof.sweep.sources.point_values import get_team_size
from layerprof.sweep.sources.tracer import run_tracer
from layerprof.sweep.sources.tracer_notes import (
    make_miss_notes,
    make_reordering_note,
    make_unfinished_note,
)
from layerprof.sweep.sources.tracer_reply import AccessCounts, TraceReply
from layerprof.toolchain.symbols import sum_by_line
from layerprof.worker.process import WorkerError

# The field of AccessCounts for each column of lines.csv.
LINE_COLUMNS = {
    "simulated_misses": "misses",
    "simulated_conflict": "conflict",
    "simulated_true_sharing": "true_sharing",
    "simulated_false_sharing": "false_sharing",
}


class SimulatedMisses(Source):
    """Simulates a kernel's misses where the translator is not available.

    It also runs beside hardware counters, which give neither source lines nor sharing.
    """

    stage = Stage.COUNT
    requires = Capability.RECOMPILE
    reads = ("IC", "exact_IC", "work_time")
    fills = ("misses", "L2_misses", "L3_misses", "simulated_accesses", *LINE_COLUMNS)

    def is_enabled(self) -> bool:
        return self.config.counters != "time" and not translator.is_available()

    def get_reported_columns(self) -> tuple[str, ...]:
        return ("misses",) if self.is_fallback_for("misses") else ()

    def measure(self, executor: Executor, result: PointResult) -> None:
        if result.critical_path:
            return  # the race check has already recorded the misses
        gap = self.check_instrumented_time(result) or self._simulate(executor, result)
        if gap and self.is_fallback_for("misses"):
            result.add_note(gap.for_columns("misses"))

    def _simulate(self, executor: Executor, result: PointResult) -> Note | None:
        """Record the misses, or return why there are none."""
        try:
            reply = self._trace(executor, result)
        except WorkerError as error:
            return error.to_gap_note("in the simulation")
        gap = make_unfinished_note(reply) or make_reordering_note(executor.point, reply)
        if not gap:
            record_misses(self.plan, result, reply)
        return gap

    def _trace(self, executor: Executor, result: PointResult) -> TraceReply:
        request = build_cache_request(self.plan, executor.point)
        instruction_count = result.threads[0].exact_IC or result.threads[0].IC
        if not (instruction_count and executor.is_serial):
            return run_tracer(executor, result, request)
        # The same instructions on one thread make the same accesses, however many threads idle.
        key = executor.point.get_series_key(), instruction_count
        if key not in self._serial_replies:
            self._serial_replies[key] = run_tracer(executor, result, request)
        return self._serial_replies[key]

    @functools.cached_property
    def _serial_replies(self) -> dict[object, TraceReply]:
        return {}


def build_cache_request(plan: Plan, point: Point) -> dict[str, object]:
    """Return the options of a trace request that simulate the plan's caches."""
    return {"cache": plan.cache.to_request(point.bind), "warm_up": True}


def record_misses(plan: Plan, result: PointResult, reply: TraceReply) -> None:
    """Fill `result` from a finished trace whose request included `build_cache_request`."""
    _record_threads(result, reply)
    result.row.L2_misses = reply.far_misses.l2 if plan.cache.l2 else None
    result.row.L3_misses = reply.far_misses.l3 if plan.cache.l3 else None
    result.critical_path = _build_critical_path(reply)
    for note in make_miss_notes(reply):
        result.add_note(note)
    for column, field in LINE_COLUMNS.items():
        counts = {
            (site.module, site.address): getattr(site, field) for site in reply.sites.values()
        }
        for line, count in sum_by_line(counts).items():
            result.lines[line].set_value(column, count)


def _record_threads(result: PointResult, reply: TraceReply) -> None:
    # The race check runs before the timed rounds, whose hardware counts then replace these misses.
    result.row.misses_source = result.row.misses_source or "simulated"
    for thread in range(max(reply.max_team_size, get_team_size(result))):
        counts = reply.threads[thread] if thread < len(reply.threads) else AccessCounts()
        row = result.threads[thread]
        if result.row.misses_source == "simulated":
            row.misses = counts.misses
        row.simulated_accesses = counts.accesses
        row.simulated_conflict = counts.conflict
        row.simulated_true_sharing = counts.true_sharing
        row.simulated_false_sharing = counts.false_sharing


def _build_critical_path(reply: TraceReply) -> CriticalPath:
    shared_lines = [
        (
            thread.true_sharing + thread.false_sharing - thread.streamed_sharing,
            thread.streamed_sharing,
        )
        for thread in reply.threads
    ]
    return CriticalPath(
        fraction=reply.steps / max(reply.spans, 1),
        is_dynamic=reply.has_dynamic_schedule,
        shared_lines=shared_lines,
        l1_misses=sum(thread.misses for thread in reply.threads),
    )
