"""The instructions, misses and cycles of each operator and thread of a PyTorch model."""

from collections.abc import Sequence
from typing import Any

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import WorkerSpec
from layerprof.sweep.hardware import EVENT_COLUMNS
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.model.segments import Array, Label, Segments
from layerprof.sweep.sources.point_values import get_call_time, get_team_size
from layerprof.worker.process import WorkerError

COUNT_COLUMNS = ("IC", "misses", "cycles")
TRANSLATED_COLUMNS = ("IC", "misses")  # of each thread, as in harness/worker/segments.hpp
HARDWARE_PASS_COUNT = 3


class LayerCounters(Source):
    """Reads hardware counters at each boundary, or else estimates cycles from the times."""

    stage = Stage.PROFILE
    requires = Capability.MARK_SEGMENTS
    reads = ("marked_ET", "cycles")

    def is_enabled(self) -> bool:
        return self.config.counters != "time"

    def measure(self, executor: Executor, result: PointResult) -> None:
        import numpy as np

        if self.is_fallback_for("cycles"):
            _estimate_cycles(result)
        spec = WorkerSpec(libraries=self.hardware.libraries)
        for group in self.hardware.groups if result.operators else ():
            events = [event for event in group.events if EVENT_COLUMNS.get(event) in COUNT_COLUMNS]
            if not events:
                continue
            arguments = {"source": group.source, "events": events, "calls": HARDWARE_PASS_COUNT}
            try:
                segments = Segments.from_reply(
                    executor.send_request(spec, "count_segments", arguments)
                )
            except WorkerError as error:
                result.add_note(error.to_gap_note().for_columns(label="counts by layer"))
                continue
            medians = np.maximum(0, np.median(segments.values, axis=0))
            by_thread = medians.reshape(len(medians), -1, len(events))
            _record_counts(result, segments.labels, by_thread, [EVENT_COLUMNS[e] for e in events])


def record_translated_counts(
    result: PointResult, reply: dict[str, Any], columns: Sequence[str]
) -> None:
    """Fill those of TRANSLATED_COLUMNS that are in `columns`, from the last translated pass."""
    segments = Segments.from_reply(reply)
    by_thread = segments.values[-1].reshape(len(segments.labels), -1, len(TRANSLATED_COLUMNS))
    # The last row is that of the threads outside the team, which may only have been idle.
    thread_count = min(len(result.threads), get_team_size(result) + 1)
    indices = [TRANSLATED_COLUMNS.index(column) for column in columns]
    _record_counts(result, segments.labels, by_thread[:, :thread_count, indices], columns)


def _record_counts(
    result: PointResult,
    labels: Sequence[Label],
    counts: Array,
    columns: Sequence[str],
) -> None:
    """`counts` is indexed like `labels`, then by thread, and then like `columns`."""
    rows = {(Label.from_row(row), row.thread): row for row in result.operators}
    for label, by_thread in zip(labels, counts.tolist(), strict=True):
        if not (first := rows.get((label, 0))):
            continue
        for thread, values in enumerate(by_thread):
            if not (row := rows.get((label, thread))):
                identity = ("layer", "module_index", "module", "operator", "phase")
                row = type(first)(
                    thread=thread, **{name: first.get_value(name) for name in identity}
                )
                result.operators.append(row)
            row.update(dict(zip(columns, values, strict=True)))


def _estimate_cycles(result: PointResult) -> None:
    """Divide thread 0's estimated cycles among the operators in proportion to their times."""
    if cycles := result.threads[0].cycles:
        for row in result.operators:
            row.cycles = row.ET and cycles * row.ET / get_call_time(result)
