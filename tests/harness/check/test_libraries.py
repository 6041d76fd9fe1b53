"""Results come from the current version of a library, and counts from the code that was timed."""

import subprocess
from pathlib import Path

import pytest

from layerprof.store.notes import Reason
from layerprof.store.point_record import PointRecord
from layerprof.store.redaction import Redactor
from layerprof.store.rows import ResultRow
from layerprof.store.writer import RunWriter
from layerprof.sweep.metadata import describe_run

from ...point_tables import find_note

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("in_tmp_path")]
SOURCE = Path(__file__).with_name("library.cpp")
CONFIG = {"kernels": SOURCE, "model": None, "impl": "linked", "flags": "-L. -lscale"}


def build_library(linkage, factor):
    command = ["g++", "-O2", "-fPIC", f"-DFACTOR={factor}", SOURCE]
    if linkage == "shared":
        subprocess.run([*command, "-shared", "-o", "libscale.so"], check=True)
    else:
        subprocess.run([*command, "-c", "-o", "scale.o"], check=True)
        subprocess.run(["ar", "rc", "libscale.a", "scale.o"], check=True)


def test_a_rebuilt_static_library_is_linked_again(check_points):
    for factor, status in ((2, "ok"), (3, "wrong")):
        build_library("static", factor)
        assert [record.result.status for record in check_points(**CONFIG)] == [status]


def test_a_run_does_not_resume_after_a_shared_library_is_rebuilt(plan, tmp_path):
    def open_writer():
        metadata = describe_run(plan(**CONFIG, counters="time", races=False))
        return RunWriter(tmp_path, metadata, Redactor(tmp_path))

    build_library("shared", 2)
    open_writer().append(PointRecord(ResultRow(point=0, impl="linked", ET=1)))
    assert list(open_writer().completed_points) == [0]
    build_library("shared", 3)
    assert not open_writer().completed_points


@pytest.mark.usefixtures("without_translator")
def test_a_library_that_takes_another_path_under_valgrind_gets_no_count(measure):
    build_library("shared", 2)
    keys = CONFIG | {"impl": ["linked", "dispatched"], "counters": "simulated", "races": False}
    linked, dispatched = measure(**keys)
    assert linked["results"][0]["IC"] > 20_000
    assert (dispatched["results"][0]["status"], dispatched["results"][0].get("IC")) == ("ok", None)
    reason, text = find_note(dispatched, "IC")
    assert reason is Reason.OTHER_CODE
    assert "libscale.so that Valgrind" in text
