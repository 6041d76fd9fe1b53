"""A PyTorch model in a config: the calls that were recorded in one forward pass."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from layerprof.config.model import Model
from layerprof.config.pickled import Pickled

BACKWARD = "backward"  # calc_grads and fix_weights in one call
TRAINING_PASS = "activate+backward"  # of a whole model


class Work(NamedTuple):
    """The floating-point operations and memory traffic of one call."""

    flops: float | None
    bytes: float


class BuiltinLayer(NamedTuple):
    """The built-in layer that is equivalent to a PyTorch layer."""

    model: Model  # contains only that layer
    batch: int


@dataclass(frozen=True)
class TorchLayer:
    """One distinct call of a module."""

    names: tuple[str, ...]  # one for each identical call in a forward pass
    type: str
    shapes: str
    dtype: str
    call: Pickled
    memory: float = field(compare=False)
    functions: Mapping[str, Work] = field(compare=False)
    builtin_layer: BuiltinLayer | None = field(compare=False)

    def to_dict(self) -> dict[str, Any]:
        """Return the description that run.json stores."""
        return {
            "names": list(self.names),
            "type": self.type,
            "shapes": self.shapes,
            "functions": list(self.functions),
            "digest": self.call.digest,
        }


@dataclass(frozen=True)
class TorchModel:
    """A captured model and its distinct layers."""

    root: TorchLayer  # the call of the entire model
    layers: tuple[TorchLayer, ...]  # to time alone; empty if they are measured in the real pass
    batch: int
    omitted_calls: tuple[str, ...]  # calls that compute something but belong to no layer
    module_state: str  # from pickled.hash_module_state

    @classmethod
    def validate(cls, value: object) -> Self:
        """Return `value`, or raise ValueError unless it is a TorchModel."""
        if not isinstance(value, cls):
            raise ValueError("it must be created by layerprof.run(model=..., example=...)")
        return value

    def to_dict(self) -> dict[str, Any]:
        """Return the description that run.json stores."""
        return {
            "whole": self.root.to_dict(),
            "layers": [layer.to_dict() for layer in self.layers],
            "left_out": list(self.omitted_calls),
            "modules": self.module_state,
        }
