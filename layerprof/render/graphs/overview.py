"""Graphs that show all cases of a sweep together."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_quantity, format_seconds
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.error_bars import Line
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.render.terminal import HEADINGS
from layerprof.store.cases import MAX_SERIES, Case, describe_row, get_cost_key

MAX_CASES = 60
MAX_PANELS = 6
MIN_SIZE_COUNT = 3  # a column needs this many values to be the x axis of a line chart
# By column: its name in the title, the label of its axis, and its formatter.
QUANTITIES: dict[str, tuple[str, str, scales.Formatter]] = {
    "ET": ("time", "ET, time per call", format_seconds),
    "items_per_s": ("rate", "items per second", format_quantity),
}


def plan_overview_graphs(cases: Sequence[Case]) -> Iterator[GraphSpec]:
    """Yield line charts against a swept size if there is one, or else a row for each case."""
    if len(cases) < 2:
        return
    size_column = _find_size_column(cases)
    other_columns = [name for name in cases[0].distinguishing_columns if name != size_column]
    cases_by_panel = group_by(cases, lambda case: describe_row(case.rows[0], other_columns))
    if size_column is None or len(cases_by_panel) > MAX_PANELS:
        yield GraphSpec("overview", partial(_build_case_list_figure, cases))
        return
    build = partial(_build_size_figure, cases, cases_by_panel, size_column)
    yield GraphSpec("overview", partial(build, "ET"))
    if any(row.items for case in cases for row in case.timed):
        yield GraphSpec("overview_rate", partial(build, "items_per_s"))


def _find_size_column(cases: Sequence[Case]) -> str | None:
    """Return the batch or workload parameter with the most values, all positive numbers."""
    value_counts = {}
    for name in cases[0].distinguishing_columns:
        values = {case.rows[0].get_value(name) for case in cases}
        is_size = all(isinstance(value, int | float) and value > 0 for value in values)
        if is_size and name != "layer" and len(values) >= MIN_SIZE_COUNT:
            value_counts[name] = len(values)
    return max(value_counts, key=value_counts.__getitem__, default=None)


def _select_variants(cases: Sequence[Case]) -> tuple[dict[str, int], list[str]]:
    """Return the style indices of the variants that occur in the most cases, and footnotes."""
    case_counts = Counter(series.impl for case in cases for series in case.best_series)
    variants = [impl for impl, _ in case_counts.most_common()]
    style_indices = {
        impl: cases[0].style_indices.get(impl, index)
        for index, impl in enumerate(variants[:MAX_SERIES])
    }
    omitted = fmt.format_list(map(footnotes.format_variant, variants[MAX_SERIES:]))
    return style_indices, [
        "ET is measured. Each variant is at its fastest thread count and setting.",
        f"Left out: {omitted}." if omitted else "",
        footnotes.format_failures(row for case in cases for row in case.rows),
    ]


def _build_size_figure(
    cases: Sequence[Case], cases_by_panel: dict[str, list[Case]], size_column: str, column: str
) -> FigureLayout:
    size_label = fmt.format_literal(HEADINGS.get(size_column, size_column), 30)
    quantity, axis_label, formatter = QUANTITIES[column]
    title = f"Each variant's best {quantity} against {size_label}"
    subtitle = footnotes.format_common_subtitle(cases)
    layout = FigureLayout(cases[0].data, title, subtitle, len(cases_by_panel))
    style_indices, layout.notes = _select_variants(cases)
    sizes = sorted({case.rows[0].get_value(size_column) for case in cases})
    y_range = [series.best.get_value(column) or 0 for case in cases for series in case.best_series]
    for panel, (panel_title, group) in zip(layout.panels, cases_by_panel.items(), strict=True):
        values = {
            (series.impl, case.rows[0].get_value(size_column)): series.best.get_value(column)
            for case in group
            for series in case.best_series
        }
        lines = [
            Line(
                footnotes.format_variant(impl),
                style_index,
                {size: Interval.from_value(values.get((impl, size))) for size in sizes},
            )
            for impl, style_index in style_indices.items()
        ]
        scales.set_size_axis(panel, sizes, f"{size_label} (log scale)")
        scales.set_log_axis(panel, "y", y_range, formatter)
        error_bars.draw_lines(layout, panel, lines)
        panel.set_title(fmt.format_literal(panel_title))
        panel.set_ylabel(f"{axis_label} (log scale)")
    return layout


def _build_case_list_figure(all_cases: Sequence[Case]) -> FigureLayout:
    slowest_ids = {id(case) for case in sorted(all_cases, key=get_cost_key)[:MAX_CASES]}
    cases = [case for case in all_cases if id(case) in slowest_ids]
    layout = FigureLayout(
        all_cases[0].data,
        "Each variant's best time in each case",
        footnotes.format_common_subtitle(all_cases),
        panel_height=max(min(0.3 * len(cases), 6), 0.17 * len(cases), 1),
    )
    (panel,) = layout.panels
    style_indices, layout.notes = _select_variants(cases)
    best_rows = [(y, series.best) for y, case in enumerate(cases) for series in case.best_series]
    for index, (impl, style_index) in enumerate(style_indices.items()):
        y_offset = (index - (len(style_indices) - 1) / 2) * 0.4 / len(style_indices)
        coordinates = ((row.ET, y + y_offset) for y, row in best_rows if row.impl == impl)
        marker_style = style.get_line_style(style_index, linestyle="")
        (handle,) = panel.plot(*zip(*coordinates, strict=True), **marker_style)
        layout.legend[footnotes.format_variant(impl)] = handle
    scales.set_row_axis(panel, [case.label for case in cases])
    scales.set_log_axis(panel, "x", [row.ET for _, row in best_rows], format_seconds)
    panel.yaxis.grid(True, color=style.SHADE)
    panel.set_xlabel("ET, time per call (log scale): lower is better")
    if len(cases) < len(all_cases):
        layout.notes.append(f"These are the {len(cases)} slowest of {len(all_cases):,} cases.")
    return layout
