"""Compiles .cu files with nvcc, and queries the GPU's properties and peak rates."""

import contextlib
import functools
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from layerprof.base import native
from layerprof.base.errors import InputError, LayerprofError
from layerprof.base.files import replace_atomically
from layerprof.toolchain import cache, gcc
from layerprof.toolchain.compiler import Build, BuildSpec
from layerprof.toolchain.flags import parse_flags
from layerprof.toolchain.libraries import resolve_link_options
from layerprof.toolchain.nvcc_flags import SHARED_PREFIXES, VALUE_OPTIONS, parse_nvcc_flags
from layerprof.toolchain.prebuilt import is_prebuilt, require_linkable
from layerprof.toolchain.unit import (
    CompileError,
    InputChangedError,
    TranslationUnit,
    get_diagnostics,
    require_text_file,
)

PROBE_SOURCE = Path(__file__).with_name("device.cu")
RUNTIME_LIBRARIES = ("-lcudart_static", "-lrt", "-lpthread", "-ldl")
CUBLAS_HEADER = "cublas_api.h"
# nvcc splits its options at commas, and passes them to a shell in double quotes.
UNSAFE_CHARACTER = re.compile(r'[$`"\\,\n]')
VALIDATED_PREFIXES = tuple(f"-{name}=" for name in VALUE_OPTIONS)  # their commas are separators
# nvcc's default options, each with the prefixes of the `nvcc_flags` that replace it.
DEFAULT_OPTIONS = {
    "-std=c++20": ("-std=",),  # the newest standard that nvcc 13 supports
    "-O3": ("-O",),
    "-lineinfo": ("-G",),
}
ARCHITECTURE_PREFIXES = ("-arch=", "-gencode=")
# Hopper, the first architecture with instructions that later ones lack, such as wgmma. It is also
# the target without a GPU, where a library is built only to list its variants.
HOPPER = 90


class DeviceError(LayerprofError):
    """The probe program failed. The message is CUDA's error string, if there is one."""


class Device(NamedTuple):
    """The properties of a GPU."""

    name: str
    compute_capability: int  # such as 90 for sm_90
    cache_bytes: int  # the size of the L2 cache

    @property
    def architecture(self) -> str:
        return f"sm_{self.compute_capability}"


class DevicePeaks(NamedTuple):
    """The measured peak rates of a GPU."""

    f32_flops: float  # FLOP/s
    f64_flops: float
    bandwidths: dict[int, float]  # bytes/s read, by the size of the data in ascending order

    def get_bandwidth(self, data_bytes: float) -> float:
        """Return the best bandwidth of any size from the largest measured one within `data_bytes`.

        Rounding the size down keeps the result an upper bound.
        """
        min_size = max((size for size in self.bandwidths if size <= data_bytes), default=0)
        return max(rate for size, rate in self.bandwidths.items() if size >= min_size)


def is_cuda_source(file: Path) -> bool:
    """Return whether `file` must be compiled with nvcc."""
    return file.suffix == ".cu"


def select_arch_option(compute_capability: int, supported: Iterable[int]) -> str | None:
    """Return nvcc's option for a GPU, or None if all `supported` capabilities are newer."""
    target = max((number for number in supported if number <= compute_capability), default=None)
    if target == compute_capability >= HOPPER:
        # -arch=sm_90a would also compile for plain sm_90, which rejects wgmma.
        return f"-gencode=arch=compute_{target}a,code=sm_{target}a"
    # This also embeds PTX, which the driver compiles for a newer GPU.
    return None if target is None else f"-arch=sm_{target}"


def find_nvcc() -> "Nvcc | None":
    """Return the nvcc on the PATH, or None.

    The instance is reused while the CUDA environment variables are unchanged, so the GPU is queried
    only once.
    """
    path = shutil.which("nvcc")
    variables = (item for item in os.environ.items() if item[0].startswith(("CUDA_", "NVCC_")))
    return _create_nvcc(str(Path(path).absolute()), tuple(variables)) if path else None


@functools.cache
def _create_nvcc(path: str, variables: tuple[tuple[str, str], ...]) -> "Nvcc":
    return Nvcc(path, [item for item in variables if item[0].startswith("NVCC_")])


