"""The ways to start a worker, and the environment and CPUs that it gets."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

from layerprof.base.sequences import select_evenly
from layerprof.plan.point import Point

# Libraries size their thread pools by these environment variables.
THREAD_COUNT_VARIABLES = tuple(
    f"{library}_NUM_THREADS"
    for library in ("OMP", "OPENBLAS", "GOTO", "MKL", "BLIS", "NUMEXPR", "NUMBA", "RAYON", "JULIA")
)


@dataclass(frozen=True)
class WorkerSpec:
    """How to instrument a point's process."""

    program: str = "layerprof-worker"
    wrapper_command: tuple[str, ...] = ()
    outer_command: tuple[str, ...] = ()  # programs only: like `wrapper_command`, but around mpiexec
    environment: Mapping[str, str] = field(default_factory=dict)
    preloaded: tuple[str, ...] = ()  # names of libraries in the directory of `program`
    libraries: tuple[str, ...] = ()  # paths of libraries to load after it has started
    build: Literal["library", "traced_library"] = "library"  # field of Build
    is_persistent: bool = False  # it runs until the pool closes, and any thread may use it
    instrumented: bool = False  # its threads are serialized, so they must not spin or be pinned
    reusable: bool = True  # the worker may serve further requests
    # It may serve several timing rounds, since its requests vary the placement of its memory.
    outlives_round: bool = field(default=False, compare=False)


NATIVE = WorkerSpec()
OBSERVED = WorkerSpec(preloaded=("libobserver.so",))
TRACER = WorkerSpec("layerprof-tracer", build="traced_library", instrumented=True, reusable=False)


class Launch(NamedTuple):
    environment: dict[str, str]  # added to the inherited one
    cpus: list[int]  # empty if the process may use any


class WorkerRequest(NamedTuple):
    """A request's arguments, and the worker that must receive them."""

    spec: WorkerSpec
    launch: Launch
    libraries: list[Path]  # the point's builds
    arguments: dict[str, Any]
    # A running worker is reused only if this and all of the above but `arguments` are equal.
    isolation_key: object = None


def select_cpus(point: Point, cores: Sequence[list[int]]) -> list[int]:
    """Return one CPU for each thread, each on a separate core while there are enough cores."""
    if point.bind == "spread" and point.cpu_count > 1:
        cores = select_evenly(cores, point.cpu_count)
    interleaved = [cpu for row in itertools.zip_longest(*cores) for cpu in row if cpu is not None]
    return interleaved if point.bind == "none" else interleaved[: point.cpu_count]


def select_cpus_near_caller(cpu_count: int, cores: Sequence[list[int]]) -> list[int]:
    """Return `cpu_count` consecutive CPUs of `cores`, from the calling thread's first one.

    The pool pins each of its threads to another CPU, so their workers do not all start at CPU 0.
    """
    cpus, first = sorted(itertools.chain(*cores)), min(os.sched_getaffinity(0))
    return sorted(cpus, key=lambda cpu: cpu < first)[:cpu_count]
