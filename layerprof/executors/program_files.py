"""The files that a program's first run used, from the log of harness/observer/file_log.cpp."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator
from pathlib import Path

from layerprof.base import native
from layerprof.base.openmp import RUNTIME_PATH
from layerprof.store.dependencies import read_stamp


def read_file_log(log_path: Path) -> list[list[Path]]:
    """Return, for each executed image, the paths that its name, arguments and libraries may be."""
    records = (record.split(b"\0") for record in log_path.read_bytes().split(b"\0\0")[:-1])
    return [
        list(list_named_paths(map(os.fsdecode, words), Path(os.fsdecode(directory))))
        for directory, *words in records
    ]


def list_named_paths(words: Iterable[str], directory: Path) -> Iterator[Path]:
    """Yield each word as a path, and also its value if it has the form `--name=value`."""
    for word in words:
        yield from {directory / word, directory / word.split("=", 1)[-1]}


def count_loaded_runtimes(paths_by_image: list[list[Path]]) -> int:
    """Return how often an image started with an OpenMP runtime."""
    paths = (os.fsencode(path) for paths in paths_by_image for path in paths)
    return sum(bool(RUNTIME_PATH.fullmatch(path)) for path in paths)


def stamp_input_files(paths: Iterable[Path], start_time_ns: int) -> dict[str, str]:
    """Return the stamps of the regular files among `paths` that were last written before
    `start_time_ns`. The others are outputs of the run that started then."""
    stamps = {}
    for path in {Path(os.path.normpath(path)) for path in paths}:
        if path.parts[1:2] in (("proc",), ("sys",), ("dev",)):
            continue
        with contextlib.suppress(OSError):
            status = path.stat()
            is_input = stat.S_ISREG(status.st_mode) and status.st_ctime_ns < start_time_ns
            # The fingerprint covers layerprof's own files.
            if is_input and not path.is_relative_to(native.get_directory()):
                stamps[str(path)] = read_stamp(path) or ""
    return stamps
