"""Builds a kernel's source file and its helper files into the libraries that workers load."""

import contextlib
import dataclasses
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from layerprof.base.machine import get_allowed_cpus, with_allowed_cpus
from layerprof.toolchain import cache, gcc, libomp
from layerprof.toolchain.drivers import find_driver
from layerprof.toolchain.flags import Flags, parse_flags
from layerprof.toolchain.linker import UNINSTRUMENTED_SECTION, Linker
from layerprof.toolchain.loop_order import LoopNest, find_reordered_nests
from layerprof.toolchain.prebuilt import REGISTRATION_SYMBOL, is_prebuilt, require_linkable
from layerprof.toolchain.unit import Assembly, TranslationUnit, get_tracer_options

CPU_COUNT_QUERY = re.compile(r"<(omp_get_num_procs|sched_getaffinity|dlopen)@")
WORKLOAD_HEADER = "add_workload.hpp"
# A sweep over more sets of flags would fill the cache with precompiled headers.
MAX_PRECOMPILED_FLAG_SETS = 2
# A pattern for the first byte of an instruction's encoding (EVEX or VEX), widest ISA first.
ISA_PREFIX_BYTES = {"avx512": "62", "avx2": "c[45]"}


class BuildSpec(NamedTuple):
    """The inputs of one library."""

    source: Path
    flags: str = ""
    compiler: str = ""  # the config's name for it; empty for the default GCC
    helpers: tuple[Path, ...] = ()  # source files, object files and archives


@dataclass(frozen=True)
class Build:
    """The libraries built from one BuildSpec, and properties of their machine code."""

    source: Path
    flags: str
    library: Path  # named by the digest of all inputs
    traced_library: Path | None = None  # with the tracer's hooks
    isa: str | None = None  # None if the code uses only the baseline instruction set
    # The library, or one that it links, may size a thread pool by the number of visible CPUs.
    may_query_cpu_count: bool = False
    # A workload compiled without the flags that change arithmetic. `library` loads it from its own
    # directory.
    reference_library: Path | None = None
    helper_sources: tuple[Path, ...] = ()
    has_prebuilt_code: bool = False  # from an object file or an archive
    compiler: str = ""
    libomp: Path | None = None  # Clang's OpenMP runtime; None if GCC compiled the library
    reordered_nests: tuple[LoopNest, ...] = ()
    nvcc_flags: str = ""


@with_allowed_cpus()
def build_libraries(
    specs: Sequence[BuildSpec], traced: bool, base_directory: Path, precompile: bool = True
) -> list[Build]:
    """Compile and link `specs` in parallel, and return a Build for each. Raises InputError.

    `traced` also builds the instrumented libraries. Paths in the flags are relative to
    `base_directory`. `precompile` allows precompiled headers.
    """
    if not specs:
        return []
    for file in dict.fromkeys(file for spec in specs for file in spec.helpers if is_prebuilt(file)):
        require_linkable(file)
    flag_set_count = len({(spec.flags, spec.compiler) for spec in specs})
    precompile = precompile and flag_set_count <= MAX_PRECOMPILED_FLAG_SETS
    units = {
        file_spec: _create_unit(file_spec, base_directory, precompile)
        for spec in specs
        for file_spec in _split_by_source_file(spec)
    }
    cache.evict_entries()
    with _open_thread_pool() as pool:
        # The tracer's hooks and the analysis of its assembly support only GCC.
        assemblies: dict[tuple[BuildSpec, bool], Future[Assembly]] = {
            (file_spec, has_hooks): pool.submit(unit.compile_to_assembly, has_hooks)
            for file_spec, unit in units.items()
            for has_hooks in {False, traced and not unit.driver.is_clang}
        }

        def create_linker(spec: BuildSpec, has_hooks: bool) -> Linker:
            # This waits only for tasks that were submitted earlier, so the pool cannot deadlock.
            file_specs = _split_by_source_file(spec)
            inputs = [assemblies[file_spec, has_hooks].result() for file_spec in file_specs]
            prebuilt_files = list(filter(is_prebuilt, spec.helpers))
            return Linker(units[file_specs[0]], inputs, prebuilt_files, has_hooks)

        def link_native(spec: BuildSpec) -> Build:
            return _link_and_inspect(spec, create_linker(spec, False))

        def link_traced(spec: BuildSpec) -> Path | None:
            is_traceable = (_split_by_source_file(spec)[0], True) in assemblies
            return create_linker(spec, True).link_library() if is_traceable else None

        futures = [
            (pool.submit(link_native, spec), pool.submit(link_traced, spec)) for spec in specs
        ]
        return [
            dataclasses.replace(build.result(), traced_library=traced_library.result())
            for build, traced_library in futures
        ]


