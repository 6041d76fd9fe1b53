"""Formats and parses point names.

`i:4` is variant i at 4 threads. Further axes follow as `key=value`, as in `tiled:4:tile=8`.
"""

import contextlib
from collections.abc import Sequence

from layerprof.base.errors import InputError, format_choices
from layerprof.base.formatting import format_list, format_setting
from layerprof.store.cases import (
    PROBLEM_COLUMNS,
    SETTING_COLUMNS,
    find_varying_columns,
    group_by_columns,
)
from layerprof.store.columns import LAB_VARIANTS
from layerprof.store.rows import ResultRow
from layerprof.store.run_data import RunData

COLUMN_BY_KEY = {"batch": "training_inputs_count", "threads": "omp_threads"}
KEY_BY_COLUMN = {column: key for key, column in COLUMN_BY_KEY.items()}
MAX_LISTED_CHOICES = 24


class PointNames:
    """The names of one run's points, each with only the axes that are needed to identify it."""

    def __init__(self, data: RunData) -> None:
        self._rows = data.get_rows(ResultRow)
        optional_axes = [*PROBLEM_COLUMNS, *data.params, *SETTING_COLUMNS]
        self._columns = ["impl", "omp_threads", *optional_axes]
        self._extra_axes = _find_extra_axes(self._rows, optional_axes)

    def format_name(self, row: ResultRow) -> str:
        """Return the name that identifies `row` in this run."""
        return ":".join([row.impl, str(row.omp_threads), *_format_axes(row, self._extra_axes)])

    def format_case_selector(self, row: ResultRow, setting_columns: Sequence[str]) -> str:
        """Return a selector that matches every point in the same case as `row`."""
        axes = [axis for axis in self._extra_axes if axis not in setting_columns]
        return ":".join(_format_axes(row, axes))

    def find_point(self, name: str) -> ResultRow:
        """Return the point called `name`, which may omit axes. Raises InputError if ambiguous."""
        matches = [row for row in self._rows if self.format_name(row) == name]
        matches = matches or self.select_points(name)
        if len(matches) > 1:
            choices = format_list(map(self.format_name, matches), MAX_LISTED_CHOICES, "  ")
            raise InputError(f"{name!r} could be any of {len(matches)} points; name one: {choices}")
        return matches[0]

    def select_points(self, selector: str) -> list[ResultRow]:
        """Return the points that match every colon-separated part of `selector`.

        A part may list several values, separated by commas. Raises InputError if no point matches.
        """
        rows = self._rows
        for position, part in enumerate(selector.split(":")):
            key, equals_sign, value = (text.strip() for text in part.partition("="))
            if not equals_sign:
                key, value = "threads" if position else "impl", key
            column = COLUMN_BY_KEY.get(key, key)
            if column not in self._columns:
                keys = [KEY_BY_COLUMN.get(column, column) for column in self._columns]
                raise InputError(
                    f"in {selector!r}, {key!r} is not an axis{format_choices(key, keys)}"
                )
            choices = list(dict.fromkeys(format_setting(row.get_value(column)) for row in rows))
            values = [value] if value in choices else map(str.strip, value.split(","))
            requested = {_match_choice(selector, key, text, choices) for text in values}
            rows = [row for row in rows if format_setting(row.get_value(column)) in requested]
        return rows


def _find_extra_axes(rows: Sequence[ResultRow], candidates: Sequence[str]) -> list[str]:
    """Return the `candidates` that, with the variant and the thread count, identify each row."""
    axes: list[str] = []
    groups = group_by_columns(rows, ["impl", "omp_threads"])
    for name in candidates:
        if any(find_varying_columns(group, [name]) for group in groups):
            axes.append(name)
            groups = group_by_columns(rows, ["impl", "omp_threads", *axes])
    return axes


def _format_axes(row: ResultRow, axes: Sequence[str]) -> list[str]:
    return [
        f"{KEY_BY_COLUMN.get(axis, axis)}={format_setting(value)}"
        for axis in axes
        if (value := row.get_value(axis)) is not None
    ]


def _match_choice(selector: str, key: str, value: str, choices: list[str]) -> str:
    """Return the choice that equals `value` as text, as a number or as a lab variant's number."""
    spellings = [value]
    with contextlib.suppress(ValueError):
        spellings.append(format_setting(float(value)))
    if key == "impl":
        spellings += [name for n, name in enumerate(LAB_VARIANTS, 1) if str(n) in spellings]
    for spelling in spellings:
        if spelling in choices:
            return spelling
    raise InputError(
        f"{selector!r} matches no point: {key} = {value!r} is not in the results"
        f"{format_choices(value, choices[:MAX_LISTED_CHOICES])}"
    )
