"""Roofline graphs: each point's FLOP/s against the limits set by peak FLOP/s and bandwidth."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by, select_evenly
from layerprof.base.units import format_quantity
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.dodging import Mark, compute_dodged_positions
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.cases import MAX_SERIES, Case
from layerprof.store.rows import ResultRow

MAX_PANELS = 4


class RooflinePoint(NamedTuple):
    """A row that has a positive value in each column that a roofline needs."""

    row: ResultRow
    flops_per_s: float
    intensity: float
    peak_flops: float
    peak_bandwidth: float

    @property
    def roof(self) -> float:
        """The attainable FLOP/s at this point's intensity and instruction set."""
        compute_roof = self.row.isa_peak_flops or self.peak_flops
        return min(compute_roof, self.peak_bandwidth * self.intensity)


def plan_roofline_graphs(cases: Sequence[Case], stem: str = "roofline") -> Iterator[GraphSpec]:
    """Yield a graph for each dtype. Its name is `stem`, plus the dtype if there are several."""
    cases_by_dtype = group_by(cases, lambda case: case.rows[0].dtype)
    for dtype, group in cases_by_dtype.items():
        if _collect_points(group):
            name = f"{stem}_{dtype}" if len(cases_by_dtype) > 1 else stem
            yield GraphSpec(name, partial(_build_roofline_figure, group))


def _collect_points(cases: Sequence[Case]) -> list[RooflinePoint]:
    rows = (row for case in cases for series in case.best_series for row in series.points.values())
    points = []
    for row in rows:
        values = (row.flops_per_s, row.intensity, row.peak_flops, row.peak_bandwidth)
        positive_values = [value for value in values if value and value > 0]
        if len(positive_values) == len(values):
            points.append(RooflinePoint(row, *positive_values))
    return points


def _build_roofline_figure(cases: Sequence[Case]) -> FigureLayout:
    points = _collect_points(cases)
    variants = list(dict.fromkeys(point.row.impl for point in points))[:MAX_SERIES]
    style_indices = {
        impl: cases[0].style_indices.get(impl, index) for index, impl in enumerate(variants)
    }
    points = [point for point in points if point.row.impl in variants]
    points_by_threads = group_by(points, lambda point: point.row.omp_threads)
    thread_counts = select_evenly(sorted(points_by_threads), MAX_PANELS)
    is_single_case = len(cases) == 1
    subtitle = cases[0].title if is_single_case else footnotes.format_common_subtitle(cases)
    title = "Roofline: each variant's rate under the limits of bandwidth and arithmetic"
    layout = FigureLayout(cases[0].data, title, subtitle, len(thread_counts), panel_height=2.7)

    layer_types = list(dict.fromkeys(point.row.layer_type for point in points))
    xs = [x for point in points for x in (point.intensity, point.peak_flops / point.peak_bandwidth)]
    ys = [y for point in points for y in (point.flops_per_s, point.peak_flops)]
    for panel, thread_count in zip(layout.panels, thread_counts, strict=True):
        panel_points = points_by_threads[thread_count]
        scales.set_log_axis(panel, "x", [min(xs) / 2, 2 * max(xs)], "{:g}".format)
        scales.set_log_axis(panel, "y", [min(ys), 1.5 * max(ys)], format_quantity)
        _draw_points(layout, panel, panel_points, style_indices, layer_types)
        _draw_roofs(layout, panel, panel_points)
        if is_single_case:
            _draw_point_labels(panel, panel_points)
        panel.set_title(footnotes.format_processor([point.row for point in panel_points]))
        panel.set_xlabel("FLOP per byte (log scale)")
        panel.set_ylabel("FLOP/s (log scale)")
    if len(layer_types) > 1:
        for index, layer_type in enumerate(layer_types):
            marker_style = style.get_line_style(index, linestyle="", color=style.MUTED)
            label = fmt.format_literal(layer_type or "whole step", 32)
            layout.legend[label] = Line2D([], [], **marker_style)

    is_on_gpu = points[0].row.subject.runs_on_gpu
    has_settings = any(series.setting for case in cases for series in case.best_series)
    layout.notes += [
        "Times and roofs are measured; FLOPs and bytes are the minimum.",
        "The time is the kernels' own, without the copies." if is_on_gpu else "",
        "A percentage is of the point's roof." if is_single_case else "A marker is one case.",
        "Each variant is at its fastest setting." if has_settings else "",
        footnotes.format_failures(row for case in cases for row in case.rows),
    ]
    return layout


