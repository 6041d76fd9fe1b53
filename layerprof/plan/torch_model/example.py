"""Runs a copy of the user's model on its example, so that neither of them changes."""

import contextlib
import copy
from collections.abc import Iterator, Mapping
from typing import Any

import torch

from layerprof.base.errors import InputError
from layerprof.base.tensors import build_copy_memo
from layerprof.worker.python.torch_layer import Call, find_tensors

Module = Any

DTYPES = {"float64": "f64", "float32": "f32", "float16": "f16", "bfloat16": "bf16"}


def bind_example(model: Module, example: Any, has_grad: bool) -> Call:
    """Return the call of `model` on `example`. Raises InputError if it cannot be measured."""
    model = getattr(model, "_orig_mod", model)  # what torch.compile wraps
    args, kwargs = (example, {}) if type(example) is tuple else ((example,), {})
    if isinstance(example, Mapping):
        args, kwargs = (), dict(example)
    tensors = [*model.parameters(), *model.buffers(), *find_tensors((args, kwargs))]
    if device := next((tensor.device for tensor in tensors if tensor.device.type != "cpu"), None):
        raise InputError(f"the model and its example must be on the CPU, and not on {device}")
    if any(isinstance(module, torch.jit.ScriptModule) for module in model.modules()):
        raise InputError("TorchScript modules cannot be captured; pass the original nn.Module")
    autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
    return Call(model, args, kwargs, [], has_grad, autocast)


@contextlib.contextmanager
def open_copy(call: Call) -> Iterator[Call]:
    """Yield a copy of `call` whose lazy modules are initialized, in the modes that it needs.

    An exception in the block becomes an InputError.
    """
    with (
        torch.inference_mode(False),
        torch.set_grad_enabled(call.has_grad),
        torch.random.fork_rng(devices=[]),
    ):
        call = _copy_call(call)
        torch.default_generator.manual_seed(0)  # reproducible dropout masks, for resuming
        try:
            if has_lazy_modules(call):
                call.function(*call.args, **call.kwargs)
            yield call
        except Exception as error:
            raise InputError(
                f"the model fails on the example: {type(error).__name__}: {error}. A tuple is "
                "passed as positional arguments, and a dict as keyword arguments"
            ) from error


def has_lazy_modules(call: Call) -> bool:
    model: Module = call.function
    return any(map(torch.nn.parameter.is_lazy, (*model.parameters(), *model.buffers())))


def get_batch_size(call: Call) -> int:
    tensors = find_tensors((call.args, call.kwargs))
    return next((len(tensor) for tensor in tensors if tensor.ndim), 1)


def format_dtype(dtype: object) -> str:
    name = str(dtype).removeprefix("torch.")
    return DTYPES.get(name, name)


def _copy_call(call: Call) -> Call:
    model: Module = call.function
    memo = build_copy_memo(model, call.args, call.kwargs)
    try:
        model, args, kwargs = copy.deepcopy((model, call.args, call.kwargs), memo)
    except Exception as error:
        raise InputError(f"the model or its example cannot be copied: {error}") from None
    model.zero_grad()
    return call._replace(function=model, args=args, kwargs=kwargs)
