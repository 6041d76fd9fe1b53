"""Writes a results directory so that a run can be interrupted at any moment.

A point's rows are appended to the detail tables first and to results.csv last, so a point exists
once its line in results.csv is complete. A point that was stored before its slow counts gets new
rows in the same order. Every other write replaces a file atomically.
"""

import csv
import io
import itertools
import json
import shutil
import time
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any

from layerprof.base.files import replace_atomically, replace_file
from layerprof.base.sequences import group_by
from layerprof.store.cells import from_cell, to_cell
from layerprof.store.dependencies import add_dependencies, is_same_run
from layerprof.store.layouts import (
    MEMORY_DIRECTORY,
    STACKS_DIRECTORY,
    SWEEP,
    TIMELINES_DIRECTORY,
    TRACE,
    Layout,
    get_accesses_path,
    get_stacks_path,
    get_timeline_path,
)
from layerprof.store.notes import SEPARATOR, Reason
from layerprof.store.point_record import PointRecord
from layerprof.store.redaction import Redactor
from layerprof.store.rows import ResultRow
from layerprof.store.stacks import Stack, decode_stacks, encode_stacks, format_folded

COUNT_TABLES = (
    "threads",
    "lines",
    "operators",
    "notes",
    "results",
)  # the tables that slow counts change
FLUSH_INTERVAL_FACTOR = 20  # the interval between flushes, as a multiple of a flush's duration

RawRow = dict[str, str]  # a row's cells as they are in the file


