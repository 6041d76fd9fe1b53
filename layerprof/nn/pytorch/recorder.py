"""Observes a forward pass to find the layers worth converting, and what can be fused into them."""

import dataclasses
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils.weak import WeakIdKeyDictionary

from layerprof.base.tensors import iter_tensors
from layerprof.nn.pytorch import modules
from layerprof.nn.pytorch.deferred import FusionPlan, get_version
from layerprof.nn.pytorch.epilogue import METADATA_FUNCTIONS, Call, Epilogue, is_plain_tensor


@dataclasses.dataclass
class Chain:
    """One call of a convolution, and the fusable operations that followed it.

    Its tensors have indices: 0 is the convolution's output, and i is that of the i-th operation.
    """

    layer: torch.nn.Module
    inputs: Tensor
    versions: tuple[object, object]  # of the inputs and the residual
    epilogue: Epilogue
    max_length: int = 3  # an intermediate result that has another use ends the fusion
    exposed_indices: set[int] = dataclasses.field(default_factory=set)  # used outside all chains


class Recorder(TorchFunctionMode):  # type: ignore[misc]
    """Must be active during the pass, with `record_layer` as a forward hook of `layers`."""

    def __init__(self, layers: Iterable[torch.nn.Module]) -> None:
        super().__init__()
        self.call_sizes: dict[torch.nn.Module, int] = {}  # of the largest call, as in MIN_SIZES
        self.chains: dict[torch.nn.Module, list[Chain]] = {}
        self._weight_ids = {id(getattr(layer, "weight", None)) for layer in layers}
        self._positions = WeakIdKeyDictionary()  # a tensor's chain, and its index in the chain
        self._first_indices = WeakIdKeyDictionary()  # from before its fused in-place operations
        self._calls: list[tuple[Chain, int] | None] = []  # the position of each call's result

    def record_layer(self, layer: torch.nn.Module, args: Sequence[Any], outputs: Tensor) -> None:
        with torch._C.DisableTorchFunction():
            is_conv, position = isinstance(layer, torch.nn.Conv2d), None
            if is_plain_tensor(outputs) and outputs.numel() > 0:
                size = args[0].numel() if args else 0
                if hasattr(layer, "weight"):
                    filters = layer.out_channels if is_conv else outputs.shape[-1]
                    row_count = outputs.numel() // filters
                    has_enough_rows = is_conv or row_count >= modules.MIN_SIZES["product rows"]
                    size = row_count * layer.weight.numel() if has_enough_rows else 0
                self.call_sizes[layer] = max(size, self.call_sizes.get(layer, 0))
                if is_conv and args and outputs.dim() == 4:
                    chain = Chain(layer, args[0], (get_version(args[0]), None), Epilogue())
                    self.chains.setdefault(layer, []).append(chain)
                    position = self._positions[outputs] = chain, 0
            self._calls.append(position)

    def record_uses(self, tensors: Iterable[Tensor], is_in_chain: bool = False) -> None:
        """Record that `tensors` must exist in memory."""
        for tensor in tensors:
            if tensor in self._positions:
                chain, index = self._positions[tensor]
                chain.max_length = min(chain.max_length, index)
                if not is_in_chain:
                    chain.exposed_indices.add(index)

    def record_outputs(self, tensors: Sequence[Tensor]) -> None:
        """An output may be an earlier name of an in-place result, so that is not deferred."""
        self.record_uses(tensors)
        for tensor in tensors:
            if tensor in self._first_indices:
                chain, _ = self._positions[tensor]
                chain.max_length = min(chain.max_length, self._first_indices[tensor])
                chain.exposed_indices.add(chain.max_length)

    def __torch_function__(
        self,
        function: Callable[..., Any],
        types: Any,
        args: Sequence[Any] = (),
        kwargs: Mapping[str, Any] | None = None,
    ) -> Any:
        call = Call(function, args, kwargs or {})
        if function in METADATA_FUNCTIONS:
            return function(*args, **call.kwargs)
        starts_chain = (
            function is torch.conv2d and len(args) > 1 and id(args[1]) in self._weight_ids
        )
        fused = next((t for t in iter_tensors(args[:2]) if self._extend_chain(call, t)), None)
        operands = [tensor for tensor in iter_tensors((args, kwargs)) if tensor is not fused]
        self.record_uses(operands, is_in_chain=starts_chain or fused is not None)
        result = function(*args, **call.kwargs)
        if fused is not None:
            chain, index = self._positions[fused]
            self._positions[result] = chain, index + 1
            self._calls.append((chain, index + 1))
            if call.is_in_place:
                self._first_indices.setdefault(result, index)
        elif not starts_chain:
            self._calls.append(None)
        return result

    def _extend_chain(self, call: Call, tensor: Tensor) -> bool:
        chain, index = self._positions.get(tensor, (None, 0))
        if chain is None or index != chain.epilogue.length or index >= chain.max_length:
            return False
        epilogue = call.extend(chain.epilogue, tensor)
        versions = get_version(chain.inputs), get_version(chain.epilogue.residual)
        if epilogue is None or versions != chain.versions:
            return False
        residual = epilogue.residual
        if residual is not None and not (
            is_plain_tensor(residual) and residual.shape == tensor.shape
        ):
            return False
        chain.epilogue, chain.versions = epilogue, (versions[0], get_version(residual))
        return True

    def plan_fusion(
        self, layers: Iterable[torch.nn.Module], constant_ids: set[int]
    ) -> dict[torch.nn.Module, FusionPlan]:
        """Return what all calls allow, for each convolution among `layers`."""
        lengths = {}
        for layer in filter(self.chains.__contains__, layers):
            chains = self.chains[layer]
            # A BatchNorm is folded only if it always has the same parameters and buffers.
            norms = {tuple(map(id, c.epilogue.norm.tensors)) for c in chains if c.epilogue.norm}
            is_constant = len(norms) <= 1 and all(map(constant_ids.issuperset, norms))
            length = min(min(chain.epilogue.length, chain.max_length) for chain in chains)
            lengths[layer] = length if is_constant else 0

        # A convolution may wait for the end of the next chain, if no other operation precedes that.
        immediate_layers, is_followed = set(), False
        for position in reversed(self._calls):
            if position is None or position[1] > lengths.get(position[0].layer, -1):
                is_followed = False
                continue
            chain, index = position
            if index == lengths[chain.layer]:
                if not is_followed or index in chain.exposed_indices:
                    immediate_layers.add(chain.layer)
                is_followed = True
        return {k: FusionPlan(length, k not in immediate_layers) for k, length in lengths.items()}
