"""A call of a Python function."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from layerprof.base.errors import InputError
from layerprof.config.pickled import Function
from layerprof.config.sweep import Sweep
from layerprof.plan.notebook_kernels import NotebookKernel
from layerprof.plan.problem import ConfiguredVariants, NamedProblem, Size, WorkloadSettings
from layerprof.plan.python_variant import PythonVariant
from layerprof.store.subject import Subject
from layerprof.worker.catalog import PYTHON_CALL


@dataclass(frozen=True)
class CallableVariant(PythonVariant):
    callable: Function


@dataclass(frozen=True)
class CallableProblem(NamedProblem):
    """Its `settings` are the parameters that `setup`, or else every callable, takes."""

    setup: Function | None

    subject = Subject.PYTHON
    function = "call"

    @classmethod
    def from_config(cls, config: Sweep, settings: WorkloadSettings) -> Iterator[Self]:
        if config.callables:
            for values in config.iter_param_combinations(_list_problem_params(config)):
                yield cls(config.name, values, config.setup)

    @classmethod
    def define_variants(cls, config: Sweep, config_directory: Path) -> ConfiguredVariants | None:
        if not config.callables:
            return None
        if config.setup:
            _require_arguments("setup", config.setup, config)
        variants = [_build_variant(name, config) for name in config.callables]
        return ConfiguredVariants(variants, {PYTHON_CALL: _list_problem_params(config)})

    def build_request(self) -> dict[str, Any]:
        return {"kind": PYTHON_CALL, "settings": {}}

    def get_size(self) -> Size:
        return Size(0, None, None)


def _list_problem_params(config: Sweep) -> list[str]:
    """These may change the work, so only points that agree in them are compared."""
    return [
        name
        for name in config.params
        if (config.setup and config.setup.has_parameter(name))
        or all(function.has_parameter(name) for function in config.callables.values())
    ]


def _build_variant(name: str, config: Sweep) -> CallableVariant:
    function, setup = config.callables[name], config.setup
    if not setup:
        _require_arguments(f"callables.{name}", function, config)
    problem_params = _list_problem_params(config)
    modules = {*function.pickled.modules, *(setup.pickled.modules if setup else ())}
    return CallableVariant(
        kind=PYTHON_CALL,
        class_name="",
        function=CallableProblem.function,
        name=name,
        params=tuple(
            p for p in config.params if function.has_parameter(p) and p not in problem_params
        ),
        file=NotebookKernel((("callable.py", function.source),)).save(),  # for the report
        modules=tuple(sorted(modules)),
        callable=function,
    )


def _require_arguments(config_key: str, function: Function, config: Sweep) -> None:
    for name in function.required_parameters:
        if name not in function.keyword_parameters:
            raise InputError(f"{config_key} takes {name} only by position; wrap it in a lambda")
        if name not in ("threads", *config.params):
            raise InputError(
                f"{config_key} needs the argument {name}; list its values in params, or make it "
                "in setup"
            )
