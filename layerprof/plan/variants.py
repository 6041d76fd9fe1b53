"""The variants that a config can name, and their builds under each compiler and set of flags."""

import dataclasses
import itertools
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple, TypeGuard

from layerprof.base.errors import InputError, make_choice_error
from layerprof.base.sequences import group_by
from layerprof.config.sweep import Sweep
from layerprof.plan.cuda import CudaVariant, add_cuda_variants, build_cuda_libraries
from layerprof.plan.notebook_kernels import NotebookKernels
from layerprof.plan.problem import Problem
from layerprof.plan.subjects import PROBLEM_TYPES
from layerprof.store.columns import STEP
from layerprof.toolchain.compiler import (
    Build,
    BuildSpec,
    build_libraries,
    find_registering_sources,
)
from layerprof.toolchain.cuda import is_cuda_source
from layerprof.toolchain.drivers import find_driver
from layerprof.toolchain.flags import parse_flags
from layerprof.toolchain.nvcc_flags import list_shared_options, parse_nvcc_flags
from layerprof.toolchain.prebuilt import is_prebuilt
from layerprof.worker.catalog import (
    CNN,
    KernelVariant,
    Variant,
    VariantKey,
    get_builtin_catalog,
    load_catalog,
    require_unique_name,
)

VariantsByImpl = dict[str, tuple[Variant, ...]]


class BuildOptions(NamedTuple):
    """One value of the config's `compiler`, and one of its `flags`."""

    compiler: str = ""
    flags: str = ""


