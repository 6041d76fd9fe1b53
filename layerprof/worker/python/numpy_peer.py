"""The layers in idiomatic NumPy. Their matrix products run in the BLAS."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from layerprof.worker.python.peer import Array, Layer, Operands, Peer


def flatten_samples(array: Array) -> Array:
    return array.reshape(len(array), -1)


class Weighted(Layer):
    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.weights = operands["weights"]
        self.biases = operands["biases"] if operands.has("biases") else None
        self.trainable = [(self.weights, operands["weight_velocity"])]
        if self.biases is not None:
            self.trainable.append((self.biases, operands["bias_velocity"]))

    def add_biases(self, sums: Array) -> Array:
        if self.biases is not None:
            sums += self.biases
        return sums

    def update(self, weight_grads: Array, sum_grads: Array) -> None:
        sgd, steps = self.operands.sgd, [weight_grads]
        if self.biases is not None:
            steps.append(sum_grads.reshape(-1, len(self.biases)).sum(0))
        for (parameter, velocity), step in zip(self.trainable, steps, strict=True):
            velocity *= sgd["momentum"]
            velocity += step
            velocity += np.multiply(parameter, sgd["weight_decay"], out=step)
            parameter -= np.multiply(velocity, sgd["lr"], out=step)


class Fc(Weighted):
    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.has_sigmoid = self.entry["activation"] == "sigmoid"

    def activate(self, x: Array) -> Array:
        y = self.add_biases(flatten_samples(x).dot(self.weights.T))
        return 1 / (1 + np.exp(-y)) if self.has_sigmoid else y

    def set_act_grad(self, grads: Array) -> None:
        self.act_grad: Array = self.y * (1 - self.y) * grads if self.has_sigmoid else grads

    def calc_grads(self, grads: Array) -> Array:
        self.set_act_grad(grads)
        return self.act_grad @ self.weights

    def fix_weights(self, grads: Array) -> None:
        self.set_act_grad(grads)
        self.update(self.act_grad.T.dot(flatten_samples(self.x)), self.act_grad)

    def get_extra_results(self, function: str) -> dict[str, Array]:
        return {} if function == "activate" else {"act_grad": self.act_grad}


class Conv(Weighted):
    """NumPy has no 2-D convolution, so this copies the windows into one matrix product."""

    def __init__(self, operands: Operands) -> None:
        super().__init__(operands)
        self.size, self.stride, self.pad = (self.entry[key] for key in ("size", "stride", "pad"))

    def pad_images(self, x: Array) -> Array:
        return np.pad(x, [(0, 0), *[(self.pad, self.pad)] * 2, (0, 0)]) if self.pad else x

    def view_windows(self, padded: Array) -> Array:
        """Return a view of the windows, with the shape (batch, y, x, ky, kx, z)."""
        all_windows = sliding_window_view(padded, (self.size,) * 2, (1, 2), writeable=True)
        return np.moveaxis(all_windows[:, :: self.stride, :: self.stride], 3, -1)

    def activate(self, x: Array) -> Array:
        return self.add_biases(np.tensordot(self.view_windows(self.pad_images(x)), self.weights, 3))

    def calc_grads(self, grads: Array) -> Array:
        sums = self.pad_images(np.zeros_like(self.x))
        windows = self.view_windows(sums)
        for ky, kx in np.ndindex(self.size, self.size):
            windows[:, :, :, ky, kx] += np.tensordot(grads, self.weights[ky, kx], (3, 1))
        _, height, width, _ = self.x.shape
        return sums[:, self.pad : self.pad + height, self.pad : self.pad + width]

    def fix_weights(self, grads: Array) -> None:
        pixels = [0, 1, 2]
        self.update(
            np.tensordot(self.view_windows(self.pad_images(self.x)), grads, (pixels, pixels)), grads
        )


class Relu(Layer):
    def activate(self, x: Array) -> Array:
        return np.maximum(x, 0)

    def calc_grads(self, grads: Array) -> Array:
        input_grads: Array = grads * (self.x > 0)
        return input_grads


class Softmax(Layer):
    def activate(self, x: Array) -> Array:
        y: Array = np.exp(flatten_samples(x) - flatten_samples(x).max(1, keepdims=True))
        y /= y.sum(1, keepdims=True)
        return y

    def calc_grads(self, grads: Array) -> Array:
        y = flatten_samples(self.y)
        input_grads: Array = y * (
            flatten_samples(grads) - np.einsum("bi,bi->b", y, flatten_samples(grads))[:, None]
        )
        return input_grads


PEER = Peer({"conv": Conv, "fc": Fc, "relu": Relu, "softmax": Softmax})
