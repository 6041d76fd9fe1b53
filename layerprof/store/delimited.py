"""Splits delimited text into cells, as saved by layerprof, the lab's tools or a spreadsheet."""

import csv
import io
import itertools
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from layerprof.base import limits, text_files
from layerprof.base.errors import InputError

SEPARATORS = ",;\t|"
MAX_TITLE_LINES = 100  # the header must be within this many lines
REQUIRED_COLUMN = "omp_threads"  # identifies the header
_BLANK_CELL = re.compile(r"[\s`=+-]*")  # also matches a pasted table's code fence or border


@dataclass
class RawTable:
    """A table whose cells are still text."""

    path: Path
    columns: dict[str, Sequence[str]]
    line_numbers: list[int]  # of each row in the file

    def make_error(self, row_index: int, reason: str) -> InputError:
        """Return an error that names the file and the row's line."""
        return InputError(f"{self.path}, line {self.line_numbers[row_index]}: {reason}")


def read_text(path: Path, drop_partial_line: bool = False) -> str:
    """Read a table. Set `drop_partial_line` for a file whose last write may be incomplete."""
    content = text_files.read_bytes(path, text_files.TABLE, limits.RESULTS_BYTES)
    if drop_partial_line:
        content = content[: content.rfind(b"\n") + 1]
    return text_files.decode(content, path, text_files.TABLE)


def parse_table(text: str, path: Path, known_columns: Iterable[str]) -> RawTable:
    """Split `text` into columns. Names are matched to `known_columns` case-insensitively."""
    header_index, separator = _find_header(text, path)
    lines = itertools.islice(io.StringIO(text, newline=None), header_index, None)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows, line_numbers = [], []
    try:
        header = next(reader)
        column_count = max(index for index, name in enumerate(header) if name.strip()) + 1
        for row in reader:
            if row == header or _is_horizontal_rule(row) or all(map(_BLANK_CELL.fullmatch, row)):
                continue
            line_number = header_index + reader.line_num
            is_truncated = (
                len(row) < column_count
                and not text.endswith(("\n", "\r"))
                and line_number > text.count("\n")
            )
            if is_truncated or any(map(str.strip, row[len(header) :])):
                raise InputError(
                    f"{path}, line {line_number}: the row has {len(row)} cells, but the header "
                    f"has {column_count}"
                )
            rows.append(row + [""] * (len(header) - len(row)))
            line_numbers.append(line_number)
    except csv.Error as error:
        raise InputError(f"{path}, line {header_index + reader.line_num}: {error}") from None
    values = zip(*rows, strict=False) if rows else itertools.repeat(())
    return RawTable(path, _map_columns(header, values, known_columns, path), line_numbers)


def _is_horizontal_rule(row: list[str]) -> bool:
    return len(row) > 2 and all("--" in cell and not cell.strip(" :-") for cell in row[1:3])


def _find_header(text: str, path: Path) -> tuple[int, str]:
    """Return the header's zero-based line index and its separator."""
    lines = itertools.islice(io.StringIO(text, newline=None), MAX_TITLE_LINES)
    for index, line in enumerate(lines):
        for separator in SEPARATORS:
            names = [name.strip().strip('"').strip().lower() for name in line.split(separator)]
            if len(names) > 2 and REQUIRED_COLUMN in names:
                return index, separator
    if not text.strip():
        raise InputError(f"{path} is empty")
    raise InputError(
        f"{path} is not a table of results: it needs a header with the column {REQUIRED_COLUMN}, "
        "separated from the others by commas, semicolons, tabs or |"
    )


def _map_columns(
    header: list[str], values: Iterable[Sequence[str]], known_columns: Iterable[str], path: Path
) -> dict[str, Sequence[str]]:
    """Return the stripped cells of each column, under its canonical name."""
    names = [name.strip() for name in header]
    present_names, known_names = set(names), set(known_columns)
    canonical_names = {name.lower(): name for name in known_columns if name not in present_names}
    columns: dict[str, Sequence[str]] = {}
    for name, cells in zip(names, values, strict=False):
        if name not in known_names:
            name = canonical_names.get(name.lower(), name)
        if name in columns:
            raise InputError(f"{path} has the column {name} twice")
        if name:  # an unnamed column is a margin, or the index that pandas writes
            columns[name] = list(map(str.strip, cells))
    return columns
