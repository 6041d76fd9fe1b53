"""A user's C++ kernels for layers of a PyTorch model."""

from pathlib import Path

import pytest

import layerprof
from layerprof.base.errors import InputError

torch = pytest.importorskip("torch")
nn = torch.nn

pytestmark = pytest.mark.slow
KERNELS_FILE = Path(__file__).with_name("layer_kernels.cpp")


def build_model(*extra_layers):
    layers = nn.Embedding(50, 24), nn.RMSNorm(24, 1e-6), nn.GELU(), nn.GroupNorm(2, 6)
    return nn.Sequential(*layers, *extra_layers)


def run_model(model, out, **keys):
    example = torch.arange(12).reshape(2, 6)
    keys = {
        "function": "activate",
        "threads": 1,
        "budget": 0.01,
        "races": False,
        "graphs": False,
    } | keys
    return layerprof.run(
        model=model, example=example, kernels=[KERNELS_FILE], out=out, progress=False, **keys
    )


def test_kernels_are_checked_against_pytorch_and_timed_beside_it(tmp_path):
    model = build_model(nn.GroupNorm(3, 6), nn.Tanh())
    model[4].bias.data[0] = 1
    state = torch.get_rng_state()
    df = run_model(model, tmp_path).df.dropna(subset="layer").set_index(["impl", "layer"])
    assert torch.equal(state, torch.get_rng_state())
    assert list(df.loc["torch", "status"]) == ["ok"] * 5  # no kernel matches the last layer
    assert list(df.loc["correct", "status"]) == [*["ok"] * 4, "wrong"]
    assert df.loc["correct", "ET"].iloc[:4].gt(0).all()
    assert "does not list the layer's bias" in df.loc[("correct", 4), "note"]
    assert list(df.loc["wrong", "status"]) == ["wrong"] * 5
    # A new layer's weights are 1, so only random ones show that a kernel ignores them.
    assert "on random inputs and weight" in df.loc[("wrong", 1), "note"]


def test_a_buffer_that_does_not_fit_the_layer_is_reported(tmp_path):
    df = run_model(build_model().double(), tmp_path, layer=2, impl="correct").df
    (note,) = df.loc[df["impl"] == "correct", "note"]
    assert "input 0 is float64 of shape 2×6×24, but the buffer values has 288 float32" in note


@pytest.mark.parametrize(
    ("layer_count", "keys", "message"),
    [
        (3, {}, "matches its workload 'group_norm'.*Embedding, RMSNorm, GELU"),
        (5, {"function": "calc_grads"}, "no layer of the model matches"),
        (5, {"layer": 4}, "selects no layer that the kernels match"),
    ],
)
def test_a_kernel_that_matches_no_layer_is_an_error(tmp_path, layer_count, keys, message):
    with pytest.raises(InputError, match=message):
        run_model(build_model(nn.Tanh())[:layer_count], tmp_path, **keys)
