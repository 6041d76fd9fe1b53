import io
import itertools
import xml.etree.ElementTree as ElementTree
from pathlib import Path

import matplotlib
import numpy as np
import pytest
from PIL import Image

from layerprof.base.errors import InputError
from layerprof.render.graphs import (
    counters,
    draw_graphs,
    metrics,
    overview,
    projection,
    roofline,
    selection,
    settings,
    speed,
    split,
    step,
    style,
)
from layerprof.store.cases import build_cases, get_projected_range
from layerprof.store.reader import read_results

from ..synthetic_results import (
    PEAKS,
    WORKLOAD,
    make_counts,
    make_grid,
    make_point,
    make_projected_sweep,
    make_thread_rows,
    write_run,
)

LAB_TABLE = Path(__file__).parent.parent / "data" / "lab_table.txt"


@pytest.fixture
def load_run(tmp_path):
    return lambda rows, **run: read_results(write_run(tmp_path / "run", rows, **run))


@pytest.fixture(scope="module")
def lab_case():
    (case,) = build_cases(read_results(LAB_TABLE))
    return case


def build_layouts(specs):
    with style.use_style():
        return {spec.name: spec.build() for spec in specs}


def get_y_values(layout, label):
    return list(layout.legend[label].get_ydata())


def get_texts(panel):
    return [text.get_text() for text in panel.texts]


def extract_svg_text(graph):
    return " ".join(" ".join(ElementTree.fromstring(graph.svg).itertext()).split())


def list_graph_names(data):
    return [spec.name for spec in selection.select_graphs(build_cases(data))[0]]


@pytest.mark.slow
def test_the_labs_table_gets_the_labs_graphs(lab_case):
    graphs = draw_graphs(lab_case.data)
    variants = ["baseline", "nn", "b", "n", "i"]
    assert [graph.name for graph in graphs] == [
        "time",
        *(f"scaling_{impl}" for impl in variants),
        "ic_cpi_ct",
    ]
    assert "TIC (extrapolated)" in extract_svg_text(graphs.named("scaling_nn"))
    assert "oversubscribed" not in extract_svg_text(graphs.named("time"))
    for graph in graphs:
        pixels = np.asarray(Image.open(io.BytesIO(graph._repr_png_())).convert("L"))
        edges = [pixels[:4], pixels[-4:], pixels[:, :4], pixels[:, -4:]]
        assert all(edge.min() == 255 for edge in edges), f"{graph.name} is cut off"
    with pytest.raises(InputError, match="did you mean time"):
        graphs.named("times")


def test_metrics_are_divided_by_their_value_at_one_thread(lab_case):
    layout = build_layouts(counters.plan_scaling_graphs(lab_case))["scaling_i"]
    assert get_y_values(layout, "misses") == pytest.approx(
        np.array([89.4, 40.3, 15.6, 9.85]) / 89.4
    )
    assert get_y_values(layout, "ET") == pytest.approx(np.array([413, 334, 285, 336]) / 413)
    assert len(layout.legend) == 7


def test_the_three_terms_multiply_to_the_time(lab_case):
    panels = build_layouts(counters.plan_factor_graph(lab_case))["ic_cpi_ct"].panels
    ic, cpi, ct, et = (np.array([line.get_ydata() for line in panel.lines]) for panel in panels)
    assert ic * cpi * ct == pytest.approx(et)
    assert ct[4, 2] / ct[1, 2] == pytest.approx(1.79, abs=0.01)  # i over nn at 4 threads


def test_a_failed_point_leaves_a_gap_and_a_footnote(load_run):
    rows = [
        make_point("a", 1, 4.0),
        make_point("a", 2, None, status="crashed"),
        make_point("a", 4, 1.0, oversubscribed=False),
    ]
    (case,) = build_cases(load_run([*rows, make_point("b", 2, 3.0), make_point("b", 8, 3.0)]))
    layout = build_layouts(speed.plan_time_graph(case))["time"]
    assert get_y_values(layout, "a") == pytest.approx([1, np.nan, 4], nan_ok=True)
    assert get_y_values(layout, "ideal") == [1, 4]
    assert "Not drawn: a at 2 threads (crashed)." in layout.notes
    assert "Points with 8 threads or more exceed the CPUs." in layout.notes


