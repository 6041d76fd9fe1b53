"""Prepares a PyTorch model to be measured as a whole, with its layers inside its real pass."""

from typing import Any

import torch

from layerprof.base.errors import InputError
from layerprof.config.pickled import Pickled, hash_module_state
from layerprof.config.torch_model import TRAINING_PASS, TorchLayer, TorchModel, Work
from layerprof.plan.torch_model import example as examples
from layerprof.plan.torch_model.example import Module
from layerprof.store.model_variants import CHANNELS_LAST, REFERENCE_VARIANT, TUNED
from layerprof.worker.python.model.passes import list_reachable_tensors
from layerprof.worker.python.torch_layer import (
    count_bytes,
    create_reducer,
    find_tensors,
    format_shapes,
)


def package_model(model: Module, example: Any, has_grad: bool) -> TorchModel:
    """Return `model` and `example` for a worker, after a trial of a copy. Raises InputError.

    The pass is a forward one unless `has_grad` is set and an output needs a gradient.
    """
    call = examples.bind_example(model, example, has_grad)
    with examples.open_copy(call) as trial:
        outputs = find_tensors(trial.function(*trial.args, **trial.kwargs))
    if examples.has_lazy_modules(call):
        call = call._replace(function=trial.function)  # every variant needs the same weights
    call = call._replace(has_grad=any(output.requires_grad for output in outputs) and has_grad)
    try:
        pickled = Pickled.from_object(call, create_reducer())
    except ValueError as error:
        raise InputError(f"the model cannot be measured: {error}") from None
    data = [*call.weights, *list_reachable_tensors((call.args, call.kwargs))]
    float_dtypes = (tensor.dtype for tensor in (*data, *outputs) if tensor.is_floating_point())
    inputs, results = ([t.shape for t in ts if not t.is_nested] for ts in (call.inputs, outputs))
    root = TorchLayer(
        names=("",),
        type=type(call.function).__name__,
        shapes=f"{format_shapes(inputs)} → {format_shapes(results)}",
        dtype=examples.format_dtype(call.autocast or next(float_dtypes, "")),
        call=pickled,
        memory=(1 + call.has_grad) * count_bytes([*data, *outputs]),
        functions={TRAINING_PASS if call.has_grad else "activate": Work(None, 0)},
        builtin_layer=None,
    )
    return TorchModel(root, (), examples.get_batch_size(call), (), hash_module_state())


def list_default_variants(model: Module, has_grad: bool) -> list[str]:
    """Return the variants that can change `model`, without `compile`, which takes a minute."""
    module_types = tuple(map(type, model.modules()))
    has_images = any(issubclass(cls, torch.nn.Conv2d) for cls in module_types)
    has_products = has_images or any(weight.ndim == 2 for weight in _list_weights(model))
    is_inference = not (has_grad or model.training)
    return [
        REFERENCE_VARIANT,
        *[CHANNELS_LAST] * has_images,
        *[TUNED] * (is_inference and has_products),
    ]


def _list_weights(model: Module) -> list[Any]:
    return [weight for weight in model.parameters() if not torch.nn.parameter.is_lazy(weight)]
