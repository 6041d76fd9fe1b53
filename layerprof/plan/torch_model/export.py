"""Writes a recorded layer's tensors to files, which harness/workloads/torch_kernel.cpp loads."""

import math
import pickle
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import torch

from layerprof.config.torch_model import TorchLayer
from layerprof.worker.python.torch_layer import (
    Call,
    Tensor,
    count_bytes,
    find_tensors,
    format_shapes,
)


def export_layer(layer: TorchLayer, directory: Path) -> dict[str, Any]:
    """Write the test cases of `layer` to `directory`, and return their description for a worker.

    A constant example or a new layer's weights of 1 and 0 would hide most errors of a kernel, so
    further cases replace them with random values.
    """
    call: Call = pickle.loads(layer.call.data, buffers=layer.call.buffers)
    inputs, parameters = _name_tensors("input", find_tensors((call.args, call.kwargs))), {}
    if isinstance(call.function, torch.nn.Module):
        parameters = dict([*call.function.named_parameters(), *call.function.named_buffers()])
    generator = torch.Generator().manual_seed(0)
    random_inputs = {
        name: torch.randn(tensor.shape, generator=generator)
        for name, tensor in inputs.items()
        if tensor.is_floating_point()
    }
    random_parameters = {
        name: 0.5 + torch.rand(tensor.shape, generator=generator)  # a variance must be positive
        for name, tensor in parameters.items()
        if tensor.is_floating_point() and tensor.numel() and tensor.min() == tensor.max()
    }
    replacements = {"the model's tensors": dict[str, Tensor]()}
    if random_inputs:
        replacements["random inputs"] = random_inputs
    for name, parameter in random_parameters.items():  # separately, since a kernel may omit some
        replacements[f"random inputs and {name}"] = random_inputs | {name: parameter}

    arguments, cases = inputs | parameters, list[dict[str, Any]]()
    recorded_values = {name: tensor.detach().clone() for name, tensor in arguments.items()}
    recorded_paths = _write_tensors(recorded_values, directory / "recorded")
    for index, (description, values) in enumerate(replacements.items()):
        with torch.no_grad():
            for name, tensor in arguments.items():
                tensor.data = values.get(name, recorded_values[name]).to(tensor.dtype, copy=True)
        replaced = {name: arguments[name] for name in values}
        paths = recorded_paths | _write_tensors(replaced, directory / f"inputs-{index}")
        outputs = _name_tensors("output", _run_call(call))
        paths |= _write_tensors(outputs, directory / f"outputs-{index}")
        cases.append({"description": description, "paths": paths})
    by_role = {"input": inputs, "parameter": parameters, "output": outputs}
    return {
        "settings": dict(_iter_settings(call, list(inputs.values()))),
        "tensors": [
            _describe_tensor(name, role, tensor)
            for role, tensors in by_role.items()
            for name, tensor in tensors.items()
        ],
        "cases": cases,
    }


def _name_tensors(role: str, tensors: list[Tensor]) -> dict[str, Tensor]:
    return {f"{role} {index}": tensor for index, tensor in enumerate(tensors)}


def _run_call(call: Call) -> list[Tensor]:
    autocast = torch.autocast("cpu", call.autocast, enabled=bool(call.autocast))
    with torch.no_grad(), torch.random.fork_rng(devices=[]), autocast:
        return find_tensors(call.function(*call.args, **call.kwargs))


def _write_tensors(tensors: Mapping[str, Tensor], prefix: Path) -> dict[str, str]:
    """Write each tensor in row-major order, and return the paths by name."""
    paths = {name: f"{prefix}-{index}" for index, name in enumerate(tensors)}
    for name, tensor in tensors.items():
        tensor.detach().flatten().contiguous().view(torch.uint8).numpy().tofile(paths[name])
    return paths


def _describe_tensor(name: str, role: str, tensor: Tensor) -> dict[str, Any]:
    return {
        "name": name,
        "role": role,
        "dtype": str(tensor.dtype).removeprefix("torch."),
        "shape": format_shapes([tensor.shape]),
        "bytes": count_bytes([tensor]),
    }


def _iter_settings(call: Call, inputs: list[Tensor]) -> Iterator[tuple[str, float | str]]:
    """Yield the first input's extents, and the scalar attributes and arguments of `call`."""
    attributes = vars(call.function) if isinstance(call.function, torch.nn.Module) else {}
    positional = {f"argument{index}": value for index, value in enumerate(call.args)}
    for name, value in (attributes | positional | call.kwargs).items():
        if name.startswith("_") or name == "training":
            continue
        if isinstance(value, tuple | list) and all(isinstance(item, int) for item in value):
            yield from ((f"{name}{index}", int(item)) for index, item in enumerate(value))
        elif isinstance(value, int):
            yield name, int(value)  # a bool becomes 0 or 1
        elif isinstance(value, float | str):
            yield name, str(value)  # JSON has no infinity
    if inputs:
        *leading_extents, width = shape = tuple(inputs[0].shape) or (1,)
        yield from ((f"extent{axis}", extent) for axis, extent in enumerate(shape))
        yield "element_count", math.prod(shape)
        yield "row_count", math.prod(leading_extents)
        yield "width", width