def test_markers_are_dodged_only_where_they_would_overlap(load_run):
    times = {"a": (8.0, 4.0), "b": (4.0, 4.0), "c": (1.0, 0.7)}
    rows = [make_point(impl, n, times[impl][n - 1]) for impl in times for n in (1, 2)]
    layout = build_layouts(speed.plan_time_graph(build_cases(load_run(rows))[0]))["time"]
    time, speedup = (
        [list(line.get_xdata()) for line in panel.lines if line.get_marker() in style.MARKERS]
        for panel in layout.panels
    )
    assert [first for first, _ in time] == [1, 1, 1]
    assert 1.9 < time[0][1] < time[2][1] == 2 < time[1][1] < 2.1
    assert speedup == [[1, 2]] * 3


def test_projections_are_drawn_apart_from_the_measured_times(load_run):
    (case,) = build_cases(load_run(make_projected_sweep(a=0.1)))
    measured = build_layouts(speed.plan_time_graph(case))["time"]
    assert get_y_values(measured, "a") == pytest.approx([1, 2])
    assert measured.panels[0].get_xlim()[1] < 4

    projected = build_layouts(projection.plan_projection_graph(case))["projected"]
    (box,) = projected.panels[0].collections[0].get_paths()
    assert tuple(sorted(set(box.vertices[:, 0]))) == get_projected_range(case.points[-1])
    assert "not measured" in projected.title
    assert not list(projection.plan_projection_graph(case.fitting))


def test_footnotes_of_a_complete_run_have_at_most_two_lines():
    cases = build_cases(read_results(Path(__file__).parents[2] / "results" / "example"))
    specs = [spec for spec in selection.select_graphs(cases)[0] if spec.impl in ("", "i")]
    for name, layout in build_layouts(specs).items():
        assert len(layout.wrap_notes()) <= 2, name


def test_counts_of_oversubscribed_points_are_drawn_and_time_based_values_are_not(load_run):
    (case,) = build_cases(load_run(make_projected_sweep(a=0.1), metrics={"rate": "IC / ET"}))
    layout = build_layouts(counters.plan_scaling_graphs(case))["scaling_a"]
    assert get_y_values(layout, "IC") == pytest.approx([1, 0.5, 0.25])
    for label in ("ET", "CPI (estimated)", "CT (estimated)"):
        assert list(np.isnan(get_y_values(layout, label))) == [False, False, True]
    assert "ET (projected range)" in layout.legend
    assert np.isnan(
        get_y_values(build_layouts(metrics.plan_metric_graphs(case))["metrics"], "a")[-1]
    )


def test_an_oversubscribed_time_does_not_select_the_best_setting(load_run):
    times = {(1, 4): 1.0, (1, 8): 2.0, (4, 4): 0.5, (4, 8): 0.1}
    rows = [make_point("a", n, time, tile=tile) for (n, tile), time in times.items()]
    layout = build_layouts(
        selection.select_graphs(build_cases(load_run(rows, params=["tile"])))[0]
    )["settings_a"]
    assert layout.title == "a is fastest with tile = 4"
    assert "Only thread counts that fit the CPUs." in layout.notes


def test_with_only_oversubscribed_points_there_is_no_bar(load_run):
    data = load_run([make_point("baseline", 4, 1.0, **PEAKS), make_point("a", 8, 2.0, **PEAKS)])
    assert list_graph_names(data) == ["time"]
    (panel,) = build_layouts(speed.plan_time_graph(build_cases(data)[0]))["time"].panels
    assert not panel.collections[0].get_paths()
    assert all("(oversubscribed)" in text for text in get_texts(panel))


def test_a_run_gets_one_graph_of_misses_at_each_level(load_run):
    rows = [
        make_point(
            "a",
            cell["n"],
            1.0,
            **make_counts(cell["n"]),
            layer=cell["layer"],
            L2_misses=9,
            L3_misses=cell["n"] - 1,
        )
        for cell in make_grid(layer=[1, 2], n=[1, 2])
    ]
    layout = build_layouts(counters.plan_miss_graph(build_cases(data := load_run(rows))))["misses"]
    assert [panel.get_title() for panel in layout.panels] == [
        f"L{k} misses (simulated)" for k in (1, 2, 3)
    ]
    assert get_y_values(layout, "a") == [0, 1]
    assert sum(name.startswith("misses") for name in list_graph_names(data)) == 1


