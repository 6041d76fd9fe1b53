"""The inputs from which store/projection.py projects an oversubscribed point's ET.

A measured point supplies its drift and the time of its synchronization. An oversubscribed point
supplies its critical path, and every cost of contention as if none of them overlapped.
"""

import contextlib
import dataclasses
import functools

from layerprof.base.machine import read_total_cache_size
from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import WorkerSpec
from layerprof.executors.registry import create_executor
from layerprof.store.columns import EXACT_IC_SOURCES
from layerprof.store.disturbance import MAX_CPU_WAIT
from layerprof.store.notes import Reason
from layerprof.sweep.point_result import CriticalPath, PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.point_values import get_team_size
from layerprof.sweep.sources.replies import LatencyReply
from layerprof.worker.process import WorkerError

PROJECTED_COLUMNS = ("ET_projected_low", "ET_projected_high")
LATENCY_COLUMNS = ("line_latency", "line_stream_time", "region_latency")
MIN_CACHE_BYTES = 2**25  # assumed if the system reports less, or no cache at all


class Latencies(Source):
    """Measures the machine's latencies once per run, in the stage in which nothing else runs."""

    stage = Stage.PROFILE
    requires = Capability.IN_WORKER
    fills = LATENCY_COLUMNS

    def is_enabled(self) -> bool:
        return self.config.counters != "time"

    def measure(self, executor: Executor, result: PointResult) -> None:
        if result.row.oversubscribed:
            with contextlib.suppress(WorkerError):
                result.row.update(self._latencies.model_dump())

    @functools.cached_property
    def _latencies(self) -> LatencyReply:
        benchmark_point = dataclasses.replace(
            self.plan.points[0],
            threads=min(2, self.plan.machine.usable_cpus),
            variants=(),
            wait_policy="default",
            bind="close",
        )
        executor = create_executor(self.pool, benchmark_point)
        request = {"cache_bytes": max(read_total_cache_size(), MIN_CACHE_BYTES)}
        reply = executor.send_request(WorkerSpec(reusable=False), "peak", request)
        return LatencyReply.model_validate(reply)


class Projection(Source):
    """Computes a point's critical path, synchronization and contention from the other sources."""

    stage = Stage.COUNT
    requires = Capability.HOST_CPU
    reads = (
        *("IC", "exact_IC", "L2_misses", "peak_bandwidth", *LATENCY_COLUMNS),
        *("regions", "barriers", "criticals", "locks", "chunks"),
    )
    fills = (
        *("critical_IC", "contention_time", "data_contention_time", "sync_transfers"),
        *("region_time", "lock_wait_time", "ET_round_min", "ET_round_max"),
    )

    def is_enabled(self) -> bool:
        return self.config.counters != "time"

    def measure(self, executor: Executor, result: PointResult) -> None:
        row = result.row
        row.sync_transfers = _count_sync_transfers(result)
        row.critical_IC = _count_critical_instructions(result)
        if not row.oversubscribed:
            _record_measured_inputs(result)
        elif detail := _find_missing_input(executor, result):
            row.critical_IC = None
            gap = Reason.NOT_PROJECTED.make_note(detail=detail)
            result.add_note(gap.for_columns(*PROJECTED_COLUMNS, label="projection"))
        else:
            path = result.critical_path
            assert path
            data_time = _estimate_sharing_time(result, path) + self._estimate_memory_time(
                result, path
            )
            row.data_contention_time = data_time
            row.contention_time = _estimate_sync_time(result) + data_time

    def _estimate_memory_time(self, result: PointResult, path: CriticalPath) -> float:
        """Assume that more cores add no bandwidth to the shared caches and memory."""
        row, l1_cache = result.row, self.plan.cache.l1
        assert l1_cache and row.line_stream_time is not None
        # Without a simulated L2, only the L1 is private to a core.
        miss_count = path.l1_misses if row.L2_misses is None else row.L2_misses
        line_time = (
            l1_cache.line / row.peak_bandwidth if row.peak_bandwidth else row.line_stream_time
        )
        return miss_count * line_time * max(0, 1 - self.plan.machine.usable_cpus * path.fraction)


