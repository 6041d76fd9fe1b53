"""The capture and sweep of a PyTorch model, layer by layer."""

import copy
import pickle
from pathlib import Path

import nbclient
import nbformat
import pytest

import layerprof

torch = pytest.importorskip("torch")
nn = torch.nn

from layerprof.plan.torch_model.capture import capture_model  # noqa: E402
from layerprof.worker.python.torch_layer import bind_layer  # noqa: E402

pytestmark = pytest.mark.slow


class IrregularModel(nn.Module):
    def __init__(self):
        super().__init__()
        self.shared, self.norm = nn.Linear(8, 8), nn.BatchNorm1d(5)
        self.rnn, self.table = nn.GRU(8, 8, batch_first=True), nn.Embedding(10, 8)
        self.spectral = nn.utils.parametrizations.spectral_norm(nn.Linear(8, 8))
        self.free, self.drop, self.lazy = nn.Identity(), nn.Dropout(), nn.LazyLinear(4)

    def forward(self, ids, *, scale):
        y = self.shared(self.shared(self.free(self.table(ids + 1)))).mul_(scale)
        y, state = self.rnn(self.drop(self.norm(y)))
        y = nn.functional.scaled_dot_product_attention(y[None], y[None], self.spectral(y)[None])
        with torch.autocast("cpu", torch.bfloat16):
            return {"out": self.lazy(y), "state": state}


EXAMPLE = {"ids": torch.zeros(2, 5, dtype=torch.long), "scale": 0.5}


@pytest.fixture(autouse=True)
def _restore_modes():
    yield
    torch.set_grad_enabled(True)
    torch.set_autocast_enabled("cpu", False)


def test_the_layers_of_an_irregular_model():
    model = capture_model(IrregularModel(), EXAMPLE, has_grad=True)
    actual = [(layer.names, layer.dtype, list(layer.functions)[1:]) for layer in model.layers]
    assert actual == [
        (("table",), "f32", ["backward"]),
        (("shared", "shared"), "f32", ["calc_grads", "fix_weights"]),
        (("mul()",), "f32", ["calc_grads"]),
        (("norm",), "f32", ["backward"]),
        (("drop",), "f32", ["calc_grads"]),
        (("rnn",), "f32", ["backward"]),
        (("spectral",), "f32", ["backward"]),
        (("scaled_dot_product_attention()",), "f32", ["calc_grads"]),
        (("lazy",), "bf16", ["backward"]),
    ]
    assert model.omitted_calls == ("add()",)
    assert model.layers[7].functions["activate"].flops == 2 * 2 * (2 * 5 * 5 * 8)


def test_every_call_can_be_replayed_and_lists_its_updated_buffers():
    model = capture_model(IrregularModel(), EXAMPLE, has_grad=True)
    for layer in (model.root, *model.layers):
        for function in layer.functions:
            torch.set_grad_enabled(True)
            bound = bind_layer(pickle.loads(layer.call.data, buffers=layer.call.buffers), function)
            before = [memory.copy() for memory in bound.updated]
            bound.call(), bound.call()
            updates = function in ("backward", "fix_weights")
            updates |= (layer.type, function) == ("mul", "activate")
            assert updates == any(
                (a != b).any() for a, b in zip(before, bound.updated, strict=True)
            )


def test_the_users_model_and_random_numbers_stay_as_they_were():
    model = nn.Sequential(nn.ReLU(inplace=True), nn.BatchNorm1d(4), nn.Dropout())
    example = torch.randn(3, 4)
    state, original_example, rng_state = (
        copy.deepcopy(model.state_dict()),
        example.clone(),
        torch.get_rng_state(),
    )
    first = capture_model(model, example, has_grad=True)
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())
    assert torch.equal(example, original_example) and torch.equal(torch.get_rng_state(), rng_state)
    assert not any(module._forward_hooks or module._forward_pre_hooks for module in model.modules())
    assert capture_model(model, example, has_grad=True) == first  # so that a sweep resumes
    nn.init.zeros_(model[1].weight)
    assert capture_model(model, example, has_grad=True) != first


