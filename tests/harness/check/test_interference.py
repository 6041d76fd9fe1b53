"""A run that is interrupted between its times and its counts, or that competes for a CPU."""

import os
import subprocess
import sys

import pytest

import layerprof
from layerprof.sweep.sources.projection import Projection

from ...conftest import SMALL_CONFIG

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]


def test_times_survive_an_interruption_and_a_resume_only_adds_counts(monkeypatch):
    def raise_interrupt(*_):
        raise KeyboardInterrupt

    config = SMALL_CONFIG | {"name": "interrupted", "threads": [1, 2], "counters": "simulated"}
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Projection, "measure", raise_interrupt)
        layerprof.run(config, graphs=False)
    before = layerprof.load("results/interrupted")
    assert list(before.df["ET"] > 0) == [True, True]
    assert before.df["IC"].isna().all()
    assert list(before.notes.query("reason == 'not_counted_yet'")["point"].sort_values()) == [0, 1]

    after = layerprof.run(config, graphs=False)
    assert after.samples.equals(before.samples)
    assert after.df[["ET", "race_check"]].equals(before.df[["ET", "race_check"]])
    assert (after.df[["TIC", "Tmisses", "CPI"]].notna()).all(axis=None)
    assert "not_counted_yet" not in set(after.notes["reason"])
    assert len(after.threads) == 3
    assert not after.lines.duplicated(["point", "file", "line", "function"]).any()


def test_the_table_begins_with_a_warning_if_another_process_used_the_cpu(request):
    cpu = min(os.sched_getaffinity(0))  # where a point's first thread is pinned
    busy_loop = f"import os\nos.sched_setaffinity(0, [{cpu}])\nwhile True: pass"
    busy_process = subprocess.Popen([sys.executable, "-c", busy_loop])
    request.addfinalizer(busy_process.wait)
    request.addfinalizer(busy_process.kill)
    # Each call must be longer than a scheduler time slice.
    model = {"input": [2048], "layers": [{"type": "fc", "outputs": 1024}]}
    keys = {"model": model, "batch": 16, "counters": "time", "races": False}
    results = layerprof.run(SMALL_CONFIG | keys, graphs=False)
    assert str(results).splitlines()[1].startswith("DISTURBED: other programs took CPU time")

    results.df["cpu_wait"] = results.samples["cpu_wait"] = 0.0
    assert "DISTURBED" not in str(results)
