"""The output of a convolution that has not run yet, because operations may still be fused into it.

This fuses across modules without tracing the model, so the model's own Python code keeps running.

A kernel evicts the interpreter's code and data from the caches, which makes the Python after it
several times slower. So where convolutions follow each other, they wait in a queue: first the
Python of all of them runs, and then their kernels.
"""

import threading
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch.utils._pytree import tree_map_only

from layerprof.base.errors import LayerprofError
from layerprof.nn.pytorch.epilogue import (
    METADATA_FUNCTIONS,
    NO_EPILOGUE,
    Call,
    Epilogue,
    is_plain_tensor,
)
from layerprof.nn.pytorch.kernels import CPU, KernelCall

# The outputs that may wait in the queue, in elements. This bounds the extra memory.
MAX_QUEUED_SIZE = 2 << 20


class Convolution(Protocol):
    """A layer whose calls can be deferred."""

    def prepare_kernel(self, images: Tensor, epilogue: Epilogue) -> KernelCall | None: ...
    def run_fused(self, images: Tensor, epilogue: Epilogue) -> Tensor: ...


class FusionPlan(NamedTuple):
    """What the example showed about the operations after a convolution."""

    epilogue_length: int = 0
    is_queued: bool = False  # another convolution follows, and only convolutions use the output


class _Queue(threading.local):
    def __init__(self) -> None:
        self.convs: list[weakref.ref[DeferredConv]] = []
        self.size = 0

    def run(self) -> None:
        """Run each convolution whose operands are valid. The others raise when they are used."""
        references, self.convs, self.size = self.convs, [], 0
        valid_convs = []
        for conv in [reference() for reference in references]:
            if conv is not None and conv.call is not None and conv.check_operands():
                valid_convs.append((conv, conv.call))
        for _, call in valid_convs:
            call.launch()
        for conv, call in valid_convs:
            conv.finish(call.outputs)


_queue = _Queue()


class DeferredConv:
    """A convolution's call, and the operations that have been applied to its output so far.

    The inputs and the residual are plain tensors, or the outputs of queued convolutions.
    """

    call: KernelCall | None = None  # while it is queued
    outputs: Tensor | None = None
    is_valid = True

    def __init__(
        self,
        layer: Convolution,
        plan: FusionPlan,
        shape: Sequence[int],
        inputs: Tensor,
        epilogue: Epilogue,
        versions: tuple[object, object],
    ) -> None:
        self.layer, self.plan, self.shape = layer, plan, shape
        self.inputs, self.epilogue, self.versions = inputs, epilogue, versions

    def get_result(self, placeholder: "DeferredTensor | None" = None) -> Tensor:
        """Return the output if it is due. Otherwise return `placeholder`, or a new one."""
        if self.epilogue.length == self.plan.epilogue_length:
            self._enqueue()
            if self.call is None or not self.plan.is_queued or _queue.size > MAX_QUEUED_SIZE:
                return self.evaluate()
        if placeholder is None:
            placeholder = Tensor._make_wrapper_subclass(
                DeferredTensor, self.shape, dtype=torch.float32, device=CPU
            )
            placeholder.conv = self
        return placeholder

    def evaluate(self) -> Tensor:
        """Run the queue first, since the caller may go on to modify an operand in it."""
        _queue.run()
        if self.outputs is not None:
            return self.outputs
        if not self.check_operands():
            raise LayerprofError(
                "an operand of a fused convolution was modified in place before the convolution's "
                "output was used, which did not happen with the example; call "
                "layerprof.nn.convert with an example that takes the same path through the model"
            )
        return self.finish(self.layer.run_fused(*self._resolve_operands(DeferredConv.evaluate)))

    def check_operands(self) -> bool:
        operands = self.inputs, self.epilogue.residual
        if tuple(map(get_version, operands)) != self.versions:
            self.is_valid = False
        for operand in operands:
            if type(operand) is DeferredTensor and not operand.conv.is_valid:
                self.is_valid = False
        return self.is_valid

    def finish(self, outputs: Tensor) -> Tensor:
        """Store `outputs`, and release the operands."""
        self.outputs, self.call, self.inputs, self.epilogue = outputs, None, None, NO_EPILOGUE
        return outputs

    def _enqueue(self) -> None:
        self.call = self.layer.prepare_kernel(*self._resolve_operands(DeferredConv._get_buffer))
        if self.call is not None:
            _queue.convs.append(weakref.ref(self))
            _queue.size += self.call.outputs.numel()

    def _get_buffer(self) -> Tensor:
        return self.evaluate() if self.call is None else self.call.outputs

    def _resolve_operands(
        self, resolve: Callable[["DeferredConv"], Tensor]
    ) -> tuple[Tensor, Epilogue]:
        inputs, epilogue = self.inputs, self.epilogue
        if type(inputs) is DeferredTensor:
            inputs = resolve(inputs.conv)
        if type(epilogue.residual) is DeferredTensor:
            epilogue = Epilogue(epilogue.norm, resolve(epilogue.residual.conv), epilogue.bounds)
        return inputs, epilogue


