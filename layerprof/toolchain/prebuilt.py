"""Validates object files and archives, whose code has no tracer hooks."""

import re
from pathlib import Path

from layerprof.base.errors import InputError
from layerprof.toolchain import gcc

# The magic bytes and the description for each suffix. The linker would interpret a file with any
# other content as a linker script.
FILE_FORMATS = {".o": (b"\x7fELF", "an ELF object"), ".a": (b"!<arch>\n", "an archive")}
THIN_ARCHIVE_MAGIC = b"!<thin>\n"
# The mangled names of the functions that add_variant and add_workload call.
REGISTRATION_SYMBOL = re.compile(
    r"\b_ZN9layerprof(11add_kernels|22add_user_workload_kind|17add_workload_kind)E"
)


def is_prebuilt(file: Path) -> bool:
    """Return whether `file` has the suffix of an object file or an archive."""
    return file.suffix in FILE_FORMATS


def require_linkable(file: Path) -> None:
    """Raise InputError unless `file` has the format of its suffix and registers no variants."""
    magic, description = FILE_FORMATS[file.suffix]
    try:
        if not file.is_file():
            raise InputError(f"kernels: {file} is not a file")
        with file.open("rb") as stream:
            header = stream.read(len(THIN_ARCHIVE_MAGIC))
    except OSError as error:
        raise InputError(f"kernels: {file} cannot be read: {error.strerror}") from None
    if header == THIN_ARCHIVE_MAGIC:
        raise InputError(f"kernels: {file} is a thin archive; list its objects instead")
    if not header.startswith(magic):
        raise InputError(f"kernels: {file} is not {description}")
    undefined_symbols = gcc.run_command([gcc.find_binutils("nm"), "--undefined-only", file]).stdout
    if REGISTRATION_SYMBOL.search(undefined_symbols):
        raise InputError(f"kernels: {file} calls add_variant or add_workload; list its source")
