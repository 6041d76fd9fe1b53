"""The output of `layerprof describe`."""

from collections.abc import Sequence

from layerprof.base import formatting as fmt
from layerprof.base.errors import make_choice_error
from layerprof.base.units import format_bytes, format_quantity
from layerprof.config.model import Model
from layerprof.worker.catalog import describe_layers, get_builtin_catalog

ELEMENT_BYTES = {"f64": 8, "f32": 4}
FUNCTIONS = ("activate", "calc_grads", "fix_weights")


def describe_model(model: Model, batch: int, dtype: str) -> str:
    """Return tables of the layers of `model` and of their built-in variants."""
    if dtype not in ELEMENT_BYTES:
        raise make_choice_error("dtype", dtype, ELEMENT_BYTES)
    layers, element_bytes = describe_layers(model, batch), ELEMENT_BYTES[dtype]
    rows = [("layer", "type", "settings", "output", "weights", "memory", "forward FLOP")]
    for number, (layer, spec) in enumerate(zip(layers, model.layers, strict=True)):
        settings = spec.model_dump(exclude_defaults=True, exclude={"type"})
        rows.append(
            (
                str(number),
                layer.type,
                " ".join(f"{key}={str(value).lower()}" for key, value in settings.items()),
                _format_shape(layer.out_shape),
                format_bytes(layer.weights * element_bytes) if layer.weights else "",
                format_bytes(layer.elements * element_bytes),
                format_quantity(layer.flops) if layer.flops else "",
            )
        )
    weight_count = sum(layer.weights for layer in layers)
    variants = [
        (layer_type, function, _format_variants(layer_type, function))
        for layer_type in dict.fromkeys(layer.type for layer in layers)
        for function in FUNCTIONS
    ]
    input_shape = _format_shape(model.get_input_shape(batch))
    weight_size = format_bytes(weight_count * element_bytes)
    return "\n\n".join(
        [
            f"{model.name}: input {input_shape}, batch {batch}, {dtype}, {model.loss} loss, "
            f"{weight_count:,} weights ({weight_size})",
            fmt.format_table(rows),
            "Shapes are x×y×z. Memory is that of all of a layer's tensors.",
            fmt.format_table([("type", "function", "variants (and their parameters)"), *variants]),
        ]
    )


def _format_shape(extents: Sequence[int]) -> str:
    item_extents = extents[1:] if len(extents) < 4 else (extents[2], extents[1], extents[3])
    return "×".join(map(str, item_extents))


def _format_variants(layer_type: str, function: str) -> str:
    return ", ".join(
        variant.name + (f" ({', '.join(variant.params)})" if variant.params else "")
        for variant in get_builtin_catalog().variants
        if variant.key[:2] == (layer_type, function) and variant.name != "reference"
    )
