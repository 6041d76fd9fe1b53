"""The text summary of a trace, and the table of its findings."""

import dataclasses
import itertools
import statistics
from collections.abc import Callable, Iterator

import pandas as pd

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_bytes, format_quantity
from layerprof.config.cache import Cache
from layerprof.render.trace.labels import describe_l1, format_common_settings, format_point_labels
from layerprof.store import columns
from layerprof.store.notes import Reason
from layerprof.store.rows import ResultRow, TraceRow
from layerprof.store.run_data import TraceData

MAX_POINTS = 32
MAX_TENSORS = 8  # per point
MAX_FINDINGS = 5  # per point
MIN_TENSOR_FRACTION = 0.01  # of a point's accesses or misses, for a tensor to be listed
# Threads are merged into one row if these columns differ by at most GROUPING_TOLERANCE.
GROUPING_COLUMNS = (
    "bytes_touched",
    "reads_per_element",
    "writes_per_element",
    "working_set",
    "misses",
)
GROUPING_TOLERANCE = 0.1  # relative
LEGEND = """\
Each row holds for each of its threads, in one call that starts with empty caches.
touched      distinct bytes; in parallel regions only, if the thread uses the tensor there
slices       the typical length of a contiguous range of those bytes
reads/writes for each element touched
working set  the cache that this tensor alone needs to catch nine in ten of its reuses
shared       lines that another thread touches too
~misses      simulated, in {l1}
trace.csv has every thread and tensor."""

FINDING_KINDS = {
    Reason.RACE: "race",
    Reason.STRAY_WRITE: "stray write",
    Reason.CRASHED: "crash",
    Reason.FALSE_SHARING: "false sharing",
}


def get_finding_kind(reason: Reason, status: str) -> str:
    """Return the `kind` of a note with `reason`, on a point with `status`."""
    return FINDING_KINDS.get(reason, "not traced" if status in ("skipped", "timeout") else "note")


def build_findings_table(data: TraceData) -> pd.DataFrame:
    """Return a row for each note, with its `kind`, its `text` and the columns of its point."""
    point_columns = [*columns.POINT, *data.run["params"], "status"]
    table = data.notes[["point", "reason", "text"]].merge(data.points[["point", *point_columns]])
    reasons = map(Reason.from_name, table["reason"])
    table["kind"] = list(map(get_finding_kind, reasons, table["status"]))
    return table[[*point_columns, "kind", "text", "point"]]


def summarize_trace(data: TraceData) -> str:
    """Return a table of the main tensors of each point, followed by a legend and the findings."""
    rows, params = data.get_rows(ResultRow), data.run["params"]
    labels = dict(zip((row.point for row in rows), format_point_labels(rows, params), strict=True))
    traced_points = list(dict.fromkeys(data.table["point"]))
    sections = [f"{data.name}: {format_common_settings(rows, params)}".rstrip(": ")]
    sections += [
        f"{labels[point]}\n{_format_tensor_table(trace_rows)}"
        for point, trace_rows in data.group_rows_by_point(
            TraceRow, traced_points[:MAX_POINTS]
        ).items()
    ]
    if (omitted_count := len(traced_points) - MAX_POINTS) > 0:
        sections.append(f"... and {fmt.format_count(omitted_count, 'more point')}")
    if traced_points:
        sections.append(LEGEND.format(l1=describe_l1(Cache.model_validate(data.run["cache"]))))
    return "\n\n".join([*sections, "\n".join(_iter_finding_lines(data, labels))])


def _iter_finding_lines(data: TraceData, labels: dict[int, str]) -> Iterator[str]:
    findings = build_findings_table(data).groupby("point").head(MAX_FINDINGS)
    for (kind, text), group in findings.groupby(["kind", "text"], sort=False):
        points = fmt.format_list((labels[point] for point in group["point"]), 4, "; ")
        yield f"{str(kind).upper()} ({points}): {text}"
    clean_points = set(data.table["point"]) - set(data.notes["point"])
    if len(clean_points) == len(labels):
        yield "No races, stray writes or false sharing."
    elif clean_points:
        others = fmt.format_count(len(clean_points), "other point")
        yield f"No races, stray writes or false sharing in {others}."


