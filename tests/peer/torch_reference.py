"""PyTorch modules that are equivalent to the built-in layers, on channels-last arrays."""

import math

import numpy as np
import torch


class ChannelsLast(torch.nn.Module):
    def __init__(self, inner):
        super().__init__()
        self.inner = inner

    def forward(self, images):
        return self.inner(images.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def build_torch_layer(entry, shape):
    """Build the module for `entry`, which must have all its keys, and samples of `shape`."""
    kind, flat = entry["type"], torch.nn.Flatten()
    if kind == "relu":
        return torch.nn.ReLU()
    if kind == "softmax":
        return torch.nn.Sequential(flat, torch.nn.Softmax(1), torch.nn.Unflatten(1, shape))
    if kind == "fc":
        linear = torch.nn.Linear(math.prod(shape), entry["outputs"], entry["bias"])
        activation = torch.nn.Sigmoid if entry["activation"] == "sigmoid" else torch.nn.Identity
        return torch.nn.Sequential(flat, linear, activation())
    window = (entry["size"], entry.get("stride"), entry["pad"])
    if kind == "conv":
        return ChannelsLast(
            torch.nn.Conv2d(shape[2], entry["filters"], *window, bias=entry["bias"])
        )
    pool = torch.nn.MaxPool2d if entry["mode"] == "max" else torch.nn.AvgPool2d
    return ChannelsLast(pool(*window))


def build_torch_model(entries, shape, parameters, dtype):
    """Build a sequence of modules, initialized with copies of `parameters`."""
    chain = torch.nn.Sequential()
    for entry in entries:
        chain.append(build_torch_layer(entry, shape))
        shape = tuple(chain[-1](torch.zeros(1, *shape)).shape[1:])
    chain.to(torch.from_numpy(np.zeros(0, dtype)).dtype)
    for torch_parameter, values in zip(chain.parameters(), parameters, strict=True):
        view_in_layerprof_order(torch_parameter)[...] = values
    return chain


def view_in_layerprof_order(parameter):
    """Return a view as (y, x, z, filter) of PyTorch's filters, which are (filter, z, y, x)."""
    array = parameter.detach().numpy()
    return array.transpose(2, 3, 1, 0) if array.ndim == 4 else array
