"""Outputs, gradients and weights against PyTorch's, on seeded random shapes."""

import subprocess
import sys

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from layerprof import nn  # noqa: E402

from ..nn import samples  # noqa: E402
from .torch_reference import build_torch_model, view_in_layerprof_order  # noqa: E402

pytestmark = pytest.mark.slow
every_impl = pytest.mark.parametrize("impl", ["baseline", "tuned"])
every_dtype = pytest.mark.parametrize("dtype", ["f64", "f32"])


@pytest.fixture(autouse=True)
def _without_onednn(monkeypatch):
    """Disable oneDNN, which fails on a narrow, strided 1×1 convolution in PyTorch 2.16.

    It computes an incorrect weight gradient, or crashes.
    """
    monkeypatch.setattr(torch.backends.mkldnn, "enabled", False)


def assert_close(actual, expected):
    expected = expected.detach().numpy() if isinstance(expected, torch.Tensor) else expected
    tolerance = 200 * np.finfo(expected.dtype).eps * max(1, np.abs(expected).max())
    assert np.shape(actual) == expected.shape
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance, equal_nan=False)


def sample_options(rng, impl, dtype):
    sgd = {"momentum": samples.choose(rng, 0, 0.9), "weight_decay": samples.choose(rng, 0, 0.05)}
    execution = {"threads": samples.sample_int(rng, 1, 3), "isa": samples.choose(rng, *nn.isas())}
    seed = samples.sample_int(rng, 0, 999)
    return {"impl": impl, "dtype": dtype, "learning_rate": 0.05, "seed": seed, **sgd, **execution}


def create_torch_optimizer(torch_model, network):
    groups = [{"params": list(torch_model.parameters())}]
    return torch.optim.SGD(groups, network.learning_rate, network.momentum, 0, network.weight_decay)


def assert_same_parameters(parameters, torch_model):
    for actual, expected in zip(parameters, torch_model.parameters(), strict=True):
        assert_close(actual, view_in_layerprof_order(expected))


@every_impl
@every_dtype
@pytest.mark.parametrize("kind", ["conv", "pool", "relu", "fc", "softmax"])
@pytest.mark.parametrize("seed", range(25))
def test_layer(seed, kind, dtype, impl):
    rng = np.random.default_rng(seed)
    shape = samples.sample_image_shape(rng, 12, 36)
    entry = samples.sample_layer(rng, kind, shape, 70)
    layer = samples.make_layer(entry, shape, **sample_options(rng, impl, dtype))
    parameters = [getattr(layer, name) for name in ("weights", "biases") if hasattr(layer, name)]
    torch_model = build_torch_model([entry], shape, parameters, layer.dtype)
    optimizer = create_torch_optimizer(torch_model, layer)
    for step in range(3):
        inputs = samples.sample_batch(rng, layer, samples.sample_int(rng, 1, 20))
        torch_inputs = torch.tensor(inputs, requires_grad=True)
        outputs, torch_outputs = layer.activate(inputs), torch_model(torch_inputs)
        assert_close(outputs, torch_outputs)

        grads = rng.standard_normal(outputs.shape).astype(layer.dtype)
        optimizer.zero_grad()
        torch_outputs.backward(torch.from_numpy(grads))
        optimizer.step()
        if step == 1:
            assert_close(layer.calc_grads_and_fix_weights(grads), torch_inputs.grad)
        else:
            assert_close(layer.calc_grads(grads), torch_inputs.grad)
            layer.fix_weights(grads)
        assert_same_parameters(parameters, torch_model)


def compute_torch_loss(torch_model, table, inputs, targets):
    if table["loss"] == "cross_entropy":
        logits = torch_model[:-1] if table["layers"][-1]["type"] == "softmax" else torch_model
        return torch.nn.functional.cross_entropy(logits(inputs), targets)
    outputs = torch_model(inputs)
    if targets.ndim == 1:
        targets = torch.nn.functional.one_hot(targets, outputs.shape[1]).to(outputs.dtype)
    return torch.nn.functional.mse_loss(outputs, targets)


def assert_same_training(rng, table, options, batches):
    model = nn.Model(table, **options)
    torch_model = build_torch_model(
        table["layers"], model.input_shape, model.parameters().values(), model.dtype
    )
    optimizer = create_torch_optimizer(torch_model, model)
    for batch in batches:
        inputs = samples.sample_batch(rng, model, batch)
        targets = samples.sample_targets(rng, model, batch)
        assert_close(model.predict(inputs), torch_model(torch.from_numpy(inputs)))
        loss = compute_torch_loss(
            torch_model, table, torch.from_numpy(inputs), torch.from_numpy(targets)
        )
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        assert_close(model.train_step(inputs, targets).loss, loss)
        assert_same_parameters(model.parameters().values(), torch_model)


@every_impl
@every_dtype
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy"])
@pytest.mark.parametrize("seed", range(25))
def test_model(seed, loss, dtype, impl):
    rng = np.random.default_rng(seed)
    table = samples.sample_model(rng, loss, side=14, width=40, dropout=False)
    batches = rng.integers(1, 34, size=4)
    assert_same_training(rng, table, sample_options(rng, impl, dtype), batches)


@pytest.mark.parametrize(("name", "batch"), [("lenet", 64), ("mininet", 4)])
def test_builtin_model(name, batch):
    config = nn.Model(name).config
    table = {"input": config.input, "layers": config.get_layer_settings(), "loss": config.loss}
    assert_same_training(np.random.default_rng(0), table, {}, [batch] * 2)


@pytest.mark.parametrize("modules", ["torch, layerprof.nn", "layerprof.nn, torch"])
def test_either_order_of_imports(modules):
    code = f"""
import {modules}
torch.set_num_threads(2)
inputs = torch.rand(64, 512, dtype=torch.float64)
layer = layerprof.nn.Fc(512, 512, activation="none", bias=False, threads=3)
for _ in range(3):
    outputs = torch.from_numpy(layer.activate(inputs))
    assert torch.allclose(outputs, inputs @ torch.from_numpy(layer.weights).T)
assert torch.get_num_threads() == 2
"""
    subprocess.run([sys.executable, "-c", code], check=True, timeout=120)
