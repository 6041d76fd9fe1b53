"""The graph of projected times, which keeps them apart from the measured ones."""

from collections.abc import Iterator
from functools import partial

from matplotlib.collections import PolyCollection
from matplotlib.colors import to_rgba

from layerprof.base import formatting as fmt
from layerprof.base.sequences import select_evenly
from layerprof.base.units import format_seconds, format_seconds_range
from layerprof.render.graphs import error_bars, footnotes, scales, style
from layerprof.render.graphs.intervals import get_projected_intervals
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.cases import Case, is_fitting

MAX_PANELS = 4
ROW_HEIGHT = 0.4  # inches, for a range and the text above it


def plan_projection_graph(case: Case) -> Iterator[GraphSpec]:
    """Yield a panel of ranges for each projected thread count of `case`."""
    counts = {count for series in case.series for count in get_projected_intervals(series)}
    if counts:
        thread_counts = select_evenly(sorted(counts), MAX_PANELS)
        yield GraphSpec("projected", partial(_build_projection_figure, case, thread_counts))


def _build_projection_figure(case: Case, thread_counts: list[int]) -> FigureLayout:
    title = "Projected time with a core for each thread (not measured)"
    height = ROW_HEIGHT * max(len(case.series), 2)
    layout = FigureLayout(case.data, title, case.title, len(thread_counts), panel_height=height)
    intervals = [get_projected_intervals(series) for series in case.series]
    best_times = {
        y: series.best.ET for y, series in enumerate(case.series) if is_fitting(series.best)
    }
    bounds = [x for by_threads in intervals for interval in by_threads.values() for x in interval]
    for panel, count in zip(layout.panels, thread_counts, strict=True):
        labels = [series.label for series in case.series]
        scales.set_row_axis(panel, labels, layout.is_in_first_column(panel))
        scales.set_log_axis(panel, "x", [*bounds, *best_times.values()], format_seconds)
        ranges = {y: row[count] for y, row in enumerate(intervals) if count in row}
        boxes = [
            error_bars.make_rectangle(low, high, y - 0.08, y + 0.26)
            for y, (_, low, high) in ranges.items()
        ]
        colors = [style.get_color(case.series[y].style_index) for y in ranges]
        fills = [to_rgba(color, 0.3) for color in colors]
        panel.add_collection(PolyCollection(boxes, facecolors=fills, edgecolors=colors), False)
        for y, (center, low, high) in ranges.items():
            x = min(max(scales.to_axis_fraction(panel.get_xlim(), center), 0.16), 0.84)
            text, transform = format_seconds_range(low, high), panel.get_yaxis_transform()
            panel.text(x, y - 0.18, text, size=8, ha="center", transform=transform)
        (layout.legend["the variant's best measured time"],) = panel.plot(
            list(best_times.values()), [y + 0.09 for y in best_times], "o", color=style.FOREGROUND
        )
        panel.set_title(fmt.format_count(count, "thread"))
        panel.set_xlabel("time per call (log scale): lower is better")
    layout.notes += ["A bar is a projected range.", footnotes.format_omissions(case)]
    return layout
