"""Compiles one source file to assembly, which is cached."""

import contextlib
import functools
import json
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, Self

from layerprof.base import limits, native, text_files
from layerprof.base.errors import InputError
from layerprof.base.files import replace_atomically
from layerprof.base.locks import lock_file
from layerprof.toolchain import cache, gcc, loop_order, traced_builtins
from layerprof.toolchain.cache import compute_digest
from layerprof.toolchain.drivers import Driver
from layerprof.toolchain.flags import Flags
from layerprof.toolchain.precompiled import read_leading_includes

MAX_DIAGNOSTICS_LENGTH = 20_000  # characters


class CompileError(InputError):
    """A file does not compile or link. The message includes the compiler's diagnostics.

    `summary` is a single line without the flags, so builds that fail alike have equal summaries.
    """

    def __init__(self, message: str, summary: str = "") -> None:
        super().__init__(message)
        self.summary = summary or message.partition("\n")[0]

    @classmethod
    def from_diagnostics(cls, failure: str, diagnostics: str, flags: Flags | None = None) -> Self:
        """Build the error for a `failure` such as "k.cpp does not compile"."""
        options = " ".join((*flags.compile_options, *flags.link_options)) if flags else ""
        heading = f"{failure} with flags = {options!r}" if options else failure
        first_error = re.search(r"error: .*", diagnostics)
        summary = f"{failure}: {first_error[0]}" if first_error else f"{heading}:"
        return cls(f"{heading}:\n{diagnostics}", summary)


class InputChangedError(Exception):
    """An input file changed during a build, so the output does not match its digest."""


class Assembly(NamedTuple):
    """A cached assembly file."""

    path: Path  # named by the digest of all inputs
    files: list[Path]  # the source file, then its headers

    def read_text(self) -> str:
        return self.path.read_text("latin-1")


class Dependencies(NamedTuple):
    """The inputs of a compilation."""

    files: list[Path]  # the source file, then its headers
    compiler_settings: str  # the output of -v: version and options, with -march=native expanded


