"""Graphs of the counters: their scaling with threads, the factors of ET, and cache misses."""

from collections.abc import Iterator, Sequence
from functools import partial

from layerprof.base import formatting as fmt
from layerprof.render.graphs import error_bars, footnotes, scales
from layerprof.render.graphs.error_bars import Line
from layerprof.render.graphs.intervals import Interval, compute_ratio, get_projected_intervals
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.render.graphs.metrics import build_column_panels
from layerprof.store.cases import Case, Series, is_fitting
from layerprof.store.rows import TimedRow

# The columns of a scaling graph, each with its index in the palette. ET is black.
SCALING_STYLES = {"IC": 1, "TIC": 3, "misses": 0, "Tmisses": 6, "CPI": 4, "CT": 2, "ET": 5}
COLUMN_DESCRIPTIONS = {
    "IC": "instructions of thread 0",
    "TIC": "instructions of all threads",
    "misses": "L1, thread 0",
    "Tmisses": "L1, all threads",
    "CPI": "cycles per instruction",
    "CT": "time per cycle",
    "ET": "time per call",
}
FACTORS = ("IC", "CPI", "CT", "ET")
CACHE_LEVELS = {"Tmisses": "L1", "L2_misses": "L2", "L3_misses": "L3"}


def plan_scaling_graphs(case: Case) -> Iterator[GraphSpec]:
    """Yield a graph for each variant that has counters and several thread counts."""
    for series in case.best_series:
        first_row = next(iter(series.points.values()))
        if len(series.points) > 1 and set(_list_scaling_columns(first_row)) - {"ET"}:
            build = partial(_build_scaling_figure, case, series, first_row)
            yield GraphSpec(f"scaling_{series.impl}", build, series.impl)


def plan_factor_graph(case: Case) -> Iterator[GraphSpec]:
    """Yield the graph of ET = IC × CPI × CT, if `case` has counts and several series."""
    counted_rows = [row for row in case.points if is_fitting(row) and row.IC and row.cycles]
    if len(case.series) > 1 and counted_rows:
        base_row = min(counted_rows, key=lambda row: (row.impl != "baseline", row.omp_threads))
        yield GraphSpec("ic_cpi_ct", partial(_build_factor_figure, case, base_row))


def plan_miss_graph(cases: Sequence[Case]) -> Iterator[GraphSpec]:
    """Yield the graph of misses per cache level for the first case that has L2 misses."""
    for case in cases:
        if any(row.L2_misses is not None for row in case.points):
            yield GraphSpec("misses", partial(_build_miss_figure, case))
            return


def _list_scaling_columns(row: TimedRow) -> list[str]:
    """Return the columns whose value in `row` can be the denominator of a ratio."""
    return [name for name in SCALING_STYLES if row.get_value(name) and Interval.from_row(row, name)]


def _build_miss_figure(case: Case) -> FigureLayout:
    headings = {
        name: f"{level} misses"
        for name, level in CACHE_LEVELS.items()
        if any(row.get_value(name) is not None for row in case.points)
    }
    notes = [
        "Per call, summed over threads.",
        footnotes.format_missing_values(case.points, CACHE_LEVELS),
    ]
    title = "Misses at each level of cache"
    return build_column_panels(case, title, headings, notes, max_columns=3, line_chart_height=2.6)


def _build_scaling_figure(case: Case, series: Series, base_row: TimedRow) -> FigureLayout:
    layout = FigureLayout(case.data, f"How {series.label} scales", case.title, panel_height=3.4)
    rows = list(series.points.values())
    names = _list_scaling_columns(base_row)
    provenance = footnotes.Provenance(case.data, rows, names)
    lines = [
        _build_relative_line(case, series, name, base_row)._replace(
            label=provenance.format_heading(name), style_index=SCALING_STYLES[name]
        )
        for name in names
    ]
    zero_names = [name for name in SCALING_STYLES if any(row.get_value(name) == 0 for row in rows)]
    layout.notes += [
        provenance.format_note(),
        footnotes.format_missing_values(rows, SCALING_STYLES),
        f"Zero, so not drawn: {fmt.format_list(zero_names)}." if zero_names else "",
        footnotes.format_failures(case.variants[series.impl]),
    ]
    (panel,) = layout.panels
    scales.set_log_axis(panel, "y", error_bars.collect_y_values(lines), fmt.format_ratio)
    error_bars.draw_lines_by_threads(layout, panel, case, lines)

    max_threads = max(series.points)
    labels = [
        (value.center, f"{name} {value.center:.2f}×")
        for name, line in zip(names, lines, strict=True)
        if (value := line.values[max_threads])
    ]
    error_bars.draw_value_labels(panel, 1.01, labels)
    layout.legend_descriptions = {
        line.label: COLUMN_DESCRIPTIONS[name] for name, line in zip(names, lines, strict=True)
    }
    layout.right_padding = 0.95
    base_threads = fmt.format_count(base_row.omp_threads, "thread")
    panel.set_ylabel(f"relative to {base_threads} (log scale)")
    return layout


def _build_factor_figure(case: Case, base_row: TimedRow) -> FigureLayout:
    layout = FigureLayout(
        case.data,
        "ET = IC × CPI × CT: which term sets the variants apart",
        footnotes.format_case_subtitle(case),
        len(FACTORS),
        panel_height=error_bars.compute_comparison_height(case, 2.3),
    )
    provenance = footnotes.Provenance(case.data, case.points, FACTORS)
    base_series = next(series for series in case.series if base_row in series.points.values())
    base_threads = fmt.format_count(base_row.omp_threads, "thread")
    layout.notes += [
        f"Relative to {base_series.label} at {base_threads}. CPI and CT are thread 0's.",
        provenance.format_note(),
        footnotes.format_missing_values(case.points, FACTORS),
        footnotes.format_omissions(case),
    ]
    lines = {
        name: [_build_relative_line(case, series, name, base_row) for series in case.series]
        for name in FACTORS
    }
    common_range = [y for group in lines.values() for y in error_bars.collect_y_values(group)]
    for panel, name in zip(layout.panels, FACTORS, strict=True):
        error_bars.draw_comparison(layout, panel, case, lines[name], fmt.format_ratio, common_range)
        panel.set_title(f"{provenance.format_heading(name)}: {COLUMN_DESCRIPTIONS[name]}")
        if len(case.threads) > 1:
            panel.set_ylabel(f"relative to {fmt.format_literal(base_series.impl, 12)} (log scale)")
    return layout


def _build_relative_line(case: Case, series: Series, name: str, base_row: TimedRow) -> Line:
    """Return column `name` of `series` divided by its value in `base_row`."""
    line = error_bars.build_line(case, series, name)
    base_value, base_time = Interval.from_row(base_row, name), Interval.from_value(base_row.ET)
    ranges = get_projected_intervals(series) if name == "ET" else {}
    return line._replace(
        values={x: compute_ratio(value, base_value) for x, value in line.values.items()},
        projected={x: compute_ratio(value, base_time) for x, value in ranges.items()},
    )
