"""Hardware counters on every thread of this process.

They use perf_event, because PAPI counts only the threads that call it.
"""

import contextlib
import ctypes
import functools
import itertools
import math
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

from layerprof.api.in_process.cpu_times import is_alive, list_thread_ids
from layerprof.base import native
from layerprof.base.errors import LayerprofError
from layerprof.sweep.hardware import probe_events
from layerprof.worker.process import Worker

SOURCE = "perf_event"
EVENT_BY_COLUMN = {"IC": "PAPI_TOT_INS", "cycles": "PAPI_TOT_CYC", "misses": "PAPI_L1_DCM"}
RESERVED_DESCRIPTORS = 32  # file descriptors that stay available to the measured call


class CounterError(LayerprofError):
    """A counter could not be opened or read."""


@dataclass
class Counts:
    """Counts by column and thread ID. A thread's count includes the threads that it created."""

    by_thread: dict[str, dict[int, float]] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)  # why a column has no counts


class Counters:
    """A context manager that opens the counters of EVENT_BY_COLUMN on every existing thread."""

    def __init__(self) -> None:
        self._handles: dict[tuple[int, str], int] = {}
        self._start_counts: dict[tuple[int, str], float] = {}
        _load_library()  # load it now, since loading needs a file descriptor
        self._reasons = {
            name: reason for name in EVENT_BY_COLUMN if (reason := _get_unavailable_reason(name))
        }

    def __enter__(self) -> Self:
        # The calling thread is read last by `start` and first by `stop`, to minimize overhead.
        threads = sorted(list_thread_ids(), key=threading.get_native_id().__eq__)
        try:
            with _reserve_descriptors():
                for thread, name in itertools.product(threads, EVENT_BY_COLUMN):
                    if name not in self._reasons:
                        self._add_counter(thread, name)
        except BaseException:
            self.__exit__()
            raise
        return self

    def _add_counter(self, thread: int, name: str) -> None:
        try:
            self._handles[thread, name] = _open_counter(name, thread)
        except CounterError as error:
            if is_alive(thread):
                self._reasons[name] = str(error)
                self._close_counters(name)  # frees descriptors for the other columns

    def _close_counters(self, *names: str) -> None:
        for key in [key for key in self._handles if key[1] in names]:
            _load_library().layerprof_close(self._handles.pop(key))

    def start(self) -> None:
        """Record the initial counts."""
        self._start_counts = self._read_counters(list(self._handles))

    def stop(self) -> Counts:
        """Return the counts since `start`."""
        counts = Counts(reasons=self._reasons)
        for (thread, name), last in self._read_counters(list(reversed(self._handles))).items():
            if name not in self._reasons:
                counts.by_thread.setdefault(name, {})[thread] = (
                    last - self._start_counts[thread, name]
                )
        return counts

    def _read_counters(self, keys: list[tuple[int, str]]) -> dict[tuple[int, str], float]:
        readings = {}
        for key in keys:
            try:
                readings[key] = _read_counter(self._handles[key])
            except CounterError as error:
                self._reasons[key[1]] = str(error)
        return readings

    def __exit__(self, *_: object) -> None:
        self._close_counters(*EVENT_BY_COLUMN)


@contextlib.contextmanager
def _reserve_descriptors() -> Iterator[None]:
    with contextlib.ExitStack() as descriptors:
        with contextlib.suppress(OSError):  # fewer are available, and all of them are now reserved
            for _ in range(RESERVED_DESCRIPTORS):
                descriptors.callback(os.close, os.open(os.devnull, os.O_RDONLY))
        yield


@functools.cache
def _get_unavailable_reason(name: str) -> str | None:
    with Worker() as worker:
        fault = probe_events(worker, SOURCE, (EVENT_BY_COLUMN[name],))
    return fault.text if fault else None


def _open_counter(name: str, thread: int) -> int:
    counter: int | None = _load_library().layerprof_open(EVENT_BY_COLUMN[name].encode(), thread)
    if counter is None:
        raise CounterError(_load_library().layerprof_error().decode())
    return counter


def _read_counter(counter: int) -> float:
    count: float = _load_library().layerprof_read(counter)
    if math.isnan(count):
        raise CounterError(_load_library().layerprof_error().decode())
    return count


@functools.cache
def _load_library() -> ctypes.PyDLL:
    """Load harness/counters/in_process.cpp. Its calls are too short to release the GIL for."""
    library = ctypes.PyDLL(str(native.get_directory() / "libin_process.so"))
    library.layerprof_error.restype = ctypes.c_char_p
    library.layerprof_open.argtypes = [ctypes.c_char_p, ctypes.c_int]
    library.layerprof_open.restype = ctypes.c_void_p
    library.layerprof_read.argtypes = library.layerprof_close.argtypes = [ctypes.c_void_p]
    library.layerprof_read.restype = ctypes.c_double
    library.layerprof_close.restype = None
    return library