class Nvcc:
    """The CUDA compiler. GCC does the linking, since nvcc passes link options unquoted to a shell.

    `variables` are the environment variables that affect compilation; they are part of cache keys.
    """

    def __init__(self, path: str, variables: Sequence[tuple[str, str]]) -> None:
        version_output = gcc.run_command([path, "--version"]).stdout
        self.path = path
        self.version = "".join(re.findall(r"release [\d.]+, V([\d.]+)", version_output))
        self._cache_key = (path, version_output, variables)

    @functools.cached_property
    def device(self) -> Device | str:
        """The first GPU in CUDA_VISIBLE_DEVICES, or the error message if no GPU is usable."""
        try:
            name, compute_capability, cache_bytes = self._run_probe([])
        except DeviceError as error:
            return str(error)
        return Device(name, int(compute_capability), int(cache_bytes))

    @functools.cached_property
    def arch_option(self) -> str | None:
        """The option that targets the GPU, or None if the GPU is too old for this nvcc."""
        codes = gcc.run_command([self.path, "--list-gpu-code"]).stdout
        capability = HOPPER if isinstance(self.device, str) else self.device.compute_capability
        return select_arch_option(capability, map(int, re.findall(r"sm_(\d+)", codes)))

    def measure_peaks(self) -> DevicePeaks:
        """Run the peak benchmarks on the GPU. Raises DeviceError."""
        f32_flops, f64_flops, *lines = self._run_probe(self._get_arch_options(), "peaks")
        bandwidths = {int(size): float(rate) for size, rate in map(str.split, lines)}
        return DevicePeaks(float(f32_flops), float(f64_flops), bandwidths)

    def build_library(self, spec: BuildSpec, nvcc_flags: str, base_directory: Path) -> Build:
        """Build the .cu file of `spec` and its helpers. Raises InputError.

        Of `spec.flags`, only macros, include directories and libraries apply to the .cu file.
        """
        require_text_file(spec.source)
        flags = parse_flags(spec.flags, base_directory)
        device_flags = parse_nvcc_flags(nvcc_flags, base_directory)
        defaults = DEFAULT_OPTIONS | dict.fromkeys(self._get_arch_options(), ARCHITECTURE_PREFIXES)
        options = [
            *(
                default
                for default, prefixes in defaults.items()
                if not any(option.startswith(prefixes) for option in device_flags.compile_options)
            ),
            "-Xcompiler=-fPIC",
            *(option for option in flags.compile_options if option.startswith(SHARED_PREFIXES)),
            *device_flags.compile_options,
            *(f"-I{native.get_directory() / 'include'}", f"-I{base_directory}"),
        ]
        library_options = (*flags.link_options, *device_flags.link_options)
        helper_sources = tuple(file for file in spec.helpers if not is_prebuilt(file))
        helper_files = [
            TranslationUnit(file, flags, base_directory).compile_to_assembly().path
            for file in helper_sources
        ]
        for file in filter(is_prebuilt, spec.helpers):
            require_linkable(file)
            helper_files.append(file)
        headers = self._scan_headers(spec.source, options)
        link_options = [
            *("-shared", "-fopenmp", "-Wl,-Bsymbolic"),
            *("-Wl,--start-group", *map(str, helper_files), "-Wl,--end-group"),
            *library_options,
        ]
        if any(header.name == CUBLAS_HEADER for header in headers):
            link_options.append("-lcublas")
        inputs = [*headers, *helper_files, *resolve_link_options(library_options)]
        library = self._build_binary(spec.source, options, link_options, inputs)
        return Build(
            spec.source, spec.flags, library, helper_sources=helper_sources, nvcc_flags=nvcc_flags
        )

    def _get_arch_options(self) -> list[str]:
        return [self.arch_option] if self.arch_option else []

    def _run_probe(self, options: list[str], *arguments: str) -> list[str]:
        """Build device.cu with `options`, run it with `arguments`, and return its output lines."""
        program = self._build_binary(PROBE_SOURCE, ["-O3", *options], [], [])
        process = gcc.run_command([program, *arguments])
        if process.returncode != 0:
            raise DeviceError(
                process.stdout.strip().rpartition("\n")[2]
                or get_diagnostics(process)
                or f"the GPU probe exited with status {process.returncode}"
            )
        return process.stdout.splitlines()

    def _scan_headers(self, source: Path, options: Sequence[str]) -> list[Path]:
        make_rule = self._run_nvcc(source, [*options, "-M", "-MT", "all"]).stdout
        escaped_paths = re.findall(r"(?:\\.|[^\s\\])+", make_rule.partition(":")[2])
        return [Path(re.sub(r"\\(.)", r"\1", path)) for path in dict.fromkeys(escaped_paths)]

    def _build_binary(
        self, source: Path, options: list[str], link_options: list[str], inputs: list[Path]
    ) -> Path:
        """Return the cached binary, building it if needed. `inputs` are its other dependencies."""

        def compute_digest() -> str:
            return cache.compute_digest([source, *inputs], self._cache_key, options, link_options)

        while True:
            digest = compute_digest()
            binary = cache.get_directory() / f"{digest}.cuda"
            if cache.touch_entry(binary):
                return binary
            with (
                contextlib.suppress(InputChangedError),
                replace_atomically(binary) as output_path,
                tempfile.TemporaryDirectory() as directory,
            ):
                object_file = str(Path(directory, "device.o"))
                process = self._run_nvcc(source, [*options, "-c", "-o", object_file])
                if warnings := get_diagnostics(process):
                    print(warnings, file=sys.stderr)
                command = [*gcc.find_compiler(), object_file, *link_options]
                command += [*self._get_library_path_options(), *RUNTIME_LIBRARIES]
                process = gcc.run_command([*command, "-o", output_path])
                if process.returncode != 0:
                    failure = f"{source.name} does not link"
                    raise CompileError.from_diagnostics(failure, get_diagnostics(process))
                if digest != compute_digest():
                    raise InputChangedError
                return binary

    def _get_library_path_options(self) -> list[str]:
        """Return -L and -rpath options for the toolkit. Its stubs are linked but never loaded."""
        dry_run = gcc.run_command([self.path, "--dryrun", "empty.cu"]).stderr
        tokens = shlex.split(" ".join(re.findall(r"^#\$ LIBRARIES=(.*)", dry_run, re.MULTILINE)))
        directories = [token[2:] for token in tokens if token.startswith("-L")]
        options = [f"-L{directory}" for directory in directories]
        for directory in directories:
            if Path(directory).name != "stubs":
                options += ["-Xlinker", f"-rpath={directory}"]
        return options

    def _run_nvcc(self, source: Path, options: Sequence[str]) -> gcc.CommandResult:
        for argument in (*options, str(source)):
            match = UNSAFE_CHARACTER.search(argument)
            if match and not argument.startswith(VALIDATED_PREFIXES):
                raise InputError(f"nvcc cannot take {argument!r}, which contains {match[0]!r}")
        process = gcc.run_command([self.path, *options, source])
        if process.returncode != 0:
            diagnostics = get_diagnostics(process) or process.stdout
            if "Compilation aborted" in diagnostics:  # nvcc 13.0's only message about add_variant
                diagnostics += "\nA .cu file must register its variants with add_cuda_variant."
            raise CompileError.from_diagnostics(f"{source.name} does not compile", diagnostics)
        return process
