import os
import threading
import time

import pytest

from layerprof.render.graphs.parallel import map_in_processes


@pytest.fixture(autouse=True)
def _three_cpus_and_one_thread(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1, 2})
    monkeypatch.setattr(threading, "active_count", lambda: 1)


def pair_with_pid(item):
    time.sleep(0.05)  # keeps one child from processing every item
    return item, os.getpid()


def compute_inverse(item):
    return 1 / item


def test_results_keep_their_order_and_all_children_are_reaped():
    results = map_in_processes(pair_with_pid, range(7))
    assert [item for item, _ in results] == list(range(7))
    children = {pid for _, pid in results} - {os.getpid()}
    assert len(children) >= 2
    for pid in children:
        with pytest.raises(ChildProcessError):
            os.waitpid(pid, os.WNOHANG)


def test_a_childs_error_is_raised_in_the_parent():
    with pytest.raises(ZeroDivisionError):
        map_in_processes(compute_inverse, [1, 0, 2])


def test_a_process_with_threads_does_not_fork(monkeypatch):
    monkeypatch.setattr(threading, "active_count", lambda: 2)
    assert map_in_processes(lambda _: os.getpid(), range(3)) == [os.getpid()] * 3
