"""The report's tables of the stored rows: results.csv, threads.csv and trace.csv."""

from collections.abc import Callable, Iterable, Sequence

import pandas as pd

from layerprof.base import formatting as fmt
from layerprof.base.units import format_bytes, format_quantity, format_seconds, format_seconds_range
from layerprof.render import terminal
from layerprof.render.report.table import MAX_ROWS, Cell, Heading, Table, TableColumn
from layerprof.store import columns
from layerprof.store.cases import (
    PROBLEM_COLUMNS,
    describe_row,
    find_varying_columns,
    get_projected_range,
)
from layerprof.store.rows import ResultRow, ThreadRow, TraceRow
from layerprof.store.run_data import RunData
from layerprof.store.schema import Row

Formatter = Callable[[float], str]

REQUIRED_AXES = ("impl", "omp_threads")  # shown even if they are constant
SHORT_NAMES = terminal.HEADINGS | {"flops_per_s": "FLOP/s", "items_per_s": "items/s"}
TIME_COLUMNS = ("ET", "ET_low", "ET_high")
DEVICE_TIME_COLUMNS = ("device_time", "device_time_low", "device_time_high", "transfer_time")
RATE_COLUMNS = ("speedup", "efficiency", "vs_baseline", "flops_per_s", "items_per_s")
COUNT_COLUMNS = ("IC", "TIC", "misses", "Tmisses", "L2_misses", "L3_misses", "cycles", "CPI", "CT")


def build_result_tables(data: RunData) -> list[Table]:
    """Return the table of times, and that of counts if there are any. One would be too wide."""
    rows = ResultRow.from_frame(data.df.head(MAX_ROWS))
    axes = _list_axes(data, rows)
    count_table = _build_count_table(data, rows, axes)
    return [_build_time_table(data, rows, axes), *([count_table] if count_table else [])]


def _build_time_table(data: RunData, rows: list[ResultRow], axes: list[str]) -> Table:
    notes = list(dict.fromkeys(row.note for row in rows if row.note))
    note_cells = {note: Cell(str(number), number) for number, note in enumerate(notes, 1)}
    projection_cells = [
        Cell(format_seconds_range(*bounds), bounds[0]) if bounds else Cell("")
        for bounds in map(get_projected_range, rows)
    ]
    table_columns = [
        *_build_result_columns(data, rows, axes, is_axis=True),
        TableColumn(
            _make_result_heading(data, "status"),
            [Cell("" if row.status == "ok" else row.status) for row in rows],
        ),
        *_build_result_columns(data, rows, TIME_COLUMNS),
        TableColumn(
            Heading("~projected", "", "the range of ET with a core for each thread", numeric=True),
            projection_cells,
        ),
        *_build_result_columns(data, rows, (*DEVICE_TIME_COLUMNS, *RATE_COLUMNS)),
        TableColumn(
            _make_result_heading(data, "note"),
            [note_cells[row.note] if row.note else Cell("") for row in rows],
        ),
    ]
    constant_names = _find_filled_columns(
        rows, (name for name in (*columns.POINT, *data.params) if name not in (*axes, "full_name"))
    )
    sentences = [
        f"{describe_row(rows[0], constant_names)}." if constant_names else "",
        "Times are measured, per call.",
        "* marks more threads than usable CPUs." if data.df["oversubscribed"].any() else "",
        _format_truncation_note(data.df, "results.csv"),
        *terminal.format_missing_projections(data, rows[: terminal.MAX_ROWS]),
    ]
    return Table.from_columns("Times", " ".join(filter(None, sentences)), table_columns, notes)


def _build_count_table(data: RunData, rows: list[ResultRow], axes: list[str]) -> Table | None:
    extra_names = [name for name in data.df.columns if name not in (*columns.RESULTS, *data.params)]
    if not data.run:  # in a standalone table, a constant unknown column is not a count
        extra_names = find_varying_columns(rows, extra_names)
    events = data.run.get("config", {}).get("events", ())
    count_names = (*COUNT_COLUMNS, *columns.DEVICE_COUNTS)
    if not (names := _find_filled_columns(rows, [*count_names, *events, *extra_names])):
        return None
    source_names = [name for name in columns.SOURCES if data.df[name].nunique() > 1]
    table_columns = [
        *_build_result_columns(data, rows, axes, is_axis=True),
        *_build_result_columns(data, rows, [*names, *source_names]),
    ]
    caption = "Per call. IC, misses, cycles, CPI and CT are thread 0's."
    return Table.from_columns("Counts", caption, table_columns)


def build_thread_tables(data: RunData) -> list[Table]:
    """Return the tables of per-thread times and counts, omitting one that would be empty."""
    df = data.threads.head(MAX_ROWS)
    threads = ThreadRow.from_frame(df)
    results = data.get_rows(ResultRow, {thread.point for thread in threads})
    result_indices = {row.point: index for index, row in enumerate(results)}
    threads.sort(key=lambda thread: result_indices[thread.point])
    thread_results = [results[result_indices[thread.point]] for thread in threads]
    key_columns = [
        TableColumn(
            _make_heading(data.df, name),
            [_make_cell(row.get_value(name), fmt.format_setting) for row in thread_results],
        )
        for name in _list_axes(data, results)
    ]
    key_columns.append(
        TableColumn(_make_thread_heading(df, "thread"), _make_cells(threads, "thread", True))
    )
    key_names = (*columns.LINK, *columns.SOURCES, "thread")
    value_names = _find_filled_columns(
        threads, (name for name in df.columns if name not in key_names)
    )
    names_by_title = {
        "Time": [name for name in value_names if name.endswith("_time")],
        "Counts": [name for name in value_names if not name.endswith("_time")],
    }
    caption = "Per call. " + _format_truncation_note(data.threads, "threads.csv")
    tables = []
    for title, names in names_by_title.items():
        if value_columns := [
            TableColumn(_make_thread_heading(df, name), _make_cells(threads, name))
            for name in names
        ]:
            tables.append(Table.from_columns(title, caption, [*key_columns, *value_columns]))
    return tables


