"""Storing and resuming a sweep, on the fake executor."""

import errno
import json
import re
import sys

import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import layerprof
from layerprof.api.sweep import SweepStrategy
from layerprof.base.errors import LayerprofError
from layerprof.executors.capability import Capability
from layerprof.render.graphs import Graph, replace_graphs
from layerprof.store.redaction import Redactor
from layerprof.store.rows import ResultRow, SampleRow
from layerprof.store.writer import RunWriter
from layerprof.sweep import scheduler
from layerprof.sweep.cluster import slurm
from layerprof.sweep.cluster.job import run_job
from layerprof.sweep.metadata import describe_run
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage

from ..fake_executor import FAKE_CONFIG

CONFIG = FAKE_CONFIG | {"params": {"size": [1, 2, 3]}}


@pytest.fixture
def run_sweep(fake_machine, tmp_path, monkeypatch):
    """Return a function that runs CONFIG with further keys, but draws no graphs."""
    monkeypatch.setattr(SweepStrategy, "publish", lambda _, writer: writer.directory)

    def run(**keys):
        keys = CONFIG | {"out": tmp_path, "progress": False, "graphs": False} | keys
        return layerprof.load(layerprof.run(**keys))

    return run


@pytest.fixture
def results_directory(tmp_path):
    return tmp_path / "results" / "fake"


def interrupt_sweep(run_sweep, machine, error=KeyboardInterrupt, expected_type=KeyboardInterrupt):
    """Run a sweep that raises `error` in point 2, and return the exception that the caller gets."""

    def time_call(executor):
        if executor.point.number == 2:
            raise error
        return 1e-3

    machine.time_call = time_call
    with pytest.raises(expected_type) as exception_info:
        run_sweep()
    machine.time_call = lambda executor: 2e-3
    machine.rounds.clear()
    return exception_info.value


@pytest.mark.slow
def test_a_new_subject_gets_tables_graphs_and_a_report(fake_machine, tmp_path, results_directory):
    fake_machine.time_call = lambda executor: 1e-3 / executor.point.threads
    results = layerprof.run(FAKE_CONFIG, threads=[1, 2], out=tmp_path, progress=False)
    assert list(results.df["subject"]) == ["fake", "fake"]
    assert list(results.df["speedup"]) == pytest.approx([1, 2])
    assert (results_directory / "report.html").exists()
    assert list((tmp_path / "plots" / "fake").glob("*.png"))


def test_a_wrong_point_is_stored_without_a_time(run_sweep, fake_machine):
    fake_machine.is_correct = lambda executor: executor.point.number != 1
    results = run_sweep()
    assert list(results.df["status"]) == ["ok", "wrong", "ok"]
    assert list(results.df["ET"].notna()) == [True, False, True]
    assert results.run["finished"]


@pytest.mark.parametrize(
    ("error", "expected_type"),
    [(KeyboardInterrupt, KeyboardInterrupt), (OSError(errno.ENOSPC, "full"), LayerprofError)],
)
def test_an_interrupted_run_measures_only_its_missing_points(
    run_sweep, fake_machine, results_directory, error, expected_type
):
    interrupt_sweep(run_sweep, fake_machine, error, expected_type)
    partial = layerprof.load(results_directory)
    assert (list(partial.df["point"]), partial.run["finished"]) == ([0, 1], False)

    results = run_sweep()
    assert {executor.point.number for executor in fake_machine.rounds} == {2}
    assert list(results.df["ET"]) == pytest.approx([1e-3, 1e-3, 2e-3])
    assert results.run["finished"]
    assert not (results_directory / "history").exists()


def test_a_run_that_is_interrupted_while_counting_is_not_timed_again(
    run_sweep, fake_machine, results_directory, monkeypatch
):
    errors = [KeyboardInterrupt]

    class InstructionSource(Source):
        stage, requires = Stage.COUNT, Capability.NONE

        def measure(self, executor, result):
            if errors:
                raise errors.pop()
            result.threads[0].IC = 7

    monkeypatch.setattr(scheduler, "SOURCES", (InstructionSource,))
    with pytest.raises(KeyboardInterrupt):
        run_sweep(params={})
    partial = layerprof.load(results_directory)
    assert list(partial.notes["reason"]) == ["not_counted_yet"]

    fake_machine.rounds.clear()
    results = run_sweep(params={})
    assert not fake_machine.rounds and results.notes.empty
    assert (list(results.df["TIC"]), list(results.df["ET"])) == ([7], list(partial.df["ET"]))
    assert len(results.samples) == len(partial.samples)


