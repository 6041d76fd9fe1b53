"""The stacks that sweeps store."""

import subprocess
import sys
import zlib
from pathlib import Path

import pytest

import layerprof
from layerprof.store.profile import HARNESS_LIBRARIES
from layerprof.store.stacks import compute_inclusive_times, decode_stacks
from layerprof.worker.sampler import METHOD_VARIABLE

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]

PLUGIN = """
void increment(int* values) {
#pragma omp parallel for
  for (int index = 0; index < 8; ++index) ++values[index];
}
"""
HOST = """
import _ctypes, ctypes
for name in ("first", "second"):
    plugin = ctypes.CDLL(f"./{name}.so")
    plugin.increment((ctypes.c_int * 8)())
    _ctypes.dlclose(plugin._handle)
"""


@pytest.fixture(autouse=True)
def _disable_counting(monkeypatch):
    monkeypatch.setattr("layerprof.sweep.sources.Instructions.is_enabled", lambda _: False)


@pytest.mark.parametrize("method", ["auto", "ptrace"])
def test_a_kernels_stacks_begin_in_its_own_code(measure, monkeypatch, method):
    monkeypatch.setenv(METHOD_VARIABLE, method)
    (tables,) = measure(threads=1, budget=0.2, counters="auto", races=False)
    (row,), stacks = tables["results"], decode_stacks(tables["stacks"])
    assert method in ("auto", row["sample_method"]) and row["sample_coverage"] > 0.5
    libraries = {frame.library for stack in stacks for frame in stack.frames}
    assert not any(library.startswith(HARNESS_LIBRARIES) for library in libraries)
    assert max(stacks, key=lambda stack: stack.seconds).frames[0].library == "liblayerprof.so"
    line_time = sum(line["time"] or 0 for line in tables["lines"])
    assert line_time == pytest.approx(sum(stack.seconds for stack in stacks if stack.is_on_cpu))


def test_a_point_that_cannot_be_sampled_keeps_its_time(sweep, monkeypatch):
    monkeypatch.setenv(METHOD_VARIABLE, "guessing")
    (tables,) = sweep("true")
    assert tables["results"][0]["ET"] and "stacks" not in tables
    assert "unknown sampling method guessing" in tables["results"][0]["note"]


def test_samples_with_low_coverage_are_withheld(sweep, phases, monkeypatch):
    for name in ("INTERVAL", "SHORT_RUN_INTERVAL", "MIN_RETRY_INTERVAL"):
        monkeypatch.setattr(f"layerprof.sweep.sources.coverage.{name}", 50)
    (tables,) = sweep([phases, 1_000_000])
    assert tables["results"][0]["sample_coverage"] < 0.8
    assert "low_coverage" in {note["reason"] for note in tables["notes"]}
    assert "stacks" not in tables and not tables["loops"]
    assert all(line["time"] is None for line in tables["lines"])


def test_stacks_are_stored_reported_and_moved_to_history(phases, short_sampling):
    Path("launch.sh").write_text(f"#!/bin/sh\nexport LD_LIBRARY_PATH=lib\nexec {phases} 2000000\n")
    Path("launch.sh").chmod(0o700)
    keys = {"commands": {"phases": "./launch.sh"}, "threads": 1, "budget": 0.01, "progress": False}
    results = layerprof.run(**keys)
    times = compute_inclusive_times(results.read_stacks(0))
    assert times["main"] >= times["spin"] > 0.8 * max(times.values())
    assert len(results.regions) == 3
    assert ";main;phases;" in (results.directory / "stacks" / "point-0.folded").read_text()
    assert ">spin</button>" in (results.directory / "report.html").read_text()
    layerprof.run(**keys, counters="time")
    assert not (results.directory / "stacks").exists()
    assert len(list(results.directory.glob("history/*/stacks/point-0.*"))) == 2


def test_the_regions_of_unloaded_plugins_are_told_apart(sweep):
    Path("host.py").write_text("import ctypes; ctypes.CDLL('libgomp.so.1')" + HOST)
    for name in ("first", "second"):
        Path(f"{name}.c").write_text(PLUGIN)
        options = ["-g", "-fopenmp", "-shared", "-fPIC", f"{name}.c", "-o", f"{name}.so"]
        subprocess.run(["gcc", *options], check=True)
    (tables,) = sweep([sys.executable, "-S", "host.py"], counters="time")
    assert {Path(region["file"]).name for region in tables["regions"]} == {"first.c", "second.c"}


def test_a_python_calls_stacks_reach_its_native_code(measure):
    data = bytes(range(256)) * 2000
    callables = {"compress": lambda: len(zlib.compress(data))}
    (tables,) = measure(model=None, impl=None, callables=callables, counters="auto")
    frames = max(decode_stacks(tables["stacks"]), key=lambda stack: stack.seconds).frames
    assert "deflate" in {frame.function for frame in frames}
    assert "Py_BytesMain" not in {frame.function for frame in frames}
