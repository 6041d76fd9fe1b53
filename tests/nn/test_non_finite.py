"""An infinity or a NaN reaches only the results that depend on it."""

import numpy as np
import pytest

from layerprof import nn


def compute_results(impl, size, pad, channels, operand, value, seed):
    """Return the three functions' results, with `value` in one random element of `operand`."""
    options = {"impl": impl, "seed": 0, "threads": 1, "learning_rate": 1, "dtype": "f32"}
    layer = nn.Conv((13, 14, channels), channels, size, pad=pad, **options)
    rng = np.random.default_rng(seed)
    arrays = {
        name: rng.standard_normal((6, *shape), np.float32)
        for name, shape in (("inputs", layer.input_shape), ("grads", layer.output_shape))
    }
    array = arrays[operand]
    array.flat[rng.integers(array.size)] = value
    outputs, grads = layer.activate(arrays["inputs"]), layer.calc_grads(arrays["grads"])
    layer.fix_weights(arrays["grads"])
    return outputs, grads, layer.weights


@pytest.mark.parametrize(("size", "pad", "channels"), [(2, 1, 8), (3, 1, 24), (4, 0, 8), (5, 2, 8)])
@pytest.mark.parametrize("operand", ["inputs", "grads"])
def test_winograd_agrees_with_the_plain_loops(size, pad, channels, operand):
    for seed, value in enumerate([np.inf, -np.inf, np.nan] * 2):
        actual, expected = (
            compute_results(impl, size, pad, channels, operand, value, seed)
            for impl in ("winograd", "baseline")
        )
        for actual_array, expected_array in zip(actual, expected, strict=True):
            np.testing.assert_allclose(actual_array, expected_array, atol=2e-3, equal_nan=True)
