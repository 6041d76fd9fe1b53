"""Which changed files stop an interrupted sweep of a program from resuming."""

import os
import shutil
from pathlib import Path

import pytest

import layerprof
from layerprof.api.sweep import SweepStrategy
from layerprof.store.writer import read_previous_run

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]


def test_only_inputs_and_code_that_ran_prevent_resuming(monkeypatch):
    def interrupt_run(*_):
        raise KeyboardInterrupt

    def resumes_run():
        history_count = len(list(Path("results/sweep").glob("history/*")))
        with pytest.raises(KeyboardInterrupt):
            layerprof.run(keys, progress=False)
        return len(list(Path("results/sweep").glob("history/*"))) == history_count

    monkeypatch.setattr(SweepStrategy, "publish", interrupt_run)
    shutil.copy(shutil.which("cp"), "copy")
    Path("wrapper.sh").write_text('#!/bin/sh\nexec sh inner.sh "$@"\n')
    Path("wrapper.sh").chmod(0o700)
    Path("inner.sh").write_text('exec ./copy "$@"\n')
    for name in ("input.txt", "stdin.txt", "unused.txt"):
        Path(name).write_text("")
    keys = {"commands": {"copy": "./wrapper.sh input.txt {output}"}, "stdin": "stdin.txt"}
    keys |= {"params": {"output": "output.txt"}, "threads": 1, "counters": "time", "budget": 0.01}
    resumes_run()
    assert str(Path.cwd()) not in str(read_previous_run(Path("results/sweep")))
    for name in ("output.txt", "unused.txt"):
        Path(name).write_text("changed")
    assert resumes_run()
    for name in ("copy", "inner.sh", "input.txt", "stdin.txt"):
        os.utime(name, (1, 1))
        assert not resumes_run(), name
