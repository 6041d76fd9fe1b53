"""Selects the row that `vs_baseline` and `of_baseline` refer to.

Each problem has one: the variant `baseline` at its lowest thread count, and at the first value of
every other setting.
"""

from collections.abc import Sequence

import pandas as pd

from layerprof.base import formatting as fmt
from layerprof.store import columns
from layerprof.store.group_lookup import GroupLookup


class Baselines:
    """The baseline row of each problem in `df`.

    `problem_params` are the parameters that a workload's set-up reads, or None if run.json does
    not list them.
    """

    def __init__(
        self, df: pd.DataFrame, params: Sequence[str], problem_params: Sequence[str] | None
    ) -> None:
        keys = df[list(dict.fromkeys([*columns.POINT, *params, "point"]))]
        self._df, self._candidates = df, keys[keys["impl"].isin(["baseline"])]
        if problem_params is None:  # a parameter that every variant takes may define the problem
            problem_params = [n for n in params if df[n].notna().all() and self._is_swept(n)]
        self._setting_columns = [
            *columns.SETTING_COLUMNS,
            *(name for name in params if name not in problem_params),
        ]
        excluded = ("impl", "omp_threads", *self._setting_columns)
        self._problem_columns = [n for n in (*columns.POINT, *params) if n not in excluded]
        sorted_candidates = self._candidates.sort_values(["omp_threads", "point"])
        self._rows = sorted_candidates.drop_duplicates(self._problem_columns)

    def _is_swept(self, name: str) -> bool:
        return self._candidates[name].nunique(dropna=False) > 1

    def build_lookup(self) -> GroupLookup:
        """Return a function from a column to each row's baseline value, which may be NaN."""
        is_baseline = self._df.index.isin(self._rows.index)
        return GroupLookup(self._df, self._problem_columns, is_baseline)

    def describe(self) -> str:
        """Return a sentence with the baseline's settings, or "" if none of them is swept."""
        settings = []
        for name in filter(self._is_swept, self._setting_columns):
            values = [
                fmt.format_setting(None if pd.isna(value) else value)
                for value in self._rows[name].unique()
            ]
            settings.append(f"{name} = {fmt.format_list(values, separator=' or ')}")
        return f"vs_baseline is against baseline with {', '.join(settings)}." if settings else ""
