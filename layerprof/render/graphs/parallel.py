"""A parallel map over forked processes, which inherit the parent's import of matplotlib."""

import multiprocessing.pool
import signal
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

from layerprof.base.machine import get_allowed_cpus, with_allowed_cpus
from layerprof.base.parent_process import exit_with_parent

T = TypeVar("T")
R = TypeVar("R")
MAX_PROCESSES = 4


def _initialize_child() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    exit_with_parent()


def map_in_processes(function: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Return `function(item)` for all `items`, in order. Runs serially if it cannot fork safely."""
    cpu_count = len(get_allowed_cpus())
    # With slightly more items than CPUs, one process per item balances the load better than a
    # second batch that leaves some CPUs idle.
    process_count = len(items) if 1 < cpu_count < len(items) < 2 * cpu_count else cpu_count
    process_count = min(process_count, MAX_PROCESSES, len(items))
    # Another thread, as in a notebook, may hold a lock that would deadlock a forked child.
    can_fork = threading.active_count() == 1 and not multiprocessing.current_process().daemon
    if process_count < 2 or not can_fork:
        return list(map(function, items))
    try:
        with with_allowed_cpus():
            pool = multiprocessing.get_context("fork").Pool(process_count, _initialize_child)
    except OSError:  # a process or a semaphore could not be created
        return list(map(function, items))
    with pool:
        return pool.map(function, items, chunksize=1)
