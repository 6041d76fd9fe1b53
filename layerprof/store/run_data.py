"""The stored tables of a run, which are the only input of graphs, explanations and reports."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from layerprof.base.errors import InputError
from layerprof.base.sequences import group_by
from layerprof.store import columns, formulas
from layerprof.store.captures import CAPTURE_SOURCE, get_capture_names, list_capture_columns
from layerprof.store.layouts import get_accesses_path, get_stacks_path, get_timeline_path
from layerprof.store.notes import Note
from layerprof.store.point_record import PointRecord
from layerprof.store.rows import DETAIL_ROW_CLASSES, CurveRow, NoteRow, ResultRow, TraceRow
from layerprof.store.schema import Row
from layerprof.store.stacks import Stack, decode_stacks
from layerprof.store.subject import Subject

R = TypeVar("R", bound=Row)


class _Tables:
    """Typed access to DataFrames. Each call converts anew, because users may edit the frames."""

    _ATTRIBUTES: ClassVar[dict[type[Row], str]]  # the attribute that holds each row class's table

    def get_rows(self, row_class: type[R], points: Iterable[int] | None = None) -> list[R]:
        """Return the rows of `row_class`'s table, optionally only those of `points`."""
        df = getattr(self, self._ATTRIBUTES[row_class])
        return [] if df.empty else row_class.from_frame(_select_points(df, points))

    def group_rows_by_point(
        self, row_class: type[R], points: Iterable[int] | None = None
    ) -> dict[int, list[R]]:
        """Return `get_rows` by point number. A point without rows has no entry."""
        return group_by(self.get_rows(row_class, points), lambda row: row.get_value("point"))

    def get_notes(self, points: Iterable[int]) -> list[Note]:
        """Return the notes of `points`, in stored order."""
        return [row.to_note() for row in self.get_rows(NoteRow, points)]


@dataclass(repr=False, eq=False)
class RunData(_Tables):
    """The tables of a sweep. Each but `trace` has all of its columns, even if it has no rows."""

    _ATTRIBUTES: ClassVar[dict[type[Row], str]] = {
        ResultRow: "df",
        TraceRow: "trace",
        **{row_class: table for table, row_class in DETAIL_ROW_CLASSES.items()},
    }

    name: str
    df: pd.DataFrame
    threads: pd.DataFrame
    samples: pd.DataFrame
    lines: pd.DataFrame
    loops: pd.DataFrame
    calls: pd.DataFrame
    regions: pd.DataFrame
    parts: pd.DataFrame
    layer_times: pd.DataFrame
    operators: pd.DataFrame
    notes: pd.DataFrame
    trace: pd.DataFrame = field(default_factory=pd.DataFrame)
    run: dict[str, Any] = field(default_factory=dict)  # run.json; empty for a standalone table
    params: list[str] = field(default_factory=list)  # the columns of swept parameters
    directory: Path | None = None  # None for a standalone table

    @property
    def metrics(self) -> dict[str, str]:
        """The user's formulas, by column name."""
        return dict(self.run.get("config", {}).get("metrics", {}))

    @property
    def captures(self) -> list[str]:
        """The columns whose values a program printed."""
        return get_capture_names(self.run)

    @property
    def subjects(self) -> set[Subject]:
        """The distinct values of the column `subject`."""
        return set(map(Subject, self.df["subject"].unique()))

    def get_records(self, points: Iterable[int]) -> list[PointRecord]:
        """Return the records of `points` in stored order, without traces, timelines or stacks."""
        points = list(points)
        details = {
            table: self.group_rows_by_point(row_class, points)
            for table, row_class in DETAIL_ROW_CLASSES.items()
        }
        return [
            PointRecord.from_tables(
                {"results": [result]}
                | {table: rows.get(result.point, []) for table, rows in details.items()}
            )
            for result in self.get_rows(ResultRow, points)
        ]

    def read_timeline(self, point: int) -> dict[str, Any] | None:
        """Return the timeline of one call of `point`, or None if it has none."""
        if self.directory is None:
            return None
        path = get_timeline_path(self.directory, point)
        return dict(json.loads(path.read_bytes())) if path.is_file() else None

    def read_stacks(self, point: int) -> list[Stack]:
        """Return the sampled call stacks of `point`, which has none if it was not sampled."""
        if self.directory is None or not (path := get_stacks_path(self.directory, point)).is_file():
            return []
        try:
            return decode_stacks(json.loads(path.read_bytes()))
        except (ValueError, LookupError, TypeError) as error:
            raise InputError(f"{path} does not hold valid stacks: {error!r}") from None

    def get_sources(self, column: str, points: Iterable[int] | None = None) -> list[str]:
        """Return the origins of `column`'s values, such as ["estimated", "valgrind"] for CPI."""
        is_selected = self.df[column].notna().to_numpy()
        if points is not None:
            is_selected = is_selected & np.isin(self.df["point"].to_numpy(), list(points))

        def find_values(name: str) -> set[str]:
            return set(filter(pd.notna, self.df[name].to_numpy()[is_selected]))

        sources: set[str] = set()
        for name in formulas.find_input_columns(column, self.metrics):
            if name in self.run.get("config", {}).get("events", ()):
                sources |= find_values("events_source")
            elif name in list_capture_columns(self.captures):
                sources.add(CAPTURE_SOURCE)
            elif name in columns.RESULTS and (source := columns.RESULTS[name].source):
                if source in self.df:
                    sources |= find_values(source)
                elif is_selected.any():
                    sources.add(source)
            if name in ("TIC", "Tmisses"):
                sources |= find_values("totals") - {"summed"}
        return sorted(sources - {""})


@dataclass(repr=False, eq=False)
class TraceData(_Tables):
    """The tables of a memory trace."""

    _ATTRIBUTES: ClassVar[dict[type[Row], str]] = {
        ResultRow: "points",
        TraceRow: "table",
        CurveRow: "curves",
        NoteRow: "notes",
    }

    directory: Path
    run: dict[str, Any]  # trace.json
    points: pd.DataFrame
    table: pd.DataFrame  # trace.csv
    curves: pd.DataFrame
    notes: pd.DataFrame

    @property
    def name(self) -> str:
        """The name of the traced config."""
        return str(self.run["name"])

    def count_accesses(self, point: int) -> int:
        """Return the loads and stores of `point`, summed over threads and tensors."""
        return int(self.table.loc[self.table["point"] == point, "accesses"].sum())

    def has_accesses(self, point: int) -> bool:
        """Return whether a sample of `point`'s accesses was stored."""
        return get_accesses_path(self.directory, point).exists()

    def read_accesses(self, point: int) -> dict[str, NDArray[Any]]:
        """Return the sampled accesses of `point`.

        `tensors` holds the tensors' names, and `window` the close-up's start and stop times.
        `whole_K` and `close_up_K` have one column per access to tensor K, and four rows: time,
        offset, thread, and whether the access missed.
        """
        with np.load(get_accesses_path(self.directory, point)) as arrays:
            return dict(arrays)


def _select_points(df: pd.DataFrame, points: Iterable[int] | None) -> pd.DataFrame:
    return df if points is None else df[df["point"].isin(list(points))]
