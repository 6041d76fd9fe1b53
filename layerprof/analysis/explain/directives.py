"""Reads the OpenMP directives in the stored source, so that a remedy fits the code."""

import re
from dataclasses import dataclass
from pathlib import PurePath

from layerprof.analysis.explain.location import Location
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.store.profile import OPENMP_DIRECTIVE
from layerprof.store.rows import RegionRow, TimedRow

SCHEDULE_CLAUSE = re.compile(r"schedule ?\((?:[\w ,]+:)? ?(\w+) ?(?:, ?([^()]+))?\)", re.IGNORECASE)


@dataclass(frozen=True)
class Schedule:
    """How a combined construct, such as `parallel for`, divides its work."""

    kind: str  # that of the `schedule` clause, or "sections"
    chunk_size: str | None = None  # as it is written in the source


def read_schedule(index: ResultsIndex, region: RegionRow) -> Schedule | None:
    """Return the schedule in the directive of `region`, if that has one and is stored."""
    lines = index.get_source_lines(region.file)
    if not region.line or region.line > len(lines):
        return None
    directive = lines[region.line - 1]
    if not OPENMP_DIRECTIVE.match(directive):
        return None
    if clause := SCHEDULE_CLAUSE.search(directive):
        return Schedule(clause[1].lower(), clause[2])
    return Schedule("sections") if "sections" in directive.lower().split() else None


def find_unused_directive(index: ResultsIndex, row: TimedRow) -> Location | None:
    """Return the last `parallel` directive above a program's hottest line, if it opens no region.

    layerprof builds a kernel itself, so only a program can lack the compiler's flag.
    """
    lines = [line for line in index.get_lines(row) if line.line and line.time]
    if not lines or not row.subject.is_whole_program or index.uses_openmp(row):
        return None
    hottest = max(lines, key=lambda line: line.time or 0)
    numbers = [
        number
        for number, text in enumerate(index.get_source_lines(hottest.file), 1)
        if OPENMP_DIRECTIVE.match(text) and "parallel" in text.lower().split()
    ]
    above = [number for number in numbers if number < (hottest.line or 0)]
    return Location(PurePath(hottest.file).name, (above or numbers[:1])[-1]) if numbers else None
