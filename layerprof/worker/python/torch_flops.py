"""Counts the FLOPs of convolutions, matrix products and attention."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils.flop_counter import flop_registry


class EagerDispatchMode(TorchDispatchMode):  # type: ignore[misc]
    """A dispatch mode that never runs under torch.compile, and so need not import the compiler."""

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False


class Flops(NamedTuple):
    forward: float = 0
    backward: float = 0

    def subtract(self, start: "Flops") -> "Flops":
        return Flops(self.forward - start.forward, self.backward - start.backward)


class FlopCounter(EagerDispatchMode):
    """A dispatch mode that accumulates in `total` the FLOPs of the operators that run under it."""

    def __init__(self) -> None:
        super().__init__()
        self.total = Flops()

    def __torch_dispatch__(
        self, operator: Any, types: object, args: Any = (), kwargs: Any = None
    ) -> Any:
        result = operator(*args, **(kwargs or {}))
        flops = count_flops(operator, args, kwargs or {}, result)
        # The gradient of each factor costs as many FLOPs as the forward product.
        factors = [arg for arg in args if isinstance(arg, torch.Tensor) and arg.ndim > 1]
        gradients = min(2, sum(factor.requires_grad for factor in factors))
        self.total = Flops(self.total.forward + flops, self.total.backward + gradients * flops)
        return result


def count_flops(operator: Any, args: Any, kwargs: dict[str, Any], result: object) -> float:
    """Return the FLOPs of the products in one call of an ATen `operator`."""
    if formula := _FORMULAS.get(operator.overloadpacket.__name__):
        return formula(*args, **kwargs)
    formula = flop_registry.get(operator.overloadpacket)
    return float(formula(*args, **kwargs, out_val=result)) if formula else 0


def _count_attention_flops(
    query: Any, key: Any, value: Any, dropout_p: float = 0, is_causal: bool = False, **_: object
) -> float:
    *heads, queries, width = query.shape
    keys = key.shape[-2]
    pairs = sum(min(k + 1, keys) for k in range(queries)) if is_causal else queries * keys
    return float(2 * math.prod(heads) * pairs * (width + value.shape[-1]))


def _count_attention_backward_flops(*args: Any, **_: object) -> float:
    _output_grad, query, key, value, _output, _log_sums, dropout_p, is_causal = args[:8]
    return 2 * _count_attention_flops(query, key, value, dropout_p, is_causal)


def _count_projection_flops(sequences: Any, weights: Any) -> float:
    """Count the products of each vector in `sequences` with each matrix among `weights`."""
    matrices = [weight for weight in weights if getattr(weight, "ndim", 0) == 2]
    weight_count = sum(matrix.numel() for matrix in matrices)
    return float(2 * sequences.numel() // sequences.size(-1) * weight_count)


def _count_fused_attention_flops(sequences: Any, weights: Any) -> float:
    samples = sequences.unbind() if sequences.ndim == 3 else [sequences]  # they may be nested
    attention = sum(_count_attention_flops(sample, sample, sample) for sample in samples)
    return _count_projection_flops(sequences, weights) + attention


# PyTorch has no formula for these operators. The slices select their weights, without the masks.
_FORMULAS: dict[str, Callable[..., float]] = {
    "_scaled_dot_product_flash_attention_for_cpu": _count_attention_flops,
    "_scaled_dot_product_flash_attention_for_cpu_backward": _count_attention_backward_flops,
    "_native_multi_head_attention": lambda *args: _count_fused_attention_flops(args[0], args[5:9]),
    "_transformer_encoder_layer_fwd": lambda *args: _count_fused_attention_flops(
        args[0], args[3:18]
    ),
    "mkldnn_rnn_layer": lambda *args: _count_projection_flops(args[0], args[1:3]),
}
