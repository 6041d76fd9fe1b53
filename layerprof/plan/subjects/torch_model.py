"""A pass through a whole PyTorch model."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from layerprof.config.sweep import Sweep
from layerprof.config.torch_model import TorchLayer
from layerprof.plan.problem import ConfiguredVariants, Problem, Size, WorkloadSettings
from layerprof.plan.python_variant import PythonVariant
from layerprof.store.model_variants import MODEL_VARIANTS
from layerprof.store.subject import Subject
from layerprof.worker.catalog import PYTHON_CALL, Variant
from layerprof.worker.python import model

SESSION_MODULE = f"{model.__name__}.session"


@dataclass(frozen=True)
class WholeModelVariant(PythonVariant):
    """The model as it stands, or with one change."""


@dataclass(frozen=True)
class WholeModelProblem(Problem):
    name: str
    batch: int
    root: TorchLayer

    subject = Subject.MODEL

    @classmethod
    def from_config(cls, config: Sweep, settings: WorkloadSettings) -> Iterator[Self]:
        if config.module and not config.module.layers:
            yield cls(config.name, config.module.batch, config.module.root)

    @classmethod
    def define_variants(cls, config: Sweep, config_directory: Path) -> ConfiguredVariants | None:
        if not config.module or config.module.layers:
            return None
        modules = tuple(sorted({SESSION_MODULE, *config.module.root.call.modules}))
        file = Path(model.__file__).with_name("variants.py")
        variants = [
            WholeModelVariant(PYTHON_CALL, "", "", name, (), file, modules)
            for name in MODEL_VARIANTS
        ]
        return ConfiguredVariants(variants, {})

    def build_request(self) -> dict[str, Any]:
        return {"kind": PYTHON_CALL, "settings": {}}

    def get_size(self) -> Size:
        return Size(self.root.memory, None, None)

    def get_columns(self) -> dict[str, Any]:
        (function,) = self.root.functions
        return {
            "dataset": self.name,
            "training_inputs_count": self.batch,
            "dtype": self.root.dtype,
            "full_name": self.name,
            "function": function,
        }

    def accepts_variant(self, variant: Variant) -> bool:
        return isinstance(variant, WholeModelVariant)

    @property
    def family(self) -> Hashable:
        return PYTHON_CALL

    def __str__(self) -> str:
        return self.name
