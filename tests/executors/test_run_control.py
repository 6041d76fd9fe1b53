"""A program's input, preparation, check, exit status, output and background processes."""

import subprocess
import sys
from pathlib import Path

import pytest

import layerprof
from layerprof import InputError

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]

BUSY_LOOP = "awk 'BEGIN { for (i = 0; i < 1e7; ++i); }'"


@pytest.fixture
def run_script(measure):
    """Return a function that times `sh -c SCRIPT`, and returns the tables of each point."""

    def measure_script(script, **keys):
        commands = {"script": ["sh", "-c", script]}
        defaults = {"model": None, "impl": None, "commands": commands, "counters": "time"}
        return measure(**defaults | keys)

    return measure_script


def get_reasons(tables):
    return [note["reason"] for note in tables["notes"]]


def test_every_run_in_every_pass_is_prepared_and_reads_its_input(sweep):
    Path("input-7.txt").write_text("run\n")
    (tables,) = sweep(
        "sh -c 'cat >> events.log; exit 3'",
        stdin="input-{n}.txt",
        prepare="sh -c 'echo prepare{n}$LD_PRELOAD >> events.log'",
        exit_codes=[0, 3],
        params={"n": 7},
    )
    events = Path("events.log").read_text().split()
    assert tables["results"][0]["status"] == "ok"
    assert events == ["prepare7", "run"] * (len(events) // 2)
    assert len(events) // 2 > tables["results"][0]["reps"] + 1


def test_the_check_gets_the_first_runs_output(run_script):
    check = "sh -c 'echo >> checks.log; grep -x 1 || { echo mismatch; exit 1; }'"
    right, wrong = run_script("echo {n}; echo 1 >&2", check=check, params={"n": [1, 2]})
    assert [right["results"][0][name] for name in ("status", "result_check")] == ["ok", "passed"]
    assert "only_exit_status" not in get_reasons(right)
    assert (wrong["results"][0]["status"], get_reasons(wrong)) == ("wrong", ["check_failed"])
    assert "mismatch" in wrong["results"][0]["note"]
    assert Path("checks.log").read_text() == "\n\n"


@pytest.mark.parametrize(
    ("script", "keys", "reason", "text"),
    [
        ("true", {"exit_codes": 1}, "crashed", "status 0"),
        ("kill -SEGV $$", {"exit_codes": [0, 11, 139]}, "crashed", "SIGSEGV"),
        ("true", {"prepare": "rm absent"}, "prepare_failed", "status 1, after printing: "),
        ("true", {"prepare": "true", "stdin": "absent"}, "crashed", "cannot open"),
        ("while :; do :; done &", {"timeout": 0.5}, "background_timeout", "sh kept working"),
    ],
)
def test_a_failure_names_its_cause(run_script, script, keys, reason, text):
    (tables,) = run_script(script, **keys)
    assert get_reasons(tables) == [reason] and text in tables["results"][0]["note"]


def test_background_work_is_finished_and_timed(run_script):
    (tables,) = run_script("echo start >> events.log; (sleep 0.1; echo end >> events.log) &")
    events = Path("events.log").read_text().split()
    assert events == ["start", "end"] * (len(events) // 2)
    assert tables["results"][0]["ET"] > 0.1


def test_an_idle_background_process_is_terminated(run_script, monkeypatch):
    monkeypatch.setattr("layerprof.executors.program_runs.DEFAULT_IDLE_TIMEOUT", 0.1)
    (tables,) = run_script("sleep 300 & echo $! >> pids.log")
    assert tables["results"][0]["status"] == "ok" and "idle_background" in get_reasons(tables)
    assert not any(Path("/proc", pid).exists() for pid in Path("pids.log").read_text().split())


def test_large_output_is_discarded_in_timed_runs_and_still_captured(run_script):
    script = "[ -p /dev/stdout ] || echo >> discarded.log; head -c 2000000 /dev/zero; echo n=5"
    (tables,) = run_script(script, captures={"count": r"n=(\d+)"})
    (row,) = tables["results"]
    assert row["count"] == 5 and len(Path("discarded.log").read_text()) >= row["reps"]


def test_a_program_that_reuses_its_result_is_refused_unless_prepared(run_script):
    script = f"[ -f result ] || {{ {BUSY_LOOP}; touch result; }}"
    commands = {name: ["sh", "-c", script] for name in ("first", "second")}
    for tables in run_script(script, commands=commands):
        assert (tables["results"][0]["status"], get_reasons(tables)) == ("refused", ["saved_work"])
    script = "[ -f result ] && echo >> reused.log; touch result"
    (tables,) = run_script(script, prepare="rm -f result")
    assert tables["results"][0]["status"] == "ok" and not Path("reused.log").exists()


def test_captures_are_stored_with_intervals_and_drawn():
    script = "echo >> runs.log; echo rate: 0; echo rate: $(wc -l < runs.log)e3; echo loss -2 >&2"
    results = layerprof.run(
        commands={"script": ["sh", "-c", script]},
        captures={"Rate": r"rate: (\S+)", "loss": r"^loss (\S+)$", "absent": r"none (\d+)"},
        metrics={"doubled": "2 * Rate"},
        **{"threads": 1, "counters": "time", "budget": 0.01, "progress": False},
    )
    row, round_values = results.df.iloc[0], results.samples["Rate"]
    assert round_values.is_monotonic_increasing and round_values.min() >= 2000
    assert row["Rate_low"] < row["Rate"] < row["Rate_high"] <= round_values.max()
    assert (row["doubled"], row["loss"], row["loss_low"]) == (2 * row["Rate"], -2, -2)
    assert results.df["absent"].isna().all() and "not_captured" in set(results.notes["reason"])
    assert results.graphs.named("captures") and "±Rate" in str(results)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"stdin": "absent.txt"}, "absent.txt is missing"),
        ({"stdin": "."}, "not a regular file"),
        ({"prepare": "rm -f *.ckpt"}, r"\* has no effect"),
        ({"check": "./absent"}, "absent is missing"),
        ({"check": "test {m}", "params": {"n": 1}}, "check has {m}"),
        ({"exit_codes": [256]}, "exit_codes"),
        ({"captures": {"rate": "rate"}}, "0 groups"),
        ({"captures": {"rate": "("}}, "not a regular expression"),
        ({"captures": {"round": "(.)"}}, "already a column"),
        ({"captures": {"a": "(.)", "a_low": "(.)"}}, "already a column"),
        ({"commands": None, "prepare": "true"}, r"needs \[commands\]"),
    ],
)
def test_bad_run_control_is_rejected(plan, keys, message):
    with pytest.raises(InputError, match=message):
        plan(**{"model": None, "impl": None, "commands": {"true": "true"}} | keys)


@pytest.mark.parametrize(
    ("redirection", "reads_to_end", "expected"),
    [
        ("{} < input.txt", False, "a b"),
        ("{{ read first; {}; cat; }} < input.txt", False, "b b"),
        ("{{ {}; cat; }} << END\na b\nEND", False, "a b a b"),
        ("cat input.txt | {}", True, "a b"),
        ("{} < /dev/null", False, ""),
    ],
)
def test_redirected_input_becomes_a_file_without_being_consumed(
    redirection, reads_to_end, expected
):
    Path("input.txt").write_text("a\nb\n")
    Path("show.py").write_text(
        "from layerprof.base.standard_input import open_redirected_input\n"
        f"with open_redirected_input({reads_to_end}) as path:\n"
        "    print(path.read_text() if path else '')\n"
    )
    script = redirection.format(f"{sys.executable} show.py")
    assert subprocess.check_output(["bash", "-c", script], text=True).split() == expected.split()
