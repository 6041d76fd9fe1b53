"""Checks every gradient against central differences.

With momentum, no decay and a learning rate of 0, the first update stores the gradient in the
velocity and leaves the weights unchanged.
"""

import numpy as np
import pytest

from layerprof import nn

from . import samples

KEEP_GRADIENT = {"learning_rate": 0, "momentum": 0.5, "weight_decay": 0, "threads": 1}
VELOCITY = {"weights": "weight_velocity", "biases": "bias_velocity"}
IMPLS = ["baseline", "tuned"]


def assert_slope(loss, values, gradient, rng):
    """Compare the derivative along a random direction, which is sensitive to every element."""
    direction, start, step = rng.standard_normal(values.shape), values.copy(), 1e-6
    values[...] = start + step * direction
    above = loss()
    values[...] = start - step * direction
    below = loss()
    values[...] = start
    slope = (above - below) / (2 * step)
    assert np.vdot(gradient, direction) == pytest.approx(slope, rel=1e-6, abs=1e-7)


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("kind", samples.CLASSES)
def test_layer(kind, impl):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        check_layer(rng, kind, {"impl": impl, "seed": seed, **KEEP_GRADIENT})


def check_layer(rng, kind, options):
    shape = samples.sample_image_shape(rng, 7, 10)
    entry = samples.sample_layer(rng, kind, shape, 20)
    layer = samples.make_layer(entry, shape, **options)
    inputs = samples.sample_batch(rng, layer, samples.sample_int(rng, 1, 10))
    grads = rng.standard_normal(layer.activate(inputs).shape)
    input_grads = layer.calc_grads(grads)
    layer.fix_weights(grads)

    def loss():
        # Only a new dropout layer generates the first mask again.
        instance = samples.make_layer(entry, shape, **options) if kind == "dropout" else layer
        return np.vdot(instance.activate(inputs), grads)

    assert_slope(loss, inputs, input_grads, rng)
    for name, velocity in VELOCITY.items():
        if hasattr(layer, name):
            assert_slope(loss, getattr(layer, name), getattr(layer, velocity), rng)


@pytest.mark.parametrize("impl", IMPLS)
@pytest.mark.parametrize("loss", ["squared_error", "cross_entropy"])
def test_model(loss, impl):
    for seed in range(25):
        rng = np.random.default_rng(seed)
        table = samples.sample_model(rng, loss, side=8, width=10, dropout=True)
        check_model(rng, table, {"impl": impl, "seed": seed, **KEEP_GRADIENT})


def check_model(rng, table, options):
    model, batch = nn.Model(table, **options), samples.sample_int(rng, 1, 6)
    inputs = samples.sample_batch(rng, model, batch)
    targets = samples.sample_targets(rng, model, batch)
    model.train_step(inputs, targets)

    def loss():
        instance = nn.Model(model.config, **options)
        instance.set_parameters(model.parameters())
        return instance.train_step(inputs, targets).loss

    pairs = zip(model.parameters().values(), model.velocities().values(), strict=True)
    for values, gradient in pairs:
        assert_slope(loss, values, gradient, rng)


def test_the_check_detects_one_wrong_element():
    values = np.arange(1.0, 101.0) / 100
    gradient = 2 * values
    assert_slope(lambda: values @ values, values, gradient, np.random.default_rng(0))
    gradient[37] *= 1.01
    with pytest.raises(AssertionError):
        assert_slope(lambda: values @ values, values, gradient, np.random.default_rng(0))
