"""One function of one layer of a PyTorch model, or of the whole model."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from layerprof.base.errors import InputError
from layerprof.base.formatting import format_list
from layerprof.base.sequences import group_by
from layerprof.config.sweep import Sweep
from layerprof.config.torch_model import BACKWARD, TorchLayer, TorchModel
from layerprof.plan.problem import Problem, Size, WorkloadSettings
from layerprof.plan.python_variant import PythonVariant
from layerprof.plan.subjects.layer import LayerProblem, select_layer_indices
from layerprof.plan.torch_model.user_kernel import LayerKernel, match_workloads
from layerprof.store.subject import Subject
from layerprof.worker import python
from layerprof.worker.catalog import CNN, PYTHON_CALL, Variant, VariantKey


@dataclass(frozen=True)
class TorchModelVariant(PythonVariant):
    """Each layer as the model defines it."""


@dataclass(frozen=True)
class TorchLayerProblem(Problem):
    name: str
    batch: int
    layer_index: int | None  # None for the whole model
    layer: TorchLayer
    function: str
    kernel: LayerKernel | None = None  # a user's workload, which takes the built-in layer's place

    subject = Subject.TORCH
    reports_missing_variants = False

    @classmethod
    def from_config(cls, config: Sweep, settings: WorkloadSettings) -> Iterator[Self]:
        if not (model := config.module):
            return
        layers: dict[int | None, TorchLayer] = {None: model.root, **dict(enumerate(model.layers))}
        functions = {*config.function, *([BACKWARD] if config.function != ["activate"] else [])}
        kernels = match_workloads(config, model.layers, settings)
        if kernels and "layer" not in config.model_fields_set:  # the others would take minutes
            layers = {index: layers[index] for index in (None, *(index for index, _ in kernels))}
        problems = [
            cls(
                config.name,
                model.batch,
                index,
                layers[index],
                function,
                kernels.get((index, function)),
            )
            for index in select_layer_indices(config, len(model.layers)) or layers
            for function in layers[index].functions
            if function in functions
        ]
        if not problems:
            raise InputError(
                f"no gradient passes through these layers, so none has {config.function}"
            )
        yield from problems

    @classmethod
    def adjust_variants(
        cls, config: Sweep, variants: dict[VariantKey, Variant]
    ) -> dict[VariantKey, Variant]:
        """Add the model's layers. "all" omits the teaching variants, which would take minutes."""
        if not config.module:
            return variants
        cls._require_kernels_used(config, list(variants.values()))
        model_variant = _build_model_variant(config.module)
        return {model_variant.key: model_variant} | {
            key: variant
            for key, variant in variants.items()
            if variant.name != model_variant.name
            and (config.impl != ["all"] or not variant.is_builtin or variant.name == "tuned")
        }

    @classmethod
    def _require_kernels_used(cls, config: Sweep, variants: list[Variant]) -> None:
        """Raise InputError if a workload or a file in `config.kernels` would never run."""
        assert config.module
        file_names = {file.name for file in config.kernels}
        user_variants = [v for v in variants if any(b.source.name in file_names for b in v.builds)]
        if not user_variants:
            return
        workloads = {variant.kind: list[str]() for variant in user_variants}
        problems = list(cls.from_config(config.model_copy(update={"layer": ["all"]}), workloads))
        groups = group_by(user_variants, lambda variant: (variant.file, variant.kind))

        def is_used(group: list[Variant], candidates: list[Self]) -> bool:
            return any(problem.accepts_variant(v) for problem in candidates for v in group)

        for (file, kind), group in groups.items():
            if not is_used(group, problems):
                names = format_list(f"{v.class_name} {v.function}" for v in group)
                subject = f"variants of {names}" if kind == CNN else f"workload {kind!r}"
                raise InputError(
                    f"{file.name}: no layer of the model matches its {subject}. A workload "
                    "computes activate for the layers whose type or name it has; the types are "
                    f"{format_list((layer.type for layer in config.module.layers), 40)}"
                )
        selected = list(cls.from_config(config, workloads))
        if not is_used(user_variants, selected):
            raise InputError(f"layer = {config.layer} selects no layer that the kernels match")
        is_complete = all(is_used(group, selected) for group in groups.values())
        if "layer" not in config.model_fields_set and not is_complete:
            raise InputError(
                'kernels has both workloads and variants of built-in layers; set layer = "all", '
                "or select the layers to time"
            )

    @property
    def builtin_problem(self) -> LayerProblem | None:
        """The same computation by a built-in layer, if one is equivalent."""
        if self.kernel or not (builtin := self.layer.builtin_layer):
            return None
        return LayerProblem(self.function, builtin.model, 0, builtin.batch, self.layer.dtype)

    def build_request(self) -> dict[str, Any]:
        if self.kernel:
            return self.kernel.request
        builtin = self.builtin_problem
        return builtin.build_request() if builtin else self.build_python_request()

    def build_python_request(self) -> dict[str, Any]:
        """Return the workload that runs the model's own layer."""
        settings = {"bytes": self.layer.functions[self.function].bytes}
        return {"kind": PYTHON_CALL, "settings": settings}

    def get_size(self) -> Size | None:
        flops = self.layer.functions[self.function].flops
        return None if self.builtin_problem or self.kernel else Size(self.layer.memory, flops, None)

    def get_columns(self) -> dict[str, Any]:
        name = self.layer.names[0] or self.name
        return {
            "dataset": self.name,
            "training_inputs_count": self.batch,
            "dtype": self.layer.dtype,
            "full_name": f"{name}->{self.function} {self.layer.type}",
            "function": self.function,
            "layer": self.layer_index,
            "layer_type": self.layer.type,
        }

    def accepts_variant(self, variant: Variant) -> bool:
        if variant.kind in (PYTHON_CALL, self.kernel and self.kernel.workload):
            return True
        builtin = self.builtin_problem
        return bool(builtin and builtin.accepts_variant(variant))

    @property
    def family(self) -> Hashable:
        if self.kernel:
            return self.kernel.workload
        return self.builtin_problem and self.builtin_problem.family

    def shrink(self, max_work: int) -> Problem | None:
        return self.builtin_problem and self.builtin_problem.shrink(max_work)

    def __str__(self) -> str:
        return str(self.get_columns()["full_name"])


def _build_model_variant(model: TorchModel) -> TorchModelVariant:
    modules = {name for layer in (model.root, *model.layers) for name in layer.call.modules}
    return TorchModelVariant(
        kind=PYTHON_CALL,
        class_name="",
        function="",
        name="torch",
        params=(),
        file=Path(python.__file__).with_name("torch_layer.py"),
        modules=tuple(sorted(modules)),
    )
