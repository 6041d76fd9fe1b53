"""All rows of one point, as the sweep hands them to the writer."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

from layerprof.store import columns
from layerprof.store.notes import SEPARATOR, Note, Reason
from layerprof.store.rows import (
    ROW_CLASSES,
    CallRow,
    CurveRow,
    LayerRow,
    LineRow,
    LoopRow,
    NoteRow,
    OperatorRow,
    PartRow,
    RegionRow,
    ResultRow,
    SampleRow,
    ThreadRow,
    TraceRow,
)
from layerprof.store.schema import Row
from layerprof.store.stacks import Stack, decode_stacks, encode_stacks


@dataclass(slots=True)
class PointRecord:
    """One point's rows in every table. `to_dict` fills in the columns that repeat `result`."""

    result: ResultRow
    notes: list[Note] = field(default_factory=list)
    threads: list[ThreadRow] = field(default_factory=list)
    samples: list[SampleRow] = field(default_factory=list)
    lines: list[LineRow] = field(default_factory=list)
    loops: list[LoopRow] = field(default_factory=list)
    calls: list[CallRow] = field(default_factory=list)
    regions: list[RegionRow] = field(default_factory=list)
    parts: list[PartRow] = field(default_factory=list)
    layer_times: list[LayerRow] = field(default_factory=list)
    operators: list[OperatorRow] = field(default_factory=list)
    trace: list[TraceRow] = field(default_factory=list)
    curves: list[CurveRow] = field(default_factory=list)
    stacks: list[Stack] = field(default_factory=list)
    timeline: dict[str, Any] | None = None  # one call, in the trace event format
    accesses: dict[str, Any] | None = None  # the arrays that TraceData.read_accesses returns
    dependencies: dict[str, str] = field(default_factory=dict)  # see dependencies.py

    @property
    def has_pending_counts(self) -> bool:
        """Whether the point is timed, but its slow counts are still to be measured."""
        return any(note.reason is Reason.NOT_COUNTED_YET for note in self.notes)

    @classmethod
    def from_tables(cls, tables: Mapping[str, list[Any]]) -> Self:
        """Build a record from one point's typed rows, keyed by table name."""
        details: dict[str, Any] = dict(tables)
        (result,) = details.pop("results")
        notes = [row.to_note() for row in details.pop("notes", ())]
        return cls(result, notes, **details)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> Self:
        """Build a record from the output of `to_dict`."""
        record = cls.from_tables(
            {
                table: list(map(row_class.from_dict, values.get(table, ())))
                for table, row_class in ROW_CLASSES.items()
            }
        )
        record.dependencies = values.get("dependencies", {})
        record.timeline = values.get("timeline")
        record.stacks = decode_stacks(values["stacks"]) if "stacks" in values else []
        return record

    def to_dict(self) -> dict[str, Any]:
        """Return each table's rows as dicts of their non-empty cells, and any timeline and stacks.

        The result is JSON-serializable, and omits `accesses`.
        """
        result = _get_cells(self.result) | {"note": SEPARATOR.join(n.text for n in self.notes)}

        def select_cells(*names: str) -> dict[str, Any]:
            return {name: result[name] for name in names if name in result}

        link = select_cells(*columns.LINK)
        # A row's cells override its table's defaults, and are overridden by the point's identity.
        defaults = {
            "threads": select_cells(*columns.SOURCES),
            "trace": select_cells(*self.result.extra),
        }
        identities = {"trace": select_cells(*columns.POINT, "point", "status", "note")}
        values: dict[str, Any] = {"results": [result]}
        for table in [name for name in ROW_CLASSES if name != "results"]:
            rows = map(NoteRow.from_note, self.notes) if table == "notes" else getattr(self, table)
            values[table] = [
                defaults.get(table, {}) | _get_cells(row) | identities.get(table, link)
                for row in rows
            ]
        if self.timeline is not None:
            values["timeline"] = self.timeline
        if self.dependencies:
            values["dependencies"] = self.dependencies
        if self.stacks:
            values["stacks"] = encode_stacks(self.stacks)
        return values


def _get_cells(row: Row) -> dict[str, Any]:
    return {name: value for name, value in row.to_dict().items() if value is not None}
