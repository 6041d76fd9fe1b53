"""A kernel that misbehaves fails its own point, and no other."""

from pathlib import Path

import pytest

from layerprof.store.notes import Reason

from ...point_tables import get_reasons
from ...toolchain.kernel_sources import find_line_number

pytestmark = pytest.mark.slow
FAULTS_FILE = Path(__file__).with_name("faults.cpp")
OVERRUN_LOCATION = f"faults.cpp:{find_line_number(FAULTS_FILE, 'grads_out.size()] = 1')}"
# Each variant's status, and details that its note must have.
EXPECTED_RESULTS = {
    "first": ("ok",),
    "crashes": ("crashed", "SIGSEGV"),
    "crashes_later": ("crashed", "while it was timed", "SIGABRT"),
    "exits": ("crashed", "exited with status 0", "last output"),
    "throws": ("crashed", "exception message"),
    "prints": ("ok",),
    "reads_stdin": ("ok",),
    "wrong_element": ("wrong", "grads_out[1][2] is"),
    "overruns": ("wrong", "past the end of grads_out", OVERRUN_LOCATION),
    "underruns": ("wrong", "before the start of grads_out"),
    "corrupts_heap": ("wrong", "past the end of grads_out"),
    "writes_input": ("wrong", "weights, which it should only read"),
    "races": ("wrong", "race on grads_out"),
    "last": ("ok",),
    "baseline": ("ok",),
}


def test_each_fault_is_reported_at_its_own_point(points, capfd):
    rows = points(kernels=FAULTS_FILE, impl=list(EXPECTED_RESULTS), threads=2, races=True)
    assert {row["impl"] for row in rows} == EXPECTED_RESULTS.keys()
    for row in rows:
        status, *details = EXPECTED_RESULTS[row["impl"]]
        assert row["status"] == status, (row["impl"], row["note"])
        assert all(detail in row["note"] for detail in details), row["note"]
        assert ("ET" in row) == (status == "ok")
    assert capfd.readouterr().out == ""


def test_a_kernel_that_hangs_is_terminated(measure):
    keys = {"impl": ["hangs", "last"], "timeout": 2, "counters": "time", "races": False}
    hung, last = measure(kernels=FAULTS_FILE, **keys)
    assert (hung["results"][0]["status"], last["results"][0]["status"]) == ("timeout", "ok")
    assert get_reasons(hung) == [Reason.TIMEOUT]
    assert "2 s" in hung["results"][0]["note"]
