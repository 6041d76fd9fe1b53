"""Attributes time in the C and C++ libraries to causes, by the function that was called."""

import dataclasses
import re
from collections.abc import Iterator
from dataclasses import dataclass

from layerprof.analysis.explain.causes import CauseKind, Cost, Evidence
from layerprof.analysis.explain.frames import (
    CONDITION_FUNCTION,
    CREATE_OR_EXIT_FUNCTION,
    JOIN_FUNCTION,
    YIELD_FUNCTION,
)
from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.store.rows import CallRow, TimedRow

ALLOCATION_FUNCTIONS = re.compile(
    r"(m|c|re|aligned_)alloc|c?free|(posix_)?memalign|operator (new|delete).*|m(un|re)?map(64)?"
)
# glibc documents these two groups as taking a lock, and as using one state for the process.
LOCKING_FUNCTIONS = re.compile(
    r"s?rand(om)?|f(put[cs]|get[cs]|read|write|printf)|printf|puts|localtime"
)
LOCK_OPERATIONS = re.compile(r"mutex|mtx|(?<![bc])lock")  # the program takes these locks itself
GLOBAL_STATE_FUNCTIONS = re.compile(r"[dlm]rand48")
# The time in these is dominated by page faults and cache misses on their buffers.
MEMORY_FUNCTIONS = re.compile(r"mem(set|cpy|move)")
SYSTEM_CALL_FUNCTIONS = re.compile(
    r"(p?(read|write)v?|open(at)?|close|[fl]?stat|lseek|f(data)?sync|send|recv|syscall)(64)?"
)
# The stacks show these as idle time.
WAIT_FUNCTIONS = (JOIN_FUNCTION, CONDITION_FUNCTION, YIELD_FUNCTION, re.compile("sleep|futex"))

# A call counts as locking if more than this fraction of its time is in lock operations, because
# a contended lock also slows down the rest of the function.
MIN_LOCK_FRACTION = 0.1
# The same for system calls. Entering and leaving the kernel is sampled in user mode.
MIN_KERNEL_FRACTION = 0.3

# The causes that `classify_call` returns, apart from the default, LIBRARY_CALL.
SPECIFIC_KINDS = (
    CauseKind.LOCKS,
    CauseKind.TRUE_SHARING,
    CauseKind.ALLOCATION,
    CauseKind.FORK_JOIN,
    CauseKind.OUTSIDE_USER_MODE,
)


@dataclass(frozen=True)
class LibraryCalls(Evidence):
    """Samples in library functions. The last four fields describe the most expensive call."""

    time_fraction: float
    callees: list[str | None]  # by descending time; None for a function without a symbol
    library: str
    uses_global_state: bool
    takes_lock: bool  # one of the library's own
    is_shared_generator: bool  # a random number generator that all threads use


def classify_call(call: CallRow) -> CauseKind:
    """Return the cause that the time in `call` is attributed to."""
    callee = call.callee or ""
    if ALLOCATION_FUNCTIONS.fullmatch(callee):
        return CauseKind.ALLOCATION
    if _has_lock_time(call):
        return CauseKind.LOCKS
    if CREATE_OR_EXIT_FUNCTION.search(callee):
        return CauseKind.FORK_JOIN
    is_in_kernel = (call.kernel_time or 0) > MIN_KERNEL_FRACTION * (call.time or 0)
    makes_system_calls = is_in_kernel and not MEMORY_FUNCTIONS.fullmatch(callee)
    # Without libc's debug file, the kernel time of a contended lock has no lock function above it.
    if LOCKING_FUNCTIONS.fullmatch(callee) and (call.omp_threads != 1 or not makes_system_calls):
        return CauseKind.LOCKS
    if GLOBAL_STATE_FUNCTIONS.fullmatch(callee):
        return CauseKind.TRUE_SHARING
    if makes_system_calls or SYSTEM_CALL_FUNCTIONS.fullmatch(callee):
        return CauseKind.OUTSIDE_USER_MODE
    return CauseKind.LIBRARY_CALL


def select_calls(index: ResultsIndex, row: TimedRow, kind: CauseKind) -> list[CallRow]:
    """Return the calls of `kind`, longest first. Waiting for other threads is not a cause."""
    calls = (
        call
        for call in index.get_calls(row)
        if not any(pattern.search(call.callee or "") for pattern in WAIT_FUNCTIONS)
        and classify_call(call) is kind
    )
    return sorted(calls, key=_get_call_seconds, reverse=True)


def sum_call_seconds(index: ResultsIndex, row: TimedRow, kind: CauseKind) -> float:
    """Return the seconds, running or blocked, in the calls of `kind`."""
    return sum(map(_get_call_seconds, select_calls(index, row, kind)))


def compute_call_cost(index: ResultsIndex, row: TimedRow, kind: CauseKind) -> Cost:
    """Return the cost of the calls of `kind`, of which the point must have at least one."""
    calls = select_calls(index, row, kind)
    # Report a lock where it is acquired, although waking its waiters may take longer.
    top_call = next((call for call in calls if "unlock" not in (call.callee or "")), calls[0])
    callee = top_call.callee or ""
    fraction = sum_call_seconds(index, row, kind) / index.compute_thread_seconds(row)
    evidence = LibraryCalls(
        time_fraction=min(1, fraction),
        callees=[call.callee for call in calls],
        library=top_call.library or "",
        uses_global_state=bool(GLOBAL_STATE_FUNCTIONS.fullmatch(callee)),
        takes_lock=kind is CauseKind.LOCKS and not LOCK_OPERATIONS.search(callee),
        is_shared_generator=kind is not CauseKind.LIBRARY_CALL and "rand" in callee,
    )
    location = dataclasses.replace(Location.from_row(top_call), callee=top_call.callee)
    return Cost(kind, fraction, evidence, location)


def find_call_costs(index: ResultsIndex, row: TimedRow) -> Iterator[Cost]:
    """Yield a cost for each kind of library call that the point spends time in."""
    for kind in (*SPECIFIC_KINDS, CauseKind.LIBRARY_CALL):
        is_in_stacks = kind is CauseKind.FORK_JOIN and index.get_stacks(row)
        if sum_call_seconds(index, row, kind) and not is_in_stacks:
            cost = compute_call_cost(index, row, kind)
            # A single thread does not share the library's state or its locks with any other.
            has_lock_time = any(map(_has_lock_time, select_calls(index, row, kind)))
            is_contention = kind in (CauseKind.TRUE_SHARING, CauseKind.LOCKS)
            is_unshared = is_contention and not has_lock_time and row.omp_threads == 1
            yield dataclasses.replace(cost, kind=CauseKind.LIBRARY_CALL) if is_unshared else cost


def _has_lock_time(call: CallRow) -> bool:
    return (call.lock_time or 0) > MIN_LOCK_FRACTION * _get_call_seconds(call)


def _get_call_seconds(call: CallRow) -> float:
    """Time that is blocked on anything but a lock is idle time."""
    return (call.time or 0) + min(call.blocked_time or 0, call.lock_time or 0)
