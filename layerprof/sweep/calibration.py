"""The machine's own speed during a round, from the loops of harness/worker/calibration.hpp."""

import statistics

from layerprof.store.rows import SampleRow
from layerprof.worker.replies import SampleReply

COLUMNS = ("clock_MHz", "core_pace", "barrier_latency", "cpu_wait")


def calibrate_round(row: SampleRow, reply: SampleReply, team_sleeps: bool) -> None:
    """Fill the COLUMNS of `row`.

    If `team_sleeps` between its tasks, its waits for a CPU are not a sign of other programs.
    """
    before, after, sample_seconds = reply.before, reply.after, reply.sample_seconds
    assert before and after, "the round was not calibrated"
    total_seconds = sum(sample_seconds)
    wait_seconds = max(
        end.run_queue_seconds - start.run_queue_seconds
        for start, end in zip(before.cores, after.cores, strict=True)
    )
    # Part of the wait fell between the calls, while they were prepared.
    wait_seconds *= total_seconds / reply.elapsed_seconds
    # Waiting lowers the pace only as far as it affected the median, and not a few long samples.
    total_at_median = len(sample_seconds) * statistics.median(sample_seconds)
    running_fraction = min(1, max((total_seconds - wait_seconds) / total_at_median, 0.01))
    cores = before.cores + after.cores
    row.clock_MHz = statistics.median(core.hz for core in cores) / 1e6
    row.core_pace = min(core.adds_per_cycle for core in cores)
    if before.barrier_seconds is not None and after.barrier_seconds is not None:
        row.barrier_latency = min(before.barrier_seconds, after.barrier_seconds)
    if not team_sleeps:
        row.core_pace *= running_fraction
        row.cpu_wait = min(1, wait_seconds / total_seconds)
