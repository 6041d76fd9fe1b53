"""Searches nested values for PyTorch's tensors. Importing this module imports PyTorch."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

from torch import Tensor
from torch.nn import Module


def iter_tensors(value: Any) -> Iterator[Tensor]:
    """Yield the tensors in nested lists, tuples, mappings and dataclasses."""
    if isinstance(value, Tensor):
        yield value
    elif isinstance(value, Mapping):
        yield from iter_tensors(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from iter_tensors(item)
    elif dataclasses.is_dataclass(value):
        fields = dataclasses.fields(value)
        yield from iter_tensors([getattr(value, field.name, None) for field in fields])


def build_copy_memo(*values: Any) -> dict[int, Tensor]:
    """Return a `deepcopy` memo with detached copies of the non-leaf tensors, which it rejects.

    A module among `values` is searched for attributes such as weight_norm's weight.
    """
    modules = [part for value in values if isinstance(value, Module) for part in value.modules()]
    tensors = iter_tensors([values, *map(vars, modules)])
    return {id(tensor): tensor.detach().clone() for tensor in tensors if tensor.grad_fn is not None}
