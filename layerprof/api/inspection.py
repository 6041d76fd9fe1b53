"""`inspect`: a kernel's vectorization report and assembly."""

import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

from layerprof.api import notebook, starter
from layerprof.base import native
from layerprof.base.errors import InputError, format_choices, make_choice_error
from layerprof.toolchain.assembly import find_serial_reductions, format_listing
from layerprof.toolchain.compiler import BuildSpec, build_libraries
from layerprof.toolchain.flags import parse_flags
from layerprof.toolchain.prebuilt import is_prebuilt
from layerprof.toolchain.unit import TranslationUnit
from layerprof.toolchain.vectorization import Loop, find_loops
from layerprof.worker.catalog import CNN, get_builtin_catalog

CPP_TYPES = {"f64": "double", "f32": "float"}
SERIAL_REDUCTION_MESSAGE = (
    "    but it still adds in order ({} in each iteration, each waiting for the last).\n"
    "    `#pragma omp simd reduction(+ : sum)` or -ffast-math allows partial sums."
)


class Text(str):
    """A string that a notebook displays verbatim, without quotes or escapes."""

    def __repr__(self) -> str:
        return str(self)


@dataclass(frozen=True, repr=False)
class Inspection:
    """The result of `inspect`. Its repr is the vectorization report."""

    title: str
    loops: list[Loop]
    assembly: Text
    sources: dict[Path, list[str]]  # the lines of the kernel's file and its non-library headers

    def __repr__(self) -> str:
        lines = [self.title, ""]
        for loop in self.loops:
            code = "".join(self.sources[loop.file][loop.line - 1 : loop.line]).strip()
            verdict = f"{loop.vector_bytes}-byte vectors" if loop.vector_bytes else "not vectorized"
            remark = f"{', ' if loop.vector_bytes else ': '}{loop.remark}" if loop.remark else ""
            lines += [f"{loop.file.name}:{loop.line}  {code}", f"    {verdict}{remark}"]
            if loop.serial_reduction:
                lines.append(SERIAL_REDUCTION_MESSAGE.format(loop.serial_reduction))
        if not self.loops:
            lines.append("The vectorizer reports no loop.")
        lines.append(
            "\nNot listed: loops that were fully unrolled or became a memset or memcpy. Vectors "
            "that\nwere written by hand show only in the assembly."
        )
        return "\n".join(lines)


def inspect(
    kernel: str | Path,
    *,
    flags: str = "",
    dtype: str = "f64",
    layer_type: str = "fc_layer_t",
    function: str = "calc_grads",
) -> Inspection:
    """Report which of a kernel's loops were vectorized. `.assembly` is the code that sweeps time.

    `kernel` is a file, the name that a %%kernel cell defined, or that of a built-in variant of
    `layer_type` and `function`. `flags` are further compiler options, as in a config.
    """
    if dtype not in CPP_TYPES:
        raise make_choice_error("dtype", dtype, CPP_TYPES)
    source, cell_flags = _locate_source(kernel, layer_type, function)
    flags = f"{cell_flags} {flags}".strip()
    unit = TranslationUnit(source, parse_flags(flags, Path.cwd()), Path.cwd())

    def matches_dtype(name: str) -> bool:
        """A layer's kernel is instantiated for both element types; select the one for `dtype`."""
        types = re.findall(r"(?:_layer_t|_FUN)<(float|double)>", name) or re.findall(
            r"^[^(]*<(float|double)[,>]", name.replace("(anonymous namespace)", "")
        )
        return not (types and is_layer) or CPP_TYPES[dtype] in types

    files = unit.scan_dependencies().files
    is_layer = any(file.name.endswith("_layer.hpp") for file in files)
    sources = _read_user_sources(files)
    with ThreadPoolExecutor() as pool:
        builds = pool.submit(build_libraries, [BuildSpec(source, flags)], False, Path.cwd())
        loops = [loop for loop in find_loops(unit, matches_dtype) if loop.file in sources]
    title_parts = [source.name, *([dtype] if is_layer else []), *([flags] if flags else [])]
    library = builds.result()[0].library
    loop_headers = {(loop.file, loop.line) for loop in loops}
    for line, chain in find_serial_reductions(
        library, sources, matches_dtype, loop_headers
    ).items():
        for index, loop in enumerate(loops):
            if loop.vector_bytes and (loop.file, loop.line) == line:
                loops[index] = replace(loop, serial_reduction=chain.describe())
    assembly = Text(format_listing(library, sources, matches_dtype))
    return Inspection(", ".join(title_parts), loops, assembly, sources)


def _locate_source(kernel: str | Path, layer_type: str, function: str) -> tuple[Path, str]:
    """Return the kernel's source file, and the flags of its notebook cell if it has one."""
    cells = notebook.KERNELS.find_kernels(lambda v: kernel == (v.name if v.kind == CNN else v.kind))
    if cells:
        return cells[-1].save(), cells[-1].flags
    path = Path(kernel).expanduser()
    if path.suffix == ".toml":
        raise InputError(f"{kernel} is a config; inspect takes the kernel's source file")
    if is_prebuilt(path):
        raise InputError(f"{kernel} is compiled already; inspect takes a source file")
    for file in (path, Path(f"{path}.cpp")):
        if file.is_file():
            return file.resolve(), ""
    if path.is_dir():
        raise InputError(f"{kernel} is a directory; inspect takes a kernel's file")
    starter.require_function(function)
    layer_function = (starter.resolve_layer_type(layer_type), function)
    builtin_files = {
        v.name: v.file for v in get_builtin_catalog().variants if v.key[:2] == layer_function
    }
    if str(kernel) not in builtin_files:
        choices = format_choices(kernel, builtin_files)
        raise InputError(
            f"{kernel} is neither a file nor a variant of {' '.join(layer_function)}{choices}"
        )
    return builtin_files[str(kernel)], ""


def _read_user_sources(files: list[Path]) -> dict[Path, list[str]]:
    """Return the lines of the kernel's file, `files[0]`, and of its non-library headers."""
    sources, included = {}, {files[0].name}
    for file in files:
        is_library = file.is_relative_to(native.get_directory()) or "hwy" in file.parts
        if file.name in included and (not is_library or file.name in (files[0].name, "loops.hpp")):
            text = file.read_text("utf-8", "replace")
            sources[file] = text.split("\n")
            included |= {Path(name).name for name in re.findall(r'#\s*include\s*"(.+?)"', text)}
    return sources