@pytest.mark.parametrize(
    ("layer", "kind"),
    [
        (nn.Conv2d(4, 6, 3, padding="same"), "conv"),
        (nn.Conv2d(4, 6, 3, 2, 1, bias=False), "conv"),
        (nn.Conv2d(4, 4, 3, groups=4), None),
        (nn.Conv2d(4, 6, 3, dilation=2), None),
        (nn.Conv2d(4, 6, (1, 3)), None),
        (nn.Conv2d(4, 6, 3, padding=1, padding_mode="reflect"), None),
        (nn.MaxPool2d(3, 2, 1), "pool"),
        (nn.MaxPool2d(3, 2, ceil_mode=True), None),
        (nn.AvgPool2d(3, 2, 1, count_include_pad=False), None),
        (nn.AdaptiveAvgPool2d(2), "pool"),
        (nn.AdaptiveAvgPool2d(3), None),
        (nn.Linear(8, 5), "fc"),
        (nn.Softmax(-1), "softmax"),
        (nn.Softmax(1), None),
    ],
)
def test_the_builtin_layer_has_the_same_result_size(layer, kind):
    example = torch.randn(2, 4, 8, 8)
    builtin_layer = capture_model(layer, example, has_grad=False).layers[0].builtin_layer
    assert (builtin_layer and builtin_layer.model.layers[0].type) == kind
    if builtin_layer:
        shape = layerprof.nn.Model(builtin_layer.model).output_shape
        assert builtin_layer.batch * torch.Size(shape).numel() == layer(example).numel()


def test_an_embedding_does_not_cap_the_bytes_of_other_weights():
    model = nn.Sequential(nn.Embedding(100, 64), nn.Linear(64, 32, bias=False))
    root = capture_model(model, torch.tensor([1]), has_grad=False).root
    assert root.functions["activate"].bytes == 8 + 4 * (64 + 64 * 32 + 32)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({}, "go together"),
        ({"example": torch.ones(3)}, "fails on the example: RuntimeError"),
        ({"example": torch.ones(2, device="meta")}, "on the CPU"),
        ({"example": torch.ones(2), "dtype": "f32"}, "dtype does not apply"),
        ({"example": torch.ones(2), "layer": 1}, "0 to 0"),
        ({"example": torch.ones(2), "layer": 0, "impl": "compile"}, "variant of the whole model"),
    ],
)
def test_bad_input_is_rejected(keys, cause, tmp_path):
    with pytest.raises(layerprof.InputError, match=cause):
        layerprof.run(model=nn.Linear(2, 2), out=tmp_path, **keys)


def test_layers_are_timed_alone_on_request(tmp_path):
    options = {"threads": 1, "budget": 0.01, "graphs": False, "progress": False, "out": tmp_path}
    model, example = nn.Sequential(nn.Linear(8, 8)), torch.ones(2, 8)
    results = layerprof.run(model=model, example=example, layer=0, function="activate", **options)
    assert results.df[["impl", "status"]].to_numpy().tolist() == [["torch", "ok"], ["tuned", "ok"]]
    assert results.layers["best_time"].notna().all()


def test_the_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path / "ipython"))
    notebook = nbformat.read(Path(__file__).parents[2] / "examples" / "pytorch.ipynb", 4)
    notebook.cells[1].source += "\nimage = image[:, :, :32, :32]"
    nbclient.NotebookClient(notebook, timeout=900).execute()
    results = layerprof.load("results/resnet18")
    assert set(results.df["impl"]) == {"torch", "channels_last", "tuned"}
    assert set(results.df["status"]) == {"ok"}
    calls = results.layers.groupby("type")["calls"].sum()
    assert calls[["Conv2d", "relu_", "add"]].tolist() == [20, 16, 8]
    assert results.layers["share"].sum() == pytest.approx(1)
