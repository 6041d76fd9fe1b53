"""Times points in rounds.

A round visits each point in turn, so that drift affects all of them equally. It uses fresh
processes, or moves the memory of one whose set-up is slow, so that the intervals include the
variation that memory placement causes.
"""

import dataclasses
import itertools
import logging
import statistics
import time
from collections.abc import Iterator, Sequence
from typing import Protocol

from layerprof.base.log import log_duration
from layerprof.base.progress import Progress
from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.pool import WorkerPool
from layerprof.store.disturbance import select_undisturbed_rounds
from layerprof.store.notes import Reason
from layerprof.store.rows import SampleRow
from layerprof.sweep import calibration, sampling
from layerprof.sweep.captures import record_captures, summarize_captures
from layerprof.sweep.hardware import EVENT_COLUMNS, Hardware
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.readings import CounterReadings
from layerprof.worker.process import WorkerError
from layerprof.worker.replies import SampleReply, SampleRequest

logger = logging.getLogger(__name__)

PAGE_BYTES = 4096
SLOW_CALL_SECONDS = 1
# Only a new process moves the code, the stacks and a kernel's scratch memory.
MAX_ROUNDS_PER_WORKER = 3
# Set-up or an earlier call leaves the data in the shared cache. Refilling a core's own caches takes
# about 0.2 ms, so a call of this length is at most 1% slower without a warm-up.
MIN_UNWARMED_CALL_SECONDS = 0.02
# Page faults map about 1 GB per second, so this is 1% of the call too.
MAX_FAULTED_BYTES_PER_SECOND = 1e7
# Each round on a GPU first spends about 0.3 s on a CUDA context, so rounds are fewer and longer.
DEVICE_ROUNDS_PER_BUDGET = 8
MAX_DEVICE_WINDOW = 0.25  # seconds
# A point's value of each of these is the median over its undisturbed rounds.
MEDIAN_COLUMNS = (*calibration.COLUMNS, "device_time", "transfer_time")


class Timer(Protocol):
    """What a round visits: one point, or several that are compared with each other."""

    def run_round(self, progress: Progress) -> None: ...

    def is_finished(self) -> bool: ...

    def finalize_results(self) -> list[PointResult]: ...


