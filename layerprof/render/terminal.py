"""The summary table of a run, for a terminal or a notebook."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from layerprof.base.formatting import format_list, format_table
from layerprof.base.sequences import group_by
from layerprof.base.units import format_quantity, format_seconds, format_seconds_range
from layerprof.store.baseline import Baselines
from layerprof.store.captures import get_interval_columns
from layerprof.store.cases import (
    explain_missing_projection,
    find_varying_columns,
    get_projected_range,
    is_timed,
)
from layerprof.store.columns import DEVICE_COUNTS, NOT_MEASURED
from layerprof.store.disturbance import find_disturbed_points
from layerprof.store.notes import Reason
from layerprof.store.rows import NoteRow, ResultRow
from layerprof.store.run_data import RunData

MAX_ROWS = 60
MAX_NOTES = 10
OVERSUBSCRIPTION_NOTE = "* more threads than usable CPUs."
HEADINGS = {"training_inputs_count": "batch", "omp_threads": "threads"}
# A column of these two lists is shown if it varies. Constant TITLE_COLUMNS go into the title.
TITLE_COLUMNS = ("full_name", "dataset", "training_inputs_count", "dtype", "caches")
OPTION_COLUMNS = ("isa", "compiler", "flags", "nvcc_flags", "wait_policy", "bind", "ranks")
FORMATTERS: dict[str, Callable[[float], str]] = {
    "device_time": format_seconds,
    "transfer_time": format_seconds,
    "speedup": "{:.2f}".format,
    "vs_baseline": "{:.2f}".format,
    "IC": format_quantity,
    "TIC": format_quantity,
    "misses": format_quantity,
    "Tmisses": format_quantity,
    "CPI": "{:.3g}".format,
    "CT": format_seconds,
    "device_IC": format_quantity,
    "device_occupancy": "{:.0%}".format,
    "device_coalescing": "{:.0%}".format,
    "device_bank_conflicts": format_quantity,
}


@dataclass(frozen=True)
class Summary:
    """A table of formatted cells, with a title and a warning above it and notes below it."""

    title: str
    table: pd.DataFrame
    notes: list[str]
    warning: str = ""

    def __str__(self) -> str:
        rows = [list(self.table.columns), *self.table.to_numpy().tolist()]
        table = format_table(rows, align_right=True) if len(self.table) else "(no points)"
        header = filter(None, (self.title, self.warning))
        return "\n".join([*header, "", table, "", *self.notes]).rstrip()


def summarize_run(data: RunData) -> Summary:
    """Return the table of the first MAX_ROWS points of `data`, with the sources of its numbers."""
    all_rows = data.get_rows(ResultRow)
    rows = all_rows[:MAX_ROWS]
    key_columns = _list_key_columns(all_rows, data.params)
    table = _format_key_columns(rows, key_columns) | _format_time_columns(rows)

    extra_columns = ["items_per_s", *data.run.get("config", {}).get("events", ()), *data.metrics]
    headings_by_source: dict[str, list[str]] = {}
    for name in data.captures:
        table[name] = _format_column(rows, name, format_quantity)
        table[f"±{name}"] = [_format_relative_error(row, name) for row in rows]
    for name, formatter in (FORMATTERS | dict.fromkeys(extra_columns, format_quantity)).items():
        if data.df[name].notna().any():
            sources = data.get_sources(name)
            heading = f"~{name}" if set(sources) & set(NOT_MEASURED) else name
            table[heading] = _format_column(rows, name, formatter)
            if sources:
                headings_by_source.setdefault(format_list(sources), []).append(heading)

    omitted_count = len(all_rows) - len(rows)
    notes = [f"... and {omitted_count} more points"] if omitted_count else []
    origins = [f"{', '.join(names)}: {source}" for source, names in headings_by_source.items()]
    notes.append("; ".join(["Per call. ET: measured", *origins]) + ".")
    if data.captures:
        notes.append(f"{', '.join(data.captures)}: medians of what the program printed.")
    if any(name not in DEVICE_COUNTS for names in headings_by_source.values() for name in names):
        notes.append("IC, misses, CPI and CT are thread 0's. ~ marks what was not measured.")
    if "device_time" in table:
        notes.append("On the GPU, ET includes the transfers, and rates are over device_time.")
    if any(row.oversubscribed for row in all_rows):
        notes.append(OVERSUBSCRIPTION_NOTE)
    if "~projected" in table:
        notes.append("~projected: the range of ET with a core for each thread; it is not measured.")
    notes += format_missing_projections(data, rows)
    if note := Baselines(data.df, data.params, data.run.get("problem_params")).describe():
        notes.append(note)
    notes += _iter_failure_notes(all_rows, key_columns)
    notes += _iter_point_notes(data, all_rows)
    title = _format_title(data.name, all_rows, key_columns)
    return Summary(title, pd.DataFrame(table, dtype=str), notes, format_disturbance_warning(data))


def summarize_times(data: RunData) -> Summary:
    """Return the table of only the times and the failures of all points of `data`."""
    rows = data.get_rows(ResultRow)
    key_columns = _list_key_columns(rows, data.params)
    table = _format_key_columns(rows, key_columns) | _format_time_columns(rows)
    for name in ("speedup", "vs_baseline"):
        if any(cells := _format_column(rows, name, FORMATTERS[name])):
            table[name] = cells
    notes = [OVERSUBSCRIPTION_NOTE] if any(row.oversubscribed for row in rows) else []
    notes += _iter_failure_notes(rows, key_columns)
    title = _format_title(data.name, rows, key_columns)
    return Summary(title, pd.DataFrame(table, dtype=str), notes, format_disturbance_warning(data))


def _list_key_columns(rows: Sequence[ResultRow], params: Sequence[str]) -> list[str]:
    return [
        *find_varying_columns(rows, TITLE_COLUMNS),
        "impl",
        *find_varying_columns(rows, (*OPTION_COLUMNS, *params)),
        "omp_threads",
    ]


def _format_key_columns(rows: Sequence[ResultRow], names: Sequence[str]) -> dict[str, list[str]]:
    table = {HEADINGS.get(name, name): _format_column(rows, name) for name in names}
    table["threads"] = [f"{row.omp_threads}{'*' if row.oversubscribed else ' '}" for row in rows]
    return table


def has_failed(row: ResultRow) -> bool:
    """Return whether the point gave a wrong result, crashed or timed out."""
    return row.status not in ("ok", "skipped")


def format_missing_projections(data: RunData, rows: Sequence[ResultRow]) -> list[str]:
    """Explain why oversubscribed `rows` have no projected time, unless their own notes do."""
    unprojected_rows = [
        row for row in rows if row.oversubscribed and is_timed(row) and not get_projected_range(row)
    ]
    explained_points = {
        note.point
        for note in data.get_rows(NoteRow, [row.point for row in unprojected_rows])
        if "ET_projected_low" in note.to_note().columns
    }
    rows_by_reason = group_by(
        (row for row in unprojected_rows if row.point not in explained_points),
        lambda row: explain_missing_projection(data, row),
    )
    return [
        f"Not projected: {format_list(row.impl for row in group)}, because {reason}."
        for reason, group in rows_by_reason.items()
    ]


def format_disturbance_warning(data: RunData) -> str:
    """Return a warning with the number of disturbed points, or "" if there are none."""
    if not (disturbed_points := find_disturbed_points(data)):
        return ""
    return (
        f"DISTURBED: other programs took CPU time from {len(disturbed_points):,} of "
        f"{data.df['ET'].count():,} points, so times may be too long. Stop them, and run again."
    )


def _format_title(run_name: str, rows: Sequence[ResultRow], key_columns: Sequence[str]) -> str:
    """Return `run_name`, followed by the values that all `rows` have in common."""
    values = (
        f"{HEADINGS.get(name, '')} {value}".strip()
        for name in (TITLE_COLUMNS if rows else ())
        if name not in key_columns and (value := rows[0].get_value(name)) not in (None, "warm")
    )
    distinct_values = dict.fromkeys(value for value in values if value != run_name)
    return f"{run_name}: {', '.join(distinct_values)}".rstrip(": ")


def _format_time_columns(rows: Sequence[ResultRow]) -> dict[str, list[str]]:
    """Return the column ET and, if any row has them, its error and its projected range."""
    times = _format_column(rows, "ET", format_seconds)
    optional_columns = {
        "±": list(map(_format_relative_error, rows)),
        "~projected": [
            format_seconds_range(*bounds) if bounds else ""
            for bounds in map(get_projected_range, rows)
        ],
    }
    return {
        "ET": [
            time if row.status == "ok" else row.status
            for row, time in zip(rows, times, strict=True)
        ],
        **{heading: cells for heading, cells in optional_columns.items() if any(cells)},
    }


def _format_relative_error(row: ResultRow, name: str = "ET") -> str:
    value, low, high = map(row.get_value, (name, *get_interval_columns(name)))
    if not value or low is None or high is None:
        return ""
    return f"{(high - low) / 2 / abs(value):.1%}"


def _iter_failure_notes(rows: Sequence[ResultRow], key_columns: Sequence[str]) -> Iterator[str]:
    for row in list(filter(has_failed, rows))[:MAX_ROWS]:
        point = ", ".join(
            f"{HEADINGS.get(name, name)} {_format_value(value)}"
            for name in key_columns
            if (value := row.get_value(name)) is not None
        )
        yield f"{row.status.upper()} ({point}): {row.note}"


def _iter_point_notes(data: RunData, rows: Sequence[ResultRow]) -> Iterator[str]:
    """Yield each distinct note of the points that did not fail, with the variants that have it."""
    points = [row.point for row in rows if row.note is not None and not has_failed(row)]
    notes = sorted(
        data.get_rows(NoteRow, points),
        key=lambda note: (note.to_note().reason is not Reason.NOTHING_CHECKED, note.point),
    )
    for text, group in list(group_by(notes, lambda note: note.text).items())[:MAX_NOTES]:
        if group[0].to_note().columns != ("PAPI_REF_CYC",):  # the table omits that column
            variants = ", ".join(dict.fromkeys(note.impl for note in group))
            yield f"{'All' if len(group) == len(points) else variants}: {text}"


def _format_value(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def _format_column(
    rows: Sequence[ResultRow], name: str, formatter: Callable[[Any], str] = _format_value
) -> list[str]:
    return ["" if (value := row.get_value(name)) is None else formatter(value) for row in rows]