class RunWriter:
    """Writes the points of `run` to `directory`, passing everything through `redactor`.

    If the directory holds an unfinished run with the same fingerprint and unchanged dependencies,
    that run is resumed. Otherwise a previous sweep is moved to history/, and a previous trace,
    which is reproducible, is overwritten.
    """

    def __init__(
        self, directory: Path, run: dict[str, Any], redactor: Redactor, layout: Layout = SWEEP
    ) -> None:
        self.directory, self.run, self.redactor, self.layout = directory, run, redactor, layout
        self.history_directory: Path | None = None  # where the previous run was moved
        self.headers = layout.build_headers(run)
        self.completed_points: dict[int, str] = {}  # the node that timed each stored point
        self.uncounted_points: set[int] = set()  # the stored points that lack their slow counts
        self._buffered_records: dict[int, PointRecord] = {}  # counted, and stored by `flush`
        self._next_flush_time = 0.0
        previous_run = read_previous_run(directory, layout)
        if is_same_run(previous_run, run, redactor) and self._can_resume(previous_run):
            self.run = previous_run
            self._resume_run()
        else:
            self._start_run(previous_run)

    def append(self, record: PointRecord) -> None:
        """Store a new point, or buffer the replacement of one of `uncounted_points`."""
        point = record.result.point
        if point in self.uncounted_points:
            self._buffered_records[point] = record
            if time.monotonic() > self._next_flush_time:
                self.flush()
            return
        if add_dependencies(self.run, self.redactor.redact(record.dependencies)):
            self.save_run()
        if record.timeline is not None:
            (self.directory / TIMELINES_DIRECTORY).mkdir(exist_ok=True)
            timeline = json.dumps(self.redactor.redact(record.timeline))
            replace_file(get_timeline_path(self.directory, point), timeline)
        self._write_stacks(point, record.stacks)
        if record.accesses is not None:
            import numpy as np  # a sweep starts without this slow import

            with replace_atomically(get_accesses_path(self.directory, point)) as temporary_path:
                np.savez_compressed(temporary_path, **record.accesses)
        tables = record.to_dict()
        for table in filter(tables.get, self.headers):
            with self._get_path(table).open("a", encoding="utf-8", newline="") as file:
                file.write(self._format_rows(table, tables[table]))
        self.completed_points[point] = record.result.node or ""
        if record.has_pending_counts:
            self.uncounted_points.add(point)

    def flush(self) -> None:
        """Store the buffered records. This rewrites entire tables, so `append` rate-limits it."""
        start_time = time.monotonic()
        records = {point: record.to_dict() for point, record in self._buffered_records.items()}
        for table in COUNT_TABLES if records else ():
            new_rows = [row for tables in records.values() for row in tables[table]]
            self._rewrite_table(table, lambda point: point not in records, new_rows)
        self.uncounted_points -= records.keys()
        self._buffered_records = {}
        self._next_flush_time = start_time + FLUSH_INTERVAL_FACTOR * (time.monotonic() - start_time)

    def rewrite_results(self, rows: Iterable[ResultRow]) -> None:
        """Replace the content of the results table with `rows`."""
        header = format_csv([self.headers["results"]])
        body = self._format_rows("results", (row.to_dict() for row in rows))
        replace_file(self._get_path("results"), header + body)

    def save_run(self) -> None:
        """Redact `run` and write it to the run file."""
        self.run = self.redactor.redact(self.run)
        replace_file(self.directory / self.layout.run_file, json.dumps(self.run, indent=1) + "\n")

    def _get_path(self, table: str) -> Path:
        return self.directory / self.layout.tables[table]

    def _write_stacks(self, point: int, stacks: list[Stack]) -> None:
        paths = [get_stacks_path(self.directory, point, suffix) for suffix in (".json", ".folded")]
        if not stacks:
            if self.layout is SWEEP:  # an interrupted run may have left some
                for path in paths:
                    path.unlink(missing_ok=True)
            return
        content = encode_stacks(stacks)
        content["frames"] = self.redactor.redact(content["frames"])
        paths[0].parent.mkdir(exist_ok=True)
        replace_file(paths[0], json.dumps(content, separators=(",", ":")))
        replace_file(paths[1], format_folded(decode_stacks(content)))

    def _format_rows(self, table: str, rows: Iterable[Mapping[str, Any]]) -> str:
        redact, header = self.redactor.redact, self.headers[table]
        return format_csv([redact(row.get(name), name) for name in header] for row in rows)

    def _start_run(self, previous_run: dict[str, Any]) -> None:
        if self.layout is SWEEP:
            self._move_to_history(previous_run)
        else:
            for path in self.directory.glob(str(get_accesses_path(Path(), "[0-9]*"))):
                path.unlink()
        self.save_run()
        for table, header in self.headers.items():
            self._get_path(table).parent.mkdir(exist_ok=True)
            replace_file(self._get_path(table), format_csv([header]))

    def _can_resume(self, previous_run: dict[str, Any]) -> bool:
        """A run is not resumed if a table is missing, or a spreadsheet has changed its header."""
        for table, header in self.headers.items():
            path, header_line = self._get_path(table), format_csv([header]).encode()
            if not path.is_file() or not path.read_bytes().startswith(header_line):
                return False
        return not previous_run["finished"]

    def _resume_run(self) -> None:
        """Drop the rows of partially written points, and find what the other points lack."""
        results = self._rewrite_table("results", lambda _: True)
        self.completed_points = {int(row["point"]): row["node"] for row in results}
        details = {
            table: self._rewrite_table(table, self.completed_points.__contains__)
            for table in self.headers.keys() - {"results"}
        }
        notes = group_by(details["notes"], lambda row: row["point"])
        self.uncounted_points = {
            int(row["point"]) for row in results if _needs_counts(row, notes.get(row["point"], []))
        }

    def _rewrite_table(
        self,
        table: str,
        should_keep_point: Callable[[int], bool],
        new_rows: Iterable[Mapping[str, Any]] = (),
    ) -> list[RawRow]:
        """Filter `table` by point, append `new_rows`, and return its previous complete rows."""
        path = self._get_path(table)
        content = path.read_bytes()
        header, *lines = content[: content.rfind(b"\n")].decode().split("\n")
        rows = list(csv.DictReader(lines, self.headers[table]))
        retained_lines = [
            line
            for line, row in zip(lines, rows, strict=True)
            if should_keep_point(int(row["point"]))
        ]
        replace_file(path, "\n".join([header, *retained_lines, self._format_rows(table, new_rows)]))
        return rows

    def _move_to_history(self, previous_run: dict[str, Any]) -> None:
        """Copy the previous sweep and then delete it, so that a complete copy always exists."""
        directory = self.directory
        names = [*reversed(list(SWEEP.tables.values())), "report.html", SWEEP.run_file]
        files = [directory / name for name in names if (directory / name).is_file()]
        if not files:
            return
        history = directory / "history"
        staging_directory = history / ".partial"
        shutil.rmtree(staging_directory, ignore_errors=True)
        staging_directory.mkdir(parents=True)
        # The trace is copied but not deleted, since the next sweep may be of the traced code. The
        # reader checks that.
        trace_paths = [
            directory / name for name in (TRACE.tables["trace"], TRACE.run_file, MEMORY_DIRECTORY)
        ]
        point_directories = [directory / TIMELINES_DIRECTORY, directory / STACKS_DIRECTORY]
        for path in filter(Path.exists, [*files, *trace_paths, *point_directories]):
            copy_path = shutil.copytree if path.is_dir() else shutil.copy2
            copy_path(path, staging_directory / path.name)
        stamp = "".join(filter(str.isdigit, str(previous_run.get("started"))))[:14] or "earlier"
        candidates = (history / (f"{stamp}-{k}" if k > 1 else stamp) for k in itertools.count(1))
        destination = next(path for path in candidates if not path.exists())
        self.history_directory = staging_directory.rename(destination)
        for file in files:
            file.unlink()
        for path in point_directories:
            shutil.rmtree(path, ignore_errors=True)


def _needs_counts(result: RawRow, notes: list[RawRow]) -> bool:
    """Return whether a stored point lacks its slow counts.

    `flush` replaces notes.csv before results.csv. If it was interrupted between them, the point
    has its final notes, but the `note` of its stale result is not their concatenation.
    """
    if any(Reason.from_name(note["reason"]) is Reason.NOT_COUNTED_YET for note in notes):
        return True
    expected_note = SEPARATOR.join(from_cell(note["text"]) for note in notes)
    return result["status"] == "ok" and from_cell(result["note"]).split() != expected_note.split()


def read_previous_run(directory: Path, layout: Layout = SWEEP) -> dict[str, Any]:
    """Return the content of `directory`'s run file, or {} if it is missing or invalid."""
    try:
        return dict(json.loads((directory / layout.run_file).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return {}


def format_csv(rows: Iterable[Iterable[object]]) -> str:
    """Return `rows` as CSV text, with one line per row."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(map(to_cell, row) for row in rows)
    return text.getvalue()
