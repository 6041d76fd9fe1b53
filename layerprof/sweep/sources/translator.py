"""Runs a point under the translator, and parses the reports that it returns."""

import contextlib
import functools
import json
import tempfile
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, Self

from layerprof.base import native
from layerprof.base.machine import read_available_memory
from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import WorkerSpec
from layerprof.store.notes import Note, Reason
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.sources.stored_replies import StoredReply
from layerprof.toolchain.symbols import CodeAddress

LIBRARY = "libtranslator.so"
REQUIRED_CPU_FLAGS = frozenset(("avx2", "bmi2", "fsgsbase", "xsaveopt"))
# By failure_t of harness/translator/interface.hpp.
UNSUPPORTED_CONSTRUCTS = {
    "unsupported_system": "a system that forbids executable memory or access to the FS base",
    "attach_timeout": "a thread that blocks every signal",
    "unsupported_instruction": "the instruction at address {detail:#x}",
    "unsupported_system_call": "this use of system call {detail}",
    "fault": "an instruction that raises a signal, at address {detail:#x}",
    "child_process": "a call that starts another process",
    "too_many_threads": "more than 64 threads",
    "memory_limit": "a call whose simulation needs more memory than is free",
}

_python_worker_lock = threading.Lock()


class Counts(NamedTuple):
    """counts_t of harness/translator/interface.hpp."""

    instructions: int = 0
    spin_instructions: int = 0
    accesses: int = 0
    l1_misses: int = 0
    l2_misses: int = 0
    l3_misses: int = 0
    conflict: int = 0
    true_sharing: int = 0
    false_sharing: int = 0
    streamed_sharing: int = 0
    branches: int = 0
    branch_misses: int = 0

    @classmethod
    def sum(cls, *terms: "Counts") -> Self:
        return cls(*map(sum, zip(*terms, strict=True)))


@dataclass
class Translation:
    """The counts of one call, summed over its processes."""

    by_thread: defaultdict[int, Counts] = field(default_factory=lambda: defaultdict(Counts))
    by_address: dict[CodeAddress, Counts] = field(default_factory=dict)
    # Simulated time: from the call's start to its end, and summed over the threads' work.
    elapsed_time: int = 0
    busy_time: int = 0
    segments: dict[str, Any] | None = None  # the segment log's reply, if the call marked any

    def add_report(self, report: dict[str, Any]) -> None:
        assert tuple(report["count_names"]) == Counts._fields
        for thread, values in enumerate(report["threads"]):
            self.by_thread[thread] = Counts.sum(self.by_thread[thread], Counts(*values))
        for module, address, values in report["sites"]:
            key, counts = (report["modules"][module], address), Counts(*values)
            previous = self.by_address.get(key)
            self.by_address[key] = Counts.sum(previous, counts) if previous else counts
        self.elapsed_time += report["elapsed_time"]
        self.busy_time += report["busy_time"]
        self.segments = report.get("segments")


@functools.cache
def get_unavailable_reason() -> str | None:
    """Return why the translator cannot be used on this machine, or None if it can."""
    if not (native.get_directory() / LIBRARY).exists():
        return "layerprof was built without the translator, which needs x86-64 and Zydis 4"
    if missing_flags := REQUIRED_CPU_FLAGS - set(Path("/proc/cpuinfo").read_text().split()):
        return f"the translator needs a processor with {', '.join(sorted(missing_flags))}"
    return None


def is_available() -> bool:
    return get_unavailable_reason() is None


def translate_call(executor: Executor, result: PointResult) -> Translation | Note:
    """Count one call, or return why that is impossible. Raises WorkerError."""
    if Capability.CHILD_PROCESS in executor.capabilities:
        return _translate_process_tree(executor, _build_options(executor))
    # A kernel has a worker for each thread of the pool, but only one Python worker may exist.
    is_kernel = Capability.RECOMPILE in executor.capabilities
    with contextlib.nullcontext() if is_kernel else _python_worker_lock:
        return _translate_worker_call(executor, result, is_kernel)


