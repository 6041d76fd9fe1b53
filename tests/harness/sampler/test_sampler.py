"""The sampler's executable, with each method, as a user other than root."""

import json
import os
import shutil
import subprocess
import tempfile
from collections import Counter
from pathlib import Path

import pytest

from layerprof.base import native

pytestmark = pytest.mark.slow

SOURCE = Path(__file__).with_name("subject.c")
NOBODY = 65534
UNPRIVILEGED = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.getuid() == 0 else {}
parametrize_method = pytest.mark.parametrize("method", ["perf_event", "ptrace"])


@pytest.fixture(scope="module")
def directory():
    """A directory that any user can use, unlike pytest's."""
    with tempfile.TemporaryDirectory() as name:
        Path(name).chmod(0o777)
        shutil.copy(native.get_sampler_path(), name)
        builds = {"dynamic": [], "static": ["-static"], "plugin": ["-shared", "-fPIC"]}
        for output, options in builds.items():
            command = ["gcc", "-O1", "-g", *options, SOURCE, "-o", output]
            subprocess.run(command, cwd=name, check=True, capture_output=True)
        yield Path(name)


@pytest.fixture
def sample(directory, method):
    def sample_command(*command):
        output = directory / "report.json"
        output.unlink(missing_ok=True)
        options = ["run", output, method, "499979", str(os.getpid())]
        process = subprocess.run(
            ["./layerprof-sampler", *options, *command],
            cwd=directory,
            capture_output=True,
            timeout=60,
            **UNPRIVILEGED,
        )
        report = json.loads(output.read_text())
        if report.get("error", "").startswith(("perf_event_open failed", "ptrace failed")):
            pytest.skip(report["error"])
        return process, report

    return sample_command


def sum_cpu_times(report, get_key):
    times = Counter()
    for stack in report["stacks"]:
        if stack["state"] != "blocked":
            for key in {get_key(report["frames"][index]) for index in stack["frames"]}:
                times[key] += stack["seconds"]
    return times


@parametrize_method
@pytest.mark.parametrize("program", ["./dynamic", "./static"])
def test_threads_with_blocked_signals_and_orphans_are_sampled(sample, program):
    process, report = sample("sh", "-c", f"{program} descendants; true")
    assert process.returncode == 0
    times = sum_cpu_times(report, lambda frame: frame["locations"][-1][0])
    assert times["run_in_thread"] == pytest.approx(0.06, rel=0.3)
    assert times["run_in_orphan"] == pytest.approx(0.03, rel=0.3)
    lines = sum_cpu_times(report, lambda frame: tuple(frame["locations"][0][1:]))
    hot_line = 1 + SOURCE.read_text().partition("// hot")[0].count("\n")
    assert lines[str(SOURCE), hot_line] > 0.9 * times["spin"]
    assert 0.08 < report["cpu_time"] < 1.3 * report["sampled_time"]


@parametrize_method
def test_system_calls_are_not_interrupted_and_waits_have_stacks(sample):
    process, report = sample("./dynamic", "calls")
    assert process.returncode == 0
    waits = [stack for stack in report["stacks"] if stack["system_call"].startswith("epoll_")]
    callers = {report["frames"][i]["locations"][-1][0] for wait in waits for i in wait["frames"]}
    assert "main" in callers


@parametrize_method
def test_samples_know_how_many_threads_were_runnable(sample):
    process, report = sample("./dynamic", "phases")
    assert process.returncode == 0 and report["started_thread_count"] == 2
    running = [stack for stack in report["stacks"] if stack["state"] != "blocked"]
    main_stacks = [stack for stack in running if stack["thread"] == 0]
    concurrencies = [stack["seconds"] / stack["elapsed_seconds"] for stack in main_stacks]
    assert min(concurrencies) == pytest.approx(1) and 1.5 < max(concurrencies) < 2.01


@pytest.mark.parametrize("method", ["perf_event"])
def test_a_wait_has_its_whole_duration(sample):
    _, report = sample("./dynamic", "phases")
    sleeps = (stack for stack in report["stacks"] if "nanosleep" in stack["system_call"])
    assert sum(stack["seconds"] for stack in sleeps) >= 0.199


@parametrize_method
def test_plugins_are_named_after_they_are_unloaded_and_deleted(sample, directory):
    for name in ("first.so", "second.so"):
        shutil.copy(directory / "plugin", directory / name)
    _, report = sample("./dynamic", "plugins", "./first.so", "./second.so")
    times = sum_cpu_times(report, lambda f: (Path(f["module"]).name, f["locations"][-1][0]))
    for name in ("first.so", "second.so"):
        assert times[name, "spin"] == pytest.approx(0.06, rel=0.3)


@parametrize_method
def test_the_exit_status_is_the_programs(sample):
    assert sample("./dynamic")[0].returncode == 7


@pytest.mark.parametrize("method", ["ptrace"])
def test_a_program_that_uses_ptrace_is_left_unsampled(sample):
    process, report = sample("./dynamic", "ptrace")
    assert process.returncode == 0 and "uses ptrace itself" in report["error"]


@pytest.mark.skipif(not UNPRIVILEGED, reason="only root can create another user's setuid file")
@pytest.mark.parametrize("method", ["ptrace"])
def test_a_setuid_program_keeps_its_user(sample, directory):
    program = Path(shutil.copy(directory / "dynamic", directory / "setuid"))
    os.chown(program, NOBODY - 1, -1)
    program.chmod(0o4755)
    expected = subprocess.check_output([program, "user"], **UNPRIVILEGED)
    process, report = sample("./setuid", "user")
    assert process.stdout == expected and "setuid would lose its privileges" in report["error"]
