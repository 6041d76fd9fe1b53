"""The time and OpenMP's waits of each layer and operator, from passes that mark their segments."""

import itertools
import math
import statistics
from collections.abc import Sequence
from typing import Any

from layerprof.executors.base import Executor
from layerprof.executors.capability import Capability
from layerprof.executors.launch import OBSERVED
from layerprof.executors.whole_model import WholeModelExecutor
from layerprof.store.rows import LayerRow, OperatorRow, ResultRow
from layerprof.sweep import sampling
from layerprof.sweep.point_result import PointResult
from layerprof.sweep.source import Source, Stage
from layerprof.sweep.sources.model.description import DescriptionReply, PassDescription
from layerprof.sweep.sources.model.segments import BACKWARD, Array, Segments
from layerprof.sweep.sources.openmp import MAX_TIMELINE_POINTS, TIME_COLUMNS
from layerprof.sweep.sources.point_values import get_call_time, get_team_size
from layerprof.sweep.sources.timeline import make_name_event
from layerprof.sweep.timing import SLOW_CALL_SECONDS
from layerprof.worker.process import WorkerError

# A thread's values after the number of its regions, as in harness/observer/interface.hpp.
REGION_TIME_COLUMNS = ("work_time", "barrier_time", "lock_time", "fork_join_time")
THREAD_WIDTH = 1 + len(REGION_TIME_COLUMNS)
MAX_PASSES = 40  # in one attempt
MAX_ATTEMPTS = 3
MAX_SLOWDOWN = 1.15  # of marked passes over ET, beyond which an attempt is repeated
BETWEEN_LAYERS = "(between layers)"


class LayerTimes(Source):
    """Fills layer_times.csv, operators.csv and the timeline, with times that add up to ET."""

    stage = Stage.PROFILE
    requires = Capability.MARK_SEGMENTS
    fills = ("flops", "bytes", "marked_ET", *TIME_COLUMNS)

    _description: PassDescription | None = None

    def measure(self, executor: Executor, result: PointResult) -> None:
        assert isinstance(executor, WholeModelExecutor)
        pass_count = choose_pass_count(sampling.compute_budget(self.plan) / 4, result)
        try:
            if not self._description:
                reply = DescriptionReply.model_validate(executor.describe_pass())
                self._description = PassDescription(reply)
            segments = _time_best_attempt(executor, result, pass_count)
        except WorkerError as error:
            result.add_note(error.to_gap_note().for_columns(label="times by layer"))
            return
        record_times(result, self._description, segments)


def _time_best_attempt(executor: Executor, result: PointResult, pass_count: int) -> Segments:
    """Return the fastest attempt. ET omits disturbed rounds, so a slow one is repeated."""

    def compute_median_seconds(segments: Segments) -> float:
        return float(statistics.median(segments.values[:, :, 0].sum(axis=1)))

    attempts = []
    is_expensive = result.row.oversubscribed or get_call_time(result) > SLOW_CALL_SECONDS
    for _ in range(1 if is_expensive else MAX_ATTEMPTS):
        reply = executor.send_request(OBSERVED, "time_segments", {"calls": pass_count})
        attempts.append(Segments.from_reply(reply))
        if compute_median_seconds(attempts[-1]) < MAX_SLOWDOWN * get_call_time(result):
            break
    return min(attempts, key=compute_median_seconds)


def choose_pass_count(seconds: float, result: PointResult) -> int:
    """Return the passes that fill `seconds`, but at least enough for an interval."""
    if result.row.oversubscribed:
        return 1
    if (pass_seconds := get_call_time(result)) > SLOW_CALL_SECONDS:
        return sampling.MIN_ROUNDS_FOR_INTERVAL
    return min(max(int(seconds / pass_seconds), sampling.MIN_ROUNDS_FOR_RANK_INTERVAL), MAX_PASSES)


