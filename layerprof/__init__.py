"""A profiler for threaded neural-network layers and other parallel code.

`run` measures a sweep and `load` reads a stored one. Both return `Results`, whose `explain` method
says what limits each variant. `compare`, `tune`, `trace` and `inspect` do what the commands of the
same names do. `measure` times one call in this process, and `nn` runs the layers on NumPy arrays.
"""

import importlib
from typing import TYPE_CHECKING, Any

from layerprof.base.errors import InputError, LayerprofError
from layerprof.base.ipython import get_running_shell

if TYPE_CHECKING:
    from layerprof import nn, training
    from layerprof.api.compare import compare
    from layerprof.api.in_process.measure import measure
    from layerprof.api.in_process.measurement import Measurement
    from layerprof.api.inspection import inspect
    from layerprof.api.results import Results, load
    from layerprof.api.run import run
    from layerprof.api.trace import trace
    from layerprof.api.tune import tune

__all__ = [
    "InputError",
    "LayerprofError",
    "Measurement",
    "Results",
    "compare",
    "inspect",
    "load",
    "load_ipython_extension",
    "measure",
    "nn",
    "run",
    "trace",
    "training",
    "tune",
]

# Imported lazily: pandas and matplotlib take a second, and nn loads an OpenMP runtime.
_MODULE_BY_NAME = {
    "run": "api.run",
    "compare": "api.compare",
    "load": "api.results",
    "Results": "api.results",
    "trace": "api.trace",
    "tune": "api.tune",
    "inspect": "api.inspection",
    "measure": "api.in_process.measure",
    "Measurement": "api.in_process.measurement",
}


def load_ipython_extension(shell: Any) -> None:
    """Register the %%kernel cell magic. Importing layerprof in IPython does this too."""

    def run_kernel_cell(line: str, cell: str) -> None:
        """Compile a variant that layerprof.run(impl=[...]) can then name.

            %%kernel fc_layer_t calc_grads mine [compiler options]
            template <class T>
            void calc_grads(fc_layer_t<T>& layer) { ... }

        A cell that calls add_variant or add_workload itself, as a file does, needs only `%%kernel`.
        """
        from layerprof.api.notebook import run_cell

        print(run_cell(line, cell))

    shell.register_magic_function(run_kernel_cell, "cell", "kernel")


if shell := get_running_shell():
    load_ipython_extension(shell)


def __getattr__(name: str) -> Any:
    if name in _MODULE_BY_NAME:
        return getattr(importlib.import_module(f"{__name__}.{_MODULE_BY_NAME[name]}"), name)
    if name in __all__:
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
