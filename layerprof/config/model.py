"""The schema of a network: a [model] table, or a file in configs/models."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, field_validator

from layerprof.base import limits
from layerprof.config.files import locate_config, read_toml
from layerprof.config.schema import Count, DirectoryName, Integer, Table, to_list, validate

Padding = Annotated[Integer, Field(ge=0, le=limits.TENSOR_EXTENT)]


class Conv(Table):
    """A convolutional layer."""

    type: Literal["conv"]
    filters: Count
    size: Count
    stride: Count = 1
    pad: Padding = 0
    bias: bool = True


class Pool(Table):
    """A pooling layer."""

    type: Literal["pool"]
    size: Count
    stride: Count | None = None  # defaults to `size`
    pad: Padding = 0
    mode: Literal["max", "average"] = "max"


class Fc(Table):
    """A fully connected layer."""

    type: Literal["fc"]
    outputs: Count
    activation: Literal["sigmoid", "none"] = "sigmoid"
    bias: bool = True


class Dropout(Table):
    """A dropout layer."""

    type: Literal["dropout"]
    rate: Annotated[float, Field(ge=0, lt=1)] = 0.5


class Plain(Table):
    """A layer without settings."""

    type: Literal["relu", "softmax"]


Layer = Annotated[Conv | Pool | Fc | Dropout | Plain, Field(discriminator="type")]


class Model(Table):
    """A sequential network. The C++ model checks that the layers' shapes are compatible."""

    name: DirectoryName = "custom"
    input: Annotated[list[Count], BeforeValidator(to_list)]
    layers: Annotated[list[Layer], Field(min_length=1, max_length=limits.LAYERS)]
    loss: Literal["squared_error", "cross_entropy"] = "squared_error"

    @field_validator("input")
    @classmethod
    def _check_input_rank(cls, extents: list[int]) -> list[int]:
        if len(extents) not in (1, 3):
            raise ValueError("it must be [x, y, z] or one length")
        return extents

    def get_input_shape(self, batch: int) -> tuple[int, ...]:
        """Return the input tensor's shape: (batch, y, x, z) or (batch, length)."""
        if len(self.input) == 1:
            return (batch, *self.input)
        x, y, z = self.input
        return (batch, y, x, z)

    def get_layer_settings(self) -> list[dict[str, Any]]:
        """Return each layer's settings, in the form that the C++ model takes."""
        return [layer.model_dump(exclude_none=True) for layer in self.layers]


def load_model(file_or_name: str | Path) -> Model:
    """Load a built-in model, a file with a model's keys, or a config with a `model` key."""
    path = locate_config(file_or_name, "models")
    table = read_toml(path)
    table = table.get("model", table)
    if isinstance(table, str):
        path = locate_config(table, "models")
        table = read_toml(path)
    return validate(Model, {"name": path.stem, **table} if isinstance(table, dict) else table, path)


# The `model` key of a config: a table, or what load_model takes.
ModelKey = Annotated[
    Model, BeforeValidator(lambda value: load_model(value) if isinstance(value, str) else value)
]
