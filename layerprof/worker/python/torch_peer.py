"""Each layer's functions as the low-level PyTorch operators that eager mode would call.

plan/peers.py lists the layouts and back ends.
"""

import numpy as np
import torch

from layerprof.worker.python.peer import Array, Layer, Operands, Peer, Tensor
from layerprof.worker.python.torch_layer import apply_fused_sgd

aten = torch.ops.aten
REDUCTION_MEAN = 1  # ATen's enum value for reduction="mean"


class TorchLayer(Layer):
    def __init__(self, operands: Operands) -> None:
        self.channels_first = "channels first" in operands.backend
        super().__init__(operands)

    def get_tensor(self, name: str) -> Tensor:
        array = self.operands[name]
        return self.to_image_tensor(array) if array.ndim == 4 else torch.from_numpy(array)

    def to_image_tensor(self, array: Array) -> Tensor:
        if self.channels_first:
            return torch.from_numpy(self.operands.transpose_in_place(array, (0, 3, 1, 2)))
        return torch.from_numpy(array).permute(0, 3, 1, 2)

    def to_numpy(self, tensor: Tensor) -> Array:
        return np.array((tensor.permute(0, 2, 3, 1) if tensor.ndim == 4 else tensor).numpy())

    def flatten_samples(self, tensor: Tensor) -> Tensor:
        """Return one row per sample, in memory order so that no copy is made."""
        if tensor.ndim == 2:
            return tensor
        return (tensor if self.channels_first else tensor.permute(0, 2, 3, 1)).flatten(1)

    def unflatten_like(self, rows: Tensor, tensor: Tensor) -> Tensor:
        if tensor.ndim == 2:
            return rows
        if self.channels_first:
            return rows.view(tensor.shape)
        return rows.view(tensor.permute(0, 2, 3, 1).shape).permute(0, 3, 1, 2)


class Weighted(TorchLayer):
    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.weights = self.get_weight_tensor("weights")
        self.parameters = [self.weights]
        self.velocities = [self.get_weight_tensor("weight_velocity")]
        self.biases = self.get_tensor("biases") if operands.has("biases") else None
        if operands.has("biases"):
            self.parameters.append(self.biases)
            self.velocities.append(self.get_tensor("bias_velocity"))

    def get_weight_tensor(self, name: str) -> Tensor:
        raise NotImplementedError

    def update(self, *grads: Tensor) -> None:
        apply_fused_sgd(
            self.parameters, grads[: len(self.parameters)], self.velocities, **self.operands.sgd
        )


class Fc(Weighted):
    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.has_sigmoid = self.entry["activation"] == "sigmoid"
        self.uses_blas = "BLAS" in operands.backend
        self.transposed_weights = self.weights.T

    def get_weight_tensor(self, name: str) -> Tensor:
        array = self.operands[name]
        if self.x.ndim == 2:
            return torch.from_numpy(array)
        return self.flatten_samples(
            self.to_image_tensor(array.reshape(-1, *self.operands["in"].shape[1:]))
        )

    def activate(self, x: Tensor) -> Tensor:
        if self.uses_blas:
            y = torch.nn.functional.linear(self.flatten_samples(x), self.weights, self.biases)
            return y.sigmoid_() if self.has_sigmoid else y
        activation = "sigmoid" if self.has_sigmoid else "none"
        return self.multiply_with_onednn(
            self.flatten_samples(x), self.weights, self.biases, activation
        )

    def multiply_with_onednn(
        self, a: Tensor, b: Tensor, bias: Tensor = None, activation: str = "none"
    ) -> Tensor:
        """Return activation(a @ b.T + bias)."""
        return torch.ops.mkldnn._linear_pointwise.default(a, b, bias, activation, [], "")

    def calc_grads(self, grads: Tensor) -> Tensor:
        self.set_act_grad(grads)
        if self.uses_blas:
            return self.unflatten_like(torch.mm(self.act_grad, self.weights), self.x)
        return self.unflatten_like(
            self.multiply_with_onednn(self.act_grad, self.transposed_weights), self.x
        )

    def fix_weights(self, grads: Tensor) -> None:
        self.set_act_grad(grads)
        self.update_parameters()

    def backward(self, grads: Tensor) -> Tensor:
        input_grads = self.calc_grads(grads)
        self.update_parameters()
        return input_grads

    def set_act_grad(self, grads: Tensor) -> None:
        self.act_grad = aten.sigmoid_backward.default(grads, self.y) if self.has_sigmoid else grads

    def update_parameters(self) -> None:
        g, x = self.act_grad, self.flatten_samples(self.x)
        gradient = torch.mm(g.T, x) if self.uses_blas else self.multiply_with_onednn(g.T, x.T)
        self.update(gradient, None if self.biases is None else g.sum(0))

    def get_extra_results(self, function: str) -> dict[str, Array]:
        return {} if function == "activate" else {"act_grad": self.to_numpy(self.act_grad)}


