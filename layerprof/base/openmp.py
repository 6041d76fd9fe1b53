"""Queries the thread binding of the OpenMP runtimes in this process, such as PyTorch's."""

import ctypes
import os
import re
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

RUNTIME_PATH = re.compile(rb"/.*/lib[gi]?omp5?(?:-\w+)?\.so[.\d]*$", re.MULTILINE)


class Binding(NamedTuple):
    """The affinity settings of one OpenMP runtime."""

    primary_cpus: set[int]  # the first OpenMP place, to which the primary thread is bound
    initial_cpus: set[int]  # the affinity mask when the runtime was initialized


def query_bindings() -> list[Binding]:
    """Return the binding of each loaded OpenMP runtime that binds threads."""
    paths = set(RUNTIME_PATH.findall(Path("/proc/self/maps").read_bytes()))
    bindings: list[Binding] = []
    for path in map(os.fsdecode, paths):
        # Query from a new thread, because LLVM's runtime binds the calling thread.
        thread = threading.Thread(target=bindings.extend, args=[_iter_binding(path)])
        thread.start()
        thread.join()
    return bindings


def _iter_binding(path: str) -> Iterator[Binding]:
    """Yield the binding of the runtime at `path`, or nothing if it does not bind threads."""
    runtime = ctypes.CDLL(path, os.RTLD_NOLOAD)
    if not hasattr(runtime, "omp_get_num_places"):  # added in OpenMP 4.5
        return
    omp_places = []
    for index in range(runtime.omp_get_num_places()):
        cpus = (ctypes.c_int * runtime.omp_get_place_num_procs(index))()
        runtime.omp_get_place_proc_ids(index, cpus)
        omp_places.append(set(cpus))
    if omp_places:
        yield Binding(omp_places[0], _query_unbound_cpus(runtime).union(*omp_places))


def _query_unbound_cpus(runtime: ctypes.CDLL) -> set[int]:
    """Return the affinity that `runtime` reports for the calling thread.

    OMP_PLACES may omit CPUs, but libgomp reports all of them for a thread that it has not bound.
    """
    text = ctypes.create_string_buffer(2**16)
    if hasattr(runtime, "omp_capture_affinity"):  # added in OpenMP 5.0
        runtime.omp_capture_affinity(text, ctypes.c_size_t(len(text)), b"%A")
    ranges = re.findall(rb"(\d+)(?:-(\d+))?", text.value)
    return {cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)}
