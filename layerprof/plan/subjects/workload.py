"""A class that a user's file registers with add_workload."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Self

from layerprof.base.errors import InputError, make_choice_error
from layerprof.config.sweep import Sweep
from layerprof.plan.problem import NamedProblem, WorkloadSettings
from layerprof.store.subject import Subject
from layerprof.worker.catalog import CNN

MODEL_KEYS = ("model", "layer", "function", "batch", "dtype")


@dataclass(frozen=True)
class WorkloadProblem(NamedProblem):
    """Its `settings` are the parameters that the workload's set-up reads."""

    subject = Subject.KERNEL
    function = "run"

    @classmethod
    def from_config(cls, config: Sweep, settings: WorkloadSettings) -> Iterator[Self]:
        workloads = [kind for kind in settings if kind != CNN]
        model_keys = [key for key in MODEL_KEYS if key in config.model_fields_set]
        if config.workload is None and (model_keys or not workloads):
            return
        if not workloads:
            raise InputError(f"workload = {config.workload!r} needs its file listed in kernels")
        name = config.workload or (workloads[0] if len(workloads) == 1 else "")
        if name not in workloads:
            raise make_choice_error("workload", name, workloads)
        if model_keys:
            raise InputError(f"{model_keys[0]} does not apply to the workload {name}; use [params]")
        yield from (cls(name, values) for values in config.iter_param_combinations(settings[name]))

    def build_request(self) -> dict[str, Any]:
        return {"kind": self.name, "settings": dict(self.settings)}
