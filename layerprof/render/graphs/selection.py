"""Selects, orders, names and renders the graphs of a run."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial

from layerprof.analysis.device import select_cpu_points, select_gpu_points
from layerprof.render.graphs import (
    counters,
    device,
    metrics,
    model,
    overview,
    profile,
    projection,
    roofline,
    settings,
    speed,
    split,
    step,
    style,
    whole_model,
)
from layerprof.render.graphs.graph import Graph, Graphs
from layerprof.render.graphs.layout import FigureLayout, GraphSpec
from layerprof.render.graphs.parallel import map_in_processes
from layerprof.store.cases import Case, build_cases, get_cost_key
from layerprof.store.run_data import RunData

CasePlanner = Callable[[Case], Iterator[GraphSpec]]

MAX_GRAPHS = 24
MAX_CASES = 6  # the number of slowest cases that get separate graphs
MAX_GRAPHS_PER_KIND = 4  # for the step graphs of a layer sweep, and for rooflines
MAX_STEM_BYTES = 120
# The main graphs of all cases take priority over the detail graphs of any case.
MAIN_PLANNERS: tuple[CasePlanner, ...] = (
    device.plan_gpu_time_graph,
    speed.plan_time_graph,
    metrics.plan_capture_graphs,
    step.plan_step_graphs,
    profile.plan_line_profile_graphs,
    settings.plan_setting_graphs,
)
DETAIL_PLANNERS: tuple[CasePlanner, ...] = (
    projection.plan_projection_graph,
    counters.plan_scaling_graphs,
    counters.plan_factor_graph,
    metrics.plan_metric_graphs,
    split.plan_time_split_graph,
    profile.plan_timeline_graphs,
)
# These draw counts or projections. The other planners receive no oversubscribed points.
OVERSUBSCRIPTION_PLANNERS = (
    speed.plan_time_graph,
    projection.plan_projection_graph,
    counters.plan_scaling_graphs,
    metrics.plan_metric_graphs,
)
# The other planners draw by thread count, and receive only the points on the CPU.
GPU_PLANNERS = (device.plan_gpu_time_graph, settings.plan_setting_graphs)


def render_run_graphs(data: RunData) -> Graphs:
    """Select and render the graphs of `data`."""
    cases = build_cases(data)
    if not cases:
        return Graphs(note="No point has a time, so there is nothing to draw.")
    specs, note = select_graphs(cases)
    return Graphs(map_in_processes(render_graph, specs), note)


def select_graphs(cases: Sequence[Case]) -> tuple[list[GraphSpec], str]:
    """Return at most MAX_GRAPHS graphs in display order, and a note if any were omitted."""
    if cases and (specs := list(whole_model.plan_whole_model_graphs(cases[0].data))):
        specs += _plan_case_graphs(cases, (speed.plan_time_graph, metrics.plan_metric_graphs))
        return assign_file_names(specs), ""
    slowest_cases = sorted(cases, key=get_cost_key)[:MAX_CASES]
    fitting_cases = [case.fitting for case in cases if case.fitting.timed]
    cpu_cases = _filter_cases(select_cpu_points, fitting_cases)
    gpu_cases = _filter_cases(select_gpu_points, fitting_cases)
    model_specs = list(model.plan_model_graph(cases[0].data)) if cases else []
    step_specs = []
    if not model_specs:
        step_specs = _add_oversubscription_notes(step.plan_layer_sweep_graphs(cpu_cases), cases)
    roofline_specs = _add_oversubscription_notes(roofline.plan_roofline_graphs(cpu_cases), cases)
    leading_specs = [
        *model_specs,
        *device.plan_crossover_graph(fitting_cases),
        *_add_oversubscription_notes(overview.plan_overview_graphs(fitting_cases), cases),
        *step_specs[:MAX_GRAPHS_PER_KIND],
    ]
    trailing_specs = [
        *counters.plan_miss_graph(_filter_cases(select_cpu_points, slowest_cases)),
        *roofline_specs[:MAX_GRAPHS_PER_KIND],
        *roofline.plan_roofline_graphs(gpu_cases, "roofline_gpu"),
    ]
    case_specs = [
        *_plan_case_graphs(slowest_cases, MAIN_PLANNERS),
        *_plan_case_graphs(slowest_cases, DETAIL_PLANNERS),
    ]
    capacity = MAX_GRAPHS - len(leading_specs) - len(trailing_specs)
    note = ""
    if (
        len(case_specs) > capacity
        or len(cases) > MAX_CASES
        or len(step_specs) > MAX_GRAPHS_PER_KIND
    ):
        note = (
            f"A run gets at most {MAX_GRAPHS} graphs, and only its {MAX_CASES} slowest cases get "
            "their own. For others, plot a copy of results.csv that has only their rows."
        )
    return assign_file_names([*leading_specs, *case_specs[:capacity], *trailing_specs]), note


def _filter_cases(select_points: Callable[[Case], Case], cases: Sequence[Case]) -> list[Case]:
    """Apply `select_points` to each case, and drop those with no timed point left."""
    return [case for case in map(select_points, cases) if case.timed]


def _plan_case_graphs(
    cases: Sequence[Case], planners: Sequence[CasePlanner]
) -> Iterator[GraphSpec]:
    for full_case, planner in itertools.product(cases, planners):
        case = full_case if planner in GPU_PLANNERS else select_cpu_points(full_case)
        specs = []
        if planner in OVERSUBSCRIPTION_PLANNERS and case.timed:
            specs = list(planner(case))
        elif case.fitting.timed:
            specs = _add_oversubscription_notes(planner(case.fitting), [case])
        for spec in specs:
            yield spec._replace(name=f"{spec.name}_{case.label}", case=case.label)


def _add_oversubscription_notes(
    specs: Iterable[GraphSpec], cases: Sequence[Case]
) -> list[GraphSpec]:
    """Add a footnote to `specs`, which omit oversubscribed points, if `cases` have any."""
    if all(len(case.fitting.rows) == len(case.rows) for case in cases):
        return list(specs)
    return [spec._replace(build=partial(_build_with_note, spec.build)) for spec in specs]


def _build_with_note(build: Callable[[], FigureLayout]) -> FigureLayout:
    layout = build()
    layout.notes.append("Only thread counts that fit the CPUs.")
    return layout


def assign_file_names(specs: Sequence[GraphSpec]) -> list[GraphSpec]:
    """Return `specs` with names that are valid file stems, and unique when ignoring case."""
    used_names: set[str] = set()
    renamed_specs = []
    for spec in specs:
        encoded_stem = re.sub(r"[\W_]+", "_", spec.name).encode()[:MAX_STEM_BYTES]
        stem = encoded_stem.decode(errors="ignore").strip("_")
        names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(name for name in names if name.lower() not in used_names)
        used_names.add(name.lower())
        renamed_specs.append(spec._replace(name=name))
    return renamed_specs


def render_graph(spec: GraphSpec) -> Graph:
    """Build the figure of `spec`, and render it to PNG and SVG."""
    with style.use_style():
        layout = spec.build()
        title = f"{layout.title} ({layout.subtitle})" if layout.subtitle else layout.title
        graph = style.render_figure(layout.finalize(), spec.name, title)
    return dataclasses.replace(graph, case=spec.case, impl=spec.impl)
