"""Graphs of a program's time by source line, and of each thread's timeline in one call."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from matplotlib.patches import Patch, PathPatch
from matplotlib.path import Path

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_seconds
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.error_bars import Bar
from layerprof.render.graphs.intervals import Interval
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.cases import Case
from layerprof.store.profile import compute_time_fractions, format_line
from layerprof.store.rows import LineRow, TimedRow

MAX_LINES = 12
MIN_LINE_FRACTION = 0.005
MAX_LINE_PROFILES = 2  # per case
MAX_THREADS = 32
WAITING_COLOR = "#dddddd"


def plan_line_profile_graphs(case: Case) -> Iterator[GraphSpec]:
    """Yield, for each program, its time by line at its lowest and highest thread counts."""
    if not case.rows[0].subject.is_whole_program:
        return
    for series in case.best_series[:MAX_LINE_PROFILES]:
        profiles = [
            (footnotes.format_processor([row]), fractions)
            for row in series.points.values()
            if (
                fractions := compute_time_fractions(
                    case.data.get_rows(LineRow, [row.point]), format_line
                )
            )
        ]
        if profiles:
            panels = dict([profiles[0], profiles[-1]])
            build = partial(_build_line_profile_figure, case, series.label, panels)
            yield GraphSpec(f"lines_{series.impl}", build, series.impl)


def _build_line_profile_figure(
    case: Case, label: str, profiles: dict[str, dict[str, float]]
) -> FigureLayout:
    """`profiles` maps each panel's title to the fraction of time at each source location."""
    max_fractions: dict[str, float] = {}
    for profile in profiles.values():
        for location, fraction in profile.items():
            max_fractions[location] = max(fraction, max_fractions.get(location, 0))
    ranked = sorted(max_fractions, key=lambda location: -max_fractions[location])[:MAX_LINES]
    locations = [name for name in ranked if max_fractions[name] >= MIN_LINE_FRACTION] or ranked
    title, height = f"Where the time goes: {label}", 0.23 * max(len(locations), 4)
    layout = FigureLayout(case.data, title, case.title, len(profiles), len(profiles), height)
    row_labels = [fmt.format_literal(location, 48) for location in locations]
    for panel, (panel_title, profile) in zip(layout.panels, profiles.items(), strict=True):
        bars = [_make_bar(profile.get(location)) for location in locations]
        error_bars.draw_bars(layout, panel, bars)
        scales.set_row_axis(panel, row_labels, layout.is_in_first_column(panel))
        scales.set_linear_axis(panel, "x", max_fractions.values(), fmt.format_percent, padding=0.2)
        panel.set_title(panel_title)
        panel.set_xlabel("fraction of all threads' time on a CPU")
    layout.notes.append("Sampled in separate runs.")
    return layout


def _make_bar(fraction: float | None) -> Bar:
    if not fraction:
        return Bar(None, style.COLORS[0], "")
    return Bar(Interval.from_value(fraction), style.COLORS[0], fmt.format_percent(fraction))


def plan_timeline_graphs(case: Case) -> Iterator[GraphSpec]:
    """Yield each variant's timeline at its highest thread count, the fastest variant first."""
    for series in sorted(case.best_series, key=lambda series: series.best.ET):
        row = series.points[max(series.points)]
        if row.omp_threads > 1 and (timeline := case.data.read_timeline(row.point)):
            title = f"One call of {series.label} at {footnotes.format_processor([row])}"
            build = partial(_build_timeline_figure, case, title, row, timeline)
            yield GraphSpec(f"timeline_{series.impl}", build, series.impl)


def _build_timeline_figure(
    case: Case, title: str, row: TimedRow, timeline: dict[str, Any]
) -> FigureLayout:
    """`timeline` is in the Trace Event Format, whose times are in microseconds."""
    events = [event for event in timeline["traceEvents"] if event["ph"] == "X"]
    threads = list(group_by(events, lambda event: event["tid"]).items())[:MAX_THREADS]
    regions = group_by(
        (event for event in events if event["cat"] == "region"), lambda event: event["name"]
    )
    region_names = sorted(regions, key=lambda name: -sum(event["dur"] for event in regions[name]))
    colors = dict(zip(region_names, style.COLORS[:-1], strict=False))
    layout = FigureLayout(case.data, title, case.title, panel_height=0.3 * max(len(threads), 4))
    (panel,) = layout.panels

    # Regions are drawn first, in WAITING_COLOR, and the work within them is drawn on top.
    boxes_by_color: dict[str, list[list[tuple[float, float]]]] = {WAITING_COLOR: []}
    for y, (_, thread_events) in enumerate(threads):
        work_color = style.MUTED
        for event in sorted(thread_events, key=lambda event: (event["ts"], event["cat"])):
            if is_region := event["cat"] == "region":
                work_color = colors.get(event["name"], style.MUTED)
            start, end = event["ts"] / 1e6, (event["ts"] + event["dur"]) / 1e6
            box = error_bars.make_rectangle(start, end, y - 0.35, y + 0.35)
            boxes_by_color.setdefault(WAITING_COLOR if is_region else work_color, []).append(box)
    for color, boxes in boxes_by_color.items():
        # One compound path per colour is much smaller and faster to draw than one path per box.
        path = Path.make_compound_path_from_polys(np.reshape(boxes, (-1, 4, 2)))
        panel.add_artist(PathPatch(path, facecolor=color, linewidth=0, snap=False))

    is_complete = timeline["otherData"]["whole"]
    end_time = max((event["ts"] + event["dur"]) / 1e6 for event in events)
    x_range = [end_time, row.ET] if is_complete else [end_time]
    scales.set_row_axis(panel, [f"thread {thread}" for thread, _ in threads])
    scales.set_linear_axis(panel, "x", x_range, format_seconds, padding=0.02)
    panel.set_xlabel("time since the call began")
    for name, color in colors.items():
        layout.legend[f"work in {fmt.format_literal(name, 40)}"] = Patch(color=color)
    if len(region_names) > len(colors):
        layout.legend["other regions"] = Patch(color=style.MUTED)
    layout.legend["waiting or in OpenMP"] = Patch(color=WAITING_COLOR)
    layout.notes += [
        "Measured in a separate call.",
        "" if is_complete else "Only the start of the call is recorded.",
        f"Perfetto opens timelines/point-{row.point}.json.",
    ]
    return layout