@with_allowed_cpus()
def find_registering_sources(specs: Sequence[BuildSpec], base_directory: Path) -> list[Path]:
    """Return the source files of `specs` that register a variant or a workload.

    Searches the compiled code, because the registration call may be in a header or a macro.
    """
    units = [_create_unit(spec, base_directory, precompile=True) for spec in specs]
    with _open_thread_pool() as pool:
        return [
            assembly.files[0]
            for assembly in pool.map(TranslationUnit.compile_to_assembly, units)
            if REGISTRATION_SYMBOL.search(assembly.read_text())
        ]


def precompile_headers(source: Path) -> None:
    """Precompile the leading #include lines of `source`, so that even its first build is fast."""
    unit = TranslationUnit(source, Flags(), source.parent)
    with ThreadPoolExecutor() as pool:
        list(pool.map(unit.precompile_leading_includes, map(get_tracer_options, (False, True))))


@contextlib.contextmanager
def _open_thread_pool() -> Iterator[ThreadPoolExecutor]:
    pool = ThreadPoolExecutor(len(get_allowed_cpus()))
    try:
        yield pool
    finally:
        pool.shutdown(cancel_futures=True)


def _split_by_source_file(spec: BuildSpec) -> list[BuildSpec]:
    """Return a spec for each file to compile. Kernels with a common helper get equal specs."""
    helper_sources = (file for file in spec.helpers if not is_prebuilt(file))
    return [BuildSpec(file, spec.flags, spec.compiler) for file in (spec.source, *helper_sources)]


def _create_unit(spec: BuildSpec, base_directory: Path, precompile: bool) -> TranslationUnit:
    flags = parse_flags(spec.flags, base_directory)
    driver = find_driver(spec.compiler, base_directory)
    return TranslationUnit(spec.source, flags, base_directory, driver, precompile)


def _link_and_inspect(spec: BuildSpec, linker: Linker) -> Build:
    reference = _build_strict_math_reference(linker)
    library = dataclasses.replace(linker, reference=reference).link_library()
    disassembly = gcc.run_binutils("objdump", "--disassemble", "--insn-width=16", library)
    has_prebuilt_code = f"section {UNINSTRUMENTED_SECTION}:" in disassembly
    unit = linker.unit
    assembly_text = "".join(assembly.read_text() for assembly in linker.assemblies)
    return Build(
        spec.source,
        spec.flags,
        library,
        isa=_detect_isa(disassembly),
        may_query_cpu_count=bool(
            unit.flags.link_options or has_prebuilt_code or CPU_COUNT_QUERY.search(disassembly)
        ),
        reference_library=reference,
        helper_sources=tuple(helper.source for helper in _split_by_source_file(spec)[1:]),
        has_prebuilt_code=has_prebuilt_code,
        compiler=spec.compiler,
        reordered_nests=tuple(find_reordered_nests(assembly_text)),
        libomp=libomp.find_runtime(unit.driver) if unit.driver.is_clang else None,
    )


def _build_strict_math_reference(linker: Linker) -> Path | None:
    """Build a workload again without the flags that change arithmetic, if it has any."""
    unit, strict_flags = linker.unit, linker.unit.flags.with_strict_math()
    if strict_flags == unit.flags or not linker.has_input(lambda f: f.name == WORKLOAD_HEADER):
        return None
    strict_units = [
        TranslationUnit(assembly.files[0], strict_flags, unit.base_directory, unit.driver)
        for assembly in linker.assemblies
    ]
    assemblies = [strict_unit.compile_to_assembly() for strict_unit in strict_units]
    return Linker(strict_units[0], assemblies, linker.prebuilt_files).link_library()


def _detect_isa(disassembly: str) -> str | None:
    """Read the ISA from the machine code, because pragmas and attributes also select it."""
    if "x86-64" not in disassembly:
        return None
    for isa, prefix_byte in ISA_PREFIX_BYTES.items():
        if re.search(rf":\t{prefix_byte} ", disassembly):
            return isa
    return None
