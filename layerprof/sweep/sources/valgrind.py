"""Exact instruction counts by thread, from Callgrind."""

import os
import resource
import shutil
import threading
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from layerprof.base import native
from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import WorkerSpec
from layerprof.plan.subjects.program import locate_program
from layerprof.store.notes import Note, Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import InstructionCounts
from layerprof.sweep.sources import samples
from layerprof.sweep.sources.callgrind_dump import CallgrindDump, parse_dump
from layerprof.sweep.sources.point_values import get_call_time
from layerprof.toolchain.emulation import find_inexact_feature, is_static_executable
from layerprof.toolchain.symbols import CodeAddress

OPTIONS = (
    "--tool=callgrind",
    "--quiet",
    "--vgdb=no",
    "--command-line-only=yes",
    "--instr-atstart=no",
    "--separate-threads=yes",
    "--dump-instr=yes",
    "--dump-line=no",
    "--compress-pos=no",
    "--compress-strings=no",
    "--max-threads=1100",
)
PROCESS_TREE_OPTIONS = (
    "--instr-atstart=yes",
    "--fair-sched=yes",  # otherwise a spinning thread starves the one that it waits for
    "--dump-before=fork",  # otherwise a child inherits its parent's counts
)
PROCESS_TREE_SLOWDOWN = 60
ENVIRONMENT = {
    # Callgrind counts each byte of a `rep stosb` as an instruction; a processor counts one in all.
    "GLIBC_TUNABLES": ":".join(
        f"glibc.cpu.x86_rep_{name}_threshold={2**40}" for name in ("stosb", "movsb")
    ),
    "LD_BIND_NOW": "1",
    "DEBUGINFOD_URLS": "",  # otherwise Valgrind may download symbols
}
# In a longer call, the one-time work of a first call is negligible, so no warm-up is needed.
LONG_CALL_SECONDS = 0.01
# Below both limits, the set-up and the warm-up are cheap enough to run instrumented.
SMALL_CALL_SECONDS = 5e-4
SMALL_MEMORY_BYTES = 2**20
MAX_OPEN_FILES = 2**16
# The fractions of the time that may be in code that did not run under Valgrind. System functions
# such as memcpy also select other code there, but their versions have similar counts.
MAX_UNEXECUTED_FRACTION = 0.05
MAX_UNEXECUTED_SYSTEM_FRACTION = 0.5
SYSTEM_LIBRARIES = ("libc.", "libm.", "libmvec.", "ld-")


def get_unavailable_note() -> Note | None:
    """Return why Valgrind cannot be used on this machine, or None if it can."""
    if not shutil.which("valgrind"):
        return Reason.NO_VALGRIND.make_note(detail="Valgrind is not installed")
    if not native.read_build_info()["valgrind_include"].startswith("/"):
        return Reason.NO_VALGRIND.make_note(detail="layerprof was built without Valgrind")
    return None


def find_static_program(executor: Executor) -> Path | None:
    """Return the point's executable if it is linked statically, so that it preloads no library."""
    if Capability.CHILD_PROCESS not in executor.capabilities or executor.traits.thread_rows:
        return None
    path = locate_program(executor.point.command_line[0], executor.plan.config_directory)
    return path if is_static_executable(path) else None


def count_instructions(
    executor: Executor, result: PointResult, scratch_directory: Path
) -> InstructionCounts | Note:
    """Count one call, or return why the count would be wrong. Raises WorkerError."""
    if Capability.CHILD_PROCESS in executor.capabilities:
        return _count_process_tree(executor, result, scratch_directory)
    return _count_worker_call(executor, result, scratch_directory)


def _count_worker_call(
    executor: Executor, result: PointResult, scratch_directory: Path
) -> InstructionCounts | Note:
    """Count a call for which the worker writes a label dump per thread, and then the call's."""
    point, call_time = executor.point, get_call_time(result)
    memory_bytes = executor.plan.sizes[point.problem].memory
    arguments = {
        "warm_up": call_time < LONG_CALL_SECONDS or (bool(point.builds) and result.needs_warm_up),
        "keep_instrumentation": call_time < SMALL_CALL_SECONDS
        and memory_bytes < SMALL_MEMORY_BYTES,
    }
    dumps = _run_callgrind(executor, scratch_directory, arguments)
    labels = {dump.thread: dump.openmp_thread for dump in dumps if dump.openmp_thread is not None}
    call_dumps = {dump.thread: dump for dump in dumps if dump.openmp_thread is None}
    if len(labels.keys() & call_dumps.keys()) != result.row.team_size:
        return Reason.PASS_FAILED.make_note(detail="Valgrind did not report every thread")
    if point.builds and (gap := _check_executed_code(executor, result, call_dumps.values())):
        return gap
    kernel_libraries = {"liblayerprof.so", *(build.library.name for build in point.builds)}
    by_thread: Counter[int] = Counter()
    by_address: Counter[CodeAddress] = Counter()
    for thread, dump in call_dumps.items():
        by_thread[labels.get(thread, -1)] += dump.total
        by_address.update(dump.sum_by_address(kernel_libraries))
    return InstructionCounts("valgrind", by_thread, by_address)


