"""Seeded random layers and models."""

import math

import numpy as np

from layerprof import nn

CLASSES = {
    "conv": nn.Conv,
    "pool": nn.Pool,
    "relu": nn.Relu,
    "fc": nn.Fc,
    "softmax": nn.Softmax,
    "dropout": nn.Dropout,
}


def sample_int(rng, low, high):
    return int(rng.integers(low, high + 1))


def choose(rng, *choices):
    return choices[rng.integers(len(choices))]


def sample_image_shape(rng, side, channels):
    return (sample_int(rng, 1, side), sample_int(rng, 1, side), sample_int(rng, 1, channels))


def sample_layer(rng, layer_type, shape, width):
    """Return an entry of a model's `layers` that fits samples of `shape`."""
    if layer_type == "fc":
        keys = {"outputs": sample_int(rng, 1, width), "activation": choose(rng, "sigmoid", "none")}
    elif layer_type in ("conv", "pool"):
        pad = sample_int(rng, 0, 3 if layer_type == "conv" else 1)
        smallest = 1 if layer_type == "conv" else max(1, 2 * pad)
        size = sample_int(rng, smallest, min(5, min(shape[:2]) + 2 * pad))
        keys = {"size": size, "stride": sample_int(rng, 1, 3), "pad": pad}
    else:
        keys = {"rate": 0.3} if layer_type == "dropout" else {}
    if layer_type == "conv":
        keys["filters"] = sample_int(rng, 1, width)
    if layer_type == "pool":
        keys["mode"] = choose(rng, "max", "average")
    if layer_type in ("conv", "fc"):
        keys["bias"] = choose(rng, True, True, False)
    return {"type": layer_type, **keys}


def make_layer(entry, shape, **options):
    keys = {key: value for key, value in entry.items() if key != "type"}
    return CLASSES[entry["type"]](shape, **keys, **options)


def sample_model(rng, loss, side, width, dropout):
    y, x, z = shape = sample_image_shape(rng, side, 4)
    layer_types = [
        choose(rng, "conv", "conv", "pool", "relu") for _ in range(sample_int(rng, 0, 4))
    ]
    layer_types += ["fc", choose(rng, "relu", "softmax", "dropout" if dropout else "fc"), "fc"]
    layers = []
    for layer_type in layer_types + ["softmax"] * sample_int(rng, 0, 1):
        layers.append(sample_layer(rng, layer_type, shape, width))
        shape = make_layer(layers[-1], shape).output_shape
    return {"input": [x, y, z], "layers": layers, "loss": loss}


def sample_batch(rng, network, batch):
    return rng.standard_normal((batch, *network.input_shape)).astype(network.dtype)


def sample_targets(rng, model, batch):
    """Return either integer labels or rows that sum to 1."""
    classes = math.prod(model.output_shape)
    if rng.random() < 0.5:
        return rng.integers(classes, size=batch)
    return rng.dirichlet(np.ones(classes), batch).astype(model.dtype)
