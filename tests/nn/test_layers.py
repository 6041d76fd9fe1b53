import gc
import re
import weakref

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from layerprof import nn
from layerprof.base.errors import InputError

from . import samples


def make_values(*shape, dtype=np.float64):
    return np.random.default_rng(shape).standard_normal(shape).astype(dtype)


def compute_expected_outputs(layer, inputs):
    return 1 / (1 + np.exp(-(inputs @ layer.weights.T + layer.biases)))


@pytest.mark.parametrize("isa", nn.isas())
@pytest.mark.parametrize("dtype", ["f32", np.float64, np.dtype("f4"), "float64", float])
def test_fc_computes_what_numpy_does_at_any_batch(dtype, isa):
    layer = nn.Fc(37, 11, dtype=dtype, isa=isa)
    for batch in (4, 1, 33, 4):
        inputs = make_values(batch, 37, dtype=layer.dtype)
        outputs = layer.activate(inputs)
        assert outputs.dtype == layer.dtype
        np.testing.assert_allclose(outputs, compute_expected_outputs(layer, inputs), rtol=1e-5)


@pytest.mark.parametrize("impl", ["baseline", "nn", "b", "n", "i", "tuned"])
def test_the_labs_variants_give_the_gradient(impl):
    layer = nn.Fc(9, 6, impl=impl, threads=2)
    outputs, grads = layer.activate(make_values(4, 9)), make_values(4, 6)
    expected = (outputs * (1 - outputs) * grads) @ layer.weights
    np.testing.assert_allclose(layer.calc_grads(grads), expected)


def test_options_take_effect_between_calls():
    layer, inputs = nn.Fc(300, 20, activation="none", dtype="f32"), make_values(4, 300, dtype="f4")
    tuned = layer.activate(inputs)
    layer.impl = "baseline"
    baseline = layer.activate(inputs)
    assert not np.array_equal(tuned, baseline)  # they sum in different orders
    np.testing.assert_allclose(tuned, baseline, atol=1e-4)
    layer.impl, layer.isa = "tuned", "scalar"
    assert np.array_equal(tuned, layer.activate(inputs)) == (nn.isas() == ["scalar"])


@pytest.mark.parametrize("fused", [False, True])
@pytest.mark.parametrize("impl", ["baseline", "tuned"])
def test_updates_follow_sgd_with_momentum_and_decay(impl, fused):
    layer = nn.Fc(5, 3, activation="none", impl=impl, momentum=0.8, weight_decay=0.1)
    weights, velocity = layer.weights.copy(), 0
    for batch, rate in ((2, 0.1), (7, 0.05), (2, 0.3)):
        inputs, grads = make_values(batch, 5), make_values(batch, 3)
        layer.activate(inputs)
        layer.learning_rate = rate
        if fused:
            np.testing.assert_allclose(layer.calc_grads_and_fix_weights(grads), grads @ weights)
        else:
            layer.fix_weights(grads)
        velocity = 0.8 * velocity + grads.T @ inputs + 0.1 * weights
        weights -= rate * velocity
        np.testing.assert_allclose(layer.weights, weights)


def test_out_is_filled_and_returned():
    layer, inputs, out = nn.Relu(3), np.ones((2, 3)), np.empty((2, 3))
    assert layer.activate(inputs, out=out) is out
    assert out.tolist() == inputs.tolist()


@pytest.mark.parametrize("kind", samples.CLASSES)
def test_the_caller_may_reuse_its_arrays_before_the_backward_pass(kind):
    rng = np.random.default_rng(0)
    shape = samples.sample_image_shape(rng, 7, 3)
    entry = samples.sample_layer(rng, kind, shape, 8)
    reference, layer = (samples.make_layer(entry, shape, seed=0, threads=1) for _ in range(2))
    for batch in (3, 2):
        inputs = samples.sample_batch(rng, layer, batch)
        grads = reference.activate(inputs.copy())
        layer.activate(inputs)[...] = inputs[...] = np.nan
        expected = reference.calc_grads_and_fix_weights(grads)
        assert np.array_equal(layer.calc_grads_and_fix_weights(grads), expected)
        assert np.array_equal(getattr(layer, "weights", 0), getattr(reference, "weights", 0))


def test_the_input_is_kept_until_the_next_activate():
    layer, inputs = nn.Relu(3), np.ones((2, 3))
    weak_reference = weakref.ref(inputs)
    layer.activate(inputs)
    del inputs
    assert weak_reference() is not None
    layer.activate(np.ones((2, 3)))
    assert weak_reference() is None


def copy_unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), array.dtype, offset=1).reshape(array.shape)


@pytest.mark.parametrize(
    "layout",
    [np.asfortranarray, copy_unaligned, np.ndarray.tolist, lambda a: np.repeat(a, 2, 1)[:, ::2]],
)
def test_any_layout_gives_the_same_result(layout):
    layer, inputs = nn.Fc(6, 5), make_values(3, 6)
    assert np.array_equal(layer.activate(layout(inputs)), layer.activate(inputs))


@pytest.mark.parametrize("layer", [nn.Fc(4, 4), nn.Softmax(4)], ids=repr)
def test_results_do_not_alias_the_layers_memory(layer):
    outputs, grads = layer.activate(make_values(2, 4)), make_values(2, 4)
    expected = layer.calc_grads(grads)
    outputs -= 5
    assert np.array_equal(layer.calc_grads(grads), expected)
    assert not np.shares_memory(outputs, layer.activate(make_values(2, 4)))


