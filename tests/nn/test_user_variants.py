"""User-defined variants, from a file and from a cell, in layers, models and training."""

import pickle

import numpy as np
import pytest

import layerprof
from layerprof import nn
from layerprof.plan.notebook_kernels import KERNELS, NotebookKernel

pytestmark = pytest.mark.slow

SOURCE = """
#include "layers/relu/relu_layer.hpp"
using namespace layerprof;
static const bool added = add_variant<relu_layer_t>(function_t::activate, "leaky", [](auto& layer) {
  for (size_t k = 0; k < layer.in.size(); ++k)
    layer.out[k] = layer.in[k] > 0 ? layer.in[k] : layer.in[k] / layer.params.count("by", %d);
}, {.params = {"by"}});
static const bool pairs = add_variant<relu_layer_t>(function_t::activate, "pairs", [](auto& l) {
  for (size_t k = 0; k < l.batch() / 2 * 2 * l.in.shape()[1]; ++k)
    l.out[k] = l.in[k] > 0 ? l.in[k] : 0;
});
"""
INPUTS = np.array([[-8.0, 2.0]])


@pytest.fixture(scope="module")
def source_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("user_variants") / "leaky.cpp"
    path.write_text(SOURCE % 2)
    return path


def test_a_layer_runs_a_variant_from_a_file_with_its_parameters(source_file):
    layer = nn.Relu(2, kernels=source_file, impl="leaky", check=False)
    assert layer.activate(INPUTS).tolist() == [[-4, 2]]
    layer.params = {"by": 4}
    assert pickle.loads(pickle.dumps(layer)).activate(INPUTS).tolist() == [[-2, 2]]
    layer.params, layer.impl = {}, "tuned"
    assert layer.activate(INPUTS).tolist() == [[0, 2]]
    with pytest.raises(layerprof.InputError, match="leaky"):
        nn.Relu(2, impl="leaky")  # `kernels` applies only to the network that it was passed to


def test_a_cell_of_the_same_name_changes_only_later_layers(source_file, monkeypatch):
    existing_layer = nn.Relu(2, kernels=source_file, impl="leaky", check=False)
    cell = NotebookKernel((("cell.cpp", SOURCE % 8),))  # %%kernel would also build it for tracing
    monkeypatch.setattr(KERNELS, "defined", {cell: list(existing_layer._user_variants)})
    assert nn.Relu(2, impl="leaky", check=False).activate(INPUTS).tolist() == [[-1, 2]]
    assert existing_layer.activate(np.vstack([INPUTS] * 2)).tolist() == [[-4, 2]] * 2


def test_training_finds_the_file_beside_its_config(source_file):
    config = source_file.with_name("train.toml")
    config.write_text('kernels = ["leaky.cpp"]\nimpl = "leaky"\nepochs = 1\nstandardize = false\n')
    model = {"input": [2], "layers": [{"type": "fc", "outputs": 2}, {"type": "relu"}]}
    model["layers"][0]["activation"] = "none"
    data = {"train_images": np.ones((4, 2)), "train_labels": np.arange(4) % 2}
    data |= {"test_images": data["train_images"], "test_labels": data["train_labels"]}
    keys = {"model": model, "data": data, "progress": False}
    with pytest.raises(layerprof.InputError, match=r"batch 4, failed its check \(wrong\)"):
        layerprof.training.train(config, out=config.parent / "out", **keys)
    assert not (config.parent / "out").exists()
    result = layerprof.training.train(config, out=None, check=False, **keys)
    result.model.set_parameters({"0.weights": np.eye(2), "0.biases": np.zeros(2)})
    assert result.model.predict(INPUTS).tolist() == [[-4, 2]]


def test_a_variant_is_checked_at_each_new_batch_size(source_file):
    layer = nn.Relu(2, kernels=source_file, impl="pairs", threads=1)
    assert layer.activate(np.vstack([INPUTS] * 2)).tolist() == [[0, 2]] * 2
    with pytest.raises(layerprof.InputError, match=r"batch 3.*never written"):
        layer.activate(np.vstack([INPUTS] * 3))
