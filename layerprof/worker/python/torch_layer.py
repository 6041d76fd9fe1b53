"""Replays one call from a PyTorch model's forward pass: forward, or backward with autograd."""

import copy
import functools
import itertools
import mmap
import pickle
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import torch

from layerprof.base.tensors import iter_tensors
from layerprof.worker.python.bound import BoundCall
from layerprof.worker.python.user_call import load_pickle

Tensor = Any
SGD = {"lr": 0.01, "momentum": 0.9, "weight_decay": 5e-4}  # as in layers/sgd.hpp


class Call(NamedTuple):
    """A recorded call, with the autograd and autocast modes that it ran under."""

    function: Callable[..., object]  # a function or a module
    args: tuple[object, ...]
    kwargs: dict[str, object]
    overwritten: list[Tensor]  # the arguments that the call modifies in place
    has_grad: bool
    autocast: object  # a dtype, or None

    @property
    def inputs(self) -> list[Tensor]:
        tensors = find_tensors((self.args, self.kwargs))
        return [tensor for tensor in tensors if not isinstance(tensor, torch.nn.Parameter)]

    @property
    def weights(self) -> list[Tensor]:
        module_parameters = (
            list(self.function.parameters()) if hasattr(self.function, "parameters") else []
        )
        tensors = find_tensors((module_parameters, self.args, self.kwargs))
        return [tensor for tensor in tensors if isinstance(tensor, torch.nn.Parameter)]


def find_tensors(value: object) -> list[Tensor]:
    """Return the distinct tensors in `value`, searching mappings, sequences and dataclasses."""
    return list({id(tensor): tensor for tensor in iter_tensors(value)}.values())


def count_bytes(tensors: Sequence[Tensor]) -> int:
    return sum(tensor.numel() * tensor.element_size() for tensor in tensors)


def format_shapes(shapes: Sequence[Sequence[int]]) -> str:
    """Format the first three `shapes`, as in "4×8 + scalar"."""
    return " + ".join("×".join(map(str, extents)) or "scalar" for extents in shapes[:3])


def create_reducer() -> Callable[[Any], object]:
    """Return the `reduce` argument of Pickled.from_object for one object that has tensors.

    PyTorch cannot pickle a parametrized module. Its pickle of a tensor's storage contains a memory
    address, which would change the digest on every run and prevent a sweep from resuming.
    """
    memories: dict[int, _Memory] = {}  # by storage, so that views of one still share it

    def reduce_part(part: Any) -> object:
        if isinstance(part, torch.nn.Module) and torch.nn.utils.parametrize.is_parametrized(part):
            return object.__new__, (type(part),), vars(part)
        if not isinstance(part, torch.storage.TypedStorage):
            return None
        storage = part._untyped_storage
        return _rebuild_storage, (memories.setdefault(storage._cdata, _Memory(storage)), part.dtype)

    return reduce_part


class _Memory:
    """Pickles the bytes of `storage` out of band, and unpickles as a tensor of bytes."""

    def __init__(self, storage: Any) -> None:
        self._bytes = torch.empty(0, dtype=torch.uint8).set_(storage)

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_buffer, (pickle.PickleBuffer(self._bytes.numpy()),)


def _copy_buffer(buffer: Any) -> Tensor:
    memory = torch.empty(len(source := memoryview(buffer)), dtype=torch.uint8)
    memoryview(memory.numpy())[:] = source
    return memory


def _rebuild_storage(memory: Tensor, dtype: object) -> object:
    return torch.storage.TypedStorage(
        wrap_storage=memory.untyped_storage(), dtype=dtype, _internal=True
    )


def load_call(path: str) -> Call:
    """Load a call that ForkServerCache has saved, with tensors of its own."""

    def map_buffers() -> Iterator[object]:
        for index in itertools.count():
            with Path(f"{path}.{index}").open("rb") as file:
                is_empty = not file.peek(1)
                yield bytearray() if is_empty else mmap.mmap(file.fileno(), 0, mmap.MAP_PRIVATE)

    call: Call = load_pickle(path, map_buffers())
    return call


def bind_layer(call: Call, function: str) -> BoundCall:
    """Bind `function` of the recorded `call`.

    This sets PyTorch's grad and autocast modes permanently, since a worker runs no other call.
    """
    if call.autocast:  # a cache would let later calls skip casting the weights
        torch.autocast("cpu", call.autocast, cache_enabled=False).__enter__()
    if function != "activate":
        return _bind_backward(call, function)
    # Autograd would chain each in-place call to the previous one.
    torch.set_grad_enabled(call.has_grad and not call.overwritten)
    forward = functools.partial(call.function, *call.args, **call.kwargs)
    return BoundCall(forward, list(map(_view_storage_bytes, call.overwritten)))


def _bind_backward(call: Call, function: str) -> BoundCall:
    inputs = [t for t in call.inputs if t.requires_grad and function != "fix_weights"]
    weights = [t for t in call.weights if t.requires_grad and function != "calc_grads"]
    # Autograd forbids in-place modification of a leaf tensor, so those arguments are cloned.
    memo = {id(t): t for t in find_tensors((call.args, call.kwargs))}
    memo |= {id(t): t.clone() for t in call.overwritten}
    args, kwargs = copy.deepcopy((call.args, call.kwargs), memo)
    outputs = [t for t in find_tensors(call.function(*args, **kwargs)) if t.requires_grad]
    output_grads = [torch.randn_like(t) for t in outputs]
    # torch.autograd.grad calls this, after checks that take longer than a small layer.
    compute_gradients = functools.partial(
        torch.autograd.Variable._execution_engine.run_backward,
        tensors=tuple(outputs),
        grad_tensors=tuple(output_grads),
        keep_graph=True,
        create_graph=False,
        inputs=(*weights, *inputs),
        allow_unreachable=True,
        accumulate_grad=False,
    )
    if not weights:
        return BoundCall(compute_gradients)

    # Autograd does not track updates through these aliases, so the graph remains valid.
    aliases = [weight.data for weight in weights]
    velocities = [torch.zeros_like(alias) for alias in aliases]

    def backward() -> None:
        triples = zip(aliases, compute_gradients(), velocities, strict=False)
        updates = [(w, _match_layout(w, grad), v) for w, grad, v in triples if grad is not None]
        apply_fused_sgd(*zip(*updates, strict=True), **SGD)

    return BoundCall(backward, list(map(_view_storage_bytes, (*aliases, *velocities))))


def apply_fused_sgd(weights: Tensor, grads: Tensor, velocities: Tensor, **settings: float) -> None:
    """Call the kernel of torch.optim.SGD(fused=True). All three tensors need the same layout."""
    defaults = {"dampening": 0.0, "nesterov": False, "maximize": False, "is_first_step": False}
    torch._fused_sgd_(weights, grads, velocities, **settings, **defaults)


def _match_layout(weight: Tensor, grad: Tensor) -> Tensor:
    """Return `grad` with the strides of `weight`, as autograd stores it in `weight.grad`."""
    strides = zip(weight.shape, weight.stride(), grad.stride(), strict=True)
    is_same_layout = all(
        extent == 1 or weight_stride == grad_stride
        for extent, weight_stride, grad_stride in strides
    )
    return grad if is_same_layout else torch.empty_like(weight).copy_(grad)


def _view_storage_bytes(tensor: Tensor) -> object:
    return torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy()
