"""Reads one call stack: what its thread is doing, and which of the user's lines accounts for it."""

import itertools
import re
from collections.abc import Callable, Iterable
from enum import StrEnum, auto
from functools import lru_cache
from pathlib import PurePath

from layerprof.analysis.explain.location import Location
from layerprof.base.sequences import group_by
from layerprof.store.profile import OPENMP_RUNTIME, OPERATING_SYSTEM, UNKNOWN_CODE
from layerprof.store.stacks import Frame, Stack, ThreadState

# These match the names of library functions, with or without a prefix such as `__GI___`.
JOIN_FUNCTION = re.compile(r"(pthread_\w*|thrd_|thread::)join|^_*(GI_|libc_)?_*wait(pid|id|[34])?$")
CONDITION_FUNCTION = re.compile(
    r"pthread_(cond|barrier)_|cnd_|condition_variable|sem_\w*(wait|post)|__atomic_(wait|notify)"
    r"|__atomic_futex|__(wait|notify)_impl"
)
YIELD_FUNCTION = re.compile(r"(sched|thrd|pthread)_yield")
CREATE_OR_EXIT_FUNCTION = re.compile(
    r"pthread_create|thrd_create|_M_start_thread|(^|_)(v?fork|Fork|posix_spawnp?)$|^(__GI_)?_exit$"
)
THREAD_ENTRY_FUNCTION = re.compile(r"(^|_)(clone3?|start_thread)$")
JOIN_SYSTEM_CALLS = ("wait4", "waitid")
SLEEP_SYSTEM_CALLS = ("nanosleep", "clock_nanosleep")
DYNAMIC_LOADER = "ld-linux"
CACHED_STACK_COUNT = 1 << 16


class Activity(StrEnum):
    """What a thread is doing in one stack."""

    WORK = auto()
    THREAD_OVERHEAD = auto()  # on a CPU, to start, wake or end threads or processes
    LOCK = auto()  # blocked on a lock
    SPIN_LOCK = auto()
    JOIN = auto()  # blocked until a thread or a child process ends
    CONDITION = auto()  # blocked on a condition variable, a barrier or a semaphore
    POLL = auto()  # yielding or spinning
    SLEEP = auto()
    IO = auto()  # blocked in any other system call, or on a page fault
    OPENMP = auto()  # in the OpenMP runtime, which mostly waits
    MPI = auto()


THREAD_WAITS = (Activity.JOIN, Activity.CONDITION, Activity.POLL)


def classify_stack(stack: Stack) -> Activity:
    """Return the activity that the frames show. A spin-wait in user code appears as WORK."""
    if any(frame.is_mpi for frame in stack.frames):
        return Activity.MPI
    callees = list_callees(stack.frames)

    def is_in(function: re.Pattern[str]) -> bool:
        return any(function.search(frame.function) for frame in callees)

    if any(frame.library == OPENMP_RUNTIME for frame in callees):
        return Activity.OPENMP
    if is_in(YIELD_FUNCTION):
        return Activity.POLL
    if stack.frames[-1].library == OPERATING_SYSTEM and stack.sample_count:
        # A thread has no user-mode frames while it starts or exits.
        return Activity.THREAD_OVERHEAD if stack.process or stack.thread else Activity.WORK
    if stack.is_on_cpu:
        is_overhead = any(map(is_in, (JOIN_FUNCTION, CONDITION_FUNCTION, CREATE_OR_EXIT_FUNCTION)))
        is_overhead |= any(THREAD_ENTRY_FUNCTION.search(frame.function) for frame in callees[-1:])
        # Each child process binds its symbols again.
        is_overhead |= bool(stack.process) and stack.frames[-1].library.startswith(DYNAMIC_LOADER)
        return Activity.THREAD_OVERHEAD if is_overhead else Activity.WORK
    if stack.system_call in JOIN_SYSTEM_CALLS or is_in(JOIN_FUNCTION):
        return Activity.JOIN
    if stack.system_call in SLEEP_SYSTEM_CALLS:
        return Activity.SLEEP
    if not stack.system_call.startswith("futex"):
        return Activity.IO
    # A futex that the program calls directly may implement either.
    is_direct = stack.frames[-1].function == "syscall"
    return Activity.CONDITION if is_direct or is_in(CONDITION_FUNCTION) else Activity.LOCK


