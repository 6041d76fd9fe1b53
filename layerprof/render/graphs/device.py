"""Graphs that compare the GPU with the CPU, by problem size and by variant."""

from collections.abc import Iterator, Sequence
from functools import partial

from matplotlib.patches import Patch

from layerprof.analysis.device import DeviceComparison, compare_devices_by_size, select_gpu_points
from layerprof.base import formatting as fmt
from layerprof.base.units import format_seconds
from layerprof.render.explain.device import format_crossover_verdict
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.error_bars import Bar, Line
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.render.terminal import HEADINGS
from layerprof.store.cases import Case, is_fitting
from layerprof.store.rows import ResultRow

MAX_PANELS = 6
CPU_LABEL = "CPU"
GPU_TOTAL_LABEL = "GPU, with the copies"
GPU_KERNEL_LABEL = "GPU, kernels alone"


def plan_crossover_graph(cases: Sequence[Case]) -> Iterator[GraphSpec]:
    """Yield the graph of CPU and GPU time against size, if several sizes have both."""
    if comparisons := compare_devices_by_size(cases):
        yield GraphSpec("cpu_and_gpu", partial(_build_crossover_figure, cases, comparisons))


def plan_gpu_time_graph(case: Case) -> Iterator[GraphSpec]:
    """Yield the bar chart of each variant's time, if `case` has a time on the GPU."""
    if select_gpu_points(case).timed:
        yield GraphSpec("gpu_time", partial(_build_gpu_time_figure, case))


def _format_time_source(row: ResultRow) -> str:
    name = fmt.format_literal(row.device_name or "GPU", 60)
    return f"ET is measured on the host, and the kernels' time by CUDA's events on the {name}."


def _build_crossover_figure(
    cases: Sequence[Case], comparisons: list[DeviceComparison]
) -> FigureLayout:
    title = "The CPU and the GPU against the size"
    if len(comparisons) == 1:
        title = format_crossover_verdict(comparisons[0])
    panel_count = min(len(comparisons), MAX_PANELS)
    subtitle = footnotes.format_common_subtitle(cases)
    layout = FigureLayout(cases[0].data, title, subtitle, panel_count)
    for panel, comparison in zip(layout.panels, comparisons, strict=False):
        series = (
            (CPU_LABEL, comparison.cpu, "ET"),
            (GPU_TOTAL_LABEL, comparison.gpu, "ET"),
            (GPU_KERNEL_LABEL, comparison.gpu, "device_time"),
        )
        lines = [
            Line(label, index, {size: Interval.from_row(row, name) for size, row in rows.items()})
            for index, (label, rows, name) in enumerate(series)
        ]
        axis_label = fmt.format_literal(HEADINGS.get(comparison.axis, comparison.axis), 30)
        scales.set_size_axis(panel, list(comparison.gpu), f"{axis_label} (log scale)")
        scales.set_log_axis(panel, "y", error_bars.collect_y_values(lines), format_seconds)
        error_bars.draw_lines(layout, panel, lines)
        panel.set_title(fmt.format_literal(comparison.label))
        panel.set_ylabel("time per call (log scale)")
    omitted_count = len(comparisons) - panel_count
    layout.notes += [
        "At each size, each side has its fastest variant, setting and thread count.",
        _format_time_source(next(iter(comparisons[0].gpu.values()))),
        f"{fmt.format_count(omitted_count, 'further case')} left out." if omitted_count else "",
        footnotes.format_failures(row for case in cases for row in case.rows),
    ]
    return layout


def _build_gpu_time_figure(case: Case) -> FigureLayout:
    fitting_series = [series for series in case.best_series if is_fitting(series.best)]
    height = error_bars.compute_bar_panel_height(len(fitting_series))
    title = "Time on the CPU and on the GPU"
    layout = FigureLayout(case.data, title, case.title, panel_height=height)
    (panel,) = layout.panels
    colors = dict(zip((CPU_LABEL, GPU_TOTAL_LABEL, GPU_KERNEL_LABEL), style.COLORS, strict=False))
    total_bars, kernel_bars = [], []
    for row in (series.best for series in fitting_series):
        label, text = GPU_TOTAL_LABEL, format_seconds(row.ET)
        if not row.subject.runs_on_gpu:
            label, text = CPU_LABEL, f"{text} at {footnotes.format_processor([row])}"
        elif row.device_time:
            text += f"; kernels {format_seconds(row.device_time)}"
        total_bars.append(Bar(Interval.from_row(row, "ET"), colors[label], text))
        kernel_bars.append(Bar(Interval.from_row(row, "device_time"), colors[GPU_KERNEL_LABEL], ""))
    error_bars.draw_bars(layout, panel, total_bars)
    error_bars.draw_bars(layout, panel, kernel_bars)
    scales.set_row_axis(panel, [series.label for series in fitting_series])
    upper_bounds = [bar.value.high for bar in total_bars if bar.value]
    scales.set_linear_axis(panel, "x", upper_bounds, format_seconds, padding=0.45)
    panel.set_xlabel("time per call: lower is better")
    layout.legend |= {label: Patch(facecolor=color) for label, color in colors.items()}
    layout.notes += [
        "Each variant is at its fastest setting and thread count.",
        _format_time_source(select_gpu_points(case).timed[0]),
        footnotes.format_failures(case.rows),
    ]
    return layout
