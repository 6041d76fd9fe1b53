"""Loads user-defined variants, from files and notebook cells, into this process."""

import ctypes
import os
from collections.abc import Sequence
from pathlib import Path

from layerprof import _core
from layerprof.base import native
from layerprof.base.errors import InputError
from layerprof.plan.notebook_kernels import KERNELS
from layerprof.worker.catalog import KernelVariant


def build_user_variants(kernels: Sequence[Path], impl: str) -> list[KernelVariant]:
    """Compile and return the variants in the files `kernels`, and those named `impl` in cells."""
    if not (kernels or KERNELS.find_kernels(lambda variant: variant.name == impl)):
        return []
    # Imported here because these modules import pandas, which is slow to load.
    from layerprof.config.sweep import load_sweep
    from layerprof.plan.variants import build_user_layer_variants

    config, config_directory = load_sweep(kernels=list(kernels), impl=impl)
    return build_user_layer_variants(config, config_directory, KERNELS)


def load_user_variants(impl: str, variants: Sequence[KernelVariant]) -> str:
    """Load the `variants` named `impl`, and return the name under which they are registered.

    Each build is registered under a distinct name, so that editing the source never changes an
    existing network.
    """
    libraries = sorted({v.build.library for v in variants if v.build and v.name == impl})
    if not libraries:
        return impl
    alias = " ".join([impl, *(library.name for library in libraries)])
    # A kernel's library needs the layers' symbols in the global scope, as they are in a worker.
    ctypes.CDLL(str(native.get_directory() / "liblayerprof.so"), ctypes.RTLD_GLOBAL)
    try:
        _core.load_variants(impl, alias, list(map(os.fsencode, libraries)))
    except RuntimeError as error:
        raise InputError(
            f"{impl} cannot be loaded into Python: {error}. Define workloads in separate files"
        ) from None
    return alias
