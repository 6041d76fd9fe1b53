"""Measures the machine's peak arithmetic rate and bandwidth, for a point's roofline."""

import dataclasses
import datetime
import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from layerprof.base.machine import read_total_cache_size
from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import WorkerSpec
from layerprof.executors.registry import create_executor
from layerprof.plan.point import Point
from layerprof.store.disturbance import MAX_CPU_WAIT
from layerprof.store.notes import Reason
from layerprof.store.rows import LayerRow
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.point_values import get_call_time
from layerprof.sweep.sources.replies import PeakReply
from layerprof.sweep.sources.stored_replies import StoredReply
from layerprof.worker.catalog import get_builtin_catalog

TRIAL_SECONDS = 0.015
MIN_TIMEOUT_SECONDS = 60  # however short the config's timeout for a kernel is
MIN_TRIALS, MAX_TRIALS = 2, 5
MIN_BUFFER_BYTES = 2**14
MIN_UNCACHED_BUFFER_BYTES = 2**29
# A peak that a point exceeds by this factor does not bound that point, and is not recorded.
MAX_RATE_OVER_PEAK = 1.5
MIN_LAYER_FRACTION = 0.01  # of a model's pass; a shorter layer gets no peak of its own
# SSE4 added no wider or fused arithmetic to SSE2.
EQUIVALENT_ISAS = {"sse2": "sse4"}


class _PeakQuery(NamedTuple):
    column: str
    work: float  # the point's operations or bytes per call
    arguments: dict[str, object]  # of the "peak" request


class Peaks(Source):
    """Measures each peak once a day for each thread count and binding."""

    stage = Stage.PROFILE
    requires = Capability.HOST_CPU
    reads = ("element_bytes", "flops", "bytes")
    fills = ("peak_flops", "isa_peak_flops", "peak_bandwidth")

    @cached_property
    def _measured_rates(self) -> defaultdict[tuple[object, ...], list[float]]:
        return defaultdict(list)

    @cached_property
    def _stored_rates(self) -> dict[tuple[object, ...], float]:
        return {}

    @cached_property
    def _max_buffer_bytes(self) -> int:
        """A size so far beyond the caches that a larger buffer would be read no slower."""
        return max(MIN_UNCACHED_BUFFER_BYTES, 4 * read_total_cache_size())

    def measure(self, executor: Executor, result: PointResult) -> None:
        # The benchmarks run with the point's threads and binding, but load none of its code.
        thread_count = min(executor.point.threads, self.plan.machine.usable_cpus)
        benchmark_point = dataclasses.replace(
            executor.point, threads=thread_count, variants=(), wait_policy="default"
        )
        # Without `cpu_wait`, nothing shows that the machine is idle.
        is_disturbed = result.row.cpu_wait is None or result.row.cpu_wait > MAX_CPU_WAIT
        for column, work, arguments in self._iter_queries(result):
            achieved_rate = work / get_call_time(result)
            peak = self._measure_peak(benchmark_point, arguments, achieved_rate, is_disturbed)
            if achieved_rate < MAX_RATE_OVER_PEAK * peak:
                result.row.set_value(column, peak)
            elif column != "isa_peak_flops":  # a library that it calls may use a wider ISA
                result.add_note(Reason.ABOVE_THE_ROOF.make_note().for_columns(column))
        for layer in result.layer_times:
            if query := _build_activation_query(layer, get_call_time(result)):
                rate = self._measure_peak(benchmark_point, *query, is_disturbed)
                layer.activation_bandwidth = rate

    def _iter_queries(self, result: PointResult) -> Iterator[_PeakQuery]:
        point, dtype = result.point, _infer_dtype(result)
        if (flops := result.row.flops) and dtype in ("f32", "f64"):
            yield _PeakQuery("peak_flops", flops, {"dtype": dtype})
            widest_isa, *narrower_isas = get_builtin_catalog().isas
            isa = EQUIVALENT_ISAS.get(point.isa, point.isa)
            if isa == widest_isa:
                yield _PeakQuery("isa_peak_flops", flops, {"dtype": dtype})
            elif isa in narrower_isas:
                yield _PeakQuery("isa_peak_flops", flops, {"dtype": dtype, "isa": isa})
        if bytes_moved := result.row.bytes:
            buffer_bytes = self._choose_buffer_size(point, bytes_moved)
            yield _PeakQuery("peak_bandwidth", bytes_moved, {"bytes": buffer_bytes})

    def _choose_buffer_size(self, point: Point, bytes_moved: float) -> int:
        """Match the point's working set, because bandwidth depends on the cache that holds it."""
        # A call that makes many passes over its data moves more bytes than its working set.
        working_set = min(bytes_moved, self.plan.sizes[point.problem].memory or bytes_moved)
        size = int(min(max(working_set, MIN_BUFFER_BYTES), self._max_buffer_bytes))
        # Round down, so that the bound is never too low, and more finely near typical L3 sizes.
        significant_bits = 4 if size > 2**22 else 2
        dropped_bits = size.bit_length() - significant_bits
        return size >> dropped_bits << dropped_bits

    def _measure_peak(
        self, point: Point, arguments: dict[str, object], achieved_rate: float, is_disturbed: bool
    ) -> float:
        """Return the best of several trials, including those of today's earlier runs.

        Trials that are all below the point's `achieved_rate` were disturbed, so more are run.
        """
        key = point.threads, point.bind, *arguments.items()
        rates = self._measured_rates[key]
        if not rates and (stored_reply := self._locate_entry(key).load()):
            self._stored_rates[key] = PeakReply.model_validate(stored_reply).rate
            rates += [self._stored_rates[key]] * MIN_TRIALS
        executor = create_executor(self.pool, point)
        request = {"seconds": TRIAL_SECONDS, **arguments}
        call_count = math.ceil(MIN_TIMEOUT_SECONDS / self.config.timeout)
        while len(rates) < MIN_TRIALS or (len(rates) < MAX_TRIALS and max(rates) < achieved_rate):
            reply = executor.send_request(WorkerSpec(reusable=False), "peak", request, call_count)
            rates.append(PeakReply.model_validate(reply).rate)
        if not is_disturbed and max(rates) > self._stored_rates.get(key, 0):
            self._stored_rates[key] = max(rates)
            self._locate_entry(key).store({"rate": max(rates)})
        return max(rates)

    def _locate_entry(self, key: tuple[object, ...]) -> StoredReply:
        return StoredReply(self.plan, "peak", key, self.pool.cores, datetime.date.today())


def _build_activation_query(
    layer: LayerRow, pass_seconds: float
) -> tuple[dict[str, object], float] | None:
    """Return the peak's arguments and the achieved rate, if a layer mostly uses activations."""
    if not (layer.activation_bytes and layer.calls and layer.ET):
        return None
    is_short = MIN_LAYER_FRACTION * pass_seconds > layer.ET
    if is_short or layer.activation_bytes < (layer.weight_bytes or 0):
        return None
    # Rounding down to a power of 4 keeps the bound valid, and leaves few sizes to measure.
    size = max(4 ** int(math.log(layer.activation_bytes / layer.calls, 4)), MIN_BUFFER_BYTES)
    return {"bytes": min(size, MIN_UNCACHED_BUFFER_BYTES)}, layer.activation_bytes / layer.ET


def _infer_dtype(result: PointResult) -> str:
    """Return the point's dtype, or for a workload that of its hottest floating-point loop."""
    if dtype := result.point.get_columns().get("dtype"):
        return str(dtype)
    element_sizes = (loop.element_bytes for loop in result.loops if loop.element_bytes)
    return "f32" if next(element_sizes, 8) == 4 else "f64"
