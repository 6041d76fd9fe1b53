"""The summary tables at the top of the report."""

from collections.abc import Mapping, Sequence

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_seconds, format_seconds_range
from layerprof.render.explain import SummaryRow
from layerprof.render.model import build_layer_summary
from layerprof.render.report.table import MAX_ROWS, Cell, Heading, Table, TableColumn
from layerprof.store.run_data import RunData

FIRST_SCREEN_ROWS = 10
COLUMN_NOTE = "ET is the time of a call. A speedup is over the same variant on one thread."


def build_summary_tables(
    rows: Sequence[SummaryRow], section_ids: Mapping[str, str]
) -> tuple[Table, Table | None]:
    """Return the table for the first screen and, if that omits some `rows`, the full table.

    `section_ids` maps each variant to the section that its name links to.
    """
    if len(rows) <= FIRST_SCREEN_ROWS:
        return _build_table(rows, section_ids, "Each variant at its fastest."), None
    rows_by_case = group_by(rows, lambda row: row.case)
    if len(rows_by_case) == 1:
        top_rows = rows[:FIRST_SCREEN_ROWS]
        caption = f"The {FIRST_SCREEN_ROWS} fastest of {len(rows):,} variants."
    else:
        top_rows = [fastest_row for fastest_row, *_ in rows_by_case.values()][:FIRST_SCREEN_ROWS]
        has_all_cases = len(top_rows) == len(rows_by_case)
        scope = "each case" if has_all_cases else f"the {len(top_rows)} slowest cases"
        caption = f"The fastest variant in {scope}."
    full_table = _build_table(rows[:MAX_ROWS], section_ids, "")
    full_table.title = f"Every variant in {fmt.format_count(len(rows_by_case), 'case')}"
    if len(rows) > MAX_ROWS:
        full_table.caption += f" These are the first {MAX_ROWS:,} of {len(rows):,} rows."
    return _build_table(top_rows, section_ids, caption), full_table


def build_layer_table(data: RunData) -> Table | None:
    """Return the table of layers, or None unless `data` is a run of a PyTorch model."""
    if not (summary := build_layer_summary(data)):
        return None
    headings = [Heading(str(name)) for name in summary.table.columns]
    cells = [list(map(Cell, row)) for row in summary.table.to_numpy().tolist()]
    return Table("Layers", " ".join(summary.notes), headings, cells)


def _build_table(rows: Sequence[SummaryRow], section_ids: Mapping[str, str], caption: str) -> Table:
    has_case_column = len(rows) > FIRST_SCREEN_ROWS or len({row.case for row in rows}) == len(rows)

    def make_variant_cell(row: SummaryRow) -> Cell:
        detail = "; ".join(filter(None, ["" if has_case_column else row.case, row.setting]))
        return Cell(row.impl, detail=detail, link=section_ids.get(row.impl))

    cells_by_heading = {
        Heading("case"): [Cell(row.case if has_case_column else "") for row in rows],
        Heading("variant"): list(map(make_variant_cell, rows)),
        Heading("ET", "measured", numeric=True): list(map(_make_time_cell, rows)),
        Heading("speedup", meaning="over itself on one thread", numeric=True): [
            _make_ratio_cell(row.speedup) for row in rows
        ],
        Heading("vs baseline", numeric=True): [_make_ratio_cell(row.vs_baseline) for row in rows],
        Heading("ET", "projected", "with a core for each thread", numeric=True): list(
            map(_make_projection_cell, rows)
        ),
        Heading("main cause"): list(map(_make_cause_cell, rows)),
    }
    columns = map(TableColumn._make, cells_by_heading.items())
    return Table.from_columns("Summary", f"{caption} {COLUMN_NOTE}".strip(), columns)


def format_best_time(row: SummaryRow) -> str:
    """Return the ET of `row`, or the reason why it has none."""
    if row.ET is None:
        return "oversubscribed" if row.status == "ok" else row.status
    return format_seconds(row.ET)


def _make_ratio_cell(ratio: float | None) -> Cell:
    return Cell("") if ratio is None else Cell(fmt.format_ratio(ratio), ratio)


def _make_time_cell(row: SummaryRow) -> Cell:
    threads = fmt.format_count(row.threads, "thread") if row.threads else ""
    return Cell(format_best_time(row), row.ET, threads)


def _make_cause_cell(row: SummaryRow) -> Cell:
    return Cell(row.cause.label, detail=row.cause.place) if row.cause else Cell("")


def _make_projection_cell(row: SummaryRow) -> Cell:
    if not (time := row.projected):
        return Cell("")
    threads = fmt.format_count(time.threads, "thread")
    return Cell(format_seconds_range(time.low, time.high), time.low, threads)
