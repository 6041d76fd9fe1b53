"""Single layers.

In each constructor, `inputs` is the shape of one sample: a length, or (y, x, z). `options` are the
keyword arguments in `layerprof.nn.options.OptionKeywords`.
"""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, Literal, TypeAlias, Unpack

from numpy.typing import ArrayLike
from pydantic import BeforeValidator, Field

from layerprof import _core
from layerprof.config import model as config
from layerprof.config.schema import Count, Table, to_list, validate
from layerprof.nn.network import Array, Network, validate_array
from layerprof.nn.options import OptionKeywords

Shape: TypeAlias = int | Sequence[int]

# Layers without a seed get distinct weights, which are reproducible between runs of a program.
_seeds = itertools.count()


class _SampleShape(Table):
    inputs: Annotated[list[Count], BeforeValidator(to_list), Field(min_length=1, max_length=3)]


class Layer(Network, _core.Layer):
    """The base class of all layers.

    `activate` runs the forward pass. `calc_grads` and `fix_weights` then operate on the same batch.
    """

    def __init__(
        self, inputs: Shape, schema: type[Table], keywords: OptionKeywords, **settings: Any
    ) -> None:
        shape = validate(_SampleShape, {"inputs": inputs}).inputs
        validated = validate(schema, settings).model_dump(exclude_none=True)
        seeded_keywords = keywords if "seed" in keywords else {**keywords, "seed": next(_seeds)}
        super().__init__(shape, [validated], "squared_error", seeded_keywords)

    def activate(self, inputs: ArrayLike, out: Array | None = None) -> Array:
        """Return the outputs for a batch. The caller may then reuse both arrays."""
        if self._checked_batches is not None:
            self._check_user_variants(inputs)
        return _core.Layer.activate(self, inputs, out)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"training": self.training}

    def __repr__(self) -> str:
        shapes = f"{self.input_shape} -> {self.output_shape}"
        return f"<{type(self).__name__} {shapes}, {self.dtype}, {self.impl}>"


class _TrainableTensor:
    """A descriptor for a view of a layer's tensor. Assignment copies the values into the tensor."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, layer: Layer, owner: type) -> Array:
        if layer is None:
            return self
        view = layer._get_trainable_tensors().get(f"0.{self._name}")
        if view is None:
            raise AttributeError(f"a layer with bias=False has no {self._name}")
        return view

    def __set__(self, layer: Layer, values: ArrayLike) -> None:
        view = self.__get__(layer, type(layer))
        view[...] = validate_array(self._name, values, view)


class _Weighted(Layer):
    weights = _TrainableTensor()
    biases = _TrainableTensor()
    weight_velocity = _TrainableTensor()
    bias_velocity = _TrainableTensor()


class Fc(_Weighted):
    """A fully connected layer. `weights` has the shape (outputs, inputs)."""

    def __init__(
        self,
        inputs: Shape,
        outputs: int,
        *,
        activation: Literal["sigmoid", "none"] = "sigmoid",
        bias: bool = True,
        **options: Unpack[OptionKeywords],
    ) -> None:
        super().__init__(
            inputs, config.Fc, options, type="fc", outputs=outputs, activation=activation, bias=bias
        )


class Conv(_Weighted):
    """A 2-D convolution. `weights` has the shape (size, size, input channels, filters)."""

    def __init__(
        self,
        inputs: Shape,
        filters: int,
        size: int,
        *,
        stride: int = 1,
        pad: int = 0,
        bias: bool = True,
        **options: Unpack[OptionKeywords],
    ) -> None:
        window = {"size": size, "stride": stride, "pad": pad}
        super().__init__(
            inputs, config.Conv, options, type="conv", filters=filters, bias=bias, **window
        )


class Pool(Layer):
    """Max or average pooling over `size` x `size` windows. `stride` defaults to `size`."""

    def __init__(
        self,
        inputs: Shape,
        size: int,
        *,
        stride: int | None = None,
        pad: int = 0,
        mode: Literal["max", "average"] = "max",
        **options: Unpack[OptionKeywords],
    ) -> None:
        super().__init__(
            inputs, config.Pool, options, type="pool", size=size, stride=stride, pad=pad, mode=mode
        )


class Relu(Layer):
    """The rectified linear unit, max(x, 0)."""

    def __init__(self, inputs: Shape, **options: Unpack[OptionKeywords]) -> None:
        super().__init__(inputs, config.Plain, options, type="relu")


class Softmax(Layer):
    """Softmax over all values of each sample."""

    def __init__(self, inputs: Shape, **options: Unpack[OptionKeywords]) -> None:
        super().__init__(inputs, config.Plain, options, type="softmax")


class Dropout(Layer):
    """Zeroes each value with probability `rate`, and scales the others by 1 / (1 - rate).

    Each call of `activate` generates a new mask. Set `training` to False to disable it.
    """

    def __init__(self, inputs: Shape, rate: float = 0.5, **options: Unpack[OptionKeywords]) -> None:
        super().__init__(inputs, config.Dropout, options, type="dropout", rate=rate)
