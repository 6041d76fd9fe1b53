"""Owns the worker processes of a run, so that none outlives its use."""

import itertools
import os
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from pathlib import Path
from typing import Self, TypeVar

from layerprof.base.machine import get_allowed_cpus, group_cpus_by_core, read_available_memory
from layerprof.executors.fork_servers import ForkServerCache
from layerprof.executors.launch import WorkerRequest, WorkerSpec
from layerprof.executors.traits import CallTraits
from layerprof.plan.plan import Plan
from layerprof.plan.point import Point
from layerprof.worker.process import Worker

Item = TypeVar("Item")
Result = TypeVar("Result")
Slot = tuple[int, str, str]  # a Python thread's id, a worker program, and the build that it loads


class WorkerPool:
    """The state that the executors of one plan share. Use it as a context manager.

    Each Python thread keeps at most one worker for each program and build.
    """

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.traits: dict[Point, CallTraits] = {}  # of the points that have been checked
        self.cores = group_cpus_by_core(get_allowed_cpus())
        self.fork_servers = ForkServerCache(plan.config_directory)
        self._workers: dict[Slot, tuple[WorkerRequest, Worker]] = {}  # with its first request
        self._temporary_directory = tempfile.TemporaryDirectory(prefix="layerprof-")
        # Workers share the results of references here.
        self.reference_directory = Path(self._temporary_directory.name)
        self._lock = threading.Lock()
        self._is_stopping = False

    @property
    def instrumented_timeout(self) -> float:
        """The timeout in seconds of an instrumented call, which is far slower than a native one."""
        return 2 * max(60, self.plan.config.timeout)

    @property
    def max_concurrency(self) -> int:
        """The number of instrumented workers that the CPUs and the free memory allow."""
        max_memory = max(size.memory for size in self.plan.sizes.values())
        memory_limit = int(read_available_memory() / (3 * max_memory + 2**28))
        return max(1, min(self.plan.machine.usable_cpus, memory_limit))

    def find_worker(self, request: WorkerRequest) -> Worker | None:
        """Return this thread's running worker, if it can serve `request`."""
        first, worker = self._workers.get(_get_slot(request.spec), (None, None))
        return worker if first and _get_reuse_key(first) == _get_reuse_key(request) else None

    def start_worker(
        self, request: WorkerRequest, create_worker: Callable[[WorkerRequest], Worker]
    ) -> Worker:
        """Replace this thread's worker for `request.spec` with a new one."""
        self.stop_worker(request.spec)
        with self._lock:
            if self._is_stopping:
                raise KeyboardInterrupt
            worker = create_worker(request)
            self._workers[_get_slot(request.spec)] = (request, worker)
        return worker

    def stop_worker(self, spec: WorkerSpec) -> None:
        """Stop this thread's worker for `spec`, if it has one."""
        self._close_slots([_get_slot(spec)])

    def stop_workers(self) -> None:
        """Stop all of this thread's workers, so that its next request gets a fresh process."""
        self._close_slots(slot for slot in list(self._workers) if slot[0] == threading.get_ident())

    def end_round(self) -> None:
        """Stop the workers that must not serve another timing round."""
        workers = list(self._workers.items())
        self._close_slots(slot for slot, (first, _) in workers if not first.spec.outlives_round)

    def discard_references(self) -> None:
        """Free the space of the references' results, which later checks then compute again."""
        for path in self.reference_directory.iterdir():
            path.unlink()

    def _close_slots(self, slots: Iterable[Slot]) -> None:
        for slot in list(slots):
            with self._lock:
                _, worker = self._workers.pop(slot, (None, None))
            if worker:
                worker.close()

    def map_concurrently(
        self, function: Callable[[Item], Result], items: Sequence[Item]
    ) -> Iterator[Result]:
        """Yield `function(item)` in order of completion, from `max_concurrency` pinned threads."""
        self.stop_workers()
        cpus = itertools.cycle(sorted(os.sched_getaffinity(0)))
        # A worker inherits its thread's CPU. Serialized threads switch fastest on a single CPU.
        threads = ThreadPoolExecutor(
            self.max_concurrency, initializer=lambda: os.sched_setaffinity(0, {next(cpus)})
        )
        try:
            for future in as_completed([threads.submit(function, item) for item in items]):
                yield future.result()
        finally:
            with self._lock:
                self._is_stopping = True
                for _, worker in self._workers.values():
                    worker.kill()
            threads.shutdown(cancel_futures=True)
            self._is_stopping = False
            self._close_slots(self._workers)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._close_slots(self._workers)
        self.fork_servers.close()
        self._temporary_directory.cleanup()


def _get_slot(spec: WorkerSpec) -> Slot:
    return 0 if spec.is_persistent else threading.get_ident(), spec.program, spec.build


def _get_reuse_key(request: WorkerRequest) -> object:
    return request.spec, request.launch, request.libraries, request.isolation_key
