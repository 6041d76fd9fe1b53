"""Detects data races and stray writes deterministically, in the tracer.

A built-in variant takes the same code path at any size, so a small problem suffices if its threads
divide the work there. A fault at the small size never fails a point; the real size is then checked.
A user's variant may have any tile size or special case, so it passes only if the whole call was
traced at its real size.
"""

import dataclasses
from functools import cached_property

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.registry import create_executor
from layerprof.plan.point import Point
from layerprof.store.notes import Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources import translator
from layerprof.sweep.sources.race_result import (
    RACE_CHECK_REQUEST,
    RaceCheckResult,
    check_all_schedules,
)
from layerprof.sweep.sources.simulated import build_cache_request, record_misses
from layerprof.sweep.sources.tracer import TraceRequest, run_tracer
from layerprof.sweep.sources.tracer_notes import describe_crash, make_reordering_note
from layerprof.sweep.sources.tracer_reply import TraceReply
from layerprof.worker.process import WorkerError

# The span limit per second of timeout. The default timeout covers any of the lab's calls.
SPANS_PER_SECOND = 2**20
# The cache model needs finer spans. A call that has more is checked for races without the model.
MAX_SPANS_WITH_CACHE_MODEL = 2**25
# Sizes of the small problems, in operations and elements. The first takes about 30 ms; the second
# is for kernels with large tiles.
SMALL_PROBLEM_SIZES = (2**22, 2**27)


class RaceCheck(Source):
    """Fills `race_check`. Without the translator, a short trace also gives the misses."""

    stage = Stage.VERIFY
    requires = Capability.RECOMPILE
    fills = ("race_check",)

    def is_enabled(self) -> bool:
        return self.config.races

    def get_reported_columns(self) -> tuple[str, ...]:
        return ()

    def measure(self, executor: Executor, result: PointResult) -> None:
        """For a point that has already failed, this only adds the cause, if it finds one."""
        point = executor.point
        if result.ok and not point.builds and self._passes_at_small_size(point):
            _record_check(result, RaceCheckResult())
            return
        try:
            reply_with_misses = self._trace_with_cache_model(executor, result)
            reply = reply_with_misses or self._trace(executor, result, {})
        except WorkerError as error:
            _record_check(result, RaceCheckResult(incomplete_reason=error.to_gap_note()))
            return
        check = check_all_schedules(executor, result, reply)
        if not check.faults and result.status == "crashed" and (crash := describe_crash(reply)):
            result.add_note(Reason.CRASH_SITE.make_note(detail=crash))
            return
        _record_check(result, check)
        if check.passed and reply_with_misses and not make_reordering_note(point, reply):
            record_misses(self.plan, result, reply)

    def _trace_with_cache_model(self, executor: Executor, result: PointResult) -> TraceReply | None:
        """Return None if misses are not needed, or the trace ends early without a fault."""
        if not result.ok or self.config.counters == "time" or translator.is_available():
            return None
        options = build_cache_request(self.plan, executor.point)
        reply = self._trace(executor, result, options | {"max_spans": MAX_SPANS_WITH_CACHE_MODEL})
        return reply if reply.is_finished or reply.faults else None

    def _trace(self, executor: Executor, result: PointResult, options: TraceRequest) -> TraceReply:
        max_spans = int(SPANS_PER_SECOND * self.pool.instrumented_timeout)
        request = {**RACE_CHECK_REQUEST, "max_spans": max_spans, **options}
        return run_tracer(executor, result, request)

    @cached_property
    def _passed_by_small_point(self) -> dict[Point, bool]:
        return {}

    def _passes_at_small_size(self, point: Point) -> bool:
        size = self.plan.sizes[point.problem]
        for max_work in SMALL_PROBLEM_SIZES:
            is_large = (size.flops or 0) + size.memory > 2 * max_work
            if not (problem := is_large and point.problem.shrink(max_work)):
                break
            small_point = dataclasses.replace(
                point, number=0, problem=problem, wait_policy="", bind=""
            )
            if small_point not in self._passed_by_small_point:
                self._passed_by_small_point[small_point] = self._passes_conclusively(small_point)
            if self._passed_by_small_point[small_point]:
                return True
        return False

    def _passes_conclusively(self, small_point: Point) -> bool:
        executor, result = create_executor(self.pool, small_point), PointResult(small_point)
        try:
            reply = self._trace(executor, result, {})
        except WorkerError:
            return False
        return (
            _exercises_parallelism(small_point, reply)
            and check_all_schedules(executor, result, reply).passed
        )


def _record_check(result: PointResult, check: RaceCheckResult) -> None:
    result.row.race_check = check.status.value
    if check.faults:
        result.fail(check.faults[0])
    elif check.incomplete_reason and result.ok:
        result.add_note(check.incomplete_reason.for_columns("race_check"))


def _exercises_parallelism(point: Point, reply: TraceReply) -> bool:
    """Return whether the traced problem was large enough for a second thread to get work."""
    if point.threads == 1:
        return True
    if not reply.regions:
        # A plain built-in variant without a region is serial at any size. Any other variant may
        # open one for a larger problem.
        return not any(variant.follows_isa or variant.builds for variant in point.variants)
    return reply.shared_regions == reply.regions
