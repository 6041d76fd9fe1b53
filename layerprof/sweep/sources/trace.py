"""A full trace of one call: each thread's use of each tensor, and sampled accesses for plots."""

from functools import cached_property
from typing import Any

from layerprof.base.machine import read_available_memory
from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.columns import MISS_CAUSES, TRACE_COUNTS
from layerprof.store.notes import Reason
from layerprof.store.rows import CurveRow, TraceRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.race_result import RaceCheckResult, check_all_schedules
from layerprof.sweep.sources.tracer import run_tracer
from layerprof.sweep.sources.tracer_notes import (
    describe_crash,
    make_miss_notes,
    make_reordering_note,
)
from layerprof.sweep.sources.tracer_reply import TensorUsage, TraceReply, TraceStatus
from layerprof.worker.process import WorkerError

VALUES_PER_ACCESS = 4  # in AccessPlot's lists


class MemoryTrace(Source):
    """The only source of `layerprof trace`. It also checks for races."""

    stage = Stage.TRACE
    requires = Capability.RECOMPILE
    fills = TRACE_COUNTS

    @cached_property
    def _plotted_points(self) -> set[int]:
        assert self.plan.trace
        numbers = [point.number for point in self.plan.points if point.variants]
        return set(numbers[: self.plan.trace.pictured_points])

    def measure(self, executor: Executor, result: PointResult) -> None:
        point = executor.point
        assert self.plan.trace
        request = {
            "cache": self.plan.cache.to_request(point.bind),
            "races": True,
            "plot_accesses": point.number in self._plotted_points,
            "window": self.plan.trace.window,
            "max_memory": max(read_available_memory() // self.pool.max_concurrency, 1),
        }
        try:
            reply = run_tracer(executor, result, request)
        except WorkerError as error:
            result.fail(error.to_failure_note("while it was traced"))
            return
        _record_status(result, reply, check_all_schedules(executor, result, reply))
        if reply.is_finished:
            _record_counts(result, reply)


def _record_status(result: PointResult, reply: TraceReply, check: RaceCheckResult) -> None:
    if crash := describe_crash(reply):
        result.fail(Reason.CRASHED.make_note(detail=crash))
    for fault in reversed(check.faults):  # `fail` prepends its note
        result.fail(fault)
    if check.incomplete_reason and result.ok:
        result.add_note(check.incomplete_reason.for_columns("race_check"))
        if reply.status is TraceStatus.STOPPED:
            result.status = "skipped"


def _record_counts(result: PointResult, reply: TraceReply) -> None:
    for note in filter(None, [*make_miss_notes(reply), make_reordering_note(result.point, reply)]):
        result.add_note(note)
    result.trace_rows = list(map(_build_trace_row, reply.usage))
    result.curves = [
        CurveRow(thread=thread, lines=line_count, misses=miss_count)
        for thread, curve in enumerate(reply.curves)
        for line_count, miss_count in curve
    ]
    if reply.plots:
        result.accesses = _build_plot_arrays(reply)


def _build_trace_row(usage: TensorUsage) -> TraceRow:
    row = TraceRow(
        **usage.model_dump(exclude={"parallel_bytes_read", "parallel_bytes_written"}),
        misses_source="simulated",
    )
    row.misses = sum(map(row.get_value, MISS_CAUSES))
    if bytes_touched := usage.bytes_touched:
        row.reads_per_element = usage.bytes_read / bytes_touched
        row.writes_per_element = usage.bytes_written / bytes_touched
    if bytes_touched := usage.parallel_bytes_touched:
        row.parallel_reads_per_element = usage.parallel_bytes_read / bytes_touched
        row.parallel_writes_per_element = usage.parallel_bytes_written / bytes_touched
    return row


def _build_plot_arrays(reply: TraceReply) -> dict[str, Any]:
    """Return the arrays that are stored for the access plots, by their stored names."""
    import numpy as np  # a sweep starts without this slow import

    arrays: dict[str, Any] = {"tensors": [plot.tensor for plot in reply.plots]}
    arrays["window"] = reply.window
    for index, plot in enumerate(reply.plots):
        for view, values in (("whole", plot.whole), ("close_up", plot.close_up)):
            by_access = np.array(values, np.int64).reshape(-1, VALUES_PER_ACCESS)
            arrays[f"{view}_{index}"] = by_access.T.copy()
    return arrays
