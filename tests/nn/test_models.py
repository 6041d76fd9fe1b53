import copy
import pickle
import re

import numpy as np
import pytest

from layerprof import nn
from layerprof.base.errors import InputError

from . import samples

SMALL = {
    "input": [6, 4, 2],
    "loss": "cross_entropy",
    "layers": [
        {"type": "conv", "filters": 3, "size": 3},
        {"type": "dropout"},
        {"type": "fc", "outputs": 5, "activation": "none"},
    ],
}
INPUTS = np.random.default_rng(0).standard_normal((3, 4, 6, 2))
LABELS = np.array([4, 0, 2])


def test_lenet_has_its_published_size():
    model = nn.Model("lenet")
    assert (model.input_shape, model.output_shape) == ((28, 28, 1), (10,))
    assert sum(values.size for values in model.parameters().values()) == 61_706


def test_a_model_predicts_what_its_layers_do():
    model, outputs = nn.Model(SMALL), INPUTS
    for index, entry in enumerate(SMALL["layers"]):
        layer = samples.make_layer(entry, outputs.shape[1:])
        layer.training = False
        if entry["type"] != "dropout":
            layer.weights = model.parameters()[f"{index}.weights"]
            layer.biases = model.parameters()[f"{index}.biases"]
        outputs = layer.activate(outputs)
    np.testing.assert_allclose(model.predict(INPUTS), outputs)


@pytest.mark.parametrize("targets", [LABELS, LABELS.astype("u1"), [4, 0, 2], np.eye(5)[LABELS]])
def test_the_loss_of_labels_and_of_one_hot_rows(targets):
    loss, outputs = nn.Model(SMALL).evaluate(INPUTS, targets)
    expected = np.log(np.exp(outputs).sum(axis=1)) - outputs[range(3), LABELS]
    assert loss == pytest.approx(expected.mean())


def test_a_call_at_another_batch_size_does_not_disturb_training():
    reference, disturbed = nn.Model(SMALL, seed=3), nn.Model(SMALL, seed=3)
    for _ in range(3):
        disturbed.evaluate(INPUTS[:1], LABELS[:1])
        assert (
            reference.train_step(INPUTS, LABELS).loss == disturbed.train_step(INPUTS, LABELS).loss
        )


def test_each_step_has_a_new_dropout_mask():
    model = nn.Model(SMALL, learning_rate=0)
    assert len({model.train_step(INPUTS, LABELS).loss for _ in range(5)}) == 5
    assert len({model.evaluate(INPUTS, LABELS).loss for _ in range(5)}) == 1


def test_a_step_changes_none_of_the_callers_arrays():
    model, inputs, targets = nn.Model(SMALL), INPUTS.copy(), np.eye(5)[LABELS]
    outputs = model.predict(inputs)
    before = outputs.copy()
    model.train_step(inputs, targets)
    assert np.array_equal(inputs, INPUTS)
    assert np.array_equal(targets, np.eye(5)[LABELS])
    assert np.array_equal(outputs, before)


@pytest.mark.parametrize(
    ("targets", "message"),
    [
        ([0, 5, 0], "labels[1] = 5 is outside the model's classes, 0 to 4"),
        ([0, 0, -1], "labels[2] = -1"),
        ([0, 1], "labels has shape (2,), but must have (3,)"),
        ([0.0, 1.0, 2.0], "targets has shape (3,), but must have (3, 5)"),
        (np.ones((3, 5), "f4"), "targets has dtype float32"),
    ],
)
def test_bad_targets_are_rejected_before_any_update(targets, message):
    model = nn.Model(SMALL)
    before = model.predict(INPUTS)
    with pytest.raises(InputError, match=re.escape(message)):
        model.train_step(INPUTS, targets)
    assert np.array_equal(model.predict(INPUTS), before)


def test_parameters_are_set_all_or_none():
    model, other = nn.Model(SMALL, seed=1), nn.Model(SMALL, seed=2)
    before = model.predict(INPUTS)
    for wrong in ({"2.biases": np.ones(4)}, {"9.weights": 1}):
        with pytest.raises(InputError, match=next(iter(wrong))):
            model.set_parameters(other.parameters() | wrong)
    with pytest.raises(InputError, match=r"missing for 0\.weights"):
        model.set_parameters({})
    assert np.array_equal(model.predict(INPUTS), before)
    model.set_parameters(other.parameters())
    assert np.array_equal(model.predict(INPUTS), other.predict(INPUTS))


@pytest.mark.parametrize(
    "clone", [copy.copy, copy.deepcopy, lambda original: pickle.loads(pickle.dumps(original, 0))]
)
def test_a_copy_continues_training_like_the_original(clone):
    model = nn.Model({**SMALL, "layers": SMALL["layers"][::2]}, learning_rate=0.1)
    model.train_step(INPUTS, LABELS)
    cloned = clone(model)
    for _ in range(3):
        assert model.train_step(INPUTS, LABELS).loss == cloned.train_step(INPUTS, LABELS).loss
    assert cloned.config == model.config

    dropout = nn.Dropout((4, 6, 2))
    dropout.training = False
    assert np.array_equal(clone(dropout).activate(INPUTS), INPUTS)


def test_a_layer_that_does_not_fit_is_named():
    with pytest.raises(InputError, match=r"layer 3 \(pool\).*must be images"):
        nn.Model({**SMALL, "layers": [*SMALL["layers"], {"type": "pool", "size": 2}]})
