"""Reads a results directory, a standalone CSV, a DataFrame or the lab's table."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from layerprof.base.errors import InputError
from layerprof.store import (
    columns,
    delimited,
    formulas,
    lab_table,
    layouts,
    migration,
    parameters,
    projection,
    values,
)
from layerprof.store.captures import get_capture_names, list_capture_columns
from layerprof.store.delimited import RawTable
from layerprof.store.rows import NoteRow, ResultRow
from layerprof.store.run_data import RunData, TraceData
from layerprof.store.run_file import matches_trace, read_run
from layerprof.store.schema import Column
from layerprof.store.subject import Subject
from layerprof.store.summary_rows import reject_summary_rows

STATUSES = ("ok", "wrong", "crashed", "timeout", "refused", "skipped")
TRACE_KINDS = {"impl": str, "omp_threads": int, "thread": int, "tensor": str}


def read_results(path: str | Path) -> RunData:
    """Read a results directory, a directory that contains exactly one run, or a table's file."""
    try:
        return _read_sweep(_locate_results(Path(os.path.expanduser(path))))  # noqa: PTH111 (Path's raises on ~unknown)
    except OSError as error:
        raise InputError(f"{error.filename or path} cannot be read: {error.strerror}") from None


def read_result_rows(directory: Path) -> list[ResultRow]:
    """Read only results.csv of a results directory, and return its rows in order of `point`."""
    df, _ = _read_results_table(directory / "results.csv", read_run(directory / "run.json"))
    return sorted(ResultRow.from_frame(df), key=lambda row: row.point)


def read_frame(frame: pd.DataFrame) -> RunData:
    """Read `frame` through its CSV form, so that it is validated and completed as a file is."""
    index_names = [name for name in frame.index.names if name is not None and name not in frame]
    frame = frame.reset_index(index_names) if index_names else frame
    present_names = [str(name).lower() for name in frame.columns]
    for name in ("impl", "omp_threads", "ET"):
        if name.lower() not in present_names and not lab_table.is_lab_table(list(frame.columns)):
            raise InputError(
                f"the DataFrame has no column {name}; it needs impl, omp_threads and ET"
            )
    df, params = _read_results_table(Path("the DataFrame"), {}, frame.to_csv(index=False))
    return _build_standalone_run("results", df, params)


def read_trace(directory: Path) -> TraceData:
    """Read the memory trace in a results directory."""
    run, files = read_run(directory / layouts.TRACE.run_file), layouts.TRACE.tables
    points, params = _read_results_table(directory / files["results"], run)

    def read_table(name: str, known_columns: Mapping[str, Column]) -> pd.DataFrame:
        kinds = _get_kinds(known_columns) | _get_text_param_kinds(run)
        table = _read_raw_table(directory / files[name], kinds | dict.fromkeys(params), run)
        df = values.convert_table(table, kinds)
        return df.sort_values("point", kind="stable", ignore_index=True)

    return TraceData(
        directory,
        run,
        points.sort_values("point", ignore_index=True),
        read_table("trace", columns.POINT | columns.TRACE),
        read_table("curves", columns.CURVES),
        read_table("notes", columns.NOTES),
    )


def _build_standalone_run(name: str, df: pd.DataFrame, params: list[str]) -> RunData:
    details = {
        table: values.add_missing_columns(pd.DataFrame(), _get_kinds(known_columns))
        for table, known_columns in columns.DETAILS.items()
    }
    details["notes"] = _add_missing_notes(details["notes"], df)
    return RunData(name, df, **details, run={}, params=params, directory=None)


def _read_sweep(path: Path) -> RunData:
    directory = path.parent
    if path.name != "results.csv" or not (directory / "run.json").exists():
        name = path.stem.strip(" .") or "results"
        return _build_standalone_run(name, *_read_results_table(path, {}))

    run = read_run(directory / "run.json")
    df, params = _read_results_table(path, run)
    details = {
        name: _read_detail_table(directory / f"{name}.csv", run, df) for name in columns.DETAILS
    }
    details["notes"] = _add_missing_notes(details["notes"], df)
    trace_path = directory / "trace.csv"
    if trace_path.exists() and matches_trace(run, directory / "trace.json"):
        table = migration.migrate_table(_read_raw_table(trace_path, TRACE_KINDS, {}), run)
        details["trace"] = values.convert_table(table, TRACE_KINDS)
    name = run.get("name") or directory.resolve().name
    return RunData(name, df, **details, run=run, params=params, directory=directory)


def _add_missing_notes(notes: pd.DataFrame, df: pd.DataFrame) -> pd.DataFrame:
    """Add rows for the points that have a `note` in `df` but no row in `notes`."""
    if not (lacks_notes := df["note"].notna() & ~df["point"].isin(notes["point"])).any():
        return notes
    points = df[lacks_notes]
    rows = [
        NoteRow.from_note(note).to_dict() | {name: point[name] for name in columns.LINK}
        for point in points[[*columns.LINK, "status", "note"]].to_dict("records")
        for note in migration.parse_notes(point["status"], point["note"])
    ]
    return pd.DataFrame([*notes.to_dict("records"), *rows]) if rows else notes


def _locate_results(path: Path) -> Path:
    """Return the results table that `path` is, contains or belongs to."""
    if path.name == "run.json":
        return path.with_name("results.csv")
    if not path.is_dir():
        return path
    if (path / "results.csv").exists() or (path / "run.json").exists():
        return path / "results.csv"
    runs = sorted(path.glob("results/*/results.csv")) or sorted(path.glob("*/results.csv"))
    if not runs:
        raise InputError(f"{path} holds no results.csv, and no results/NAME/ with one")
    if len(runs) > 1:
        choices = ", ".join(str(run.parent) for run in runs[:20])
        raise InputError(f"{path} holds {len(runs)} runs; name one: {choices}")
    return runs[0]


