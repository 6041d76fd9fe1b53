"""Reads the source files that account for a run's time or counts, for the report's listings."""

import datetime
import os
from pathlib import Path
from typing import TYPE_CHECKING

from layerprof.base import limits, native
from layerprof.plan.plan import Plan
from layerprof.store.columns import LINE_IC_COLUMNS
from layerprof.store.profile import excerpt_source
from layerprof.store.redaction import Redactor

if TYPE_CHECKING:
    from layerprof.store.run_data import RunData

MAX_FILE_COUNT = 40
# A file or a line is hot if it has this fraction of one of COST_COLUMNS at some point.
MIN_FRACTION = 0.01
COST_COLUMNS = ["time", *LINE_IC_COLUMNS, "simulated_misses"]
# Debug information can name any file, and results are shared, so only source code is stored.
SOURCE_SUFFIXES = {
    *(".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".cu"),
    *(".f", ".f90", ".f95", ".f03"),
}


def read_hot_source_files(plan: Plan, data: "RunData", redactor: Redactor) -> dict[str, str]:
    """Return the text of the hot files that run.json lacks, by their names in lines.csv.

    Of a user's file, only the lines that the report lists are returned. A file that was modified
    after its code was built is omitted, because its line numbers may differ.
    """
    lines = data.lines
    costs = lines[COST_COLUMNS].astype(float)
    line_fractions = (costs / costs.groupby(lines["point"]).transform("sum")).max(axis=1)
    has_line = lines["line"].notna()
    by_file_and_point = line_fractions[has_line].groupby([lines["file"], lines["point"]]).sum()
    file_fractions = by_file_and_point.groupby(level=0).max().nlargest(MAX_FILE_COUNT)
    build_time = _estimate_build_time(plan, data)
    texts = {}
    for name in map(str, file_fractions[file_fractions >= MIN_FRACTION].index):
        path = locate_source(name, redactor)
        if name in data.run["sources"] or not _is_storable(path, build_time):
            continue
        texts[name] = path.read_text("utf-8", "replace")
        if not path.is_relative_to(native.get_directory()):
            rows = lines[(lines["file"] == name) & has_line]
            hot_rows = rows[line_fractions[rows.index] >= MIN_FRACTION]
            texts[name] = excerpt_source(texts[name], (hot_rows if len(hot_rows) else rows).line)
    return texts


def locate_source(stored_name: str, redactor: Redactor) -> Path:
    """Return the path of the source file that lines.csv calls `stored_name`."""
    builtin_path = native.get_directory() / "include" / stored_name
    is_builtin = stored_name.startswith(("layers/", "harness/")) and builtin_path.is_file()
    return builtin_path if is_builtin else redactor.resolve_path(stored_name)


def _estimate_build_time(plan: Plan, data: "RunData") -> float:
    """Return the earliest of the run's start and its executables' modification times."""
    start_time = datetime.datetime.fromisoformat(data.run["started"]).timestamp()
    executables = (path for path in plan.program_files if os.access(path, os.X_OK))
    # The stored start time is rounded down to a second.
    return min([start_time + 1, *(path.stat().st_mtime for path in executables)])


def _is_storable(path: Path, build_time: float) -> bool:
    is_readable = os.access(path, os.R_OK) and path.is_file()
    if path.suffix.lower() not in SOURCE_SUFFIXES or not is_readable:
        return False
    return path.stat().st_size <= limits.KERNEL_BYTES and path.stat().st_mtime <= build_time
