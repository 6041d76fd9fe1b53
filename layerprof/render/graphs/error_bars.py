"""Line and bar charts with error bars."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch
from matplotlib.transforms import ScaledTranslation

from layerprof.render.graphs import scales, style
from layerprof.render.graphs.dodging import Mark, compute_dodged_positions
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout
from layerprof.store.cases import Case, Series

BAR_ROW_HEIGHT = 0.26  # inches
MAX_LARGE_MARKERS = 16  # a line with more values gets small markers, which are not dodged
WHISKER_NOTE = "Whiskers: 95% intervals."
OVERSUBSCRIPTION_NOTE = "Right of the dashed line: more threads than CPUs, so counts only."


class Line(NamedTuple):
    """One series of a line chart."""

    label: str
    style_index: int
    values: Mapping[Any, Interval | None]  # by x coordinate; None leaves a gap
    projected: Mapping[Any, Interval | None] = {}  # ranges, by x coordinate


class Bar(NamedTuple):
    """One row of a horizontal bar chart. If `value` is None, only `text` is drawn."""

    value: Interval | None
    color: str
    text: str


def build_line(case: Case, series: Series, name: str) -> Line:
    """Return column `name` of `series` at each thread count of `case`."""
    values = {
        thread_count: Interval.from_row(series.points.get(thread_count), name, case.data.metrics)
        for thread_count in case.threads
    }
    return Line(series.label, series.style_index, values)


def collect_y_values(lines: Sequence[Line]) -> list[float]:
    """Return all centres and bounds in `lines`, which the y axis must cover."""
    intervals = (y for line in lines for y in (*line.values.values(), *line.projected.values()))
    return [y for interval in intervals if interval for y in interval]


def make_rectangle(
    left: float, right: float, top: float, bottom: float
) -> list[tuple[float, float]]:
    """Return the four vertices of a rectangle."""
    return [(left, top), (right, top), (right, bottom), (left, bottom)]


def draw_lines(layout: FigureLayout, panel: Axes, lines: Sequence[Line]) -> None:
    """Draw `lines` with their whiskers and projections. The scales of `panel` must be set."""
    dodged_positions = _compute_mark_positions(layout, panel, lines)
    for index, line in enumerate(lines):
        if not collect_y_values([line]):
            continue
        positions = {
            x: dodged_positions.get((index, x), x) for x in (*line.values, *line.projected)
        }
        line_style = style.get_line_style(line.style_index, scalex=False, scaley=False)
        if len(line.values) > MAX_LARGE_MARKERS:
            line_style.update(markersize=3.5)
        xs = [positions[x] for x in line.values]
        ys = [value.center if value else math.nan for value in line.values.values()]
        (layout.legend[line.label],) = panel.plot(xs, ys, **line_style)
        whiskers = {
            positions[x]: (value.low, value.high)
            for x, value in line.values.items()
            if value and value.low < value.high
        }
        if whiskers:
            line_style.update(marker="_", markersize=3.5, linestyle="-", linewidth=0.9, alpha=0.6)
            panel.plot(*_to_segments(whiskers), **line_style)
            layout.notes.append(WHISKER_NOTE)
        if any(line.projected.values()):
            _draw_projections(layout, panel, line, positions)


def _to_segments(ranges: Mapping[float, tuple[float, float]]) -> tuple[list[float], list[float]]:
    """Return the positions and the bounds of `ranges` as one polyline, with NaN separators."""
    positions = [value for position in ranges for value in (position, position, math.nan)]
    return positions, [value for bounds in ranges.values() for value in (*bounds, math.nan)]


def _compute_mark_positions(
    layout: FigureLayout, panel: Axes, lines: Sequence[Line]
) -> dict[tuple[int, float], float]:
    """Return the dodged x coordinates by (line index, x). A mark that has no entry stays at x."""
    marks: dict[tuple[int, float], Mark] = {}
    for index, line in enumerate(lines):
        for x, value in line.values.items():
            if value and len(line.values) <= MAX_LARGE_MARKERS:
                marks[index, x] = Mark(x, value.center, value.center)
        for x, value in line.projected.items():
            if value:
                marks[index, x] = Mark(x, value.low, value.high)
    # If all lines are ratios that start at 1, their overlap at the first x hides no information.
    first_x = min((mark.x for mark in marks.values()), default=0)
    if all(mark.low == mark.high == 1 for mark in marks.values() if mark.x == first_x):
        marks = {key: mark for key, mark in marks.items() if mark.x != first_x}
    positions = compute_dodged_positions(layout, panel, list(marks.values()))
    return dict(zip(marks, positions, strict=True))


def _draw_projections(
    layout: FigureLayout, panel: Axes, line: Line, positions: Mapping[float, float]
) -> None:
    """Draw each range of `line.projected` as a light bar behind the lines."""
    ranges = {positions[x]: (value.low, value.high) for x, value in line.projected.items() if value}
    bar_style: dict[str, Any] = {"color": style.get_color(line.style_index), "alpha": 0.2}
    segments = _to_segments(ranges)
    panel.plot(*segments, **bar_style, lw=5, solid_capstyle="butt", zorder=1, scalex=False)
    layout.legend[f"{line.label} (projected range)"] = Patch(**bar_style, linewidth=0)


def draw_lines_by_threads(
    layout: FigureLayout, panel: Axes, case: Case, lines: Sequence[Line]
) -> None:
    """Draw `lines` against the thread counts of `case`, and mark where oversubscription starts."""
    scales.set_size_axis(panel, case.threads, "threads")
    draw_lines(layout, panel, lines)
    oversubscribed_counts = [row.omp_threads for row in case.rows if row.oversubscribed]
    if oversubscribed_counts and (first_count := min(oversubscribed_counts)) <= case.threads[-1]:
        fitting_counts = [count for count in case.threads if count < first_count]
        x = math.sqrt(fitting_counts[-1] * first_count) if fitting_counts else panel.get_xlim()[0]
        panel.axvline(x, color=style.MUTED, linewidth=0.7, linestyle=(0, (4, 4)), zorder=1)
        layout.notes.append(OVERSUBSCRIPTION_NOTE)


def draw_value_labels(
    panel: Axes, x: float, labels: Sequence[tuple[float, str]], alignment: str = "left"
) -> None:
    """Draw each (y value, text) of `labels` on a log axis, moving overlapping texts apart.

    `x` is in axes coordinates, from 0 to 1.
    """
    line_height, sorted_labels = 0.048, sorted(labels)
    positions: list[float] = []
    for value, _ in sorted_labels:
        preferred_y = scales.to_axis_fraction(panel.get_ylim(), value) - line_height / 4
        min_y = positions[-1] + line_height if positions else line_height / 2
        positions.append(max(preferred_y, min_y))
    for index, (position, (_, text)) in enumerate(zip(positions, sorted_labels, strict=True)):
        y = min(position, 1 - line_height * (len(positions) - index - 0.5))
        panel.text(x, y, text, size=7.5, ha=alignment, va="center", transform=panel.transAxes)


def draw_bars(layout: FigureLayout, panel: Axes, bars: Sequence[Bar]) -> None:
    """Draw one horizontal bar per row of `panel`, followed by its text."""
    values = {row: bar.value for row, bar in enumerate(bars) if bar.value}
    boxes = [make_rectangle(0, value.center, y - 0.34, y + 0.34) for y, value in values.items()]
    colors = [bars[row].color for row in values]
    panel.add_collection(PolyCollection(boxes, facecolors=colors, linewidths=0), autolim=False)
    whiskers: dict[float, tuple[float, float]] = {
        row: (value.low, value.high) for row, value in values.items() if value.low < value.high
    }
    if whiskers:
        ys, xs = _to_segments(whiskers)
        panel.plot(xs, ys, "|-", color="#888888", linewidth=1, markersize=5)
        layout.notes.append(WHISKER_NOTE)
    text_transform = panel.transData + ScaledTranslation(0.05, 0, panel.figure.dpi_scale_trans)
    for row, bar in enumerate(bars):
        if bar.text:
            x = max(bar.value.high, 0) if bar.value else 0
            panel.text(x, row, bar.text, size=8, va="center_baseline", transform=text_transform)


def compute_bar_panel_height(bar_count: int, min_rows: int = 3) -> float:
    """Return the height in inches of a panel with `bar_count` bars."""
    return BAR_ROW_HEIGHT * max(bar_count, min_rows)


def compute_comparison_height(case: Case, line_chart_height: float) -> float:
    """Return the height in inches of a panel for `draw_comparison`."""
    if len(case.threads) > 1:
        return line_chart_height
    return compute_bar_panel_height(len(case.series))


def draw_comparison(
    layout: FigureLayout,
    panel: Axes,
    case: Case,
    lines: Sequence[Line],
    formatter: scales.Formatter,
    log_range: Sequence[float] | None = None,
) -> None:
    """Draw `lines` against threads, or as bars if `case` has only one thread count.

    If `log_range` is given, the value axis covers those values, and is logarithmic for lines.
    """
    if len(case.threads) > 1:
        if log_range is None:
            scales.set_linear_axis(panel, "y", collect_y_values(lines), formatter)
        else:
            scales.set_log_axis(panel, "y", log_range, formatter)
        draw_lines_by_threads(layout, panel, case, lines)
        return
    is_oversubscribed = any(row.oversubscribed for row in case.timed)
    placeholder = "missing or oversubscribed" if is_oversubscribed else "missing"
    bars = []
    for line in lines:
        value = line.values[case.threads[0]]
        text = formatter(value.center) if value else placeholder
        bars.append(Bar(value, style.get_color(line.style_index), text))
    draw_bars(layout, panel, bars)
    scales.set_row_axis(panel, [line.label for line in lines], layout.is_in_first_column(panel))
    values = log_range or collect_y_values(lines)
    scales.set_linear_axis(panel, "x", values, formatter, padding=0.45)
    panel.xaxis.grid(False)
    scales.remove_ticks(panel.xaxis)
    panel.spines["bottom"].set_visible(False)
