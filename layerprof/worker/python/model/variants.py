"""The variants of a whole model. Each is one line that a user can apply to the model too."""

import importlib
from collections.abc import Callable
from typing import Any

import torch

from layerprof.store.model_variants import CHANNELS_LAST, COMPILE, REFERENCE_VARIANT, TUNED
from layerprof.worker.python.torch_layer import Call


def _convert_model(call: Call) -> Any:
    model: Any = call.function
    if call.has_grad or model.training:
        raise ValueError('it is for inference: call model.eval(), and use function="activate"')
    # The worker uses the public API as a user's code does, so this is no dependency of its package.
    return importlib.import_module("layerprof.nn").convert(model, call.kwargs or call.args)


def _change_layout(call: Call) -> Any:
    model: Any = call.function
    return model.to(memory_format=torch.channels_last)


# Each returns the variant of `call.function`, and may modify it.
BUILDERS: dict[str, Callable[[Call], Any]] = {
    REFERENCE_VARIANT: lambda call: call.function,
    CHANNELS_LAST: _change_layout,
    COMPILE: lambda call: torch.compile(call.function),
    TUNED: _convert_model,
}
