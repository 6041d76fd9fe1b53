"""Warns when the module that was converted changes, since the converted copy does not follow it."""

import warnings
import weakref
from typing import Any

import torch


class SourceMonitor:
    """A forward pre-hook of the converted module. A copy of it monitors nothing."""

    def __init__(self, source: torch.nn.Module | None = None) -> None:
        self._entries = [
            (weakref.ref(owner), table, name, id(tensor), tensor._version)
            for owner in (() if source is None else source.modules())
            for table in ("_parameters", "_buffers")
            for name, tensor in vars(owner)[table].items()
            if tensor is not None
            and not tensor.is_inference()  # it has no version
            and name not in owner._non_persistent_buffers_set
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return SourceMonitor, ()

    def __call__(self, converted: torch.nn.Module, args: Any) -> None:
        if torch.compiler.is_compiling():
            return
        for reference, table, name, tensor_id, version in self._entries:
            owner = reference()
            if owner is None:
                continue
            tensor = owner.__dict__[table].get(name)
            if id(tensor) != tensor_id or tensor._version != version:
                self._entries = []
                warnings.warn(
                    f"the weights of the original module have changed ({type(owner).__name__}."
                    f"{name}), but the converted module has a copy of the old ones; call "
                    "layerprof.nn.convert again, or converted.load_state_dict(module.state_dict())",
                    stacklevel=2,
                )
                return
