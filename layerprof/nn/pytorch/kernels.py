"""Calls the C++ kernels on PyTorch's tensors. They take addresses, so all checks are made here."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from layerprof import _core
from layerprof.nn.pytorch.epilogue import UNBOUNDED, BatchNorm, is_plain_tensor
from layerprof.nn.pytorch.snapshots import Snapshot, is_watchable

CPU = torch.device("cpu")


class KernelCall(NamedTuple):
    launch: Callable[[], None]  # fills `outputs`
    outputs: Tensor
    operands: object  # keeps the memory alive that `launch` reads


class Window(NamedTuple):
    size: int
    stride: int
    pad: int

    def get_output_shape(self, shape: Sequence[int], channels: int) -> tuple[int, ...] | None:
        """Return the shape of the output, or None unless the window fits images of `shape`."""
        if len(shape) != 4:
            return None
        size, stride, pad = self
        batch, _, height, width = shape
        if min(height, width) + 2 * pad < size:
            return None
        margin = 2 * pad - size + stride
        return batch, channels, (height + margin) // stride, (width + margin) // stride


def can_run_kernel(inputs: Any) -> bool:
    """Return whether a kernel may replace an operator: PyTorch must not need to see the call."""
    return (
        not torch.compiler.is_compiling()
        and is_plain_tensor(inputs)
        and not torch.jit.is_tracing()
        and not torch.is_autocast_enabled("cpu")
        and not torch._C._are_functorch_transforms_active()
        and torch.autograd.forward_ad._current_level < 0
        and inputs.numel() > 0
    )


def make_channels_last(images: Tensor) -> Tensor:
    return images.contiguous(memory_format=torch.channels_last)


def allocate_images(shape: Sequence[int]) -> Tensor:
    """The result has a version counter even in inference mode, so a later write is detected."""
    with torch.inference_mode(False):
        return torch.empty(
            shape, dtype=torch.float32, device=CPU, memory_format=torch.channels_last
        )


def get_layer_shape(shape: Sequence[int]) -> tuple[int, ...]:
    """Return the `shape` of images in the order of the C++ layers: (batch, y, x, z)."""
    batch, channels, height, width = shape
    return batch, height, width, channels


def run_max_pool(images: Tensor, window: Window, output_shape: Sequence[int]) -> Tensor:
    images, outputs = make_channels_last(images), allocate_images(output_shape)
    addresses = images.const_data_ptr(), outputs.data_ptr()
    _core.max_pool(get_layer_shape(images.shape), window, *addresses, torch.get_num_threads())
    return outputs


class _Entry(NamedTuple):
    snapshot: Snapshot
    settings: object
    kernel: _core.PackedConv | None


class PackedWeights:
    """A cache of a layer's packed weights, which packs them again after any change."""

    def __init__(self) -> None:
        self._entries: dict[bool, _Entry] = {}  # by whether a BatchNorm is folded

    def __reduce__(self) -> tuple[Any, ...]:
        return PackedWeights, ()

    def get_kernel(
        self,
        weight: Tensor,
        bias: Tensor | None,
        norm: BatchNorm | None,
        window: Window,
        in_shape: Sequence[int],
        filter_axis: int = 0,
    ) -> _core.PackedConv | None:
        """Return the kernel for the current values, or None if PyTorch must run the layer.

        `weight` has the layout of Conv2d's, or is a matrix whose outputs are on `filter_axis`.
        """
        tensors = (weight, bias, *norm.tensors) if norm else (weight, bias)
        if torch.is_grad_enabled() and any(t is not None and t.requires_grad for t in tensors):
            return None
        settings = window, norm and norm.eps
        entry = self._entries.get(norm is not None)
        if entry is None or entry.settings != settings or not entry.snapshot.matches(tensors):
            self._entries.pop(norm is not None, None)
            if not all(t is None or (is_plain_tensor(t) and is_watchable(t)) for t in tensors):
                return None
            filters = weight.detach().movedim(filter_axis, 0)
            entry = _Entry(
                Snapshot(tensors), settings, _pack(filters, bias, norm, window, in_shape)
            )
            self._entries[norm is not None] = entry
        return entry.kernel


@torch.no_grad()  # type: ignore[untyped-decorator]
def _pack(
    weight: Tensor,
    bias: Tensor | None,
    norm: BatchNorm | None,
    window: Window,
    in_shape: Sequence[int],
) -> _core.PackedConv | None:
    """Return None if the shapes are inconsistent, so that PyTorch reports the error."""
    filters = len(weight)
    if weight.dim() == 2:
        weight = weight[:, :, None, None]
    vectors = (bias, *(norm.tensors if norm else ()))
    if weight.shape[1:] != (in_shape[-1], window.size, window.size) or any(
        vector is not None and vector.shape != (filters,) for vector in vectors
    ):
        return None
    weight = weight.permute(2, 3, 1, 0)
    if norm is not None:
        mean, variance, gain, shift = norm.tensors
        if mean is None or variance is None:
            return None
        scale = (variance.double() + norm.eps).rsqrt() * (1 if gain is None else gain)
        centered = -mean if bias is None else bias.double() - mean
        weight, bias = weight * scale.float(), centered * scale + (0 if shift is None else shift)
    weight = weight.contiguous()
    bias = None if bias is None else bias.float().contiguous()
    bias_address = 0 if bias is None else bias.const_data_ptr()
    return _core.PackedConv(in_shape, filters, window, weight.const_data_ptr(), bias_address)


def bind_kernel(
    kernel: _core.PackedConv,
    in_shape: Sequence[int],
    inputs: Tensor,
    outputs: Tensor,
    residual: Tensor | None = None,
    bounds: tuple[float, float] = UNBOUNDED,
) -> KernelCall:
    """All tensors must be dense, with the channels last."""
    launch = functools.partial(
        kernel.activate,
        in_shape,
        inputs.const_data_ptr(),
        outputs.data_ptr(),
        0 if residual is None else residual.const_data_ptr(),
        bounds,
        torch.get_num_threads(),
    )
    return KernelCall(launch, outputs, (inputs, residual))
