"""The sizes of problems, and whether they fit in memory."""

from collections.abc import Sequence
from pathlib import Path

from layerprof.base.errors import InputError
from layerprof.base.units import format_bytes
from layerprof.plan.problem import Problem, Size
from layerprof.toolchain.compiler import Build
from layerprof.worker.process import Worker, WorkerError

# A worker keeps copies of results and of updated buffers, and may use only part of the memory.
MEMORY_OVERHEAD_FACTOR = 3


def compute_sizes(
    problems: Sequence[Problem], builds: Sequence[Build], config_directory: Path
) -> dict[Problem, Size]:
    """Return each problem's size, without allocating its data. `builds` define the workloads."""
    sizes = {problem: size for problem in problems if (size := problem.get_size())}
    if remaining := [problem for problem in problems if problem not in sizes]:
        with Worker(directory=config_directory) as worker:
            for build in builds:
                worker.load_library(build.library)
            sizes |= {problem: _request_size(worker, problem) for problem in remaining}
    return {problem: sizes[problem] for problem in problems}


def _request_size(worker: Worker, problem: Problem) -> Size:
    try:
        reply = worker.send_request("size", problem.build_request())
    except WorkerError as error:
        raise InputError(f"{problem} is not valid: {error}") from None
    return Size(reply["memory"], reply["flops"] or None, reply["items"] or None)


def require_memory(problem: Problem, size: Size, available_bytes: int) -> None:
    """Raise InputError if measuring `problem` may need more than `available_bytes`."""
    if (required_bytes := MEMORY_OVERHEAD_FACTOR * size.memory) > available_bytes:
        raise InputError(
            f"{problem} needs up to {format_bytes(required_bytes)} of memory, and "
            f"{format_bytes(available_bytes)} is available"
        )
