"""Graphs of a variant's time against its swept parameters, isa, flags and thread placement."""

import dataclasses
import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import LogNorm
from matplotlib.patches import Patch, Rectangle

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by, select_evenly
from layerprof.base.units import format_seconds
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.error_bars import Bar, Line
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.cases import Case, describe_row, find_fastest, is_timed
from layerprof.store.rows import ResultRow, TimedRow

RowGroups = list[list[ResultRow]]  # one group per thread count

MAX_THREAD_COUNTS = 4
MAX_BARS = 40
MAX_LABELLED_ROWS = 16  # of a heat map
COLOR_MAP = "viridis_r"


def plan_setting_graphs(case: Case) -> Iterator[GraphSpec]:
    """Yield a graph for each variant that was swept over a setting."""
    for series in case.best_series:
        if swept_names := case.get_swept_settings(series.impl):
            build = partial(_build_setting_figure, case, series.impl, swept_names)
            yield GraphSpec(f"settings_{series.impl}", build, series.impl)


def _build_setting_figure(case: Case, impl: str, swept_names: list[str]) -> FigureLayout:
    """Draw a heat map for two settings, lines for one numeric setting, or else bars.

    Of more than two settings, those with the smallest effect are fixed at their best values.
    """
    all_rows = list(map(_exclude_copies, case.variants[impl]))
    timed_rows = list(filter(is_timed, all_rows))
    best_row = find_fastest(timed_rows)
    fixed_names = sorted(swept_names, key=partial(_compute_effect, timed_rows), reverse=True)[2:]
    axis_names = [name for name in swept_names if name not in fixed_names]
    rows = [
        row
        for row in all_rows
        if all(row.get_value(name) == best_row.get_value(name) for name in fixed_names)
    ]
    rows_by_threads = group_by(rows, lambda row: row.omp_threads)
    thread_counts = sorted({row.omp_threads for row in rows if is_timed(row)})
    if len(thread_counts) > MAX_THREAD_COUNTS:
        sampled_counts = select_evenly(thread_counts, MAX_THREAD_COUNTS - 1)
        thread_counts = sorted({*sampled_counts, best_row.omp_threads})
    groups = [rows_by_threads[count] for count in thread_counts]

    title = (
        f"{footnotes.format_variant(impl)} is fastest with {describe_row(best_row, swept_names)}"
    )
    best_time = f"{format_seconds(best_row.ET)} at {footnotes.format_processor([best_row])}"
    create_layout = partial(FigureLayout, case.data, title, f"{best_time}; {case.title}")
    axes = {name: _list_values(rows, name) for name in axis_names}
    name, values = next(iter(axes.items()))
    if len(axes) == 2:
        layout = create_layout(len(groups), panel_height=min(3.6, 1.2 + 0.3 * len(values)))
        _draw_heat_maps(layout, groups, axes)
    elif _is_numeric(values):
        layout = create_layout()
        _draw_lines(layout, groups, name, values)
    else:
        ranked_rows = sorted(timed_rows, key=lambda row: row.ET)
        ranked_values = list(dict.fromkeys(row.get_value(name) for row in ranked_rows))
        omitted_values = ranked_values[MAX_BARS // len(groups) :]
        values = [value for value in values if value not in omitted_values][:MAX_BARS]
        height = error_bars.compute_bar_panel_height(len(values) * len(groups))
        layout = create_layout(panel_height=height)
        _draw_bars(layout, groups, name, values)
        if omitted_values:
            layout.notes.append(f"The {len(omitted_values)} slowest values are left out.")

    if tie_count := sum(row is not best_row and _has_overlap(row, best_row) for row in timed_rows):
        layout.notes.append(
            f"The intervals of {fmt.format_count(tie_count, 'other point')} overlap the best "
            "one's, so it may be a tie."
        )
    if fixed_names:
        fixed_values = describe_row(best_row, fixed_names)
        layout.notes.append(f"Held at the best point's values: {fixed_values}.")
    if len(groups) < len(rows_by_threads):
        layout.notes.append(f"{len(groups)} of {len(rows_by_threads)} thread counts are shown.")
    layout.notes.append(footnotes.format_failures(rows))
    return layout


def _exclude_copies(row: ResultRow) -> ResultRow:
    """Replace a GPU point's ET by its kernels' time, without the noise of the copies."""
    if not row.device_time:
        return row
    low, high = row.device_time_low, row.device_time_high
    return dataclasses.replace(row, ET=row.device_time, ET_low=low, ET_high=high)


def _get_time_name(groups: RowGroups) -> str:
    return "device_time" if any(row.device_time for row in groups[0]) else "ET"


def _format_time_source(groups: RowGroups) -> str:
    if _get_time_name(groups) == "ET":
        return footnotes.format_time_source(groups[0])
    return "device_time is measured by CUDA's events, and excludes the copies."


def _has_overlap(row: TimedRow, best_row: TimedRow) -> bool:
    return bool(row.ET_low and best_row.ET_high and row.ET_low <= best_row.ET_high)


def _compute_effect(rows: list[TimedRow], name: str) -> float:
    """Return the ratio of the best times with the worst and the best value of setting `name`."""
    groups = group_by(rows, lambda row: row.get_value(name))
    times = [find_fastest(group).ET for group in groups.values()]
    return max(times) / min(times)


def _is_numeric(values: Sequence[object]) -> bool:
    return all(isinstance(value, int | float) for value in values)


def _list_values(rows: list[ResultRow], name: str) -> list[Any]:
    """Return the distinct values of column `name`, sorted if they are numbers."""
    values = list(dict.fromkeys(row.get_value(name) for row in rows))
    return sorted(values) if _is_numeric(values) else values


def _get_time(row: ResultRow | None) -> Interval | None:
    return Interval.from_row(row, "ET") if row and is_timed(row) else None


def _set_category_ticks(
    panel: Axes, axis_name: scales.AxisName, name: str, values: list[Any], max_ticks: int
) -> None:
    """Label the positions 0, 1, ... with `values`, skipping some if they exceed `max_ticks`."""
    labels = [fmt.format_literal(fmt.format_setting(value), 28) for value in values]
    if axis_name == "x":  # `max_ticks` assumes labels of four characters
        max_ticks = max(min(max_ticks, max_ticks * 5 // (max(map(len, labels)) + 1)), 1)
    step = math.ceil(len(values) / max_ticks)
    axis = panel.xaxis if axis_name == "x" else panel.yaxis
    scales.set_ticks(axis, range(0, len(values), step), labels[::step])
    axis.set_label_text(fmt.format_literal(name, 30))


def _draw_lines(layout: FigureLayout, groups: RowGroups, name: str, values: list[Any]) -> None:
    (panel,) = layout.panels
    lines = []
    for index, group in enumerate(groups):
        rows_by_value = {row.get_value(name): row for row in group}
        times = {x: _get_time(rows_by_value.get(value)) for x, value in enumerate(values)}
        lines.append(Line(footnotes.format_processor(group), index, times))
    scales.set_log_axis(panel, "y", error_bars.collect_y_values(lines), format_seconds)
    panel.set_xlim(-0.5, len(values) - 0.5)
    _set_category_ticks(panel, "x", name, values, 18)
    error_bars.draw_lines(layout, panel, lines)
    panel.set_ylabel(f"{_get_time_name(groups)}, time per call (log scale)")
    layout.notes.append(_format_time_source(groups))


def _draw_bars(layout: FigureLayout, groups: RowGroups, name: str, values: list[Any]) -> None:
    (panel,) = layout.panels
    bars, labels = [], []
    for value in values:
        for group, color in zip(groups, style.COLORS, strict=False):
            row = next((row for row in group if row.get_value(name) == value), None)
            time = _get_time(row)
            text = format_seconds(time.center) if time else row.status if row else ""
            bars.append(Bar(time, color, text))
            labels.append(fmt.format_setting(value))
            layout.legend[footnotes.format_processor(group)] = Patch(facecolor=color)
    error_bars.draw_bars(layout, panel, bars)
    scales.set_row_axis(panel, labels)
    upper_bounds = [bar.value.high for bar in bars if bar.value]
    scales.set_linear_axis(panel, "x", upper_bounds, format_seconds, padding=0.15)
    panel.set_xlabel(f"{_get_time_name(groups)}, time per call: lower is better")
    panel.set_ylabel(fmt.format_literal(name, 30))
    layout.notes.append(_format_time_source(groups))


def _draw_heat_maps(layout: FigureLayout, groups: RowGroups, axes: dict[str, list[Any]]) -> None:
    """Draw a panel per group. `axes` has the name and values of the y and then the x setting."""
    (y_name, y_values), (x_name, x_values) = axes.items()
    height, width = len(y_values), len(x_values)
    max_labelled_columns = 8 if len(groups) > 1 else 16
    has_cell_labels = width <= max_labelled_columns and height <= MAX_LABELLED_ROWS
    font_size = 8 if 2 * width <= max_labelled_columns else 6.5

    def locate_cell(row: ResultRow) -> tuple[int, int]:
        return y_values.index(row.get_value(y_name)), x_values.index(row.get_value(x_name))

    grids = []
    for group in groups:
        cells = {locate_cell(row): row for row in group}
        times = np.full((height, width), np.nan)
        for cell, row in cells.items():
            times[cell] = row.ET if is_timed(row) else np.nan
        grids.append((cells, times / np.nanmin(times)))
    max_ratio = max(scales.MIN_LOG_SPAN, *(float(np.nanmax(ratios)) for _, ratios in grids))
    norm = LogNorm(1, max_ratio)

    for panel, group, (cells, ratios) in zip(layout.panels, groups, grids, strict=True):
        edges = (np.arange(width + 1) - 0.5, np.arange(height + 1) - 0.5)
        panel.pcolormesh(*edges, ratios, cmap=COLOR_MAP, norm=norm, rasterized=ratios.size > 400)
        for (y, x), row in cells.items() if has_cell_labels else ():
            text = format_seconds(row.ET) if is_timed(row) else row.status
            color = "white" if ratios[y, x] > math.sqrt(max_ratio) else "black"
            panel.text(x, y, text, size=font_size, ha="center", va="center", color=color)
        best_row = find_fastest(filter(is_timed, group))
        best_y, best_x = locate_cell(best_row)
        corner = (best_x - 0.5, best_y - 0.5)
        outline = Rectangle(corner, 1, 1, fill=False, lw=2, color=style.COLORS[1], zorder=3)
        layout.legend["fastest at this thread count"] = panel.add_patch(outline)
        outline.set_clip_on(False)
        _set_category_ticks(panel, "y", y_name, y_values, MAX_LABELLED_ROWS)
        _set_category_ticks(panel, "x", x_name, x_values, max_labelled_columns + 1)
        panel.set_title(f"{footnotes.format_processor(group)}: best {format_seconds(best_row.ET)}")

    layout.colorbar_axes, layout.right_padding = layout.figure.add_axes((0, 0, 1, 1)), 0.95
    colorbar = layout.figure.colorbar(ScalarMappable(norm, COLOR_MAP), cax=layout.colorbar_axes)
    colorbar.set_label(f"{_get_time_name(groups)} / the panel's best")
    ticks = scales.compute_log_ticks(1, max_ratio, is_ratio=True)
    scales.set_ticks(layout.colorbar_axes.yaxis, ticks, map(fmt.format_ratio, ticks))
    layout.notes.append(f"{_get_time_name(groups)} is measured.")
