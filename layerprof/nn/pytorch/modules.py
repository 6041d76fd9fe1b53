"""Subclasses of PyTorch's layers that run the tuned kernels, and otherwise their base class's code.

They keep the parameters and attributes of the base class. Pickles depend on their names.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torch.autograd import profiler
from torch.nn.modules.module import _global_forward_hooks

from layerprof.nn.pytorch import kernels
from layerprof.nn.pytorch.deferred import (
    DeferredConv,
    DeferredTensor,
    FusionPlan,
    get_operand,
    get_version,
    isolate_operand,
)
from layerprof.nn.pytorch.epilogue import NO_EPILOGUE, Epilogue
from layerprof.nn.pytorch.kernels import KernelCall, PackedWeights, Window, can_run_kernel
from layerprof.nn.pytorch.snapshots import make_watchable

# Below these sizes of a call, a layer's Python costs more than its kernel gains. They count
# multiplications, or the input elements of a pooling layer. A small convolution is worth
# converting only to keep the layout between larger ones, so their mean has a higher limit. A
# product of fewer rows only streams its weights, which PyTorch's BLAS does faster.
MIN_SIZES = {
    "conv": 1 << 20,
    "mean conv": 1 << 22,
    "product": 1 << 21,
    "product rows": 4,
    "pool": 1 << 15,
}
_POINTWISE = Window(1, 1, 0)
_REQUIRED_SETTINGS = {
    "groups": 1,
    "padding_mode": "zeros",
    "ceil_mode": False,
    "return_indices": False,
}
_WINDOW_ATTRIBUTES = {"kernel_size", "stride", "padding", "dilation", *_REQUIRED_SETTINGS}


def get_window(layer: torch.nn.Module) -> Window | None:
    """Return the window of a Conv2d or MaxPool2d, or None if the kernels do not support it."""
    if any(getattr(layer, name, value) != value for name, value in _REQUIRED_SETTINGS.items()):
        return None
    values = []
    padding = 0 if layer.padding == "valid" else layer.padding
    for setting in (layer.kernel_size, layer.stride, padding, layer.dilation):
        first, last = (setting[0], setting[-1]) if isinstance(setting, Sequence) else [setting] * 2
        if first != last and setting != "same":
            return None
        values.append(first)
    size, stride, pad, dilation = values
    if padding == "same":
        pad = size // 2 if size % 2 else -1
    if dilation != 1 or min(size, stride) < 1 or pad < 0 or max(size, stride, pad) > 4096:
        return None
    if isinstance(layer, torch.nn.MaxPool2d) and 2 * pad > size:
        return None
    return Window(size, stride, pad)


class TunedModule(torch.nn.Module):  # type: ignore[misc]
    """The base class of the converted layers."""

    kind: str  # a key of MIN_SIZES


class TunedWindowModule(TunedModule):
    """A layer that slides a window over images."""

    window: Window | None
    # False if the model needs this layer's output in PyTorch's default layout, as `view` does.
    is_channels_last = True

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name in _WINDOW_ATTRIBUTES:
            self.window = get_window(self)

    def _restore_layout(self, outputs: Tensor) -> Tensor:
        return outputs if self.is_channels_last else outputs.contiguous()


class _PackedModule(TunedModule):
    packed: PackedWeights
    norm_tensors: tuple[Tensor | None, ...] = ()  # of the BatchNorm that is folded

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        for tensor in (self.weight, self.bias, *self.norm_tensors):
            if tensor is not None:
                make_watchable(tensor)


class TunedConv2d(_PackedModule, TunedWindowModule, torch.nn.Conv2d):  # type: ignore[misc]
    kind = "conv"
    plan = FusionPlan()

    def forward(self, input: Tensor) -> Tensor:
        images, window, plan = get_operand(input), self.window, self.plan
        is_queued = type(images) is DeferredTensor
        if window is None or not (is_queued or can_run_kernel(images)):
            return super().forward(images)
        in_shape = images.conv.shape if is_queued else images.shape
        shape = window.get_output_shape(in_shape, self.weight.shape[0])
        if shape is None:
            return super().forward(images)
        # A profiler would otherwise give the time of the whole queue to its last layer.
        if self._forward_hooks or _global_forward_hooks or profiler._is_profiler_enabled:
            plan = FusionPlan(plan.epilogue_length)
        images = isolate_operand(images)
        versions = get_version(images), None
        return DeferredConv(self, plan, shape, images, NO_EPILOGUE, versions).get_result()

    def prepare_kernel(self, images: Tensor, epilogue: Epilogue) -> KernelCall | None:
        """Return a call that gives the final output, without reading any element yet."""
        return self._bind_kernel(images, epilogue) if self.is_channels_last else None

    def run_fused(self, images: Tensor, epilogue: Epilogue) -> Tensor:
        call = self._bind_kernel(images, epilogue)
        if call is None:
            return epilogue.apply(super().forward(images))
        call.launch()
        return self._restore_layout(call.outputs)

    def _bind_kernel(self, images: Tensor, epilogue: Epilogue) -> KernelCall | None:
        weight, window, residual, in_shape = (
            self.weight,
            self.window,
            epilogue.residual,
            images.shape,
        )
        filters, channels = weight.shape[:2]
        shape = None if window is None else window.get_output_shape(in_shape, filters)
        if window is None or shape is None or channels != in_shape[1]:
            return None
        layer_shape = kernels.get_layer_shape(in_shape)
        kernel = self.packed.get_kernel(weight, self.bias, epilogue.norm, window, layer_shape)
        if kernel is None or (residual is not None and residual.shape != shape):
            return None
        # A queued operand already has this layout, so it is not read here.
        images, outputs = kernels.make_channels_last(images), kernels.allocate_images(shape)
        residual = None if residual is None else kernels.make_channels_last(residual)
        return kernels.bind_kernel(kernel, layer_shape, images, outputs, residual, epilogue.bounds)


class _TunedProduct(_PackedModule):
    kind = "product"
    filter_axis = 0

    def _run(self, inputs: Tensor) -> Tensor | None:
        if not can_run_kernel(inputs) or inputs.dim() == 0:
            return None
        weight, (*leading_shape, depth) = self.weight, inputs.shape
        if weight.dim() != 2 or weight.shape[1 - self.filter_axis] != depth:
            return None
        in_shape = (inputs.numel() // depth, 1, 1, depth)
        if in_shape[0] < MIN_SIZES["product rows"]:
            return None
        kernel = self.packed.get_kernel(
            weight, self.bias, None, _POINTWISE, in_shape, self.filter_axis
        )
        if kernel is None:
            return None
        outputs = inputs.new_empty((*leading_shape, weight.shape[self.filter_axis]))
        call = kernels.bind_kernel(kernel, in_shape, inputs.contiguous(), outputs)
        call.launch()
        return outputs


class TunedLinear(_TunedProduct, torch.nn.Linear):  # type: ignore[misc]
    def forward(self, input: Tensor) -> Tensor:
        outputs = self._run(input)
        return super().forward(input) if outputs is None else outputs


class TunedConv1D(_TunedProduct):
    """The `Conv1D` of transformers, which is a Linear whose weight is (inputs, outputs)."""

    filter_axis = 1

    def forward(self, x: Tensor) -> Tensor:
        outputs = self._run(x)
        if outputs is None:
            return torch.nn.functional.linear(x, self.weight.t(), self.bias)
        return outputs


class TunedMaxPool2d(TunedWindowModule, torch.nn.MaxPool2d):  # type: ignore[misc]
    kind = "pool"

    def forward(self, input: Tensor) -> Tensor:
        window = self.window
        if window is None or not can_run_kernel(input):
            return super().forward(input)
        if input.dim() != 4 or not input.is_contiguous(memory_format=torch.channels_last):
            return super().forward(input)
        shape = window.get_output_shape(input.shape, input.shape[1])
        if shape is None:
            return super().forward(input)
        return self._restore_layout(kernels.run_max_pool(input, window, shape))


def find_tuned_class(layer: torch.nn.Module) -> type[TunedModule] | None:
    """Return the class that can replace that of `layer`. Subclasses may compute something else."""
    layer_class = type(layer)
    if "forward" in vars(layer):
        return None
    if layer_class is torch.nn.MaxPool2d:
        return TunedMaxPool2d if get_window(layer) else None
    if "weight" not in layer._parameters:  # a hook computes it, as for pruning
        return None
    if layer_class is torch.nn.Conv2d:
        return TunedConv2d if get_window(layer) else None
    if (layer_class.__module__, layer_class.__name__) == ("transformers.pytorch_utils", "Conv1D"):
        return TunedConv1D
    return TunedLinear if layer_class is torch.nn.Linear else None


def change_class(layer: torch.nn.Module, tuned_class: type[TunedModule]) -> None:
    """Convert `layer` in place, so that its hooks and all references to it remain valid."""
    layer.__class__ = tuned_class
    if isinstance(layer, _PackedModule):
        layer.packed = PackedWeights()
    if isinstance(layer, TunedWindowModule):
        layer.window = get_window(layer)
