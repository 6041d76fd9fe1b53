"""The graph that splits each thread's time into working, waiting and system states."""

from collections.abc import Iterator
from functools import partial

from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.patches import Patch

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by, select_evenly
from layerprof.render.graphs import error_bars, footnotes, scales
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.store.cases import Case
from layerprof.store.rows import ThreadRow

# By panel title: the columns of threads.csv that sum to ET, each with its label and colour.
SPLITS = {
    "OpenMP states": {
        "work_time": ("working", "#0072B2"),
        "serial_time": ("serial code", "#BBBBBB"),
        "barrier_time": ("at barriers", "#E69F00"),
        "lock_time": ("waiting for locks", "#882255"),
        "fork_join_time": ("fork and join", "#56B4E9"),
    },
    "Operating system states": {
        "user_time": ("user mode", "#009E73"),
        "kernel_time": ("kernel mode", "#000000"),
        "off_cpu_time": ("off CPU", "#F0E442"),
    },
}
MAX_THREAD_COUNTS = 4
MAX_THREADS = 16  # per point


def plan_time_split_graph(case: Case) -> Iterator[GraphSpec]:
    """Yield the graph, with a panel for each of SPLITS for which `case` has values."""
    thread_counts = select_evenly(case.threads, MAX_THREAD_COUNTS)
    labels = {
        row.point: f"{series.label}, {fmt.format_count(thread_count, 'thread')}"
        for series in case.series
        for thread_count, row in series.points.items()
        if thread_count in thread_counts
    }
    threads = sorted(case.data.get_rows(ThreadRow, labels), key=lambda thread: thread.thread)
    titles = [
        title
        for title, names in SPLITS.items()
        if any(thread.get_value(name) is not None for thread in threads for name in names)
    ]
    if titles:
        threads_by_point = group_by(threads, lambda thread: thread.point)
        teams = [threads_by_point.get(point, []) for point in labels]
        build = partial(_build_split_figure, case, list(labels.values()), teams, titles)
        yield GraphSpec("time_split", build)


def _build_split_figure(
    case: Case, labels: list[str], teams: list[list[ThreadRow]], titles: list[str]
) -> FigureLayout:
    height = error_bars.compute_bar_panel_height(len(teams), min_rows=4)
    layout = FigureLayout(
        case.data, "Where each thread's time goes", case.title, len(titles), panel_height=height
    )
    sampled_teams = [select_evenly(team, MAX_THREADS) for team in teams]
    for panel, title in zip(layout.panels, titles, strict=True):
        _draw_stacked_bars(layout, panel, sampled_teams, SPLITS[title])
        scales.set_row_axis(panel, labels, layout.is_in_first_column(panel))
        scales.set_linear_axis(panel, "x", [1], fmt.format_percent, padding=1e-6)
        panel.set_title(title)
        panel.set_xlabel("fraction of the call's time")
    layout.notes.append(
        "Measured. A strip is a thread, with thread 0 on top. User mode includes spinning."
    )
    if max(map(len, teams)) > MAX_THREADS:
        layout.notes.append(f"A large team shows {MAX_THREADS} of its threads.")
    if len(case.threads) > MAX_THREAD_COUNTS:
        layout.notes.append(
            f"{MAX_THREAD_COUNTS} of {len(case.threads):,} thread counts are shown."
        )
    layout.notes.append(footnotes.format_omissions(case))
    return layout


def _draw_stacked_bars(
    layout: FigureLayout,
    panel: Axes,
    teams: list[list[ThreadRow]],
    components: dict[str, tuple[str, str]],
) -> None:
    """Draw a row per team, with a strip per thread that is divided among `components`."""
    boxes, colors = [], []
    for y, team in enumerate(teams):
        for index, thread in enumerate(team):
            strip_height = 0.8 / len(team)
            top = y - 0.4 + index * strip_height
            seconds = {name: max(thread.get_value(name) or 0, 0) for name in components}
            left = 0.0
            for name in filter(seconds.get, components):
                right = left + seconds[name] / sum(seconds.values())
                boxes.append(error_bars.make_rectangle(left, right, top, top + strip_height * 0.88))
                colors.append(components[name][1])
                left = right
    panel.add_collection(PolyCollection(boxes, facecolors=colors, linewidths=0), autolim=False)
    layout.legend |= {label: Patch(facecolor=color) for label, color in components.values()}