class Conv(Weighted):
    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        torch.backends.mkldnn.enabled = self.uses_onednn = "oneDNN" in operands.backend
        self.stride, self.pad = [self.entry["stride"]] * 2, [self.entry["pad"]] * 2
        self.window = (self.stride, self.pad, [1, 1], False, [0, 0], 1)
        self.layout = torch.contiguous_format if self.channels_first else torch.channels_last

    def get_weight_tensor(self, name: str) -> Tensor:
        array = self.operands[name]
        if self.channels_first:
            return torch.from_numpy(self.operands.transpose_in_place(array, (3, 2, 0, 1)))
        filters_first = self.operands.transpose_in_place(array, (3, 0, 1, 2))
        return torch.from_numpy(filters_first).permute(0, 3, 1, 2)

    def activate(self, x: Tensor) -> Tensor:
        if self.uses_onednn:  # torch.convolution bypasses oneDNN for some small shapes
            window = self.pad, self.stride, [1, 1], 1
            return torch.mkldnn_convolution(x, self.weights, self.biases, *window)
        return torch.convolution(x, self.weights, self.biases, *self.window)

    def run_backward(self, grads: Tensor, needs_input_grads: bool, updates_weights: bool) -> Tensor:
        updates_biases = updates_weights and self.biases is not None
        output_mask = (needs_input_grads, updates_weights, updates_biases)
        input_grads, weight_grads, bias_grads = aten.convolution_backward.default(
            grads, self.x, self.weights, self.weights.shape[:1], *self.window, output_mask
        )
        if updates_weights:
            self.update(weight_grads.contiguous(memory_format=self.layout), bias_grads)
        return input_grads

    def calc_grads(self, grads: Tensor) -> Tensor:
        return self.run_backward(grads, needs_input_grads=True, updates_weights=False)

    def fix_weights(self, grads: Tensor) -> None:
        self.run_backward(grads, needs_input_grads=False, updates_weights=True)

    def backward(self, grads: Tensor) -> Tensor:
        return self.run_backward(grads, needs_input_grads=True, updates_weights=True)


class Pool(TorchLayer):
    """PyTorch indexes a maximum by its pixel in the image; `winners` by its tap in the window."""

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.size, pad = self.entry["size"], self.entry["pad"]
        stride = self.entry.get("stride", self.size)
        self.window = ([self.size] * 2, [stride] * 2, [pad] * 2)
        self.is_average = self.entry["mode"] == "average"
        if not self.is_average:
            _, _, height, width = self.y.shape
            self.top = (torch.arange(height) * stride - pad)[:, None]
            self.left, self.width = torch.arange(width) * stride - pad, self.x.shape[3]
            taps = torch.from_numpy(operands["winners"]).permute(0, 3, 1, 2).long()
            pixels = (self.top + taps // self.size) * self.width + self.left + taps % self.size
            self.pixels = torch.empty_like(self.y, dtype=torch.long).copy_(pixels)

    def activate(self, x: Tensor) -> Tensor:
        if self.is_average:
            return aten.avg_pool2d.default(x, *self.window)
        y, self.pixels = aten.max_pool2d_with_indices.default(x, *self.window)
        return y

    def calc_grads(self, grads: Tensor) -> Tensor:
        if self.is_average:
            return aten.avg_pool2d_backward.default(grads, self.x, *self.window, False, True, None)
        dilation, ceil_mode = [1, 1], False
        return aten.max_pool2d_with_indices_backward.default(
            grads, self.x, *self.window, dilation, ceil_mode, self.pixels
        )

    def get_extra_results(self, function: str) -> dict[str, Array]:
        if self.is_average or function != "activate":
            return {}
        tap_y, tap_x = self.pixels // self.width - self.top, self.pixels % self.width - self.left
        return {"winners": self.to_numpy(tap_y * self.size + tap_x)}


class Relu(TorchLayer):
    def activate(self, x: Tensor) -> Tensor:
        return x.relu_() if self.may_overwrite else x.relu()

    def calc_grads(self, grads: Tensor) -> Tensor:
        return aten.threshold_backward.default(grads, self.x, 0)


class Softmax(TorchLayer):
    def activate(self, x: Tensor) -> Tensor:
        return self.unflatten_like(self.flatten_samples(x).softmax(1), x)

    def calc_grads(self, grads: Tensor) -> Tensor:
        rows = torch._softmax_backward_data(
            self.flatten_samples(grads), self.flatten_samples(self.y), 1, grads.dtype
        )
        return self.unflatten_like(rows, grads)


class Dropout(TorchLayer):
    """The operators of torch.dropout on a CPU, which does not itself return its mask."""

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.mask, self.keep_probability = self.get_tensor("mask"), 1 - self.entry["rate"]

    def activate(self, x: Tensor) -> Tensor:
        self.mask = (
            torch.empty_like(x).bernoulli_(self.keep_probability).div_(self.keep_probability)
        )
        return x * self.mask

    def calc_grads(self, grads: Tensor) -> Tensor:
        return grads * self.mask


def compute_loss_gradient(loss: str, last: Layer, values: Tensor, targets: Tensor) -> Tensor:
    assert isinstance(last, TorchLayer)
    if loss == "squared_error":
        one = torch.ones_like(aten.mse_loss.default(values, targets))
        return aten.mse_loss_backward.default(one, values, targets, REDUCTION_MEAN)
    log_probs = last.flatten_samples(values).log_softmax(1)
    log_prob_grads = last.flatten_samples(targets) / -len(values)
    (log_probs * log_prob_grads).sum()  # the loss value, which is part of the timed work
    grads = torch._log_softmax_backward_data(log_prob_grads, log_probs, 1, log_probs.dtype)
    return last.unflatten_like(grads, values)


PEER = Peer(
    {"conv": Conv, "fc": Fc, "pool": Pool, "relu": Relu, "softmax": Softmax, "dropout": Dropout},
    compute_loss_gradient,
)
