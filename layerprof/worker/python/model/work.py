"""Describes a pass: its modules, and the FLOPs, bytes and shapes of each segment."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from layerprof.worker.python.model.markers import MarkedPass, list_modules
from layerprof.worker.python.model.passes import ModelPass, list_reachable_tensors
from layerprof.worker.python.torch_flops import EagerDispatchMode, count_flops
from layerprof.worker.python.torch_layer import Tensor, find_tensors, format_shapes

Label = tuple[int, str, bool]  # a scope, an operator, and whether it is in the backward pass
ByteCounts = dict[int, int]  # by address

# These read only the elements of their first argument that they return.
LOOKUP_OPERATORS = {"embedding", "index", "index_select", "gather", "take"}
ALLOCATING_OPERATORS = {"empty", "empty_like", "empty_strided", "new_empty", "new_empty_strided"}
# The schemas of these do not declare that they return a view.
UNDECLARED_VIEW_OPERATORS = {"_unsafe_view", "unsafe_split", "unsafe_chunk"}


@dataclass
class ModuleWork:
    name: str
    type: str
    is_leaf: bool = True  # it calls no other module
    shapes: list[str] = field(default_factory=list)  # of each call


@dataclass
class _Visit:
    """The work of one uninterrupted stay in a segment."""

    flops: float = 0
    weights: ByteCounts = field(default_factory=dict)  # data that was there before the pass
    activations: ByteCounts = field(default_factory=dict)
    inputs: str = ""
    outputs: str = ""


class _DescribedPass(MarkedPass):
    """Also records the calls of each module."""

    def __init__(self, model_pass: ModelPass) -> None:
        named_modules = list_modules(model_pass.model)
        self.modules = [ModuleWork(name, type(module).__name__) for name, module in named_modules]
        self._call_stack: list[ModuleWork] = []
        super().__init__(model_pass)

    def _wrap_forward(self, scope: int, forward: Callable[..., object]) -> Callable[..., object]:
        run_marked, module = super()._wrap_forward(scope, forward), self.modules[scope]

        def run_forward(*args: object, **kwargs: object) -> object:
            for caller in self._call_stack[-1:]:
                caller.is_leaf = False
            self._call_stack.append(module)
            inputs = _format_tensors(find_tensors((args, kwargs)))
            try:
                result = run_marked(*args, **kwargs)
            finally:
                self._call_stack.pop()
            module.shapes.append(f"{inputs} → {_format_tensors(find_tensors(result))}")
            return result

        return run_forward


class _WorkCounter(EagerDispatchMode):
    """Adds the work of each operator that touches data to the current visit."""

    def __init__(self, markers: Any, weights: Iterable[Tensor]) -> None:
        super().__init__()
        self.visits = defaultdict[tuple[Label, int], _Visit](_Visit)
        self._markers = markers
        self._weight_storages = {_get_storage_address(weight) for weight in weights}

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        position, kwargs = self._markers.get_position(), kwargs or {}
        result = operator(*args, **kwargs)
        name, outputs = operator.overloadpacket.__name__, find_tensors(result)
        is_view = operator.is_view or torch.Tag.inplace_view in operator.tags
        if is_view or name in ALLOCATING_OPERATORS | UNDECLARED_VIEW_OPERATORS:
            return result
        if not (position and outputs):
            return result
        visit, inputs = self.visits[position], find_tensors((args, kwargs))
        visit.flops += count_flops(operator, args, kwargs, result)
        for tensor in (*inputs, *outputs):
            byte_count = _count_distinct_bytes(tensor)
            if (
                name.removeprefix("_").partition("_bag")[0] in LOOKUP_OPERATORS
                and tensor is args[0]
            ):
                byte_count = min(byte_count, _count_distinct_bytes(outputs[0]))
            is_weight = _get_storage_address(tensor) in self._weight_storages
            counts, address = visit.weights if is_weight else visit.activations, _locate(tensor)
            counts[address] = max(counts.get(address, 0), byte_count)
        visit.inputs = visit.inputs or _format_tensors(inputs)
        visit.outputs = _format_tensors(outputs[:1])
        return result


def describe_pass(model_pass: ModelPass) -> dict[str, Any]:
    """Run a pass, and return what layerprof.sweep.sources.model.description parses."""
    model_pass.restore()
    model: Any = model_pass.model
    weights = [*model.parameters(), *model.buffers(), *list_reachable_tensors(model_pass.arguments)]
    described_pass = _DescribedPass(model_pass)
    try:
        with _WorkCounter(described_pass.markers, weights) as counter:
            result = described_pass.run()
    finally:
        described_pass.remove_markers()
    # The pass as a whole must read each weight once, and write its outputs and gradients.
    moved_bytes: ByteCounts = {}
    for visit in counter.visits.values():
        moved_bytes |= {a: max(n, moved_bytes.get(a, 0)) for a, n in visit.weights.items()}
    gradients = [weight.grad for weight in weights if weight.is_leaf]
    moved_bytes |= {_locate(t): _count_distinct_bytes(t) for t in find_tensors((result, gradients))}
    return {
        "modules": list(map(asdict, described_pass.modules)),
        "bytes": sum(moved_bytes.values()),
        "visits": [
            {
                "label": label,
                "shapes": f"{visit.inputs} → {visit.outputs}",
                "flops": visit.flops,
                "weight_bytes": sum(visit.weights.values()),
                "activation_bytes": sum(visit.activations.values()),
            }
            for (label, _), visit in counter.visits.items()
        ],
    }


def _is_dense(tensor: Tensor) -> bool:
    is_plain = type(tensor) in (torch.Tensor, torch.nn.Parameter)
    return is_plain and tensor.layout == torch.strided and not tensor.is_nested


def _format_tensors(tensors: list[Tensor]) -> str:
    return format_shapes([tensor.shape for tensor in tensors if not tensor.is_nested])


def _locate(tensor: Tensor) -> int:
    return int(tensor.data_ptr()) if _is_dense(tensor) else id(tensor)


def _get_storage_address(tensor: Tensor) -> int:
    return int(tensor.untyped_storage().data_ptr()) if _is_dense(tensor) else id(tensor)


def _count_distinct_bytes(tensor: Tensor) -> int:
    """The elements of an expanded tensor share memory, and a sparse one stores only some."""
    if not _is_dense(tensor):
        return 0
    return int(min(tensor.numel() * tensor.element_size(), tensor.untyped_storage().nbytes()))
