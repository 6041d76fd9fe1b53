"""Stored pickles keep loading. Release 0.1.0 wrote the sample."""

import pickle
import pickletools
from pathlib import Path

import numpy as np

from layerprof import nn

SAMPLE = Path(__file__).parents[1] / "data" / "networks-0.1.0.pickle"


def test_the_networks_of_the_first_release_load_with_their_state():
    stored = pickle.loads(SAMPLE.read_bytes())
    for networks in (stored, pickle.loads(pickle.dumps(stored))):
        model, layer, dropout = (networks[name] for name in ("model", "layer", "dropout"))
        assert (model.config.name, model.momentum, model.label) == ("small", 0.5, "attribute")
        assert (layer.impl, layer.dtype, dropout.training) == ("baseline", np.float32, False)
        model.train_step(stored["inputs"], [0, 1])  # depends on the velocities
        np.testing.assert_allclose(model.predict(stored["inputs"]), stored["next_predictions"])
        np.testing.assert_allclose(layer.activate(np.ones((1, 3), np.float32)), stored["outputs"])


def test_a_pickle_names_nothing_private():
    data = pickle.dumps([nn.Model({"input": [2], "layers": [{"type": "relu"}]}), nn.Relu(2)])
    texts = {value for _, value, _ in pickletools.genops(data) if isinstance(value, str)}
    assert not [text for text in texts if text.startswith("_")]
    modules = {text for text in texts if text.startswith("layerprof")}
    assert modules == {f"layerprof.nn.{name}" for name in ("network", "model", "layers")}