class PointTimer:
    """Collects one point's rounds, and computes its ET and hardware counts from them."""

    def __init__(self, executor: Executor, result: PointResult, hardware: Hardware) -> None:
        self.executor, self.result, self._hardware = executor, result, hardware
        is_slow = result.first_call_seconds > SLOW_CALL_SECONDS
        self._policy = sampling.choose_policy(executor.plan, result.row.oversubscribed, is_slow)
        self.window_seconds = sampling.compute_window(executor.plan)
        if Capability.DEVICE in executor.capabilities:
            device_window = sampling.compute_budget(executor.plan) / DEVICE_ROUNDS_PER_BUDGET
            self.window_seconds = max(self.window_seconds, min(device_window, MAX_DEVICE_WINDOW))
        # A warm-up costs little in a round of many calls.
        min_seconds = max(self.window_seconds, MIN_UNWARMED_CALL_SECONDS)
        self.omits_warm_up = (
            result.may_omit_warm_up and executor.traits.expected_seconds >= min_seconds
        )
        self._has_repeated_round = False
        self.elapsed_seconds = 0.0
        self._budgeted_seconds = 0.0  # on a GPU, without starting the worker and its context
        # Counters in the worker say nothing about work in another process or on a GPU.
        self._readings = (
            CounterReadings(hardware.groups, executor.traits)
            if Capability.IN_WORKER in executor.capabilities
            else None
        )

    @property
    def round_times(self) -> list[float]:
        return sampling.list_round_times(self.result.samples)

    def run_round(self, progress: Progress, padding_bytes: int = 0) -> None:
        """Time one round. `padding_bytes` shifts the addresses of a fresh worker's buffers."""
        result, round_index = self.result, len(self.result.samples)
        progress.set_status(f"timing {result.point}, round {round_index + 1}")
        request = SampleRequest(
            self.window_seconds,
            warm_up=result.needs_warm_up,
            # Threads that share a CPU would only measure each other.
            calibrated_thread_count=1 if result.row.oversubscribed else result.point.threads,
            counter_groups=self._readings.get_groups(round_index) if self._readings else (),
            padding_bytes=padding_bytes,
            placement=round_index if self.executor.shares_set_up_between_rounds else None,
        )
        start = time.monotonic()
        try:
            reply = self._take_samples(request)
            self._record_round(reply)
            wall_seconds = time.monotonic() - start
            self._budgeted_seconds += reply.elapsed_seconds if reply.device else wall_seconds
        except WorkerError as error:
            result.fail(error.to_failure_note("while it was timed"))
        self.elapsed_seconds += time.monotonic() - start

    def is_finished(self) -> bool:
        if not self.result.ok:
            return True
        rounds = self.result.samples
        if self._readings and len(rounds) < self._readings.min_round_count:
            return False
        return sampling.has_enough_rounds(rounds, self._budgeted_seconds, self._policy)

    def finalize_results(self) -> list[PointResult]:
        if self.omits_warm_up and not self._has_repeated_round:
            self.result.needs_warm_up = False  # for the profile
        if self.result.ok:
            undisturbed = select_undisturbed_rounds(self.result.samples)
            call_seconds = self._summarize_times(undisturbed)
            summarize_captures(self.result, undisturbed, self.executor.plan.config.captures)
            if self._readings:
                self._summarize_counts(self._readings, undisturbed, call_seconds)
            if Capability.HOST_CPU in self.executor.capabilities:
                self.result.threads[0].thread = 0  # on a GPU, the host's thread only waits
                self._explain_missing_counts()
        return [self.result]

    def _take_samples(self, request: SampleRequest) -> SampleReply:
        """A first call that was short or touched new memory becomes the warm-up of a second."""
        libraries = self._hardware.libraries
        if self.omits_warm_up:
            unwarmed_request = dataclasses.replace(request, warm_up=False)
            reply = self.executor.sample(unwarmed_request, libraries)
            self.omits_warm_up = reply.median_call_seconds >= MIN_UNWARMED_CALL_SECONDS
            max_bytes = MAX_FAULTED_BYTES_PER_SECOND * reply.median_call_seconds
            if self.omits_warm_up and reply.faulted_bytes <= max_bytes:
                return reply
            self._has_repeated_round = True
            request = unwarmed_request if self.omits_warm_up else request
        return self.executor.sample(request, libraries)

    def _record_round(self, reply: SampleReply) -> None:
        result, calls = self.result, reply.calls_per_sample
        row = SampleRow(
            round=len(result.samples),
            at=round(time.time(), 3),
            reps=calls * len(reply.sample_seconds),
            runtime=sum(reply.sample_seconds),
            ET=reply.median_call_seconds,
            ET_min=min(reply.sample_seconds) / calls,
        )
        team_sleeps = (
            result.row.oversubscribed
            or self.executor.traits.has_foreign_threads
            or result.point.wait_policy == "passive"
        )
        calibration.calibrate_round(row, reply, team_sleeps)
        if device := reply.device:
            row.device_time, row.transfer_time = device.device_time, device.transfer_time
            result.row.device_memory = device.device_memory
            result.is_single_precision = device.is_single_precision
        if self._readings:
            for note in self._readings.add_round(row.round, reply.readings):
                result.add_note(note)
        record_captures(result, row, reply.captures)
        result.samples.append(row)

    def _summarize_times(self, undisturbed: list[SampleRow]) -> float:
        """Fill the point's timing columns, and return its ET."""
        row, samples = self.result.row, self.result.samples
        undisturbed_indices = {sample.round for sample in undisturbed}
        for sample in samples:
            sample.disturbed = sample.round not in undisturbed_indices
        if len(samples) < sampling.MIN_ROUNDS_FOR_INTERVAL:
            row.ET = statistics.median(sampling.list_round_times(undisturbed))
            reason = Reason.OVERSUBSCRIBED_ROUNDS if row.oversubscribed else Reason.FEW_ROUNDS
            note = reason.make_note()
            self.result.add_note(note.for_columns("ET_low", "ET_high", label="interval"))
        else:
            row.ET_low, row.ET, row.ET_high = sampling.estimate_time(samples)
            if kernel_times := _list_device_times(samples):
                interval = sampling.estimate_median(_list_device_times(undisturbed), kernel_times)
                row.device_time_low, _, row.device_time_high = interval
        for name in ("reps", "runtime"):
            row.set_value(name, sum(sample.get_value(name) for sample in samples))
        for name in MEDIAN_COLUMNS:
            if None not in (values := [sample.get_value(name) for sample in undisturbed]):
                row.set_value(name, statistics.median(values))
        return row.ET

    def _summarize_counts(
        self, readings: CounterReadings, undisturbed: list[SampleRow], call_seconds: float
    ) -> None:
        result = self.result
        cells_by_thread = readings.compute_per_call(undisturbed, result.samples, call_seconds)
        for event, column in EVENT_COLUMNS.items():
            if column != event and column in cells_by_thread[0]:
                result.row.set_value(f"{column}_source", self._hardware.get_source(event))
                for row in result.threads.values():
                    row.set_value(column, None)  # the race check may have simulated it
        for thread, cells in cells_by_thread.items():
            result.threads[thread].update(cells)

    def _explain_missing_counts(self) -> None:
        result, hardware, config = self.result, self._hardware, self.executor.plan.config
        if config.counters == "time":
            result.add_note(Reason.NOT_ASKED_FOR.make_note().for_columns(label="counts"))
        elif not hardware.has_counter("PAPI_REF_CYC"):
            note = Reason.NO_COUNTER.make_note(detail="no hardware counter gives it")
            result.add_note(note.for_columns("PAPI_REF_CYC"))
        sources = {hardware.get_source(event) for event in config.events}
        result.row.events_source = "+".join(sorted(filter(None, sources)))
        for event in config.events:
            if event in hardware.faults:
                note = Reason.NO_COUNTER.make_note(detail=hardware.describe_faults(event))
                result.add_note(note.for_columns(event))


def _list_device_times(rounds: Sequence[SampleRow]) -> list[float]:
    return [sample.device_time for sample in rounds if sample.device_time is not None]


def align_timers(timers: Sequence[PointTimer], window_seconds: float) -> None:
    """Give timers whose rounds are compared with each other the same window and warm-up."""
    needs_warm_up = any(timer.result.needs_warm_up for timer in timers)
    for timer in timers:
        timer.window_seconds, timer.result.needs_warm_up = window_seconds, needs_warm_up
        timer.omits_warm_up = False


def run_rounds(
    timers: Sequence[Timer], pools: Sequence[WorkerPool], progress: Progress
) -> Iterator[list[PointResult]]:
    """Run rounds until all `timers` finish. After each, yield the points that need no more."""
    remaining = list(timers)
    for round_index in itertools.count():
        if not remaining:
            break
        for pool in pools:
            if round_index % MAX_ROUNDS_PER_WORKER == 0:
                pool.stop_workers()
            pool.end_round()
        with log_duration(logger, "timing round of %d timers", len(remaining)):
            for timer in remaining:
                timer.run_round(progress)
        finished = [timer for timer in remaining if timer.is_finished()]
        yield [result for timer in finished for result in timer.finalize_results()]
        # The order alternates, so that no point is always first.
        remaining = [timer for timer in reversed(remaining) if timer not in finished]
