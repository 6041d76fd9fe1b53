"""The cache directory of compiled kernels.

Entries are named by a digest of their inputs and are created atomically, so concurrent runs share
the cache without locks.
"""

import atexit
import contextlib
import functools
import hashlib
import os
import shutil
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from layerprof.base.files import replace_atomically

# The limit applies separately to precompiled headers (about 80 MB each) and to all other entries,
# so that a few headers do not evict hundreds of kernels.
MAX_BYTES = 2**29
# A temporary file of this age was left by a compiler that was killed.
STALE_TEMPORARY_SECONDS = 24 * 3600
# Editing a file of this age is certain to change its timestamp, so its hash can be memoized.
STABLE_TIMESTAMP_SECONDS = 60

_PROCESS_START_TIME = time.time() - 0.05  # a file's timestamp can lag the clock by one tick


def get_directory() -> Path:
    """Return the user's cache directory, or a temporary one if that is not writable."""
    with contextlib.suppress(OSError, RuntimeError):
        base = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache").absolute()
        (base / "layerprof").mkdir(parents=True, exist_ok=True)
        if os.access(base / "layerprof", os.W_OK):
            return base / "layerprof"
    return _get_temporary_directory()


@functools.cache
def _get_temporary_directory() -> Path:
    path = tempfile.mkdtemp(prefix="layerprof-kernels-")
    atexit.register(shutil.rmtree, path, ignore_errors=True)
    return Path(path)


def write_entry(path: Path, text: str) -> Path:
    """Write `text` to `path` atomically, and return `path`."""
    with replace_atomically(path) as temporary_path:
        temporary_path.write_text(text, "utf-8")
    return path


def touch_entry(path: Path) -> bool:
    """Mark `path` as most recently used, and return whether it exists."""
    try:
        os.utime(path)
    except FileNotFoundError:
        return False
    return True


def evict_entries() -> None:
    """Remove the least recently used entries beyond MAX_BYTES, and stale temporary files.

    Entries that were used since this process started are kept, because they may still be in use.
    """
    entries = []
    for path in get_directory().iterdir():
        with contextlib.suppress(FileNotFoundError):  # evicted by a concurrent run
            entries.append((path.stat(), path))
    total_bytes: Counter[bool] = Counter()
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime):
        is_header = path.suffix == ".gch"
        total_bytes[is_header] += status.st_size
        age = _PROCESS_START_TIME - status.st_mtime
        is_stale = path.name.startswith(".") and age > STALE_TEMPORARY_SECONDS
        if is_stale or (total_bytes[is_header] > MAX_BYTES and age > 0):
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


def compute_digest(files: Sequence[Path], *settings: object) -> str:
    """Return 32 hexadecimal digits that identify `settings` and the paths and bytes of `files`."""
    digest = hashlib.sha256(ascii((files, settings)).encode())
    for file in files:
        status = file.stat()
        if status.st_ctime < time.time() - STABLE_TIMESTAMP_SECONDS:
            digest.update(_hash_stable_file(file, status.st_ino, status.st_ctime_ns))
        else:
            digest.update(_hash_file(file))
    return digest.hexdigest()[:32]


def _hash_file(file: Path) -> bytes:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").digest()


@functools.cache
def _hash_stable_file(file: Path, *_version: int) -> bytes:
    """Memoize the hash, because a build needs that of about 300 headers several times."""
    return _hash_file(file)
