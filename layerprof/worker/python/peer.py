"""Shared code of the peers: array views of the C++ tensors, and the order of a training step."""

import ctypes
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from layerprof.store.columns import STEP
from layerprof.worker.python.bound import BoundPart

Array = NDArray[Any]
Tensor = Any  # a tensor of the peer's library
Request = Mapping[str, Any]


class Operands:
    """The tensors of one layer. A peer uses their memory directly, in its preferred layout.

    For a timed call, the pseudorandom values are reinterpreted in that layout. For a checked call
    they are transposed, and `restore_layout` transposes them back.
    """

    def __init__(self, request: Request, layer: int, checked: bool) -> None:
        self.entry, self.backend = request["model"]["layers"][layer], request["backend"]
        self.sgd: dict[str, float] = request["sgd"]
        self._request, self._layer_index, self._checked = request, layer, checked
        self._transposed_views: list[tuple[Array, Array]] = []

    def has(self, name: str) -> bool:
        return f"{self._layer_index}.{name}" in self._request["tensors"]

    def __getitem__(self, name: str) -> Array:
        key = name if name == "targets" else f"{self._layer_index}.{name}"
        address, extents = self._request["tensors"][key]
        element_type = ctypes.c_float if self._request["dtype"] == "f32" else ctypes.c_double
        buffer = (element_type * math.prod(extents)).from_address(address)
        return np.ctypeslib.as_array(buffer).reshape(extents)

    def transpose_in_place(self, array: Array, axes: Sequence[int]) -> Array:
        """Return a contiguous array with the given order of `axes`, in the memory of `array`."""
        view = array.transpose(axes)
        dense = array.reshape(view.shape)
        if self._checked:
            dense[...] = view.copy()
            self._transposed_views.append((view, dense))
        return dense

    def restore_layout(self) -> None:
        """Undo the data movement of `transpose_in_place`."""
        for view, dense in self._transposed_views:
            view[...] = dense.copy()


class Layer:
    """One layer in a library's operators. It retains the state that backward calls need."""

    def __init__(self, operands: Operands) -> None:
        self.operands, self.entry = operands, operands.entry
        self.x, self.y, self.grads = map(self.get_tensor, ("in", "out", "grads_in"))
        self.may_overwrite = False  # whether activate may modify its input

    def get_tensor(self, name: str) -> Tensor:
        return self.operands[name]

    def to_numpy(self, tensor: Tensor) -> Array:
        """Return a copy of `tensor` in the layout of the C++ layers."""
        return np.array(tensor)

    def activate(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def calc_grads(self, grads: Tensor) -> Tensor:
        raise NotImplementedError

    def fix_weights(self, grads: Tensor) -> None:
        pass

    def backward(self, grads: Tensor) -> Tensor:
        """Run calc_grads and fix_weights. Subclasses override this to share work between them."""
        input_grads = self.calc_grads(grads)
        self.fix_weights(grads)
        return input_grads

    def get_extra_results(self, function: str) -> dict[str, Array]:
        """Return, by name, the tensors that `function` computes besides its return value."""
        return {}

    def bind_function(self, function: str) -> Callable[[], Tensor]:
        argument = self.x if function == "activate" else self.grads
        return functools.partial(getattr(self, function), argument)


class Peer(NamedTuple):
    """A library's implementation of the layer types."""

    layers: Mapping[str, type[Layer]]
    # Computes the loss's gradient from the loss's name, the last layer, its output and the targets.
    loss: Callable[[str, Layer, Tensor, Tensor], Tensor] | None = None

    def bind(self, request: Request) -> Callable[[], object]:
        """Return the call to time: one function of a layer, or a training step."""
        if request["function"] == STEP:
            return self._bind_step(request)
        return self._create_layer(request, request["layer"]).bind_function(request["function"])

    def bind_part(self, request: Request, index: int, function: str) -> BoundPart:
        """Return `function` of layer number `index`, bound for the result check."""
        layer = self._create_layer(request, index, checked=True)
        call = layer.bind_function(function)
        returned: list[Tensor] = []

        def store() -> None:
            results = layer.get_extra_results(function)
            if name := {"activate": "out", "calc_grads": "grads_out"}.get(function):
                results[name] = layer.to_numpy(returned[-1])
            layer.operands.restore_layout()
            for name, values in results.items():
                layer.operands[name][...] = values.reshape(layer.operands[name].shape)

        return BoundPart(lambda: returned.append(call()), store)

    def _create_layer(self, request: Request, index: int, checked: bool = False) -> Layer:
        operands = Operands(request, index, checked)
        return self.layers[operands.entry["type"]](operands)

    def _bind_step(self, request: Request) -> Callable[[], None]:
        """Bind a training step. Like model_t::train_step, it omits unused gradients."""
        model, loss = request["model"], self.loss
        assert loss
        layers = [self._create_layer(request, k) for k in range(len(model["layers"]))]
        for layer in layers[1:]:
            layer.may_overwrite = True
        inputs, targets = layers[0].x, layers[-1].get_tensor("targets")
        if model["loss"] == "cross_entropy" and layers[-1].entry["type"] == "softmax":
            layers = layers[:-1] or layers  # cross-entropy includes a softmax
        weighted_indices = [k for k, layer in enumerate(layers) if layer.operands.has("weights")]
        backward_layers = layers[weighted_indices[0] :] if weighted_indices else []

        def run_step() -> None:
            values = inputs
            for layer in layers:
                layer.x = values
                values = layer.y = layer.activate(values)
            grads = loss(model["loss"], layers[-1], values, targets)
            for layer in reversed(backward_layers[1:]):
                grads = layer.backward(grads)
            for layer in backward_layers[:1]:
                layer.fix_weights(grads)

        return run_step
