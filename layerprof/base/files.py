"""Directory creation and atomic file replacement."""

import contextlib
import os
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

from layerprof.base.errors import InputError


def make_directory(directory: Path) -> None:
    """Create `directory` and its parents. Raise InputError unless it is then writable."""
    try:
        directory.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=directory).close()
    except FileExistsError as error:
        raise InputError(
            f"cannot write to {directory}: {error.filename} is not a directory"
        ) from None
    except OSError as error:
        raise InputError(f"cannot write to {directory}: {error.strerror}") from None


@contextlib.contextmanager
def replace_atomically(path: Path) -> Iterator[Path]:
    """Yield a hidden temporary path, and rename it to `path` unless the block raises."""
    temporary_path = path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def replace_file(path: Path, text: str) -> None:
    """Write `text` to `path` atomically: a power failure leaves the old or the new content."""
    with (
        replace_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as file,
    ):
        file.write(text)
        file.flush()
        os.fsync(file.fileno())
