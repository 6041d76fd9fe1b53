"""Splits each thread's time by OpenMP events, in a separate run because observing changes ET."""

import math
import time

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.rows import RegionRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sampling import compute_window
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.point_values import get_call_time, get_team_size
from layerprof.sweep.sources.replies import OpenMPReply, ThreadProfile
from layerprof.sweep.sources.timeline import build_timeline
from layerprof.toolchain.symbols import symbolize_all
from layerprof.worker.process import WorkerError

# Fields of both ThreadProfile and ThreadRow.
COUNT_COLUMNS = ("regions", "criticals", "locks", "barriers", "chunks")
TIME_COLUMNS = ("serial_time", "work_time", "barrier_time", "lock_time", "fork_join_time")
MAX_TIMELINE_POINTS = 256
MAX_ATTEMPTS = 10
# After this multiple of the first attempt's duration, no third or later attempt starts.
RETRY_TIMEOUT_FACTOR = 20
# An attempt is accepted if |log(its time per call / ET)| is below this.
MAX_LOG_ERROR = 0.1


class OpenMPProfile(Source):
    """Fills the OpenMP columns of threads.csv, regions.csv and the timeline."""

    stage = Stage.PROFILE
    requires = Capability.OBSERVE
    fills = COUNT_COLUMNS + TIME_COLUMNS

    def measure(self, executor: Executor, result: PointResult) -> None:
        try:
            reply = self._observe_best_attempt(executor, result)
        except WorkerError as error:
            result.add_note(error.to_gap_note().for_columns(*TIME_COLUMNS, label="OpenMP times"))
            return
        result.regions = _build_region_rows(reply, get_call_time(result))
        if result.regions and executor.point.number < MAX_TIMELINE_POINTS:
            result.timeline = build_timeline(reply, str(executor.point))
        _record_threads(result, reply)

    def _observe_best_attempt(self, executor: Executor, result: PointResult) -> OpenMPReply:
        """Return the attempt whose time per call is closest to ET.

        A single interruption would look like a wait at a barrier. Each attempt is half as long as
        the previous one, so it is less likely to be interrupted.
        """
        seconds = compute_window(self.plan) / 2

        def compute_log_error(reply: OpenMPReply) -> float:
            time_per_call = _sum_times(reply.threads[0]) / reply.call_count
            return abs(math.log(time_per_call / get_call_time(result)))

        replies: list[OpenMPReply] = []
        deadline = time.monotonic() + RETRY_TIMEOUT_FACTOR * seconds
        for attempt in range(1 if result.row.oversubscribed else MAX_ATTEMPTS):
            raw_reply = executor.observe("openmp", seconds / 2**attempt, result.needs_warm_up)
            replies.append(OpenMPReply.model_validate(raw_reply))
            is_overdue = attempt > 0 and time.monotonic() > deadline
            if compute_log_error(replies[-1]) < MAX_LOG_ERROR or is_overdue:
                break
        return min(replies, key=compute_log_error)


def _record_threads(result: PointResult, reply: OpenMPReply) -> None:
    """Record the counts per call, and the times scaled so that each thread's add up to ET."""
    call_time = get_call_time(result)
    for thread in range(get_team_size(result)):
        row = result.threads[thread]
        if thread >= len(reply.threads):  # it took part in no region
            row.update(dict.fromkeys(COUNT_COLUMNS + TIME_COLUMNS, 0.0))
            row.serial_time = call_time
            continue
        profile = reply.threads[thread]
        for column in COUNT_COLUMNS:
            row.set_value(column, getattr(profile, column) / reply.call_count)
        for column in TIME_COLUMNS:
            row.set_value(column, _get_time(profile, column) / _sum_times(profile) * call_time)


def _build_region_rows(reply: OpenMPReply, call_time: float) -> list[RegionRow]:
    """Return the regions, longest first, with times scaled to a call of `call_time` seconds."""
    scale = call_time / _sum_times(reply.threads[0])

    def scale_time(seconds: float) -> float:
        return max(0, seconds) * scale

    locations = symbolize_all(region.code for region in reply.regions)
    return [
        RegionRow(
            **locations[region.code]._asdict(),
            calls=region.calls / reply.call_count,
            tasks=region.tasks / reply.call_count,
            time=scale_time(region.time),
            solo_time=scale_time(region.solo_time),
            work_time=scale_time(region.work_time),
            imbalance_time=scale_time(region.barrier_time),
            lock_time=scale_time(region.lock_time),
            fork_join_time=scale_time(region.fork_join_time),
            longest_task_time=scale_time(region.longest_task_time) if region.tasks else None,
        )
        for region in sorted(reply.regions, key=lambda region: -region.time)
    ]


def _get_time(profile: ThreadProfile, column: str) -> float:
    """Clamp at 0: the observer subtracts the cost of reading the clock, which can overshoot."""
    return max(0.0, float(getattr(profile, column)))


def _sum_times(profile: ThreadProfile) -> float:
    return sum(_get_time(profile, column) for column in TIME_COLUMNS)
