"""How sources are ordered and skipped, with stub sources on the fake executor."""

import logging
import threading

import pytest

from layerprof.executors.capability import Capability
from layerprof.store.notes import Reason
from layerprof.sweep import scheduler
from layerprof.sweep.source import Source, Stage

from ..fake_executor import FAKE_CONFIG, FakeExecutor


class CycleSource(Source):
    stage = Stage.COUNT
    requires = Capability.NONE
    fills = ("cycles",)

    def measure(self, executor, result):
        result.row.cycles = 10
        result.row.set_value(
            "is_main_thread", threading.current_thread() is threading.main_thread()
        )


class InstructionSource(Source):
    stage = Stage.COUNT
    requires = Capability.NONE
    reads = ("cycles",)
    fills = ("IC",)

    def measure(self, executor, result):
        result.row.IC = 2 * result.row.cycles


class MissSource(Source):
    stage = Stage.COUNT
    requires = Capability.RECOMPILE
    fills = ("misses",)

    def measure(self, executor, result):
        result.row.misses = 1


class LastLevelMissSource(MissSource):
    fills = ("L3_misses",)


@pytest.fixture
def measure_with_sources(fake_machine, measure, monkeypatch):
    def measure_point(*source_types):
        monkeypatch.setattr(scheduler, "SOURCES", source_types)
        (tables,) = measure(**FAKE_CONFIG, model=None)
        return tables

    return measure_point


def test_a_source_runs_after_the_one_whose_column_it_reads(measure_with_sources):
    assert measure_with_sources(InstructionSource, CycleSource)["results"][0]["IC"] == 20


def test_a_dependency_cycle_is_an_error():
    class CyclicSource(CycleSource):
        reads = ("IC",)

    with pytest.raises(ValueError, match="InstructionSource, CyclicSource"):
        scheduler.sort_sources([InstructionSource, CyclicSource])


def test_sources_that_are_skipped_for_one_reason_share_a_note(
    measure_with_sources, monkeypatch, caplog
):
    reason = Reason.NO_SOURCE.make_note()
    monkeypatch.setattr(FakeExecutor, "get_unsupported_reason", lambda self, missing: reason)
    with caplog.at_level(logging.DEBUG, "layerprof"):
        tables = measure_with_sources(MissSource, LastLevelMissSource, CycleSource)
    assert (tables["results"][0]["misses"], tables["results"][0]["cycles"]) == (None, 10)
    notes = [(note["reason"], note["columns"]) for note in tables["notes"]]
    assert notes == [("no_source", "misses L3_misses")]
    assert "skipped MissSource, which requires RECOMPILE" in caplog.text
    assert "source CycleSource took" in caplog.text


@pytest.mark.parametrize("capabilities", [Capability.CONCURRENT, Capability.NONE])
def test_only_concurrent_points_are_counted_in_threads(
    measure_with_sources, monkeypatch, capabilities
):
    monkeypatch.setattr(FakeExecutor, "declared_capabilities", capabilities)
    (row,) = measure_with_sources(CycleSource)["results"]
    assert row["is_main_thread"] == (capabilities is Capability.NONE)
