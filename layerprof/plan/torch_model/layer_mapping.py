"""Maps a call of a PyTorch function to the equivalent built-in layer.

Each `_map_NAME` has the parameters of the PyTorch function NAME. It returns None unless the
built-in layer computes exactly the same result.
"""

import math
from collections.abc import Callable
from typing import Any

from layerprof.config.model import Model
from layerprof.config.torch_model import BuiltinLayer
from layerprof.plan.torch_model.recorder import Operation, Shape


def map_to_builtin_layer(operation: Operation) -> BuiltinLayer | None:
    """Return the built-in layer that is equivalent to `operation`, or None if there is none."""
    try:
        mapper = _MAPPERS.get(operation.name)
        return mapper(*operation.args, **operation.kwargs) if mapper else None
    except (TypeError, ValueError):  # unsupported arguments or sizes
        return None


def _map_conv2d(
    input: Shape,
    weight: Shape,
    bias: Shape | None = None,
    stride: Any = 1,
    padding: Any = 0,
    dilation: Any = 1,
    groups: int = 1,
) -> BuiltinLayer | None:
    size = _get_side(weight.extents[2:])
    if groups != 1 or _get_side(dilation) != 1 or (padding == "same" and size % 2 == 0):
        return None
    pad = (
        {"same": size // 2, "valid": 0}[padding] if isinstance(padding, str) else _get_side(padding)
    )
    window = {"size": size, "stride": _get_side(stride), "pad": pad}
    return _build_image_layer(
        input, type="conv", filters=weight.extents[0], bias=bool(bias), **window
    )


def _map_linear(input: Shape, weight: Shape, bias: Shape | None = None) -> BuiltinLayer:
    outputs, _ = weight.extents
    return _build_row_layer(input, type="fc", outputs=outputs, activation="none", bias=bool(bias))


def _map_addmm(bias: Shape, input: Shape, weight: Shape) -> BuiltinLayer | None:
    transposed = weight._replace(extents=weight.extents[::-1])
    return _map_linear(input, transposed, bias) if bias.extents == weight.extents[1:] else None


def _map_max_pool2d(
    input: Shape,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> BuiltinLayer | None:
    if ceil_mode or return_indices or _get_side(dilation) != 1:
        return None
    return _build_pool(input, "max", kernel_size, stride, padding)


def _map_avg_pool2d(
    input: Shape,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> BuiltinLayer | None:
    if ceil_mode or divisor_override or (_get_side(padding) and not count_include_pad):
        return None
    return _build_pool(input, "average", kernel_size, stride, padding)


def _map_adaptive_avg_pool2d(input: Shape, output_size: Any) -> BuiltinLayer | None:
    size, remainder = divmod(_get_side(input.extents[2:]), _get_side(output_size))
    return None if remainder else _build_pool(input, "average", size, size, 0)


def _map_relu(input: Shape, inplace: bool = False) -> BuiltinLayer:
    batch, *sample = input.extents
    return _build_row_layer(input._replace(extents=(batch, math.prod(sample))), type="relu")


def _map_softmax(
    input: Shape, dim: int, _stacklevel: int = 3, dtype: object = None
) -> BuiltinLayer | None:
    is_last = dim in (-1, len(input.extents) - 1)
    return (
        _build_row_layer(input, type="softmax")
        if is_last and dtype in (None, input.dtype)
        else None
    )


def _map_dropout(
    input: Shape, p: float = 0.5, training: bool = True, inplace: bool = False
) -> BuiltinLayer:
    return _build_row_layer(input, type="dropout", rate=p)


_MAPPERS: dict[str, Callable[..., BuiltinLayer | None]] = {
    "conv2d": _map_conv2d,
    "linear": _map_linear,
    "addmm": _map_addmm,
    "max_pool2d": _map_max_pool2d,
    "avg_pool2d": _map_avg_pool2d,
    "adaptive_avg_pool2d": _map_adaptive_avg_pool2d,
    "relu": _map_relu,
    "softmax": _map_softmax,
    "dropout": _map_dropout,
}


def _build_pool(input: Shape, mode: str, size: Any, stride: Any, pad: Any) -> BuiltinLayer:
    window = {"size": _get_side(size), "stride": _get_side(stride or size), "pad": _get_side(pad)}
    return _build_image_layer(input, type="pool", mode=mode, **window)


def _get_side(extents: Any) -> int:
    """Return the side length of a square window. Raises ValueError if it is not square."""
    (side,) = {extents} if isinstance(extents, int) else set(extents)
    return int(side)


def _build_image_layer(input: Shape, **layer: Any) -> BuiltinLayer:
    batch, z, y, x = input.extents
    return BuiltinLayer(Model.model_validate({"input": [x, y, z], "layers": [layer]}), batch)


def _build_row_layer(input: Shape, **layer: Any) -> BuiltinLayer:
    *rows, length = input.extents
    if not math.prod(rows):
        raise ValueError(f"an input of shape {input.extents} has no rows")
    return BuiltinLayer(
        Model.model_validate({"input": [length], "layers": [layer]}), math.prod(rows)
    )