def _build_options(executor: Executor) -> dict[str, Any]:
    # After the deadline the call continues natively, and has the rest of the timeout to finish.
    seconds = executor.pool.instrumented_timeout / 2
    return {
        "cache": executor.plan.cache.to_request(executor.point.bind),
        "max_memory": read_available_memory() // (2 * executor.pool.max_concurrency),
        "deadline": time.monotonic_ns() + int(seconds * 1e9),
    }


def _translate_worker_call(
    executor: Executor, result: PointResult, is_kernel: bool
) -> Translation | Note:
    tolerance = executor.plan.config.tolerance
    arguments = _build_options(executor) | {
        "library": str(native.get_directory() / LIBRARY),
        "warm_up": result.needs_warm_up or result.may_omit_warm_up,
        "check": is_kernel,
        "tolerance": tolerance and tolerance.model_dump(),
        "reference_directory": str(executor.pool.reference_directory),
    }
    entry = _locate_stored_report(executor, arguments) if executor.point.is_builtin else None
    if entry and (report := entry.load()):
        return _combine_reports([report])
    spec = WorkerSpec(instrumented=True, reusable=is_kernel)
    reply = executor.send_request(spec, "translate", arguments)
    if reply["mismatch"]:
        detail = f"the translated call failed its check: {reply['mismatch']}"
        return Reason.PASS_FAILED.make_note(detail=detail)
    report = json.loads(reply["report"]) | {"segments": reply.get("segments")}
    if Capability.LIBRARY_ONLY in executor.capabilities:
        report["sites"] = []
    if entry and not report.get("failure"):
        entry.store(report)
    return _combine_reports([report])


def _locate_stored_report(executor: Executor, arguments: dict[str, Any]) -> StoredReply:
    point = executor.point
    request = point.build_request() | executor.traits.to_arguments() | arguments
    # These can only make a translation fail.
    request |= dict.fromkeys(("max_memory", "deadline", "expected_seconds", "reference_directory"))
    if executor.is_serial and not point.follows_isa:
        # A plain serial variant ignores idle threads, and has no work that only a first call does.
        request |= dict.fromkeys(("threads", "team_size", "warm_up"))
    return StoredReply(executor.plan, "translate", request, executor.plan.config.stack_size)


def _translate_process_tree(executor: Executor, options: dict[str, Any]) -> Translation | Note:
    if executor.point.ranks:
        return Reason.NOT_FOLLOWED.make_note(construct="counting MPI's ranks, which would spin")
    if not executor.traits.thread_rows:
        return Reason.NOT_FOLLOWED.make_note(construct="a program that preloads no library")
    with tempfile.TemporaryDirectory(prefix="layerprof-") as directory:
        options |= {"report_directory": directory, "threads": executor.traits.team_size}
        environment = {"LAYERPROF_TRANSLATOR": json.dumps(options)}
        spec = WorkerSpec(environment=environment, preloaded=(LIBRARY,), instrumented=True)
        executor.run_emulated(spec, {})
        texts = [path.read_text(errors="replace") for path in Path(directory).iterdir()]
    # A process that was killed may have left an incomplete file.
    reports = [json.loads(text) for text in texts if text.endswith("}")]
    translation = _combine_reports(reports)
    process_count = 1 + sum(report["child_process_count"] for report in reports)
    exit_count = sum(report["ending"] == "exit" for report in reports)
    if isinstance(translation, Translation) and exit_count != process_count:
        construct = "a process that is static, clears its environment or does not exit"
        return Reason.NOT_FOLLOWED.make_note(construct=construct)
    return translation


def _combine_reports(reports: list[dict[str, Any]]) -> Translation | Note:
    translation = Translation()
    for report in reports:
        if (failure := report.get("failure")) == "timeout":
            return Reason.TOO_LONG.make_note(verb="simulate")
        if failure:
            construct = UNSUPPORTED_CONSTRUCTS[failure].format(detail=report["failure_detail"])
            return Reason.NOT_FOLLOWED.make_note(construct=construct)
        translation.add_report(report)
    return translation
