"""Everything measured for one point, as the stages of a sweep add to it."""

import dataclasses
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from layerprof.plan.point import Point
from layerprof.store.columns import MEASURED
from layerprof.store.notes import Note, Reason
from layerprof.store.point_record import PointRecord
from layerprof.store.rows import (
    CallRow,
    CurveRow,
    LayerRow,
    LineRow,
    LoopRow,
    OperatorRow,
    PartRow,
    RegionRow,
    ResultRow,
    SampleRow,
    ThreadRow,
    TraceRow,
)
from layerprof.store.stacks import Stack

COLUMNS_RETAINED_ON_FAILURE = ("oversubscribed", "team_size", "result_check", "race_check", "node")
# Thread 0 only coordinates if its user time is below this fraction of the busiest thread's.
MAX_COORDINATOR_RATIO = 0.1


class CriticalPath(NamedTuple):
    """The critical path in the simulation, where each thread has its own, equally fast core."""

    fraction: float  # of all the work
    is_dynamic: bool  # work goes to whichever thread asks first
    # By thread: the cache lines that it gets from other threads individually, and in streams.
    shared_lines: list[tuple[int, int]]
    l1_misses: int


@dataclass(eq=False)
class PointResult:
    """A point's rows, and the intermediate values that one stage passes to a later one."""

    point: Point
    status: str = "ok"
    notes: list[Note] = field(default_factory=list)

    row: ResultRow = field(default_factory=ResultRow)
    threads: defaultdict[int, ThreadRow] = field(default_factory=lambda: defaultdict(ThreadRow))
    samples: list[SampleRow] = field(default_factory=list)
    # The key is (file, line), or (file, None, function) for code without line information.
    lines: defaultdict[tuple[Any, ...], LineRow] = field(
        default_factory=lambda: defaultdict(LineRow)
    )
    loops: list[LoopRow] = field(default_factory=list)
    calls: list[CallRow] = field(default_factory=list)
    regions: list[RegionRow] = field(default_factory=list)
    parts: list[PartRow] = field(default_factory=list)
    layer_times: list[LayerRow] = field(default_factory=list)
    operators: list[OperatorRow] = field(default_factory=list)
    trace_rows: list[TraceRow] = field(default_factory=list)
    curves: list[CurveRow] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    accesses: dict[str, Any] | None = None
    timeline: dict[str, Any] | None = None
    dependencies: dict[str, str] = field(default_factory=dict)

    # These are not stored.
    first_call_seconds: float = 0
    needs_warm_up: bool = True
    may_omit_warm_up: bool = False  # the rounds find out whether a warm-up affects the time
    is_single_precision: bool = False  # of the arithmetic on a GPU
    critical_path: CriticalPath | None = None
    sampled_times: dict[tuple[str, int], float] | None = None  # per call, by module and address

    @classmethod
    def from_record(cls, point: Point, record: PointRecord) -> Self:
        """Restore a point that was stored after its timing, so that its counts can be added."""
        result = cls(
            point,
            notes=[note for note in record.notes if note.reason is not Reason.NOT_COUNTED_YET],
            row=record.result,
            samples=record.samples,
            loops=record.loops,
            calls=record.calls,
            regions=record.regions,
            parts=record.parts,
            layer_times=record.layer_times,
            operators=record.operators,
        )
        result.threads.update({row.thread: row for row in record.threads})
        for row in record.lines:
            result.lines[_get_line_key(row.file, row.line, row.function or "")] = row
        return result

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def is_final(self) -> bool:
        return all(note.reason is not Reason.NOT_COUNTED_YET for note in self.notes)

    def get_line_row(self, file: str, line: int | None, function: str) -> LineRow:
        """Return the row of a source location, creating it if necessary."""
        return self.lines[_get_line_key(file, line, function)]

    def add_note(self, note: Note) -> None:
        if note not in self.notes:
            self.notes.append(note)

    def fail(self, note: Note) -> None:
        """Set the status that `note.reason` implies, and make `note` the first note."""
        self.status = note.reason.status
        self.notes.insert(0, note)

    def with_pending_counts(self) -> Self:
        """Return a shallow copy to store before the slow counts, in case the run is interrupted."""
        note = Reason.NOT_COUNTED_YET.make_note().for_columns("IC", "misses", label="slow counts")
        return dataclasses.replace(self, notes=[*self.notes, note])

    def to_record(self) -> PointRecord:
        """Return the rows to store. A failed point keeps its trace, but no time and no count."""
        if self.ok and self._find_representative_thread() is not self.threads.get(0):
            self.add_note(Reason.COORDINATOR_THREAD.make_note())
        record = PointRecord(
            self._build_result_row(),
            list(self.notes),
            trace=self.trace_rows,
            curves=self.curves,
            accesses=self.accesses,
            timeline=self.timeline,
            dependencies=self.dependencies,
        )
        if not self.ok:
            return record
        return dataclasses.replace(
            record,
            threads=[
                dataclasses.replace(self.threads[thread], thread=thread)
                for thread in sorted(self.threads)
            ],
            lines=[
                dataclasses.replace(row, file=file, line=line)
                for (file, line, *_), row in self.lines.items()
            ],
            samples=self.samples,
            loops=self.loops,
            calls=self.calls,
            regions=self.regions,
            parts=self.parts,
            layer_times=self.layer_times,
            operators=self.operators,
            stacks=self.stacks,
        )

    def _build_result_row(self) -> ResultRow:
        if self.ok:
            values = self.row.to_dict() | self._summarize_threads()
        else:
            values = {name: self.row.get_value(name) for name in COLUMNS_RETAINED_ON_FAILURE}
        values |= self.point.get_columns() | {"status": self.status, "subject": self.point.subject}
        return ResultRow.from_dict(values)

    def _find_representative_thread(self) -> ThreadRow | None:
        """Return thread 0, or the busiest thread if a program's thread 0 only coordinates."""
        first = self.threads.get(0)
        if not first or not self.point.subject.is_whole_program:
            return first
        others = (row for row in self.threads.values() if row.outside_team)
        busiest = max(others, key=lambda row: row.user_time or 0, default=first)
        max_seconds = MAX_COORDINATOR_RATIO * (busiest.user_time or 0)
        return busiest if (first.user_time or 0) < max_seconds else first

    def _summarize_threads(self) -> dict[str, Any]:
        """Return one thread's counts, and the sums that no thread is missing from."""
        counts: dict[str, Any] = {}
        if first := self._find_representative_thread():
            values = first.to_dict()
            names = [name for name in values if name in MEASURED or name in first.extra]
            counts = {name: values[name] for name in names if values[name] is not None}
        for name in ("IC", "misses"):
            by_thread = [row.get_value(name) for row in self.threads.values()]
            if by_thread and None not in by_thread:
                counts |= {f"T{name}": sum(by_thread), "totals": "summed"}
        return counts


def _get_line_key(file: str, line: int | None, function: str) -> tuple[Any, ...]:
    return (file, line) if line or not function else (file, line, function)
