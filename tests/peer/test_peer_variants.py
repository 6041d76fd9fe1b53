"""`torch` as a variant."""

import numpy as np
import pytest

import layerprof
from layerprof import nn
from layerprof.config.model import Model
from layerprof.executors.peer import PeerExecutor
from layerprof.plan.peers import list_backends

pytest.importorskip("torch")

from layerprof.worker.python import peer, torch_peer

pytestmark = pytest.mark.slow

LAYERS = [
    {"type": "conv", "filters": 8, "size": 3, "pad": 1},
    {"type": "relu"},
    {"type": "pool", "size": 3, "stride": 2, "pad": 1},
    {"type": "conv", "filters": 6, "size": 2, "stride": 2, "bias": False},
    {"type": "pool", "size": 2, "stride": 1, "mode": "average"},
    {"type": "dropout", "rate": 0},
    {"type": "fc", "outputs": 9},
    {"type": "softmax"},
]
MODEL = {"input": [16, 12, 3], "layers": LAYERS}
BACKENDS = list_backends("torch", Model(**MODEL).get_layer_settings(), "train_model", "f32")
QUICK = {"counters": "time", "budget": 0.01, "progress": False, "impl": "torch", "threads": 1}


def test_every_back_end_passes_the_check_of_a_step(tmp_path, monkeypatch):
    remaining = list(BACKENDS)
    monkeypatch.setattr(PeerExecutor, "rank_backends", lambda self: {remaining.pop(0): 1e-3})
    batches = range(1, len(BACKENDS) + 1)
    df = layerprof.run(
        model=MODEL, function="train_model", dtype="f32", batch=batches, out=tmp_path, **QUICK
    ).df
    assert df["result_check"].tolist() == ["passed"] * len(BACKENDS)
    assert [text.partition(", ")[2] for text in df["peer_backend"]] == BACKENDS


def test_a_layer_uses_the_threads_of_its_point(tmp_path):
    model = {"input": [128, 128, 16], "layers": [{"type": "relu"}]}
    results = layerprof.run(model=model, out=tmp_path, **QUICK | {"threads": [1, 2]})
    assert results.df[["result_check", "team_size"]].values.tolist() == [
        ["passed", 1],
        ["passed", 2],
    ]
    assert (results.threads.query("omp_threads == 2")["work_time"] > 0).tolist() == [True, True]


@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy"])
@pytest.mark.parametrize("backend", BACKENDS)
def test_the_timed_step_matches_the_builtin_step(backend, loss, monkeypatch):
    """The result check runs each function separately, so it cannot detect a wrong sequence."""
    model, rng = nn.Model(MODEL | {"loss": loss}, dtype="f32"), np.random.default_rng(0)
    arrays = {name: view.copy() for name, view in (model.parameters() | model.velocities()).items()}
    shape = model.input_shape
    for k in range(len(LAYERS)):
        out = nn.Model(MODEL | {"layers": LAYERS[: k + 1]}).output_shape
        shapes = {"in": shape} | dict.fromkeys(("out", "grads_in", "winners", "mask"), out)
        arrays |= {f"{k}.{n}": rng.random((3, *s), np.float32) for n, s in shapes.items()}
        shape = out
    arrays["targets"] = np.eye(9, dtype=np.float32)[:3].copy()
    model.train_step(arrays["0.in"], arrays["targets"])

    created_operands, init = [], peer.Operands.__init__
    monkeypatch.setattr(
        peer.Operands,
        "__init__",
        lambda self, *a: init(self, *a[:2], True) or created_operands.append(self),
    )
    request = {
        "model": {"layers": model.config.get_layer_settings(), "loss": loss},
        "tensors": {name: (array.ctypes.data, array.shape) for name, array in arrays.items()},
        "sgd": {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4},
    }
    monkeypatch.setattr("torch.backends.mkldnn.enabled", True)
    torch_peer.PEER.bind(
        request | {"function": "train_model", "dtype": "f32", "backend": backend}
    )()
    for operands in created_operands:
        operands.restore_layout()
    for name, expected in (model.parameters() | model.velocities()).items():
        np.testing.assert_allclose(arrays[name], expected, atol=1e-4 * abs(expected).max())
