"""Points that gave a wrong result, crashed, timed out or were refused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from layerprof.analysis.explain.findings import FindingData
from layerprof.analysis.explain.results_index import ResultsIndex
from layerprof.store.notes import Note
from layerprof.store.rows import ResultRow

FAILURE_STATUSES = ("wrong", "crashed", "timeout", "refused")


@dataclass(frozen=True)
class FailedPoint:
    row: ResultRow
    note: Note | None  # None if no reason is stored


@dataclass(frozen=True)
class Failures(FindingData):
    status: str
    points: list[FailedPoint]


def list_failed_points(index: ResultsIndex, rows: Sequence[ResultRow]) -> list[FailedPoint]:
    """Return the failed points among `rows`, in order."""
    failed = (row for row in rows if row.status in FAILURE_STATUSES)
    return [FailedPoint(row, index.get_first_note(row)) for row in failed]


def group_failures(failed_points: Sequence[FailedPoint]) -> Iterator[Failures]:
    """Yield a finding for each status that occurs."""
    for status in FAILURE_STATUSES:
        if points := [point for point in failed_points if point.row.status == status]:
            yield Failures(status, points)
