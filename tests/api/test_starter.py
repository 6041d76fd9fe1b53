from pathlib import Path

import pytest

import layerprof
from layerprof.api import starter
from layerprof.config.sweep import load_sweep
from layerprof.plan.plan import make_plan

pytestmark = pytest.mark.usefixtures("in_tmp_path")

LAYERS = {
    "conv": {"filters": 3, "size": 3, "pad": 1},
    "pool": {"size": 2, "stride": 2},
    "relu": {},
    "fc": {"outputs": 7},
    "softmax": {},
    "dropout": {},
}


@pytest.mark.parametrize("function", starter.FUNCTIONS)
@pytest.mark.parametrize("layer_type", LAYERS)
@pytest.mark.slow
def test_every_starter_is_a_correct_kernel(layer_type, function, points, capfd, monkeypatch):
    if layer_type != "fc":  # a precompiled header costs more than it saves on three files
        monkeypatch.setattr("layerprof.toolchain.unit.read_leading_includes", lambda _: "")
    starter.write_new_files(
        starter.generate_variant_files(f"{layer_type}_layer_t", function, "mine"), Path()
    )
    planned = make_plan(*load_sweep("mine.toml", counters="time", races=False, threads=1))
    layer_function = (f"{layer_type}_layer_t", function)
    assert [v.key for v in planned.variants] == [
        (*layer_function, "baseline"),
        (*layer_function, "mine"),
    ]

    model = {"input": [6, 6, 2], "layers": [{"type": layer_type, **LAYERS[layer_type]}]}
    rows = points(
        kernels="mine.cpp", model=model, function=function, impl="mine", dtype=["f64", "f32"]
    )
    assert [row["status"] for row in rows] == ["ok", "ok"]
    assert capfd.readouterr().err == ""  # no warning


@pytest.mark.slow
def test_several_functions_start_under_one_name(points):
    starter.write_new_files(
        starter.generate_variant_files("relu", "activate,calc_grads", "mine"), Path()
    )
    config = load_sweep("mine.toml")[0]
    assert (config.function, config.impl) == (["activate", "calc_grads"], ["baseline", "mine"])
    model = {"input": [64], "layers": [{"type": "relu"}]}
    rows = points(kernels="mine.cpp", model=model, function=config.function, impl="mine")
    assert [row["status"] for row in rows] == ["ok", "ok"]
    source = starter.generate_variant_files("fc", "all", "mine")["mine.cpp"]
    assert all(f"function_t::{function}," in source for function in starter.FUNCTIONS)


@pytest.mark.slow
def test_a_training_step_starts_under_one_name(points, capfd):
    layers = ", ".join(
        "{"
        + ", ".join(f"{k} = {v!r}" for k, v in {"type": layer_type, **LAYERS[layer_type]}.items())
        + "}"
        for layer_type in ("conv", "pool", "fc")
    )
    Path("net.toml").write_text(f"input = [6, 6, 2]\nlayers = [{layers}]\n")
    starter.write_new_files(starter.generate_step_files("net.toml", "mine"), Path())
    keys = {"threads": 1, "budget": 0.01}
    user_variants = [
        v.key[:2] for v in make_plan(*load_sweep("mine.toml", **keys)).variants if v.builds
    ]
    assert len(user_variants) == 8  # pool has no weights to fix
    (row,) = points(kernels="mine.cpp", model="net.toml", function="train_model", impl="mine")
    assert (row["status"], row["result_check"]) == ("ok", "passed")
    assert capfd.readouterr().err == ""


@pytest.mark.slow
def test_a_starter_is_measured_like_a_builtin_variant(cli):
    assert "layerprof run mine.toml" in cli("new", "fc", "calc_grads", "mine").stdout
    small = {"model": {"input": [512], "layers": [{"type": "fc", "outputs": 64}]}, "layer": 0}
    results = layerprof.run(
        "mine.toml", **small, threads=1, counters="simulated", budget=0.01, graphs=False
    )
    baseline, variant = results.df.to_dict("records")
    assert (variant["impl"], variant["status"], variant["race_check"]) == ("mine", "ok", "passed")
    assert variant["IC"] == pytest.approx(baseline["IC"], rel=0.02)
    assert variant["misses"] == pytest.approx(baseline["misses"], rel=0.05)
    assert any("mine.cpp:25" in finding.text for finding in results.explain().findings)


@pytest.mark.slow
def test_the_starter_of_a_workload_is_correct(points):
    starter.write_new_files(starter.generate_workload_files("mine"), Path())
    params = load_sweep("mine.toml")[0].params | {"count": 1000}
    rows = points(kernels="mine.cpp", model=None, impl=None, params=params, threads=2)
    assert [(row["impl"], row["status"], row["items"]) for row in rows] == [
        (impl, "ok", 1000) for impl in ("baseline", "parallel", "parallel")
    ]


@pytest.mark.slow
def test_nothing_is_overwritten(cli):
    Path("mine.toml").write_text("existing")
    process = cli("new", "fc", "activate", "mine")
    assert (process.returncode, "mine.toml exists already" in process.stderr) == (2, True)
    assert {path.name: path.read_text() for path in Path().iterdir()} == {"mine.toml": "existing"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("fc_layer", "activate", "mine"), "did you mean fc_layer_t"),
        (("fc", "backward", "mine"), "the choices are activate, calc_grads, fix_weights"),
        (("fc", "activate,", "mine"), "the choices are activate, calc_grads, fix_weights"),
        (("fc", "all", "nn"), "calc_grads has a variant 'nn'"),
        (("fc", "calc_grads", "nn"), "has a variant 'nn'"),
        (("fc", "calc_grads", "reference"), "choose another"),
        (("fc", "calc_grads", "../mine"), "no slash"),
    ],
)
def test_bad_arguments_are_rejected(arguments, message):
    with pytest.raises(layerprof.InputError, match=message):
        starter.generate_variant_files(*arguments)