def _format_tensor_table(rows: list[TraceRow]) -> str:
    """Format one point's `rows`, with a line for each tensor and group of similar threads."""
    rows_by_tensor = group_by(rows, lambda row: row.tensor)
    lines = [
        {
            "tensor": tensor,
            "threads": _format_thread_ranges([row.thread for row in group]),
            **_format_cells(group),
        }
        for tensor in _select_main_tensors(rows_by_tensor)
        for group in _group_similar_threads(list(map(_to_parallel_counts, rows_by_tensor[tensor])))
    ]
    table = [list(lines[0]), *(list(line.values()) for line in lines)]
    return fmt.format_table(table, align_right=True)


def _select_main_tensors(rows_by_tensor: dict[str, list[TraceRow]]) -> list[str]:
    """Return the tensors with the largest fractions of the accesses or of the misses."""
    accesses, misses = {}, {}
    for tensor, rows in rows_by_tensor.items():
        # "other" is mostly stacks, which matter only if they miss.
        accesses[tensor] = 0 if tensor == "other" else sum(row.accesses or 0 for row in rows)
        misses[tensor] = sum(row.misses or 0 for row in rows)
    fractions = {
        tensor: max(counts[tensor] / (sum(counts.values()) or 1) for counts in (accesses, misses))
        for tensor in rows_by_tensor
    }
    min_fraction = min(MIN_TENSOR_FRACTION, max(fractions.values()))
    tensors = [tensor for tensor, fraction in fractions.items() if fraction >= min_fraction]
    return sorted(tensors, key=lambda tensor: -fractions[tensor])[:MAX_TENSORS]


def _to_parallel_counts(row: TraceRow) -> TraceRow:
    """Return `row` with the counts from parallel regions, if it has any.

    Thread 0 also runs the serial code, which would obscure its part of the parallel work.
    """
    if not row.parallel_bytes_touched:
        return row
    return dataclasses.replace(
        row,
        bytes_touched=row.parallel_bytes_touched,
        reads_per_element=row.parallel_reads_per_element,
        writes_per_element=row.parallel_writes_per_element,
    )


def _group_similar_threads(rows: list[TraceRow]) -> list[list[TraceRow]]:
    def is_similar(row: TraceRow, first_row: TraceRow) -> bool:
        return all(
            abs(row.get_value(name) - first_row.get_value(name))
            <= GROUPING_TOLERANCE * first_row.get_value(name)
            for name in GROUPING_COLUMNS
        )

    groups: list[list[TraceRow]] = []
    for row in rows:
        if group := next((group for group in groups if is_similar(row, group[0])), None):
            group.append(row)
        else:
            groups.append([row])
    return groups


def _format_cells(rows: list[TraceRow]) -> dict[str, str]:
    """Return the medians of `rows` and their two main causes of misses, by heading."""

    def format_median(name: str, formatter: Callable[[float], str]) -> str:
        values = [value for row in rows if (value := row.get_value(name)) is not None]
        return formatter(statistics.median_low(values)) if values else ""

    misses = {cause: sum(row.get_value(cause) for row in rows) for cause in columns.MISS_CAUSES}
    total_misses = sum(misses.values())
    main_causes = [cause for cause, count in misses.items() if count > total_misses / 10]
    main_causes.sort(key=lambda cause: -misses[cause])
    return {
        "size": format_median("tensor_bytes", format_bytes),
        "touched": format_median("bytes_touched", format_bytes),
        "slices": format_median("slice_bytes", format_bytes),
        "reads": format_median("reads_per_element", _format_uses_per_element),
        "writes": format_median("writes_per_element", _format_uses_per_element),
        "working set": format_median("working_set", format_bytes),
        "shared": format_median("shared_lines", format_quantity),
        "~misses": format_median("misses", format_quantity),
        "causes": ", ".join(
            f"{misses[cause] / total_misses:.0%} {cause.replace('_', ' ')}"
            for cause in main_causes[:2]
        ),
    }


def _format_uses_per_element(count: float) -> str:
    return f"{count:,.0f}" if count >= 100 else f"{count:.3g}"


def _format_thread_ranges(threads: list[int]) -> str:
    """Format ascending `threads` as "0-3,6", or as "8 of 0-14" if that needs over four ranges."""
    ranges = [
        [thread for _, thread in group]
        for _, group in itertools.groupby(enumerate(threads), lambda pair: pair[1] - pair[0])
    ]
    if len(ranges) > 4:
        return f"{len(threads)} of {threads[0]}-{threads[-1]}"
    return ",".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in ranges)
