"""Graphs of the user's metrics, events and captures, and of a workload's rates."""

from collections.abc import Iterator
from functools import partial

from layerprof.base import formatting as fmt
from layerprof.base.units import format_quantity
from layerprof.render.graphs import error_bars, footnotes
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store import columns, lab_table
from layerprof.store.captures import list_capture_columns
from layerprof.store.cases import Case, find_varying_columns

PANELS_PER_GRAPH = 6
RATE_COLUMNS = ("items_per_s", "bytes_per_s")


def plan_metric_graphs(case: Case) -> Iterator[GraphSpec]:
    """Yield graphs of the rates, metrics, events and other varying numeric columns of `case`."""
    data = case.data
    known_names = {*columns.RESULTS, *data.params, *lab_table.KINDS}
    known_names.update(list_capture_columns(data.captures))
    extra_names = [str(name) for name in data.df.select_dtypes("number") if name not in known_names]
    candidates = [
        *(RATE_COLUMNS if any(row.items for row in case.points) else ()),
        *data.metrics,
        *data.run.get("config", {}).get("events", ()),
        *find_varying_columns(case.points, extra_names),
    ]
    names = [
        name
        for name in dict.fromkeys(candidates)
        if any(row.get_value(name) is not None for row in case.points)
    ]
    for start in range(0, len(names), PANELS_PER_GRAPH):
        batch = names[start : start + PANELS_PER_GRAPH]
        yield GraphSpec("metrics", partial(_build_metric_figure, case, batch))


def plan_capture_graphs(case: Case) -> Iterator[GraphSpec]:
    """Yield graphs of the numbers that the programs of `case` printed."""
    names = [
        name
        for name in case.data.captures
        if any(row.get_value(name) is not None for row in case.points)
    ]
    for start in range(0, len(names), PANELS_PER_GRAPH):
        batch = names[start : start + PANELS_PER_GRAPH]
        yield GraphSpec("captures", partial(_build_capture_figure, case, batch))


def _build_capture_figure(case: Case, names: list[str]) -> FigureLayout:
    title = f"Captures: {fmt.format_list(fmt.format_literal(name, 24) for name in names)}"
    notes = [
        "Medians over the rounds, with 95% intervals.",
        footnotes.format_missing_values(case.points, names),
    ]
    headings = {name: name for name in names}
    return build_column_panels(case, title, headings, notes, max_columns=2, line_chart_height=2.3)


def _build_metric_figure(case: Case, names: list[str]) -> FigureLayout:
    title = f"Metrics: {fmt.format_list(fmt.format_literal(name, 24) for name in names)}"
    formulas = case.data.metrics
    notes = [
        *(
            f"{name} = {fmt.format_literal(formulas[name], 90)}."
            for name in names
            if name in formulas
        ),
        "Counts are per call.",
        footnotes.format_missing_values(case.points, names),
    ]
    headings = {name: name for name in names}
    return build_column_panels(case, title, headings, notes, max_columns=2, line_chart_height=2.3)


def build_column_panels(
    case: Case,
    title: str,
    headings: dict[str, str],
    notes: list[str],
    max_columns: int,
    line_chart_height: float,
) -> FigureLayout:
    """Build a figure that compares the series of `case` in one panel per column.

    `headings` maps each column's name to its panel's title. Each panel has a separate scale.
    """
    height = error_bars.compute_comparison_height(case, line_chart_height)
    subtitle = footnotes.format_case_subtitle(case)
    layout = FigureLayout(case.data, title, subtitle, len(headings), max_columns, height)
    provenance = footnotes.Provenance(case.data, case.points, headings)
    layout.notes += [*notes, provenance.format_note(), footnotes.format_omissions(case)]
    for panel, (name, heading) in zip(layout.panels, headings.items(), strict=True):
        lines = [error_bars.build_line(case, series, name) for series in case.series]
        error_bars.draw_comparison(layout, panel, case, lines, format_quantity)
        panel.set_title(provenance.format_heading(name, heading))
    return layout