def _draw_points(
    layout: FigureLayout,
    panel: Axes,
    points: list[RooflinePoint],
    style_indices: dict[str, int],
    layer_types: list[str | None],
) -> None:
    """Draw `points` coloured by variant. With several `layer_types`, the marker shows the type."""
    marks = [Mark(point.intensity, point.flops_per_s, point.flops_per_s) for point in points]
    xs = compute_dodged_positions(layout, panel, marks)
    groups = group_by(
        range(len(points)), lambda index: (points[index].row.impl, points[index].row.layer_type)
    )
    for (impl, layer_type), indices in groups.items():
        marker_style = style.get_line_style(style_indices[impl], linestyle="")
        if len(layer_types) > 1:
            marker_style["marker"] = style.get_line_style(layer_types.index(layer_type))["marker"]
        ys = [points[index].flops_per_s for index in indices]
        (line,) = panel.plot([xs[index] for index in indices], ys, **marker_style)
        handle = Patch(facecolor=marker_style["color"]) if len(layer_types) > 1 else line
        layout.legend[footnotes.format_variant(impl)] = handle


def _draw_roofs(layout: FigureLayout, panel: Axes, points: list[RooflinePoint]) -> None:
    """Draw the machine's roof, and those of faster caches and of narrower instruction sets."""
    peak = max(point.peak_flops for point in points)
    bandwidths = [point.peak_bandwidth for point in points]
    roofs = {"roof": min(bandwidths)}
    if max(bandwidths) > 1.2 * min(bandwidths):
        roofs["roof for the smallest data"] = max(bandwidths)
    left, right = panel.get_xlim()
    for (label, bandwidth), dashes in zip(roofs.items(), ("-", "--"), strict=False):
        xs, ys = [left, peak / bandwidth, right], [left * bandwidth, peak, peak]
        (layout.legend[label],) = panel.plot(xs, ys, dashes, color=style.MUTED, lw=1.3, zorder=1.9)
    isa_peaks = {
        point.row.isa: isa_peak
        for point in points
        if (isa_peak := point.row.isa_peak_flops) and isa_peak < 0.9 * peak
    }
    for (isa, isa_peak), dashes in zip(isa_peaks.items(), (":", "-."), strict=False):
        xs, ys = [isa_peak / max(bandwidths), right], [isa_peak, isa_peak]
        label = f"roof of {fmt.format_literal(isa, 12)}"
        (layout.legend[label],) = panel.plot(xs, ys, dashes, color=style.MUTED, lw=1.3)
    rates = " to ".join(f"{format_quantity(bandwidth)}B/s" for bandwidth in roofs.values())
    text = f"peaks: {rates}, {format_quantity(peak)}FLOP/s"
    panel.text(0.02, 0.99, text, size=8, va="top", color=style.MUTED, transform=panel.transAxes)


def _draw_point_labels(panel: Axes, points: list[RooflinePoint]) -> None:
    """Label each of `points`, which have equal intensity, with its fraction of the roof."""
    x = scales.to_axis_fraction(panel.get_xlim(), points[0].intensity)
    labels = []
    for point in points:
        fraction = fmt.format_percent(point.flops_per_s / point.roof)
        labels.append((point.flops_per_s, f"{fmt.format_literal(point.row.impl, 16)} {fraction}"))
    if x < 0.6:
        error_bars.draw_value_labels(panel, x + 0.075, labels)
    else:
        error_bars.draw_value_labels(panel, x - 0.075, labels, "right")
