"""Keeps the replies of layerprof's own code between runs, in the user's cache directory."""

import contextlib
import functools
import json
import os
from pathlib import Path

from layerprof.base import native
from layerprof.plan.plan import Plan
from layerprof.toolchain import cache
from layerprof.toolchain.libraries import find_runtime_dependencies
from layerprof.worker.process import Reply

# These select other libraries, or other code or allocation sizes within them.
ENVIRONMENT_PREFIXES = ("LD_", "GLIBC_", "MALLOC_", "LAYERPROF_")
IGNORED_VARIABLE = "LAYERPROF_LOCK_GROUP"


class StoredReply:
    """A cache entry for the reply that `key` determines, on this machine and installation.

    Users' code may read any file, so its replies must not be stored.
    """

    def __init__(self, plan: Plan, *key: object) -> None:
        environment = sorted(
            item
            for item in os.environ.items()
            if item[0].startswith(ENVIRONMENT_PREFIXES) and item[0] != IGNORED_VARIABLE
        )
        digest = cache.compute_digest([], _stamp_binaries(), plan.machine, environment, *key)
        self._path = cache.get_directory() / f"{digest}.json"

    def load(self) -> Reply | None:
        """Return None if the entry is missing or damaged."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            if cache.touch_entry(self._path):
                return dict(json.loads(self._path.read_bytes()))
        return None

    def store(self, reply: Reply) -> None:
        with contextlib.suppress(OSError):
            cache.write_entry(self._path, json.dumps(reply))


def _stamp_binaries() -> list[tuple[Path, int, int]]:
    statuses = ((path, path.stat()) for path in _list_binaries())
    return [(path, status.st_size, status.st_ctime_ns) for path, status in statuses]


@functools.cache
def _list_binaries() -> list[Path]:
    """Return layerprof's executables and libraries, and the libraries that a worker loads."""
    directory = native.get_directory()
    dependencies = find_runtime_dependencies(directory / "layerprof-worker")
    return sorted({*directory.glob("l*"), *dependencies})