def build_trace_table(data: RunData) -> Table | None:
    """Return the table of accesses by thread and tensor, or None if the run has no trace."""
    if data.trace.empty:
        return None
    rows = TraceRow.from_frame(data.trace.head(MAX_ROWS))
    axes = [*REQUIRED_AXES, *find_varying_columns(rows, columns.POINT), *data.params, "thread"]
    table_columns = [
        TableColumn(_make_heading(data.trace, name), _make_cells(rows, name, name in axes))
        for name in data.trace.columns
        if name in axes or name not in (*columns.POINT, "point")
    ]
    caption = "Per call. Misses are simulated. " + _format_truncation_note(data.trace, "trace.csv")
    return Table.from_columns("Tensors", caption, table_columns)


def _list_axes(data: RunData, rows: Sequence[ResultRow]) -> list[str]:
    """Return the columns that identify `rows`: problem, variant, settings and thread count."""
    candidates = [
        name for name in (*columns.POINT, *data.params) if name not in (*REQUIRED_AXES, "full_name")
    ]
    varying_names = find_varying_columns(rows, candidates)
    problem_names = [name for name in varying_names if name in PROBLEM_COLUMNS]
    setting_names = [name for name in varying_names if name not in PROBLEM_COLUMNS]
    return [*problem_names, "impl", *setting_names, "omp_threads"]


def _find_filled_columns(rows: Sequence[Row], names: Iterable[str]) -> list[str]:
    """Return the distinct `names` that have a value in at least one row."""
    return [
        name
        for name in dict.fromkeys(names)
        if any(row.get_value(name) is not None for row in rows)
    ]


def _format_truncation_note(df: pd.DataFrame, file_name: str) -> str:
    if len(df) <= MAX_ROWS:
        return ""
    return f"These are the first {MAX_ROWS:,} of {len(df):,} rows; {file_name} has them all."


def _build_result_columns(
    data: RunData, rows: Sequence[ResultRow], names: Iterable[str], is_axis: bool = False
) -> list[TableColumn]:
    return [
        TableColumn(_make_result_heading(data, name), _make_cells(rows, name, is_axis))
        for name in _find_filled_columns(rows, names)
    ]


def _make_heading(
    df: pd.DataFrame, name: str, sources: Iterable[str] = (), meaning: str = ""
) -> Heading:
    flag = ", ".join(source for source in sources if source in columns.NOT_MEASURED)
    is_numeric = pd.api.types.is_numeric_dtype(df[name])
    return Heading(SHORT_NAMES.get(name, name), flag, meaning, is_numeric)


def _make_result_heading(data: RunData, name: str) -> Heading:
    column = columns.RESULTS.get(name)
    meaning = data.metrics.get(name, column.meaning if column else "")
    return _make_heading(data.df, name, data.get_sources(name), meaning)


def _make_thread_heading(df: pd.DataFrame, name: str) -> Heading:
    column = columns.THREADS.get(name)
    source = column.source if column else None
    if name.startswith("simulated_") or source == columns.SIMULATED:
        sources = [columns.SIMULATED]
    else:
        sources = list(df[source].dropna().unique()) if source else []
    heading = _make_heading(df, name, sources, column.meaning if column else "")
    return heading._replace(name=name.removeprefix("simulated_").removesuffix("_time"))


def _make_cells(rows: Sequence[Row], name: str, is_axis: bool = False) -> list[Cell]:
    """Format column `name` of `rows`. The values of an axis are not rounded."""
    formatter = fmt.format_setting if is_axis else _choose_formatter(name)
    cells = []
    for row in rows:
        cell = _make_cell(row.get_value(name), formatter)
        if name == "omp_threads" and isinstance(row, ResultRow) and row.oversubscribed:
            cell = cell._replace(text=f"{cell.text}*")
        cells.append(cell)
    return cells


def _make_cell(value: object, formatter: Formatter) -> Cell:
    if isinstance(value, int | float) and not isinstance(value, bool):
        return Cell(formatter(value), value)
    return Cell("" if value is None else str(value))


def _choose_formatter(name: str) -> Formatter:
    is_thread_time = name in columns.THREADS and "_time" in name
    if is_thread_time or name in (*TIME_COLUMNS, *DEVICE_TIME_COLUMNS, "CT"):
        return lambda seconds: format_seconds(seconds) if seconds > 1e-15 else "0"
    if name.startswith(("bytes_", "working_set")) and not name.endswith("_per_s"):
        return format_bytes
    if name in ("speedup", "vs_baseline"):
        return fmt.format_ratio
    return fmt.format_percent if name == "efficiency" else _format_number


def _format_number(value: float) -> str:
    return f"{value:,.0f}" if 100 <= abs(value) < 1e5 else format_quantity(value)
