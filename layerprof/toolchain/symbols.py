"""Maps machine addresses to source lines, functions and instructions."""

import functools
import itertools
import json
import logging
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from layerprof.base import native
from layerprof.base.log import log_duration
from layerprof.store.profile import HARNESS_LIBRARIES, OPENMP_RUNTIME
from layerprof.store.stacks import THIRD_PARTY_HEADER
from layerprof.toolchain import x86
from layerprof.toolchain.loops import ControlFlowGraph

CodeAddress = tuple[str, int]  # a module's path, and an offset within the module
LineKey = tuple[str, int | None]  # a file and a line number, or a library's name and None

OPENMP_LIBRARIES = (OPENMP_RUNTIME, "libomp", "libiomp")
OPENMP_FUNCTION = re.compile(r"(GOMP|gomp)_|__kmp")  # identifies a statically linked runtime
# Code is disassembled in segments. An address's loop is searched in its own and both adjacent ones.
SEGMENT_BYTES = 2048

logger = logging.getLogger(__name__)


class Location(NamedTuple):
    """The source location of an instruction."""

    file: str  # the library's name if `line` is None
    line: int | None
    function: str


class DebugLocation(NamedTuple):
    """A location as the symbol table and the debug information give it."""

    symbol: str  # demangled; empty if none covers the address
    file: str  # empty, and `line` is 0, without line tables
    line: int


def read_debug_locations(module: str, addresses: Iterable[int]) -> dict[int, list[DebugLocation]]:
    """Return each address's location, followed by the call site of each function inlined there."""
    addresses = list(addresses)
    cache = _get_location_cache(module, _read_file_version(module))
    if missing := [address for address in addresses if address not in cache]:
        request = json.dumps([(module, address) for address in missing])
        output = _run_command((str(native.get_sampler_path()), "symbolize"), request)
        # There is no output if the module's debug information is corrupt enough to crash libdw.
        for frame in json.loads(output or "[]"):
            cache[frame["address"]] = [DebugLocation(*fields) for fields in frame["locations"]]
    return {address: cache.get(address, [DebugLocation("", "", 0)]) for address in addresses}


@functools.lru_cache(maxsize=64)
def _get_location_cache(_module: str, _version: object) -> dict[int, list[DebugLocation]]:
    return {}


def _read_file_version(path: str) -> object:
    """Return a value that changes when the file is rebuilt."""
    try:
        status = Path(path).stat()
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_ctime_ns


def convert_location(module: str, location: DebugLocation) -> Location:
    """Return the stored form of one of `module`'s locations."""
    function = simplify_function_name(location.symbol)
    if not (location.file and location.line):
        return Location(_get_library_name(module), None, function)
    return Location(_locate_source(module, location.file), location.line, function)


def select_location(module: str, locations: Sequence[DebugLocation]) -> Location:
    """Return the one of an address's `locations` that its time and counts are attributed to.

    For code that was inlined from a header, that is the call site in the source file.
    """
    with_lines = [location for location in locations if location.file and location.line]
    library = _get_library_name(module)
    # The observer has functions with the same names as the runtime's.
    may_hold_runtime = not with_lines and not library.startswith(HARNESS_LIBRARIES)
    is_static_runtime = may_hold_runtime and OPENMP_FUNCTION.match(locations[-1].symbol)
    if is_static_runtime or library.startswith(OPENMP_LIBRARIES):
        return Location(OPENMP_RUNTIME, None, "")
    in_user_files = [entry for entry in with_lines if not THIRD_PARTY_HEADER.search(entry.file)]
    in_sources = [entry for entry in in_user_files if not entry.file.endswith((".hpp", ".h"))]
    candidates = in_sources or in_user_files or with_lines or [locations[-1]]
    return convert_location(module, candidates[0])


def _get_library_name(module: str) -> str:
    return module.rpartition("/")[2]