def _count_process_tree(
    executor: Executor, result: PointResult, scratch_directory: Path
) -> InstructionCounts | Note:
    if executor.point.ranks:
        construct = "MPI's ranks under Valgrind, where they would spin"
        return Reason.NOT_FOLLOWED.make_note(construct=construct)
    user_time = sum(row.user_time or 0 for row in result.threads.values())
    if PROCESS_TREE_SLOWDOWN * user_time > executor.plan.config.timeout:
        return Reason.TOO_LONG.make_note(verb="run under Valgrind")
    traits = executor.traits
    # The programs that a static one executes are unknown and unchecked, so they run natively.
    static_program = find_static_program(executor)
    modules = [str(static_program)] if static_program else traits.modules
    if cause := _find_inexact_emulation(modules):
        return Reason.ALTERS_RESULTS.make_note(cause=cause)
    options = (*PROCESS_TREE_OPTIONS, f"--trace-children={'no' if static_program else 'yes'}")
    dumps = _run_callgrind(executor, scratch_directory, {}, ".%p", options)
    if gap := _check_executed_code(executor, result, dumps):
        return gap
    by_thread: Counter[int] = Counter()
    by_address: Counter[CodeAddress] = Counter()
    for dump in dumps:
        by_thread[traits.get_thread_row(dump.thread - 1)] += dump.total
        by_address.update(dump.sum_by_address(dump.module_names))
    return InstructionCounts("valgrind", by_thread, by_address)


def _find_inexact_emulation(modules: Sequence[str]) -> str | None:
    """Describe why a program that loads `modules` might compute other results under Valgrind."""
    if not modules:
        return "Valgrind would emulate code that layerprof could not list"
    for module in map(Path, modules):
        if feature := find_inexact_feature(module):
            return f"Valgrind would emulate {module.name}, which has {feature}"
    return None


def _run_callgrind(
    executor: Executor,
    scratch_directory: Path,
    arguments: dict[str, bool],
    file_suffix: str = "",
    extra_options: Sequence[str] = (),
) -> list[CallgrindDump]:
    """Run the point under Callgrind. Valgrind expands %p in `file_suffix` to the process id."""
    stem = f"callgrind-{threading.get_ident()}"
    output_pattern = str(scratch_directory / stem).replace("%", "%%") + file_suffix
    options = [*OPTIONS, f"--callgrind-out-file={output_pattern}", *extra_options]
    if stack_size := executor.plan.config.stack_size:
        options += [f"--main-stacksize={stack_size}", f"--max-stackframe={stack_size}"]
    command = (*_build_file_limit_wrapper(), "valgrind", *options)
    spec = WorkerSpec(wrapper_command=command, environment=ENVIRONMENT, instrumented=True)
    try:
        executor.run_emulated(spec, arguments)
        texts = (path.read_text(errors="replace") for path in scratch_directory.glob(f"{stem}.*"))
        return list(filter(None, map(parse_dump, texts)))
    finally:
        for path in scratch_directory.glob(f"{stem}*"):
            path.unlink()


def _build_file_limit_wrapper() -> tuple[str, ...]:
    """Return a command prefix that lowers RLIMIT_NOFILE, if that is needed.

    Valgrind puts its own file descriptors just below the limit, and exits if the limit is as high
    as in some containers.
    """
    if resource.getrlimit(resource.RLIMIT_NOFILE)[0] <= MAX_OPEN_FILES:
        return ()
    return ("sh", "-c", f'ulimit -n {MAX_OPEN_FILES} && exec "$@"', "sh")


def _check_executed_code(
    executor: Executor, result: PointResult, dumps: Iterable[CallgrindDump]
) -> Note | None:
    """Return a note if too much of the natively sampled code did not run under Valgrind.

    A library that selects its code by processor detects a different processor there.
    """
    executed = {address for dump in dumps for address in dump.list_executed_addresses()}
    times = samples.ensure_sampled_times(executor, result)
    real_paths = {module: os.path.realpath(module) for module, _ in times}
    # A kernel's own code is the same under Valgrind, whose dumps merely omit its PLT.
    kernel_paths = {os.path.realpath(build.library) for build in result.point.builds}
    unexecuted_times = {
        (module, address): seconds
        for (module, address), seconds in times.items()
        if real_paths[module] not in kernel_paths and (real_paths[module], address) not in executed
    }
    fractions = samples.compute_library_fractions(times, unexecuted_times)
    non_system_fractions = {
        library: fraction
        for library, fraction in fractions.items()
        if not library.startswith(SYSTEM_LIBRARIES)
    }
    max_fraction = MAX_UNEXECUTED_SYSTEM_FRACTION
    if sum(non_system_fractions.values()) > MAX_UNEXECUTED_FRACTION:
        fractions, max_fraction = non_system_fractions, MAX_UNEXECUTED_FRACTION
    reason = "Valgrind runs in another form"
    return samples.check_uncounted_time(result, fractions, max_fraction, reason)
