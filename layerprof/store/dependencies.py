"""The files that a point turned out to depend on, which decide whether its run can be resumed.

They are known only after the point has run, so they cannot be part of the run's fingerprint.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from layerprof.store.redaction import Redactor

DEPENDENCIES_KEY = "dependencies"  # of run.json, until the run has finished


def read_stamp(path: Path) -> str | None:
    """Return a text that changes whenever the file does, or None if the file cannot be found."""
    try:
        status = path.stat()
    except OSError:
        return None
    return f"{status.st_size} {status.st_mtime_ns}"


def add_dependencies(run: dict[str, Any], stamps: Mapping[str, str]) -> bool:
    """Add `stamps` to `run`, and return whether that changed it.

    A file that points saw in different versions gets an empty stamp, which no version matches.
    """
    previous_stamps = run.get(DEPENDENCIES_KEY, {})
    new_stamps = {
        path: "" if path in previous_stamps else stamp
        for path, stamp in stamps.items()
        if previous_stamps.get(path) not in (stamp, "")
    }
    if new_stamps:
        run[DEPENDENCIES_KEY] = previous_stamps | new_stamps
    return bool(new_stamps)


def are_unchanged(stamps: Mapping[str, str], redactor: Redactor) -> bool:
    """Return whether each file still has its stamp. The paths may have been redacted."""
    return all(read_stamp(redactor.resolve_path(path)) == stamp for path, stamp in stamps.items())


def is_same_run(
    previous_run: Mapping[str, Any], run: Mapping[str, Any], redactor: Redactor
) -> bool:
    """Return whether the points of `previous_run` measured what those of `run` will."""
    return previous_run.get("fingerprint") == run["fingerprint"] and are_unchanged(
        previous_run.get(DEPENDENCIES_KEY, {}), redactor
    )
