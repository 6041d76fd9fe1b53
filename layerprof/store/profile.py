"""Labels and source excerpts for a point's sampled time, shared by explanations and graphs."""

import re
from collections.abc import Callable, Iterable
from pathlib import PurePath

from layerprof.base.sequences import group_by
from layerprof.store.rows import LineRow, LocationRow

OPENMP_RUNTIME = "libgomp"  # the `file` of any OpenMP runtime in lines.csv
# Their time is layerprof's overhead.
HARNESS_LIBRARIES = ("layerprof-worker", "layerprof-sampler", "_worker.", "libobserver")
# The `file` and `library` of time whose code is not known.
OPERATING_SYSTEM, UNKNOWN_CODE = "(kernel)", "(unknown code)"
CONTEXT_LINE_COUNT = 5  # listed on each side of a hot line
OMITTED_LINE = "⋯"  # replaces each line of a source file that was not stored
OPENMP_DIRECTIVE = re.compile(r"\s*(#\s*pragma\s+omp|!\$omp)\s", re.IGNORECASE)


def excerpt_source(source: str, line_numbers: Iterable[int]) -> str:
    """Return `source` with only the lines near `line_numbers`, keeping its numbering.

    OpenMP's directives are kept too, because remedies depend on them.
    """
    offsets = range(-CONTEXT_LINE_COUNT, CONTEXT_LINE_COUNT + 1)
    listed_numbers = {number + offset for number in line_numbers for offset in offsets}
    lines = enumerate(source.removesuffix("\n").split("\n"), 1)
    return "\n".join(
        text if number in listed_numbers or OPENMP_DIRECTIVE.match(text) else OMITTED_LINE
        for number, text in lines
    )


def format_function(row: LocationRow) -> str:
    """Return the row's function, with its library if the row has no line number."""
    if row.file == OPENMP_RUNTIME:
        return "OpenMP itself (mostly waiting)"
    if row.file == OPERATING_SYSTEM:
        return "the operating system's kernel"
    file_name = PurePath(row.file).name
    if row.line:
        return row.function or f"parallel regions of {file_name}"
    library = row.get_value("library") or file_name  # a RegionRow has no library
    return f"{row.function or 'unnamed code'} in {library}"


def format_line(row: LocationRow) -> str:
    """Return "FILE:LINE in FUNCTION", or `format_function(row)` if the row has no line number."""
    if not row.line:
        return format_function(row)
    location = f"{PurePath(row.file).name}:{row.line}"
    return f"{location} in {row.function}" if row.function else location


def compute_time_fractions(
    lines: Iterable[LineRow], get_label: Callable[[LineRow], str]
) -> dict[str, float]:
    """Return each label's fraction of the CPU time of all threads, in descending order."""
    groups = group_by((line for line in lines if line.time), get_label)
    times = {label: sum(line.time or 0 for line in group) for label, group in groups.items()}
    total_time = sum(times.values())
    return {label: times[label] / total_time for label in sorted(times, key=lambda k: -times[k])}
