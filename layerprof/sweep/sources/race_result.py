"""The result of a race check, and its evaluation from traces."""

from dataclasses import dataclass
from enum import StrEnum

from layerprof.executors.base import Executor
from layerprof.store.notes import Note, Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.tracer import run_tracer
from layerprof.sweep.sources.tracer_notes import format_site, make_fault_note, make_unfinished_note
from layerprof.sweep.sources.tracer_reply import TraceReply
from layerprof.worker.process import WorkerError

RACE_CHECK_REQUEST = {"races": True, "stop_at_first_fault": True, "warm_up": True}
# A call with dynamic scheduling is traced under further schedules (see
# harness/tracer/chunk_scheduler.hpp). They may have this many spans per second of timeout in total.
SCHEDULE_SPANS_PER_SECOND = 2**21


class RaceCheckStatus(StrEnum):
    """The values of the column `race_check`."""

    PASSED = "passed"
    FAILED = "failed"
    INCOMPLETE = "did not apply"


@dataclass(frozen=True)
class RaceCheckResult:
    """The faults that a check found, and whether it covered the whole call."""

    faults: tuple[Note, ...] = ()  # races and stray writes, in order of detection
    incomplete_reason: Note | None = None

    @property
    def status(self) -> RaceCheckStatus:
        """A fault fails even an incomplete check. Only a complete check can pass."""
        if self.faults:
            return RaceCheckStatus.FAILED
        return RaceCheckStatus.INCOMPLETE if self.incomplete_reason else RaceCheckStatus.PASSED

    @property
    def passed(self) -> bool:
        return self.status is RaceCheckStatus.PASSED


def check_all_schedules(
    executor: Executor, result: PointResult, first_reply: TraceReply
) -> RaceCheckResult:
    """Evaluate `first_reply`, then trace further schedules until one does not pass.

    The check is incomplete unless the timeout allows for all of them.
    """
    check = evaluate_trace(first_reply)
    max_spans = SCHEDULE_SPANS_PER_SECOND * executor.pool.instrumented_timeout
    schedule_count, index = first_reply.schedule_count, 0
    while check.passed and index < schedule_count:
        if (index + 1) * first_reply.spans > max_spans:
            verb = f"trace under more than {index} of its {schedule_count} schedules"
            return RaceCheckResult(incomplete_reason=Reason.TOO_LONG.make_note(verb=verb))
        try:
            reply = run_tracer(executor, result, {**RACE_CHECK_REQUEST, "schedule_index": index})
        except WorkerError as error:
            return RaceCheckResult(incomplete_reason=error.to_gap_note())
        check = evaluate_trace(reply)
        schedule_count, index = max(schedule_count, reply.schedule_count), index + 1
    return check


def evaluate_trace(reply: TraceReply) -> RaceCheckResult:
    """Return the result for one schedule, with one fault per kind, tensor and set of lines."""
    faults: dict[object, Note] = {}
    for fault in reply.faults:
        if fault.kind == "race" and reply.fences:
            continue  # the tracer does not model fences, which may order the two accesses
        sites = (site for site in (fault.site, fault.other_site) if site is not None)
        locations = frozenset(format_site(reply.sites[site]) for site in sites)
        faults.setdefault((fault.kind, fault.tensor, locations), make_fault_note(reply, fault))
    if reply.faults and not faults:
        return RaceCheckResult((), Reason.NOT_FOLLOWED.make_note(construct="flushes and fences"))
    incomplete_reason = make_unfinished_note(reply)
    if not incomplete_reason and reply.has_tasks:
        incomplete_reason = Reason.NOT_FOLLOWED.make_note(construct="every order of OpenMP tasks")
    if not incomplete_reason and reply.is_schedule_abandoned:
        construct = "every schedule, because a thread timed out while it waited for its chunk"
        incomplete_reason = Reason.NOT_FOLLOWED.make_note(construct=construct)
    return RaceCheckResult(tuple(faults.values()), incomplete_reason)
