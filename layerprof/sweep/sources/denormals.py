"""Which threads compute with denormal numbers, and what that costs."""

import contextlib
from collections.abc import Iterable

from layerprof.executors.base import CALLS_PROBE, FLUSH_DENORMALS_PROBE, Executor
from layerprof.executors.capability import Capability
from layerprof.store.notes import Note, Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.point_values import get_call_time, get_team_size
from layerprof.sweep.sources.replies import TimedProbeReply
from layerprof.worker.process import WorkerError

TRIAL_SECONDS = 0.025
MIN_DENORMAL_FRACTION = 0.1  # of a thread's intervals, for a trial with denormals flushed


def record_denormals(
    executor: Executor, result: PointResult, fractions: Iterable[tuple[int, float]]
) -> None:
    """Fill `denormal_share` from `fractions`, and ET_flushed if some thread has denormals."""
    for thread, fraction in fractions:
        if row := result.threads.get(thread if thread >= 0 else get_team_size(result)):
            row.denormal_share = fraction
    if any((row.denormal_share or 0) > MIN_DENORMAL_FRACTION for row in result.threads.values()):
        _measure_flushed_time(executor, result)


def make_untried_flush_note() -> Note:
    """Return the note for code that has denormal operands, and whose results must not change."""
    cause = "the code computes with denormal numbers, and a trial would flush them to zero"
    return Reason.ALTERS_RESULTS.make_note(cause=cause).for_columns("ET_flushed")


def _measure_flushed_time(executor: Executor, result: PointResult) -> None:
    """Fill ET_flushed from a trial, as denormals' cost depends on the processor and operation."""
    if Capability.ALTER_ARITHMETIC not in executor.capabilities:
        result.add_note(make_untried_flush_note())
        return

    def measure_call_time(probe: str) -> float:
        raw_reply = executor.observe(probe, TRIAL_SECONDS, result.needs_warm_up)
        reply = TimedProbeReply.model_validate(raw_reply)
        return min(reply.seconds) / reply.calls

    try:
        flushed_time = measure_call_time(FLUSH_DENORMALS_PROBE)
    except WorkerError as error:
        result.add_note(error.to_gap_note("with denormals flushed").for_columns("ET_flushed"))
        return
    with contextlib.suppress(WorkerError):
        result.row.ET_flushed = (
            get_call_time(result) * flushed_time / measure_call_time(CALLS_PROBE)
        )