class VariantRegistry:
    """All variants that one config can name. Creating it compiles the config's kernels."""

    def __init__(
        self,
        config: Sweep,
        config_directory: Path,
        traced: bool,
        notebook: NotebookKernels,
        precompile: bool = True,
    ) -> None:
        """With `traced`, each build also gets its instrumented libraries."""
        self._config, self._config_directory = config, config_directory
        self._traced, self._precompile = traced, precompile
        self._build_options = [
            BuildOptions(*values) for values in itertools.product(config.compiler, config.flags)
        ]
        self._builds: dict[tuple[Path, BuildOptions], Build] = {}
        self._cell_flags: dict[Path, str] = {}  # by the file of a notebook's cell
        self._helpers: dict[Path, tuple[Path, ...]] = {}  # by the kernel that they are linked into
        catalog = get_builtin_catalog()
        self._tuned_names = {variant.name for variant in catalog.variants if variant.follows_isa}
        self.settings = dict(catalog.settings)
        self.variants: dict[VariantKey, Variant] = {v.key: v for v in catalog.variants}
        self.user_builds: list[Build] = []
        self.placeholders: VariantsByImpl = {}  # for CUDA variants, if nvcc was not found
        for flags in config.flags:
            parse_flags(flags, config_directory)
        for flags in config.nvcc_flags:
            parse_nvcc_flags(flags, config_directory)
        # Options that differ only in what nvcc does not take would repeat a CUDA variant's points.
        groups = group_by(self._build_options, lambda options: list_shared_options(options.flags))
        self._cuda_options = [
            (group[0], nvcc_flags) for group in groups.values() for nvcc_flags in config.nvcc_flags
        ]
        self._cuda_builds: dict[tuple[BuildSpec, str], Build] = {}
        definitions = (cls.define_variants(config, config_directory) for cls in PROBLEM_TYPES)
        if configured := next(filter(None, definitions), None):
            self.variants = {variant.key: variant for variant in configured.variants}
            self.settings = configured.settings
        else:
            self._register_kernels(notebook)

    def select_variants(self, problems: list[Problem]) -> dict[Problem, VariantsByImpl]:
        """Return the variants that each `impl` of the config means for each problem, if any."""
        representatives = {problem.family: problem for problem in problems}
        by_family = {
            family: self._find_accepted(problem) for family, problem in representatives.items()
        }
        if (impls := self._config.impl) != ["all"]:
            names = dict.fromkeys(name for accepted in by_family.values() for name in accepted)
            names |= {v.name: None for v in filter(problems[0].allows_impl, self.variants.values())}
            for name in impls:
                if name not in names:
                    raise make_choice_error("impl", name, names)
            by_family = {
                family: {
                    name: accepted.get(name, ())
                    for name in impls
                    if name in accepted or representatives[family].reports_missing_variants
                }
                for family, accepted in by_family.items()
            }
        if self._build_options != [BuildOptions()]:
            groups = (group for by_impl in by_family.values() for group in by_impl.values())
            recompiled = filter(self._is_recompiled, itertools.chain.from_iterable(groups))
            self._compile_files(dict.fromkeys(v.file for v in recompiled if v.is_builtin))
        return {problem: by_family[problem.family] for problem in problems}

    def list_compiled_forms(
        self, variants: tuple[Variant, ...]
    ) -> list[tuple[str, tuple[Variant, ...]]]:
        """Return the distinct (flags, variants) pairs under the config's compilers and flags."""
        if variants and isinstance(variants[0], CudaVariant):
            return self._list_cuda_forms(variants[0])

        def with_build(variant: Variant, options: BuildOptions) -> Variant:
            if not self._is_recompiled(variant):
                return variant
            source = variant.build.source if variant.build else variant.file
            return dataclasses.replace(variant, build=self._builds.get((source, options)))

        forms = dict.fromkeys(
            tuple(with_build(variant, options) for variant in variants)
            for options in self._build_options
        )
        return [(next((v.builds[0].flags for v in form if v.builds), ""), form) for form in forms]

    def _list_cuda_forms(self, variant: CudaVariant) -> list[tuple[str, tuple[Variant, ...]]]:
        if not variant.build:
            return [("", (variant,))]
        forms: list[tuple[str, tuple[Variant, ...]]] = []
        for options, nvcc_flags in self._cuda_options:
            build = self._cuda_builds[self._build_spec(variant.build.source, options), nvcc_flags]
            host_build = variant.host_build and self._builds[variant.host_build.source, options]
            form = dataclasses.replace(variant, build=build, host_build=host_build)
            forms.append((build.flags, (form,)))
        return forms

    def _register_kernels(self, notebook: NotebookKernels) -> None:
        config, directory = self._config, self._config_directory
        for name in filter(None, config.compiler):
            find_driver(name, directory)
        files = list(dict.fromkeys((directory / f.expanduser()).resolve() for f in config.kernels))
        kernels = self._find_kernel_files(files)
        self._helpers = dict.fromkeys(kernels, tuple(f for f in files if f not in kernels))
        self._register_files(itertools.filterfalse(is_cuda_source, kernels))
        for cell in notebook.select_kernels(config):
            # A file that the config lists takes precedence over a cell.
            variants = notebook.defined[cell]
            if not any(v.key in self.variants or self._has_workload(v.kind) for v in variants):
                self._cell_flags[cell.save()] = cell.flags
        self._register_files(self._cell_flags)
        for problem_type in PROBLEM_TYPES:
            self.variants = problem_type.adjust_variants(config, self.variants)
        self._register_cuda_files(list(filter(is_cuda_source, kernels)))

    def _register_cuda_files(self, files: list[Path]) -> None:
        config, directory = self._config, self._config_directory
        keys = [
            (self._build_spec(file, options), nvcc_flags)
            for file in files
            for options, nvcc_flags in self._cuda_options
        ]
        self._cuda_builds = build_cuda_libraries(keys, directory)
        builds = [self._cuda_builds.get((self._build_spec(f), config.nvcc_flags[0])) for f in files]
        first_builds = dict(zip(files, builds, strict=True))
        self.placeholders = add_cuda_variants(first_builds, config.impl, self.variants)

    def _find_kernel_files(self, files: list[Path]) -> list[Path]:
        """Return the files that register variants. The others are linked into each of these."""
        kernels = [file for file in files if file.suffix != ".c" and not is_prebuilt(file)]
        if len(kernels) > 1:
            specs = [self._build_spec(file) for file in kernels if not is_cuda_source(file)]
            kernels = [
                *find_registering_sources(specs, self._config_directory),
                *filter(is_cuda_source, kernels),
            ]
        if files and not kernels:
            raise InputError(
                f"kernels lists only helpers ({', '.join(file.name for file in files)}). Add a C++ "
                "file that calls add_variant or add_workload; `layerprof new` writes one"
            )
        return kernels

    def _build_spec(self, file: Path, options: BuildOptions | None = None) -> BuildSpec:
        options = options or self._build_options[0]
        flags = f"{self._cell_flags.get(file, '')} {options.flags}".strip()
        return BuildSpec(file, flags, options.compiler, self._helpers.get(file, ()))

    def _has_workload(self, kind: str) -> bool:
        return kind != CNN and kind in self.settings

    def _is_recompiled(self, variant: Variant) -> TypeGuard[KernelVariant]:
        """Return whether the config's compilers and flags apply to `variant`.

        They do not apply to the built-in tuned kernels. Those are recognized by name, because a
        tuned function with nothing to vectorize can share the baseline's file.
        """
        is_tuned = variant.is_builtin and variant.name in self._tuned_names
        return isinstance(variant, KernelVariant) and not is_tuned

    def _compile_files(self, files: Iterable[Path]) -> None:
        keys = list(itertools.product(files, self._build_options))
        specs = [self._build_spec(*key) for key in keys]
        builds = build_libraries(specs, self._traced, self._config_directory, self._precompile)
        self._builds.update(zip(keys, builds, strict=True))

    def _register_files(self, files: Iterable[Path]) -> None:
        files = dict.fromkeys(files)
        self._compile_files(files)
        for file in files:
            self.user_builds.append(build := self._builds[file, self._build_options[0]])
            catalog = load_catalog(build)
            for kind in filter(self._has_workload, catalog.settings):
                raise InputError(f"{file} is the second file with a workload named {kind!r}")
            self.settings |= catalog.settings
            for variant in catalog.variants:
                require_unique_name(variant, self.variants)
                self.variants[variant.key] = variant

    def _find_accepted(self, problem: Problem) -> VariantsByImpl:
        is_step = problem.get_columns()["function"] == STEP
        by_impl: VariantsByImpl = {}
        for variant in filter(problem.accepts_variant, self.variants.values()):
            if variant.supports_step or not is_step:
                by_impl[variant.name] = (*by_impl.get(variant.name, ()), variant)
        return by_impl | self.placeholders


def build_user_layer_variants(
    config: Sweep, config_directory: Path, notebook: NotebookKernels
) -> list[KernelVariant]:
    """Compile the config's kernels and cells, and return their CPU variants of built-in layers."""
    variants = VariantRegistry(config, config_directory, False, notebook).variants.values()
    return [v for v in variants if isinstance(v, KernelVariant) and v.build and v.kind == CNN]
