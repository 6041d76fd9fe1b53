"""The layout of the report's flame graphs, and the table of inclusive times."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from layerprof.base import formatting as fmt
from layerprof.base.sequences import group_by
from layerprof.base.units import format_seconds
from layerprof.render.report.table import Cell, Heading, Table, TableColumn
from layerprof.store.cases import Case
from layerprof.store.profile import OPENMP_RUNTIME
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData
from layerprof.store.stacks import (
    Frame,
    Stack,
    attach_region_callers,
    collapse_stacks,
    compute_inclusive_times,
)

MIN_BOX_FRACTION = 0.002  # of the graph's width
MAX_DEPTH = 60
MAX_TABLE_ROWS = 12
MIN_TABLE_FRACTION = 0.01

Labels = tuple[str, ...]  # a path of calls, the outermost first


class Box(NamedTuple):
    """One function under one path of callers. `left` and `width` are fractions of the graph."""

    label: str
    tooltip: str
    depth: int
    left: float
    width: float
    kind: str = ""  # a CSS class: `library`, `grown`, or empty
    growth: float = 0  # the fraction of its time that one thread does not need


class FlameGraph(NamedTuple):
    title: str
    caption: str
    boxes: list[Box]

    @property
    def row_count(self) -> int:
        return 1 + max(box.depth for box in self.boxes)


class StackViews(NamedTuple):
    """What a variant's section shows of its stacks."""

    flame_graphs: Sequence[FlameGraph] = ()
    function_table: Table | None = None


def build_stack_views(data: RunData, cases: Sequence[Case], point: int) -> StackViews:
    """Return the views of `point`, and the growth over the thread counts of its series."""
    stacks = _read_stacks(data, point)
    if not any(stack.is_on_cpu for stack in stacks):
        return StackViews()
    (row,) = data.get_rows(ResultRow, [point])
    graphs = [build_flame_graph(stacks, row)]
    for series in (series.fitting for case in cases for series in case.all_series):
        if 1 in series.points and any(row.point == point for row in series.points.values()):
            threads = max(series.points)
            first, last = (_read_stacks(data, series.points[count].point) for count in (1, threads))
            if threads > 1 and first and last:
                graphs.append(build_growth_graph(first, last, threads))
    return StackViews(graphs, build_function_table(stacks))


def build_flame_graph(stacks: Sequence[Stack], row: ResultRow) -> FlameGraph:
    """Return the graph of the CPU time of all threads."""
    user_labels = {f.label for stack in stacks for f in stack.frames if f.has_user_source}

    def describe_box(box: Box, labels: Labels, seconds: float) -> Box:
        tooltip = f"{box.label}: {format_seconds(seconds)}, {fmt.format_percent(box.width)}"
        return box._replace(tooltip=tooltip, kind="" if box.label in user_labels else "library")

    coverage = fmt.format_percent(row.sample_coverage or 0)
    caption = (
        f"Sampled with {row.sample_method}, covering {coverage} of the CPU time. Each function is "
        "below its caller, and is grey if it has no source lines of yours. Click one to zoom."
    )
    title = f"CPU time by call stack, on {fmt.format_count(row.omp_threads, 'thread')}"
    return FlameGraph(title, caption, _lay_out_boxes(collapse_stacks(stacks), describe_box))


def build_growth_graph(first: Sequence[Stack], last: Sequence[Stack], threads: int) -> FlameGraph:
    """Return the graph of `last`, on `threads` threads, colored by its growth since `first`."""
    first_totals = _sum_by_prefix(_collapse_with_waits(first))

    def describe_box(box: Box, labels: Labels, seconds: float) -> Box:
        before = first_totals.get(labels, 0)
        tooltip = (
            f"{box.label}: {format_seconds(seconds)} on {threads} threads, "
            f"{format_seconds(before) if before else 'no samples'} on 1"
        )
        return box._replace(tooltip=tooltip, kind="grown", growth=max(0, 1 - before / seconds))

    caption = (
        f"Widths are the sampled time of all {threads} threads, running or blocked. The redder a "
        "function, the more of its time is absent on one thread; with ideal scaling all are grey."
    )
    boxes = _lay_out_boxes(_collapse_with_waits(last), describe_box)
    return FlameGraph(f"Stacks that grow from 1 to {threads} threads", caption, boxes)


