"""A Python call is compared with the first one, and every timed call repeats its work."""

import functools
import io
import itertools
import os
import random
import sys
import threading
import time
from pathlib import Path

import pytest

from layerprof.store.notes import Reason
from layerprof.sweep.timing import PointTimer

from ..point_tables import get_reasons

pytestmark = pytest.mark.slow

WORK_SECONDS = 0.002


@pytest.fixture
def measure_calls(measure, monkeypatch):
    """Return a function that times one round of `callables`, and returns their tables by name."""
    monkeypatch.setattr(PointTimer, "is_finished", lambda timer: True)

    def measure_callables(callables, **keys):
        points = measure(model=None, impl=None, counters="time", callables=callables, **keys)
        return {tables["results"][0]["impl"]: tables for tables in points}

    return measure_callables


def get_outcomes(points):
    rows = {name: tables["results"][0] for name, tables in points.items()}
    return {name: (row["status"], row["result_check"]) for name, row in rows.items()}


def assert_work_is_timed(points):
    for name, tables in points.items():
        (row,) = tables["results"]
        assert row["status"] == "ok", (name, row["note"])
        assert tables["samples"][0]["ET_min"] > 0.9 * WORK_SECONDS, name


def test_results_and_changed_data_are_compared_with_the_first_callable(measure_calls):
    points = measure_calls(
        {
            "first": lambda items: sorted(items),
            "in_place": lambda items: items.sort(),
            "reversed": lambda items: items.sort(reverse=True),
            "nothing": lambda items: None,
            "other": lambda items: len(items),
        },
        setup=lambda: {"items": [random.random() for _ in range(20)]},
        unchecked="other",
    )
    assert get_outcomes(points) == {
        "first": ("ok", "passed"),
        "in_place": ("ok", "passed"),
        "reversed": ("wrong", "failed"),
        "nothing": ("wrong", "failed"),
        "other": ("ok", "nothing to check"),
    }
    assert "compared with first, items[" in points["reversed"]["results"][0]["note"]


def test_a_random_reference_checks_nothing(measure_calls):
    points = measure_calls({"random": lambda: random.random(), "constant": lambda: 0.5})
    assert set(get_outcomes(points).values()) == {("ok", "nothing to check")}


def test_lazy_work_is_timed_and_checked(measure_calls):
    def generate():
        time.sleep(WORK_SECONDS)
        yield 1

    async def compute():
        return list(generate())

    points = measure_calls({"generator": generate, "coroutine": compute})
    assert_work_is_timed(points)
    assert set(get_outcomes(points).values()) == {("ok", "passed")}


def test_state_in_a_stream_an_attribute_or_a_cache_is_reset(measure_calls):
    def compute_total(items):
        time.sleep(WORK_SECONDS)
        return sum(items)

    class Solver:
        total = None

        def solve(self, items):
            self.total = self.total or compute_total(items)
            return self.total

    @functools.cache
    def count_down(n):
        return count_down(n - 1) if n else compute_total([1, 2, 3])

    points = measure_calls(
        {
            "iterator": lambda iterator: sum(compute_total([item]) for item in iterator),
            "stream": lambda stream: sum(compute_total([item]) for item in stream.read(1)),
            "attribute": lambda solver, items: solver.solve(items),
            "cache": lambda: count_down(2),
        },
        setup=lambda: {
            "iterator": iter([6]),
            "stream": io.BytesIO(bytes([6, 6])),
            "solver": Solver(),
            "items": [1, 2, 3],
        },
    )
    assert_work_is_timed(points)
    assert set(get_outcomes(points).values()) == {("ok", "passed")}
    assert all(Reason.REBUILT_CALL in get_reasons(tables) for tables in points.values())


def test_one_time_set_up_is_not_repeated(measure_calls):
    set_up_seconds, call_numbers = 0.1, itertools.count()

    def compute_total(items):
        time.sleep(set_up_seconds * (next(call_numbers) < 3))
        return sum(items)

    (tables,) = measure_calls({"f": compute_total}, setup=lambda: {"items": [1, 2, 4]}).values()
    assert Reason.REBUILT_CALL not in get_reasons(tables)
    assert tables["samples"][0]["ET_min"] < set_up_seconds


def test_work_that_cannot_be_repeated_or_awaited_is_refused(measure_calls, tmp_path):
    checkpoint = str(tmp_path / "checkpoint")

    def use_hidden_cache(items):
        if not hasattr(sys, key := f"cache_{items}"):
            setattr(sys, key, time.sleep(10 * WORK_SECONDS))

    def use_checkpoint():
        if not os.access(checkpoint, os.F_OK):
            time.sleep(0.5)
            Path(checkpoint).touch()

    def start_thread():
        threading.Thread(target=lambda: any(False for _ in itertools.count()), daemon=True).start()

    points = measure_calls(
        {"cache": use_hidden_cache, "checkpoint": use_checkpoint, "thread": start_thread},
        setup=lambda: {"items": list(range(50))},
    )
    assert {name: get_reasons(tables) for name, tables in points.items()} == {
        "cache": [Reason.CACHED_WORK],
        "checkpoint": [Reason.SAVED_WORK],
        "thread": [Reason.UNFINISHED_WORK],
    }
    assert set(get_outcomes(points).values()) == {("refused", None)}
