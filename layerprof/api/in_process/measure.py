"""Counts every thread of this process around a Python call."""

import functools
import threading
import time
from collections.abc import Callable
from typing import Any, TypeVar

from layerprof.api.in_process.counters import Counters
from layerprof.api.in_process.cpu_times import CpuTimes
from layerprof.api.in_process.measurement import Measurement, build_measurement
from layerprof.base.errors import InputError
from layerprof.worker.process import Worker
from layerprof.worker.python.completion import Completer, UnfinishedWork, synchronize_devices

T = TypeVar("T")


def measure(function: Callable[..., T], /, *args: Any, repeat: int = 1) -> Measurement[T]:
    """Call `function(*args)` `repeat` times, with no warm-up, and return values per call.

    It counts all threads of the process, those of NumPy and PyTorch among them, and those that
    start or exit during the call. What this machine cannot count is None, with a note. A lazy or
    asynchronous result is completed inside the clock, so an iterator's `value` is a list.
    """
    if not callable(function):
        raise InputError(
            f"measure needs something to call, not a {type(function).__name__}; write "
            "measure(lambda: a @ b)"
        )
    if isinstance(repeat, bool) or not hasattr(repeat, "__index__") or repeat < 1:
        raise InputError(f"repeat = {repeat!r} is not valid: it must be an integer, at least 1")

    completer = Completer()
    synchronize_devices()
    with Counters() as counters:
        start_times = CpuTimes.read_clocks()
        counters.start()
        start = time.perf_counter()
        try:
            value = completer.complete(function(*args))
            for _ in range(repeat - 1):
                value = function(*args)
                if completer.has_waited:
                    value = completer.complete(value)
        except UnfinishedWork as error:
            raise InputError(f"measure cannot wait for the work: {error}") from None
        runtime = time.perf_counter() - start
        counts = counters.stop()
        cpu_times = CpuTimes.read_clocks() - start_times
    name = getattr(function, "__qualname__", type(function).__name__)
    calling_thread = threading.get_native_id()
    return build_measurement(
        name, value, int(repeat), runtime, calling_thread, cpu_times, counts, _measure_clock_mhz
    )


@functools.cache
def _measure_clock_mhz() -> float:
    with Worker() as worker:
        return float(worker.send_request("clock")["hz"]) / 1e6
