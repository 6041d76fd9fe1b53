"""Diagnoses of synthetic sweeps on many CPUs, with SMT, efficiency cores and several L3s."""

import dataclasses
import os
from typing import NamedTuple

import pytest

import layerprof
from layerprof.analysis.explain.causes import CauseKind
from layerprof.analysis.explain.diagnosis import Diagnosis
from layerprof.analysis.explain.scaling import Scaling
from layerprof.base import machine
from layerprof.plan.plan import list_default_thread_counts
from layerprof.store.disturbance import find_disturbed_points

from ...synthetic_results import make_point, write_run
from .queries import select_findings

MAX_SIMULATED_THREADS = 64


class Processor(NamedTuple):
    performance_cores: int
    threads_per_core: int  # of the performance cores
    efficiency_cores: int
    cores_per_l3: int
    reports_capacity: bool = False  # through cpu_capacity, as on Arm, and not through cpu_atom


PROCESSORS = {
    "16_smt": Processor(8, 2, 0, 8),
    "16_hybrid": Processor(4, 2, 8, 12),
    "16_big_little": Processor(12, 1, 4, 16, reports_capacity=True),
    "64_eight_l3": Processor(64, 1, 0, 8),
    "192_smt_twelve_l3": Processor(96, 2, 0, 8),
    "192_no_smt": Processor(192, 1, 0, 192),
}


def detect_mocked_machine(directory, processor):
    """Write the sysfs files of `processor`, and return the machine that is detected from them."""
    sibling_counts = [processor.threads_per_core] * processor.performance_cores
    sibling_counts += [1] * processor.efficiency_cores
    cpu_cores = [core for core, count in enumerate(sibling_counts) for _ in range(count)]
    files = {}
    for cpu, core in enumerate(cpu_cores):
        files[f"cpu{cpu}/topology/thread_siblings"] = f"core {core}"
        files[f"cpu{cpu}/{machine.L3_CPU_LIST}"] = core // processor.cores_per_l3
        if processor.reports_capacity:
            is_fast = core < processor.performance_cores
            files[f"cpu{cpu}/cpu_capacity"] = 1024 - core if is_fast else 400
    if processor.efficiency_cores and not processor.reports_capacity:
        files["atom"] = f"{len(cpu_cores) - processor.efficiency_cores}-{len(cpu_cores) - 1}"
    for name, content in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(f"{content}\n")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(machine, "CPU_DIRECTORY", directory)
        patch.setattr(machine, "EFFICIENCY_CPU_LIST", directory / "atom")
        patch.setattr(machine, "read_cpu_quotas", tuple)
        patch.setattr(os, "sched_getaffinity", lambda _: set(range(len(cpu_cores))))
        return machine.detect_machine()


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    return {
        name: detect_mocked_machine(tmp_path_factory.mktemp(name), processor)
        for name, processor in PROCESSORS.items()
    }


def load_sweep(directory, host, get_times, disturbed_counts=(), sharing_misses=0):
    """Sweep the default thread counts. `get_times(count)` gives each thread's times by column."""
    rows, threads, samples = [], [], []
    for point, count in enumerate(list_default_thread_counts(host)):
        pace = 1.5 if count > host.performance_cores else 5
        times = dict.fromkeys(("serial_time", "barrier_time", "lock_time", "fork_join_time"), 0)
        times |= get_times(count)
        times["work_time"] *= 5 / pace
        seconds = sum(times.values())
        cells = {"core_pace": pace, "cpu_wait": 0.5 * (count in disturbed_counts)}
        rows.append(make_point("a", count, seconds, oversubscribed=False, bind="close", **cells))
        samples.append({"point": point, **cells})
        if count <= MAX_SIMULATED_THREADS:
            misses = sharing_misses * (count > 1) / count
            times |= {"simulated_accesses": 1e9 / count, "simulated_false_sharing": misses}
        row = {"point": point, "regions": 1, "user_time": seconds, **times}
        threads += [row | {"thread": thread} for thread in range(count)]
    tables = {"threads": threads, "samples": samples}
    return layerprof.load(
        write_run(directory, rows, tables=tables, machine=dataclasses.asdict(host))
    )


def list_causes(results):
    causes = [cause for finding in select_findings(results, Diagnosis) for cause in finding.causes]
    return [(cause.cost.kind, cause.row.omp_threads) for cause in causes]


def get_lock_times(count):
    """Locks end the speedup at a few threads, and fork and join dominate in the largest teams."""
    return {"work_time": 1 / count, "lock_time": 0.3 * (count > 1), "fork_join_time": 1e-3 * count}


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_topology_is_detected_and_its_core_counts_are_swept(machines, name):
    host, processor = machines[name], PROCESSORS[name]
    core_count = processor.performance_cores + processor.efficiency_cores
    assert (host.cpus, host.cores) == (int(name.split("_")[0]), core_count)
    assert host.performance_cores == processor.performance_cores
    assert host.cores_per_l3 == processor.cores_per_l3
    assert {1, host.performance_cores, core_count, host.cpus} <= {*list_default_thread_counts(host)}


@pytest.mark.parametrize("name", PROCESSORS)
def test_the_main_cause_is_where_the_speedup_ends(tmp_path, machines, name):
    host = machines[name]
    results = load_sweep(tmp_path, host, get_lock_times, disturbed_counts=[host.cpus])
    kind, thread_count = list_causes(results)[0]
    assert kind is CauseKind.LOCKS
    assert thread_count <= min(32, host.performance_cores)
    (scaling,) = select_findings(results, Scaling)
    assert (scaling.causes[0].kind, scaling.limiting_loss.thread_count) == (kind, thread_count)
    assert host.cpus not in [loss.thread_count for loss in scaling.losses]


def test_a_cause_of_larger_teams_is_listed_last(tmp_path, machines):
    causes = list_causes(load_sweep(tmp_path, machines["192_no_smt"], get_lock_times))
    assert (causes[0][0], causes[-1][0]) == (CauseKind.LOCKS, CauseKind.FORK_JOIN)
    assert causes[-1][1] > causes[0][1]


@pytest.mark.parametrize("name", ["16_smt", "16_hybrid", "16_big_little", "192_smt_twelve_l3"])
def test_slower_cores_are_no_disturbance_and_not_the_main_cause(tmp_path, machines, name):
    host = machines[name]
    results = load_sweep(tmp_path, host, lambda count: {"work_time": 1 / count})
    assert not find_disturbed_points(results)
    (scaling,) = select_findings(results, Scaling)
    assert (scaling.limiting_loss.thread_count, scaling.causes) == (host.performance_cores, [])
    (diagnosis,) = select_findings(results, Diagnosis)
    cost = diagnosis.causes[-1].cost
    assert cost.kind is CauseKind.SHARED_CORES
    assert bool(cost.evidence.performance_core_count) == bool(PROCESSORS[name].efficiency_cores)


def test_sharing_is_named_although_the_largest_teams_have_no_simulation(tmp_path, machines):
    def get_times(count):
        return {"work_time": (3 if count > 1 else 1) / count}

    results = load_sweep(tmp_path, machines["192_no_smt"], get_times, sharing_misses=1e8)
    assert list_causes(results)[0] == (CauseKind.FALSE_SHARING, MAX_SIMULATED_THREADS)
