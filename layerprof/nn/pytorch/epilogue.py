"""The operations after a convolution that its kernel can apply, and how to recognize them."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

UNBOUNDED = (-math.inf, math.inf)

# These read no elements, so they do not count as uses of a tensor.
METADATA_FUNCTIONS = frozenset(
    [getattr(Tensor, name) for name in ("dim", "size", "numel", "is_floating_point", "__len__")]
    + [
        getattr(Tensor, name).__get__
        for name in ("shape", "ndim", "dtype", "device", "is_cpu", "is_cuda", "requires_grad")
    ]
)
_RELU_FUNCTIONS = frozenset((functional.relu, torch.relu, torch.relu_, Tensor.relu, Tensor.relu_))
_ADD_FUNCTIONS = frozenset((torch.add, Tensor.add, Tensor.add_))
_IN_PLACE_FUNCTIONS = frozenset((torch.relu_, Tensor.relu_, Tensor.add_))


class BatchNorm(NamedTuple):
    """The arguments of `batch_norm` in evaluation mode."""

    tensors: tuple[Tensor | None, ...]  # mean, variance, weight and bias
    eps: float


class Epilogue(NamedTuple):
    """Up to three operations, in this order."""

    norm: BatchNorm | None = None
    residual: Tensor | None = None
    bounds: tuple[float, float] = UNBOUNDED
    length: int = 0

    def apply(self, outputs: Tensor) -> Tensor:
        """Run the operations with PyTorch's operators."""
        if self.norm is not None:
            outputs = functional.batch_norm(outputs, *self.norm.tensors, eps=self.norm.eps)
        if self.residual is not None:
            outputs = outputs + self.residual
        return outputs if self.bounds == UNBOUNDED else outputs.clamp(*self.bounds)


NO_EPILOGUE = Epilogue()


class Call(NamedTuple):
    """A call of a PyTorch function, as `__torch_function__` receives it."""

    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: Mapping[str, Any]

    @property
    def is_in_place(self) -> bool:
        return self.function in _IN_PLACE_FUNCTIONS or bool(self.kwargs.get("inplace"))

    def extend(self, epilogue: Epilogue, outputs: Tensor) -> Epilogue | None:
        """Return `epilogue` followed by this call on `outputs`, or None if it cannot be fused.

        The caller must check the shape and type of a new residual.
        """
        function, args, kwargs = self
        if epilogue.bounds != UNBOUNDED or not args:
            return None
        length = epilogue.length + 1
        if function in _ADD_FUNCTIONS and len(args) == 2 and not kwargs:
            residual = args[1] if args[0] is outputs else args[0]
            is_fusable = (
                epilogue.residual is None
                and residual is not outputs
                and isinstance(residual, Tensor)
                and not (self.is_in_place and residual is args[0])
            )
            return Epilogue(epilogue.norm, residual, UNBOUNDED, length) if is_fusable else None
        if args[0] is not outputs:
            return None
        if bounds := self._get_bounds():
            return Epilogue(epilogue.norm, epilogue.residual, bounds, length)
        if function is functional.batch_norm and length == 1 and not kwargs["training"]:
            tensors = (*args[1:], kwargs["weight"], kwargs["bias"])
            return Epilogue(BatchNorm(tensors, kwargs["eps"]), length=length)
        return None

    def _get_bounds(self) -> tuple[float, float] | None:
        if self.function in _RELU_FUNCTIONS:
            return 0, math.inf
        if self.function is functional.relu6:
            return 0, 6
        if self.function is functional.hardtanh:
            return self.kwargs["min_val"], self.kwargs["max_val"]
        return None


def is_plain_tensor(value: Any) -> bool:
    """Return whether `value` is a dense f32 tensor on the CPU that needs no gradient."""
    return (
        type(value) in (Tensor, torch.nn.Parameter)
        and value.dtype is torch.float32
        and value.is_cpu
        and value.layout is torch.strided
        and not (
            value.is_nested or value.is_neg() or (value.requires_grad and torch.is_grad_enabled())
        )
    )
