"""Converts the sampler's reports into the stacks of one call."""

import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from layerprof.base.sequences import group_by
from layerprof.store.profile import (
    HARNESS_LIBRARIES,
    OPENMP_RUNTIME,
    OPERATING_SYSTEM,
    UNKNOWN_CODE,
)
from layerprof.store.stacks import Frame, Stack, ThreadState
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.point_values import get_call_time
from layerprof.sweep.sources.sampler_reply import SampledFrame, SampledThread, StacksReply
from layerprof.toolchain import symbols
from layerprof.toolchain.symbols import CodeAddress, Location

OUTLINED_FUNCTION = re.compile(
    r"\._omp_fn\.|\.omp_"
)  # GCC's and Clang's names of regions and tasks
WORKER_LIBRARIES = ("layerprof-worker", "_worker.")
WRAPPER_HEADERS = ("harness/workloads/", "layers/variant.hpp")  # they call a user's kernel


class Code(NamedTuple):
    """One frame of a thread's stack, which holds further frames if calls were inlined."""

    address: CodeAddress
    location: Location  # the one that lines.csv attributes it to
    frames: tuple[Frame, ...]  # the outermost first

    @property
    def library(self) -> str:
        return self.frames[0].library

    @property
    def is_harness(self) -> bool:
        return self.library.startswith(HARNESS_LIBRARIES)


class Sample(NamedTuple):
    """A stack with its machine addresses."""

    stack: Stack
    code: Sequence[Code]  # the innermost first; never empty


def build_samples(result: PointResult, reply: StacksReply) -> list[Sample]:
    """Return the samples that are outside layerprof's own code, with their seconds per call."""
    source_names = {build.library.name: build.source.name for build in result.point.builds}
    samples = []
    for report in reply.reports:
        all_code = [_describe_code(frame, source_names) for frame in report.frames]
        for sampled in report.stacks:
            thread = report.threads[sampled.thread]
            is_kernel = sampled.state is ThreadState.KERNEL
            code = [all_code[index] for index in sampled.frames] or [
                _make_placeholder(OPERATING_SYSTEM if is_kernel else UNKNOWN_CODE)
            ]
            is_launcher = result.point.ranks and thread.rank is None
            if is_launcher or _is_overhead(code):
                continue
            stack = Stack(
                _remove_harness_frames(code),
                sampled.seconds,
                sampled.count,
                sampled.state,
                sampled.system_call,
                _get_thread_row(result, thread),
                thread.process,
                sampled.is_complete,
                sampled.seconds / sampled.elapsed_seconds if sampled.elapsed_seconds else None,
            )
            samples.append(Sample(stack, code))
    return [*_scale_to_call(result, reply, samples), *_list_unsampled_kernel_time(result, reply)]


def merge_stacks(stacks: Iterable[Stack]) -> list[Stack]:
    """Sum the stacks that differ only in their times."""
    merged = []
    for key, group in group_by(
        stacks, lambda stack: stack._replace(seconds=0, sample_count=0, concurrency=None)
    ).items():
        seconds = sum(stack.seconds for stack in group)
        elapsed = sum(stack.seconds / stack.concurrency for stack in group if stack.concurrency)
        concurrency = round(seconds / elapsed, 3) if elapsed else None
        count = sum(stack.sample_count for stack in group)
        merged.append(key._replace(seconds=seconds, sample_count=count, concurrency=concurrency))
    return merged


def _describe_code(frame: SampledFrame, source_names: dict[str, str]) -> Code:
    location = symbols.select_location(frame.module, frame.locations)
    name = Path(frame.module).name
    library = OPENMP_RUNTIME if location.file == OPENMP_RUNTIME else source_names.get(name, name)
    frames = []
    for index, debug_location in enumerate(reversed(frame.locations)):
        file, line, function = symbols.convert_location(frame.module, debug_location)
        is_region = bool(OUTLINED_FUNCTION.search(debug_location.symbol))
        frames.append(
            Frame(function, file if line else library, line, library, index > 0, is_region)
        )
    return Code((frame.module, frame.address), location, tuple(frames))


def _make_placeholder(name: str) -> Code:
    return Code((name, 0), Location(name, None, ""), (Frame("", name, None, name),))


def _is_overhead(code: Sequence[Code]) -> bool:
    """Return whether the thread was in layerprof's code, or reading the clock for it."""
    is_clock = code[0].library.startswith("linux-vdso")
    outer = itertools.dropwhile(lambda entry: is_clock and entry.frames[0].is_system, code)
    return next(outer, code[0]).is_harness


def _remove_harness_frames(code: Sequence[Code]) -> tuple[Frame, ...]:
    """Return the frames, outermost first, without the observer's and those up to the worker's."""

    def is_worker(frame: Frame) -> bool:
        return frame.library.startswith(WORKER_LIBRARIES) and frame.function != "_start"

    def is_call_wrapper(frame: Frame) -> bool:
        is_function_object = frame.function.startswith(("std::_Function_", "std::__invoke"))
        return is_worker(frame) or is_function_object or frame.file.startswith(WRAPPER_HEADERS)

    frames = [frame for entry in reversed(code) for frame in entry.frames]
    start = next((index for index, frame in enumerate(frames) if is_worker(frame)), None)
    called = frames if start is None else itertools.dropwhile(is_call_wrapper, frames[start:])
    remaining = [frame for frame in called if not frame.library.startswith(HARNESS_LIBRARIES)]
    return tuple(remaining or frames[-1:])


def _get_thread_row(result: PointResult, thread: SampledThread) -> int:
    rank = thread.rank if result.point.ranks else None
    rows = sorted(index for index, row in result.threads.items() if row.rank == rank)
    if not rows:  # the program could not be observed
        return (rank or 0) * result.point.threads + thread.row
    return rows[min(thread.row, len(rows) - 1)]


def _scale_to_call(
    result: PointResult, reply: StacksReply, samples: list[Sample]
) -> Iterator[Sample]:
    """CPU time hardly depends on other load, whereas waits grow with the elapsed time."""
    call_time = get_call_time(result)
    cpu_times: defaultdict[tuple[int, int], float] = defaultdict(float)
    # The row outside the team may hold several threads, so its time can exceed ET.
    shared_rows = {index for index, row in result.threads.items() if row.outside_team}
    for stack, _ in samples:
        if stack.is_on_cpu and stack.thread not in shared_rows:
            cpu_times[stack.process, stack.thread] += stack.seconds
    cpu_scale = 1 / max(reply.call_count, max(cpu_times.values(), default=0) / call_time)
    wait_scale = call_time / sum(reply.seconds)
    for stack, code in samples:
        scale = cpu_scale if stack.is_on_cpu else wait_scale
        yield Sample(stack._replace(seconds=stack.seconds * scale), code)


def _list_unsampled_kernel_time(result: PointResult, reply: StacksReply) -> Iterator[Sample]:
    """Yield the measured kernel time that the method cannot sample, by thread if that is known."""
    times = {index: row.kernel_time for index, row in result.threads.items()}
    if reply.reports[0].covers_kernel or all(seconds is None for seconds in times.values()):
        total = sum(report.cpu_time - report.coverable_time for report in reply.reports)
        times = {0: total / reply.call_count}
    code = _make_placeholder(OPERATING_SYSTEM)
    for thread, seconds in times.items():
        if seconds:
            yield Sample(Stack(code.frames, seconds, 0, ThreadState.KERNEL, thread=thread), [code])
