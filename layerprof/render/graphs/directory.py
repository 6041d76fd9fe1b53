"""Replaces the graphs in a directory that may also contain the user's files.

A hidden manifest lists a hash of the name and content of each graph that layerprof wrote. A file
is removed only if its hash is listed.
"""

import hashlib
import itertools
from collections.abc import Iterable
from pathlib import Path

from layerprof.base.files import make_directory, replace_atomically
from layerprof.base.locks import lock_file
from layerprof.render.graphs.graph import Graph

MANIFEST_NAME = ".layerprof-graphs"


def replace_graphs(directory: Path, graphs: Iterable[Graph]) -> None:
    """Write `graphs` to `directory`, and remove the unmodified graphs of earlier runs.

    A user's file that has the name of a new graph is renamed to STEM.keptN.SUFFIX.
    """
    files = {name: content for graph in graphs for name, content in graph.get_files().items()}
    if not files and not directory.is_dir():
        return
    make_directory(directory)
    with (directory / MANIFEST_NAME).open("a+b") as manifest, lock_file(manifest):
        manifest.seek(0)
        new_hashes = [_hash_file(name, content) for name, content in files.items()]
        generated_hashes = {*manifest.read().split(), *new_hashes}
        for path in [*directory.glob("*.png"), *directory.glob("*.svg")]:
            is_regular_file = path.is_file() and not path.is_symlink()
            if is_regular_file and _hash_file(path.name, path.read_bytes()) in generated_hashes:
                path.unlink()
            elif path.name in files:
                _rename_to_backup(path)
        manifest.truncate(0)
        manifest.write(b"".join(digest + b"\n" for digest in new_hashes))
        manifest.flush()
        for name, content in files.items():
            # A partially written graph would have an unlisted hash, and so be kept as the user's.
            with replace_atomically(directory / name) as temporary_path:
                temporary_path.write_bytes(content)


def _hash_file(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode(errors="replace") + b"/" + content).hexdigest().encode()


def _rename_to_backup(path: Path) -> None:
    candidates = (path.with_stem(f"{path.stem}.kept{number}") for number in itertools.count(1))
    path.rename(next(candidate for candidate in candidates if not candidate.exists()))
