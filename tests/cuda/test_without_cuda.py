"""Without nvcc, only the points of a .cu file are skipped."""

import os
from pathlib import Path

import pytest

from layerprof.api.doctor import diagnose_machine
from layerprof.store.notes import Reason

from ..point_tables import get_reasons


@pytest.fixture(autouse=True)
def _hide_nvcc(monkeypatch, tmp_path):
    """Replace nvcc's directory on the PATH with links to its other programs, such as g++."""
    directories = [Path(entry) for entry in os.get_exec_path()]
    for index, directory in enumerate(directories):
        if (directory / "nvcc").exists():
            directories[index] = tmp_path / f"bin{index}"
            directories[index].mkdir()
            for program in filter(lambda path: path.name != "nvcc", directory.iterdir()):
                (directories[index] / program.name).symlink_to(program)
    monkeypatch.setenv("PATH", os.pathsep.join(map(str, directories)))


@pytest.fixture
def keys(tmp_path):
    (tmp_path / "kernel.cu").write_text("// never compiled")
    return {"kernels": [tmp_path / "kernel.cu"], "params": {"block": [64, 128]}, "threads": [1, 2]}


@pytest.mark.slow
def test_its_points_are_skipped_and_doctor_gives_the_reason(measure, keys):
    all_tables = measure(**keys, impl=["gpu", "baseline"], counters="time", races=False)
    rows = [tables["results"][0] for tables in all_tables]
    statuses = [(row["impl"], row["status"]) for row in rows]
    assert statuses == [("gpu", "skipped"), ("baseline", "ok"), ("baseline", "ok")]
    assert get_reasons(all_tables[0]) == [Reason.NO_NVCC]
    assert rows[0]["note"] in diagnose_machine()


def test_the_file_name_is_a_placeholder_for_its_unknown_variants(plan, keys):
    points = plan(**keys, impl="all").points
    assert [point.impl for point in points if point.isa == "cuda"] == ["kernel.cu"]
