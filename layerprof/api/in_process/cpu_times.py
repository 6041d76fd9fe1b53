"""The CPU time that the kernel accounts to this process and to each of its threads."""

import contextlib
import resource
import time
from dataclasses import dataclass
from pathlib import Path

TASKS = Path("/proc/self/task")
# Linux's CPU clock types: all timer ticks, user-mode ticks, and the scheduler's exact time.
CLOCKS = {"ticks": 0, "user_ticks": 1, "cpu_time": 2}
PER_THREAD_CLOCK = 4  # the bit of a clock ID that selects a thread instead of a process

Times = dict[str, float]


def list_thread_ids() -> list[int]:
    """Return the IDs of this process's threads."""
    return sorted(int(task.name) for task in TASKS.iterdir())


def is_alive(thread: int) -> bool:
    """Return whether the thread still exists."""
    return (TASKS / str(thread)).exists()


def read_thread_name(thread: int) -> str:
    """Return the thread's name, or "" if it has exited."""
    try:
        return (TASKS / str(thread) / "comm").read_text(errors="replace").strip()
    except OSError:
        return ""


@dataclass(frozen=True)
class CpuTimes:
    """A snapshot of the CPU clocks, or the difference of two snapshots."""

    threads: dict[int, Times]  # of the live threads, by ID
    process: Times  # including the threads that have exited

    @classmethod
    def read_clocks(cls) -> "CpuTimes":
        """Return a snapshot of the current times."""
        # Threads first: reading a running thread's clock brings the process's up to date.
        threads = {}
        for thread in list_thread_ids():
            with contextlib.suppress(OSError):  # the thread has exited
                threads[thread] = _read_times(~thread << 3 | PER_THREAD_CLOCK)
        usage = resource.getrusage(resource.RUSAGE_SELF)
        events = {
            "context_switches": usage.ru_nvcsw + usage.ru_nivcsw,
            "page_faults": usage.ru_minflt + usage.ru_majflt,
        }
        return cls(threads, _read_times(~0 << 3) | events)

    def __sub__(self, earlier: "CpuTimes") -> "CpuTimes":
        def compute_difference(end: Times, start: Times) -> Times:
            return {name: value - start.get(name, 0) for name, value in end.items()}

        threads = {
            thread: compute_difference(times, earlier.threads.get(thread, {}))
            for thread, times in self.threads.items()
        }
        return CpuTimes(threads, compute_difference(self.process, earlier.process))


def _read_times(clock_id_base: int) -> Times:
    return {name: time.clock_gettime(clock_id_base | clock) for name, clock in CLOCKS.items()}
