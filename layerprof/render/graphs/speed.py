"""The graph of the time and speedup of a case's variants."""

from collections.abc import Iterator
from functools import partial

from layerprof.base import formatting as fmt
from layerprof.base.units import format_seconds
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.error_bars import Bar, Line
from layerprof.render.graphs.intervals import Interval, compute_ratio
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.cases import Case, is_fitting

MAX_BARS = 30


def plan_time_graph(case: Case) -> Iterator[GraphSpec]:
    """Yield a line chart of the measured times, or a bar chart if there is no line to draw."""
    has_lines = len(case.fitting.threads) > 1
    yield GraphSpec("time", partial(_build_line_figure if has_lines else _build_bar_figure, case))


def _build_line_figure(full_case: Case) -> FigureLayout:
    case, title = full_case.fitting, "Measured time and speedup of each variant"
    layout = FigureLayout(case.data, title, case.title, panel_count=2, panel_height=3.2)
    time_panel, speedup_panel = layout.panels
    min_threads, max_threads = case.threads[0], case.threads[-1]
    time_lines = [error_bars.build_line(case, series, "ET") for series in case.series]
    speedup_lines = [_to_speedup_line(line, min_threads) for line in time_lines]
    layout.notes += [
        footnotes.format_missing_intervals(case.points),
        footnotes.format_oversubscription(full_case),
        footnotes.format_omissions(case),
    ]

    times = error_bars.collect_y_values(time_lines)
    error_bars.draw_comparison(layout, time_panel, case, time_lines, format_seconds, times)
    time_panel.set_title("Time: lower is better")
    time_panel.set_ylabel("ET, time per call (log scale)")

    ideal_speedup = max_threads / min_threads
    speedups = [1, *error_bars.collect_y_values(speedup_lines)]
    y_range = [*speedups, min(ideal_speedup, 2 * max(speedups))]
    error_bars.draw_comparison(
        layout, speedup_panel, case, speedup_lines, fmt.format_ratio, y_range
    )
    (layout.legend["ideal"],) = speedup_panel.plot(
        [min_threads, max_threads], [1, ideal_speedup], color="#999999", linewidth=1, zorder=1
    )
    speedup_panel.set_title("Speedup: higher is better")
    base_threads = fmt.format_count(min_threads, "thread")
    speedup_panel.set_ylabel(f"speedup over its own {base_threads} (log scale)")
    return layout


def _to_speedup_line(time_line: Line, base_threads: int) -> Line:
    """Return the time at `base_threads` divided by each time of `time_line`."""
    base_time = time_line.values[base_threads]
    values = {x: compute_ratio(base_time, time) for x, time in time_line.values.items()}
    return time_line._replace(values=values)


def _build_bar_figure(case: Case) -> FigureLayout:
    includes_all_series = len(case.all_series) <= MAX_BARS
    series_list = case.all_series if includes_all_series else case.best_series
    baseline_times = [
        series.best.ET
        for series in series_list
        if series.impl == "baseline" and is_fitting(series.best)
    ]
    layout = FigureLayout(
        case.data,
        "Measured time of each variant",
        footnotes.format_case_subtitle(case.fitting if case.fitting.timed else case),
        panel_height=error_bars.compute_bar_panel_height(len(series_list)),
    )
    bars = []
    for series in series_list:
        row = series.best
        text = format_seconds(row.ET)
        if not is_fitting(row):
            text = (
                f"{footnotes.format_processor([row])}: the measured {text} is not the kernel's own"
            )
        elif len(baseline_times) == 1 and series.impl != "baseline":
            text += f", {fmt.format_ratio(baseline_times[0] / row.ET)} the baseline's speed"
        color = style.get_color(case.style_indices.get(series.impl, 0))
        bars.append(Bar(Interval.from_row(row, "ET"), color, text))
    (panel,) = layout.panels
    error_bars.draw_bars(layout, panel, bars)
    scales.set_row_axis(panel, [series.label for series in series_list])
    upper_bounds = [bar.value.high for bar in bars if bar.value]
    padding = 0.7 if baseline_times else 0.15
    scales.set_linear_axis(panel, "x", upper_bounds, format_seconds, padding)
    if not upper_bounds:
        scales.remove_ticks(panel.xaxis)
    panel.set_xlabel("ET, time per call: lower is better")
    layout.notes += [
        footnotes.format_missing_intervals(case.timed),
        footnotes.format_oversubscription(case),
        footnotes.format_failures(case.rows)
        if includes_all_series
        else footnotes.format_omissions(case),
    ]
    return layout
