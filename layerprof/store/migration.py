"""Upgrades results of earlier formats in memory, as they are read. No file is modified."""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from layerprof.store import columns
from layerprof.store.delimited import RawTable
from layerprof.store.notes import SEPARATOR, Note, Reason
from layerprof.store.subject import Subject

if TYPE_CHECKING:
    import pandas as pd

FIRST_FORMAT_WITH_SUBJECT = 4
_FORMULA_NAME = re.compile(r"""["'][^"']*["']|\w+""")  # a column's name may be quoted


def migrate_run(run: dict[str, Any]) -> dict[str, Any]:
    """Return the content of a run file as the current format has it."""
    return _rename_clashing_columns(_add_problem_params(run))


def _add_problem_params(run: dict[str, Any]) -> dict[str, Any]:
    """Before format 4, a program's run did not list the parameters that every command takes."""
    commands = [str(words) for words in run.get("config", {}).get("commands", {}).values()]
    if not commands or "problem_params" in run:
        return run
    names = [n for n in run.get("params", ()) if all(f"{{{n}}}" in text for text in commands)]
    return run | {"problem_params": names}


def _rename_clashing_columns(run: dict[str, Any]) -> dict[str, Any]:
    """Append `_` to each parameter and metric whose name a later format gave to a column."""
    config = run.get("config", {})
    user_names = [*run.get("params", ()), *config.get("metrics", ())]
    renamed = {
        name: _make_unique_name(name, user_names)
        for name in user_names
        if run["format"] < columns.FORMAT and name in columns.RESULTS
    }
    if not renamed:
        return run

    def rename_column(name: str) -> str:
        return renamed.get(name, name)

    def rewrite_formula(formula: str) -> str:
        return _FORMULA_NAME.sub(lambda name: renamed.get(name[0].strip("\"'"), name[0]), formula)

    params, metrics = config.get("params", {}), config.get("metrics", {})
    config = config | {
        "params": {rename_column(name): values for name, values in params.items()},
        "metrics": {rename_column(name): rewrite_formula(text) for name, text in metrics.items()},
    }
    name_lists = {
        key: list(map(rename_column, run[key]))
        for key in ("params", "problem_params")
        if key in run
    }
    return run | name_lists | {"config": config, "renamed": renamed}


def migrate_table(table: RawTable, run: dict[str, Any]) -> RawTable:
    """Apply `migrate_run`'s renames to the columns of `table`."""
    return _rename_columns(table, run.get("renamed", {}))


def rename_user_subject(table: RawTable, run: dict[str, Any]) -> RawTable:
    """Append `_` to a `subject` column that a user added, which its values identify."""
    is_builtin = run.get("format", 0) >= FIRST_FORMAT_WITH_SUBJECT
    if is_builtin or set(table.columns.get("subject", ())) <= {"", *Subject}:
        return table
    return _rename_columns(table, {"subject": _make_unique_name("subject", list(table.columns))})


def infer_subjects(df: "pd.DataFrame", run: dict[str, Any]) -> "pd.Series[str]":
    """Return each row's subject, from the columns that implied it before format 4."""
    import pandas as pd  # a sweep reads run.json before pandas has loaded

    if run.get("config", {}).get("module"):
        return pd.Series(Subject.TORCH.value, df.index, dtype=str)
    subjects = pd.Series(Subject.KERNEL.value, df.index, dtype=str)
    subjects[df["isa"].isin([columns.CUDA])] = Subject.CUDA.value
    subjects[df["function"].isin([columns.PROGRAM])] = Subject.PROGRAM.value
    subjects[df["function"].isin(["call"])] = Subject.PYTHON.value
    return subjects


def parse_notes(status: str, text: str) -> Iterator[Note]:
    """Split a `note` cell, for results without notes.csv: format 1, or a standalone table."""
    for index, note_text in enumerate(text.split(SEPARATOR)):
        match = re.match(r"no (.+?): ", note_text)
        reason = Reason.from_status(status) if index == 0 else Reason.UNCLASSIFIED
        yield Note(reason, note_text, tuple(match[1].split(" or ")) if match else ())


def _make_unique_name(name: str, used_names: list[str]) -> str:
    while name in used_names:
        name += "_"
    return name


def _rename_columns(table: RawTable, new_names: dict[str, str]) -> RawTable:
    cells = {new_names.get(name, name): column for name, column in table.columns.items()}
    return RawTable(table.path, cells, table.line_numbers)
