"""Runs a module on an example input, and returns the layers for a sweep to measure."""

from collections.abc import Sequence
from typing import Any

import torch

from layerprof.base import limits
from layerprof.base.errors import InputError
from layerprof.base.sequences import group_by
from layerprof.config.pickled import Pickled, hash_module_state
from layerprof.config.torch_model import BACKWARD, BuiltinLayer, TorchLayer, TorchModel, Work
from layerprof.plan.torch_model.example import bind_example, format_dtype, get_batch_size, open_copy
from layerprof.plan.torch_model.layer_mapping import map_to_builtin_layer
from layerprof.plan.torch_model.recorder import Module, RecordedCall, Recorder
from layerprof.worker.python.torch_layer import count_bytes, create_reducer, format_shapes


def capture_model(model: Module, example: Any, has_grad: bool) -> TorchModel:
    """Record the layers that `model` calls in one forward pass on `example`.

    The pass runs on a copy, so the model, the example and PyTorch's random state are unchanged.
    `has_grad` enables autograd. Raises InputError if the model cannot be run or measured.
    """
    with open_copy(bind_example(model, example, has_grad)) as call:
        root = Recorder(call.function).record(call.args, call.kwargs)

    layers, omitted_calls = [], []
    for equal_calls in group_by(root.children, lambda recorded: str(recorded.key)).values():
        try:
            layers.append(_build_layer(equal_calls))
        except ValueError:
            omitted_calls += [recorded.name for recorded in equal_calls]
    if not layers:
        raise InputError("the model calls no PyTorch operator on the example")
    if len(layers) > limits.LAYERS:
        raise InputError(f"the model exceeds the limit of {limits.LAYERS} distinct layers")
    try:
        root_layer = _build_layer([root], is_root=True)
    except ValueError as error:
        raise InputError(f"the model cannot be measured: {error}") from None
    batch = get_batch_size(call)
    return TorchModel(root_layer, tuple(layers), batch, tuple(omitted_calls), hash_module_state())


def _build_layer(equal_calls: Sequence[RecordedCall], is_root: bool = False) -> TorchLayer:
    """Build the layer for a group of equal calls.

    Raises ValueError if the call cannot be replayed, or if it only computes masks or indices.
    """
    recorded, call = equal_calls[0], equal_calls[0].call
    if call is None:
        raise ValueError("the call's arguments cannot be copied")
    float_outputs = [tensor for tensor in recorded.outputs if tensor.dtype.is_floating_point]
    is_module = isinstance(call.function, torch.nn.Module)
    if not (
        is_module
        or (float_outputs and any(t.is_floating_point() for t in call.inputs + call.weights))
    ):
        raise ValueError("the call performs no floating-point arithmetic")
    dtype = next((format_dtype(tensor.dtype) for tensor in float_outputs or recorded.outputs), "")
    is_simple = len(recorded.operations) == 1 and not (is_root or call.autocast)
    builtin_layer = None
    if is_simple and dtype in ("f32", "f64"):
        builtin_layer = map_to_builtin_layer(recorded.operations[0])
    input_shapes = format_shapes([tensor.shape for tensor in call.inputs])
    output_shapes = format_shapes([output.extents for output in recorded.outputs])
    memory = count_bytes(call.inputs) + sum(output.bytes for output in recorded.outputs)
    return TorchLayer(
        names=tuple(equal_call.name for equal_call in equal_calls),
        type=recorded.type,
        shapes=f"{input_shapes} → {output_shapes}",
        dtype=dtype,
        call=Pickled.from_object(call, create_reducer()),
        memory=2 * memory + 3 * count_bytes(call.weights),
        functions=_estimate_work(recorded, builtin_layer),
        builtin_layer=builtin_layer,
    )


def _estimate_work(recorded: RecordedCall, builtin_layer: BuiltinLayer | None) -> dict[str, Work]:
    """Return the FLOPs and bytes of each function to measure.

    With a `builtin_layer`, the two gradients are separate functions, as they are in that layer.
    Otherwise they are measured together as BACKWARD, because they may share work.
    """
    call, flops = recorded.call, recorded.flops
    assert call
    input_bytes = count_bytes(call.inputs)
    output_bytes = sum(output.bytes for output in recorded.outputs)
    weight_bytes = max(0, count_bytes(call.weights) - _count_unread_bytes(recorded))
    functions = {"activate": Work(flops.forward or None, input_bytes + weight_bytes + output_bytes)}
    if not any(tensor.requires_grad for tensor in recorded.outputs):
        return functions
    input_grad_bytes = count_bytes([tensor for tensor in call.inputs if tensor.requires_grad])
    trainable_bytes = count_bytes([tensor for tensor in call.weights if tensor.requires_grad])
    update_bytes = input_bytes + 4 * trainable_bytes  # weights and velocities are read and written
    if trainable_bytes and not builtin_layer:
        return functions | {
            BACKWARD: Work(flops.backward or None, output_bytes + input_grad_bytes + update_bytes)
        }
    if input_grad_bytes:
        functions["calc_grads"] = Work(
            flops.backward or None, output_bytes + weight_bytes + input_grad_bytes
        )
    if trainable_bytes:
        functions["fix_weights"] = Work(None, output_bytes + update_bytes)
    return functions


def _count_unread_bytes(recorded: RecordedCall) -> int:
    """Return the bytes of embedding tables that a call does not read: a lookup reads few rows."""
    if recorded.children and not recorded.is_leaf:
        return sum(map(_count_unread_bytes, recorded.children))
    if not any(operation.name.startswith("embedding") for operation in recorded.operations):
        return 0
    table_bytes = count_bytes(recorded.call.weights) if recorded.call else 0
    return max(0, table_bytes - sum(output.bytes for output in recorded.outputs))
