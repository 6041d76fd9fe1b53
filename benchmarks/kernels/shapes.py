"""The layers to time, each as (entry in a model's `layers`, input shape)."""

import math
import random

from layerprof import nn
from layerprof.config.model import load_model


def build_layer(entry, shape, **options):
    settings = {key: value for key, value in entry.items() if key != "type"}
    return getattr(nn, entry["type"].capitalize())(shape[1:], **settings, **options)


def build_model(entry, shape, **options):
    input_shape = [*shape[2:0:-1], shape[3]] if len(shape) == 4 else list(shape[1:])
    return nn.Model({"input": input_shape, "layers": [entry]}, **options)


def describe_layer(entry, shape):
    settings = [f"{key}={value}" for key, value in entry.items() if key not in ("type", "bias")]
    return " ".join([entry["type"], "x".join(map(str, shape)), *settings])


def iter_model_layers(name, batch):
    model = load_model(name)
    shape = model.get_input_shape(batch)
    for entry in model.get_layer_settings():
        if entry["type"] == "pool":
            entry.setdefault("stride", entry["size"])
        yield entry, shape
        shape = (batch, *build_layer(entry, shape).output_shape)


def iter_random_layers(layer_type, seed):
    """Yield layers endlessly. Sizes are log-uniform, and powers of two in a third of the layers."""
    rng = random.Random(f"{layer_type} {seed}")
    while True:
        entry, shape, work = sample_layer(layer_type, rng)
        if work < 1e9:
            yield {"type": layer_type, "bias": True, **entry}, shape


def sample_layer(layer_type, rng):
    is_power_of_two = rng.random() < 1 / 3

    def sample_size(minimum, maximum):
        exponent = rng.uniform(math.log2(minimum), math.log2(maximum))
        return round(2 ** (round(exponent) if is_power_of_two else exponent))

    batch = sample_size(1, 64)
    if layer_type == "fc":
        inputs, outputs = sample_size(16, 8192), sample_size(8, 4096)
        return {"outputs": outputs, "activation": "none"}, (batch, inputs), batch * inputs * outputs
    size, filters = rng.choice([1, 3, 3, 3, 5, 7]), sample_size(4, 512)
    entry = {"size": size, "stride": rng.choice([1, 1, 2]), "pad": rng.choice([0, size // 2])}
    side = sample_size(8, 128)
    shape = (batch, side, side, sample_size(1, 512))
    return {"filters": filters, **entry}, shape, math.prod(shape) * size**2 * max(filters, 32)
