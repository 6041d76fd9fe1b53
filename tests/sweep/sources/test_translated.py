"""The translator's counts of programs and Python calls, and its reasons for giving none."""

import subprocess
import zlib
from pathlib import Path

import pytest

from layerprof.executors.program import ProgramExecutor
from layerprof.store.notes import Reason

from ...point_tables import find_note
from ...toolchain.kernel_sources import find_line_number, write_kernel

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("with_translator", "in_tmp_path")]
SOURCE = Path(__file__).with_name("translated.c")
STEPS = 200_000
KEYS = {"model": None, "impl": None, "counters": "simulated"}


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    path = tmp_path_factory.mktemp("translated") / "translated"
    subprocess.run(["gcc", "-O2", "-g", "-pthread", SOURCE, "-o", path], check=True)
    return str(path)


@pytest.fixture
def measure_command(measure, monkeypatch):
    monkeypatch.setattr(ProgramExecutor, "min_sampling_seconds", 0.01)
    return lambda command: measure(**KEYS, commands={"program": command})[0]


def get_line(tables, marker):
    (row,) = (row for row in tables["lines"] if row["line"] == find_line_number(SOURCE, marker))
    return row


def test_false_sharing_in_a_program_is_located(measure_command, program):
    tables = measure_command([program, "share"])
    (row,) = tables["results"]
    assert (row["IC_source"], row["misses_source"]) == ("translated", "simulated")
    assert [thread["IC"] > 3 * STEPS for thread in tables["threads"]] == [True, True]
    assert get_line(tables, "the shared line")["simulated_false_sharing"] > STEPS


def test_each_process_of_a_script_is_counted_once(measure_command, program):
    """The shell handles SIGCHLD, and starts its children by fork, vfork and exec."""
    tables = measure_command(
        ["sh", "-c", f"{program} branch | cat; {program} branch; exec {program} branch"]
    )
    (row,), line = tables["results"], get_line(tables, "the random branch")
    assert line["executed_branches"] == pytest.approx(3 * STEPS, rel=0.01)
    assert line["simulated_branch_misses"] == pytest.approx(3 * STEPS / 2, rel=0.05)
    assert row["branches"] > row["branch_misses"] >= line["simulated_branch_misses"]
    assert row["branch_misses_source"] == "simulated"


def test_a_program_finishes_natively_after_an_unsupported_instruction(measure_command, program):
    tables = measure_command([program, "trap", str(output := Path("output").absolute())])
    assert (tables["results"][0]["status"], tables["results"][0]["TIC"]) == ("ok", None)
    assert find_note(tables, "IC")[0] is Reason.NOT_FOLLOWED
    assert output.read_text() == "before after"


def test_a_process_that_is_not_counted_to_its_end_empties_the_counts(measure_command, program):
    tables = measure_command([program, "killed"])
    assert tables["results"][0]["TIC"] is None
    assert find_note(tables, "misses")[0] is Reason.NOT_FOLLOWED


def test_a_python_call_is_counted_with_its_libraries(measure):
    def compute_checksum(data):
        return zlib.adler32(data)

    def make_data(megabytes):
        return {"data": b"x" * (megabytes << 20)}

    small, large = (
        tables["results"][0]
        for tables in measure(
            **KEYS,
            callables={"checksum": compute_checksum},
            setup=make_data,
            params={"megabytes": [4, 8]},
        )
    )
    assert large["TIC"] == pytest.approx(2 * small["TIC"], rel=0.02)
    assert large["Tmisses"] == pytest.approx((8 << 20) / 64, rel=0.05)


def test_a_kernel_whose_translated_call_differs_has_no_counts(measure):
    # Only under translation does this system call exist.
    epilogue = "if (syscall(0x4c50, 255) == 0) layer.grads_out(0, 0) += 1;"
    kernel = write_kernel("mine.cpp", epilogue, declarations="#include <unistd.h>")
    (tables,) = measure(
        kernels=kernel, impl="mine", function="calc_grads", counters="simulated", races=False
    )
    assert (tables["results"][0]["status"], tables["results"][0]["TIC"]) == ("ok", None)
    reason, text = find_note(tables, "IC")
    assert (reason, "grads_out" in text) == (Reason.PASS_FAILED, True)