def test_weights_are_views_that_outlive_the_layer():
    layer = nn.Fc(700, 700, activation="none", bias=False)
    weights = layer.weights
    layer.weights = np.eye(700)
    layer.weights *= 2
    assert np.array_equal(layer.activate(make_values(3, 700)), 2 * make_values(3, 700))
    assert not hasattr(layer, "biases")
    del layer
    gc.collect()
    assert np.array_equal(weights, 2 * np.eye(700))


def test_only_the_same_seed_gives_the_same_weights():
    assert np.array_equal(nn.Fc(4, 4, seed=7).weights, nn.Fc(4, 4, seed=7).weights)
    assert not np.array_equal(nn.Fc(4, 4).weights, nn.Fc(4, 4).weights)


def test_dropout_generates_new_masks_only_in_training():
    layer, ones = nn.Dropout(10_000, 0.25), np.ones((1, 10_000))
    first = layer.activate(ones)
    assert np.mean(first == 0) == pytest.approx(0.25, abs=0.02)
    assert first.max() == pytest.approx(4 / 3)
    assert not np.array_equal(first, layer.activate(ones))
    layer.training = False
    assert np.array_equal(layer.activate(ones), ones)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda fc, x: fc.activate(x.T), "inputs has shape (4, 2), but must have (batch, 4)"),
        (lambda fc, x: fc.activate(x[0]), "inputs has shape (4,)"),
        (lambda fc, x: fc.activate(x[:0]), "is empty"),
        (lambda fc, x: fc.activate(x.astype("f4")), "dtype float32, but must have float64"),
        (lambda fc, x: fc.activate(x.astype(">f8")), "dtype >f8"),
        (lambda fc, x: fc.activate(None), "dtype object"),
        (lambda fc, x: fc.activate([[1.0], [1.0, 2.0]]), "must be an array, not this list"),
        (lambda fc, x: fc.activate(x, out=x), "cannot work in place"),
        (lambda fc, x: fc.activate(x, out=fc.weights[1:3]), "the layer's 'weights'"),
        (lambda fc, x: fc.activate(x, out=np.ones((4, 2)).T), "C-contiguous"),
        (lambda fc, x: fc.activate(x, out=np.broadcast_to(x + 0, x.shape)), "writable"),
        (lambda fc, x: fc.activate(x, out=x.tolist()), "out must be a NumPy array"),
        (lambda fc, x: fc.calc_grads(x[:1]), "grads has shape (1, 4), but must have (2, 4)"),
        (lambda fc, x: fc.calc_grads(x, out=x), "the layer's 'grads_in'"),
        (lambda fc, x: nn.Fc(4, 4).fix_weights(x), "last activate; call that first"),
        (lambda fc, x: setattr(fc, "weights", x[0]), "weights has shape (4,)"),
        (lambda fc, x: setattr(fc, "impl", "tunde"), "did you mean tuned?"),
        (lambda fc, x: setattr(fc, "threads", 0), "threads = 0 is not valid"),
        (lambda fc, x: setattr(fc, "isa", "mmx"), "scalar"),
        (lambda fc, x: setattr(fc, "learning_rate", np.nan), "learning_rate = nan"),
        (lambda fc, x: setattr(fc, "params", {"tile_n": 4}), "impl = 'tuned'"),
    ],
)
def test_a_bad_call_raises_and_the_layer_still_works(call, message):
    layer, inputs = nn.Fc(4, 4), make_values(2, 4)
    expected = layer.activate(inputs)
    with pytest.raises(InputError, match=re.escape(message)):
        call(layer, inputs)
    assert np.array_equal(layer.activate(inputs), expected)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.Fc(0, 4), "inputs = 0"),
        (lambda: nn.Fc(4, -1), "outputs = -1"),
        (lambda: nn.Fc(4, 4, dtype=np.int32), "'f64' or 'f32'"),
        (lambda: nn.Fc(4, 4, thread=2), "did you mean threads?"),
        (lambda: nn.Fc(2**18, 2**17), "of memory"),
        (lambda: nn.Fc(2**31 - 1, 2**31 - 1), "past the limit"),
        (lambda: nn.Fc(4, 4, impl="tiled", params={"tile_n": 0}), "tile_n = 0"),
        (lambda: nn.Fc(4, 4, impl="tiled", params={"tile": 2}), "tile_b"),
        (lambda: nn.Conv(16, 4, 3), "must be images"),
        (lambda: nn.Conv((4, 4, 1), 4, 5), "does not fit"),
        (lambda: nn.Relu(4, impl="nn"), "baseline, tuned"),
        (lambda: nn.Dropout(4, 1.0), "rate = 1.0"),
    ],
)
def test_a_bad_layer_is_rejected(build, message):
    with pytest.raises(InputError, match=re.escape(message)):
        build()


@settings(max_examples=150)
@given(
    st.sampled_from(list(samples.CLASSES)),
    st.just((3, 2, 2)) | arrays.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=3),
    st.just(np.dtype("f8")) | arrays.scalar_dtypes(),
)
def test_exactly_the_right_shape_and_dtype_are_accepted(kind, shape, dtype):
    entry = samples.sample_layer(np.random.default_rng(1), kind, (3, 2, 2), 4)
    layer, inputs = samples.make_layer(entry, (3, 2, 2)), np.zeros((2, *shape), dtype)
    if shape == (3, 2, 2) and dtype == np.float64:
        assert layer.activate(inputs).shape == (2, *layer.output_shape)
    else:
        with pytest.raises(InputError):
            layer.activate(inputs)
