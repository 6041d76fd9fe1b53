"""Converts the text cells of a RawTable to typed DataFrame columns."""

import functools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import TypeAdapter, ValidationError

from layerprof.store.cells import from_cell
from layerprof.store.delimited import RawTable

MISSING_MARKERS = {"", "nan", "na", "n/a", "#n/a", "<na>", "null", "none", "-"}
MAX_EXACT_INTEGER = 2**53  # in a float64


def _compile_number_pattern(decimal_mark: str, thousands_mark: str) -> re.Pattern[str]:
    integer = rf"(?:[1-9]\d{{0,2}}(?:[{thousands_mark}'’\s]\d{{3}})+|\d+)"  # noqa: RUF001
    mantissa = rf"(?:{integer}(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)"
    return re.compile(rf"[+-]?{mantissa}(?:[eE][+-]?\d+)?")


# Both are keyed by the decimal mark.
_NUMBER = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_GROUP_SEPARATOR = {mark: re.compile(rf"[^\deE+{mark}-]") for mark in _NUMBER}
_NON_FLOAT_CHARACTER = re.compile(r"[^0-9eE+.-]")
_TEXT_TYPE = pd.StringDtype(na_value=np.nan)


def convert_table(
    table: RawTable, kinds: Mapping[str, type], add_missing: bool = False
) -> pd.DataFrame:
    """Convert every column. One that is not in `kinds` is numeric if all of its cells are.

    `add_missing` has the effect of `add_missing_columns`, without building a second DataFrame.
    """
    numeric_columns = [name for name in table.columns if kinds.get(name) in (int, float)]
    decimal_mark = _detect_decimal_mark(table, numeric_columns)
    arrays = {n: _convert_column(table, n, kinds.get(n), decimal_mark) for n in table.columns}
    index = pd.RangeIndex(len(table.line_numbers))
    return _build_frame(arrays, kinds if add_missing else {}, index)


def add_missing_columns(df: pd.DataFrame, kinds: Mapping[str, type]) -> pd.DataFrame:
    """Return the columns of `kinds` in order, empty where `df` lacks them, then `df`'s others."""
    if list(df.columns[: len(kinds)]) == list(kinds):
        return df
    return _build_frame({name: df[name] for name in df.columns}, kinds, df.index)


def _build_frame(
    arrays: Mapping[str, Any], kinds: Mapping[str, type], index: "pd.Index[Any]"
) -> pd.DataFrame:
    return pd.DataFrame(
        {
            name: arrays[name] if name in arrays else _make_empty_column(kinds[name], len(index))
            for name in dict.fromkeys([*kinds, *arrays])
        },
        index=index,
    )


def _make_empty_column(kind: type, row_count: int) -> Any:
    if kind is str:
        return _parse_texts([""] * row_count)
    if kind is bool:
        return np.zeros(row_count, bool)
    numbers = np.full(row_count, np.nan)
    return _to_integers(numbers) if kind is int else numbers


def _to_integers(numbers: NDArray[np.float64]) -> pd.arrays.IntegerArray:
    """Convert integral `numbers` to Int64, in which NaN becomes NA."""
    is_missing = np.isnan(numbers)
    return pd.arrays.IntegerArray(np.where(is_missing, 0, numbers).astype(np.int64), is_missing)


def _detect_decimal_mark(table: RawTable, numeric_columns: list[str]) -> str:
    """Return "." or ",". A cell like 1,234 is ambiguous, so the first unambiguous one decides."""
    if not any("," in "".join(table.columns[name]) for name in numeric_columns):
        return "."
    first_ambiguous = None
    for name in numeric_columns:
        for index, cell in enumerate(table.columns[name]):
            marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
            if len(marks) == 1:
                return marks[0]
            if marks and "," in cell:
                first_ambiguous = first_ambiguous or (index, f"{name} = {cell}")
    if first_ambiguous:
        index, setting = first_ambiguous
        reason = "may have a decimal comma or a thousands separator; save it with decimal points"
        raise table.make_error(index, f"{setting} {reason}")
    return "."


def _convert_column(table: RawTable, name: str, kind: type | None, decimal_mark: str) -> Any:
    cells = table.columns[name]

    def make_error(index: int, expected: str) -> Exception:
        return table.make_error(index, f"{name} = {cells[index][:80]!r} is not {expected}")

    if kind is str:
        return _parse_texts(cells)
    if kind is bool:
        booleans = {cell: _parse_boolean(cell, decimal_mark) for cell in dict.fromkeys(cells)}
        for cell, value in booleans.items():
            if value is None:
                raise make_error(cells.index(cell), "true or false")
        return np.array([booleans[cell] for cell in cells], bool)

    numbers = _parse_numbers(cells, decimal_mark)
    is_missing, is_invalid = np.isnan(numbers), np.isinf(numbers)
    if kind is float and not is_invalid.any():
        return numbers
    is_integer = is_missing | ((numbers == np.round(numbers)) & (abs(numbers) <= MAX_EXACT_INTEGER))
    if kind is None and (is_invalid.any() or is_missing.sum() > cells.count("")):
        return _parse_texts(cells)
    if is_invalid.any():
        suffix = ", with a decimal comma like the file's others" if decimal_mark == "," else ""
        raise make_error(int(is_invalid.argmax()), f"a number{suffix}")
    if kind is int and not is_integer.all():
        raise make_error(int(is_integer.argmin()), "an integer")
    return _to_integers(numbers) if is_integer.all() else numbers


@functools.lru_cache(maxsize=32)
def _parse_boolean(cell: str, decimal_mark: str) -> bool | None:
    number = parse_number(cell or "0", decimal_mark)
    try:
        return TypeAdapter(bool).validate_python(number if np.isfinite(number) else cell)
    except ValidationError:
        return None


def _parse_texts(cells: Sequence[str]) -> pd.api.extensions.ExtensionArray:
    texts = {cell: from_cell(cell).replace("\N{NO-BREAK SPACE}", " ") for cell in set(cells)}
    return pd.array([texts[cell] or None for cell in cells], _TEXT_TYPE)


def _parse_numbers(cells: Sequence[str], decimal_mark: str) -> NDArray[np.float64]:
    """Return NaN for an empty cell, and infinity for a cell that is not a number."""
    if decimal_mark == "." and not _NON_FLOAT_CHARACTER.search("".join(cells)):
        try:
            return np.array([cell or "nan" for cell in cells], float)
        except ValueError:
            pass
    return np.array([parse_number(cell, decimal_mark) for cell in cells], float)


def parse_number(cell: str, decimal_mark: str) -> float:
    """Return NaN for a missing value, and infinity for text that is not a number."""
    if cell.lower() in MISSING_MARKERS:
        return np.nan
    text = cell.replace("−", "-")
    if not _NUMBER[decimal_mark].fullmatch(text):
        return np.inf
    return float(_GROUP_SEPARATOR[decimal_mark].sub("", text).replace(",", "."))