def test_numbers_that_were_not_measured_are_flagged(load_run):
    rows = [make_point("a", n, 1 / n, **make_counts(n)) for n in (1, 2)]
    (case,) = build_cases(load_run(rows, metrics={"mpki": "1000 * misses / IC"}))
    legend = build_layouts(counters.plan_scaling_graphs(case))["scaling_a"].legend
    for flag in ("misses (simulated)", "Tmisses (simulated)", "CPI (estimated)", "CT (estimated)"):
        assert flag in legend
    (panel,) = build_layouts(metrics.plan_metric_graphs(case))["metrics"].panels
    assert panel.get_title() == "mpki (simulated)"


def test_with_times_alone_and_one_thread_count_there_are_bars(load_run):
    data = load_run([make_point("baseline", 2, 0.012), make_point("mine", 2, 0.004)])
    assert list_graph_names(data) == ["time"]
    (panel,) = build_layouts(speed.plan_time_graph(build_cases(data)[0]))["time"].panels
    assert get_texts(panel) == ["12 ms", "4 ms, 3× the baseline's speed"]


def test_with_no_times_there_are_no_graphs(load_run):
    graphs = draw_graphs(load_run([make_point("a", 1, None, status="wrong")]))
    assert not graphs
    assert "nothing to draw" in graphs.note


def test_the_heat_map_names_the_best_setting_and_fixes_further_axes_at_it(load_run):
    rows = [
        make_point(
            "tiled",
            1,
            1 + abs(cell["x"] - 8) + abs(cell["y"] - 32) + len(cell["order"]) / 100,
            **cell,
        )
        for cell in make_grid(x=[4, 8, 16], y=[16, 32], order=["rows", "columns"])
    ]
    rows[0] |= {"status": "wrong", "ET": None}
    (case,) = build_cases(load_run(rows, params=["x", "y", "order"]))
    layout = build_layouts(settings.plan_setting_graphs(case))["settings_tiled"]
    assert layout.title == "tiled is fastest with x = 8, y = 32, order = rows"
    assert get_texts(layout.panels[0]) == ["wrong", "5.04 s", "17 s", "1.04 s", "25 s", "9.04 s"]


def test_an_isa_is_a_setting_only_of_variants_that_were_swept_over_it(load_run):
    rows = [make_point("tuned", 1, time, isa=isa) for isa, time in (("sse4", 2.0), ("avx2", 1.0))]
    data = load_run([make_point("baseline", 1, 4.0), *rows])
    assert list_graph_names(data) == ["time", "settings_tuned"]
    (layout,) = build_layouts(settings.plan_setting_graphs(build_cases(data)[0])).values()
    assert layout.title == "tuned is fastest with isa = avx2"


@pytest.mark.parametrize("is_declared", [True, False])
def test_a_smaller_input_is_a_separate_case_and_not_a_setting(load_run, is_declared):
    rows = [
        make_point("rows", 1, n / 1e3, **WORKLOAD, n=n, items=1 if is_declared else n)
        for n in (10, 20)
    ]
    data = load_run(rows, params=["n"], **({"problem_params": ["n"]} if is_declared else {}))
    assert [case.title for case in build_cases(data)] == [
        f"stencil, run, n = {n}" for n in (10, 20)
    ]
    assert not any(name.startswith("settings") for name in list_graph_names(data))


def test_a_swept_size_is_the_overviews_axis(load_run):
    rows = [
        make_point("rows", threads, n / threads, **WORKLOAD, n=n, items=n * n)
        for n, threads in itertools.product((64, 4, 16), (1, 2))
    ]
    layouts = build_layouts(
        overview.plan_overview_graphs(build_cases(load_run(rows, params=["n"])))
    )
    assert get_y_values(layouts["overview"], "rows") == [2, 8, 32]
    assert get_y_values(layouts["overview_rate"], "rows") == [8, 32, 128]


