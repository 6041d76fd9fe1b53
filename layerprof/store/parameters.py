"""Infers which columns of a standalone table are parameters.

Without a run.json that lists them, a parameter is a column that distinguishes otherwise equal
points, and whose values resemble user input rather than measurements.
"""

import itertools
import math
from collections.abc import Sequence

import pandas as pd

from layerprof.base.errors import InputError
from layerprof.store import columns
from layerprof.store.delimited import RawTable

MAX_INPUT_DIGITS = 6  # a non-integer with more significant digits is assumed to be computed


def infer_params(df: pd.DataFrame, known_params: Sequence[str], table: RawTable) -> list[str]:
    """Return `known_params`, and a minimal set of other columns that makes every point unique."""
    keys = [*columns.POINT, *known_params]

    def is_unique_with(names: Sequence[str]) -> bool:
        return not df.duplicated([*keys, *names]).any()

    if is_unique_with([]):
        return list(known_params)
    groups = df.groupby(keys, dropna=False).ngroup()
    unknown_columns = sorted(name for name in df.columns if name not in (*columns.RESULTS, *keys))
    ranks = {name: _rank_column(df[name], groups) for name in unknown_columns}
    params = [name for name in unknown_columns if not _is_measured(name, df, groups)]
    if not is_unique_with(params):
        reason = (
            "the row repeats an earlier row's point; delete one of them, or add a parameter "
            "column that distinguishes them"
        )
        raise table.make_error(int(df.duplicated([*keys, *params]).argmax()), reason)

    redundant_columns = []
    for name in sorted(params, key=ranks.__getitem__, reverse=True):
        if is_unique_with([other for other in params if other != name]):
            params.remove(name)
            redundant_columns.append(name)
    for param, other in itertools.product(params, redundant_columns):
        if ranks[param] == ranks[other] and is_unique_with(list({*params, other} - {param})):
            raise InputError(
                f"{table.path}: either {param} or {other} could be the parameter that "
                "distinguishes its rows; delete the other column, or pass the results directory"
            )
    return [*known_params, *params]


def _is_measured(name: str, df: pd.DataFrame, groups: "pd.Series[int]") -> bool:
    """Return whether the column is an event, or has floats that are long or that do not recur."""
    if name.upper().startswith("PAPI_") or ":" in name:
        return True
    if not pd.api.types.is_float_dtype(df[name]):
        return False
    if any(x % 1 and x != float(f"{x:.{MAX_INPUT_DIGITS}g}") for x in df[name].dropna()):
        return True
    max_group_size = groups.map(groups.value_counts()).groupby(df["impl"]).max()
    return bool((df[name].groupby(df["impl"]).nunique() > max_group_size).any())


def _rank_column(column: pd.Series, groups: "pd.Series[int]") -> tuple[bool, int, bool, bool]:
    """Return a sort key that is lowest for the likeliest parameter.

    A parameter is set in all of a variant's rows or in none, and has few, round values.
    """
    has_gaps = bool((column.isna().groupby(groups).nunique() > 1).any())
    numbers = column.dropna().unique() if pd.api.types.is_numeric_dtype(column) else []
    has_fractions = any(x % 1 for x in numbers)
    return has_gaps, column.nunique(), not all(map(_is_round, numbers)), has_fractions


def _is_round(number: float) -> bool:
    """Return whether `number` has few significant decimal or binary digits, as 2500 and 3072 do."""
    return number == float(f"{number:.2g}") or (math.frexp(number)[0] * 16).is_integer()
