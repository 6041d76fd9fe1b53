"""Sweeps of programs that are not built for layerprof."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import layerprof
from layerprof.sweep.sources import valgrind

from .conftest import SOURCE

pytestmark = pytest.mark.slow

STEPS = 3_000_000
LINES = SOURCE.read_text().split("\n")
two_cpus = pytest.mark.skipif(len(os.sched_getaffinity(0)) < 2, reason="needs two CPUs")


def find_line(comment):
    return 1 + next(k for k, line in enumerate(LINES) if line.endswith(f"// {comment}"))


def get_reasons(tables):
    return {note["reason"] for note in tables["notes"]}


@pytest.fixture
def _disable_valgrind(monkeypatch, without_translator):
    monkeypatch.setattr("layerprof.sweep.sources.Instructions.is_enabled", lambda _: False)


@two_cpus
@pytest.mark.usefixtures("_disable_valgrind")
@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_regions_and_lines_are_named_under_either_runtime(sweep, build, compiler):
    (tables,) = sweep([build("-g", compiler=compiler), STEPS], threads=2)
    (row,), regions = tables["results"], {region["line"]: region for region in tables["regions"]}
    assert (row["status"], row["team_size"], row["result_check"]) == ("ok", 2, "nothing to check")
    assert row["subject"] == "program"
    calls = {line: region["calls"] for line, region in regions.items()}
    assert calls == {find_line("even"): 3, find_line("uneven"): 1, find_line("tasks"): 1}
    for region in regions.values():
        parts = ("work_time", "imbalance_time", "lock_time", "fork_join_time")
        assert sum(region[name] for name in parts) == pytest.approx(2 * region["time"], rel=0.02)
    hottest = max((line for line in tables["lines"] if line["line"]), key=lambda line: line["time"])
    assert (hottest["line"], hottest["function"]) == (find_line("hot"), "spin")
    # Each task is a bar of its own, beside the segments between the calls that make them.
    bars = [event for event in tables["timeline"]["traceEvents"] if event["ph"] == "X"]
    start = min(bar["ts"] for bar in bars if bar["name"] == f"phases.c:{find_line('tasks')}")
    assert sum(bar["cat"] == "work" and bar["ts"] >= start for bar in bars) >= 4 + 4


def test_instructions_are_counted_for_each_thread(sweep, phases):
    one, two = sweep([phases, STEPS], threads=[1, 2])
    per_step = one["results"][0]["TIC"] / (8 * STEPS)
    assert per_step == pytest.approx(round(per_step), rel=0.01)
    assert two["results"][0]["TIC"] == pytest.approx(one["results"][0]["TIC"], rel=0.01)
    # Thread 1 has half of the even loops, all of the uneven one, and any fraction of the tasks.
    assert 4.49 < two["threads"][1]["IC"] / per_step / STEPS < 6.51


@pytest.mark.parametrize(("mode", "spins", "rows"), [("pthreads", 2, 2), ("fork", 3, 1)])
def test_other_threads_and_processes_are_counted_once(sweep, phases, mode, spins, rows):
    (tables,) = sweep([phases, STEPS, mode], threads=2)
    (hot,) = (line for line in tables["lines"] if line["line"] == find_line("hot"))
    per_step = tables["results"][0]["TIC"] / (spins * STEPS)
    assert per_step == pytest.approx(round(per_step), rel=0.03) and 3 < per_step < 6
    assert (hot["translated_IC"] or hot["valgrind_IC"]) == pytest.approx(
        tables["results"][0]["TIC"], rel=0.03
    )
    assert sum(thread["IC"] > STEPS for thread in tables["threads"]) == rows


def test_hardware_counts_each_thread(sweep, phases, fake_counters, _disable_valgrind):
    fake_counters("perf_event")
    (tables,) = sweep([phases, STEPS, "pthreads"], threads=2)
    assert tables["results"][0]["IC_source"] == "perf_event"
    assert [thread["IC"] > 0 for thread in tables["threads"]] == [True, True]


@pytest.mark.usefixtures("_disable_valgrind")
def test_without_line_tables_it_gives_functions_and_the_remedy(sweep, build):
    (tables,) = sweep([build(), STEPS])
    hottest = max(tables["lines"], key=lambda line: line["time"])
    assert (hottest["function"], hottest["line"], hottest["library"]) == ("spin", None, "phases")
    assert "-g" in tables["results"][0]["note"]


@pytest.mark.usefixtures("_disable_valgrind")
def test_a_static_program_has_samples_and_says_what_it_lacks(sweep, build):
    (tables,) = sweep([build("-static"), STEPS])
    assert max(tables["lines"], key=lambda line: line["time"])["function"] == "spin"
    (row,) = tables["results"]
    assert row["ET"] and "TIC" not in row and row["team_size"] is None
    assert "not_watched" in get_reasons(tables) and not tables["regions"]


@pytest.mark.parametrize("element_type", ["double", "long double"])
def test_valgrind_counts_a_static_program_unless_it_would_alter_it(sweep, tmp_path, element_type):
    if valgrind.get_unavailable_note() or platform.machine() != "x86_64":
        pytest.skip("needs Valgrind on x86-64")
    loop = "for (int step = 0; step < 5000000; ++step) sum += 1;"
    source, program = tmp_path / "sum.c", tmp_path / "sum"
    source.write_text(f"volatile {element_type} sum; int main(void) {{ {loop} }}")
    subprocess.run(["gcc", "-O1", "-static", source, "-o", program], check=True)
    (tables,) = sweep([str(program)], threads=1, counters="simulated")
    if element_type == "double":
        assert tables["results"][0]["IC_source"] == "valgrind"
        assert not any("no IC" in note["text"] for note in tables["notes"])
        assert 4 * 5e6 < sum(thread["IC"] for thread in tables["threads"]) < 7 * 5e6
    else:
        assert "alters_results" in get_reasons(tables)


def test_a_failing_program_is_crashed_with_its_output(sweep):
    (tables,) = sweep("sh -c 'echo no such input >&2; exit 3'")
    assert tables["results"][0]["status"] == "crashed"
    assert "status 3, after printing: no such input" in tables["results"][0]["note"]


def test_no_child_outlives_a_hang(sweep, tmp_path):
    script = f"setsid sleep 300 & echo $! > {tmp_path}/pid; sleep 300"
    (tables,) = sweep(["sh", "-c", script], timeout=0.5)
    assert tables["results"][0]["status"] == "timeout"
    status = Path(f"/proc/{(tmp_path / 'pid').read_text().strip()}/status")
    assert not status.exists() or "zombie" in status.read_text()


def test_a_program_gets_its_arguments_threads_and_cpus(sweep, tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_SCHEDULE", "guided")
    monkeypatch.setenv("OMP_NUM_THREADS", "77")
    (tmp_path / "dump.py").write_text(
        "import json, os, sys\n"
        "state = [sys.argv[2:], len(os.sched_getaffinity(0)), dict(os.environ)]\n"
        "json.dump(state, open(sys.argv[1], 'w'))\n"
    )
    command = [
        sys.executable,
        "-S",
        tmp_path / "dump.py",
        tmp_path / "state",
        "{threads}",
        "{text}",
    ]
    sweep([*command, "$HOME; *"], params={"text": "two words"}, counters="time")
    arguments, cpus, environment = json.loads((tmp_path / "state").read_text())
    assert (arguments, cpus) == (["1", "two words", "$HOME; *"], 1)
    assert environment["OMP_NUM_THREADS"] == environment["OPENBLAS_NUM_THREADS"] == "1"
    assert environment["OMP_SCHEDULE"] == "guided"


@two_cpus
def test_the_command_line_gives_tables_graphs_and_findings(cli, phases, tmp_path):
    process = cli("run", "--threads", "1,2", "--name", "custom", "--", phases, STEPS, "--threads")
    assert process.returncode == 0, process.stderr
    results = layerprof.load(tmp_path / "results" / "custom")
    assert results.run["config"]["commands"] == {
        "phases": [os.path.relpath(phases, tmp_path), str(STEPS), "--threads"]
    }
    assert len(results.regions) == 6 and results.read_timeline(1)["traceEvents"]
    graph_names = {path.stem for path in (tmp_path / "plots" / "custom").glob("*.png")}
    assert {"time", "lines_phases", "timeline_phases"} <= graph_names
    (finding,) = results.explain().of_kind("time")
    assert next(iter(finding.data["lines"])) == f"phases.c:{find_line('hot')} in spin"


@two_cpus
@pytest.mark.skipif(not shutil.which("mpicc"), reason="needs MPI")
def test_each_rank_has_its_row_and_its_time_in_mpi(tmp_path, short_sampling):
    example = shutil.copytree(SOURCE.parents[2] / "examples" / "uneven_ranks", tmp_path / "it")
    subprocess.run(["mpicc", "-O2", "-g", "primes.c", "-o", "primes"], cwd=example, check=True)
    keys = {"impl": "blocks", "params": {"n": 5000}, "budget": 0.01}
    results = layerprof.run(example / "uneven_ranks.toml", out=tmp_path, progress=False, **keys)
    assert list(results.df["ranks"]) == [1, 2]
    rows = results.threads[results.threads["point"] == 1].dropna(subset="mpi_time")
    assert list(rows["rank"]) == [0, 1] and (rows["mpi_time"] > 0).all()
    (finding,) = results.explain().of_kind("ranks")
    assert sum(finding.data["parts"].values()) == pytest.approx(2 - finding.data["speedup"])