def test_the_maximum_speedup_of_a_part_follows_amdahls_law(load_run):
    times = {(0, "activate"): 0.5, (1, "activate"): 0.25, (1, "calc_grads"): 0.25}
    parts = [
        {"layer": layer, "function": name, "ET": time} for (layer, name), time in times.items()
    ]
    layer_cases = build_cases(
        load_run([make_point("tuned", 2, part["ET"], **part) for part in parts])
    )
    step_row = make_point("tuned", 2, 1.0, layer=None, layer_type=None, function="train_model")
    (step_case,) = build_cases(
        load_run([step_row], tables={"parts": [part | {"point": 0} for part in parts]})
    )
    for specs in (step.plan_layer_sweep_graphs(layer_cases), step.plan_step_graphs(step_case)):
        activate, calc_grads, total = build_layouts(specs)["step_tuned"].panels
        assert get_texts(activate) == ["50%, 2.00×", "25%, 1.33×"]
        assert activate.get_xlabel() == "all layers: 75%, 4.00×"
        assert get_texts(calc_grads) == ["25%, 1.33×"]
        assert get_texts(total) == ["50%, 2.00×"] * 2


def test_the_roofline_gives_the_fraction_of_the_lower_roof(load_run):
    time = 2 * PEAKS["bytes"] / PEAKS["peak_bandwidth"]
    (layout,) = build_layouts(
        roofline.plan_roofline_graphs(build_cases(load_run([make_point("a", 1, time, **PEAKS)])))
    ).values()
    assert "a 50%" in get_texts(layout.panels[0])


def test_a_narrower_isa_is_compared_with_its_roof(load_run):
    row = make_point("a", 1, 2 * PEAKS["flops"] / 1e10, **PEAKS, isa_peak_flops=1e10)
    (layout,) = build_layouts(roofline.plan_roofline_graphs(build_cases(load_run([row])))).values()
    assert "a 50%" in get_texts(layout.panels[0])
    assert get_y_values(layout, "roof of sse2") == [1e10, 1e10]


def test_each_thread_gets_a_strip_whose_fractions_sum_to_one(load_run):
    rows = [make_point("a", 2, 1.0)]
    (case,) = build_cases(load_run(rows, tables={"threads": make_thread_rows(rows)}))
    system = build_layouts(split.plan_time_split_graph(case))["time_split"].panels[1]
    ends = [path.vertices[:, 0].max() for path in system.collections[0].get_paths()]
    assert ends == pytest.approx([0.7, 0.8, 1] * 2)


@pytest.mark.slow
def test_many_axes_give_a_bounded_number_of_graphs(load_run):
    axes = make_grid(
        layer=range(10), dtype=["f32", "f64"], impl="abcdefghij", tile=range(5), n=(1, 2)
    )
    rows = [
        make_point(cell["impl"], cell["n"], 1.0 + cell["tile"], **make_counts(cell["n"]), **PEAKS)
        | {name: cell[name] for name in ("layer", "dtype", "tile")}
        for cell in axes
    ]
    cases = build_cases(load_run(rows, params=["tile"]))
    specs, note = selection.select_graphs(cases)
    assert len(rows) == 2000
    assert len({spec.name for spec in specs}) == selection.MAX_GRAPHS
    assert "at most 24 graphs" in note
    assert all(len(case.series) == len(style.COLORS) for case in cases)


def test_hostile_names_stay_text_and_make_safe_file_names(load_run, tmp_path):
    impls = [r"$\frac{$", "../../<b>&\x01", "_hidden", "_HIDDEN", "变体" * 90]
    rows = [
        make_point(impl, n, 1.0, **make_counts(n)) for impl, n in itertools.product(impls, (1, 2))
    ]
    data = load_run(rows)
    stems = list_graph_names(data)
    assert len({stem.lower() for stem in stems}) == 2 + len(impls)
    assert all(stem.isidentifier() and len(stem.encode()) < 200 for stem in stems)
    with matplotlib.rc_context({"text.usetex": True}):
        graph = selection.render_graph(selection.select_graphs(build_cases(data))[0][0])
        assert matplotlib.rcParams["text.usetex"]
    assert all(name in extract_svg_text(graph) for name in (r"$\frac{$", "../../<b>&", "_hidden"))
