"""One function of one built-in layer of a model, or a whole training step."""

import contextlib
import dataclasses
import functools
import itertools
import math
from collections.abc import Hashable, Iterator
from typing import Any, Self

from layerprof.base.errors import InputError
from layerprof.config.model import Model, load_model
from layerprof.config.sweep import Sweep
from layerprof.plan import peers
from layerprof.plan.problem import Problem, WorkloadSettings
from layerprof.store.columns import STEP
from layerprof.store.subject import Subject
from layerprof.worker.catalog import (
    CNN,
    PEER,
    Variant,
    VariantKey,
    build_model_request,
    describe_layers,
)

EXTENT_LIMITS = (1024, 512, 256, 128, 64, 32, 24, 16, 8)  # tried in turn to shrink a problem
# A limited extent keeps its remainder modulo this, so that remainder loops still run.
VECTOR_LENGTH = 8


@dataclasses.dataclass(frozen=True)
class LayerProblem(Problem):
    function: str
    model: Model = dataclasses.field(hash=False)
    layer: int | None  # None for a whole step
    batch: int
    dtype: str

    subject = Subject.KERNEL

    @classmethod
    def from_config(cls, config: Sweep, settings: WorkloadSettings) -> Iterator[Self]:
        model = config.model or load_model("mininet")
        layer_count = len(describe_layers(model, max(config.batch)))
        layers = select_layer_indices(config, layer_count) or range(layer_count)
        for batch, dtype, function in itertools.product(
            config.batch, config.dtype, config.function
        ):
            for layer in [None] if function == STEP else layers:
                yield cls(function, model, layer, batch, dtype)

    @classmethod
    def adjust_variants(
        cls, config: Sweep, variants: dict[VariantKey, Variant]
    ) -> dict[VariantKey, Variant]:
        """Add the peers, which run only if `impl` names them and no other variant has the name."""
        if config.module or config.impl == ["all"]:
            return variants
        names = {variant.name for variant in variants.values() if variant.kind == CNN}
        return variants | {v.key: v for v in peers.list_peer_variants() if v.name not in names}

    @property
    def layer_types(self) -> list[str]:
        layers = self.model.layers if self.layer is None else [self.model.layers[self.layer]]
        return [f"{layer.type}_layer_t" for layer in layers]

    def get_layer_settings(self) -> list[dict[str, Any]]:
        """Return the settings of the layers that run."""
        layers = self.model.get_layer_settings()
        return layers if self.layer is None else [layers[self.layer]]

    def build_request(self) -> dict[str, Any]:
        settings = {"function": self.function, "layer": self.layer, "dtype": self.dtype}
        model = build_model_request(self.model, self.batch)
        return {"kind": CNN, "settings": settings | {"model": model}}

    def get_columns(self) -> dict[str, Any]:
        layer_type = None if self.layer is None else self.layer_types[0]
        full_name = f"layer[{self.layer}]->{self.function} {layer_type}" if layer_type else STEP
        return {
            "dataset": self.model.name,
            "training_inputs_count": self.batch,
            "dtype": self.dtype,
            "full_name": full_name,
            "function": self.function,
            "layer": self.layer,
            "layer_type": layer_type,
        }

    def accepts_variant(self, variant: Variant) -> bool:
        is_available = variant.kind == CNN and variant.name != "reference"
        if variant.kind == PEER:
            is_available = self.function != STEP or variant.name in peers.LIBRARIES_WITH_STEP
        return (
            is_available
            and self.function in (STEP, variant.function)
            and variant.class_name in self.layer_types
        )

    def allows_impl(self, variant: Variant) -> bool:
        return variant.kind == PEER

    @property
    def family(self) -> Hashable:
        return (self.function, *self.layer_types)

    def shrink(self, max_work: int) -> "LayerProblem":
        return _shrink_problem(self, max_work)

    def __str__(self) -> str:
        return f"{self.get_columns()['full_name']}, batch = {self.batch}"


def select_layer_indices(config: Sweep, layer_count: int) -> list[int]:
    """Return the config's `layer`, or [] if it is "all". Raises InputError."""
    indices = [index for index in config.layer if index != "all"]
    if indices and max(indices) >= layer_count:
        raise InputError(
            f"layer = {max(indices)} is not valid; the choices are 0 to {layer_count - 1}, and all"
        )
    return indices


@functools.lru_cache(maxsize=256)
def _shrink_problem(problem: LayerProblem, max_work: int) -> LayerProblem:
    """Reduce the extents, and keep the layer types and their options."""
    original_model = _extract_model(problem)
    layer = None if problem.layer is None else 0
    smallest = problem
    for limit in EXTENT_LIMITS:
        batch = _limit_extent(problem.batch, limit)
        for model in _list_limited_models(original_model, limit):
            with contextlib.suppress(InputError):  # a window no longer fits the image
                layers = describe_layers(model, batch)
                smallest = dataclasses.replace(problem, model=model, batch=batch, layer=layer)
                if sum(info.flops + info.elements for info in layers) <= max_work:
                    return smallest
                break
    return smallest


def _extract_model(problem: LayerProblem) -> Model:
    """Return a model that has only the layers that `problem` runs."""
    model, layer = problem.model, problem.layer
    if layer is None:
        return model
    extents = model.input
    if layer > 0:
        _, *shape = describe_layers(model, problem.batch)[layer - 1].out_shape
        extents = [shape[1], shape[0], shape[2]] if len(shape) == 3 else shape
    return Model(input=extents, layers=[model.layers[layer]])


def _list_limited_models(model: Model, limit: int) -> list[Model]:
    """Return `model` with limited extents: first with a smaller image, then with the original."""
    layers: list[Any] = [
        {
            key: _limit_extent(value, limit) if key in ("filters", "outputs") else value
            for key, value in layer.items()
        }
        for layer in model.get_layer_settings()
    ]
    extents = [_limit_extent(extent, limit) for extent in model.input]
    input_shapes = [extents, [*model.input[:-1], extents[-1]]]
    if model.layers[0].type == "fc":
        input_shapes = [[_limit_extent(math.prod(model.input), limit)]]
    return [Model(input=shape, layers=layers, loss=model.loss) for shape in input_shapes]


def _limit_extent(extent: int, limit: int) -> int:
    return min(extent, limit + extent % VECTOR_LENGTH)
