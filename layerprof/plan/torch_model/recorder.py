"""Records the layers that a forward pass calls.

A layer is either a leaf module, which calls no other module, or a PyTorch function that is called
outside any leaf module.
"""

import contextlib
import copy
import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import torch
from torch.overrides import TorchFunctionMode

from layerprof.worker.python.torch_flops import FlopCounter, Flops
from layerprof.worker.python.torch_layer import Call, Tensor, find_tensors

Module = Any


class Operation(NamedTuple):
    """A call of a PyTorch function, with each tensor argument replaced by its `Shape`."""

    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


@dataclass
class RecordedCall:
    """A module or function call. While it runs, `flops` holds the counter's value at its start."""

    name: str
    type: str
    flops: Flops
    key: list[str]  # equal for equal layers
    call: Call | None = None  # None if the call cannot be replayed
    outputs: list[Tensor] = field(default_factory=list)  # as `Shape`s
    operations: list[Operation] = field(default_factory=list)
    children: list["RecordedCall"] = field(default_factory=list)
    is_leaf: bool = True


class _Arguments:
    """A snapshot of a call's arguments, taken before the call runs."""

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any], copy_tensors: bool) -> None:
        self.args, self.kwargs, self.tensors = args, kwargs, find_tensors((args, kwargs))
        self._versions = [tensor._version for tensor in self.tensors]
        self._copies = {id(tensor): _copy_tensor(tensor) for tensor in self.tensors if copy_tensors}

    def has_computed(self, result: object) -> bool:
        """Whether the call created or modified a tensor. False for views and shape queries."""
        input_addresses = {_get_storage_address(tensor) for tensor in self.tensors}
        is_new = any(
            _get_storage_address(tensor) not in input_addresses for tensor in find_tensors(result)
        )
        return is_new or bool(self._find_overwritten())

    def build_call(self, function: Any) -> Call | None:
        """Return a replayable call of `function`, or None if the arguments cannot be copied."""
        overwritten = [self._copies[id(tensor)] for tensor in self._find_overwritten()]
        try:
            args, kwargs = copy.deepcopy((self.args, self.kwargs), dict(self._copies))
        except Exception:
            return None
        autocast = torch.get_autocast_dtype("cpu") if torch.is_autocast_enabled("cpu") else None
        return Call(function, args, kwargs, overwritten, torch.is_grad_enabled(), autocast)

    def _find_overwritten(self) -> list[Tensor]:
        return [t for t, old in zip(self.tensors, self._versions, strict=True) if t._version != old]


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    """Records the calls of `model`, with module hooks and a torch function mode."""

    def __init__(self, model: Module) -> None:
        super().__init__()
        self._model, self._counter = model, FlopCounter()
        self._call_stack: list[tuple[RecordedCall, _Arguments]] = []
        # Equal calls share one Call, so that their data is stored once.
        self._call_by_key: dict[str, Call | None] = {}
        self._is_suspended = False

    def record(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> RecordedCall:
        """Run the model, and return its call, whose `children` are the layers in call order."""
        sentinel = RecordedCall("", "", Flops(), [])
        self._call_stack = [(sentinel, _Arguments((), {}, copy_tensors=False))]
        with contextlib.ExitStack() as stack:
            for name, module in self._model.named_modules():
                if "parametrizations" in name.split("."):
                    continue  # these only compute their parent's weights
                enter = functools.partial(self._enter_module, name)
                pre_hook = module.register_forward_pre_hook(enter, prepend=True, with_kwargs=True)
                stack.callback(pre_hook.remove)
                stack.callback(
                    module.register_forward_hook(self._exit_module, always_call=True).remove
                )
            with self._counter, self:
                self._model(*args, **kwargs)
        return sentinel.children[0]

    def __torch_function__(
        self, function: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs, name = kwargs or {}, getattr(function, "__name__", str(function))
        if self._is_suspended or name == "__get__":
            return function(*args, **kwargs)
        parent, start = self._call_stack[-1][0], self._counter.total
        key = f"{name}{_build_signature((args, kwargs))}{_get_modes()}"
        shapes = _replace_tensors_with_shapes((args, kwargs))
        arguments = _Arguments(args, kwargs, copy_tensors=key not in self._call_by_key)
        result = function(*args, **kwargs)
        if arguments.has_computed(result):
            if key not in self._call_by_key:
                self._call_by_key[key] = arguments.build_call(function)
            name, flops = name.strip("_"), self._counter.total.subtract(start)
            recorded = RecordedCall(
                f"{parent.name}.{name}()".lstrip("."), name, flops, [key], self._call_by_key[key]
            )
            recorded.outputs = _replace_tensors_with_shapes(find_tensors(result))
            recorded.operations = [Operation(name, *shapes)]
            parent.children.append(recorded)
        return result

    def _enter_module(self, name: str, module: Module, args: Any, kwargs: Any) -> None:
        with self._suspend_recording():
            key = f"{type(module).__qualname__}{_build_signature((args, kwargs))}{_get_modes()}"
            recorded = RecordedCall(name, type(module).__name__, self._counter.total, [key])
            self._call_stack[-1][0].is_leaf = False
            self._call_stack.append((recorded, _Arguments(args, kwargs, copy_tensors=True)))

    def _exit_module(self, module: Module, args: Any, result: object) -> None:
        with self._suspend_recording():
            recorded, arguments = self._call_stack.pop()
            parent, is_root = self._call_stack[-1][0], len(self._call_stack) == 1
            if not (recorded.is_leaf or is_root):
                parent.children += recorded.children
                return
            if not (arguments.has_computed(result) or is_root):
                return
            recorded.flops = self._counter.total.subtract(recorded.flops)
            recorded.outputs = _replace_tensors_with_shapes(find_tensors(result))
            recorded.operations = [
                operation for child in recorded.children for operation in child.operations
            ]
            recorded.key += [key for child in recorded.children for key in child.key]
            if (key := str(recorded.key)) not in self._call_by_key:
                self._call_by_key[key] = arguments.build_call(module)
            recorded.call = self._call_by_key[key]
            if recorded.is_leaf:
                recorded.children = [copy.copy(recorded)] if is_root else []
            parent.children.append(recorded)

    @contextlib.contextmanager
    def _suspend_recording(self) -> Iterator[None]:
        self._is_suspended = True
        try:
            yield
        finally:
            self._is_suspended = False


def _copy_tensor(tensor: Tensor) -> Tensor:
    """Copy `tensor` with the same strides, because they determine which kernel runs."""
    if isinstance(tensor, torch.nn.Parameter):
        return tensor
    if tensor.layout != torch.strided:
        return tensor.detach().clone()
    extent = 1 + sum(
        (n - 1) * stride for n, stride in zip(tensor.shape, tensor.stride(), strict=True)
    )
    memory = tensor.detach().as_strided([extent if tensor.numel() else 0], [1]).clone()
    return (
        memory.as_strided(tensor.shape, tensor.stride())
        .detach()
        .requires_grad_(tensor.requires_grad)
    )


def _get_storage_address(tensor: Tensor) -> int:
    return (
        int(tensor.untyped_storage().data_ptr()) if tensor.layout == torch.strided else id(tensor)
    )


def _get_modes() -> tuple[bool, bool]:
    return torch.is_grad_enabled(), torch.is_autocast_enabled("cpu")


class Shape(NamedTuple):
    """A tensor's metadata, without its values."""

    extents: tuple[int, ...]
    dtype: Any
    requires_grad: bool
    bytes: int


def _replace_tensors_with_shapes(value: Any) -> Any:
    if isinstance(value, torch.Tensor):
        size = value.numel() * value.element_size()
        return Shape(tuple(value.shape), value.dtype, value.requires_grad, size)
    if isinstance(value, dict):
        return {key: _replace_tensors_with_shapes(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_replace_tensors_with_shapes(item) for item in value]
    return value


def _build_signature(value: Any) -> object:
    if isinstance(value, torch.Tensor):
        strides = value.stride() if value.layout == torch.strided else value.layout
        return _replace_tensors_with_shapes(value), strides, type(value).__name__
    if isinstance(value, Mapping):
        return {key: _build_signature(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_build_signature, value))
    is_plain = isinstance(value, int | float | str | slice | torch.dtype | torch.memory_format)
    return value if is_plain else type(value).__name__
