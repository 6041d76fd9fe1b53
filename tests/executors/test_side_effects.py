"""A sweep leaves a program's files and processes as plain runs would, and stores no secret."""

import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

import layerprof
from layerprof import InputError
from layerprof.worker import process

from ..waiting import wait_until

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]

PLUGIN = """
void increment(int* values, int count) {
#pragma omp parallel for
  for (int index = 0; index < count; ++index) __atomic_add_fetch(&values[index], 1, 0);
}
"""
HOST = """
import ctypes, os
plugins = [ctypes.CDLL("./a.so"), ctypes.CDLL("./b.so", os.RTLD_GLOBAL)]
for plugin in plugins:
    values = (ctypes.c_int * 1000)()
    plugin.increment(values, 1000)
    print(sum(values), file=open("sums.log", "a"))
"""


def compile_c(*arguments):
    subprocess.run(["gcc", "-O2", "-g", *map(str, arguments)], check=True)


@pytest.mark.parametrize(("number", "is_counted"), [("double", True), ("long double", False)])
def test_runs_never_overlap_and_compute_the_native_result(sweep, number, is_counted):
    compile_c(f"-DNUMBER={number}", Path(__file__).with_name("side_effects.c"), "-o", "program")
    subprocess.run(["./program"], check=True)
    points = sweep("./program", threads=[1, 2])
    native_line, *lines = Path("results.log").read_text().splitlines()
    assert set(lines) == {native_line}
    for tables in points:
        (row,) = tables["results"]
        assert "ET_flushed" not in row
        assert "TIC" in row or not is_counted
        if "TIC" not in row:
            assert any(n["reason"] == "alters_results" for n in tables["notes"])


def test_each_library_keeps_its_own_openmp_runtime(sweep):
    runtime = subprocess.check_output(["gcc", "-print-file-name=libgomp.so"], text=True).strip()
    Path("plugin.c").write_text(PLUGIN)
    Path("host.py").write_text(HOST)
    compile_c("-fPIC", "-fopenmp", "-c", "plugin.c")
    for name in "ab":
        soname = f"libgomp-{name}.so"
        content = Path(runtime).read_bytes().replace(b"libgomp.so.1", soname.encode())
        Path(soname).write_bytes(content)
        compile_c("-shared", "plugin.o", "-L.", f"-l:{soname}", "-Wl,-rpath,.", "-o", f"{name}.so")
    (tables,) = sweep([sys.executable, "-S", "host.py"], threads=2, counters="time")
    assert tables["results"][0]["team_size"] == 2
    assert set(Path("sums.log").read_text().split()) == {"1000"}


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_no_descendant_outlives_layerprof(number):
    script = "(setsid sleep 300 & echo $! > pid.partial; mv pid.partial pid); sleep 300"
    command = [sys.executable, "-m", "layerprof", "run", "--", "sh", "-c", script]
    with subprocess.Popen(command) as sweep_process:
        wait_until(Path("pid").exists)
        sweep_process.send_signal(number)
    wait_until(lambda: not Path("/proc", Path("pid").read_text().strip()).exists())


def test_the_memory_guard_counts_shared_pages_once(sweep, monkeypatch):
    monkeypatch.setattr(process, "read_free_memory", lambda: 2**26)  # the limit is then 192 MiB
    script = "import os, time; data = b'x' * 2**26; [os.fork() for _ in 'abc']; time.sleep(0.25)"
    (tables,) = sweep([sys.executable, "-S", "-c", script], counters="time")
    assert tables["results"][0]["status"] == "ok"


def test_no_stored_file_holds_a_secret_a_private_path_or_an_unlisted_line(tmp_path, short_sampling):
    loop = "int main(void) { volatile double sum = 0; for (int i = 0; i < 9e5; ++i) sum += i; }"
    Path("train.c").write_text("// PRIVATE_LINE\n" + "\n" * 20 + loop + "\n")
    compile_c("train.c", "-o", "train")
    Path("fail.sh").write_text("#!/bin/sh\necho $2 $PWD/input; exit 1\n")
    Path("fail.sh").chmod(0o700)
    commands = {
        "train": f"{tmp_path}/train --api-key {{key}} postgres://user:PRIVATE_URL@host",
        "echo": "./fail.sh --token {key}",
    }
    for key in ("PRIVATE_FIRST", "PRIVATE_SECOND"):
        keys = {"commands": commands, "params": {"key": key}, "threads": 1, "budget": 0.01}
        results = layerprof.run(keys, progress=False)
    assert loop in results.run["sources"]["train.c"]
    assert results.df["note"][1].endswith("*** input")
    for path in (*Path("results").rglob("*.*"), *Path("plots").rglob("*.svg")):
        assert "PRIVATE" not in path.read_text() and str(tmp_path) not in path.read_text(), path


def test_a_run_of_another_command_is_announced_and_not_compared(capsys):
    for argument in ("a", "b"):
        commands = {"true": [shutil.which("true"), argument]}
        results = layerprof.run(
            commands=commands, threads=1, counters="time", budget=0.01, graphs=False
        )
    (history_directory,) = results.directory.glob("history/*")
    assert f"another command, was moved to {history_directory}" in capsys.readouterr().err
    with pytest.raises(InputError, match="another command"):
        layerprof.compare(results.directory)
