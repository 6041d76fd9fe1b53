"""Selects and renders the pictures of a trace."""

from functools import partial

from layerprof.render.graphs import Graphs
from layerprof.render.graphs.layout import GraphSpec
from layerprof.render.graphs.parallel import map_in_processes
from layerprof.render.graphs.selection import assign_file_names, render_graph
from layerprof.render.trace.accesses import build_access_figure
from layerprof.render.trace.curves import build_miss_rate_figure
from layerprof.render.trace.labels import format_point_labels
from layerprof.store.cases import (
    PROBLEM_COLUMNS,
    describe_row,
    find_varying_columns,
    group_by_columns,
)
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import TraceData


def draw_pictures(data: TraceData) -> Graphs:
    """Render the accesses of each point that has a stored sample, and each problem's miss rates."""
    rows, params = data.get_rows(ResultRow), data.run["params"]
    labels = format_point_labels(rows, params)
    stems = format_point_labels(rows, params, separator=" ")
    sampled_points = {
        label: (stem, row)
        for label, stem, row in zip(labels, stems, rows, strict=True)
        if data.has_accesses(row.point)
    }
    specs = [
        GraphSpec(f"accesses {stem}", partial(build_access_figure, data, label, row))
        for label, (stem, row) in sampled_points.items()
    ]
    sampled_rows = [row for _, row in sampled_points.values()]
    problem_columns = find_varying_columns(
        sampled_rows, [*PROBLEM_COLUMNS, *data.run["problem_params"]]
    )
    for group in group_by_columns(sampled_rows, problem_columns):
        name = f"miss rate {describe_row(group[0], problem_columns)}"
        specs.append(GraphSpec(name, partial(build_miss_rate_figure, data, group)))
    note, max_points = "", data.run["trace"]["pictured_points"]
    if data.table["point"].nunique() > max_points:
        note = (
            f"Only the first {max_points} points get pictures; choose others by impl and threads."
        )
    return Graphs(map_in_processes(render_graph, assign_file_names(specs)), note)
