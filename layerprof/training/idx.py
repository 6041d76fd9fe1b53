"""Reads the IDX format of MNIST: two zero bytes, an element type, a rank, the extents, the data."""

import gzip
import io
import math
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from layerprof.base.errors import InputError

_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_GZIP_MAGIC = b"\x1f\x8b"
_MAX_RANK = 4
_CHUNK_BYTES = 1 << 20


def read_idx(path: Path, byte_limit: int) -> NDArray[Any]:
    """Read a plain or gzip IDX file. Raises InputError if it is invalid or exceeds `byte_limit`."""
    try:
        with path.open("rb") as file:
            # Detect gzip by content, because browsers may decompress a download and keep its name.
            is_gzip = file.peek(2).startswith(_GZIP_MAGIC)
            return _parse(gzip.GzipFile(fileobj=file) if is_gzip else file, path, byte_limit)
    except EOFError:
        raise InputError(f"{path} is truncated: its gzip stream ends early") from None
    except (gzip.BadGzipFile, zlib.error) as error:
        raise InputError(f"{path} is a corrupt gzip file: {error}") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}") from None


def _parse(file: io.BufferedIOBase, path: Path, byte_limit: int) -> NDArray[Any]:
    dtype, shape = _read_header(file, path)
    size = math.prod(shape) * dtype.itemsize
    declaration = f"its header declares {' x '.join(map(str, shape))} values, {size:,} bytes"
    if size == 0:
        raise InputError(f"{path} contains no data: {declaration}")
    if size > byte_limit:
        raise InputError(
            f"{path} is corrupt or too large: {declaration}, but the memory limit is {byte_limit:,}"
        )
    content = np.empty(size, np.uint8)  # pages are committed only as they are filled
    bytes_read = 0
    while bytes_read < size and (
        count := file.readinto(content[bytes_read : bytes_read + _CHUNK_BYTES].data)
    ):
        bytes_read += count
    if bytes_read < size:
        raise InputError(f"{path} is truncated: {declaration}, but only {bytes_read:,} follow")
    if file.read(1):  # reading to the end also verifies gzip's checksum
        raise InputError(f"{path} has trailing data: {declaration}, but more follow")
    return content.view(dtype).reshape(shape)


def _read_header(file: io.BufferedIOBase, path: Path) -> tuple[np.dtype[Any], list[int]]:
    magic = file.read(4)
    if len(magic) < 4:
        raise InputError(f"{path} is {'truncated within its header' if magic else 'empty'}")
    if magic[:2] != b"\0\0" or magic[2] not in _TYPES or not 1 <= magic[3] <= _MAX_RANK:
        raise InputError(
            f"{path} is not an IDX file of 1 to {_MAX_RANK} axes: "
            f"it starts with {magic.hex(' ')}, whereas MNIST's images start with 00 00 08 03"
        )
    extents = file.read(4 * magic[3])
    if len(extents) < 4 * magic[3]:
        raise InputError(f"{path} is truncated within its header")
    return np.dtype(_TYPES[magic[2]]), np.frombuffer(extents, ">u4").tolist()
