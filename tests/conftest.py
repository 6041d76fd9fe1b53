"""Fixtures that tests of several packages share."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from layerprof.base.progress import Progress
from layerprof.config.sweep import load_sweep
from layerprof.plan.notebook_kernels import KERNELS
from layerprof.plan.plan import make_plan
from layerprof.sweep.hardware import find_hardware
from layerprof.sweep.pipeline import measure_points
from layerprof.sweep.sources import translator

from .fake_executor import install_fake_executor

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

SMALL_CONFIG = {
    "model": {"input": [256], "layers": [{"type": "fc", "outputs": 64}]},
    "impl": "baseline",
    "threads": 1,
    "budget": 0.01,
}


class Cells(dict):
    """A row's non-empty cells. An empty cell reads as None."""

    def __missing__(self, column):
        return None


@pytest.fixture(scope="session", autouse=True)
def _isolate_lock_and_cache(tmp_path_factory):
    """Test processes need not wait for each other, and they share compiled kernels."""
    base_directory = tmp_path_factory.getbasetemp()
    if "PYTEST_XDIST_WORKER" in os.environ:
        base_directory = base_directory.parent
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("LAYERPROF_LOCK_GROUP", f"test{os.getpid()}")
        patch.setenv("XDG_CACHE_HOME", str(base_directory / "cache"))
        yield


@pytest.fixture
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def fake_machine(monkeypatch):
    """Make `workload = "fake"` a valid subject, and return the FakeMachine that it runs on."""
    return install_fake_executor(monkeypatch)


@pytest.fixture
def without_translator(monkeypatch):
    """Count as on a machine without the translator: with Valgrind and the tracer."""
    monkeypatch.setattr(translator, "get_unavailable_reason", lambda: "the test disables it")


@pytest.fixture
def with_translator():
    """Skip the test on a machine without the translator."""
    if reason := translator.get_unavailable_reason():
        pytest.skip(reason)


@pytest.fixture(scope="session")
def _fake_counters_library(tmp_path_factory):
    library = tmp_path_factory.mktemp("shim") / "fake_counters.so"
    source = Path(__file__).parent / "shim" / "fake_counters.cpp"
    subprocess.run(["g++", "-std=c++23", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.fixture
def fake_counters(_fake_counters_library, monkeypatch):
    """Return a function that gives later processes the counters of shim/fake_counters.cpp."""

    def install_counters(source="papi", mode="count", slots=None):
        monkeypatch.setenv("LD_PRELOAD", str(_fake_counters_library))
        monkeypatch.setenv("FAKE_COUNTERS", mode)
        # PAPI is told that this is a processor that it knows, or one that does not exist.
        monkeypatch.setenv("LIBPFM_FORCE_PMU", "skl" if source == "papi" else "none")
        if slots:
            monkeypatch.setenv("FAKE_COUNTER_SLOTS", str(slots))

    return install_counters


@pytest.fixture
def cli(tmp_path):
    """Return a function that runs `layerprof ARGUMENTS` in `tmp_path`."""

    def run_command(*arguments, **options):
        command = [sys.executable, "-m", "layerprof", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run_command


@pytest.fixture
def plan():
    """Return a function that plans SMALL_CONFIG with further keys. None removes a key."""

    def build_plan(**keys):
        table = {key: value for key, value in (SMALL_CONFIG | keys).items() if value is not None}
        return make_plan(*load_sweep(table), KERNELS)

    return build_plan


@pytest.fixture
def measure(plan):
    """Return a function that measures `plan(**keys)` without storing or drawing anything.

    The function returns, for each point, its rows by the name of their table.
    """

    def measure_plan(**keys):
        sweep_plan = plan(**keys)
        hardware = find_hardware(sweep_plan.config.counters, sweep_plan.config.events)
        with Progress(len(sweep_plan.points), visible=False) as progress:
            results = list(measure_points(sweep_plan, sweep_plan.points, hardware, progress))
        results.sort(key=lambda result: result.point.number)
        return [
            {
                table: list(map(Cells, rows)) if isinstance(rows, list) else rows
                for table, rows in result.to_record().to_dict().items()
            }
            for result in results
            if result.is_final
        ]

    return measure_plan


@pytest.fixture
def points(measure):
    """Like `measure`, but only the rows of results.csv. Counts and races are off by default."""

    def measure_rows(**keys):
        keys = {"counters": "time", "races": False} | keys
        return [tables["results"][0] for tables in measure(**keys)]

    return measure_rows
