"""The machine's CPUs, caches and memory, and this process's limits, from /proc and /sys."""

import contextlib
import math
import os
import platform
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from layerprof.base import openmp
from layerprof.base.units import parse_bytes

CPU_DIRECTORY = Path("/sys/devices/system/cpu")
L3_CPU_LIST = "cache/index3/shared_cpu_list"  # in the directory of a CPU
CGROUP_DIRECTORY = Path("/sys/fs/cgroup")
CGROUP_LIST = Path("/proc/self/cgroup")
EFFICIENCY_CPU_LIST = Path("/sys/devices/cpu_atom/cpus")  # exists on Intel's hybrid processors
# A core with less than this fraction of the highest `cpu_capacity` is an efficiency core. Cores of
# one type differ by a few percent, because their maximum clocks do.
MIN_PERFORMANCE_CAPACITY_FRACTION = 0.8


@dataclass(frozen=True)
class Machine:
    """A description of a machine. The field names are keys of `machine` in run.json."""

    node: str
    cpu: str
    system: str
    cpus: int  # number of CPUs in the affinity mask
    usable_cpus: int  # `cpus`, limited by the cgroup's CPU quota
    cores: int  # number of physical cores that the mask's CPUs belong to
    performance_cores: int  # `cores` without the efficiency cores of a hybrid processor
    cores_per_l3: int  # the most of `cores` that share one L3 cache
    memory: int  # bytes
    caches: dict[str, dict[str, int]]  # `size`, `ways` and `line` of "l1", "l2" and "l3"


def get_allowed_cpus() -> set[int]:
    """Return the calling thread's affinity mask, as it was before an OpenMP runtime narrowed it.

    Under OMP_PROC_BIND, a runtime binds the thread that loads it to the first OpenMP place. A mask
    that differs from that place was set by the user, and is returned unchanged.
    """
    mask = os.sched_getaffinity(0)
    bindings = openmp.query_bindings()
    return mask.union(*(b.initial_cpus for b in bindings if b.primary_cpus == mask))


@contextlib.contextmanager
def with_allowed_cpus() -> Iterator[None]:
    """Widen the affinity mask to `get_allowed_cpus()`, so new threads and processes inherit it."""
    mask, allowed_cpus = os.sched_getaffinity(0), get_allowed_cpus()
    with contextlib.ExitStack() as cleanup:
        if allowed_cpus != mask:
            os.sched_setaffinity(0, allowed_cpus)
            cleanup.callback(os.sched_setaffinity, 0, mask)
        yield


def group_cpus_by_core(cpus: Iterable[int]) -> list[list[int]]:
    """Return the logical CPUs of each physical core, in ascending order."""
    cores: dict[object, list[int]] = {}
    for cpu in sorted(cpus):
        siblings = _read_text(CPU_DIRECTORY / f"cpu{cpu}/topology/thread_siblings")
        cores.setdefault(siblings or cpu, []).append(cpu)
    return list(cores.values())


def detect_machine() -> Machine:
    """Describe the machine that this process runs on."""
    cpus = sorted(get_allowed_cpus())
    cores = [siblings[0] for siblings in group_cpus_by_core(cpus)]
    l3_caches = Counter(_read_text(CPU_DIRECTORY / f"cpu{cpu}/{L3_CPU_LIST}") for cpu in cores)
    model = re.search(r"^model name\s*: (.*)", _read_text(Path("/proc/cpuinfo")), re.MULTILINE)
    return Machine(
        node=platform.node(),
        cpu=model[1] if model else platform.machine(),
        system=f"{platform.system()} {platform.release()} {platform.machine()}",
        cpus=len(cpus),
        usable_cpus=max(1, math.floor(min([len(cpus), *read_cpu_quotas()]))),
        cores=len(cores),
        performance_cores=len(_select_performance_cpus(cores)),
        cores_per_l3=max(l3_caches.values()),
        memory=_read_meminfo("MemTotal"),
        caches=_read_caches(cpus[0]),
    )


