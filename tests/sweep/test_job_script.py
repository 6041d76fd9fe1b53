"""The job script that Slurm gets, through a stub sbatch that only copies it."""

import os

import pytest

from layerprof.sweep.cluster import slurm


@pytest.mark.parametrize("exclusive", [True, False])
def test_a_job_gets_whole_cores_and_sends_no_wckey(plan, tmp_path, monkeypatch, exclusive):
    for name in ("sbatch", "srun"):
        (tmp_path / name).write_text('#!/bin/sh\ncp "$1" "$0.script"\necho Submitted batch job 7\n')
        (tmp_path / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    sweep_plan = plan(threads=[1, 4], counters="time", cluster={"exclusive": exclusive})
    assert slurm.submit_array([sweep_plan], [tmp_path / "spool"], None) == "7"
    script = (tmp_path / "sbatch.script").read_text()
    assert "--wckey" not in script
    for option in ("--cpus-per-task=4", "--threads-per-core=1"):
        assert (option in script) != exclusive
