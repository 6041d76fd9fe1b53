"""Under OMP_PROC_BIND, loading an OpenMP runtime narrows the thread's mask."""

import json
import os
import subprocess
import sys

import pytest

CPUS = sorted(os.sched_getaffinity(0))
pytestmark = [pytest.mark.slow, pytest.mark.skipif(len(CPUS) < 2, reason="needs two CPUs")]

LOAD = "ctypes.CDLL('libgomp.so.1')"
REPORT = """
from layerprof.base import machine
show = "import os; print(list(os.sched_getaffinity(0)))"
before = os.sched_getaffinity(0)
with machine.with_allowed_cpus():
    child = subprocess.check_output([sys.executable, "-c", show])
assert os.sched_getaffinity(0) == before
print(json.dumps([machine.detect_machine().cpus, sorted(json.loads(child))]))
"""


@pytest.mark.parametrize(
    ("code", "omp_places", "expected"),
    [
        ("from layerprof import nn", "cores", CPUS),
        (f"{LOAD}; import layerprof", "threads", CPUS),
        (f"import layerprof; {LOAD}", "threads(1)", CPUS),
        (f"os.sched_setaffinity(0, {CPUS[:1]}); {LOAD}", "threads", CPUS[:1]),
        (f"{LOAD}; os.sched_setaffinity(0, {CPUS[-1:]})", "threads", CPUS[-1:]),
    ],
)
def test_only_the_user_narrows_the_cpus(code, omp_places, expected):
    script = f"import ctypes, json, os, subprocess, sys\n{code}\n{REPORT}"
    environment = os.environ | {"OMP_PROC_BIND": "close", "OMP_PLACES": omp_places}
    stdout = subprocess.check_output([sys.executable, "-c", script], env=environment)
    assert json.loads(stdout) == [len(expected), expected]
