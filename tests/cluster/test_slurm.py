"""Against a real Slurm: `make test-cluster` starts one with scripts/with-slurm."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import layerprof
from layerprof.sweep.cluster import slurm

from ..waiting import wait_until

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(
        not os.environ.get("LAYERPROF_TEST_SLURM"), reason="run these with `make test-cluster`"
    ),
]

NAME = "é $(touch x) %j 'q'"
POINT_COUNT = 8
CONFIG = f"""
name = "{NAME}"
impl = "nn"
threads = [1, 2]
batch = [1, 2, 3, 4]
counters = "time"
budget = 0.6
precision = 1e-6
model = {{ input = [512], layers = [{{ type = "fc", outputs = 512 }}] }}

[cluster]
partition = "test"
time_limit = 5
jobs = 2
"""


def list_jobs(*options):
    command = ["squeue", "--array", "--noheader", "--format=%i", *options]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()


@pytest.fixture
def directory(tmp_path):
    (tmp_path / "c.toml").write_text(CONFIG)
    yield tmp_path / "out put" / "results" / NAME
    wait_until(lambda: not list_jobs())


@pytest.fixture
def running_sweep(tmp_path, directory):
    process = subprocess.Popen(
        [sys.executable, "-m", "layerprof", "run", "c.toml", "--out", "out put"],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    table = directory / "results.csv"
    wait_until(lambda: table.exists() and table.read_text().count("\n") > 1)
    yield process
    process.kill()


def assert_resumes(cli, directory):
    before = layerprof.load(directory).df.set_index("point")["ET"]
    assert 0 < len(before) < POINT_COUNT
    process = cli("run", "c.toml", "--out", "out put")
    assert process.returncode == 0, process.stderr
    results = layerprof.load(directory)
    assert list(results.df["point"]) == list(range(POINT_COUNT))
    assert list(results.df["ET"][before.index]) == list(before)
    assert set(results.df["node"]) == {"node1"} == set(results.run["nodes"])
    assert results.df["speedup"].notna().all()
    assert (directory / "report.html").exists()


def test_ctrl_c_cancels_the_jobs(running_sweep, cli, directory):
    assert len(list_jobs()) == 2
    running_sweep.send_signal(signal.SIGINT)
    assert running_sweep.wait() == 130
    assert not list_jobs("--states=pending,running")
    assert_resumes(cli, directory)


def test_a_lost_job_costs_only_its_unfinished_points(running_sweep, cli, directory):
    subprocess.run(["scancel", *list_jobs("--states=running")], check=True)
    assert "did not finish" in running_sweep.communicate()[1]
    assert running_sweep.returncode == 1
    assert len(layerprof.load(directory).df) > POINT_COUNT / 2
    assert_resumes(cli, directory)


def test_a_new_command_rejoins_the_jobs_of_a_killed_one(running_sweep, cli, directory):
    job_ids = set(list_jobs("--states=all"))
    running_sweep.kill()
    assert_resumes(cli, directory)
    assert set(list_jobs("--states=all")) <= job_ids


def test_a_kernel_is_copied_for_its_job(tmp_path, monkeypatch):
    kernel = shutil.copy(Path(__file__).parents[1] / "sweep" / "sources" / "pages.cpp", tmp_path)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    submit = slurm.submit_array

    def submit_without_the_originals(*arguments):
        shutil.rmtree(tmp_path / "cache")
        Path(kernel).unlink()
        return submit(*arguments)

    monkeypatch.setattr(slurm, "submit_array", submit_without_the_originals)
    cluster = {"exclusive": False}
    df = layerprof.run(kernels=kernel, threads=2, budget=0.01, cluster=cluster, out=tmp_path).df
    assert list(df["status"]) == ["ok"]
    assert df["TIC"][0] > 0


def test_a_partition_that_does_not_exist_is_bad_input(cli, tmp_path, directory):
    (tmp_path / "c.toml").write_text(CONFIG.replace('"test"', '"gpu"'))
    process = cli("run", "c.toml")
    assert (process.returncode, "partition" in process.stderr) == (2, True)
