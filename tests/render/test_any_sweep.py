import itertools

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof.render.graphs import selection, style
from layerprof.render.report.page import render_page
from layerprof.store.cases import build_cases
from layerprof.store.reader import read_results

from ..synthetic_results import PEAKS, make_counts, make_point, make_thread_rows, write_run

AXES = {
    "impl": ["baseline", "tuned", "a long name " * 9],
    "omp_threads": [1, 2, 3, 64],
    "layer": [None, 0, 1],
    "function": ["activate", "calc_grads_and_fix_weights", "train_model"],
    "training_inputs_count": [1, 4, 1000],
    "flags": [None, "-O1"],
    "tile": [None, -1, 0.5, 8, "auto"],
}
MAGNITUDES = [None, 0, 1e-9, 1.0, 1.001, 1e4]


@pytest.mark.slow
@settings(max_examples=12)
@given(data=st.data(), random=st.randoms(use_true_random=True))
def test_any_sweep_has_graphs_that_fit_their_page_and_a_report(tmp_path_factory, data, random):
    swept_names = data.draw(st.sets(st.sampled_from(sorted(AXES)), max_size=3))
    axes = [
        values if name in swept_names else [random.choice(values)] for name, values in AXES.items()
    ]
    rows = []
    for values in itertools.product(*axes):
        cells = dict(zip(AXES, values, strict=True))
        impl, threads, time = cells.pop("impl"), cells.pop("omp_threads"), random.choice(MAGNITUDES)
        cells |= make_counts(threads) | PEAKS | {"status": "crashed" if time is None else "ok"}
        cells["L2_misses"] = random.choice(MAGNITUDES)
        if threads > 2:
            cells |= {"critical_IC": cells["IC"], "contention_time": random.choice(MAGNITUDES)}
        cells[random.choice(["IC", "cycles", "misses", "flops", "items"])] = random.choice(
            MAGNITUDES
        )
        rows.append(make_point(impl, threads, time, **cells))
    tables = {"threads": make_thread_rows(rows)}
    directory = tmp_path_factory.mktemp("sweep")
    run = read_results(
        write_run(directory, rows, ["tile"], metrics={"loss": "1 - ET"}, tables=tables)
    )

    specs = selection.select_graphs(build_cases(run))[0]
    assert bool(specs) == any(row.get("ET") for row in rows)
    for spec in random.sample(specs, min(len(specs), 2)):
        with style.use_style():
            figure = spec.build().finalize()
        for panel in figure.axes:
            left, bottom, width, height = panel.get_position().bounds
            assert 0 < left < left + width < 1
            assert 0 < bottom < bottom + height < 1
    assert render_page(run, []).count("<tr>") > len(rows)