class TranslationUnit:
    """One source file, with a compiler and a set of flags.

    Quoted includes are also searched in `base_directory`. The default `driver` is GCC. With
    `precompile`, the file's leading #include lines may be replaced by a precompiled header.
    """

    def __init__(
        self,
        source: Path,
        flags: Flags,
        base_directory: Path,
        driver: Driver | None = None,
        precompile: bool = False,
    ) -> None:
        require_text_file(source)
        self.source, self.flags, self.base_directory = source, flags, base_directory
        self.driver = driver or Driver(gcc.find_compiler())
        self.language = "c" if source.suffix == ".c" else "c++"
        # Built-in files are never edited, and C headers compile quickly.
        is_user_file = not source.is_relative_to(native.get_directory())
        self._uses_precompiled_header = (
            precompile and is_user_file and self.language == "c++" and not self.driver.is_clang
        )

    def build_command(self, *options: str | Path, as_header: bool = False) -> list[str | Path]:
        """Return the compiler's command line for the source file, with `options` added."""
        build_info = native.read_build_info()
        flags = [
            *build_info["flags"].split(),
            *self.driver.default_options,
            *self.flags.compile_options,
        ]
        return [
            *self.driver.command,
            "-gdwarf-4",  # with DWARF 5, binutils attributes some header lines to the main file
            *self.driver.filter_options(flags, self.language),
            *("-fPIC", "-pipe"),
            "-DHWY_WANT_AVX3_DL",  # otherwise Highway 1.0 rejects -march=native on newer processors
            *("-I", native.get_directory() / "include"),
            *("-idirafter", build_info["highway_include"]),
            # The second directory lets Highway's headers include the source file by its name.
            *("-iquote", self.base_directory, "-iquote", self.source.parent),
            *options,
            *("-x", "c++-header" if as_header else self.language, self.source),
        ]

    def run_compiler(self, *options: str | Path, as_header: bool = False) -> gcc.CommandResult:
        """Run the compiler on the source file with `options`. Raises CompileError."""
        process = gcc.run_command(self.build_command(*options, as_header=as_header))
        if process.returncode != 0:
            raise self.make_error(f"{self.source.name} does not compile", get_diagnostics(process))
        return process

    def make_error(self, failure: str, diagnostics: str) -> CompileError:
        """Return an error whose message also names the config's compiler and flags."""
        if self.driver.is_clang:
            failure += f" under {Path(self.driver.command[0]).name}"
        return CompileError.from_diagnostics(failure, diagnostics, self.flags)

    def compile_to_assembly(self, traced: bool = False) -> Assembly:
        """Return the cached assembly, compiling it if needed. `traced` adds the tracer's hooks."""
        options = get_tracer_options(traced)
        remark_options = [] if traced or self.driver.is_clang else [loop_order.REMARK_OPTION]
        while True:
            dependencies = self.scan_dependencies(options)
            files, compiler_settings = dependencies
            digest = compute_digest(files, compiler_settings, remark_options)
            assembly = Assembly(cache.get_directory() / f"{digest}.s", files)
            if cache.touch_entry(assembly.path):
                return assembly
            with (
                contextlib.suppress(InputChangedError),
                replace_atomically(assembly.path) as output_path,
            ):
                header_options = (
                    self._prepare_header(options, dependencies)
                    if self._uses_precompiled_header
                    else []
                )
                # GCC uses a precompiled header only if it is the first one that is included.
                process = self.run_compiler(
                    *header_options, *options, *remark_options, "-S", "-o", output_path
                )
                other_diagnostics = loop_order.extract_remarks(process.stderr, output_path)
                if not any(flag.startswith("-fopt-info") for flag in self.flags.compile_options):
                    process.stderr = other_diagnostics
                if digest != compute_digest(files, compiler_settings, remark_options):
                    raise InputChangedError
                if (warnings := get_diagnostics(process)) and not traced:
                    _print_warnings_once(warnings, compute_digest(files))
                return assembly

    def scan_dependencies(self, options: Sequence[str] = ()) -> Dependencies:
        """Run the preprocessor with `options` to find all inputs. Raises CompileError."""
        process = gcc.run_command(self.build_command(*options, "-M", "-H", "-v"))
        if process.returncode != 0:
            self.run_compiler(*options, "-fsyntax-only")  # raises without the output of -H and -v
        headers = re.findall(r"^\.+ (.*)$", process.stderr, re.MULTILINE)
        if self.driver.is_clang:  # Clang escapes paths as in C string literals
            headers = [re.sub(r'\\(["\\])', r"\1", header) for header in headers]
        files = [self.source, *map(Path, dict.fromkeys(headers))]
        return Dependencies(files, process.stderr.replace(str(self.base_directory), ""))

    def precompile_leading_includes(self, options: list[str]) -> None:
        """Precompile the leading #include lines now, rather than on their second use."""
        self._prepare_header(options, self.scan_dependencies(options), immediately=True)

    def _prepare_header(
        self, options: list[str], dependencies: Dependencies, immediately: bool = False
    ) -> list[str]:
        """Return the options that include a precompiled header of the leading #include lines.

        Precompiling costs as much as two compilations. Unless `immediately` is set, it is deferred
        until the same lines are compiled a second time, and no options are returned before that.
        """
        if not (includes := read_leading_includes(self.source)):
            return []
        # Compiling the source file itself reports any such error.
        with contextlib.suppress(CompileError, OSError):
            if digest := self._compute_header_digest(includes, options, dependencies):
                header = cache.get_directory() / f"{digest}.hpp"
                if not cache.touch_entry(header):
                    cache.write_entry(header, includes)
                    if not immediately:
                        return []
                self._replace_source(header)._compile_as_header(options)
                return ["-include", str(header)]
        return []

    def _compute_header_digest(
        self, includes: str, options: list[str], dependencies: Dependencies
    ) -> str | None:
        """Return the cache key of `includes`, or None if on their own they include other headers.

        A manifest records their headers. It saves a scan for as long as the source file depends on
        all of those headers and none has changed.
        """
        directory = cache.get_directory()
        files_by_name = {str(file): file for file in dependencies.files}
        manifest_key = compute_digest([], includes, dependencies.compiler_settings)
        manifest = directory / f"{manifest_key}.json"
        if cache.touch_entry(manifest):
            digest, settings, names = json.loads(manifest.read_text("ascii"))
            if files_by_name.keys() >= set(names):
                headers = [files_by_name[name] for name in names]
                if digest == compute_digest(headers, settings):
                    return str(digest)
        header = cache.write_entry(directory / f"{compute_digest([], includes)}.hpp", includes)
        (_, *headers), settings = self._replace_source(header).scan_dependencies(options)
        if not set(headers) <= set(dependencies.files):
            return None
        digest = compute_digest(headers, settings)
        cache.write_entry(manifest, json.dumps([digest, settings, list(map(str, headers))]))
        return digest

    def _replace_source(self, source: Path) -> "TranslationUnit":
        return TranslationUnit(source, self.flags, self.base_directory, self.driver)

    def _compile_as_header(self, options: list[str]) -> None:
        # The lock keeps other threads and runs from compiling the same header concurrently.
        with self.source.open("rb") as stream, lock_file(stream):
            if not cache.touch_entry(precompiled_header := Path(f"{self.source}.gch")):
                with replace_atomically(precompiled_header) as output_path:
                    self.run_compiler(*options, "-o", output_path, as_header=True)


@functools.cache
def _print_warnings_once(warnings: str, _source_digest: str) -> None:
    """Suppress repeats, because builds of one file under many flags mostly warn alike."""
    print(warnings, file=sys.stderr)


def get_tracer_options(traced: bool) -> list[str]:
    """Return the compiler options that add the tracer's hooks, or none unless `traced`."""
    if not traced:
        return []
    flags: str = native.read_build_info()["traced_compile_flags"]
    return [*flags.split(), "-include", str(traced_builtins.write_header())]


def get_diagnostics(process: gcc.CommandResult) -> str:
    """Return the standard error of `process`, truncated and with invalid characters replaced."""
    return process.stderr[:MAX_DIAGNOSTICS_LENGTH].encode(errors="replace").decode().rstrip()


def require_text_file(source: Path) -> None:
    """Raise InputError unless `source` is a readable text file within the size limit."""
    content = text_files.read_bytes(source, text_files.KERNEL, limits.KERNEL_BYTES)
    if b"\0" in content:
        raise InputError(f"kernels: {source} is not UTF-8 text; save it with the encoding UTF-8")