def read_cpu_quotas() -> Iterator[float]:
    """Yield the CPU quota, in CPUs, of each enclosing cgroup that has one."""
    for directory in _iter_cgroups("cpu"):
        cgroup_v1 = [_read_text(directory / f"cpu.cfs_{name}_us") for name in ("quota", "period")]
        quota, period = _read_text(directory / "cpu.max").split() or cgroup_v1
        if quota.isdigit():
            yield int(quota) / int(period)


def read_free_memory() -> int:
    """Return the bytes that can be allocated before the system or a cgroup is out of memory."""
    free_bytes = [_read_meminfo("MemAvailable")]
    for directory in _iter_cgroups("memory"):
        limit = _read_text(directory / "memory.max")
        limit = limit or _read_text(directory / "memory.limit_in_bytes")
        statistics = _read_text(directory / "memory.stat")
        used = re.findall(r"^(?:anon|total_rss) (\d+)", statistics, re.MULTILINE)
        if limit.isdigit():
            free_bytes.append(int(limit) - sum(map(int, used)))
    return min(free_bytes)


def get_used_memory() -> int:
    """Return the bytes that all processes use together, which bounds any one process tree's."""
    return _read_meminfo("MemTotal") - _read_meminfo("MemAvailable")


def read_available_memory() -> int:
    """Return `read_free_memory()`, limited by this process's address space limit."""
    limits = re.findall(r"Max address space +(\d+)", _read_text(Path("/proc/self/limits")))
    return min([read_free_memory(), *map(int, limits)])


def read_total_cache_size() -> int:
    """Return the bytes in all caches of the allowed CPUs, which may include several L3 caches."""
    sizes = {
        (directory.name, _read_text(directory / "shared_cpu_list")): _read_size(directory / "size")
        for cpu in get_allowed_cpus()
        for directory in CPU_DIRECTORY.glob(f"cpu{cpu}/cache/index*")
    }
    return sum(sizes.values())


def _select_performance_cpus(cpus: list[int]) -> list[int]:
    """Return those of `cpus` that are of the fastest core type among them."""
    ranges = re.findall(r"(\d+)(?:-(\d+))?", _read_text(EFFICIENCY_CPU_LIST))
    efficiency_cpus = {
        cpu for first, last in ranges for cpu in range(int(first), int(last or first) + 1)
    }
    capacities = {
        cpu: int(_read_text(CPU_DIRECTORY / f"cpu{cpu}/cpu_capacity") or 0)
        for cpu in [cpu for cpu in cpus if cpu not in efficiency_cpus] or cpus
    }
    min_capacity = MIN_PERFORMANCE_CAPACITY_FRACTION * max(capacities.values())
    return [cpu for cpu, capacity in capacities.items() if capacity >= min_capacity]


def _iter_cgroups(controller: str) -> Iterator[Path]:
    """Yield this process's cgroup and its ancestors, since any of them may set a limit."""
    for line in _read_text(CGROUP_LIST).splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            group = Path(path.lstrip("/"))
            mount = CGROUP_DIRECTORY / (controller if controllers else "")
            yield from (mount / ancestor for ancestor in (group, *group.parents))


def _read_meminfo(field: str) -> int:
    return int(re.findall(rf"{field}: +(\d+)", _read_text(Path("/proc/meminfo")))[0]) * 1024


def _read_caches(cpu: int) -> dict[str, dict[str, int]]:
    caches = {}
    for directory in sorted(CPU_DIRECTORY.glob(f"cpu{cpu}/cache/index*")):
        names = ("size", "ways_of_associativity", "coherency_line_size")
        size, ways, line = (_read_size(directory / name) for name in names)
        if _read_text(directory / "type") != "Instruction" and size and ways and line:
            level = _read_text(directory / "level")
            caches[f"l{level}"] = {"size": size, "ways": ways, "line": line}
    return caches


def _read_size(path: Path) -> int:
    return parse_bytes(_read_text(path) or "0")


def _read_text(path: Path) -> str:
    """Return the stripped content of `path`, or "" if the kernel or container lacks the file."""
    try:
        return path.read_text().strip()
    except OSError:
        return ""
