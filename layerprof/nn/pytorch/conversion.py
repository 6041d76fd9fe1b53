"""Converts a copy of a model, and checks it against PyTorch's outputs for the example."""

import copy
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from layerprof.base.errors import InputError
from layerprof.base.tensors import build_copy_memo, iter_tensors
from layerprof.nn.pytorch import modules
from layerprof.nn.pytorch.recorder import Recorder
from layerprof.nn.pytorch.source_monitor import SourceMonitor

# The largest accepted difference from PyTorch, relative to an output's largest magnitude. Rounding
# gives about 1e-6 in deep networks.
TOLERANCE = 1e-3


def convert_module(module: Any, example: Any) -> torch.nn.Module:
    if not isinstance(module, torch.nn.Module):
        raise InputError(f"module must be a torch.nn.Module, not a {type(module).__name__}")
    module = getattr(module, "_orig_mod", module)  # unwraps the result of torch.compile
    if isinstance(module, torch.jit.ScriptModule):
        raise InputError("module is TorchScript, whose layers cannot be replaced")
    # Tensors that are made in inference mode would have no version counters.
    with torch.inference_mode(False), torch.no_grad():
        converted = _copy_value(module).eval().requires_grad_(False)
        layers, expected = _convert_layers(converted, example)
        _choose_layouts(converted, example, layers, expected)
    converted.register_forward_pre_hook(SourceMonitor(module))
    return converted


def _copy_value(value: Any) -> Any:
    """Return a deep copy. Unlike `deepcopy`, this accepts attributes that autograd has recorded."""
    memo = build_copy_memo(value)
    try:
        return copy.deepcopy(value, memo)
    except Exception as error:
        raise InputError(f"cannot copy a {type(value).__name__} to convert it: {error}") from error


def _run_example(module: torch.nn.Module, example: Any) -> list[Tensor]:
    """Return the output tensors. The example, the buffers and the random state are preserved."""
    example = _copy_value(example)
    buffers = [
        (owner._buffers, name, tensor, tensor.clone())
        for owner in module.modules()
        for name, tensor in owner._buffers.items()
        if tensor is not None and name not in owner._non_persistent_buffers_set
    ]
    try:
        with torch.random.fork_rng(devices=[]):
            if isinstance(example, Mapping):
                return list(iter_tensors(module(**example)))
            return list(iter_tensors(module(*example if isinstance(example, tuple) else [example])))
    finally:
        for table, name, tensor, saved in buffers:
            if table[name] is not tensor or not torch.equal(tensor, saved):
                table[name] = saved


def _convert_layers(
    model: torch.nn.Module, example: Any
) -> tuple[list[modules.TunedModule], list[Tensor]]:
    """Return the converted layers, and the outputs from before the conversion."""
    classes = {layer: cls for layer in model.modules() if (cls := modules.find_tuned_class(layer))}
    recorder = Recorder(classes)
    hooks = [layer.register_forward_hook(recorder.record_layer, prepend=True) for layer in classes]
    try:
        with recorder:
            expected = _run_example(model, example)
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"module fails on example: {type(error).__name__}: {error}") from error
    for hook in hooks:
        hook.remove()
    recorder.record_outputs(expected)

    layers = _select_layers(recorder.call_sizes, classes)
    for layer in layers:
        modules.change_class(layer, classes[layer])
    constant_ids = {id(tensor) for tensor in (*model.parameters(), *model.buffers(), None)}
    for layer, plan in recorder.plan_fusion(layers, constant_ids).items():
        norm = recorder.chains[layer][0].epilogue.norm
        layer.plan, layer.norm_tensors = plan, norm.tensors if norm and plan.epilogue_length else ()
    return layers, expected


def _select_layers(
    call_sizes: Mapping[torch.nn.Module, int],
    classes: Mapping[torch.nn.Module, type[modules.TunedModule]],
) -> list[modules.TunedModule]:
    """Return the layers whose calls are large enough to gain from a kernel."""
    layers = [k for k, size in call_sizes.items() if size >= modules.MIN_SIZES[classes[k].kind]]
    conv_sizes = [call_sizes[layer] for layer in layers if classes[layer].kind == "conv"]
    if sum(conv_sizes) >= modules.MIN_SIZES["mean conv"] * len(conv_sizes):
        return layers
    return [layer for layer in layers if classes[layer].kind != "conv"]


def _choose_layouts(
    model: torch.nn.Module, example: Any, layers: list[modules.TunedModule], expected: list[Tensor]
) -> None:
    """Restore the default layout after as few layers as the model needs to give `expected`."""
    called_layers: list[modules.TunedWindowModule] = []
    hooks = [
        layer.register_forward_pre_hook(lambda layer, _: called_layers.append(layer))
        for layer in layers
        if isinstance(layer, modules.TunedWindowModule)
    ]
    while True:
        called_layers.clear()
        try:
            problem = _compare_outputs(_run_example(model, example), expected)
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
        if problem is None:
            break
        candidates = [layer for layer in called_layers if layer.is_channels_last]
        if not candidates:
            raise InputError(f"the converted module does not reproduce the original: {problem}")
        # An operator such as `view` fails just after the responsible layer.
        for layer in candidates[-1:] if called_layers[-1].is_channels_last else candidates:
            layer.is_channels_last = False
    for hook in hooks:
        hook.remove()


def _compare_outputs(actual: list[Tensor], expected: list[Tensor]) -> str | None:
    """Return the first difference. Indices are not compared, since rounding can change a tie."""
    for index, (tensor, reference) in enumerate(zip(actual, expected, strict=True)):
        if tensor.shape != reference.shape:
            return f"output {index} has shape {tuple(tensor.shape)}, not {tuple(reference.shape)}"
        if not reference.is_floating_point() or reference.numel() == 0:
            continue
        magnitude = reference.nan_to_num(0, 0, 0).abs().max().item()
        tolerance = max(TOLERANCE, 8 * torch.finfo(reference.dtype).eps) * magnitude
        if not torch.allclose(tensor, reference, rtol=0, atol=tolerance, equal_nan=True):
            difference = (tensor - reference).abs().max().item()
            return f"output {index} differs by {difference:.3g}, with values up to {magnitude:.3g}"
    return None
