"""A GPU variant's settings are compared by the kernels' time, without the noise of the copies."""

from layerprof.render.graphs import settings
from layerprof.store.cases import build_cases
from layerprof.store.reader import read_results

from ..synthetic_results import make_point, write_run
from .test_graphs import build_layouts, get_y_values


def test_the_setting_with_the_fastest_kernels_is_selected_and_drawn(tmp_path):
    on_gpu = {"isa": "cuda", "subject": "cuda", "device_name": "Card"}
    rows = [
        make_point("gpu", 1, 100, device_time=2, block=32, **on_gpu),
        make_point("gpu", 1, 105, device_time=1, block=64, **on_gpu),
    ]
    (case,) = build_cases(read_results(write_run(tmp_path / "run", rows, params=["block"])))
    assert [series.setting for series in case.best_series] == ["block = 64"]
    layout = build_layouts(settings.plan_setting_graphs(case))["settings_gpu"]
    assert get_y_values(layout, "Card") == [2, 1]
