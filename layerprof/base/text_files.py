"""Reads users' text files. If a file is of another kind, the error names that kind."""

import codecs
import io
import re
from pathlib import Path

from layerprof.base.errors import InputError

CONFIG, TABLE, KERNEL = "a TOML config", "a table of results", "C++ source code"
_WORKBOOK, _SCRIPT = "a spreadsheet's workbook", "a script"
_HEAD_BYTES = 1024  # length of the prefix from which a file's kind is detected

_KIND_BY_SIGNATURE = {
    rb"\x7fELF|MZ.{0,8}\0|\xcf\xfa\xed\xfe": "a compiled program or library",
    rb"PK\x03\x04.*(xl/|opendocument\.spreadsheet)": _WORKBOOK,
    rb"PK\x03\x04|\x1f\x8b|\xfd7zXZ|\x28\xb5\x2f\xfd": "a compressed archive",
    rb"\xd0\xcf\x11\xe0": _WORKBOOK,
    rb"\x89PNG|\xff\xd8\xff": "an image",
    rb"%PDF-": "a PDF document",
    rb"#! ?/(?![^\n]*layerprof )": _SCRIPT,
}
_KIND_BY_SUFFIX = {
    ".toml": CONFIG,
    ".csv": TABLE,
    ".ipynb": "a notebook",
    ".html": "a web page",
    **dict.fromkeys((".cpp", ".cc", ".cxx", ".hpp", ".h"), KERNEL),
    **dict.fromkeys((".py", ".sh"), _SCRIPT),
}
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".ods", ".numbers")
# Keyed by (actual kind, expected kind).
_HINTS = {
    (_WORKBOOK, TABLE): "; save its sheet as CSV UTF-8",
    (KERNEL, CONFIG): "; list it under `kernels` in a config, as `layerprof new` does",
    (CONFIG, TABLE): "; `layerprof run` makes results from it",
}


def read_bytes(path: Path, expected_kind: str, max_bytes: int) -> bytes:
    """Return the content of `path`, whose `expected_kind` is CONFIG, TABLE or KERNEL.

    Raises InputError if the file is unreadable, of another kind, or larger than `max_bytes`.
    """
    size_error = InputError(f"{path} exceeds the limit of {max_bytes:,} bytes")
    try:
        with path.open("rb") as file, io.BytesIO() as content:
            chunk = file.read(_HEAD_BYTES)
            if (kind := _detect_kind(path, chunk) or expected_kind) != expected_kind:
                hint = _HINTS.get((kind, expected_kind), "")
                raise InputError(f"{path} is {kind}, not {expected_kind}{hint}")
            if path.stat().st_size > max_bytes:
                raise size_error
            # Read in chunks: a pipe has no size, and read(max_bytes) would allocate max_bytes.
            while content.write(chunk):
                if content.tell() > max_bytes:
                    raise size_error
                chunk = file.read(2**20)
            return content.getvalue()
    except IsADirectoryError:
        raise InputError(f"{path} is a directory, not {expected_kind}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def decode(content: bytes, path: Path, expected_kind: str) -> str:
    """Decode `content` as UTF-8 with an optional BOM, or raise an InputError that names `path`."""
    hint = "save it as CSV UTF-8" if expected_kind == TABLE else "save it with the encoding UTF-8"
    is_utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if b"\0" in content[:_HEAD_BYTES] and not is_utf16:
        raise InputError(f"{path} is a binary file, not {expected_kind} in UTF-8 text")
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text; {hint}") from None


def _detect_kind(path: Path, head: bytes) -> str | None:
    suffix = path.suffix.lower()
    if suffix in _WORKBOOK_SUFFIXES and head.startswith(b"PK"):
        return _WORKBOOK
    for signature, kind in _KIND_BY_SIGNATURE.items():
        if re.match(signature, head, re.DOTALL):
            return kind
    return _KIND_BY_SUFFIX.get(suffix)
