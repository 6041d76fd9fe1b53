"""What a sweep measures on a machine with no hardware counters."""

import os
import shutil

import pytest

from layerprof.store.columns import EXACT_IC_SOURCES, LAB_VARIANTS
from layerprof.worker.catalog import get_builtin_catalog

pytestmark = pytest.mark.slow


def get_result_rows(points):
    return [rows["results"][0] for rows in points]


def test_every_lab_variant_gets_every_count_with_its_source(measure):
    points = measure(impl=[1, 2, 3, 4, 5], threads=[4, 1], counters="simulated")
    assert [row["impl"] for row in get_result_rows(points)[::2]] == list(LAB_VARIANTS)
    for rows in points:
        (row,) = rows["results"]
        assert row["status"] == "ok"
        sources = [row[f"{name}_source"] for name in ("IC", "misses", "cycles")]
        assert sources in ([exact, "simulated", "estimated"] for exact in EXACT_IC_SOURCES)
        assert min(row[name] for name in ("IC", "misses", "cycles")) > 0
        assert row["ET_low"] <= row["ET"] <= row["ET_high"]
        assert [thread["thread"] for thread in rows["threads"]] == list(range(row["omp_threads"]))
        assert row["TIC"] == sum(thread["IC"] for thread in rows["threads"])
        assert row["Tmisses"] == sum(thread["misses"] for thread in rows["threads"])
    by_point = {(row["impl"], row["omp_threads"]): row for row in get_result_rows(points)}
    assert by_point["baseline", 4]["TIC"] == by_point["baseline", 4]["IC"]
    assert by_point["baseline", 4]["IC"] == by_point["baseline", 1]["IC"]
    assert by_point["nn", 4]["IC"] == pytest.approx(by_point["nn", 1]["IC"] / 4, rel=0.15)
    assert by_point["nn", 4]["TIC"] == pytest.approx(by_point["nn", 1]["TIC"], rel=0.05)


@pytest.mark.usefixtures("with_translator")
def test_instructions_are_counted_only_on_the_code_that_was_timed(measure):
    rows = get_result_rows(measure(impl="tuned", isa="all", counters="simulated", races=False))
    assert [row["isa"] for row in rows] == get_builtin_catalog().isas
    counts = [row["IC"] for row in rows if row["isa"] != "avx512"]
    assert counts == sorted(set(counts))
    assert {row["IC_source"] for row in rows} == {"translated"}


@pytest.mark.usefixtures("without_translator")
def test_without_the_translator_and_valgrind_only_misses_are_counted(measure, monkeypatch):
    monkeypatch.setenv("PATH", "/nonexistent")
    assert not shutil.which("valgrind")
    (tables,) = measure(counters="simulated")
    (row,) = tables["results"]
    assert ("IC" in row, "TIC" in row, row["misses"] > 0) == (False, False, True)
    assert ("no_valgrind", "IC") in [(note["reason"], note["columns"]) for note in tables["notes"]]


def test_inherited_openmp_variables_change_nothing(measure, monkeypatch):
    for name, value in {"NUM_THREADS": "1", "THREAD_LIMIT": "1", "DYNAMIC": "true"}.items():
        monkeypatch.setenv(f"OMP_{name}", value)
    (rows,) = measure(impl="nn", threads=3, counters="time")
    assert rows["results"][0]["team_size"] == 3
    assert [thread["regions"] for thread in rows["threads"]] == [1, 1, 1]


def test_a_narrow_affinity_mask_marks_points_oversubscribed(measure):
    mask = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {max(mask)})
    try:
        rows = get_result_rows(measure(impl="nn", threads=[1, 2], counters="time"))
    finally:
        os.sched_setaffinity(0, mask)
    assert [(row["status"], row["oversubscribed"]) for row in rows] == [("ok", False), ("ok", True)]


NET = {
    "input": [8, 8, 2],
    "layers": [
        {"type": "conv", "filters": 4, "size": 3},
        {"type": "relu"},
        {"type": "fc", "outputs": 5},
    ],
}


def test_a_variant_that_a_layer_lacks_is_skipped(measure):
    rows = get_result_rows(measure(model=NET, layer="all", impl=["tuned", "nn"], counters="time"))
    assert [row["status"] for row in rows] == ["ok", "skipped", "ok", "skipped", "ok", "ok"]
    assert "ET" not in rows[1]
    assert "relu_layer_t has no variant nn" in rows[3]["note"]


def test_a_step_is_split_by_layer_and_function(measure):
    (rows,) = measure(model=NET, function="train_model", dtype="f32", counters="time")
    assert (rows["results"][0]["status"], rows["results"][0]["layer"]) == ("ok", None)
    parts = [(int(part["layer"]), part["function"]) for part in rows["parts"]]
    assert parts[:3] == [(0, "activate"), (1, "activate"), (2, "activate")]
    assert parts[-1] == (0, "fix_weights")
