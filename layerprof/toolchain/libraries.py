"""Finds a binary's library dependencies, at link time and at run time."""

import os
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from layerprof.toolchain import gcc


def resolve_link_options(options: Sequence[str]) -> list[Path]:
    """Return the library files that the linker selects for the -L and -l `options`."""
    if not options:
        return []
    with tempfile.TemporaryDirectory() as directory:
        command = [*gcc.find_compiler(), "-shared", "-nostdlib", "-Wl,--trace", *options]
        output = gcc.run_command([*command, "-o", Path(directory, "empty.so")]).stdout
    return [path for path in map(Path, dict.fromkeys(output.splitlines())) if path.is_file()]


def find_runtime_dependencies(binary: Path) -> list[Path]:
    """Return the shared libraries that `binary` loads, directly or transitively."""
    output = gcc.run_command(["ldd", binary]).stdout if shutil.which("ldd") else ""
    return [Path(os.path.realpath(path)) for path in re.findall(r"=> (/.*) \(0x", output)]
