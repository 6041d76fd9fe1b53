"""Kernels that a notebook has defined with %%kernel. A sweep selects them by name."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from layerprof.plan.torch_model.user_kernel import find_layer_kernel
from layerprof.toolchain import cache
from layerprof.worker.catalog import CNN, KernelVariant

if TYPE_CHECKING:  # layerprof.nn imports this module, and must not import pandas
    from layerprof.config.sweep import Sweep


@dataclass(frozen=True)
class NotebookKernel:
    files: tuple[tuple[str, str], ...]  # (name, text) pairs, the kernel's own file first
    flags: str = ""

    def save(self) -> Path:
        """Write the files to the cache for the compiler and the report. Return the kernel's."""
        digest = hashlib.sha256(ascii(self).encode()).hexdigest()[:12]
        directory = cache.get_directory() / f"cell-{digest}"
        cache.touch_entry(directory)
        directory.mkdir(exist_ok=True)
        for name, text in self.files:
            cache.write_entry(directory / name, text)
        return directory / self.files[0][0]


@dataclass
class NotebookKernels:
    defined: dict[NotebookKernel, list[KernelVariant]] = field(default_factory=dict)

    def find_kernels(self, predicate: Callable[[KernelVariant], bool]) -> list[NotebookKernel]:
        """Return the kernels with a variant that satisfies `predicate`, the most recent last."""
        return [
            kernel for kernel, variants in self.defined.items() if any(map(predicate, variants))
        ]

    def remove_kernels(self, predicate: Callable[[KernelVariant], bool]) -> None:
        for kernel in self.find_kernels(predicate):
            del self.defined[kernel]

    def select_kernels(self, config: "Sweep") -> list[NotebookKernel]:
        """Return the kernels that the config's `workload`, `impl` or model refers to."""
        layers = config.module.layers if config.module else ()

        def is_selected(variant: KernelVariant) -> bool:
            if variant.kind != CNN:
                is_layer = any(find_layer_kernel(layer, [variant.kind]) for layer in layers)
                return is_layer or variant.kind == config.workload
            return config.workload is None and bool({variant.name, "all"} & set(config.impl))

        return self.find_kernels(is_selected)


KERNELS = NotebookKernels()  # those that this process's notebook has defined