@lru_cache(CACHED_STACK_COUNT)
def list_user_indices(frames: tuple[Frame, ...]) -> tuple[int, ...]:
    """Return the indices of the user's frames.

    If no frame has a line in the user's source, those are all frames outside the system's
    libraries, OpenMP and MPI.
    """

    def is_application(frame: Frame) -> bool:
        is_runtime = frame.library in (OPENMP_RUNTIME, OPERATING_SYSTEM, UNKNOWN_CODE)
        return not (is_runtime or frame.is_system or frame.is_mpi or frame.function == "_start")

    # In a stripped program, the entry point that calls libc's start-up code has no name.
    start = next((k for k, f in enumerate(frames) if "libc_start_main" in f.function), 0)
    indices = [index for index in range(start, len(frames)) if is_application(frames[index])]
    return tuple([index for index in indices if frames[index].has_user_source] or indices)


def list_user_frames(stack: Stack) -> tuple[Frame, ...]:
    """Return the user's frames of `stack`, the outermost first."""
    return tuple(stack.frames[index] for index in list_user_indices(stack.frames))


def list_callees(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
    """Return the frames below the user's innermost one."""
    indices = list_user_indices(frames)
    return frames[indices[-1] + 1 :] if indices else frames


def find_callback_caller(stack: Stack) -> int | None:
    """Return the index of the outermost user frame whose callee in libc calls user code back."""
    indices = list_user_indices(stack.frames)
    for caller, callback in itertools.pairwise(indices):
        between = stack.frames[caller + 1 : callback]
        # These run user code once, so it is no part of the library's algorithm.
        is_hook = any(re.search(r"once|exit|dl_?(open|close)", f.function) for f in between)
        if between and not is_hook and all(frame.is_system for frame in between):
            return caller
    return None


def locate_frame(frame: Frame, callee: str | None = None) -> Location:
    """Return the location of `frame`, equal to that of its row in lines.csv."""
    file = PurePath(frame.file).name
    if frame.line:
        return Location(file, frame.line, callee=callee)
    return Location(file, None, frame.function or None, frame.library, callee)


def locate_stack(stack: Stack) -> Location | None:
    """Return the user's line that accounts for `stack`, with the library function that it calls."""
    indices = list_user_indices(stack.frames)
    if not indices:
        return None
    caller = find_callback_caller(stack)
    index = indices[-1] if caller is None else caller
    callees = stack.frames[index + 1 :]
    is_call = any(not frame.is_inlined for frame in callees)
    callee = simplify_callee(callees[0].function) if is_call else None
    return locate_frame(stack.frames[index], callee or None)


def simplify_callee(function: str) -> str:
    """Return the public name of a libc function that debug information calls `__GI___name`."""
    return re.sub(r"^(_*(GI|libc|new)_)?_+(?=\w+$)", "", function)


def sum_seconds(stacks: Iterable[Stack]) -> float:
    return sum(stack.seconds for stack in stacks)


def sum_kernel_seconds(stacks: Iterable[Stack]) -> float:
    return sum_seconds(stack for stack in stacks if stack.state is ThreadState.KERNEL)


def find_main_location(
    stacks: Iterable[Stack], locate: Callable[[Stack], Location | None] = locate_stack
) -> Location | None:
    """Return the location that accounts for most of the time of `stacks`."""
    groups = group_by(stacks, locate)
    return max(filter(None, groups), key=lambda key: sum_seconds(groups[key]), default=None)
