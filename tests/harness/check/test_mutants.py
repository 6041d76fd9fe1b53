"""The check catches a small fault in any layer function, and passes every correct variant."""

from pathlib import Path

import pytest

from layerprof.worker.catalog import get_builtin_catalog

pytestmark = pytest.mark.slow
# Every layer type, ragged sizes, and a loss under which a step calls softmax's calc_grads.
MODEL = {
    "input": [13, 11, 3],
    "loss": "squared_error",
    "layers": [
        {"type": "conv", "filters": 5, "size": 3},
        {"type": "relu"},
        {"type": "conv", "filters": 9, "size": 3},
        {"type": "pool", "size": 2},
        {"type": "dropout", "rate": 0.25},
        {"type": "fc", "outputs": 11},
        {"type": "softmax"},
    ],
}
CONFIG = {
    "kernels": Path(__file__).with_name("mutants.cpp"),
    "model": MODEL,
    "dtype": ["f64", "f32"],
    "impl": "mutant",
    "flags": "-O0",  # the file only calls built-in kernels, and this compiles faster
}
FUNCTIONS = ["activate", "calc_grads", "fix_weights"]
LAYER_TYPES = sorted({f"{layer['type']}_layer_t" for layer in MODEL["layers"]})
WEIGHTED_LAYER_TYPES = ["conv_layer_t", "fc_layer_t"]
FAULTS = {"fault": ["term", "tail", "stale", "uncleared"], "seed": [0, 1, 2]}
UPDATE_FAULTS = {"fault": ["decay", "momentum"]}


def assert_status(records, expected):
    columns = ("full_name", "dtype", "victim", "inner", "fault", "seed")
    assert not [
        (*map(record.result.get_value, columns), record.notes)
        for record in records
        if record.result.status != expected
    ]


@pytest.mark.parametrize(
    ("functions", "params", "point_count"),
    [(FUNCTIONS, FAULTS, 14 * 2 * 12), ("fix_weights", UPDATE_FAULTS, 2 * 2 * 2)],
)
def test_a_fault_in_a_function_alone_is_caught(check_points, functions, params, point_count):
    records = check_points(**CONFIG, layer=list(range(1, 7)), function=functions, params=params)
    assert len(records) == point_count
    assert_status(records, "wrong")


@pytest.mark.parametrize(
    ("impl", "function", "types", "params"),
    [
        ("mutant", "activate", LAYER_TYPES, FAULTS),
        ("mutant", "calc_grads", LAYER_TYPES, FAULTS),
        ("mutant", "fix_weights", WEIGHTED_LAYER_TYPES, FAULTS),
        ("mutant", "fix_weights", WEIGHTED_LAYER_TYPES, UPDATE_FAULTS),
        ("fused_mutant", "calc_grads_and_fix_weights", WEIGHTED_LAYER_TYPES, FAULTS),
        ("fused_mutant", "calc_grads_and_fix_weights", WEIGHTED_LAYER_TYPES, UPDATE_FAULTS),
    ],
)
def test_a_fault_inside_a_step_is_caught(check_points, impl, function, types, params):
    params = params | {"victim": [f"{layer_type} {function}" for layer_type in types]}
    records = check_points(**CONFIG | {"impl": impl}, function="train_model", params=params)
    assert {record.result.get_value("victim") for record in records} == set(params["victim"])
    assert_status(records, "wrong")


def test_no_correct_variant_fails_on_a_first_or_a_later_call(check_points):
    """Only user variants get later calls, so a user variant wraps each built-in one."""
    variants = [v for v in get_builtin_catalog().variants if v.name != "reference"]
    records = []
    for function in [*FUNCTIONS, "train_model"]:
        names = sorted(
            {variant.name for variant in variants if function in (variant.function, "train_model")}
        )
        keys = (
            CONFIG | {"impl": ["mutant", "fused_mutant"]} if function == "train_model" else CONFIG
        )
        records += check_points(**keys, function=function, params={"inner": names}, threads=2)
    assert len(records) > 100
    assert_status(records, "ok")
    assert {record.result.result_check for record in records} == {"passed"}
