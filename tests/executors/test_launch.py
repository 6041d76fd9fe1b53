"""The CPUs that a worker is confined to."""

import os

import pytest

from layerprof.executors.launch import select_cpus_near_caller


@pytest.mark.parametrize(("cpu_count", "expected"), [(1, [2]), (3, [2, 3, 0])])
def test_a_counting_worker_starts_at_its_threads_cpu(monkeypatch, cpu_count, expected):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {2})
    assert select_cpus_near_caller(cpu_count, [[0, 2], [1, 3]]) == expected
