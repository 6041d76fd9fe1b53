"""Links assembly files, object files and archives into one shared library."""

import contextlib
import re
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from layerprof.base import native
from layerprof.base.files import replace_atomically
from layerprof.toolchain import cache, gcc, uninstrumented
from layerprof.toolchain.libraries import resolve_link_options
from layerprof.toolchain.unit import (
    Assembly,
    CompileError,
    InputChangedError,
    TranslationUnit,
    get_diagnostics,
)

# These modules determine a library's content, so they are part of its digest.
REWRITER_FILES = (Path(uninstrumented.__file__), Path(__file__))
# The output section for all code that layerprof did not compile.
UNINSTRUMENTED_SECTION = ".text.uninstrumented"
# The script places that section last, including hot and cold functions, which by default go first.
LINKER_SCRIPT = f"""SECTIONS {{
  {UNINSTRUMENTED_SECTION} : {{
    *(.text.{uninstrumented.START_SYMBOL})
    EXCLUDE_FILE(*.compiled.o */crt*.o *crtbeginS.o *libgcc.a: *_nonshared.a:) *(.text .text.*)
  }}
}} INSERT AFTER .text;
"""
NOT_PIC_ERROR = re.compile(r"ld[\w.]*: (.+?): relocation .*recompile with -fPIC")


@dataclass(frozen=True)
class Linker:
    """The inputs of one link step."""

    unit: TranslationUnit  # the kernel's main source file
    assemblies: Sequence[Assembly]  # that of `unit` comes first
    prebuilt_files: Sequence[Path]
    traced: bool = False
    reference: Path | None = None  # a library to load as a dependency

    def link_library(self) -> Path:
        """Return the cached library, linking it if needed. Raises CompileError."""
        while True:
            digest = self._compute_digest()
            library = cache.get_directory() / f"{digest}.so"
            if cache.touch_entry(library):
                return library
            with contextlib.suppress(InputChangedError), replace_atomically(library) as output_path:
                self._run_linker(output_path)
                if digest != self._compute_digest():
                    raise InputChangedError
                return library

    def has_input(self, predicate: Callable[[Path], bool]) -> bool:
        """Return whether any source file or header satisfies `predicate`."""
        return any(predicate(file) for assembly in self.assemblies for file in assembly.files)

    def _compute_digest(self) -> str:
        libraries = resolve_link_options(self.unit.flags.link_options)
        files = [*self.prebuilt_files, *libraries, *REWRITER_FILES]
        assembly_names = [assembly.path.name for assembly in self.assemblies]
        return cache.compute_digest(files, assembly_names, self._build_options())

    def _build_options(self) -> list[str]:
        build_info = native.read_build_info()
        options = build_info["traced_link_flags"].split() if self.traced else ["-Wl,-Bsymbolic"]
        # Within a group, archives may be listed in any order.
        options += ["-Wl,--start-group", *map(str, self.prebuilt_files), "-Wl,--end-group"]
        options += self.unit.flags.link_options
        if self.has_input(lambda file: file.parent.name == "hwy"):
            directory = Path(build_info["highway_include"]).parent / "lib"
            options += [f"-L{directory}", "-Xlinker", f"-rpath={directory}", "-lhwy"]
        if self.reference:
            options += [f"-L{cache.get_directory()}", "-Wl,-rpath=$ORIGIN,--no-as-needed"]
            options.append(f"-l:{self.reference.name}")
        return options

    def _run_linker(self, output_path: Path) -> None:
        """Assemble the assembly texts, and link them."""
        driver = self.unit.driver.command
        texts = [assembly.read_text() for assembly in self.assemblies]
        if self.traced:
            texts = uninstrumented.mark_files(texts)
        with tempfile.TemporaryDirectory() as directory:
            source_by_object = {}
            for index, (assembly, text) in enumerate(zip(self.assemblies, texts, strict=True)):
                assembly_file = Path(directory, f"{index}.s")
                object_file = Path(directory, f"{index}.compiled.o")
                assembly_file.write_text(text, "latin-1")
                process = gcc.run_command([*driver, "-c", assembly_file, "-o", object_file])
                if process.returncode != 0:
                    failure = f"{assembly.files[0].name} does not compile"
                    raise self.unit.make_error(failure, get_diagnostics(process))
                source_by_object[str(object_file)] = assembly.files[0]
            script = Path(directory, "order.ld")
            script.write_text(LINKER_SCRIPT)
            options = ["-shared", "-fopenmp", "-T", str(script), *source_by_object]
            process = gcc.run_command(
                [*driver, *options, *self._build_options(), "-o", output_path]
            )
            if process.returncode != 0:
                raise self._make_link_error(get_diagnostics(process), source_by_object)

    def _make_link_error(self, diagnostics: str, source_by_object: dict[str, Path]) -> CompileError:
        for object_file, source in source_by_object.items():
            diagnostics = diagnostics.replace(object_file, source.name)
        if match := NOT_PIC_ERROR.search(diagnostics):
            return CompileError(
                f"{match[1]} is not position-independent, and a kernel is a shared library; "
                "recompile it with -fPIC, or list its source in `kernels`"
            )
        if self.unit.driver.is_clang and re.search(r"cannot find .*(-lomp|libomp)", diagnostics):
            diagnostics += "\nInstall libomp-dev (Debian, Ubuntu) or llvm-openmp (conda-forge)."
        return self.unit.make_error(f"{self.unit.source.name} does not link", diagnostics)
