"""How a point's calls behave, as its check observed."""

from typing import Any, NamedTuple

# A program's threads outside the OpenMP team get at most this many rows; the rest share the last.
MAX_FOREIGN_THREAD_ROWS = 256


class CallTraits(NamedTuple):
    """Determines how later workers for the point are launched, and is sent with each request."""

    team_size: int
    is_parallel: bool  # a call wakes that OpenMP team
    has_foreign_threads: bool  # threads that OpenMP did not start do part of a call
    expected_seconds: float  # of a call after the first
    has_thread_pool: bool = False  # such threads persist between calls
    restores_by_set_up: bool = False  # only set_up() undoes a call
    has_slow_first_call: bool = False  # the first call does work that later calls do not
    warm_up_calls: int = 1  # the calls of a new process before its times are steady
    awaits_result: bool = False  # Python only: the result is lazy or asynchronous
    rebuilds_call: bool = False  # Python only: set_up() recreates the function and its arguments
    # Programs only: each thread's row in threads.csv, in the order in which the threads start.
    # It is empty if the program could not be observed.
    thread_rows: tuple[int, ...] | None = None
    backend: str = ""  # peers only: the one that is timed
    modules: tuple[str, ...] = ()  # programs only: the executables and libraries that were loaded
    has_large_output: bool = False  # programs only: it does not fit in a pipe
    idle_timeout: float | None = None  # programs only: for background processes, if any stay idle
    saved_work_seconds: float = 0  # programs only: CPU time of a run that later runs did not repeat

    def get_thread_row(self, slot: int) -> int:
        """Return the row of a program's thread. A later run may have more slots than the first."""
        if not self.thread_rows:
            return min(slot, MAX_FOREIGN_THREAD_ROWS)
        return self.thread_rows[min(slot, len(self.thread_rows) - 1)]

    def to_arguments(self) -> dict[str, Any]:
        """Return the traits that a worker reads from a request."""
        return {
            "team_size": self.team_size,
            "parallel": self.is_parallel,
            "expected_seconds": self.expected_seconds,
            "has_thread_pool": self.has_thread_pool,
            "restore_by_set_up": self.restores_by_set_up,
            "backend": self.backend,
            "warm_up_calls": self.warm_up_calls,
            "awaits_result": self.awaits_result,
            "rebuilds_call": self.rebuilds_call,
        }
