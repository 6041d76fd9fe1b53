"""What `layerprof doctor` prints."""

import errno
import os
import platform
import shutil
from collections.abc import Iterator
from pathlib import Path

from layerprof.base import native
from layerprof.base.errors import LayerprofError
from layerprof.base.machine import detect_machine
from layerprof.base.units import format_bytes
from layerprof.store.notes import Reason
from layerprof.sweep.hardware import EVENT_COLUMNS, PAPI_LIBRARY, Hardware, probe_hardware
from layerprof.sweep.sources import translator, valgrind
from layerprof.toolchain.cuda import find_nvcc
from layerprof.worker.catalog import get_builtin_catalog
from layerprof.worker.process import OPENMP_PREFIXES, Reply, Worker
from layerprof.worker.sampler import METHOD_VARIABLE, SamplerError, sample_command

PARANOID_FILE = Path("/proc/sys/kernel/perf_event_paranoid")


def diagnose_machine() -> str:
    """Describe the machine, where each number would come from, and how to get better sources."""
    hardware, sampling = probe_hardware([]), _probe_sampling()
    sections = {
        "Machine": _describe_machine(),
        "Where numbers come from": _describe_sources(hardware, sampling),
        "Why not from hardware": _describe_faults(hardware),
        "Remedies": _list_remedies(hardware, sampling),
        "CUDA, which only .cu files need": _describe_cuda(),
    }
    texts = {title: "".join(f"\n  {line}" for line in lines) for title, lines in sections.items()}
    return "\n\n".join(title + text for title, text in texts.items() if text)


def _describe_machine() -> Iterator[str]:
    machine = detect_machine()
    with Worker() as worker:
        hertz = float(worker.send_request("clock")["hz"])
    yield f"{machine.cpu} at {hertz / 1e9:.2f} GHz (measured), {machine.system}"
    is_limited = machine.usable_cpus < machine.cpus
    quota = f"; the cgroup's quota allows {machine.usable_cpus}" if is_limited else ""
    yield f"{machine.cpus} CPUs on {machine.cores} cores{quota}; {format_bytes(machine.memory)}"
    caches = (
        f"{level.upper()} {format_bytes(cache['size'])} {cache['ways']}-way"
        for level, cache in machine.caches.items()
    )
    yield ", ".join(caches) or "The system describes no caches: set [cache] in configs"
    isas = ", ".join(get_builtin_catalog().isas)
    yield f"isa: {isas}; built with {native.read_build_info()['compiler']}"
    if ignored := [name for name in os.environ if name.startswith(OPENMP_PREFIXES)]:
        yield f"Sweeps ignore {', '.join(ignored)}: the config decides"


def _describe_sources(hardware: Hardware, sampling: Reply) -> Iterator[str]:
    yield f"{'ET':<14}measured"
    fallbacks = {
        "IC": "translated: exact for each thread, in any machine code",
        "misses": "simulated: the translated code, with a cache model for each thread",
        "cycles": "estimated: user CPU time × the measured clock",
    }
    branches = "translated, with simulated mispredictions"
    if reason := translator.get_unavailable_reason():
        note = valgrind.get_unavailable_note()
        fallbacks["IC"] = f"missing: {note.text}" if note else "valgrind: exact for each thread"
        fallbacks["misses"] = "simulated: a kernel's source, with a cache model for each thread"
        branches = f"missing: {reason}"
    for event, column in EVENT_COLUMNS.items():
        yield f"{column:<14}{hardware.get_source(event) or fallbacks.get(column, 'missing')}"
    yield f"{'branches':<14}{branches}"
    yield f"{'stacks':<14}{_describe_sampling(sampling)}"


def _describe_faults(hardware: Hardware) -> Iterator[str]:
    """Yield one line for each fault, with the events that share it."""
    events: dict[tuple[str, str], list[str]] = {}
    for event, faults in hardware.faults.items():
        for source, fault in faults.items():
            events.setdefault((source, fault.text.replace(event, "it")), []).append(event)
    for (source, reason), names in events.items():
        label = "every event" if len(names) == len(EVENT_COLUMNS) else ", ".join(names)
        yield f"{source}, {label}: {reason}"


def _list_remedies(hardware: Hardware, sampling: Reply) -> Iterator[str]:
    if not hardware.groups:
        paranoid = int(PARANOID_FILE.read_text()) if PARANOID_FILE.exists() else 0
        error_number = hardware.faults["PAPI_TOT_INS"]["perf_event"].errno
        if error_number == errno.EBUSY:
            yield "Another program holds the counters, such as a profiler or a monitor: stop it."
        elif error_number == errno.ENOSYS:
            yield "This kernel or sandbox has no perf_event_open; counters need one that has."
        elif error_number not in (errno.EACCES, errno.EPERM):
            yield (
                "This machine has no hardware counters, as is usual in a virtual machine. For "
                "them, use bare metal, turn on the VM's virtual PMU, or sweep on a [cluster]."
            )
        elif paranoid > 2:
            yield f"perf_event_paranoid is {paranoid}: `sudo sysctl kernel.perf_event_paranoid=2`"
        else:
            yield "A container's profile forbids counting: start it with `--cap-add PERFMON`."
    if not (native.get_directory() / PAPI_LIBRARY).exists():
        yield "For PAPI and its events, install libpapi-dev, then install layerprof again."
    if not translator.is_available():
        if platform.machine() == "x86_64":
            yield "For the translator, install libzydis-dev, then install layerprof again."
        if valgrind.get_unavailable_note() and not hardware.get_source("PAPI_TOT_INS"):
            yield "For instruction counts, install valgrind, then install layerprof again."
    if not shutil.which(os.environ.get("CXX", "g++")):
        yield "For your own kernels, install g++."
    if not shutil.which("objdump"):
        yield "For the machine code of hot loops, install binutils."
    yield from _list_sampling_remedies(sampling)


def _probe_sampling() -> Reply:
    """Return the sampler's report on a trivial command, or one that has only an `error`."""
    try:
        return sample_command(["true"])
    except SamplerError as error:
        return {"error": str(error)}


def _describe_sampling(report: Reply) -> str:
    if "error" in report:
        return f"missing: {report['error']}"
    if report["method"] == "ptrace":
        return "sampled with ptrace, which slows system calls in the sampled run"
    return "sampled with perf_event" + ("" if report["covers_kernel"] else ", except in the kernel")


def _list_sampling_remedies(report: Reply) -> Iterator[str]:
    if report.get("method") == "perf_event" and report["covers_kernel"]:
        return
    if method := os.environ.get(METHOD_VARIABLE):
        yield f"{METHOD_VARIABLE} is {method}; without it, the best permitted method is used."
    else:
        yield (
            "For complete samples at the lowest cost: `sudo sysctl kernel.perf_event_paranoid=1`, "
            "or `--cap-add PERFMON` for a container."
        )


def _describe_cuda() -> Iterator[str]:
    if not (nvcc := find_nvcc()):
        yield Reason.NO_NVCC.make_note().text
        return
    yield f"nvcc {nvcc.version} at {nvcc.path}"
    try:
        device = nvcc.device
    except LayerprofError as error:
        yield f"nvcc does not work: {error}"
        return
    if isinstance(device, str):
        yield Reason.NO_DEVICE.make_note(detail=device).text
    else:
        yield f"{device.name}, {device.architecture}, L2 {format_bytes(device.cache_bytes)}"