def _get_exact_instruction_counts(result: PointResult) -> list[float] | None:
    """Return each thread's instructions without spinning, or None if any thread lacks them."""
    is_exact = result.row.IC_source in EXACT_IC_SOURCES
    counts = [row.IC if is_exact else row.exact_IC for row in result.threads.values()]
    return None if None in counts else [count for count in counts if count is not None]


def _find_missing_input(executor: Executor, result: PointResult) -> str | None:
    """Return why the point cannot be projected, or None if it can."""
    if Capability.RECOMPILE not in executor.capabilities:
        return "the simulation needs a kernel's source"
    if get_team_size(result) > executor.point.threads:
        return "the kernel has more threads than were requested"
    if not result.critical_path:
        return "the simulation did not trace the call"
    if _get_exact_instruction_counts(result) is None:
        return "there is no count of instructions without spinning"
    if result.row.sync_transfers is None or result.row.line_latency is None:
        return "its regions and barriers were not counted"
    return None


def _count_critical_instructions(result: PointResult) -> float | None:
    """Return the instructions on the critical path, or None without a simulation or counts."""
    path, counts = result.critical_path, _get_exact_instruction_counts(result)
    if not (path and counts):
        return None
    # The simulation weighs work by its accesses, so it does not see uneven arithmetic.
    return max(path.fraction * sum(counts), 0 if path.is_dynamic else max(counts))


def _count_sync_transfers(result: PointResult) -> float | None:
    """Return the cache lines that barriers and locks move, or None if they were not counted.

    libgomp's barrier is one counter, whose line moves to every thread, and once more to wake them.
    A region has a barrier at each end. A lock's line moves to its owner and then to the waiters.
    """
    threads = list(result.threads.values())
    if not threads or any(thread.regions is None for thread in threads):
        return None
    region_count = max(thread.regions or 0 for thread in threads)
    barrier_count = max(thread.barriers or 0 for thread in threads)
    lock_count = sum(
        count or 0
        for thread in threads
        for count in (thread.criticals, thread.locks, thread.chunks)
    )
    return (2 * region_count + barrier_count) * (len(threads) + 1) + 2 * lock_count


def _record_measured_inputs(result: PointResult) -> None:
    """Record the extreme rounds of a point that fits the CPUs, and its time in synchronization."""
    row = result.row
    times = [
        sample.ET
        for sample in result.samples
        if sample.ET and (sample.cpu_wait or 0) <= MAX_CPU_WAIT
    ]
    row.ET_round_min, row.ET_round_max = min(times, default=None), max(times, default=None)
    main_thread = result.threads.get(0)
    if row.sync_transfers is None or not main_thread or main_thread.fork_join_time is None:
        return
    # A wait beyond an empty barrier's latency is imbalance, which the critical path accounts for.
    barrier_count = (main_thread.regions or 0) + (main_thread.barriers or 0)
    barrier_time = min(main_thread.barrier_time or 0, barrier_count * (row.barrier_latency or 0))
    row.region_time = main_thread.fork_join_time + barrier_time
    row.lock_wait_time = main_thread.lock_time


def _estimate_sync_time(result: PointResult) -> float:
    """Return the seconds of starting regions, and of the line transfers of barriers and locks."""
    row = result.row
    assert row.line_latency is not None and row.region_latency is not None
    region_count = max(thread.regions or 0 for thread in result.threads.values())
    return region_count * row.region_latency + (row.sync_transfers or 0) * row.line_latency


def _estimate_sharing_time(result: PointResult, path: CriticalPath) -> float:
    """Return the seconds on the critical path of fetching data from other cores."""
    line_latency, stream_time = result.row.line_latency, result.row.line_stream_time
    assert line_latency is not None and stream_time is not None
    sharing_times = [
        isolated_count * line_latency + streamed_count * stream_time
        for isolated_count, streamed_count in path.shared_lines
    ]
    return max(*sharing_times, path.fraction * sum(sharing_times))
