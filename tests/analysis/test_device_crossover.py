"""The problem size from which the GPU is faster than the CPU."""

from hypothesis import given
from hypothesis import strategies as st

from layerprof.analysis.device import DeviceComparison
from layerprof.render.explain.device import format_crossover_verdict
from layerprof.store.rows import ResultRow

CPU_TIME = 10
GPU_TIMES = {"faster": 1, "tied": 9, "slower": 99}


def make_row(time, size):
    return ResultRow(ET=time, ET_low=0.8 * time, ET_high=1.2 * time, extra={"n": size})


@given(st.lists(st.sampled_from(list(GPU_TIMES)), min_size=2, max_size=6))
def test_the_crossover_follows_the_last_size_at_which_the_gpu_is_not_faster(outcomes):
    gpu = {size: make_row(GPU_TIMES[outcome], size) for size, outcome in enumerate(outcomes, 1)}
    comparison = DeviceComparison("n", "", {size: make_row(CPU_TIME, size) for size in gpu}, gpu)
    expected = 1 + max((size for size in gpu if outcomes[size - 1] != "faster"), default=0)
    assert comparison.crossover == (expected if expected in gpu else None)
    assert f"n = {min(expected, len(gpu))}" in format_crossover_verdict(comparison)