def test_a_run_that_is_interrupted_before_its_report_resumes(run_sweep, fake_machine, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(SweepStrategy, "publish", interrupt)
        with pytest.raises(KeyboardInterrupt):
            run_sweep()
    fake_machine.rounds.clear()
    assert run_sweep().run["finished"]
    assert not fake_machine.rounds


@pytest.mark.parametrize("change", ["config", "machine"])
def test_an_unfinished_run_with_another_fingerprint_moves_to_the_history(
    run_sweep, fake_machine, results_directory, monkeypatch, change
):
    interrupt_sweep(run_sweep, fake_machine)
    if change == "machine":
        monkeypatch.setattr("platform.node", lambda: "another")
    results = run_sweep(**{"precision": 0.5} if change == "config" else {})
    assert list(results.df["ET"]) == pytest.approx([2e-3] * 3)
    (previous_directory,) = (results_directory / "history").iterdir()
    assert list(layerprof.load(previous_directory).df["ET"]) == pytest.approx([1e-3] * 2)
    assert not json.loads((previous_directory / "run.json").read_text())["finished"]


def test_times_are_shown_before_the_profile_and_counts_follow_the_last_block(
    run_sweep, monkeypatch, capsys
):
    class ProfileSource(Source):
        stage, requires = Stage.PROFILE, Capability.NONE

        def measure(self, executor, result):
            print(f"<{self.stage.name}>", file=sys.stderr)

    class CountSource(ProfileSource):
        stage = Stage.COUNT

    monkeypatch.setattr(scheduler, "SOURCES", (ProfileSource, CountSource))
    run_sweep(progress=True)
    events = re.findall(r"(?<=  )ET|PROFILE|COUNT", capsys.readouterr().err)
    assert events == ["ET", "PROFILE"] * 3 + ["COUNT"] * 3


def test_a_run_without_graphs_removes_those_of_the_previous_run(fake_machine, tmp_path):
    replace_graphs(tmp_path / "plots" / "fake", [Graph("time", "", b"png", b"svg")])
    tables = []
    results = layerprof.run(
        FAKE_CONFIG, out=tmp_path, progress=False, graphs=False, on_tables=tables.append
    )
    assert tables == [results] and (results.directory / "report.html").exists()
    assert not list((tmp_path / "plots" / "fake").glob("time.*"))


def test_a_finished_run_is_not_resumed(run_sweep, fake_machine, results_directory):
    run_sweep()
    fake_machine.time_call = lambda executor: 2e-3
    assert list(run_sweep().df["ET"]) == pytest.approx([2e-3] * 3)
    assert len(list((results_directory / "history").iterdir())) == 1


def test_a_cluster_sweep_stores_what_its_jobs_report(run_sweep, monkeypatch):
    job_sizes = []

    def run_jobs_in_process(plans, spools, node):
        for plan, spool in zip(plans, spools, strict=True):
            job_sizes.append(len(plan.points))
            run_job(plan, spool)
        return "7"

    monkeypatch.setenv("SLURMD_NODENAME", "node1")
    monkeypatch.setattr("layerprof.api.sweep.require_slurm", lambda directory: None)
    monkeypatch.setattr(slurm, "submit_array", run_jobs_in_process)
    monkeypatch.setattr(slurm, "query_job_states", lambda array_ids: [])
    results = run_sweep(cluster={"jobs": 2})
    assert job_sizes == [2, 1]
    assert list(results.df["ET"]) == pytest.approx([1e-3] * 3)
    assert list(results.df["size"]) == [1, 2, 3]
    assert set(results.df["node"]) == {"node1"} == set(results.run["nodes"])


def build_record(point):
    result = PointResult(point, row=ResultRow(ET=1.0 + point.number, node="é"))
    result.threads[0].IC = 7
    result.samples.append(SampleRow(round=0))
    return result.to_record()


@pytest.fixture
def points_and_metadata(fake_machine, plan):
    sweep_plan = plan(**CONFIG, model=None)
    return sweep_plan.points, describe_run(sweep_plan)


@pytest.mark.slow
@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.floats(0, 1))
def test_a_write_that_is_cut_at_any_byte_loses_only_that_point(
    tmp_path_factory, points_and_metadata, written_fraction
):
    (points, metadata), directory = points_and_metadata, tmp_path_factory.mktemp("cut")
    writer = RunWriter(directory, metadata, Redactor(directory))
    writer.append(build_record(points[0]))
    files = [directory / f"{table}.csv" for table in writer.headers]
    sizes = [file.stat().st_size for file in files]
    writer.append(build_record(points[1]))
    appended_bytes = sum(file.stat().st_size for file in files) - sum(sizes)
    remaining_bytes = int(written_fraction * (appended_bytes - 1))
    for file, size in zip(files, sizes, strict=True):
        content = file.read_bytes()
        file.write_bytes(content[: size + remaining_bytes])
        remaining_bytes = max(0, remaining_bytes - (len(content) - size))

    assert list(layerprof.load(directory).df["ET"]) == [1]
    resumed_writer = RunWriter(directory, metadata, Redactor(directory))
    assert list(resumed_writer.completed_points) == [0]
    resumed_writer.append(build_record(points[1]))
    for table in ("results", "threads", "samples"):
        assert list(pd.read_csv(directory / f"{table}.csv")["point"]) == [0, 1]
