import contextlib
import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from layerprof import InputError
from layerprof.base import limits
from layerprof.config.sweep import Sweep, load_sweep

FC = {"type": "fc", "outputs": 4}


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"thread": 2}, ["thread = 2", "did you mean threads"]),
        ({"threads": 0}, ["threads = 0", "1"]),
        ({"threads": [1, -2]}, ["threads = -2"]),
        ({"threads": []}, ["threads = []", "at least one"]),
        ({"threads": [2, 2]}, ["threads", "2 is listed twice"]),
        ({"threads": True}, ["threads = true", "number"]),
        ({"threads": 1.5}, ["threads = 1.5"]),
        ({"threads": 5000}, ["threads = 5000", str(limits.THREADS)]),
        ({"batch": 0}, ["batch = 0"]),
        ({"batch": 2**63}, ["batch = 9223372036854775808"]),
        ({"dtype": "f16"}, ["dtype = 'f16'", "f64", "f32"]),
        ({"function": "backward"}, ["function = 'backward'", "calc_grads", "train_model"]),
        ({"counters": "papi"}, ["counters = 'papi'", "hardware"]),
        ({"impl": "tunde"}, ["impl = 'tunde'", "did you mean tuned", "baseline, nn, b, n, i"]),
        ({"impl": 6}, ["impl = 6", "5 (i)"]),
        ({"impl": [2, "nn"]}, ["'nn' is listed twice"]),
        ({"layer": 3}, ["layer = 3", "0 to 0"]),
        ({"layer": -1}, ["layer = -1"]),
        ({"isa": "avx9"}, ["isa = 'avx9'", "scalar"]),
        ({"model": "alexnet"}, ["alexnet", "mininet"]),
        ({"model": {"input": [4, 4], "layers": [FC]}}, ["model.input = [4, 4]"]),
        ({"model": {"input": 4, "layers": []}}, ["model.layers = []"]),
        ({"model": {"input": 4, "layers": [{"type": "lstm"}]}}, ["layers[0]", "lstm", "conv"]),
        ({"model": {"input": 4, "layers": [{"type": "fc"}]}}, ["layers[0].outputs is missing"]),
        ({"model": {"input": 4, "layers": [FC | {"size": 1}]}}, ["size = 1", "outputs"]),
        ({"model": {"input": [4, 4, 1], "layers": [{"type": "pool", "size": 9}]}}, ["size = 9"]),
        ({"cache": {"l1": {"size": "lots"}}}, ["cache.l1.size = 'lots'", "32 KiB"]),
        ({"cache": {"l1": {"size": 1000}}}, ["cache.l1", "1000", "multiple"]),
        ({"params": {"tile": 4}}, ["params.tile", "none of the chosen variants"]),
        ({"params": {"ET": 4}}, ["'ET' is already a column"]),
        ({"params": {"schedule": "fair"}}, ["schedule = 'fair'", "dynamic"]),
        ({"metrics": {"x": "mises / IC"}}, ["metrics.x", "did you mean misses"]),
        ({"events": "PAPI_L2_TCM", "counters": "time"}, ["events", "hardware"]),
        ({"name": "../up"}, ["name = '../up'"]),
        ({"name": ".."}, ["name = '..'"]),
        ({"name": ""}, ["name = ''"]),
        ({"name": "a\nb"}, ["name"]),
        ({"timeout": 0}, ["timeout = 0"]),
        ({"timeout": float("nan")}, ["timeout = nan"]),
        ({"cluster": {"partition": "a; reboot"}}, ["cluster.partition"]),
        ({"cluster": {}, "threads": None}, ["needs threads"]),
    ],
)
def test_a_bad_config_is_rejected_with_its_cause(plan, keys, expected):
    with pytest.raises(InputError) as error:
        plan(**keys)
    for text in expected:
        assert text in str(error.value)


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({"batch": range(1, 1000), "threads": range(1, 1000)}, "limit of 20,000 points"),
        ({"batch": range(1, 10**12)}, "limit of 20,000 points"),
        ({"model": {"input": 10**6, "layers": [FC | {"outputs": 60_000}]}}, "B is available"),
        ({"model": {"input": [2**31 - 1] * 3, "layers": [FC]}}, "(exceeds|past) the limit"),
    ],
)
def test_exceeding_a_limit_is_rejected(plan, keys, expected):
    with pytest.raises(InputError, match=expected):
        plan(**keys)


def test_the_lab_is_six_variants_at_four_thread_counts():
    config, _ = load_sweep("lab")
    assert (config.name, config.layer, config.threads) == ("lab", [14], [1, 2, 4, 8])
    assert config.impl == ["baseline", "nn", "b", "n", "i", "tuned"]
    assert config.cache.l1.size == 32768


def test_a_file_saved_on_windows_is_the_same_config(tmp_path):
    text = 'name = "épreuve"\nimpl = [1, 5]\n\n[cache]\nl1 = { size = "32kb" }\n'
    (tmp_path / "clean.toml").write_text(text, encoding="utf-8")
    (tmp_path / "windows.toml").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert load_sweep(tmp_path / "windows.toml") == load_sweep(tmp_path / "clean.toml")


def test_letter_case_matters_only_in_the_user_defined_names(tmp_path):
    (tmp_path / "a.toml").write_text(
        'Name = "Lab"\nModel = "LeNet"\nLayer = "3"\nDTYPE = ["F32"]\nimpl = ["2", "Mine"]\n'
        '[Cache]\nL1 = { Size = 512, Policy = "PLRU" }\n[Params]\nN = 4\nmode = "Fast"'
    )
    keys = {"name": "Lab", "model": "lenet", "layer": 3, "dtype": "f32", "impl": ["nn", "Mine"]}
    keys |= {"cache": {"l1": {"size": 512, "policy": "plru"}}, "params": {"N": 4, "mode": "Fast"}}
    assert load_sweep(tmp_path / "a.toml")[0] == load_sweep(keys)[0]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"# not saved yet", "is empty"),
        (b"threads = 1\nThreads = 2", "threads occurs twice"),
        ("threads = 1".encode("utf-16"), "UTF-8"),
        (b'kernels = ["C:\\Users\\mine.cpp"]', "single quotes"),
        (b"threads = [1, 2", "not valid TOML"),
        (b"x = " + b"[" * 5000, "too deeply"),
        (b"#" * (limits.CONFIG_BYTES + 1), "exceeds the limit"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_an_unreadable_file_names_the_cause(tmp_path, content, expected):
    (tmp_path / "bad.toml").write_bytes(content)
    with pytest.raises(InputError, match=expected):
        load_sweep(tmp_path / "bad.toml")


def test_python_collections_are_lists():
    config, _ = load_sweep(threads=range(1, 3), batch=np.array([2, 4]), impl=(1, "i"))
    assert (config.threads, config.batch, config.impl) == ([1, 2], [2, 4], ["baseline", "i"])


values = st.recursive(
    st.booleans() | st.integers() | st.floats() | st.text(max_size=8) | st.just("all"),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["l1", "size", "input", "layers", "type", "x"]), inner)
    ),
    max_leaves=5,
)


@settings(max_examples=300)
@given(st.dictionaries(st.sampled_from(list(Sweep.model_fields)), values, max_size=2))
def test_any_table_is_a_config_or_an_input_error(table):
    with contextlib.suppress(InputError):
        config, _ = load_sweep(table)
        assert Path("results", config.name).resolve().parent == Path("results").resolve()
        assert json.loads(config.model_dump_json())["name"] == config.name
