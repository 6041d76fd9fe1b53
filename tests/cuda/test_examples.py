"""The examples' kernels agree with the CPU's reference, at sizes around their blocks and tiles."""

import random
from pathlib import Path

import pytest

import layerprof
from layerprof.config.files import read_toml
from layerprof.config.sweep import load_sweep
from layerprof.executors.pool import WorkerPool
from layerprof.plan.plan import make_plan
from layerprof.sweep.check import check_point
from layerprof.sweep.point_result import PointResult
from layerprof.toolchain.cuda import DevicePeaks, Nvcc

pytestmark = pytest.mark.slow
EXAMPLES = Path(__file__).parents[2] / "examples"
CONFIGS = {path.parent.name: path for path in sorted(EXAMPLES.glob("*/*-gpu.toml"))}
# This avoids the instrumented builds of the host code, which no GPU point uses.
TIME_ONLY = {"counters": "time", "races": False}


@pytest.fixture
def check_example(gpu, monkeypatch):
    """A function that checks the GPU points of an example, and returns their number."""

    def run_checks(example, **keys):
        monkeypatch.chdir(EXAMPLES / example)
        plan = make_plan(*load_sweep(read_toml(CONFIGS[example]) | TIME_ONLY | keys))
        results = [PointResult(point) for point in plan.points if point.isa == "cuda"]
        with WorkerPool(plan) as pool:
            for result in results:
                check_point(pool, result)
                assert result.row.result_check == "passed", (result.point, result.notes)
        return len(results)

    return run_checks


def test_pairs(check_example):
    params = {"points": [1, 32, 33, 301], "epsilon": 0.3, "block": [7, 32]}
    assert check_example("pairs", params=params) == 4 * 2 * 3


def test_knapsack(check_example, tmp_path):
    rng, files = random.Random(1), []
    for count, capacity in ((1, 0), (8, 95), (9, 500)):
        objects = (
            f"{rng.randint(0, capacity + 9) // 2} {rng.randint(1, 99)}" for _ in range(count)
        )
        files.append(tmp_path / f"{count}.txt")
        files[-1].write_text("\n".join([f"{count} {capacity}", *objects]))
    params = {"objects": list(map(str, files)), "block": 32, "per_thread": [1, 3]}
    assert check_example("knapsack", params=params) == 3 * 2 * 2


@pytest.mark.parametrize(
    ("batch", "inputs", "layer"),
    [(5, 33, {"outputs": 1030}), (1, 64, {"outputs": 3, "activation": "none"})],
)
def test_fc(check_example, batch, inputs, layer):
    model = {"input": [inputs], "layers": [{"type": "fc", **layer}]}
    keys = {"model": model, "layer": 0, "batch": batch, "params": {"block": [32, 96, 1024]}}
    assert check_example("fc_gpu", **keys) == 2 * (3 + 3 + 3 + 1)


@pytest.mark.parametrize("example", CONFIGS)
def test_each_config_runs_unmodified(example, real_gpu, tmp_path):
    assert_complete_results(layerprof.run(CONFIGS[example], out=tmp_path))


def test_a_sweep_of_sizes_reaches_the_table_the_graphs_and_explain(stub_gpu, tmp_path, monkeypatch):
    # The stub's kernels could exceed its measured peaks, which depend on the machine's load.
    monkeypatch.setattr(Nvcc, "measure_peaks", lambda _: DevicePeaks(1e12, 1e12, {1: 1e12}))
    keys = {"impl": ["half", "gpu_half"], "threads": 1, "budget": 0.01}
    keys["params"] = {"points": [32, 128], "block": 32}
    results = layerprof.run(CONFIGS["pairs"], out=tmp_path, **keys)
    assert_complete_results(results)
    assert "transfer_time" in str(results)
    graph_names = {path.stem for path in (tmp_path / "plots" / "pairs-gpu").iterdir()}
    assert {"cpu_and_gpu", "gpu_time_points_128", "roofline", "roofline_gpu"} <= graph_names
    explanation = results.explain()
    assert [finding.data["axis"] for finding in explanation.of_kind("crossover")] == ["points"]
    assert "of the GPU's compute roof" in explanation.of_kind("device")[0].text
    assert not any("gpu_half" in finding.text for finding in explanation.of_kind("roofline"))
    pair = results.explain(pair=("gpu_half:1:points=32", "half:1:points=32"))
    assert pair.ratios["ET"] > 0
    assert pair.ratios["IC"] is None


def assert_complete_results(results):
    df = results.df
    assert set(df["status"]) == {"ok"}
    on_gpu = df[df["isa"] == "cuda"]
    assert len(on_gpu) == df["device_time"].count() > 0
    assert (on_gpu["device_time"] < on_gpu["ET"]).all()
    assert list(on_gpu["bytes_per_s"]) == pytest.approx(
        list(on_gpu["bytes"] / on_gpu["device_time"])
    )
    assert results.explain().of_kind("device")
