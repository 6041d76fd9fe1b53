"""A point's sampled call stacks, and the two files that store them."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum, auto
from typing import Any, NamedTuple

from layerprof.store.profile import OPENMP_RUNTIME

# Time in these is attributed to their callers.
SYSTEM_LIBRARY = re.compile(
    r"lib([cm][.-]|mvec|pthread|stdc\+\+|c\+\+|gcc_s|jemalloc|tcmalloc|atomic)|linux-vdso|ld-linux"
)
# Headers of the system, the compiler and Highway.
THIRD_PARTY_HEADER = re.compile(
    r"^/usr/include/|/include/(c\+\+|hwy)/|/lib(64)?/(gcc|clang|llvm)[^/]*/|/sysroot/"
)
MPI_LIBRARY = re.compile(r"lib(mpi(ch|fort|cxx)?[._]|open-(pal|rte)|uc[pst][._]|fabric|pmix)|mca_")
MPI_FUNCTION = re.compile(r"P?MPI_[A-Z][a-z]")  # identifies a statically linked MPI
# The weights in a folded file must be integers, and a call may take only nanoseconds.
FOLDED_UNITS_PER_SECOND = 1e12


class ThreadState(StrEnum):
    USER = auto()  # on a CPU in user mode
    KERNEL = auto()  # on a CPU in the kernel, for a system call or a page fault
    BLOCKED = auto()


class Frame(NamedTuple):
    """One active call. `line` is the sampled line, or the line that calls the next frame."""

    function: str  # empty if no symbol covers the code
    file: str  # the library's name if `line` is None, as in lines.csv
    line: int | None
    library: str  # OPENMP_RUNTIME for any OpenMP runtime
    is_inlined: bool = False  # into the previous frame
    is_region: bool = False  # it is the outlined body of a parallel region or task of `function`

    @property
    def is_system(self) -> bool:
        """Whether it is in the C or C++ library, or the dynamic loader."""
        return bool(SYSTEM_LIBRARY.match(self.library))

    @property
    def is_mpi(self) -> bool:
        return bool(MPI_LIBRARY.match(self.library) or MPI_FUNCTION.match(self.function))

    @property
    def has_user_source(self) -> bool:
        """Whether it has a line, in a file that is not a third-party header."""
        return self.line is not None and not THIRD_PARTY_HEADER.search(self.file)

    @property
    def label(self) -> str:
        """The function's name, or else the library's in brackets."""
        return self.function or f"[{self.library.strip('()')}]"


class Stack(NamedTuple):
    """The time that one thread spent in one state under the same calls."""

    frames: tuple[Frame, ...]  # the outermost first; never empty
    seconds: float  # per call
    sample_count: int = 1  # over all sampled calls; 0 for kernel time that was only measured
    state: ThreadState = ThreadState.USER
    system_call: str = ""  # the one that a blocked thread is in
    thread: int = 0  # the row in threads.csv; processes that are not MPI ranks share their rows
    process: int = 0  # its index in the order of starting
    is_complete: bool = True  # otherwise outer frames are missing
    # The harmonic mean of the number of runnable threads, this one included, during its samples.
    concurrency: float | None = None

    @property
    def is_on_cpu(self) -> bool:
        return self.state is not ThreadState.BLOCKED


def encode_stacks(stacks: Sequence[Stack]) -> dict[str, Any]:
    """Return the JSON form of `stacks`, in which they refer to a list of `frames` by index."""
    frames = dict.fromkeys(frame for stack in stacks for frame in stack.frames)
    indices = {frame: index for index, frame in enumerate(frames)}
    return {
        "frames": [frame._asdict() for frame in frames],
        "stacks": [
            stack._asdict() | {"frames": [indices[frame] for frame in stack.frames]}
            for stack in stacks
        ],
    }


def decode_stacks(content: Mapping[str, Any]) -> list[Stack]:
    """Return the stacks that `encode_stacks` encoded."""
    frames = [Frame(**fields) for fields in content["frames"]]
    return [
        Stack(**fields)._replace(
            frames=tuple(frames[index] for index in fields["frames"]),
            state=ThreadState(fields["state"]),
        )
        for fields in content["stacks"]
    ]


def collapse_stacks(stacks: Iterable[Stack]) -> dict[tuple[str, ...], float]:
    """Return the CPU seconds of each sequence of labels, summed over threads and lines."""
    totals: defaultdict[tuple[str, ...], float] = defaultdict(float)
    for stack in stacks:
        if stack.is_on_cpu:
            totals[tuple(frame.label for frame in stack.frames)] += stack.seconds
    return dict(totals)


def format_folded(stacks: Iterable[Stack]) -> str:
    """Return the CPU time of `stacks` in the format that flame graph tools read."""
    return "".join(
        ";".join(re.sub(r"[;\x00-\x1f]", " ", label) for label in labels)
        + f" {round(seconds * FOLDED_UNITS_PER_SECOND)}\n"
        for labels, seconds in sorted(collapse_stacks(stacks).items())
    )


def compute_inclusive_times(stacks: Iterable[Stack]) -> dict[str, float]:
    """Return the CPU seconds in and under each function, by label, in descending order."""
    totals: defaultdict[str, float] = defaultdict(float)
    for labels, seconds in collapse_stacks(stacks).items():
        for label in dict.fromkeys(labels):  # a recursive function counts once
            totals[label] += seconds
    return dict(sorted(totals.items(), key=lambda item: -item[1]))


def attach_region_callers(stacks: Sequence[Stack]) -> list[Stack]:
    """Give the stacks of OpenMP's worker threads the callers that the primary thread has.

    A function may hold several regions, so the nearest sampled line decides. A region that is
    reached by several paths gets the one with the most time.
    """

    def split_at_region(stack: Stack) -> tuple[tuple[Frame, ...], tuple[Frame, ...]]:
        regions = (index for index, frame in enumerate(stack.frames) if frame.is_region)
        index = next(regions, len(stack.frames))
        return stack.frames[:index], stack.frames[index:]

    def has_caller(callers: tuple[Frame, ...]) -> bool:
        return any(not frame.is_system and frame.library != OPENMP_RUNTIME for frame in callers)

    parts = list(map(split_at_region, stacks))
    times: defaultdict[tuple[str, str], defaultdict[tuple[int, tuple[Frame, ...]], float]]
    times = defaultdict(lambda: defaultdict(float))
    for stack, (callers, body) in zip(stacks, parts, strict=True):
        if body and has_caller(callers):
            times[body[0].function, body[0].file][body[0].line or 0, callers] += stack.seconds
    attached = []
    for stack, (callers, body) in zip(stacks, parts, strict=True):
        paths = times.get((body[0].function, body[0].file)) if body else None
        if paths and not has_caller(callers):
            line = body[0].line or 0
            ranks = {key: (abs(key[0] - line), -seconds) for key, seconds in paths.items()}
            _, callers = min(ranks, key=ranks.__getitem__)
            attached.append(stack._replace(frames=callers + body))
        else:
            attached.append(stack)
    return attached