def build_function_table(stacks: Sequence[Stack]) -> Table:
    """Return the functions with the most inclusive CPU time."""
    self_times: defaultdict[str, float] = defaultdict(float)
    for labels, seconds in collapse_stacks(stacks).items():
        self_times[labels[-1]] += seconds
    total_time = sum(self_times.values())
    inclusive_times = compute_inclusive_times(stacks)
    labels = tuple(
        label for label, time in inclusive_times.items() if time >= MIN_TABLE_FRACTION * total_time
    )[:MAX_TABLE_ROWS]

    def build_column(name: str, meaning: str, times: Mapping[str, float]) -> TableColumn:
        fractions = (times.get(label, 0) / total_time for label in labels)
        cells = [Cell(fmt.format_percent(fraction), fraction) for fraction in fractions]
        return TableColumn(Heading(name, "sampled", meaning, numeric=True), cells)

    columns = [
        TableColumn(Heading("function"), list(map(Cell, labels))),
        build_column("inclusive", "in the function and all that it calls", inclusive_times),
        build_column("self", "in the function's own code", self_times),
    ]
    return Table.from_columns("Functions", "Fractions of the CPU time of all threads.", columns)


def _read_stacks(data: RunData, point: int) -> list[Stack]:
    """Return the stacks without the frames that only start a thread or a parallel region."""

    def trim_frames(frames: tuple[Frame, ...]) -> tuple[Frame, ...]:
        is_start_up = [frame.is_system or frame.function == "_start" for frame in frames]
        trimmed: list[Frame] = []
        for frame in frames[is_start_up.index(False) if False in is_start_up else -1 :]:
            while frame.is_region and trimmed and trimmed[-1].library == OPENMP_RUNTIME:
                trimmed.pop()
            if frame.library == OPENMP_RUNTIME:  # its inner functions have no symbols, as a rule
                is_repeat = bool(trimmed) and trimmed[-1].library == OPENMP_RUNTIME
            else:
                is_repeat = bool(trimmed) and trimmed[-1].label == frame.label
            if not is_repeat:
                trimmed.append(frame)
        return tuple(trimmed)

    stacks = attach_region_callers(data.read_stacks(point))
    return [stack._replace(frames=trim_frames(stack.frames)) for stack in stacks]


def _collapse_with_waits(stacks: Sequence[Stack]) -> dict[Labels, float]:
    """Add the blocked time of the threads that also ran. An idle pool has no part in the call."""
    totals = defaultdict(float, collapse_stacks(stacks))
    active_threads = {(stack.process, stack.thread) for stack in stacks if stack.is_on_cpu}
    for stack in stacks:
        if not stack.is_on_cpu and (stack.process, stack.thread) in active_threads:
            wait = f"[blocked in {stack.system_call or 'a page fault'}]"
            totals[*(frame.label for frame in stack.frames), wait] += stack.seconds
    return totals


def _sum_by_prefix(times: Mapping[Labels, float]) -> dict[Labels, float]:
    totals: defaultdict[Labels, float] = defaultdict(float)
    for labels, seconds in times.items():
        for depth in range(1 + min(len(labels), MAX_DEPTH)):
            totals[labels[:depth]] += seconds
    return totals


def _lay_out_boxes(
    times: Mapping[Labels, float], describe_box: Callable[[Box, Labels, float], Box]
) -> list[Box]:
    """Return a box for each path that is wide enough. Callees are in descending order of time."""
    totals = _sum_by_prefix(times)
    visible = (path for path in totals if path and totals[path] >= MIN_BOX_FRACTION * totals[()])
    callees = group_by(sorted(visible, key=lambda path: -totals[path]), lambda path: path[:-1])

    def visit(path: Labels, left: float) -> Iterator[Box]:
        box = Box(path[-1] if path else "all", "", len(path), left, totals[path] / totals[()])
        yield describe_box(box, path, totals[path])
        for callee in callees.get(path, ()):
            yield from visit(callee, left)
            left += totals[callee] / totals[()]

    return list(visit((), 0))
