"""Sends trace requests to the tracer."""

from collections.abc import Mapping

from layerprof.executors.base import Executor
from layerprof.executors.launch import TRACER
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import MIN_INSTRUMENTED_SLOWDOWN
from layerprof.sweep.sources.stored_replies import StoredReply
from layerprof.sweep.sources.tracer_reply import StopReason, TraceReply, TraceStatus

TraceRequest = Mapping[str, object]


def run_tracer(executor: Executor, result: PointResult, request: TraceRequest) -> TraceReply:
    """Trace a call of the executor's point with the options in `request`. Raises WorkerError."""
    if any(build.libomp for build in executor.point.builds):
        construct = "the accesses of code that Clang compiled"
        stop_reason = StopReason(kind="unsupported_construct", construct=construct)
        return TraceReply(status=TraceStatus.STOPPED, stop_reason=stop_reason)
    reply = _trace_with_actual_team(executor, result, request)
    needs_misses = not (request.get("stop_at_first_fault") or reply.faults)
    if needs_misses and reply.stop_reason and reply.stop_reason.kind == "openmp_tasks":
        # One schedule of the tasks gives their misses, but cannot rule out a race in another.
        task_request = {**request, "tasks": True, "races": False}
        reply = _trace_with_actual_team(executor, result, task_request)
        return reply.model_copy(update={"has_tasks": True})
    return reply


def _trace_with_actual_team(
    executor: Executor, result: PointResult, request: TraceRequest
) -> TraceReply:
    """Repeat the trace until the simulated team has the size that the call opens."""
    point = executor.point
    defaults = {
        # Code without any access can run as long as the whole call, and is slower when traced.
        "stall_timeout": 1 + MIN_INSTRUMENTED_SLOWDOWN * result.first_call_seconds,
        # The first call of a user's kernel may only initialize state for later calls.
        "may_change_path": bool(point.builds),
    }

    def trace_team(size: int) -> TraceReply:
        return _send_cached_request(executor, {**defaults, **request, "max_team_size": size})

    expected_size = result.row.team_size or point.threads
    reply = trace_team(expected_size)
    if "cache" in request and reply.is_finished and 1 < reply.max_team_size < expected_size:
        reply = trace_team(reply.max_team_size)  # a smaller team is mapped to cores differently
    while reply.status is TraceStatus.TEAM_TOO_LARGE:
        reply = trace_team(reply.max_team_size)
    return reply


def _send_cached_request(executor: Executor, request: TraceRequest) -> TraceReply:
    """Send `request`, unless an earlier run has stored the reply for this built-in variant.

    Traces are deterministic, and users rerun these after every edit of their own variant.
    """
    if not executor.point.is_builtin or executor.plan.trace:
        return TraceReply.model_validate(executor.send_request(TRACER, "trace", request))
    key = {**executor.point.build_request(), **request, "stall_timeout": None}
    entry = StoredReply(executor.plan, "trace", key)
    if stored_reply := entry.load():
        return TraceReply.model_validate(stored_reply)
    raw_reply = executor.send_request(TRACER, "trace", request)
    reply = TraceReply.model_validate(raw_reply)
    if reply.is_finished:
        entry.store(raw_reply)
    return reply