def get_version(tensor: Tensor | None) -> object:
    """Return a value that in-place operations on a result of `isolate_operand` change."""
    if tensor is None:
        return None
    if type(tensor) is DeferredTensor:
        tensor = tensor.conv.outputs
    return 0 if tensor is None or tensor.is_inference() else tensor._version


def isolate_operand(tensor: Tensor) -> Tensor:
    """Return a private copy of an inference tensor, since nothing records writes to those."""
    if type(tensor) is not DeferredTensor and tensor.is_inference():
        return tensor.clone(memory_format=torch.channels_last)
    return tensor


def get_operand(value: Any) -> Any:
    """Return `value` if it is not deferred or if it is queued, and otherwise its elements."""
    if type(value) is DeferredTensor and value.conv.call is None:
        return value.conv.evaluate()
    return value


class DeferredTensor(Tensor):  # type: ignore[misc]
    """Absorbs the operations of an epilogue. Any other use runs the convolution."""

    conv: DeferredConv

    def dim(self) -> int:
        """BatchNorm calls this, and a plain method is much faster than `__torch_function__`."""
        return len(self.conv.shape)

    @classmethod
    def __torch_function__(
        cls,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        if function in METADATA_FUNCTIONS:
            with torch._C.DisableTorchFunctionSubclass():
                return function(*args, **(kwargs or {}))
        for operand in args[:2]:
            if type(operand) is cls:
                result = _fuse(Call(function, args, kwargs or {}), operand)
                if result is not None:
                    return result
        return cls.__torch_dispatch__(function, types, args, kwargs)

    @classmethod
    def __torch_dispatch__(
        cls,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        args, keywords = tree_map_only(cls, lambda t: t.conv.evaluate(), (args, kwargs or {}))
        return function(*args, **keywords)


def _fuse(call: Call, tensor: DeferredTensor) -> Tensor | None:
    """Return the result of `call` if the convolution of `tensor` can absorb it."""
    conv = tensor.conv
    if conv.call is not None or conv.outputs is not None:
        return None
    epilogue, versions = call.extend(conv.epilogue, tensor), conv.versions
    if epilogue is None:
        return None
    if epilogue.residual is not conv.epilogue.residual:
        residual = get_operand(epilogue.residual)
        is_queued = type(residual) is DeferredTensor
        if not (is_queued or is_plain_tensor(residual)):
            return None
        if (residual.conv.shape if is_queued else residual.shape) != conv.shape:
            return None
        residual = isolate_operand(residual)
        epilogue = Epilogue(epilogue.norm, residual, epilogue.bounds, epilogue.length)
        versions = versions[0], get_version(residual)
    fused = DeferredConv(conv.layer, conv.plan, conv.shape, conv.inputs, epilogue, versions)
    if not call.is_in_place:
        return fused.get_result()
    tensor.conv = fused
    return fused.get_result(tensor)
