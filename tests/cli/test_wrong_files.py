"""Files and directories of the wrong kind for a command."""

import errno
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from layerprof.cli import main

LAB_TABLE = Path(__file__).parent.parent / "data" / "lab_table.txt"
CAUSES = {
    "missing": "does not exist|No such file",
    "directory": "is a directory|holds no results",
    "book.xlsx": "workbook",
    "book.ods": "workbook",
    "book.xls": "workbook",
    "renamed.csv": "workbook",
    "program": "compiled program",
    "script": "a script",
    "script.py": "a script",
    "kernel.cpp": r"C\+\+ source",
    "data.bin": "binary file",
}


@pytest.fixture(autouse=True)
def _wrong_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("directory").mkdir()
    for name in ("book.xlsx", "book.ods", "renamed.csv"):
        with zipfile.ZipFile(name, "w") as book:
            book.writestr("xl/workbook.xml" if name == "renamed.csv" else "content.xml", "")
    Path("book.xls").write_bytes(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
    shutil.copy(shutil.which("sh"), "program")
    Path("script").write_text("#!/bin/sh\nthreads=4\n")
    Path("script.py").write_text("print('impl', 'omp_threads', 'ET')\n")
    Path("kernel.cpp").write_text("int x;\n")
    Path("data.bin").write_bytes(bytes(range(100)))


@pytest.fixture
def run_rejected(capsys):
    def run(*arguments):
        with pytest.raises(SystemExit) as exit_info:
            main(list(map(str, arguments)))
        assert exit_info.value.code == 2
        return capsys.readouterr().err

    return run


@pytest.mark.parametrize(
    "command", ["run", "trace", "train", "describe", "explain", "compare", "plot", "report"]
)
def test_the_message_says_what_the_file_is(run_rejected, command):
    for name, causes in CAUSES.items():
        message = run_rejected(command, name)
        assert name in message
        assert re.search(causes, message)


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments", [("plot", "--out", "directory"), ("report", "--file", "directory/r")]
)
def test_a_read_only_directory_is_named(run_rejected, monkeypatch, arguments):
    def fail_read_only(**_):
        raise OSError(errno.EROFS, "Read-only file system")

    monkeypatch.setattr(tempfile, "TemporaryFile", fail_read_only)  # root ignores file modes
    assert re.search("cannot write to directory.*Read-only", run_rejected(*arguments, LAB_TABLE))


@pytest.mark.slow
def test_a_directory_and_a_file_are_not_confused(run_rejected):
    assert "is a directory" in run_rejected("report", LAB_TABLE, "--file", "directory")
    assert "Not a directory" in run_rejected("plot", LAB_TABLE, "--out", "script")


@pytest.mark.slow
def test_reading_reserves_no_more_memory_than_the_table_needs():
    code = f"""
import mmap, pathlib, resource
from layerprof.store.delimited import read_text
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * mmap.PAGESIZE
resource.setrlimit(resource.RLIMIT_AS, (used + 2**26,) * 2)
read_text(pathlib.Path({str(LAB_TABLE)!r}))
"""
    subprocess.run([sys.executable, "-c", code], check=True)
