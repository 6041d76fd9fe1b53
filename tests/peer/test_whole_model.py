"""A PyTorch model, profiled inside its real pass."""

import copy

import pytest

import layerprof
from layerprof.api import driver
from layerprof.sweep.hardware import EVENT_COLUMNS, Hardware
from layerprof.sweep.sources import translator
from layerprof.sweep.sources.translated import TranslatedCounts
from layerprof.worker.replies import CounterGroup

torch = pytest.importorskip("torch")
nn = torch.nn

from layerprof.plan.torch_model.example import bind_example  # noqa: E402
from layerprof.worker.python.model.passes import ModelPass  # noqa: E402
from layerprof.worker.python.model.work import describe_pass  # noqa: E402

pytestmark = pytest.mark.slow


def run_model(model, example, tmp_path, **keys):
    options = {"threads": [1, 2], "budget": 0.01, "graphs": False, "progress": False} | keys
    return layerprof.run(model=model, example=example, out=tmp_path, **options)


def create_residual_model():
    """The classes are local, so that a worker gets them by value."""

    class Block(nn.Module):
        def __init__(self):
            super().__init__()
            self.conv, self.norm = nn.Conv2d(16, 16, 3, padding=1), nn.BatchNorm2d(16)

        def forward(self, x):
            return self.norm(self.conv(x)).view(x.shape) + x

    return nn.Sequential(Block(), Block(), nn.Flatten(), nn.Linear(16 * 24 * 24, 4))


def test_inference_has_counts_by_layer_and_checked_variants(tmp_path):
    model, example = create_residual_model().eval(), torch.randn(2, 16, 24, 24)
    results = run_model(model, example, tmp_path, counters="simulated", graphs=True)
    checks = results.df.groupby("impl")["result_check"].unique().map(list).to_dict()
    assert checks == {
        "torch": ["nothing to check"],
        "channels_last": ["passed"],
        "tuned": ["passed"],
    }
    point = results.df.iloc[0]
    layers = results.layer_times.query("point == 0").set_index("name")
    assert set(layers.index) == {
        *("[0-1].conv", "[0-1].norm", "[0-1].add()", "2", "3", "(between layers)")
    }
    assert layers["ET"].sum() == pytest.approx(point["ET"])
    assert layers.loc["[0-1].conv", "flops"] == 2 * 2 * example.numel() * 16 * 9
    assert [graph.name for graph in results.graphs][:2] == ["model", "timeline"]
    if translator.is_available():
        counts = results.operators.query("point == 0").groupby("layer", dropna=False)["IC"].sum()
        assert point["TIC"] < counts.sum() < 1.2 * point["TIC"]  # the layers include the markers
        assert counts.idxmax() == layers.loc["[0-1].conv", "layer"]
        # No instruction does more than 16 multiply-adds.
        assert counts.max() > layers.loc["[0-1].conv", "flops"] / 32


def test_training_attributes_gradients_and_skips_what_does_not_apply(tmp_path):
    model = create_residual_model()
    state = copy.deepcopy(model.state_dict())
    results = run_model(model, torch.randn(2, 16, 24, 24), tmp_path, impl="tuned", threads=1)
    assert results.df["status"].tolist() == ["ok", "skipped"]
    assert "model.eval()" in results.df["note"][1]
    flops = results.operators.groupby(["module", "phase"])["flops"].sum()
    assert flops["1.conv", "backward"] == 2 * flops["1.conv", "forward"]
    assert flops["0.conv", "backward"] == flops["0.conv", "forward"]  # its input needs no gradient
    assert (results.layers.set_index("name")["backward"][["3", "[0-1].norm"]] > 0).all()
    assert all(torch.equal(value, state[name]) for name, value in model.state_dict().items())


def test_a_variant_with_another_output_is_wrong(tmp_path):
    class LayoutDependent(nn.Conv2d):
        def forward(self, x):
            return super().forward(x) * (1 if self.weight.is_contiguous() else 1.01)

    model, example = LayoutDependent(4, 4, 3).eval(), torch.randn(1, 4, 8, 8)
    results = run_model(model, example, tmp_path, impl="channels_last", threads=1)
    assert results.df["status"].tolist() == ["ok", "wrong"]


def test_counters_are_read_at_every_marker(tmp_path, monkeypatch):
    """The thread's CPU time stands in for a cycle counter, which a test machine may lack."""
    hardware = Hardware([CounterGroup("system", ("cpu_time",))])
    monkeypatch.setitem(EVENT_COLUMNS, "cpu_time", "cycles")
    monkeypatch.setattr(driver, "find_hardware", lambda *_: hardware)
    monkeypatch.setattr(TranslatedCounts, "is_enabled", lambda _: False)
    model = nn.Sequential(nn.Linear(1024, 1024), nn.Identity()).eval()
    results = run_model(model, torch.randn(256, 1024), tmp_path, impl="torch", counters="auto")
    seconds = results.operators.query("point == 1").groupby(["module", "thread"])["cycles"].sum()
    assert min(seconds["0"]) > 5 * seconds["1", 0] > 0


def test_every_pass_gets_the_original_cache():
    class Cache:
        def __init__(self):
            self.keys, self.count = torch.ones(2), torch.zeros(())

    class Decoder(nn.Module):
        def forward(self, x, cache):
            cache.keys = torch.cat([cache.keys, x])
            return cache.keys.sum() + cache.count.add_(1)

    model_pass = ModelPass(bind_example(Decoder(), (torch.ones(1), Cache()), has_grad=False))
    outputs = [model_pass.run_first()]
    for _ in range(2):
        outputs.append(model_pass.run())
        model_pass.restore()
    assert model_pass.is_stateful
    assert outputs == [4, 4, 4]


@torch.no_grad()
def test_a_lookup_reads_only_its_rows_and_leaves_the_other_weights():
    model = nn.Sequential(nn.Embedding(100, 64), nn.Linear(64, 32, bias=False))
    model_pass = ModelPass(bind_example(model, torch.tensor([1]), has_grad=False))
    model_pass.run_first()
    assert describe_pass(model_pass)["bytes"] == 8 + 4 * (64 + 64 * 32 + 32)


@torch.no_grad()
def test_markers_leave_the_fused_transformer_kernel_in_use():
    model = nn.Sequential(nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)).eval()
    (visit,) = describe_pass(ModelPass(bind_example(model, torch.ones(1, 5, 8), False)))["visits"]
    assert visit["label"] == (1, "aten::_transformer_encoder_layer_fwd", False)
    assert visit["flops"] == 2 * 5 * (4 * 8 * 8 + 2 * 8 * 16) + 4 * 5 * 5 * 8
    assert "forward" not in vars(model[0])
