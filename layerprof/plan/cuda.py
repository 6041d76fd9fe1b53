"""The variants that a config's .cu files register."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from layerprof.base.errors import InputError, format_choices
from layerprof.base.machine import get_allowed_cpus, with_allowed_cpus
from layerprof.store.columns import CUDA
from layerprof.toolchain.compiler import Build, BuildSpec
from layerprof.toolchain.cuda import find_nvcc
from layerprof.worker.catalog import (
    CNN,
    KernelVariant,
    Variant,
    VariantKey,
    load_catalog,
    require_unique_name,
)

DEVICE = "device"  # the kind under which harness/workloads/device.cpp lists CUDA variants


@dataclass(frozen=True)
class CudaVariant(Variant):
    build: Build | None = None  # None if nvcc was not found
    host_build: Build | None = None  # defines its workload; None for a built-in layer

    is_native = True
    uses_cpu_threads = False
    # A step would run partly on the CPU, so its work could not be related to a time on the GPU.
    supports_step = False

    @property
    def builds(self) -> tuple[Build, ...]:
        return tuple(filter(None, (self.build, self.host_build)))

    @property
    def fixed_isa(self) -> str:
        return CUDA

    @property
    def source_files(self) -> tuple[Path, ...]:
        compiled_files = (self.build.source, *self.build.helper_sources) if self.build else ()
        return (self.file, *compiled_files)


def add_cuda_variants(
    builds: Mapping[Path, Build | None],
    impls: Sequence[str],
    known_variants: dict[VariantKey, Variant],
) -> dict[str, tuple[Variant, ...]]:
    """Add the variants that the build of each .cu file registers to `known_variants`.

    Without nvcc there are no builds, so the names cannot be known. This then returns a placeholder
    for each name in `impls` that is not known, or for each file if `impls` is ["all"].
    """
    for build in filter(None, builds.values()):
        registered = load_catalog(build).variants
        for variant in list(_convert_variants(build.source, registered, known_variants)):
            require_unique_name(variant, known_variants)
            known_variants[variant.key] = variant
    if all(builds.values()):
        return {}
    files = {file.name: file for file in builds}
    if list(impls) != ["all"]:
        known_names = {variant.name for variant in known_variants.values()}
        files = {name: next(iter(builds)) for name in impls if name not in known_names}
    return {
        name: (CudaVariant(DEVICE, DEVICE, "run", name, (), file),) for name, file in files.items()
    }


def build_cuda_libraries(
    keys: Sequence[tuple[BuildSpec, str]], config_directory: Path
) -> dict[tuple[BuildSpec, str], Build]:
    """Compile each pair of a .cu file and a value of `nvcc_flags` in parallel, if there is nvcc."""
    if not (keys and (nvcc := find_nvcc())):
        return {}
    _ = nvcc.arch_option  # queries the GPU once, before the threads need the answer
    with with_allowed_cpus(), ThreadPoolExecutor(len(get_allowed_cpus())) as pool:
        builds = pool.map(lambda key: nvcc.build_library(key[0], key[1], config_directory), keys)
        return dict(zip(keys, builds, strict=True))


def _convert_variants(
    file: Path, registered: list[KernelVariant], known_variants: Mapping[VariantKey, Variant]
) -> Iterator[CudaVariant]:
    """Yield the variants that `file` registered, each linked to the build of its workload."""
    host_builds = {
        variant.kind: variant.build
        for variant in known_variants.values()
        if isinstance(variant, KernelVariant) and variant.function == "run"
    }
    device_keys = {variant.key for variant in registered if variant.kind == DEVICE}
    for variant in registered:
        if variant.key not in device_keys:
            raise InputError(
                f"{file} registers {variant.name!r} without add_cuda_variant. Put workloads and "
                "variants for the CPU in a .cpp file, where they run without CUDA too"
            )
        if variant.kind != DEVICE:
            continue
        kind = variant.class_name if variant.function == "run" else CNN
        if variant.function == "run" and kind not in host_builds:
            hint = "; list the C++ file that defines it"
            hint = format_choices(kind, host_builds) if host_builds else hint
            raise InputError(f"{file} adds a variant to an unknown workload, {kind!r}{hint}")
        yield CudaVariant(
            kind,
            variant.class_name,
            variant.function,
            variant.name,
            variant.params,
            file,
            variant.build,
            host_builds.get(kind),
            follows_isa=variant.follows_isa,
        )
