"""Real sweeps under signals, a full disk and a second run. test_driver.py covers the logic."""

import resource
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import layerprof
from layerprof.base.locks import lock_cpus

from ..waiting import wait_until

pytestmark = pytest.mark.slow

POINT_COUNT = 4
# Each batch is a problem that is large enough to be timed, and so stored, as a block of its own.
CONFIG = f"""
impl = "baseline"
threads = 1
batch = {list(range(1, POINT_COUNT + 1))}
counters = "time"
budget = 0.2
precision = 1e-6
model = {{ input = [512], layers = [{{ type = "fc", outputs = 512 }}] }}
"""


@pytest.fixture
def start_sweep(tmp_path):
    (tmp_path / "s.toml").write_text(CONFIG)
    processes = []

    def start_process(**options):
        command = [sys.executable, "-m", "layerprof", "run", "s.toml"]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, cwd=tmp_path, **pipes, **options))
        return processes[-1]

    yield start_process
    for process in processes:
        process.kill()


@pytest.fixture
def directory(tmp_path):
    return tmp_path / "results" / "s"


def has_stored_point(directory):
    table = directory / "results.csv"
    return table.exists() and table.read_text().count("\n") > 1


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
    except OSError:
        return False


def assert_resumes(start_sweep, directory):
    before = layerprof.load(directory).df
    assert 0 < len(before) < POINT_COUNT
    process = start_sweep()
    assert "Resuming" in process.communicate()[1]
    after = layerprof.load(directory)
    assert (process.returncode, list(after.df["point"])) == (0, list(range(POINT_COUNT)))
    assert list(after.df["ET"][: len(before)]) == list(before["ET"])
    assert list(after.threads["point"]) == list(range(POINT_COUNT))
    assert after.run["finished"]
    assert not (directory / "history").exists()


@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_leaves_no_worker_and_resumes(start_sweep, directory, signal_number):
    process = start_sweep(preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    wait_until(lambda: has_stored_point(directory))
    children = Path(f"/proc/{process.pid}/task/{process.pid}/children")
    worker_pids = wait_until(lambda: children.read_text().split())
    process.send_signal(signal_number)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode in (130, -signal.SIGKILL)
    wait_until(lambda: not any(map(is_running, worker_pids)))
    assert_resumes(start_sweep, directory)


def test_a_full_disk_keeps_the_finished_points(start_sweep, directory):
    process = start_sweep()
    wait_until(lambda: has_stored_point(directory))
    max_bytes = (directory / "samples.csv").stat().st_size + 30  # writes now stop in mid-line
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (max_bytes, max_bytes))
    stderr = process.communicate()[1]
    assert (process.returncode, "Traceback" in stderr) == (1, False)
    assert "finished points are kept" in stderr
    assert_resumes(start_sweep, directory)


def test_two_runs_are_serialized_and_both_are_stored(start_sweep, directory):
    processes = [start_sweep(), start_sweep()]
    stderr = "".join(process.communicate()[1] for process in processes)
    assert [process.returncode for process in processes] == [0, 0]
    assert "Another layerprof run" in stderr
    first, second = map(layerprof.load, (*(directory / "history").iterdir(), directory))
    assert len(first.df) == len(second.df) == POINT_COUNT
    assert first.samples["at"].max() < second.samples["at"].min()


def test_a_run_waits_while_another_holds_the_cpu_lock(start_sweep, directory):
    with lock_cpus():
        process = start_sweep()
        assert "using this machine" in process.stderr.readline()
        assert not (directory / "results.csv").exists()
    wait_until(lambda: has_stored_point(directory))