def record_times(result: PointResult, description: PassDescription, segments: Segments) -> None:
    """Fill `result` from `segments`, the reply to "time_segments"."""
    import numpy as np

    result.row.flops, result.row.bytes = description.flops or None, description.bytes
    numbers = np.array([description.find_layer_number(label) for label in segments.labels])
    medians = np.median(segments.values, axis=0)
    layer_rows = [*description.build_layer_rows(), LayerRow(name=BETWEEN_LAYERS)]
    selections = [np.flatnonzero(numbers == row.layer) for row in layer_rows]
    # By layer and by pass.
    seconds = np.array([segments.values[:, indices, 0].sum(axis=1) for indices in selections])
    layer_medians = np.median(seconds, axis=1)
    result.row.marked_ET = marked_seconds = float(layer_medians.sum())
    result.layer_times, result.operators = layer_rows, []
    for row, indices, median, fractions in zip(
        layer_rows, selections, layer_medians, seconds / seconds.sum(axis=0), strict=True
    ):
        row.ET = float(median) / marked_seconds * get_call_time(result)
        row.ET_low, row.ET_high = _estimate_interval(row.ET, fractions.tolist(), result.row)
        scale = row.ET / (medians[indices, 0].sum() or 1)
        for index in indices:
            result.operators += [
                _fill_times(
                    description.build_operator_row(segments.labels[index], thread),
                    medians[index],
                    scale,
                )
                for thread in range(get_team_size(result))
            ]
    _record_totals(result)
    if result.point.number < MAX_TIMELINE_POINTS:
        result.timeline = _build_timeline(result, description, segments)


def _estimate_interval(
    seconds: float, fractions: list[float], point: ResultRow
) -> tuple[float | None, float | None]:
    """Combine the independent relative errors of ET and of a layer's fraction of a pass."""
    if not (point.ET and point.ET_low and point.ET_high and len(fractions) > 1):
        return None, None
    low, median, high = sampling.estimate_median(fractions, fractions)
    if not median:
        return None, None
    return (
        seconds * max(0, 1 - math.hypot(1 - low / median, 1 - point.ET_low / point.ET)),
        seconds * (1 + math.hypot(high / median - 1, point.ET_high / point.ET - 1)),
    )


def _split_thread_values(values: Sequence[float], thread: int) -> tuple[float, list[float]]:
    """Return a thread's regions, and its seconds for each of REGION_TIME_COLUMNS."""
    regions, *times = values[1 + thread * THREAD_WIDTH :][:THREAD_WIDTH]
    return regions, [max(0, time) for time in times]


def _fill_times(row: OperatorRow, medians: Array, scale: float) -> OperatorRow:
    values = medians.tolist()
    row.regions, times = _split_thread_values(values, row.thread)
    seconds = scale * values[0]
    # The medians of a thread's parts can add up to more than the median of the segment.
    part_scale = seconds / (max(sum(times), values[0]) or 1)
    for column, time in zip(REGION_TIME_COLUMNS, times, strict=True):
        row.set_value(column, part_scale * time)
    row.serial_time = max(0, seconds - part_scale * sum(times))
    row.ET = seconds if row.thread == 0 else None
    return row


def _record_totals(result: PointResult) -> None:
    for thread in range(get_team_size(result)):
        rows = [row for row in result.operators if row.thread == thread]
        for column in ("regions", *TIME_COLUMNS):
            result.threads[thread].set_value(column, sum(row.get_value(column) for row in rows))
    if backward_rows := [row for row in result.operators if row.phase == BACKWARD and row.ET]:
        for layer in result.layer_times:
            layer.backward_time = sum(r.ET or 0 for r in backward_rows if r.layer == layer.layer)


def _build_timeline(
    result: PointResult, description: PassDescription, segments: Segments
) -> dict[str, Any]:
    """Return one marked pass as trace events, with one for each thread in each call of a layer."""
    threads = range(get_team_size(result))
    events = [make_name_event("process", 0, str(result.point))]
    events += [make_name_event("thread", thread, f"thread {thread}") for thread in threads]

    def identify_call(span: tuple[Any, ...]) -> tuple[int | None, str, bool]:
        number = description.find_layer_number(label := span[0])
        name = BETWEEN_LAYERS if number is None else description.format_layer_name(label)
        return number, name, label.is_backward

    start = 0.0
    for (number, name, is_backward), spans in itertools.groupby(segments.spans, identify_call):
        values = list(map(sum, zip(*(values for _, values in spans), strict=True)))
        for thread in threads:
            _, (work, *waits) = _split_thread_values(values, thread)
            # Thread 0 also works outside parallel regions.
            if (busy_seconds := work if thread else values[0] - sum(waits)) > 0:
                arguments = {
                    "layer": number,
                    "backward": is_backward,
                    "busy_us": 1e6 * busy_seconds,
                }
                times = {"ts": 1e6 * start, "dur": 1e6 * values[0], "args": arguments}
                events.append(
                    {"name": name, "cat": "layer", "ph": "X", "pid": 0, "tid": thread} | times
                )
        start += values[0]
    return {"traceEvents": events, "otherData": {"whole": True}}
