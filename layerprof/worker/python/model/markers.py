"""Divides a pass into segments: each module's own code, and each operator that it calls."""

import functools
import importlib
from collections.abc import Callable
from typing import Any

import torch

from layerprof.worker.python.model.passes import ModelPass
from layerprof.worker.python.torch_layer import Tensor

Module = Any


def list_modules(model: Module) -> list[tuple[str, Module]]:
    """Return the named modules, except those that only compute their parent's weights.

    A scope is an index into this list.
    """
    return [
        (name, module)
        for name, module in model.named_modules()
        if "parametrizations" not in name.split(".")
    ]


class MarkedPass:
    """A pass that marks its segments, until `remove_markers`.

    Each module's `forward` is wrapped, because a hook would disable PyTorch's fused transformer
    layers. harness/python/torch_markers.hpp marks the operators.
    """

    def __init__(self, model_pass: ModelPass) -> None:
        self.model_pass = model_pass
        self.markers = importlib.import_module("layerprof._worker").TorchMarkers()
        self._modules = [module for _, module in list_modules(model_pass.model)]
        self._instance_forwards = [vars(module).get("forward") for module in self._modules]
        for scope, module in enumerate(self._modules):
            vars(module)["forward"] = functools.wraps(module.forward)(
                self._wrap_forward(scope, module.forward)
            )

    def remove_markers(self) -> None:
        for module, forward in zip(self._modules, self._instance_forwards, strict=True):
            del vars(module)["forward"]
            if forward:
                vars(module)["forward"] = forward

    def run(self) -> object:
        self.markers.begin_call()
        try:
            return self.model_pass.run(self._mark_backward)
        finally:
            self.markers.end_call()

    def _wrap_forward(self, scope: int, forward: Callable[..., object]) -> Callable[..., object]:
        enter_module = self.markers.enter_module

        def run_forward(*args: object, **kwargs: object) -> object:
            previous_scope = enter_module(scope)
            try:
                return forward(*args, **kwargs)
            finally:
                enter_module(previous_scope)

        return run_forward

    def _mark_backward(self, outputs: list[Tensor]) -> None:
        """Make each autograd node begin the backward segment of the operator that created it."""
        markers = self.markers
        markers.end_forward()
        root_segment = markers.find_backward_segment(0)
        pending = [(output.grad_fn, root_segment) for output in outputs]
        visited = {None}
        while pending:
            node, segment = pending.pop()
            if node in visited:
                continue
            visited.add(node)
            # Storing a weight's gradient belongs to the operator that uses the weight.
            if not isinstance(node, torch._C._functions.AccumulateGrad):
                segment = markers.find_backward_segment(node._sequence_nr())
            node.register_prehook(lambda _, segment=segment: markers.enter_segment(segment))
            pending += [(successor, segment) for successor, _ in node.next_functions]
        markers.enter_segment(root_segment)
