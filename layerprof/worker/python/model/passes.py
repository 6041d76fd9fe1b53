"""One pass through a model: forward, or forward and backward."""

import contextlib
import copy
from collections.abc import Callable
from typing import Any

import torch

from layerprof.worker.python.reachable import is_tensor, iter_reachable
from layerprof.worker.python.torch_layer import Call, Tensor, find_tensors


class ModelPass:
    """Calls a model on its example. `restore` makes the next pass repeat the first.

    A pass may modify its arguments, as a decoding step extends its KV cache. Each pass therefore
    gets its own copy of the objects that hold the tensors, and of the tensors that it overwrites.
    """

    def __init__(self, call: Call) -> None:
        self.call, self.model = call, call.function
        self.arguments = call.args, call.kwargs
        self.is_stateful = True  # whether a pass needs `restore`; the first pass finds out
        self._tensors = list_reachable_tensors(self.arguments)
        self._shared_tensors: dict[int, Tensor] = {}  # by id
        self._output_grads: list[Tensor] = []
        self._parameters = list(call.weights) if call.has_grad else []

    def run_first(self) -> object:
        """Run a pass, record which arguments it modifies, and return its result."""
        copies: dict[int, Any] = {}
        self.arguments = copy.deepcopy((self.call.args, self.call.kwargs), copies)
        objects = [item.value for item in iter_reachable(self.arguments)]
        pairs = [(t, copies[id(t)]) for t in self._tensors if id(t) in copies]
        versions = [clone._version for _, clone in pairs]
        result = self.run()
        self._shared_tensors = {
            id(tensor): tensor
            for (tensor, clone), version in zip(pairs, versions, strict=True)
            if clone._version == version
        }
        later_ids = [id(item.value) for item in iter_reachable(self.arguments)]
        self.is_stateful = (
            self.call.has_grad
            or len(self._shared_tensors) < len(pairs)
            or later_ids != list(map(id, objects))
        )
        self.restore()
        return result

    def restore(self) -> None:
        originals = self.call.args, self.call.kwargs
        self.arguments = copy.deepcopy(originals, dict(self._shared_tensors))
        for tensor in (*self._parameters, *self._tensors):
            tensor.grad = None

    def run(self, before_backward: Callable[[list[Tensor]], None] | None = None) -> object:
        """Return the model's result. `before_backward` receives the outputs that need gradients."""
        args, kwargs = self.arguments
        dtype = self.call.autocast
        with torch.autocast("cpu", dtype) if dtype else contextlib.nullcontext():
            result = self.model(*args, **kwargs)
        if self.call.has_grad:
            outputs = [tensor for tensor in find_tensors(result) if tensor.requires_grad]
            # A model that returns its loss beside other outputs is trained on the loss alone.
            outputs = [tensor for tensor in outputs if tensor.ndim == 0] or outputs
            if [t.shape for t in outputs] != [t.shape for t in self._output_grads]:
                self._output_grads = list(map(torch.randn_like, outputs))
            if before_backward:
                before_backward(outputs)
            torch.autograd.backward(outputs, self._output_grads)
        return result


def list_reachable_tensors(value: object) -> list[Tensor]:
    """Return the tensors in `value`, including those in the attributes of its objects."""
    return [item.value for item in iter_reachable(value) if is_tensor(item.value)]
