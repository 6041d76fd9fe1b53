import os

import pytest

from layerprof.base import machine


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    def make(listing, files):
        for name, text in {"list": listing, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text)
        monkeypatch.setattr(machine, "CGROUP_DIRECTORY", tmp_path)
        monkeypatch.setattr(machine, "CGROUP_LIST", tmp_path / "list")
        monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(8)))

    return make


@pytest.mark.parametrize(
    ("listing", "files", "usable"),
    [
        ("0::/a/b", {"a/b/cpu.max": "max 100000"}, 8),
        ("0::/a/b", {"a/b/cpu.max": "max 100000", "a/cpu.max": "250000 100000"}, 2),
        ("0::/", {"cpu.max": "50000 100000"}, 1),
        ("3:cpu,cpuacct:/x", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
        ("3:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100"}, 8),
    ],
)
def test_a_quota_limits_the_usable_cpus(cgroup, listing, files, usable):
    cgroup(listing, files)
    assert machine.detect_machine().usable_cpus == usable


def test_a_cgroup_limits_the_memory(cgroup):
    cgroup("0::/job", {"job/memory.max": "1048576", "memory.max": "max"})
    assert machine.read_available_memory() == 1048576


def test_every_l3_counts_once(tmp_path, monkeypatch):
    for cpu in range(4):
        for index, size, shared_cpu_list in ((2, "1024K", cpu), (3, "98304K", cpu // 2)):
            (directory := tmp_path / f"cpu{cpu}/cache/index{index}").mkdir(parents=True)
            (directory / "size").write_text(size)
            (directory / "shared_cpu_list").write_text(str(shared_cpu_list))
    monkeypatch.setattr(machine, "CPU_DIRECTORY", tmp_path)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: set(range(4)))
    assert machine.read_total_cache_size() == (4 + 2 * 96) * 2**20
