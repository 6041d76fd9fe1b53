"""Matches the workloads in a user's C++ files to the layers of a PyTorch model."""

import functools
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from layerprof.base.errors import InputError
from layerprof.config.torch_model import TorchLayer
from layerprof.worker.catalog import CNN

if TYPE_CHECKING:  # layerprof.nn imports this module, and must not import pandas
    from layerprof.config.sweep import Sweep

TORCH_KERNEL = "torch kernel"  # the worker's kind of workload that wraps the user's


@dataclass(frozen=True)
class LayerKernel:
    """A user's workload that computes the forward pass of `layer`."""

    workload: str
    layer: TorchLayer

    @functools.cached_property
    def request(self) -> dict[str, Any]:
        """The worker's `kind` and `settings`. The files that they name last as long as `self`."""
        from layerprof.plan.torch_model.export import export_layer  # imports PyTorch

        try:
            description = export_layer(self.layer, Path(self._directory.name))
        except Exception as error:
            raise InputError(
                f"the workload {self.workload} cannot be checked, because PyTorch's tensors for "
                f"{self.layer.type} cannot be recorded: {type(error).__name__}: {error}"
            ) from error
        return {"kind": TORCH_KERNEL, "settings": {"workload": self.workload, **description}}

    @functools.cached_property
    def _directory(self) -> tempfile.TemporaryDirectory[str]:
        return tempfile.TemporaryDirectory(prefix="layerprof-tensors-")


def match_workloads(
    config: "Sweep", layers: Sequence[TorchLayer], settings: Mapping[str, Sequence[str]]
) -> dict[tuple[int | None, str], LayerKernel]:
    """Return the kernels by layer index and function. `settings` has each workload's keys."""
    workloads = [kind for kind in settings if kind != CNN]
    for workload in workloads:
        if names := [name for name in settings[workload] if name in config.params]:
            raise InputError(
                f"params.{names[0]} is not valid, because the settings of the workload {workload} "
                "come from the model's layer. Declare it as a parameter of a variant instead"
            )
    kernels = (find_layer_kernel(layer, workloads) for layer in layers)
    return {(index, "activate"): kernel for index, kernel in enumerate(kernels) if kernel}


def find_layer_kernel(layer: TorchLayer, workloads: Sequence[str]) -> LayerKernel | None:
    """Return the one of `workloads` that has a name of `layer`, or else the name of its type."""
    by_name = [workload for workload in workloads if workload in layer.names]
    by_type = [name for name in workloads if _normalize_name(name) == _normalize_name(layer.type)]
    if len(matches := by_name or by_type) > 1:
        raise InputError(f"the workloads {' and '.join(matches)} both match a {layer.type}")
    return LayerKernel(matches[0], layer) if matches else None


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()