@functools.lru_cache(maxsize=1024)
def _locate_source(module: str, file: str) -> str:
    """Return the stored name of a `file` that `module`'s line tables name."""
    if _get_library_name(module).startswith("liblayerprof"):
        return format_source_path(native.locate_builtin_source(file))
    # -ffile-prefix-map makes paths relative, as a rule to a directory that holds the build.
    candidates = (directory / file for directory in Path(module).parents)
    return format_source_path(next(filter(os.path.isfile, candidates), Path(file)))


def symbolize_addresses(module: str, addresses: tuple[int, ...]) -> dict[int, Location]:
    """Return the location of each address in `module`, as `select_location` chooses it."""
    by_address = read_debug_locations(module, addresses)
    return {address: select_location(module, by_address[address]) for address in addresses}


def symbolize_all(code_addresses: Iterable[CodeAddress]) -> dict[CodeAddress, Location]:
    """Return the location of each address, reading each module once."""
    locations: dict[CodeAddress, Location] = {}
    for module, group in itertools.groupby(sorted(set(code_addresses)), key=lambda item: item[0]):
        by_address = symbolize_addresses(module, tuple(address for _, address in group))
        locations |= {(module, address): location for address, location in by_address.items()}
    return locations


def disassemble_around(module: str, address: int) -> ControlFlowGraph:
    """Return the instructions near `address`. The graph is empty except on x86-64."""
    return _disassemble_segments(module, _read_file_version(module), address // SEGMENT_BYTES)


@functools.lru_cache(maxsize=256)
def _disassemble_segments(module: str, _version: object, segment_index: int) -> ControlFlowGraph:
    start, stop = (max(0, segment_index + offset) * SEGMENT_BYTES for offset in (-1, 2))
    bounds = (f"--start-address={start}", f"--stop-address={stop}")
    command = ("objdump", "--disassemble", *x86.OBJDUMP_OPTIONS, *bounds, module)
    output = _run_command(command) if x86.IS_NATIVE and shutil.which(command[0]) else ""
    return ControlFlowGraph(x86.parse_instructions(output))


@functools.lru_cache(maxsize=4096)
def simplify_function_name(function: str) -> str:
    """Remove the parameters, template arguments and clone suffixes from a demangled name."""
    name = function.replace("(anonymous namespace)::", "").replace("layerprof::", "")
    name = re.sub(
        r" \[clone .*|\.(_omp_fn|(?<=.\.)omp_outlined\w*|constprop|isra|part|cold)\b.*", "", name
    )
    while (shorter := re.sub(r"(?<!operator)(<[^<>]*>|\([^()]*\))", "", name)) != name:
        name = shorter
    name = re.split(r"(?<!operator) ", name.removesuffix(" const"))[-1].strip("?")
    # The symbol of a region that Clang outlined does not name the enclosing function.
    return "" if name.startswith(".omp_") else name


def _run_command(command: Sequence[str], stdin: str = "") -> str:
    environment = os.environ | {"DEBUGINFOD_URLS": ""}
    with log_duration(logger, "command %s", shlex.join(command)):
        return subprocess.run(
            command, input=stdin, capture_output=True, text=True, errors="replace", env=environment
        ).stdout


def format_source_path(file: Path) -> str:
    """Return the name of `file` in results. A built-in file's name starts at layers/."""
    include_directory, file = native.get_directory() / "include", Path(os.path.normpath(file))
    is_builtin = file.is_relative_to(include_directory)
    return str(file.relative_to(include_directory) if is_builtin else file)


def sum_by_line(counts: Mapping[CodeAddress, float]) -> dict[LineKey, float]:
    """Sum `counts` by source line, and omit the lines with at most 0.1% of the total."""
    totals: dict[LineKey, float] = {}
    for code_address, location in symbolize_all(counts).items():
        totals[location[:2]] = totals.get(location[:2], 0) + counts[code_address]
    threshold = sum(totals.values()) / 1000
    return {line: count for line, count in sorted(totals.items(), key=str) if count > threshold}