def _get_kinds(table: Mapping[str, Column]) -> dict[str, type]:
    return {name: column.kind for name, column in table.items()}


def _get_events(run: dict[str, Any]) -> list[str]:
    return list(run.get("config", {}).get("events", ()))


def _get_text_param_kinds(run: dict[str, Any]) -> dict[str, type]:
    """A parameter with a string value in the config stays text, even if its cells are numeric."""
    params = run.get("config", {}).get("params", {})
    return {name: str for name in params if any(isinstance(value, str) for value in params[name])}


def _read_raw_table(
    path: Path, known_columns: Mapping[str, object], run: dict[str, Any]
) -> RawTable:
    """A run's table may be missing or empty, except for the results of a finished run."""
    is_unfinished = not run.get("finished", True)
    text = delimited.read_text(path, is_unfinished) if path.exists() or not run else ""
    if not text and (is_unfinished or (run and path.stem != "results")):
        return RawTable(path, {}, [])
    if not path.exists():
        raise InputError(f"{path} is missing")
    return migration.migrate_table(delimited.parse_table(text, path, known_columns), run)


def _read_detail_table(path: Path, run: dict[str, Any], results: pd.DataFrame) -> pd.DataFrame:
    kinds = _get_kinds(columns.DETAILS[path.stem])
    if path.stem == "threads":
        kinds |= dict.fromkeys(_get_events(run), float)
    elif path.stem == "samples":
        kinds |= dict.fromkeys(get_capture_names(run), float)
    df = values.convert_table(_read_raw_table(path, kinds, run), kinds, add_missing=True)
    is_stored = df["point"].isin(results["point"])
    return df if is_stored.all() else df[is_stored].reset_index(drop=True)


def _read_results_table(
    path: Path, run: dict[str, Any], text: str | None = None
) -> tuple[pd.DataFrame, list[str]]:
    """Return the table with all its columns, and its parameters. `text` replaces the file's."""
    params, metrics = list(run.get("params", ())), run.get("config", {}).get("metrics", {})
    kinds = _get_kinds(columns.RESULTS) | dict.fromkeys([*_get_events(run), *metrics], float)
    kinds |= dict.fromkeys(list_capture_columns(captures := get_capture_names(run)), float)
    kinds |= _get_text_param_kinds(run)
    known_columns = kinds | dict.fromkeys(params) | lab_table.KINDS
    if text is None:
        table = _read_raw_table(path, known_columns, run)
    else:
        table = delimited.parse_table(text, path, known_columns)
    table = migration.rename_user_subject(table, run)
    is_lab_table = lab_table.is_lab_table(table.columns)
    for name in {*columns.DERIVED, *metrics} - ({"MHz"} if is_lab_table else set()):
        table.columns.pop(name, None)  # recomputed, since a spreadsheet may have altered it

    df = values.convert_table(table, kinds | lab_table.KINDS if is_lab_table else kinds)
    if not run:
        reject_summary_rows(df, table)
    if is_lab_table:
        _require_values(df, table, ["reps", *(n for n in lab_table.IMPL_COLUMNS if n in df)])
        df, params = lab_table.convert_table(df)
    if table.columns:
        _validate_points(df, table)
    if not run:
        # Sort the columns, so that nothing depends on their order in the file.
        df = values.add_missing_columns(df.sort_index(axis="columns"), _get_kinds(columns.RESULTS))
        params = parameters.infer_params(df, params, table)
    header = columns.build_results_header(params, _get_events(run), list(metrics), captures)
    df = values.add_missing_columns(df, {name: kinds.get(name, str) for name in header})
    df["caches"] = df["caches"].fillna("warm")  # tables without the column used warm caches
    if df["subject"].hasnans:
        df["subject"] = df["subject"].fillna(migration.infer_subjects(df, run))
    if not run:
        if df["point"].isna().any() or not df["point"].is_unique:
            df["point"] = pd.array(range(len(df)), "Int64")
    elif table.columns:
        _require_values(df, table, ["point"])
    df = projection.add_projected_columns(df, params)
    return formulas.compute_derived_columns(df, params, metrics, run.get("problem_params")), params


def _require_values(df: pd.DataFrame, table: RawTable, names: list[str]) -> None:
    for name in names:
        if name not in df:
            raise InputError(f"{table.path} has no column {name}")
        if (is_empty := df[name].isna()).any():
            raise table.make_error(int(is_empty.argmax()), f"{name} is empty")


def _validate_points(df: pd.DataFrame, table: RawTable) -> None:
    """Normalize `status`, which defaults to "ok", and reject the first invalid row."""
    if "ET" not in df:
        raise InputError(f"{table.path} has no column ET")
    _require_values(df, table, ["impl", "omp_threads", "status" if "status" in df else "ET"])
    df["status"] = df["status"].str.lower() if "status" in df else "ok"
    checks = {
        "status": (~df["status"].isin(STATUSES), f"one of {', '.join(STATUSES)}"),
        "omp_threads": (df["omp_threads"] < 1, "at least 1"),
        "ET": (df["ET"] < 0, "a time"),
    }
    if "subject" in df:
        is_unknown = df["subject"].notna() & ~df["subject"].isin(list(map(str, Subject)))
        checks["subject"] = (is_unknown, f"one of {', '.join(Subject)}")
    for name, (is_invalid, expected) in checks.items():
        if is_invalid.any():
            index = int(is_invalid.argmax())
            cell = table.columns[name][index]
            raise table.make_error(index, f"{name} = {cell[:80]!r} is not {expected}")
