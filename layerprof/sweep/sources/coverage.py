"""Samples a point at an interval that covers its CPU time."""

import math

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.store.notes import Note, Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sampling import compute_budget
from layerprof.sweep.sources.point_values import get_call_time
from layerprof.sweep.sources.sampler_reply import StacksReply
from layerprof.sweep.usage import MAX_TICK_SECONDS
from layerprof.worker.process import WorkerError

BUDGET_FRACTION = 0.25  # of the timing budget that sampling takes
# Intervals are in seconds. A prime number of nanoseconds avoids aliasing with periodic loops.
# A sample takes 10 to 20 µs in a virtual machine, which is about 1% of this interval.
INTERVAL = 1_499_977e-9
# A run that is shorter than SHORT_RUN_SECONDS is sampled more often, at a higher overhead.
SHORT_RUN_INTERVAL, SHORT_RUN_SECONDS = 499_979e-9, 0.5
# The interval of a long run grows to keep to this. A fraction's standard error is then 0.5%.
MAX_SAMPLES_PER_THREAD = 10_000
# A thread's time after its last sample is not covered, so a short program needs this many.
MIN_SAMPLES_PER_PROCESS = 50
MIN_RETRY_INTERVAL = 19_997e-9  # a shorter one would leave no time between two samples
MAX_RETRY_SAMPLES_PER_THREAD = 100_000
RETRY_UNCOVERED_RATIO = 0.02  # of the uncovered to the covered time, which a retry aims for
RETRY_COVERAGE = 0.95  # a first attempt with less is repeated, if its interval may be the cause
MIN_COVERAGE = 0.8  # with less, the samples may not represent the call


class LowCoverage(WorkerError):
    def __init__(self, coverage: float) -> None:
        super().__init__(f"samples cover only {coverage:.0%} of the CPU time")
        self.coverage = coverage

    def to_gap_note(self, context: str = "") -> Note:
        return Reason.LOW_COVERAGE.make_note(fraction=self.coverage)


def collect_samples(executor: Executor, result: PointResult) -> StacksReply:
    """Sample the point, and fill its coverage. Raises WorkerError, also if that is too low."""
    seconds = max(executor.min_sampling_seconds, BUDGET_FRACTION * compute_budget(executor.plan))

    def sample_at(interval: float) -> StacksReply:
        reply = executor.sample_stacks(interval, seconds, result.needs_warm_up)
        return StacksReply.model_validate(reply)

    call_time = get_call_time(result)
    run_seconds = max(seconds, call_time)
    interval = select_interval(run_seconds)
    if Capability.CHILD_PROCESS in executor.capabilities:
        interval = min(interval, max(SHORT_RUN_INTERVAL, call_time / MIN_SAMPLES_PER_PROCESS))
    reply = sample_at(interval)
    if compute_coverage(reply, allow_tick_error=True) < RETRY_COVERAGE:
        retry = sample_at(select_retry_interval(reply, interval, run_seconds))
        reply = max(reply, retry, key=compute_coverage)
    started_count = sum(report.started_thread_count for report in reply.reports)
    result.row.started_threads = started_count / reply.call_count
    result.row.sample_coverage = compute_coverage(reply)
    result.row.sample_method = reply.reports[0].method
    if compute_coverage(reply, allow_tick_error=True) < MIN_COVERAGE:
        raise LowCoverage(result.row.sample_coverage)
    return reply


def select_interval(run_seconds: float) -> float:
    """Return the CPU seconds between two samples of a thread, for a run of `run_seconds`."""
    if run_seconds < SHORT_RUN_SECONDS:
        return SHORT_RUN_INTERVAL
    return max(INTERVAL, run_seconds / MAX_SAMPLES_PER_THREAD)


def select_retry_interval(reply: StacksReply, interval: float, run_seconds: float) -> float:
    """Return the interval for a second attempt, after `reply` at `interval` covered too little."""
    lost_time = interval * sum(report.lost_sample_count for report in reply.reports)
    if lost_time > (1 - RETRY_COVERAGE) * sum(report.sampled_time for report in reply.reports):
        return interval  # the sampler fell behind, and more samples would make that worse
    # Each thread that ends leaves about half an interval uncovered.
    coverage = compute_coverage(reply)
    interval *= RETRY_UNCOVERED_RATIO * coverage / (1 - coverage)
    return max(interval, MIN_RETRY_INTERVAL, run_seconds / MAX_RETRY_SAMPLES_PER_THREAD)


def compute_coverage(reply: StacksReply, allow_tick_error: bool = False) -> float:
    """Return the sampled time over the CPU time that the method can sample, at most 1.

    User time is known only from timer ticks. `allow_tick_error` subtracts its standard error.
    """
    sampled_time = sum(report.sampled_time for report in reply.reports)
    cpu_time = sum(report.cpu_time for report in reply.reports)
    coverable_time = sum(report.coverable_time for report in reply.reports)
    if allow_tick_error and not reply.reports[0].covers_kernel:
        coverable_time -= math.sqrt(MAX_TICK_SECONDS * max(0, cpu_time - sampled_time))
    return sampled_time / max(coverable_time, sampled_time) if sampled_time else 0
